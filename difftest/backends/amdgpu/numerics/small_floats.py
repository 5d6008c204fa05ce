"""AMD's floats of 8, 6 and 4 bits. The manuals' "Small Float Data Formats" and "8-bit Math"."""

from functools import cached_property

import ml_dtypes
import numpy as np

from difftest.backends.amdgpu.families.conversion import Element
from difftest.backends.amdgpu.targets import Isa
from difftest.model.operands import Rounding
from difftest.numerics.formats import FLOATS, FloatFormat, Floats
from difftest.numerics.layout import Ints


class Fnuz(FloatFormat):
    """CDNA3's have no infinity, and their one NaN has the code of minus zero."""

    @cached_property
    def overflow(self) -> float:
        return np.nan

    def encode(
        self, values: Floats, rounding: Rounding = Rounding.NEAREST, *, saturate: bool = False
    ) -> Ints:
        rounded = self.round(values, rounding, saturate=saturate)
        return np.where(np.isnan(rounded), 0x80, super().encode(rounded))


class E5M3(FloatFormat):
    """The exponent of an f16 and three bits of its mantissa. Only the last code is no number."""

    @cached_property
    def bits(self) -> int:
        return 8

    @cached_property
    def max(self) -> float:
        return float(self._numbers[-1])

    @cached_property
    def overflow(self) -> float:
        return np.nan

    @cached_property
    def _numbers(self) -> Floats:
        exponent, mantissa = np.divmod(np.arange(255), 8)
        significand = mantissa + 8.0 * (exponent > 0)
        numbers: Floats = significand * self.min * 2.0 ** (exponent.clip(1) - 1)
        return numbers

    def decode(self, codes: Ints) -> Floats:
        return np.append(self._numbers, np.nan).take(codes & 0xFF)

    def encode(
        self, values: Floats, rounding: Rounding = Rounding.NEAREST, *, saturate: bool = False
    ) -> Ints:
        return np.searchsorted(self._numbers, self.round(values, rounding, saturate=saturate))


FORMATS = {
    **FLOATS,
    "e4m3fnuz": Fnuz(ml_dtypes.float8_e4m3fnuz),
    "e5m2fnuz": Fnuz(ml_dtypes.float8_e5m2fnuz),
    "e5m3": E5M3(np.float16, is_signed=False, unused=7),
}
_NAMES = {"fp8": "e4m3", "bf8": "e5m2", "fp6": "e2m3", "bf6": "e3m2", "fp4": "e2m1"}


def format_name(element: Element, isa: Isa) -> str:
    """Its key in `FORMATS`. After CDNA3, the formats of eight bits are OCP's."""
    is_fnuz = isa is Isa.CDNA3 and element in (Element.FP8, Element.BF8)
    return _NAMES.get(element, element) + "fnuz" * is_fnuz


def format_of(element: Element, isa: Isa) -> FloatFormat:
    return FORMATS[format_name(element, isa)]
