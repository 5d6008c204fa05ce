"""Quads of lanes and their masks, shuffles, and the values that all lanes compute."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX
from difftest.backends.amdgpu.families.lanes import TYPES, Exchange
from difftest.backends.amdgpu.families.types import BOOL, INT, LONG
from difftest.backends.amdgpu.op import Bank, Field, GfxOp, Instruction
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option
from difftest.model.operands import Register
from difftest.model.spelling import Intrinsic

_MASKS = {
    "quadmask_b32": (INT, INT),
    "quadmask_b64": (LONG, LONG),
    "wqm_b32": (INT, INT),
    "wqm_b64": (LONG, LONG),
    "bitreplicate_b64_b32": (LONG, INT),
    "vote": (BOOL, BOOL),
}
"""The types of the result and the source."""


@family("gfx-quad", section="SOP1 Instructions")
class Quad(GfxOp):
    """Tell which quads of a uniform mask or of a vote have a bit set, or double a mask's bits."""

    form: str = axis(*_MASKS)

    @property
    def is_wave_wide(self) -> bool:
        return self.form == "vote"

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a mask of quads", EVERY_GFX)

    def operands(self) -> list[Register]:
        result, source = _MASKS[self.form]
        return [Register("d", result, is_result=True), Register("a", source)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        if self.form != "vote":
            return [Instruction(f"s_{self.form}", [Field(x, Bank.SCALAR) for x in self.operands()])]
        mask = Field(Register("mask", LONG if target.wave == 64 else INT), Bank.SCALAR)
        return [Instruction(f"s_wqm_b{target.wave}", [mask, mask], is_exact=False)]

    def builtin(self, llvm: int) -> None:
        """clang has none."""

    def intrinsic(self, llvm: int) -> Intrinsic:
        name = "wqm.vote" if self.form == "vote" else f"s.{self.form.partition('_')[0]}"
        return Intrinsic(f"llvm.amdgcn.{name}")


@family("gfx-shuffle", section="LDS & GDS Instructions")
class Shuffle(Exchange):
    """Read from any lane of the wave, by its number."""

    type: str = option("i32", "f32")

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a shuffle", EVERY_GFX)

    def operands(self) -> list[Register]:
        return [*self.data("d", "a"), Register("lane", INT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """Where a permute stays within half of the wave, it takes two."""
        d, a, lane = self.operands()
        return [Instruction("ds_bpermute_b32", [d, lane, a], is_exact=False)]

    @property
    def stem(self) -> str:
        return "wave_shuffle"

    def since(self, llvm: int) -> int:
        return 22

    def builtin(self, llvm: int) -> None:  # type: ignore[override]
        """clang 22 has none."""


@family("gfx-whole-wave", section="EXECute Mask")
class WholeWave(Exchange):
    """Copy a value, and fill its inactive lanes or have all lanes compute it."""

    form: str = axis("set_inactive", "strict_wwm", "wwm")
    type: str = option(*TYPES)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.form, EVERY_GFX)

    def operands(self) -> list[Register]:
        return self.data("d", "a", "filling")[: 3 if self.form == "set_inactive" else 2]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """Only moves and changes of the execution mask remain of it."""
        return []

    @property
    def stem(self) -> str:
        return self.form

    def builtin(self, llvm: int) -> None:  # type: ignore[override]
        """clang has none."""
