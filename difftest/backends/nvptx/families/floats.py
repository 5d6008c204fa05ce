"""PTX ISA, "Floating-Point Instructions" and "Half Precision Floating-Point Instructions"."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.cvt import AMPERE
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    BFLOAT,
    BFLOAT2,
    DOUBLE,
    FLOAT,
    HALF,
    HALF2,
    Argument,
    Immediate,
    Operand,
    Register,
    Rounding,
    Scalar,
)
from difftest.model.spelling import OLDEST_LLVM, UPGRADES_UNDECLARED, Builtin, Intrinsic, dots

BF16_ON_HOPPER = since("sm_90", ptx=78)
_SOURCES = {"add": "ab", "mul": "ab", "div": "ab", "min": "ab", "max": "ab", "fma": "abc"}
_ROUNDING_ARGUMENTS = (Rounding.ZERO, Rounding.NEAREST, Rounding.UP, Rounding.DOWN)


class Type(StrEnum):
    F32 = "f32"
    F64 = "f64"
    F16 = "f16"
    F16X2 = "f16x2"
    BF16 = "bf16"
    BF16X2 = "bf16x2"

    @property
    def element(self) -> "Type":
        return Type(self.removesuffix("x2"))

    @property
    def is_half(self) -> bool:
        return "16" in self

    @property
    def register(self) -> Scalar:
        return dict(zip(Type, (FLOAT, DOUBLE, HALF, HALF2, BFLOAT, BFLOAT2), strict=True))[self]

    @property
    def suffix(self) -> str:
        """As in the name of an intrinsic that is not overloaded."""
        return {Type.F32: "f", Type.F64: "d"}.get(self, self)


@dataclass(frozen=True, kw_only=True)
class FloatOp(PtxOp):
    """Its operands and its result have one type."""

    form: str
    type: Type
    ftz: bool

    @rule
    def flushing(self) -> str | None:
        """Only f32 and f16 can be flushed to zero."""
        if self.ftz and self.type.element not in (Type.F32, Type.F16):
            return f"{self.form} of {self.type} takes no .ftz"
        return None

    def operands(self) -> Iterator[Operand]:
        yield Register("d", self.type.register, is_result=True)
        yield from (Register(name, self.type.register) for name in _SOURCES.get(self.form, "a"))


def as_formerly(op: FloatOp) -> Intrinsic | None:
    """Its intrinsic under the name that the oldest release has, for later ones to upgrade."""
    former = op.intrinsic(OLDEST_LLVM)
    return former and former._replace(since=UPGRADES_UNDECLARED)


@family("float-rounded", groups=["scalar"], section="Floating-Point Instructions")
class Rounded(FloatOp):
    """Add, multiply, divide or take a root, with IEEE 754 rounding."""

    builtins: ClassVar = {19: "*"}

    form: str = axis("add", "mul", "fma", "div", "rcp", "sqrt")
    type: Type = axis(*Type)
    round: Rounding = option(*Rounding)
    ftz: bool = option(False, True)
    clamp: str | None = option(None, "sat", "relu")
    oob: bool = option(False, True)

    @rule
    def half_precision(self) -> str | None:
        """Half precision has only add, mul and fma, and they round to nearest."""
        if not self.type.is_half:
            return None
        if self.form not in ("add", "mul", "fma"):
            return f"there is no {self.form} in half precision"
        return None if self.round is Rounding.NEAREST else "half precision needs .rn"

    @rule
    def clamping(self) -> str | None:
        """.sat is for add, mul and fma of f32 and f16, and .relu for fma in half precision."""
        if self.clamp == "relu" and not (self.form == "fma" and self.type.is_half):
            return ".relu is only for fma in half precision"
        if self.clamp == "sat" and self.form not in ("add", "mul", "fma"):
            return f"{self.form} takes no .sat"
        if self.clamp == "sat" and self.type.element not in (Type.F32, Type.F16):
            return f"{self.form} of {self.type} takes no .sat"
        return None

    @rule
    def out_of_bounds(self) -> str | None:
        """.oob is for fma in half precision, without .ftz and .sat."""
        if self.oob and not (self.form == "fma" and self.type.is_half):
            return ".oob is only for fma in half precision"
        is_mixed = self.oob and (self.ftz or self.clamp == "sat")
        return ".oob goes with neither .ftz nor .sat" if is_mixed else None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.form, ANYWHERE)
        if self.type.element is Type.BF16:
            availability = AMPERE if self.form == "fma" else BF16_ON_HOPPER
            yield Requirement(f"{self.form} of bf16", availability)
        if self.clamp == "relu":
            yield Requirement(".relu", AMPERE)
        if self.oob:
            yield Requirement(".oob", since("sm_90", ptx=81))

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(self.form, *self._modifiers, self.type)

    @property
    def _modifiers(self) -> tuple[object, ...]:
        return self.round, self.oob and "oob", self.ftz and "ftz", self.clamp

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        stem = dots("llvm.nvvm", self.form, *self._modifiers)
        if broken := {violation.rule for violation in self.violations()}:
            is_fma_of_bf16 = self.form == "fma" and self.type.element is Type.BF16
            is_spelled = is_fma_of_bf16 and broken <= {"flushing", "clamping"} and llvm < 23
            return Intrinsic(f"{stem}.{self.type}") if is_spelled else None
        if self.form == "add" and llvm >= 24:
            mode = Immediate("rnd", _ROUNDING_ARGUMENTS.index(self.round), range(4))
            name = dots("llvm.nvvm.fadd", self.ftz and "ftz", self.clamp)
            passed: tuple[Argument, ...] = (*self.signature().inputs, mode)
            return Intrinsic(name, self.type.register, since=24, arguments=passed)
        if self.oob:
            return Intrinsic(stem, self.type.register, since=23)
        if self.type.is_half and self.form != "fma":
            return (
                Intrinsic(f"{stem}.{self.type.register.mangled}", since=23) if self.clamp else None
            )
        if self.clamp and self.type is Type.F32:
            return None if self.form == "mul" else Intrinsic(f"{stem}.f", since=22)
        return Intrinsic(f"{stem}.{self.type.suffix}")

    def builtin(self, llvm: int) -> Builtin | None:
        return self.builtin_for(self.intrinsic(OLDEST_LLVM), f"_{self.type}" * self.oob)


@family("float-minmax", groups=["scalar"], section="min")
class MinMax(FloatOp):
    """Choose the lesser or the greater of two floats."""

    builtins: ClassVar = {19: "*"}

    form: str = axis("min", "max")
    type: Type = axis(*Type)
    ftz: bool = option(False, True)
    nan: bool = option(False, True)
    xorsign: bool = option(False, True)

    @rule
    def double_precision(self) -> str | None:
        """f64 takes neither .NaN nor .xorsign.abs."""
        if self.type is Type.F64 and (self.nan or self.xorsign):
            return f"f64 takes no {'.NaN' if self.nan else '.xorsign.abs'}"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.form, ANYWHERE)
        if self.type.is_half or self.nan:
            yield Requirement(f"{self.form} of {self.type}" if not self.nan else ".NaN", AMPERE)
        if self.xorsign:
            yield Requirement(".xorsign.abs", since("sm_86", ptx=72))

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(self.form, *self._modifiers, self.type)

    @property
    def _modifiers(self) -> tuple[object, ...]:
        return self.ftz and "ftz", self.nan and "NaN", self.xorsign and "xorsign.abs"

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.type is Type.F64 and self.violations():
            return None
        return Intrinsic(
            dots(f"llvm.nvvm.f{self.form}", *self._modifiers, self.type.suffix).lower()
        )


@family("float-sign", groups=["scalar"], section="abs")
class Sign(FloatOp):
    """Take the absolute value of a float, or negate it."""

    builtins: ClassVar = {19: "*"}

    form: str = axis("abs", "neg")
    type: Type = axis(*Type)
    ftz: bool = option(False, True)
    upgraded: bool = option(False, True)

    @rule
    def former_name(self) -> str | None:
        """Only abs of f32, f64 and bf16 has a former name, which LLVM upgrades."""
        is_renamed = self.form == "abs" and self.type.element is not Type.F16
        return "it has no former name" if self.upgraded and not is_renamed else None

    @property
    def has_instruction(self) -> bool:
        return not self.upgraded

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.form, ANYWHERE)
        if self.type.element is Type.BF16:
            yield Requirement(f"{self.form} of bf16", AMPERE)
        elif self.type.is_half and self.form == "abs":
            yield Requirement("abs of f16", since("sm_60", ptx=65))

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(self.form, self.ftz and "ftz", self.type)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.upgraded:
            return None if self.violations() else as_formerly(replace(self, upgraded=False))
        ftz, is_bf16 = self.ftz and "ftz", self.type.element is Type.BF16
        if self.form == "abs" and llvm >= 21:
            return Intrinsic(dots("llvm.nvvm.fabs", ftz), self.type.register)
        if self.violations():
            return None
        if is_bf16:
            return Intrinsic(f"llvm.nvvm.{self.form}.{self.type}")
        is_spelled = self.form == "abs" and not self.type.is_half
        return Intrinsic(dots("llvm.nvvm.fabs", ftz, self.type.suffix)) if is_spelled else None

    def builtin(self, llvm: int) -> Builtin | None:
        if self.form == "abs" and self.type.element is Type.F16 and not self.upgraded:
            return Builtin(f"__nvvm_fabs{'_ftz' * self.ftz}_{self.type}", 21)
        return None if self.upgraded else super().builtin(llvm)
