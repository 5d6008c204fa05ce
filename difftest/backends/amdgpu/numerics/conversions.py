"""The arithmetic of the conversions, which the reference and the instructions share.

The manuals' "Data Conversion Operations", in the mode that LLVM sets: subnormal numbers are kept.
"""

from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.families.conversion import Element
from difftest.backends.amdgpu.numerics.packed import join, split
from difftest.backends.amdgpu.numerics.small_floats import Fnuz, format_of
from difftest.backends.amdgpu.targets import Isa
from difftest.machine.errors import OpenResultError
from difftest.model.operands import Rounding
from difftest.numerics.formats import FLOATS, FloatFormat, Floats
from difftest.numerics.layout import Dwords, Ints


class Converter(NamedTuple):
    """From codes as [lane, element] to the words that the results are packed into."""

    src: FloatFormat
    dst: FloatFormat
    saturates: bool = False
    """By the "FP16_OVFL rule", even an infinity becomes the largest."""

    @classmethod
    def of(cls, src: Element, dst: Element, isa: Isa, clamps_overflow: bool = False) -> "Converter":
        return cls(format_of(src, isa), format_of(dst, isa), clamps_overflow and dst.bits == 8)

    def nearest(self, codes: Ints, factor: Floats | float = 1.0) -> Dwords:
        return self._store(self.src.decode(codes) * factor, Rounding.NEAREST)

    def stochastic(self, codes: Ints, noise: Ints | None, factor: Floats | float = 1.0) -> Dwords:
        """Add the noise to the mantissa and truncate. If it is unknown, nothing may be cut off."""
        values = self.src.decode(codes) * factor
        if noise is None:
            if (self.dst.quantize(values, Rounding.ZERO) != values).any():
                raise OpenResultError(
                    "which bits of the seed this conversion adds is not specified"
                )
        elif ((values != 0) & (abs(values) < 2.0**self.dst.min_exponent)).any():
            raise OpenResultError("stochastic rounding to a subnormal number is not specified")
        else:
            values = self.src.decode(codes + noise)
        return self._store(values, Rounding.ZERO)

    def noise(self, seed: Dwords, count: int, *, is_scaled: bool) -> Ints | None:
        """The bits of the seed that each element gets, where the pseudo-code says."""
        if is_scaled or (self.dst.bits, count) == (16, 1):
            return None
        if count == 2:
            return split(seed, 16)
        return seed.astype(np.int64) >> 32 - (self.src.mantissa - self.dst.mantissa)

    def _store(self, values: Floats, rounding: Rounding) -> Dwords:
        format = self.dst
        values = values.clip(-format.max, format.max) if self.saturates else values
        rounded = format.quantize(values, rounding)
        if not format.is_signed and np.signbit(values).any():
            raise OpenResultError("what a negative number becomes in e5m3 is not specified")
        if format.bits == 8 and ((abs(values) > format.max) & (abs(rounded) == format.max)).any():
            raise OpenResultError("it is not specified whether overflow is seen before rounding")
        rounded = format.round(rounded)
        if np.isnan(rounded).any() and not isinstance(format, Fnuz):
            raise OpenResultError("the bits of a conversion's NaN are not specified")
        return join(format.encode(rounded), format.bits)


def float_scale(words: Dwords) -> Floats:
    """Only the exponent of an f32 counts."""
    return FLOATS["ue8m0"].decode(words.astype(np.int64) >> 23)


def block_scale(words: Dwords, selection: int, bits: int) -> Floats:
    """The manual's "Conversion with Scale": one half of the wave holds the scales of both.

    Its tables and its pseudo-code differ on which byte is read, so all four must be the same.
    """
    half = selection >> (bits == 8 and selection >= 8) & 1
    codes = split(words, 8)[np.arange(len(words)) % 16 + 16 * half]
    if (codes != codes[:, :1]).any():
        raise OpenResultError("the manual leaves open which byte of the scales is read")
    return FLOATS["ue8m0"].decode(codes[:, :1])


def interleave(even: Ints, odd: Ints) -> Ints:
    return np.stack([even, odd], axis=-1).reshape(len(even), -1)
