"""The words in which the tools refuse a case. Like an intrinsic's name, they are a spelling.

Most follow from the kind of mistake. A back end lists the others in its own `diagnostics.py`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from string import Template
from typing import ClassVar, NamedTuple

from difftest.model.case import Case, Program
from difftest.model.dialect import MlirOp, Struct
from difftest.model.flaws import RESULT, Flaw, Mistake
from difftest.model.operands import Immediate
from difftest.model.pattern import CasePattern
from difftest.model.route import Language
from difftest.model.spelling import NEWEST_LLVM, OLDEST_LLVM, Builtin, Intrinsic
from difftest.model.subjects import builtin, immediates, is_released, mlir_op, spelling
from difftest.model.target import Part

FATAL = "LLVM ERROR: "
"""llc aborts after a message that starts so. After any other, it exits."""
CANNOT_SELECT = FATAL + "Cannot select: intrinsic %$name{{$}}"


class Row(NamedTuple):
    """The first row that holds a case gives its words."""

    cases: str
    """A `CasePattern`, in which the family may have alternatives too."""
    words: str | None
    """`$x` is the op's axis x, and `$name` its intrinsic. `$PART` is the operand with the flaw,
    `$count` the number of values that it should have, and `$last` the index of the last.

    With None, the tool stumbles over something else first, so its refusal tests no rule.
    """
    first: int = OLDEST_LLVM
    last: int | None = None


@dataclass(frozen=True)
class Diagnostics(Part):
    """Those of one release. Each method returns None if the words are not known."""

    mlir_rows: ClassVar[Sequence[Row]] = ()
    clang_rows: ClassVar[Sequence[Row]] = ()
    llc_rows: ClassVar[Sequence[Row]] = ()
    wrong_type: ClassVar[str] = "to parameter of incompatible type"
    """What clang says of a struct as an argument, in the back end's dialect of C."""

    release: int

    def has_words_for(self, case: Case) -> bool:
        """Whether a test can tell that the first tool refuses it for the right reason."""
        tools = {Language.MLIR: self.mlir, Language.CLANG: self.clang, Language.LLVM: self.llc}
        return tools[case.route.entry](case) is not None

    def mlir(self, case: Case) -> str | None:
        """Part of the verifier's message, for `expected-error`."""
        if row := self._row(self.mlir_rows, case):
            return self._fill(row.words, case)
        flaw, sound = case.program.flaw, mlir_op(Program(case.op), self.release)
        return _of_generated_verifier(sound, flaw) if flaw and sound else None

    def clang(self, case: Case) -> str | None:
        """Part of the front end's message, for `expected-error`."""
        if row := self._row(self.clang_rows, case):
            return self._fill(row.words, case)
        called, flaw = builtin(case.op, self.release), case.program.flaw
        if flaw and flaw.mistake is Mistake.VARIABLE:
            return f"argument to '{called.name}' must be a constant integer"
        if flaw:
            return self.wrong_type
        if not case.op.violations():
            return f"'{called.name}' needs target feature"
        if wrong := _out_of_range(case, called):
            # clang prints a negative one as the type of the parameter has it.
            value = f"argument value {wrong.value:d} " if wrong.value >= 0 else ""
            return f"{value}is outside the valid range"
        return None

    def llc(self, case: Case) -> str | None:
        """A line of llc's errors or warnings, for FileCheck."""
        called = spelling(case.op, Language.LLVM, self.release)
        if isinstance(called, Intrinsic) and not is_released(case.op, Language.LLVM, self.release):
            return "error: {{(use of undefined value '@|unknown intrinsic ')}}" + called.name
        if row := self._row(self.llc_rows, case):
            return self._fill(row.words, case)
        if not isinstance(called, Intrinsic):
            return None
        if wrong := _out_of_range(case, called):
            return f"immarg value {wrong.value:d} {{{{(for arg [0-9]+ )?}}}}out of range"
        return self._fill(CANNOT_SELECT, case)

    def llc_from_now_on(self, case: Case) -> list[str]:
        """The words of this release, and then any others of later ones, which upgrade its IR."""
        if not (own := self.llc(case)):
            return []
        later = (
            replace(self, release=n).llc(case)
            for n in range(self.release + 1, NEWEST_LLVM + 1)
            if is_released(case.op, Language.LLVM, n)
        )
        return list(dict.fromkeys(filter(None, (own, *later, *self.listed_for_llc(case)))))

    def listed_for_llc(self, case: Case) -> list[str]:
        """The messages of this llc and later ones for it, besides those for any intrinsic."""
        releases = range(self.release, max(self.release, NEWEST_LLVM) + 1)
        rows = (replace(self, release=n)._row(self.llc_rows, case) for n in releases)
        own = (self._fill(row.words, case) for row in rows if row and row.words != CANNOT_SELECT)
        return list(dict.fromkeys(filter(None, own)))

    def _row(self, rows: Sequence[Row], case: Case) -> Row | None:
        for row in rows:
            if row.first <= self.release <= (row.last or self.release):
                pattern = _pattern(row.cases, case.family)
                if pattern and pattern.matches(case):
                    return row
        return None

    def _fill(self, words: str | None, case: Case) -> str | None:
        called, names = spelling(case.op, Language.LLVM, self.release), dict(vars(case.op))
        names["name"] = called and called.name
        sound = mlir_op(Program(case.op), self.release)
        if (flaw := case.program.flaw) and sound and (group := sound.operands.get(flaw.part)):
            count = len(group[0].members if isinstance(group[0], Struct) else group)
            names |= {"PART": flaw.part.upper(), "count": count, "last": count - 1}
        return words and Template(words).safe_substitute(names)


def diagnostics_for(case: Case, release: int) -> Diagnostics:
    return Diagnostics.of(case.op.backend)(release)


@cache
def _pattern(cases: str, family: str) -> CasePattern | None:
    families, *rest = re.split(r"(?=[:@/])", cases, maxsplit=1)
    return CasePattern.parse("".join([family, *rest])) if family in families.split("|") else None


def _out_of_range(case: Case, called: Intrinsic | Builtin) -> Immediate | None:
    return next((x for x in immediates(case.op, called) if x.value not in x.allowed), None)


def _of_generated_verifier(sound: MlirOp, flaw: Flaw) -> str | None:
    """What follows from an op's definition in TableGen: the number and the types of its values."""
    start, count = f"'{sound.name}' op", len(sound.values)
    if flaw.mistake in (Mistake.FEWER, Mistake.MORE):
        found = count + (1 if flaw.mistake is Mistake.MORE else -1)
        return f"{start} expected {count} operands, but found {found}"
    if flaw.mistake not in (Mistake.TYPE, Mistake.SPACE):
        return None
    if flaw.part == RESULT:
        return f"{start} result #0 must be"
    groups = list(sound.operands.values())[: list(sound.operands).index(flaw.part) + 1]
    return f"{start} operand #{sum(map(len, groups)) - 1} must be"
