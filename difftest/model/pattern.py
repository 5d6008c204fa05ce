"""Sets of cases, written like an id with alternatives: `mma:a=bf16|tf32@sm_75+*`."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase

from difftest.model.axes import parse_settings
from difftest.model.case import Case
from difftest.model.catalog import family_named
from difftest.model.target import Backend


@dataclass(frozen=True)
class CasePattern:
    """An axis that is not named may have any value. Targets default to all.

    They are globs; or `>=sm_80+ptx74`, for all from that architecture and that version on; or
    `<sm_80+ptx74`, for the rest; or a generation of AMD's, as `RDNA3` or `RDNA3+wave64`. After a
    slash come globs for the case's options, and for `breaks`, the rule that makes it malformed.
    `with=a.nan` also holds the cases that give further operands a source.
    """

    family: str
    values: tuple[tuple[str, frozenset[object]], ...]
    targets: tuple[str, ...]
    options: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, text: str) -> CasePattern:
        text, _, options = text.partition("/")
        op, _, targets = text.partition("@")
        name, _, settings = op.partition(":")
        family = family_named(name)
        values = tuple(
            (axis, frozenset(family.value(axis, text) for text in choices.split("|")))
            for axis, choices in parse_settings(settings).items()
        )
        where = tuple((targets or "*").split("|"))
        return cls(name, values, where, tuple(parse_settings(options).items()))

    def matches(self, case: Case) -> bool:
        return (
            case.op.family.name == self.family
            and all(getattr(case.op, axis) in allowed for axis, allowed in self.values)
            and any(Backend.of(case.target).matches(text, case.target) for text in self.targets)
            and all(
                any(_fits(_option(case, name), glob) for glob in globs.split("|"))
                for name, globs in self.options
            )
        )


def _fits(value: str, glob: str) -> bool:
    return all(any(fnmatchcase(x, part) for x in value.split("+")) for part in glob.split("+"))


def _option(case: Case, name: str) -> str:
    if name == "breaks":
        return ",".join(violation.rule for violation in case.program.violations) or "none"
    return case.options[name]
