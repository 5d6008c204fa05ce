"""The arithmetic of converting one number. PTX ISA, "cvt"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.backends.nvptx.families.cvt import Round
from difftest.model.operands import Rounding
from difftest.numerics import ieee
from difftest.numerics.formats import FLOATS, TO_INTEGER, FloatFormat, Floats, IntegerFormat
from difftest.numerics.integers import exact, saturate, wrap
from difftest.numerics.layout import Words

FIXED_POINT = "s2f6"
FIXED_POINT_UNIT = 2.0**-6


def integer_format(name: str) -> IntegerFormat:
    """A fixed-point number is a count of its units."""
    return IntegerFormat(8 if name == FIXED_POINT else int(name[1:]), name.startswith("s"))


def integers(name: str, codes: Words) -> NDArray[Any]:
    format = integer_format(name)
    return exact(wrap(codes, format.bits), format.bits, format.is_signed)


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
            format, numbers = integer_format(self.to), integers(self.of, codes)
            return (
                saturate(numbers, format.bits, format.is_signed)
                if self.sat
                else wrap(numbers, format.bits)
            )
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
            result: Floats = numbers * FIXED_POINT_UNIT
            return result
        goal = ieee.BY_NAME[self.to]  # An f64 cannot hold every integer.
        return goal.decode(goal.from_integers(numbers, self._direction))

    def _to_integer(self, values: Floats) -> Words:
        format = integer_format(self.to)
        if self.to == FIXED_POINT:
            values, for_nan = values / FIXED_POINT_UNIT, format.max
        else:
            for_nan = 1 << format.bits - 1 if self.of == "f64" or format.bits == 64 else 0
        codes = ieee.to_integers(TO_INTEGER[self._direction](values), format.bits, format.is_signed)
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
