"""Dot products of f64: a chain of IEEE 754 fused multiply-adds, which NumPy lacks."""

import math

import numpy as np

from difftest.model.operands import Rounding
from difftest.numerics.formats import Floats


def fma(a: float, b: float, c: float, rounding: Rounding) -> float:
    """`a * b + c`, rounded once."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c

    # The exact result is top / bottom. `Fraction` would spend most of its time on reducing that.
    (an, ad), (bn, bd), (cn, cd) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    top, bottom = an * bn * cd + cn * ad * bd, ad * bd * cd
    if not top:
        # Opposite signs cancel to +0, except when rounding down.
        return -(-a * b - c) if rounding is Rounding.DOWN else a * b + c
    outward = math.inf if top > 0 else -math.inf
    try:
        nearest = top / bottom
    except OverflowError:
        nearest = outward
    if rounding is Rounding.NEAREST:
        return nearest

    if math.isinf(nearest):
        is_too_high = nearest > 0
    else:
        n, d = nearest.as_integer_ratio()
        if n * bottom == top * d:
            return nearest
        is_too_high = n * bottom > top * d
    goal = {Rounding.UP: math.inf, Rounding.DOWN: -math.inf, Rounding.ZERO: -outward}[rounding]
    return math.nextafter(nearest, goal) if is_too_high == (goal < 0) else nearest


def dot(a: Floats, b: Floats, c: Floats, rounding: Rounding) -> Floats:
    """`(a * b).sum(axis=-1) + c`, in rising order. The other axes broadcast."""
    step = np.frompyfunc(lambda x, y, z: fma(x, y, z, rounding), 3, 1)
    with np.errstate(all="ignore"):
        for k in range(a.shape[-1]):
            c = step(a[..., k], b[..., k], c)
    return np.asarray(c, np.float64)
