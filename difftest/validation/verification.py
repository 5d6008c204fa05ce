"""Verifying a batch: its verdicts, and for each fault the reduced function and the pass."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from difftest.errors import DifftestError, unknown
from difftest.ir.module import Module
from difftest.ir.tokens import bare
from difftest.toolchain.discovery import Toolchain, find_llvm, find_toolchain
from difftest.toolchain.process import DEFAULT_TIMEOUT
from difftest.toolchain.programs import INSTALL_HINT
from difftest.toolchain.workers import Workers
from difftest.validation.cases import Batch, Wishes, batches_of
from difftest.validation.commands import Command
from difftest.validation.faults import Fault, Findings
from difftest.validation.front_ends import lowered
from difftest.validation.judge import Passed, Undecided
from difftest.validation.launches import Launcher
from difftest.validation.reports import Reducer, Report
from difftest.validation.rounds import ending_with
from difftest.validation.tools import Tools
from difftest.validation.validator import Validator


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
    reduces: bool = True
    blames: bool = True

    def __call__(self, batch: Batch) -> list[Ending]:
        command, module = batch.command, Module(batch.text)
        assembler = self.toolchain.assembler(command.backend)
        validator = Validator(self.tools, assembler, command, ending_with(batch.plan))
        if batch.request:
            validator = replace(validator, launcher=Launcher(batch.request))
        try:
            found = validator.examine(module, batch.names)
        except DifftestError as error:
            if batch.is_wished:
                raise
            found = dict.fromkeys(batch.names, Findings(Undecided(str(error))))
        # The arrays of a run are few and large, and some hang in cycles. The oldest generation
        # holds the whole model after a sweep, and takes seconds to walk.
        gc.collect(1)
        reported: dict[object, Report] = {}

        def report(name: str, fault: Fault) -> Report:
            """One reproducer does for all that a tool refuses in the same words."""
            key = fault[:2], fault.gist if "says" in fault.message else name
            if key not in reported:
                reported[key] = Reducer(validator, module, name, fault).report(
                    reduces=self.reduces and not (batch.request and fault.difference),
                    blames=self.blames,
                )
            return reported[key]

        target = command.cpu or command.triple
        return [
            Ending(
                batch.file,
                name,
                command,
                module.is_variable(name),
                target,
                verdict,
                [report(name, x) for x in faults],
                gaps,
            )
            for name, (verdict, faults, gaps, _) in found.items()
        ]


def verifier_for(
    llvm: str | None, llc: str | None, timeout: float = DEFAULT_TIMEOUT, **others: str | None
) -> Verifier:
    """If llc is only a program, IR is read by the --llvm beside it, or else the newest."""
    toolchain = find_toolchain(llvm, llc, timeout=timeout, **others)
    compiler = opt = toolchain.llc
    if compiler and not compiler.has_passes:
        opt = find_llvm(llvm if llc else None, timeout)
    if not compiler or not opt or not opt.has_passes:
        raise DifftestError(
            f"verify needs an LLVM with its library or with opt; pass --llvm, or {INSTALL_HINT}"
        )
    return Verifier(toolchain, Tools(compiler, opt, timeout))


def verify_sources(
    sources: Iterable[tuple[str, str]],
    wishes: Wishes,
    verifier: Verifier,
    jobs: int = 1,
    show: Callable[[float, str], None] = lambda fraction, text: None,
) -> list[Ending]:
    """Each source is a name and a text. All are read before any is compiled."""
    batches: list[Batch] = []
    defined: list[str] = []
    for file, source in sources:
        text = lowered(source, file, wishes, verifier.toolchain)
        batches += batches_of(text, file, wishes, verifier.tools)
        defined += map(bare, Module(text).functions)
    tried = {bare(name) for batch in batches for name in batch.names}
    for name in (x for x in wishes.functions if x.removeprefix("@") not in tried):
        raise unknown("function", name, defined)
    if not batches:
        raise DifftestError("nothing could be checked: no function or variable is defined")
    total, endings = sum(len(batch.names) for batch in batches), []
    # Starting a worker takes as long as a few functions.
    with Workers(verifier, jobs if total > 16 else 1) as workers:
        for _, own in workers.map(batches):
            endings += own
            show(len(endings) / total, f"{len(endings):,} of {total:,}")
    return endings
