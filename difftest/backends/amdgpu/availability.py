"""Where an AMDGPU instruction exists, as data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from difftest.backends.amdgpu.targets import PROCESSORS, GfxTarget, Isa, Processor
from difftest.model.availability import ARCH_RULE, WAVE_RULE, Violation
from difftest.model.target import Target
from difftest.model.words import either


@dataclass(frozen=True)
class Processors:
    """A set of AMDGPU targets. Build it with `on` or `in_waves_of`, and join with `|`."""

    members: frozenset[Processor]
    wave: int | None = None

    def __or__(self, other: Processors) -> Processors:
        assert self.wave == other.wave
        return Processors(self.members | other.members, self.wave)

    def __sub__(self, other: Processors) -> Processors:
        return Processors(self.members - other.members, self.wave)

    def __contains__(self, target: Target) -> bool:
        return isinstance(target, GfxTarget) and not self.violations("", target)

    @property
    def key(self) -> str:
        """A new processor of a generation does not change it."""
        return " ".join(self._names) + (f" wave{self.wave}" if self.wave else "")

    def __str__(self) -> str:
        where = "any processor" if self.members == EVERY_GFX.members else either(self._names)
        return f"{where}, with waves of {self.wave}" if self.wave else where

    @cached_property
    def _names(self) -> list[str]:
        partial = {p.isa for p in PROCESSORS.values() if p not in self.members}
        members = (p for p in PROCESSORS.values() if p in self.members)
        names = dict.fromkeys(p.name if p.isa in partial else p.isa for p in members)
        return list(names) or ["a generation before Vega"]

    def violations(self, feature: str, target: Target) -> list[Violation]:
        assert isinstance(target, GfxTarget)
        found = []
        if target.arch not in self.members:
            message = f"{feature} needs {either(self._names)} (got {target.arch}, a {target.isa})"
            found.append(Violation(ARCH_RULE, message))
        if self.wave not in (None, target.wave):
            message = f"{feature} needs waves of {self.wave} (got {target.wave})"
            found.append(Violation(WAVE_RULE, message))
        return found


def on(*where: Isa | str) -> Processors:
    """These generations and single processors. A later generation may drop an instruction."""
    named = {Processor.parse(name) for name in where if not isinstance(name, Isa)}
    return Processors(frozenset(named | {p for p in PROCESSORS.values() if p.isa in where}))


EVERY_GFX = on(*Isa)


def in_waves_of(size: int) -> Processors:
    return Processors(EVERY_GFX.members, size)
