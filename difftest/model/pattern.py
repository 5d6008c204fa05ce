"""Sets of cases, written like an id with alternatives: `mma:a=bf16|tf32@sm_75+*`."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase

from difftest.model.case import Case
from difftest.model.catalog import family_named
from difftest.model.family import parse_settings


@dataclass(frozen=True)
class CasePattern:
    """An axis that is not named may have any value. Targets are globs, and default to all."""

    family: str
    values: tuple[tuple[str, frozenset[object]], ...]
    targets: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> CasePattern:
        op, _, targets = text.partition("@")
        name, _, settings = op.partition(":")
        family = family_named(name)
        values = tuple(
            (axis, frozenset(map(family.axis(axis).parse, choices.split("|"))))
            for axis, choices in parse_settings(settings).items()
        )
        return cls(name, values, tuple((targets or "*").split("|")))

    def matches(self, case: Case) -> bool:
        return (
            case.op.family.name == self.family
            and all(getattr(case.op, axis) in allowed for axis, allowed in self.values)
            and any(fnmatchcase(str(case.target), glob) for glob in self.targets)
        )
