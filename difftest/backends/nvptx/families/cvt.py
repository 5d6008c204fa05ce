"""PTX ISA, "cvt", between the fundamental types."""

from collections.abc import Iterator
from enum import StrEnum
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    I8,
    I16,
    I32,
    I64,
    Operand,
    Register,
    Scalar,
)
from difftest.model.spelling import Intrinsic, dots

AMPERE = since("sm_80", ptx=70)


class Round(StrEnum):
    NEAREST = "rn"
    ZERO = "rz"
    DOWN = "rm"
    UP = "rp"
    NEAREST_AWAY = "rna"
    STOCHASTIC = "rs"
    NEAREST_INTEGER = "rni"
    ZERO_INTEGER = "rzi"
    DOWN_INTEGER = "rmi"
    UP_INTEGER = "rpi"

    @property
    def is_integral(self) -> bool:
        return self.endswith("i")


DIRECTED = (Round.NEAREST, Round.ZERO, Round.DOWN, Round.UP)
INTEGRAL = tuple(round for round in Round if round.is_integral)


class Number(StrEnum):
    """A fundamental type, or bf16."""

    F32 = "f32"
    S32 = "s32"
    U32 = "u32"
    F64 = "f64"
    S64 = "s64"
    U64 = "u64"
    F16 = "f16"
    BF16 = "bf16"
    S16 = "s16"
    U16 = "u16"
    S8 = "s8"
    U8 = "u8"

    @property
    def is_float(self) -> bool:
        return "f" in self

    @property
    def bits(self) -> int:
        return int(self.lstrip("bfsu"))

    @property
    def register(self) -> Scalar:
        """The intrinsics keep an f16 in an i16."""
        floats = {Number.F32: FLOAT, Number.F64: DOUBLE, Number.BF16: BFLOAT}
        return floats.get(self) or {8: I8, 16: I16, 32: I32, 64: I64}[self.bits]

    def holds(self, other: "Number") -> bool:
        """Whether it has every value of `other`, if both are floats or both are integers."""
        is_sign_lost = self.startswith("u") and other.startswith("s")
        return self is other or (self.bits > other.bits and not is_sign_lost)


_LETTERS = {
    Number.F32: "f",
    Number.F64: "d",
    Number.S32: "i",
    Number.U32: "ui",
    Number.S64: "ll",
    Number.U64: "ull",
}
_WITHIN_A_TYPE = {
    (Round.NEAREST_INTEGER, False): "round",
    (Round.ZERO_INTEGER, False): "trunc",
    (Round.DOWN_INTEGER, False): "floor",
    (Round.UP_INTEGER, False): "ceil",
    (None, True): "saturate",
}
"""The stems of the intrinsics that keep the type, by the rounding and `.sat`."""


@family("cvt-scalar", groups=["cvt"], section="cvt")
class Convert(PtxOp):
    """Convert a number between the integer types, f16, bf16, f32 and f64."""

    builtins: ClassVar = {19: "[!b]*"}
    modifier_lists = (frozenset(Number),)

    to: Number = axis(*Number)
    of: Number = axis(*Number)
    round: Round | None = option(None, *DIRECTED, *INTEGRAL)
    ftz: bool = option(False, True)
    sat: bool = option(False, True)

    @rule
    def rounding(self) -> str | None:
        """What can lose precision names a rounding. A float may be rounded to a whole number."""
        is_integral = self.round in INTEGRAL
        if not self.to.is_float:
            if self.of.is_float:
                return None if is_integral else "a float needs an integer rounding to become one"
            return self.round and "integers are not rounded"
        if not (self.of.is_float and self.to.holds(self.of)):
            wanted = f"{self.to} of {self.of if self.of.is_float else 'an integer'}"
            return None if self.round in DIRECTED else f"{wanted} needs a floating-point rounding"
        if self.round and not (is_integral and self.to is self.of):
            return f"{self.to} holds every {self.of}, so it takes no .{self.round}"
        return None

    @rule
    def flushing(self) -> str | None:
        """Only f32 is flushed to zero."""
        if self.ftz and Number.F32 not in (self.to, self.of):
            floats = (type for type in (self.of, self.to) if type.is_float)
            return f".ftz cannot flush {' or '.join(floats) or 'integers'}"
        return None

    @rule
    def saturation(self) -> str | None:
        """.sat is for f16, f32 and f64, and for an integer type that the value may not fit."""
        if self.sat and self.to is Number.BF16:
            return "bf16 takes no .sat"
        if self.sat and not (self.to.is_float or self.of.is_float) and self.to.holds(self.of):
            return f"{self.to} holds every {self.of}, so it takes no .sat"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("cvt", ANYWHERE)
        if (self.to, self.of) == (Number.BF16, Number.F32):
            yield Requirement("bf16", AMPERE)
        elif (self.to, self.of, self.ftz) == (Number.F32, Number.BF16, False):
            yield Requirement("f32 of bf16", since("sm_80", ptx=71))
        elif Number.BF16 in (self.to, self.of):
            yield Requirement("this conversion of bf16", since("sm_90", ptx=78))

    def mnemonic(self, target: PtxTarget) -> str:
        return dots("cvt", self.round, self.ftz and "ftz", self.sat and "sat", self.to, self.of)

    def operands(self) -> Iterator[Operand]:
        yield Register("d", self.to.register, is_result=True)
        yield Register("a", self.of.register)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.to is self.of and self.to in (Number.F32, Number.F64):
            stem = None if self.violations() else _WITHIN_A_TYPE.get((self.round, self.sat))
            name = dots("llvm.nvvm", stem, self.ftz and "ftz", _LETTERS[self.to])
            return Intrinsic(name) if stem else None
        if self.sat or not self.round or self.rounding() or not (stem := self._stem):
            return None
        return Intrinsic(dots("llvm.nvvm", stem, self.round.removesuffix("i"), self.ftz and "ftz"))

    @property
    def _stem(self) -> str | None:
        """As in `f2ll`, if LLVM has that with these modifiers."""
        to, of = self.to, self.of
        if to is Number.F16 and self.round is Round.NEAREST:
            return {Number.F32: "f2h", Number.BF16: "bf2h"}.get(of)
        if to is of or not {to, of} <= _LETTERS.keys() or not (to.is_float or of.is_float):
            return None
        return None if self.ftz and not of.is_float else f"{_LETTERS[of]}2{_LETTERS[to]}"
