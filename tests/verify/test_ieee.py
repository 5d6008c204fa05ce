"""Float arithmetic in every rounding mode, against exact fractions."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from difftest.model.operands import Rounding
from difftest.numerics.ieee import BY_NAME

OPERATIONS = {
    "add": (2, operator.add),
    "multiply": (2, operator.mul),
    "divide": (2, operator.truediv),
    "fma": (3, lambda a, b, c: a * b + c),
}
WHOLE = {
    Rounding.NEAREST: round,
    Rounding.ZERO: math.trunc,
    Rounding.UP: math.ceil,
    Rounding.DOWN: math.floor,
}


def rounded(exact, format, rounding):
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, format.min_exponent) - format.mantissa)
    result, sign = WHOLE[rounding](exact / unit) * unit, 1 if exact > 0 else -1
    if abs(result) <= format.max:
        return float(result)
    is_outwards = WHOLE[rounding](Fraction(3 * sign, 4)) != 0
    return sign * (math.inf if is_outwards else format.max)


@pytest.mark.parametrize("type", BY_NAME.values(), ids=BY_NAME)
@pytest.mark.parametrize("name", OPERATIONS)
@given(data=st.data(), rounding=st.sampled_from([*WHOLE]))
@np.errstate(all="ignore")
def test_it_is_correctly_rounded(type, name, data, rounding):
    count, formula = OPERATIONS[name]
    sizes = st.integers(1, type.infinity - 1) | st.integers(type.one // 16 * 15, type.one + 99)
    bits = [data.draw(sizes) | type.sign * data.draw(st.booleans()) for _ in range(count)]
    operands = [type.decode(np.array([x], np.uint64)) for x in bits]
    exact = formula(*(Fraction(x[0]) for x in operands))
    [result] = type.decode(getattr(type, name)(*operands, rounding))
    assert result == rounded(exact, type.format, rounding)
