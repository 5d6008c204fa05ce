"""Tests that a case is refused, in words that are not known yet.

Stale syntax draws an error too. So such a test wants its error at the op, and has a control: a
legal op of the same name, which must be taken.
"""

import textwrap
from collections.abc import Callable
from dataclasses import replace

from difftest.known import known_fault
from difftest.model.case import Case, Program
from difftest.model.faults import Stage
from difftest.model.route import Route
from difftest.model.spelling import NEWEST_LLVM
from difftest.model.subjects import is_offered, subject
from difftest.render.source import source
from difftest.render.testfile import COMMENT, Header

_ADVICE = "The words of the error are not known. A fix should put its message in the checks."


def with_advice(header: Header) -> Header:
    return replace(header, notes=[*header.notes, _ADVICE])


def commented(control: Case, text: str, path: str) -> tuple[str, str]:
    """The command that prints a control which is kept in the comments of a file, and those."""
    prefix = f"{COMMENT[control.route.entry]} CONTROL: "
    return f"sed -n 's,^{prefix},,p' {path}", textwrap.indent(text, prefix)


def control_of(
    case: Case, release: int, compiles: Callable[[Case, str], str], path: str = "%s"
) -> tuple[list[str], list[str]]:
    """The commands and the sections of a control, if the compiler takes any op of that name."""
    control = _legal_namesake(case, release)
    if control is None:
        return [], []
    if control.program == case.program:
        return [f"{compiles(control, path)} > /dev/null"], []
    prints, section = commented(control, source(control, release), path)
    file = f"%t.control{case.suffix}"
    return [f"{prints} > {file}", f"{compiles(control, file)} > /dev/null"], [section]


def _legal_namesake(case: Case, release: int) -> Case | None:
    route = Route(case.route.entry, via=case.route.via)
    name, releases = subject(case.op, route.entry, release), range(release, NEWEST_LLVM + 1)
    ops = (op for op in (case.op, *case.op.family.ops) if not op.violations())
    targets = [target for target in case.op.backend.targets if target.exists_in(release)]
    for op in (op for op in ops if subject(op, route.entry, release) == name):
        for control in (Case(Program(op), target, route) for target in targets):
            if control.is_legal and is_offered(control, release):
                stages = [stage for stage in route.stages if stage is not Stage.ASSEMBLER]
                if not any(known_fault(control, x, n) for x in stages for n in releases):
                    return control
    return None
