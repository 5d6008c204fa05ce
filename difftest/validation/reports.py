"""From a fault in a module to its report: the stage alone, the reduced function and the pass."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from difftest.errors import DifftestError
from difftest.ir.module import Module
from difftest.known import function_fault
from difftest.known.record import Account, KnownFault
from difftest.machine.request import launch_line
from difftest.model.faults import Kind, Stage
from difftest.model.function import GROUP, VERBS, FunctionCase
from difftest.oracles.evidence import Complaint, Witness
from difftest.oracles.identity import digest_id
from difftest.validation.blame import first_pass
from difftest.validation.commands import Command
from difftest.validation.faults import Fault
from difftest.validation.reduction import reduce
from difftest.validation.rounds import spelled
from difftest.validation.shape import cause_of, operations_in
from difftest.validation.validator import Validator

_LAYOUT = re.compile(r"^target datalayout.*", re.M)
"""It names types that the function does not have."""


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
    llvm: int

    @cached_property
    def cause(self) -> str:
        """What all functions with this fault should have in common, once they are reduced."""
        own = cause_of(self.fault, self.command, Module(self.reduced), self.name)
        return f"{self.command.backend} {self.first_pass} {own}"

    @cached_property
    def operations(self) -> list[str]:
        return operations_in(Module(self.reduced))

    @cached_property
    def known(self) -> KnownFault | None:
        lines = [f"command: {self.command}", f"pass: {self.first_pass}", f"message: {self.detail}"]
        text = "\n".join([*lines, _LAYOUT.sub("", self.reduced), "output:", self.fault.listing])
        return function_fault(Account(self.fault.kind, self.operations, text), self.llvm)

    @property
    def id(self) -> str:
        if self.known:
            return self.known.name
        return digest_id(GROUP, self.fault.kind, self.fault.stage, self.cause)

    @property
    def detail(self) -> str:
        if not (difference := self.fault.difference):
            return self.fault.message
        values = f" is {difference.actual}, not {difference.expected}"
        return difference.place + values * bool(difference.expected)

    @property
    def witness(self) -> Witness:
        own = self.operations, self.first_pass, self.known.name if self.known else None
        if difference := self.fault.difference:
            return Witness(*own, difference.inputs, difference.expected, difference.actual)
        return Witness(*own)

    @property
    def complaint(self) -> Complaint:
        fault, witness = self.fault, self.witness
        return Complaint(
            fault.kind, fault.stage, self.cause, self.detail, fault.listing, witness=witness
        )

    def case(self, family: str) -> FunctionCase:
        command, backend = self.command, self.command.backend
        target = backend.target_for(command.cpu, command.features) or backend.targets[0]
        head, found = [f"; RUN: {command.run_line}"], self.fault.difference
        if found and found.is_rare and found.plan and found.plan.first is None:
            head.append(spelled(found.plan))
        if found and found.launch:
            head.append(launch_line(found.launch))
        return FunctionCase(family, target, "\n".join([*head, "", self.reduced]), self.id)

    @property
    def summary(self) -> str:
        tool = self.fault.stage.tool(self.command.backend.assembler)
        return f"{tool} {VERBS[self.fault.kind]} {self.name}: {self.detail}"


class Reducer:
    """It holds the smallest module so far that has the fault, and how that shows in it."""

    def __init__(self, validator: Validator, module: Module, name: str, fault: Fault) -> None:
        command = validator.command
        if fault.stage is Stage.OPT:
            command = command._replace(stays_ir=True, llc_options=(), level=2)
        elif command.passes:
            whole = module.extract(validator.roots(module, [name]))
            module = Module(validator.tools.print(whole, command).stdout)
            command = command._replace(passes="", opt_options=())
        self.validator = replace(validator, command=command)
        self.module, self.name, self.fault = module, name, fault

    def shows(self, text: str, name: str = "", command: Command | None = None) -> bool:
        """Whether it is valid and has the fault. If so, it is the one that is held from now on."""
        validator = replace(self.validator, command=command) if command else self.validator
        name, run = name or self.name, validator.tools.print(text, validator.command.for_reading)
        with suppress(DifftestError):
            module = Module(run.stdout)
            found = validator.examine(module, [name], like=self.fault) if run.status == 0 else {}
            for same in filter(self.fault.is_like, found[name].faults if found else ()):
                self.validator, self.module, self.name = validator, Module(text), name
                self.fault = same
                return True
        return False

    def alone(self, name: str) -> str:
        return self.module.extract(self.validator.roots(self.module, [name]))

    def cut_down(self, until: Callable[[], bool] = bool) -> None:
        module, name = self.module, self.name
        # The fault may be that of a function which this one calls.
        for callee in reversed([x for x in module.closure([name])[1:] if module.has_body(x)][:8]):
            if self.shows(self.alone(callee), callee):
                break
        reduce(
            self.module,
            self.name,
            self.validator.roots(self.module, [self.name]),
            self.shows,
            until,
        )

    def report(self, *, reduces: bool, blames: bool) -> Report:
        if not blames:
            return self.unblamed()
        if self.fault.kind is Kind.TIMEOUT:  # Every attempt would be waited out.
            return self.unblamed(self.alone(self.name))
        if self.name not in self.module.entities or not self.shows(self.alone(self.name)):
            return self.unblamed()  # It takes the other functions of the module.
        if reduces:
            self.cut_down()
        return replace(self.unblamed(), first_pass=self.blame())

    def unblamed(self, text: str = "") -> Report:
        command, llvm = self.validator.command, self.validator.tools.llc.major
        return Report(self.fault, command, self.name, text or self.module.text, None, llvm)

    def blame(self) -> str | None:
        validator = self.validator
        printed = validator.tools.print(self.module.text, validator.command.for_reading).stdout
        return first_pass(validator, Module(printed), self.name, self.fault)
