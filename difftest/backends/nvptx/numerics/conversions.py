"""The arithmetic of converting one number. PTX ISA, "cvt"."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from difftest.backends.nvptx.families.cvt import Round
from difftest.model.operands import Rounding
from difftest.numerics.formats import FLOATS, TO_INTEGER, FloatFormat, Floats, IntegerFormat
from difftest.numerics.layout import Words

FIXED_POINT = "s2f6"
FIXED_POINT_UNIT = 2.0**-6
_EXACTLY: Mapping[Rounding, Callable[[Fraction], int]] = {
    Rounding.NEAREST: round,
    Rounding.ZERO: math.trunc,
    Rounding.DOWN: math.floor,
    Rounding.UP: math.ceil,
}


def integer_format(name: str) -> IntegerFormat:
    """A fixed-point number is a count of its units."""
    return IntegerFormat(8 if name == FIXED_POINT else int(name[1:]), name.startswith("s"))


def integers(name: str, codes: Words) -> list[int]:
    """As Python's, since no type of NumPy holds both s64 and u64."""
    format = integer_format(name)
    return [(code - format.min) % 2**format.bits + format.min for code in codes.tolist()]


def _codes(name: str, values: Iterable[int], *, saturate: bool) -> Words:
    format = integer_format(name)
    fitted = (min(max(x, format.min), format.max) if saturate else x for x in values)
    return np.array([x % 2**format.bits for x in fitted], np.uint64)


def _flush(values: Floats) -> Floats:
    is_subnormal = np.abs(values) < 2.0 ** FLOATS["f32"].min_exponent
    return np.where(is_subnormal, np.copysign(0.0, values), values)


@dataclass(frozen=True)
class Conversion:
    """Between two element types, by their names in PTX."""

    to: str
    of: str
    round: Round | None = None
    ftz: bool = False
    sat: bool = False
    relu: bool = False
    satfinite: bool = False

    @np.errstate(all="ignore")
    def __call__(
        self, codes: Words, *, scale: Words | None = None, chance: Floats | None = None
    ) -> Words:
        """`scale` is in ue8m0. `chance` is the random bits of .rs, as a fraction of an ulp."""
        if self.of not in FLOATS and self.of != FIXED_POINT and self.to not in FLOATS:
            return _codes(self.to, integers(self.of, codes), saturate=self.sat)
        values = self._decode(codes)
        if scale is not None:
            factors = FLOATS["ue8m0"].decode(scale.view(np.int64))
            values = values / factors if self.to == FIXED_POINT else values * factors
        if self.relu:
            values = np.where(values <= 0, 0.0, values)
        if self.to in FLOATS:
            return self._to_float(FLOATS[self.to], values, chance)
        return self._to_integer(values)

    @property
    def _direction(self) -> Rounding:
        is_directed = self.round not in (None, Round.NEAREST_AWAY, Round.STOCHASTIC)
        return Rounding(str(self.round)[:2]) if is_directed else Rounding.NEAREST

    def _decode(self, codes: Words) -> Floats:
        if self.of in FLOATS:
            values = FLOATS[self.of].decode(codes.view(np.int64))
            return _flush(values) if self.ftz and self.of == "f32" else values
        numbers = integers(self.of, codes)
        if self.of == FIXED_POINT:
            return np.array([n * FIXED_POINT_UNIT for n in numbers])
        # An f64 cannot hold every integer, and to round twice would be wrong.
        precision, to_whole = FLOATS[self.to].mantissa + 1, _EXACTLY[self._direction]
        ulps = ((n, 1 << max(0, n.bit_length() - precision)) for n in numbers)
        return np.array([float(to_whole(Fraction(n, ulp)) * ulp) for n, ulp in ulps])

    def _to_integer(self, values: Floats) -> Words:
        format = integer_format(self.to)
        if self.to == FIXED_POINT:
            values, for_nan = values / FIXED_POINT_UNIT, format.max
        else:
            for_nan = 1 << format.bits - 1 if self.of == "f64" or format.bits == 64 else 0
        whole = TO_INTEGER[self._direction](np.nan_to_num(values)).tolist()
        codes = _codes(self.to, map(int, whole), saturate=True)
        return np.where(np.isnan(values), np.uint64(for_nan), codes)

    def _to_float(self, format: FloatFormat, values: Floats, chance: Floats | None) -> Words:
        if self.round and self.round.is_integral:
            values = TO_INTEGER[self._direction](values)
        elif self.round in (Round.NEAREST_AWAY, Round.STOCHASTIC):
            ulp, bias = format.ulp(values), 0.5 if chance is None else chance
            values = np.copysign(np.floor(np.abs(values) / ulp + bias) * ulp, values)
        rounded = format.round(values, self._direction, saturate=self.satfinite)
        if self.ftz and self.to == "f32":
            rounded = _flush(rounded)
        if self.sat:
            rounded = np.where(rounded > 0, np.minimum(rounded, 1.0), 0.0)
        return format.encode(rounded).view(np.uint64)
