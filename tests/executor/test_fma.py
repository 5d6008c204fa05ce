"""Fused multiply-adds, against IEEE 754's definitions in exact arithmetic."""

import math
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from difftest.model.operands import Rounding
from difftest.numerics.fma import dot, fma

MAX, TINY, INF = sys.float_info.max, 5e-324, math.inf
MODES = (Rounding.NEAREST, Rounding.ZERO, Rounding.DOWN, Rounding.UP)
floats = st.floats(-1e150, 1e150)


@given(floats, floats, floats)
def test_the_modes_bracket_the_exact_result(a, b, c):
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    nearest, zero, down, up = (fma(a, b, c, mode) for mode in MODES)
    assert down <= exact <= up
    assert up == (down if exact in (down, up) else math.nextafter(down, INF))
    assert zero == min(down, up, key=abs)
    assert nearest == float(exact)


@pytest.mark.parametrize(
    ("a", "b", "c", "expected"),
    [
        (1 + 2.0**-52, 1 - 2.0**-52, -1.0, [-(2.0**-104)] * 4),
        (2.0, 3.0, -6.0, [0.0, 0.0, -0.0, 0.0]),
        (0.0, 1.0, 0.0, [0.0] * 4),
        (-0.0, 1.0, -0.0, [-0.0] * 4),
        (MAX, 2.0, 0.0, [INF, MAX, MAX, INF]),
        (MAX, -1.0, -1.0, [-MAX, -MAX, -INF, -MAX]),
        (MAX, 2.0, -MAX, [MAX] * 4),
        (MAX, 2.0, -INF, [-INF] * 4),
        (TINY, -0.25, 0.0, [-0.0, -0.0, -TINY, -0.0]),
        (TINY, -0.75, 0.0, [-TINY, -0.0, -TINY, -0.0]),
        (INF, 0.0, 1.0, [math.nan] * 4),
    ],
)
def test_edges(a, b, c, expected):
    assert repr([fma(a, b, c, mode) for mode in MODES]) == repr(expected)


def test_each_step_of_a_dot_product_rounds():
    tiny = np.full((1, 4), 2.0**-40)
    assert dot(tiny, tiny, np.ones(1), Rounding.UP).tolist() == [1 + 4 * 2.0**-52]
