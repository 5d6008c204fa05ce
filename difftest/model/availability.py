"""Where an op exists, and why a case is illegal."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from difftest.model.target import Target

ARCH_RULE = "arch"
PTX_RULE = "ptx-version"
WAVE_RULE = "wave-size"
TARGET_RULES = (ARCH_RULE, PTX_RULE, WAVE_RULE)


class Violation(NamedTuple):
    """One reason why a case is illegal."""

    rule: str
    message: str

    def __str__(self) -> str:
        return f"{self.message} [{self.rule}]"


class Need(Protocol):
    """A set of targets of one back end. `str` says which, in words."""

    def __hash__(self) -> int: ...

    def __contains__(self, target: Target) -> bool: ...

    @property
    def key(self) -> str:
        """A name for it that finding ids are made from, and that therefore never changes."""

    def violations(self, feature: str, target: Target) -> list[Violation]:
        """Why a target that is not in it cannot have `feature`."""


class Requirement(NamedTuple):
    """Where a feature exists. In PTX, one line of "PTX ISA Notes" and "Target ISA Notes"."""

    feature: str
    availability: Need

    def violations(self, target: Target) -> list[Violation]:
        return self.availability.violations(self.feature, target)


def meets(target: Target, needs: Iterable[Need]) -> bool:
    return all(target in availability for availability in needs)
