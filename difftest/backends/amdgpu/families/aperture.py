"""Flat addresses: where they point, and their casts. Also how much of the LDS is taken."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX
from difftest.backends.amdgpu.families.builtin import ClangBuiltin
from difftest.backends.amdgpu.families.compare import lane_mask
from difftest.backends.amdgpu.families.types import BOOL, UINT, pointer
from difftest.backends.amdgpu.op import Bank, Field, Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family
from difftest.model.operands import Register, Space


@family("gfx-aperture", section="Flat Memory Instructions")
class Aperture(ClangBuiltin):
    """Tell whether a flat address is in the LDS or in scratch, or how much LDS is static."""

    query: str = axis("is_shared", "is_private", "groupstaticsize")

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.query, EVERY_GFX)

    def operands(self) -> list[Register]:
        if self.query == "groupstaticsize":
            return [Register("d", UINT, is_result=True)]
        return [Register("d", BOOL, is_result=True), Register("p", pointer(Space.GENERIC))]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """The upper half of the address is compared with that of the aperture."""
        if self.query == "groupstaticsize":
            return []  # A constant.
        # CDNA5's scratch is a range of such halves.
        is_range = self.query == "is_private" and target.isa is Isa.CDNA5
        tests = ("gt", "lt") if is_range else ("eq",)
        base = Field(Register("base", UINT), Bank.SCALAR)
        operands = lane_mask(target.wave), base, Register("upper", UINT)
        return [Instruction(f"v_cmp_{test}_u32", operands, is_exact=False) for test in tests]

    @property
    def stem(self) -> str:
        return self.query


@family("gfx-cast", section="Flat Memory Instructions")
class Cast(ClangBuiltin):
    """Turn an address in the LDS or in scratch into a flat one, or back. It must not be null."""

    space: Space = axis(Space.SHARED, Space.LOCAL)
    to_flat: bool = axis(True, False)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a flat address", EVERY_GFX)

    def operands(self) -> list[Register]:
        flat, own = pointer(Space.GENERIC), pointer(self.space)
        goal, source = (flat, own) if self.to_flat else (own, flat)
        return [Register("d", goal, is_result=True), Register("p", source)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """It adds or drops the base of the aperture."""
        return []

    @property
    def stem(self) -> str:
        return "addrspacecast_nonnull"

    def builtin(self, llvm: int) -> None:  # type: ignore[override]
        """Only a pass writes it."""
