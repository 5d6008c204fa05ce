"""Operands of floating-point arithmetic on which a wrong rounding, flush or NaN shows."""

from functools import cache

import numpy as np

from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.numerics.ieee import Float
from difftest.numerics.layout import Words

_NAN, _INF = np.nan, np.inf


def _codes(type: Float, values: object) -> Words:
    """A NaN is the quiet one that compilers write, or the least signaling one if it is negative."""
    numbers = np.array(values, np.float64)
    nans = np.where(np.signbit(numbers), type.infinity | 1, type.infinity | type.quiet)
    return np.where(np.isnan(numbers), nans.astype(np.uint64), type.encode(numbers))


@cache
def identities(type: Float) -> Words:
    """The constants that let a compiler simplify an operation whose other operands it lacks."""
    return _codes(type, [0.0, -0.0, 1.0, _INF, _NAN])


@cache
def hard_cases(type: Float, count: int) -> Words:
    """As [operand, case], for an operation with `count` operands."""
    normal, most, step = type.min_normal, type.format.max, 2.0**-type.format.mantissa
    tiny, third = normal * 0.75, 1 / 3
    if count == 1:
        vanishing = 1.5 - type.format.min_exponent  # Two to minus this power is subnormal.
        sizes = [0.0, tiny, normal, 1.0, 3.0, 5.0, vanishing, most, _INF]
        return _codes(type, [[*sizes, *(-x for x in sizes), _NAN, -_NAN]])
    rows = [
        # Inexact, to either side of a tie and in both signs.
        (third, 5 + 4 * step, step / 4),
        (-third, -7 - 4 * step, -9.0),
        (-1 - step, 3 + 2 * step, -third),
        # Only a fused operation keeps the low half of this product.
        (1 + step, 1 - step, -1.0),
        # Overflow, and zeros of both signs.
        (most, most, -most),
        (-most, 0.5, -most),
        (1.0, -1.0, 1.0),
        (0.0, -0.0, 0.0),
        (-0.0, 0.0, -0.0),
        # A subnormal in each operand, and in the result.
        (-tiny, most, 0.0),
        (2 * normal, tiny, -tiny),
        (-tiny, -normal / 2, normal),
        (1.5 * normal, -normal, tiny),
        (normal, 0.75, 0.0),
        (-normal, 4.0, 3.5 * normal),
        # NaN as the result, and as each operand.
        (_INF, -_INF, _INF),
        (_NAN, -2.0, 1.0),
        (tiny, _NAN, 1.0),
        (-_NAN, 2.0, _NAN),
        (-2.0, -_NAN, 1.0),
        (_NAN, _NAN, 0.0),
    ]
    return _codes(type, rows).T[:count]


def draw_floats(rng: np.random.Generator, type: Float, count: int, special: bool) -> Words:
    """As [operand, lane]. Most are hard cases, with NaN or infinity only if `special`."""
    shape, hard = (count, WARP_SIZE), hard_cases(type, count)
    codes = type.encode(rng.normal(0, 1, shape) * 2.0 ** rng.integers(-3, 3, shape))
    hard = hard[:, special | (hard & type.infinity != type.infinity).all(axis=0)]
    codes[:, rng.permutation(WARP_SIZE)[: hard.shape[1]]] = hard
    return codes
