"""IEEE 754 arithmetic on the bits of half, bfloat, float and double, in every rounding mode.

An operation works on float64, and gives a `Nearest`. Rounding that to a format is then the same as
rounding the exact result. Callers silence NumPy's floating-point warnings.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.model.operands import Rounding
from difftest.numerics.fma import fma
from difftest.numerics.formats import FLOATS, FloatFormat, Floats
from difftest.numerics.integers import Bits, Flags, limits, ones, saturate
from difftest.numerics.layout import Words

NEAREST = Rounding.NEAREST


class Nearest(NamedTuple):
    """The float64 that is nearest to an exact result."""

    value: Floats
    rest: Callable[[], Floats] | None = None
    """Gives numbers with the sign of what it lacks. It is only called where that matters."""


@dataclass(frozen=True)
class Float:
    name: str
    """As in PTX."""

    @cached_property
    def format(self) -> FloatFormat:
        return FLOATS[self.name]

    @cached_property
    def bits(self) -> int:
        return self.format.bits

    @cached_property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @cached_property
    def fraction(self) -> int:
        """The mask of the bits after the point."""
        return ones(self.format.mantissa)

    @cached_property
    def infinity(self) -> int:
        """Also the mask of the exponent."""
        return self.sign - 1 - self.fraction

    @cached_property
    def quiet(self) -> int:
        return 1 << self.format.mantissa - 1

    @cached_property
    def one(self) -> int:
        return self.infinity >> 1 & self.infinity

    @cached_property
    def min_normal(self) -> float:
        return 2.0**self.format.min_exponent

    def is_nan(self, bits: Words) -> Flags:
        return bits & self.sign - 1 > self.infinity

    def is_signaling(self, bits: Words) -> Flags:
        flags: Flags = self.is_nan(bits) & (bits & self.quiet == 0)
        return flags

    def classes(self, bits: Words) -> Words:
        """One of ten bits: signaling NaN, quiet NaN, and then from minus to plus infinity."""
        size = bits & self.sign - 1
        rank = (size > 0).astype(np.uint64) + (size > self.fraction) + (size >= self.infinity)
        place = np.where(bits & self.sign, 5 - rank, 6 + rank)
        return np.uint64(1) << np.where(size > self.infinity, size & self.quiet != 0, place)

    def flush(self, bits: Words) -> Words:
        """A subnormal becomes the zero of its sign."""
        return np.where(bits & self.infinity, bits, bits & self.sign)

    def decode(self, bits: Words) -> Floats:
        """Bits beyond its own are ignored."""
        stored = bits.astype(f"u{self.bits // 8}").view(self.format.dtype)
        return stored.astype(np.float64, copy=False)

    def encode(self, values: Floats, rounding: Rounding = NEAREST) -> Words:
        """Round exact values. A NaN sets every bit but the sign."""
        if self.name == "bf16" or (rounding is not NEAREST and self.bits < 64):
            return self.format.encode(values, rounding).view(np.uint64)
        bits = values.astype(self.format.dtype).view(f"u{self.bits // 8}").astype(np.uint64)
        return np.where(values != values, np.uint64(self.sign - 1), bits)

    def round(self, result: Nearest, rounding: Rounding = NEAREST) -> Words:
        value = result.value
        if result.rest is None or (self.bits == 64 and rounding is NEAREST):
            return self.encode(value, rounding)
        rest = np.nan_to_num(result.rest())
        if self.bits < 64:  # Rounding to odd keeps what a second rounding needs.
            moves = (rest != 0) & (value.view(np.uint64) & 1 == 0)
        elif rounding is Rounding.ZERO:
            moves = np.sign(rest) * np.sign(value) < 0
        else:
            moves = rest > 0 if rounding is Rounding.UP else rest < 0
        moved = np.nextafter(value, np.copysign(np.inf, rest))
        return self.encode(np.where(moves, moved, value), rounding)

    def with_payload(self, result: Words, *operands: Words) -> Words:
        """Where `result` is a NaN: the first operand that is one, made quiet, or the default."""
        if not (is_nan := self.is_nan(result)).any():
            return result
        nan = np.full_like(result, self.infinity)
        for operand in reversed(operands):
            nan = np.where(self.is_nan(operand), operand, nan)
        return np.where(is_nan, nan & ones(self.bits) | self.quiet, result)

    def convert(self, bits: Words, source: Float, rounding: Rounding = NEAREST) -> Words:
        """A NaN keeps its sign and the top of its payload, and is made quiet."""
        shift, payload = self.format.mantissa - source.format.mantissa, bits & source.fraction
        payload = payload << shift if shift > 0 else payload >> -shift
        nan = (bits >> source.bits - 1 & 1) << self.bits - 1 | self.infinity | self.quiet | payload
        return np.where(source.is_nan(bits), nan, self.encode(source.decode(bits), rounding))

    def add(self, x: Floats, y: Floats, rounding: Rounding = NEAREST) -> Words:
        # Opposite signs cancel to +0, except when rounding down.
        total = -(-x - y) if rounding is Rounding.DOWN else x + y
        if rounding is NEAREST:  # With over twice the bits, the first rounding does no harm.
            return self.encode(total)
        return self.round(Nearest(total, lambda: _rest_of_sum(x, y, total)), rounding)

    def multiply(self, x: Floats, y: Floats, rounding: Rounding = NEAREST) -> Words:
        return self._rounded(x * y, rounding, lambda r, x, y: x * y - r, x, y)

    def divide(self, x: Floats, y: Floats, rounding: Rounding = NEAREST) -> Words:
        return self._rounded(x / y, rounding, lambda r, x, y: x / y - r if y else y, x, y)

    def root(self, x: Floats, rounding: Rounding = NEAREST) -> Words:
        return self._rounded(np.sqrt(x), rounding, lambda r, x: x - r * r, x)

    def fma(self, x: Floats, y: Floats, z: Floats, rounding: Rounding = NEAREST) -> Words:
        if self.bits == 64:
            return self.encode(np.vectorize(fma, [np.float64], excluded=[3])(x, y, z, rounding))
        product, z = np.broadcast_arrays(x * y, z)  # It is exact.
        total = -(-product - z) if rounding is Rounding.DOWN else product + z
        return self.round(Nearest(total, lambda: _rest_of_sum(product, z, total)), rounding)

    def _rounded(
        self, value: Floats, rounding: Rounding, rest: Callable[..., Fraction], *operands: Floats
    ) -> Words:
        """For narrow operands, `value` is exact or else close to no number of the format."""
        if self.bits < 64:
            return self.encode(value, rounding)

        def sign(result: float, *numbers: float) -> float:
            if not all(map(math.isfinite, numbers)) or result != result:
                return 0
            if math.isinf(result):
                return -result if all(numbers) else 0
            difference = rest(*map(Fraction, (result, *numbers)))
            return (difference > 0) - (difference < 0)

        signs = np.vectorize(sign, [np.float64])
        return self.round(Nearest(value, lambda: signs(value, *operands)), rounding)

    def from_integers(self, numbers: NDArray[Any], rounding: Rounding = NEAREST) -> Words:
        if numbers.dtype == object:
            numbers = np.clip(numbers, -(2**1024) + 2**970, 2**1024 - 2**970)
            is_huge = abs(numbers) == 2**1024 - 2**970
            value = np.where(is_huge, np.where(numbers < 0, -np.inf, np.inf), numbers)
        else:
            value = numbers
        nearest = value.astype(np.float64)
        if (abs(nearest) < 2**53).all():
            return self.encode(nearest, rounding)

        def rest() -> Floats:
            given, held = numbers.astype(object), nearest.astype(object)
            return np.subtract(given > held, given < held, dtype=np.float64)

        return self.round(Nearest(nearest, rest), rounding)


HALF, BFLOAT, SINGLE, DOUBLE = map(Float, ("f16", "bf16", "f32", "f64"))
BY_NAME = {each.name: each for each in (HALF, BFLOAT, SINGLE, DOUBLE)}


def _rest_of_sum(x: Floats, y: Floats, total: Floats) -> Floats:
    """What `total` lacks of the sum, exactly. The method is Dekker's."""
    large, small = np.where(abs(x) < abs(y), (y, x), (x, y))
    has_overflowed = np.isinf(total) & np.isfinite(large)
    return np.where(has_overflowed, -total, small - (total - large))


def to_integers(whole: Floats, width: int, is_signed: bool) -> Bits:
    """Whole numbers, which saturate. A NaN gives zero."""
    low, high = limits(min(width, 1023), is_signed)
    values = np.clip(np.where(whole == whole, whole, 0), float(low), float(high))
    if width <= 53:
        return values.astype(np.int64).view(np.uint64) & np.uint64(ones(width))
    return saturate(np.vectorize(int, [object])(values), width, is_signed)


def minimum(x: Floats, y: Floats) -> Floats:
    """IEEE's `minimum`: a NaN wins, and -0 is less than +0."""
    return np.where(x == y, np.where(np.signbit(x), x, y), np.minimum(x, y))


def maximum(x: Floats, y: Floats) -> Floats:
    return -minimum(-x, -y)


def minimum_number(x: Floats, y: Floats) -> Floats:
    """IEEE's `minimumNumber`: a NaN loses."""
    return np.where(x != x, y, np.where(y != y, x, minimum(x, y)))


def maximum_number(x: Floats, y: Floats) -> Floats:
    return -minimum_number(-x, -y)
