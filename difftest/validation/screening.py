"""Trying a batch of generated programs quickly, and reducing those that fail as far as they go."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from difftest.errors import DifftestError
from difftest.ir.module import Module
from difftest.model.faults import Kind
from difftest.model.target import Target
from difftest.programs.builder import NAME
from difftest.programs.choices import Replayed
from difftest.programs.conventions import Setting
from difftest.programs.recipes import Program, write
from difftest.programs.standalone import standalone
from difftest.toolchain.assembler import Assembler
from difftest.toolchain.prologue import EMPTY_FUNCTION, refused_lines
from difftest.validation.commands import Command
from difftest.validation.faults import Fault, Findings
from difftest.validation.judge import Passed, Undecided
from difftest.validation.reduction import without
from difftest.validation.reports import Reducer, Report
from difftest.validation.retyping import retyped
from difftest.validation.rounds import quick_trials
from difftest.validation.tools import Tools
from difftest.validation.validator import Validator

BATCH_SIZE = 96
"""A larger batch saves little more, and one failure of a tool spoils it all."""
_MAX_REMEMBERED = 4096
_MAX_SHRINKS = 60
_NUMBER = re.compile(r"(?<= )-?\d[\w.+-]*")


class ProgramBatch(NamedTuple):
    """Programs that are compiled as one module."""

    target: Target
    command: Command
    programs: Sequence[Program]
    verifies: bool
    """Whether the machine verifier runs."""


class Screened(NamedTuple):
    """How a program has fared."""

    undecided: str = ""
    reports: Sequence[Report] = ()
    gaps: Sequence[str] = ()
    instructions: Sequence[str] = ()
    """Those that llc made of it, in order."""
    subjects: frozenset[str] = frozenset()
    error: str = ""
    """What went wrong in difftest itself."""


@dataclass
class Screener:
    tools: Tools
    assemblers: Sequence[Assembler]
    landmarks: Sequence[Target]
    """A fault is reported on the first of these that has it."""
    _passes: dict[tuple[Command, str], str | None] = field(default_factory=dict)
    """Naming a pass costs more than reducing, so functions that differ in numbers share one."""
    _hangs: set[str] = field(default_factory=set)
    """The causes of those that have been waited out."""

    def __call__(self, batch: ProgramBatch) -> list[Screened]:
        try:
            return self._screen(batch)
        except DifftestError:
            raise
        except Exception as error:  # One program that breaks difftest must not cost the night.
            if batch.programs[1:]:
                return [self(batch._replace(programs=[x]))[0] for x in batch.programs]
            text = " ".join(batch.programs[0].text.split())
            return [Screened(error=f"difftest fails with {error!r} on `{batch.command}` of {text}")]

    def _screen(self, batch: ProgramBatch) -> list[Screened]:
        command, setting = batch.command, self.tools.setting(batch.target)
        assembler = next((x for x in self.assemblers if x.backend is command.backend), None)
        tools = replace(self.tools, is_hasty=True)
        validator = Validator(tools, assembler, command, quick_trials, batch.verifies)
        lenient = replace(validator, checks_prologue=False)
        found = zip(batch.programs, _examine(lenient, batch.programs), strict=True)
        screened = [self._screened(lenient, *pair, setting) for pair in found]
        if screened and refused_lines(tools.llc, assembler, batch.target, tools.timeout):
            # The first program answers for what they all have.
            empty = batch.programs[0]._replace(text=EMPTY_FUNCTION.format(NAME[1:]), choices=())
            own = self._screened(validator, empty, next(_examine(validator, [empty])), setting)
            if own.reports:
                reports = [*screened[0].reports, *own.reports]
                screened[0] = screened[0]._replace(undecided="", reports=reports)
        return screened

    def _screened(
        self, validator: Validator, program: Program, found: Findings, setting: Setting
    ) -> Screened:
        verdict = found.verdict
        reports = [self._report(validator, program, setting, x) for x in found.faults]
        if validator.tools.is_hasty and not all(map(self._stands, reports)):
            patient = replace(validator, tools=self.tools)
            return self._screened(patient, program, next(_examine(patient, [program])), setting)
        reports += self._behind(validator, program, setting, reports)
        return Screened(
            verdict.reason if isinstance(verdict, Undecided) else "",
            reports,
            found.gaps,
            setting.conventions.instructions(found.listing),
            verdict.subjects if isinstance(verdict, Passed) else frozenset(),
        )

    def _behind(
        self, validator: Validator, program: Program, setting: Setting, reports: Sequence[Report]
    ) -> list[Report]:
        """A known fault may hide another, so what is left without its operations is tried too."""
        module = Module(program.text) if reports and all(x.known for x in reports) else None
        if not module or not module.has_body(NAME):
            return []
        if not (text := without(module, NAME, {x for y in reports for x in y.operations})):
            return []
        rest, ids = program._replace(text=text, choices=()), {x.id for x in reports}
        faults = next(_examine(validator, [rest])).faults
        found = (self._report(validator, rest, setting, x) for x in faults)
        return [x for x in found if x.id not in ids and self._stands(x)]

    def _stands(self, report: Report) -> bool:
        """What looked like a hang may have been a busy machine, or a long loop."""
        if not report.fault.takes_patience or report.known or report.cause in self._hangs:
            return True
        validator = Validator(self.tools, None, report.command)
        if Reducer(validator, Module(report.reduced), report.name, report.fault).shows(
            report.reduced
        ):
            self._hangs.add(report.cause)
        return report.cause in self._hangs

    def _report(
        self, validator: Validator, program: Program, setting: Setting, fault: Fault
    ) -> Report:
        module = Module(program.text)
        if validator.command.passes:
            module = Module(self.tools.print(program.text, validator.command.for_reading).stdout)
        reducer = Reducer(validator, module, NAME, fault)
        text = standalone(reducer.module, NAME) if validator.command.passes else program.text
        is_slow = fault.kind is Kind.TIMEOUT and not validator.tools.is_hasty
        if is_slow or (fault.kind is Kind.TIMEOUT and reducer.unblamed(text).known):
            return reducer.unblamed(text)
        if not reducer.shows(text):  # It took other programs; the confirmation will say so.
            return reducer.unblamed(text)
        if text is program.text and not _is_settled(reducer):
            _shrink(reducer, program, setting)
        if not _is_settled(reducer):
            reducer.cut_down(until=partial(_is_settled, reducer))
        while not reducer.unblamed().known and self._made_plainer(reducer):
            reducer.cut_down()
        reducer.shows(standalone(reducer.module, reducer.name), NAME)
        return self._blamed(reducer, reducer.unblamed())

    def _blamed(self, reducer: Reducer, report: Report) -> Report:
        if report.known and report.known.marks:
            return replace(report, first_pass=report.known.marks.blame)
        if len(self._passes) > _MAX_REMEMBERED:
            self._passes.clear()
        if (key := (report.command, _NUMBER.sub("", report.reduced))) not in self._passes:
            self._passes[key] = reducer.blame()
        return replace(report, first_pass=self._passes[key])

    def _made_plainer(self, reducer: Reducer) -> bool:
        """By a type; or else by the default options and level, and the first target that does."""
        if reducer.fault.kind is not Kind.TIMEOUT and any(
            map(reducer.shows, retyped(reducer.module.text))
        ):
            return True
        before = reducer.validator.command

        def takes(command: Command) -> bool:
            return command == reducer.validator.command or reducer.shows(
                reducer.module.text, command=command
            )

        takes(before._replace(llc_options=(), opt_options=()))
        takes(reducer.validator.command._replace(level=2))
        own = reducer.validator.command
        # llc may select an intrinsic for a target that does not have it.
        others = () if own.backend.intrinsic_prefix in reducer.module.text else self.landmarks
        plain = (x for x in map(Command.for_target, others) if x.backend is own.backend)
        any(takes(own._replace(cpu=x.cpu, features=x.features)) for x in plain)
        return reducer.validator.command != before


def _is_settled(reducer: Reducer) -> bool:
    """It is a known fault, and has no operation left in which another could hide."""
    known = reducer.unblamed().known
    return bool(known and known.marks and known.marks.only)


def module_of(programs: Sequence[Program]) -> str:
    """Each gets its number after its name."""
    return "".join(x.text.replace(NAME, f"{NAME}{i}") for i, x in enumerate(programs))


def _examine(validator: Validator, programs: Sequence[Program]) -> Iterator[Findings]:
    names = [f"{NAME}{i}" for i in range(len(programs))]
    run = replace(validator.tools, is_hasty=False).print(
        module_of(programs), validator.command.for_reading
    )
    if run.status == 0:
        yield from map(validator.examine(Module(run.stdout), names).__getitem__, names)
    elif programs[1:]:
        for half in (programs[: len(programs) // 2], programs[len(programs) // 2 :]):
            yield from _examine(validator, half)
    else:
        reason = run.stderr.partition("\n")[0].rpartition("error: ")[2]
        yield Findings(Undecided(f"LLVM cannot read it: {reason}"))


def _shrink(reducer: Reducer, program: Program, setting: Setting) -> None:
    """Write it again with a choice left out, or made in the simplest way, while that is shorter."""
    made, tried, at = [*program.choices], {program.text}, 0
    while at < len(made) and len(tried) < _MAX_SHRINKS:
        simpler = [
            [*made[:at], 0, *made[at + 1 :]],
            *(made[:at] + made[at + n :] for n in (1, 2, 3, 4)),
        ]
        for choices in simpler:
            text = write(program.recipe, Replayed(choices), setting)
            is_smaller = len(text) < len(reducer.module.text) and text not in tried
            if is_smaller and not setting.conventions.lack_in(text):
                tried.add(text)
                if reducer.shows(text):
                    made = choices
                    break
        else:
            at += 1
