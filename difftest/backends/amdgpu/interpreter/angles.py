"""The digits of 2/π, with which a large angle is reduced."""

import math
from functools import cache

import numpy as np

from difftest.backends.amdgpu.interpreter.table import Unit, rows
from difftest.numerics.layout import Ints, Words

_DIGITS = 1201
_SEGMENT = 53


@cache
def _two_over_pi() -> int:
    """Its first `_DIGITS` bits after the point, by Machin's formula."""
    one = 1 << _DIGITS + 64

    def arctangent_of_inverse(n: int) -> int:
        return sum((-1) ** (k // 2) * (one // n**k // k) for k in range(1, _DIGITS, 2))

    pi = 16 * arctangent_of_inverse(5) - 4 * arctangent_of_inverse(239)
    return (2 * one << _DIGITS) // pi


@cache
def _segment(shift: int, scale: int) -> float:
    """The bits that follow the first `shift`, at their own weight. It is rounded toward zero."""
    digits = (_two_over_pi() << shift + _SEGMENT >> _DIGITS) % 2**_SEGMENT
    power = scale - _SEGMENT - shift
    lost = max(0, -1074 - power)
    return math.ldexp(digits >> lost, power + lost)


def _look_up(u: Unit, angle: Words, index: Ints) -> Words:
    exponent = (angle >> 52 & 0x7FF).view(np.int64)
    shift = index % 32 * _SEGMENT + np.maximum(exponent - 1077, 0)
    segments = map(_segment, shift.tolist(), (128 * (exponent >= 1968)).tolist())
    return u.type.encode(np.fromiter(segments, np.float64))


rows("trig_preop", "f64", _look_up, "T T u32", denormals="kept")
