"""Verifying a batch: its verdicts, and for each fault the reduced function and the pass."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256

from difftest.errors import DifftestError
from difftest.ir.module import Module
from difftest.ir.operations import stem
from difftest.machine.errors import UnsupportedError
from difftest.model.faults import Kind, Stage
from difftest.toolchain.discovery import Toolchain
from difftest.validation.blame import first_pass
from difftest.validation.cases import Batch
from difftest.validation.commands import Command
from difftest.validation.judge import Passed, Undecided
from difftest.validation.reduction import reduce
from difftest.validation.tools import Tools
from difftest.validation.validator import Fault, Validator


@dataclass(frozen=True)
class Report:
    """A fault, as it shows on the reduced function."""

    fault: Fault
    command: Command
    """Only the stage at fault."""
    name: str
    reduced: str
    """A module."""
    first_pass: str | None

    @property
    def id(self) -> str:
        """It depends on the pass and on the operations that are left, and not on names or numbers."""
        module, shape = Module(self.reduced), {self.fault.gist, str(self.first_pass)}
        with suppress(UnsupportedError):
            if self.fault.kind is Kind.WRONG_CODE and module.has_body(self.name):
                shape |= {
                    stem(x.callee[1:]) if "@llvm." in x.callee else x.opcode
                    for x in module.function(self.name).instructions
                }
        digest = sha256(
            " ".join([self.command.backend.name, self.fault.stage, *sorted(shape)]).encode()
        ).hexdigest()
        return f"ir-{self.fault.kind}-{digest[:8]}"


@dataclass(frozen=True)
class Ending:
    """How one function or variable has fared on one route."""

    file: str
    name: str
    command: Command
    is_variable: bool
    target: str
    verdict: Passed | Undecided | None
    reports: list[Report] = field(default_factory=list)
    gaps: tuple[str, ...] = ()


@dataclass(frozen=True)
class Verifier:
    toolchain: Toolchain
    tools: Tools

    def __call__(self, batch: Batch) -> list[Ending]:
        command, module = batch.command, Module(batch.text)
        validator = Validator(self.tools, self.toolchain.assembler(command.backend), command)
        target = command.cpu or command.triple
        return [
            Ending(
                batch.file,
                name,
                command,
                module.is_variable(name),
                target,
                verdict,
                [_report(validator, module, name, x) for x in faults],
                gaps,
            )
            for name, (verdict, faults, gaps) in validator.examine(module, batch.names).items()
        ]


def _report(validator: Validator, module: Module, name: str, fault: Fault) -> Report:
    command = validator.command
    if fault.stage is Stage.OPT:
        command = command._replace(stays_ir=True, llc_options=(), level=2)
    elif command.passes:
        whole = Module(module.extract(validator.roots(module, [name])))
        optimized = validator.tools.print(whole.text, command)
        module, command = Module(optimized.stdout), command._replace(passes="", opt_options=())
    validator = replace(validator, command=command)
    latest = fault

    def shows(text: str, name: str) -> bool:
        nonlocal latest
        run = validator.tools.print(text, command.target_only)
        with suppress(DifftestError):
            found = (
                validator.examine(Module(run.stdout), [name], like=latest)[name].faults
                if run.status == 0
                else ()
            )
            for same in filter(fault.is_like, found):
                latest = same
                return True
        return False

    def alone(name: str) -> str:
        return module.extract(validator.roots(module, [name]))

    if fault.kind is Kind.TIMEOUT or name not in module.entities or not shows(alone(name), name):
        # It takes the other functions of the module, or every attempt would be waited out.
        return Report(
            fault, command, name, alone(name) if fault.kind is Kind.TIMEOUT else module.text, None
        )
    # The fault may be that of a function which this one calls.
    for callee in reversed([x for x in module.closure([name])[1:] if module.has_body(x)][:8]):
        if shows(alone(callee), callee):
            name = callee
            break
    text = reduce(module, name, validator.roots(module, [name]), lambda text: shows(text, name))
    return Report(latest, command, name, text, first_pass(validator, Module(text), name, latest))
