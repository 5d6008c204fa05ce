"""PTX ISA, the floating-point instructions with `.approx` or `.full`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.floats import BF16_ON_HOPPER, FloatOp, Type, as_formerly
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.spelling import Builtin, Intrinsic, dots


@family("float-approx", groups=["scalar"], section="Floating-Point Instructions")
class Approximate(FloatOp):
    """Approximate a quotient, a root or a transcendental function."""

    builtins: ClassVar = {19: "*_f *_f16* rcp_* *_approx_d"}

    form: str = axis("rcp", "div", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2")
    type: Type = axis(*Type)
    ftz: bool = option(False, True)
    full: bool = option(False, True)
    upgraded: bool = option(False, True)

    @rule
    def precision(self) -> str | None:
        """Only rcp and rsqrt have f64, and only ex2 has half precision."""
        forms = ("ex2",) if self.type.is_half else ("rcp", "rsqrt")
        if self.type is Type.F32 or self.form in forms:
            return None
        if self.type.is_half:
            return f"there is no {self.form}.approx in half precision"
        return f"there is no {self._stem}.f64"

    @rule
    def flushing(self) -> str | None:
        """rcp of f64 and ex2 of bf16 always flush to zero, and ex2 of f16 never does."""
        fixed = {("rcp", Type.F64): True, ("ex2", Type.BF16): True, ("ex2", Type.F16): False}
        if fixed.get((self.form, self.type.element), self.ftz) == self.ftz:
            return None
        return f"{self.form}.approx of {self.type} {'takes no' if self.ftz else 'needs'} .ftz"

    @rule
    def full_range(self) -> str | None:
        """Only div has .full."""
        return "only div has .full" if self.full and self.form != "div" else None

    @rule
    def former_name(self) -> str | None:
        """Only ex2 of f32 and f16x2 has a former name, which LLVM upgrades."""
        is_renamed = self.form == "ex2" and self.type in (Type.F32, Type.F16X2)
        return "it has no former name" if self.upgraded and not is_renamed else None

    @property
    def has_instruction(self) -> bool:
        return not self.upgraded

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.form, ANYWHERE)
        if self.type.is_half:
            is_f16 = self.type.element is Type.F16
            availability = since("sm_75", ptx=70) if is_f16 else BF16_ON_HOPPER
            yield Requirement(f"ex2 of {self.type.element}", availability)

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(self._stem, self.type)

    @property
    def _stem(self) -> str:
        return dots(self.form, "full" if self.full else "approx", self.ftz and "ftz")

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.upgraded:
            return None if self.violations() else as_formerly(replace(self, upgraded=False))
        stem = f"llvm.nvvm.{self._stem}"
        if self.full:
            return None if self.violations() else Intrinsic(stem, since=20)
        if self.form == "ex2" and llvm >= 22:
            return Intrinsic(stem, self.type.register)
        if self.violations():
            is_spelled = self.form in ("lg2", "ex2") and self.type is Type.F64 and not self.ftz
        else:
            is_spelled = self.type.element is not Type.BF16 and (self.form != "rcp" or self.ftz)
        return Intrinsic(f"{stem}.{self.type.suffix}") if is_spelled else None

    def builtin(self, llvm: int) -> Builtin | None:
        return None if self.upgraded else super().builtin(llvm)
