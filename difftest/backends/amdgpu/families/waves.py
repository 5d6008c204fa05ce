"""Between the lanes of a wave and its scalar registers: single lanes, masks and reductions."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX, in_waves_of
from difftest.backends.amdgpu.families.builtin import ClangBuiltin
from difftest.backends.amdgpu.families.lanes import TYPES, Exchange
from difftest.backends.amdgpu.families.types import BOOL, DOUBLE, FLOAT, INT, LONG, UINT, ULONG
from difftest.backends.amdgpu.op import Bank, Field, Instruction
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.route import Language
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic


@family("gfx-lane", section="Vector ALU Operations")
class Lane(Exchange):
    """Read the first active lane or a chosen one, or give a chosen lane a new value."""

    form: str = axis("readlane", "readfirstlane", "writelane")
    type: str = option(*TYPES)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.form}_b32", EVERY_GFX)

    def operands(self) -> list[Register]:
        d, a, old = self.data("d", "a", "old")
        count = {"readfirstlane": 2, "readlane": 3, "writelane": 4}[self.form]
        return [d, a, Register("lane", INT), old][:count]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, a = self.words("d", "a")
        lane = Field(Register("lane", INT), Bank.SCALAR)
        fields: list[Field | Register] = [Field(d, Bank.SCALAR), a]
        if self.form == "writelane":  # Before RDNA, only one of its sources can be an SGPR.
            return [Instruction("v_writelane_b32", [d, Field(a, Bank.SCALAR), "m0"], (), False)]
        fields += [lane] * (self.form == "readlane")
        return [Instruction(f"v_{self.form}_b32", fields, (), self.is_word)]

    def builtin(self, llvm: int) -> Builtin | None:  # type: ignore[override]
        return None if self.form == "writelane" else super().builtin(llvm)

    @property
    def stem(self) -> str:
        return self.form


@family("gfx-mbcnt", section="Vector ALU Operations")
class MaskedCount(ClangBuiltin):
    """Add the number of bits that one half of a mask has below the lane's own."""

    half: str = axis("lo", "hi")

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.stem}_u32_b32", EVERY_GFX)

    def operands(self) -> list[Register]:
        return [Register("d", UINT, is_result=True), Register("mask", UINT), Register("base", UINT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """A wave of 32 has no lane above a bit of the upper half."""
        is_needed = self.half == "lo" or target.wave == 64
        return [Instruction(f"v_{self.stem}_u32_b32", self.operands())] * is_needed

    @property
    def stem(self) -> str:
        return f"mbcnt_{self.half}"


@family("gfx-inverse-ballot", section="VOPC Instructions")
class InverseBallot(ClangBuiltin):
    """Give each lane its own bit of a uniform mask. That takes no instruction."""

    wave: int = axis(64, 32)

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"a mask of {self.wave} bits", in_waves_of(self.wave))

    def operands(self) -> list[Register]:
        mask = Register("mask", ULONG if self.wave == 64 else UINT)
        return [Register("d", BOOL, is_result=True), mask]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return []

    def is_ungated(self, target: GfxTarget, language: Language) -> bool:
        return language is Language.LLVM

    def builtin(self, llvm: int) -> Builtin:
        return Builtin(f"__builtin_amdgcn_{self.stem}_w{self.wave}", 22)

    @property
    def stem(self) -> str:
        return "inverse_ballot"


_SCALARS = {"u32": UINT, "i32": INT, "b32": INT, "u64": ULONG, "i64": LONG, "b64": LONG}
_SCALARS |= {"f32": FLOAT, "f64": DOUBLE}
_REDUCTIONS = {
    **dict.fromkeys(["add", "sub"], "u"),
    **dict.fromkeys(["min", "max"], "ui"),
    **dict.fromkeys(["and", "or", "xor"], "b"),
    **dict.fromkeys(["fadd", "fsub", "fmin", "fmax"], "f"),
}
"""Each with the kinds of number that it takes."""


@family("gfx-reduce", section="Data Parallel Processing (DPP)")
class Reduce(ClangBuiltin):
    """Combine the values of all active lanes, in a loop or with DPP as `strategy` suggests."""

    form: str = axis(
        *(f"{x}_{kind}{n}" for x, kinds in _REDUCTIONS.items() for kind in kinds for n in (32, 64))
    )
    strategy: int = option(0, 1, 2)

    is_alike_on_all_types = True

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a reduction", EVERY_GFX)

    def operands(self) -> list[Argument]:
        type = _SCALARS[self.form[-3:]]
        strategy = Immediate("strategy", self.strategy, range(3), INT)
        return [Register("d", type, is_result=True), Register("a", type), strategy]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """Either way ends in a scalar register."""
        d = Field(Register("d", INT, is_result=True), Bank.SCALAR)
        return [Instruction("v_readlane_b32", [d, Register("a", INT), 0], is_exact=False)]

    @property
    def stem(self) -> str:
        return f"wave_reduce_{self.form}"

    @property
    def intrinsic_stem(self) -> str:
        verb, type = self.form.split("_")
        return f"wave_reduce_{'u' * (verb in ('min', 'max') and type[0] == 'u')}{verb}"

    def since(self, llvm: int) -> int:
        if self.form in ("min_u32", "max_u32"):
            return OLDEST_LLVM
        return 23 if self.form.endswith("f64") else 22

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        """A release takes the name on any type, whether it can lower that or not."""
        is_missing = self.form.endswith("64") and llvm < self.since(llvm)
        return None if is_missing else super().intrinsic(llvm)

    def builtin(self, llvm: int) -> Builtin:
        return Builtin(f"__builtin_amdgcn_{self.stem}", max(22, self.since(llvm)))
