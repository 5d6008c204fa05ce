"""Element types, between bits and values. PTX ISA, "Alternate Floating-Point Data Formats".

A code is an element's bits in an int64. Every float is exact in a float64, so that holds values.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from difftest.model.operands import Rounding
from difftest.numerics.layout import Ints, signed

Floats = NDArray[np.float64]

TO_INTEGER: Mapping[Rounding, Callable[[Floats], Floats]] = {
    Rounding.NEAREST: np.rint,
    Rounding.ZERO: np.trunc,
    Rounding.DOWN: np.floor,
    Rounding.UP: np.ceil,
}


@dataclass(frozen=True)
class IntegerFormat:
    bits: int
    is_signed: bool

    @property
    def min(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def max(self) -> int:
        return self.min + (1 << self.bits) - 1

    def decode(self, codes: Ints) -> Ints:
        """Bits above the format's are ignored."""
        codes = codes & (1 << self.bits) - 1
        return signed(codes, self.bits) if self.is_signed else codes

    def encode(self, values: Ints, *, saturate: bool = False) -> Ints:
        """A value that is out of range wraps, or saturates."""
        return (values.clip(self.min, self.max) if saturate else values) & (1 << self.bits) - 1


@dataclass(frozen=True)
class FloatFormat:
    """A NumPy type, or a part of one."""

    dtype: type[np.generic]
    is_signed: bool = True
    unused: int = 0
    """How many of the type's low mantissa bits it lacks."""

    @cached_property
    def _info(self) -> Any:
        return ml_dtypes.finfo(self.dtype)  # type: ignore[no-untyped-call]

    @cached_property
    def _magnitude_mask(self) -> int:
        mask: int = (1 << self._info.nexp + self._info.nmant) - (1 << self.unused)
        return mask

    @cached_property
    def _storage(self) -> str:
        return f"u{np.dtype(self.dtype).itemsize}"

    @cached_property
    def bits(self) -> int:
        return self._magnitude_mask.bit_length() + self.is_signed

    @cached_property
    def mantissa(self) -> int:
        """The number of bits after the point."""
        return int(self._info.nmant) - self.unused

    @cached_property
    def min_exponent(self) -> int:
        """That of the smallest normal number, and of the subnormals."""
        return int(self._info.minexp)

    @cached_property
    def min(self) -> float:
        """The smallest positive value."""
        return 2.0 ** (self.min_exponent - self.mantissa)

    @cached_property
    def max(self) -> float:
        return float(self.quantize(np.array(float(self._info.max)), Rounding.ZERO))

    @cached_property
    def overflow(self) -> float:
        """What follows the largest value: infinity, or else NaN, or else that value itself."""
        code = np.array(self._info.max, self.dtype).view(self._storage).astype(np.int64)
        return float(self.decode(np.minimum(code + 1, self._magnitude_mask)))

    def decode(self, codes: Ints) -> Floats:
        """Bits that the format lacks are ignored."""
        mask = self._magnitude_mask | self.is_signed << self.bits - 1
        stored = codes.astype(self._storage) & np.array(mask, self._storage)
        with np.errstate(invalid="ignore"):  # A signalling NaN.
            values: Floats = stored.view(self.dtype).astype(np.float64)
        return values

    def encode(
        self, values: Floats, rounding: Rounding = Rounding.NEAREST, *, saturate: bool = False
    ) -> Ints:
        """As in `cvt`, NaN sets every bit but the sign, even where that is the largest value."""
        rounded = self.round(values, rounding, saturate=saturate)
        with np.errstate(invalid="ignore"):
            codes = rounded.astype(self.dtype).view(self._storage).astype(np.int64)
        return np.where(np.isnan(rounded), self._magnitude_mask, codes)

    def round(
        self, values: Floats, rounding: Rounding = Rounding.NEAREST, *, saturate: bool = False
    ) -> Floats:
        """The values that `encode` stores. An unsigned format takes their magnitudes."""
        values = values if self.is_signed else np.abs(values)
        magnitudes = np.abs(self.quantize(values, rounding))
        if not self.mantissa:  # Without subnormals there is no zero.
            magnitudes = np.maximum(magnitudes, self.min)
        inward = np.where(values < 0, rounding is Rounding.UP, rounding is Rounding.DOWN)
        stays_finite = (inward | (rounding is Rounding.ZERO)) & np.isfinite(values)
        limits = np.where(stays_finite | saturate, self.max, self.overflow)
        rounded: Floats = np.copysign(np.where(magnitudes > self.max, limits, magnitudes), values)
        return rounded

    def quantize(self, values: Floats, rounding: Rounding) -> Floats:
        """Round as if the exponent had no upper bound."""
        ulp = self.ulp(values)
        return TO_INTEGER[rounding](values / ulp) * ulp

    def ulp(self, values: Floats) -> Floats:
        """The distance between its numbers around each value."""
        return np.ldexp(1.0, self.exponents(values) - self.mantissa)

    def exponents(self, values: Floats) -> NDArray[np.int32]:
        """The unbiased exponent fields of finite values other than zero."""
        exponents: NDArray[np.int32] = np.maximum(np.frexp(values)[1] - 1, self.min_exponent)
        return exponents


Format = IntegerFormat | FloatFormat

INTEGERS: Mapping[str, IntegerFormat] = {
    "b1": IntegerFormat(1, is_signed=False),
    **{f"u{bits}": IntegerFormat(bits, is_signed=False) for bits in (4, 8)},
    **{f"s{bits}": IntegerFormat(bits, is_signed=True) for bits in (4, 8, 32)},
}
FLOATS: Mapping[str, FloatFormat] = {
    "f64": FloatFormat(np.float64),
    "f32": FloatFormat(np.float32),
    "tf32": FloatFormat(np.float32, unused=13),
    "f16": FloatFormat(np.float16),
    "bf16": FloatFormat(ml_dtypes.bfloat16),
    "e5m2": FloatFormat(ml_dtypes.float8_e5m2),
    "e4m3": FloatFormat(ml_dtypes.float8_e4m3fn),
    "e3m2": FloatFormat(ml_dtypes.float6_e3m2fn),
    "e2m3": FloatFormat(ml_dtypes.float6_e2m3fn),
    "e2m1": FloatFormat(ml_dtypes.float4_e2m1fn),
    "ue8m0": FloatFormat(ml_dtypes.float8_e8m0fnu, is_signed=False),
    "ue4m3": FloatFormat(ml_dtypes.float8_e4m3fn, is_signed=False),
}
FORMATS: Mapping[str, Format] = {**INTEGERS, **FLOATS}
"""By their names in PTX."""
