"""Asking where an address points, and moving it within a cluster: isspacep, mapa and getctarank."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.consistency import CLUSTERS
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import I32, Operand, Predicate, Register, Space
from difftest.model.spelling import Builtin, Intrinsic, dots

RANK = Register("rank", I32)


@family("isspacep", groups=["spaces"], section="isspacep")
class IsSpace(PtxOp):
    """Tell whether a generic address lies in the window of a state space."""

    builtins: ClassVar = {19: "*"}

    space: Space = axis(
        Space.GLOBAL, Space.SHARED, Space.LOCAL, Space.CONST, Space.CLUSTER, Space.PARAM
    )

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("isspacep", ANYWHERE)
        if self.space is Space.CLUSTER:
            yield Requirement("shared::cluster", CLUSTERS)
        if self.space is Space.PARAM:
            yield Requirement("isspacep.param", since("sm_70", ptx=77))

    def mnemonic(self, target: PtxTarget) -> str:
        return f"isspacep.{self.space.modifier}"

    def operands(self) -> list[Operand]:
        return [Predicate("d", is_result=True), Register("a", Space.GENERIC.pointer)]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        name = f"isspacep.{self.space.modifier}".replace("::", ".")
        return None if self.space is Space.PARAM else self.nvvm(name)


@dataclass(frozen=True, kw_only=True)
class InCluster(PtxOp):
    """An op on the address of shared memory."""

    builtins: ClassVar = {19: "*"}
    synonyms: ClassVar = (("u64", "u32"),)

    space: Space = option(Space.GENERIC, Space.CLUSTER, Space.GLOBAL)

    @rule
    def state_space(self) -> str | None:
        """The address is generic, or in shared::cluster."""
        return f"{self.family.name} takes no global address" if self.space is Space.GLOBAL else None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.family.name, CLUSTERS)

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(self.family.name, self.space.modifier, "u64")

    @property
    def address(self) -> Register:
        """LLVM takes one in the CTA's own memory."""
        return Register("a", (Space.SHARED if self.space is Space.CLUSTER else self.space).pointer)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        name = dots(self.family.name, self.space.modifier).replace("::", ".")
        return None if self.violations() else self.nvvm(name)


@family("mapa", groups=["spaces"], section="mapa")
class MapAddress(InCluster):
    """Find the same place in the shared memory of another CTA."""

    def operands(self) -> list[Operand]:
        return [Register("d", self.space.pointer, is_result=True), self.address, RANK]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        called, d = super().intrinsic(llvm), self.space.in_llvm(llvm).pointer
        return called and called._replace(results=(Register("d", d, is_result=True),))

    def builtin(self, llvm: int) -> Builtin | None:
        called, d = super().builtin(llvm), Register("d", self.address.type, is_result=True)
        return called and called._replace(results=(d,))


@family("getctarank", groups=["spaces"], section="getctarank")
class GetRank(InCluster):
    """Tell which CTA's shared memory an address lies in."""

    def operands(self) -> list[Operand]:
        return [Register("d", I32, is_result=True), self.address]
