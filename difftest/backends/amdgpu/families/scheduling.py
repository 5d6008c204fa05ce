"""Hints to the compiler's scheduler. They leave no instruction behind, so every target has them."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX
from difftest.backends.amdgpu.families.builtin import ClangBuiltin
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.op import Instruction
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option
from difftest.model.operands import Immediate

_ANY = range(2**31)
_KINDS = 10
"""The kinds of instruction that a mask has a bit for."""


class _Hint(ClangBuiltin):
    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, EVERY_GFX)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return []


@family("gfx-schedule", section="Data Dependency Resolution")
class Schedule(_Hint):
    """Let only some kinds of instruction move past here, or gather `size` of them here."""

    mask: int = axis(0, 1, 8, 2**_KINDS - 1)
    size: int | None = option(None, 0, 1, 64)

    def operands(self) -> Iterator[Immediate]:
        yield Immediate("mask", self.mask, _ANY, INT)
        if self.size is not None:
            yield Immediate("size", self.size, _ANY, INT)
            yield Immediate("pipeline", 0, _ANY, INT)

    @property
    def stem(self) -> str:
        return "sched_barrier" if self.size is None else "sched_group_barrier"


@family("gfx-interleave", section="Data Dependency Resolution")
class Interleave(_Hint):
    """Interleave memory and matrix instructions by one of the scheduler's own strategies."""

    strategy: int = axis(0, 1, 2, 3)

    def operands(self) -> Iterator[Immediate]:
        yield Immediate("strategy", self.strategy, _ANY, INT)

    @property
    def stem(self) -> str:
        return "iglp_opt"
