"""The IR's `fence`. PTX ISA, "membar/fence"."""

from collections.abc import Iterator

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.annotated import Annotated, Lowered
from difftest.backends.nvptx.families.consistency import (
    CLUSTERS,
    ORDERED,
    Demand,
    Ordering,
    Role,
    Scope,
    SyncScope,
)
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Need, Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import Operand
from difftest.model.spelling import OLDEST_LLVM, Snippet, dots

_ONE_WAY = since("sm_90", ptx=86)
"""Where a fence can acquire without releasing, and the reverse."""


@family("fence", section="membar/fence")
class Fence(Annotated):
    """The IR's fence, with each ordering and scope."""

    ordering: Ordering = axis(*Ordering)
    scope: SyncScope = option(*SyncScope)

    @rule
    def orders(self) -> str | None:
        """A fence acquires, releases, or does both."""
        return None if self.ordering.effects else f"a fence cannot be {self.ordering}"

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a fence", ANYWHERE)

    def thresholds(self) -> tuple[Need, ...]:
        return ORDERED, CLUSTERS, _ONE_WAY

    def operands(self) -> tuple[Operand, ...]:
        return ()

    def snippet(self, llvm: int) -> Snippet | None:
        line = f"fence{self.scope.llvm} {self.ordering}"
        return None if self.violations() else Snippet("fence", (line,), OLDEST_LLVM)

    @property
    def demand(self) -> Demand:
        return Demand(Role.FENCE, self.scope.ptx, self.ordering.effects)

    def lowered(self, target: PtxTarget) -> tuple[Lowered, ...]:
        return (Lowered("", self),)

    def mnemonic(self, target: PtxTarget) -> str:
        scope = max(self.scope.ptx.on(target), Scope.CTA)
        if target not in ORDERED:
            return dots("membar", scope.level)
        if self.ordering is Ordering.SEQ_CST:
            return dots("fence.sc", scope)
        return dots("fence", self.ordering if target in _ONE_WAY else "acq_rel", scope)
