"""The inputs of a conversion at which its result changes in kind, and random ones between them."""

from functools import cache

import numpy as np

from difftest.backends.nvptx.numerics.conversions import (
    FIXED_POINT,
    FIXED_POINT_UNIT,
    integer_format,
)
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.model.operands import Rounding
from difftest.numerics.formats import FLOATS, FloatFormat
from difftest.numerics.layout import Words


@cache
def boundaries(to: str, of: str) -> tuple[int, ...]:
    """Codes of the type `of`: zeros, ties, the ends of both ranges and beyond, in both signs."""
    codes = _of_float(to, FLOATS[of]) if of in FLOATS else _of_integer(to, of)
    return tuple(dict.fromkeys(codes))


def _of_float(to: str, source: FloatFormat) -> list[int]:
    if to in FLOATS:
        target = FLOATS[to]
        start, step, least = 1.0, float(target.ulp(np.array(1.0))), target.min
        limit = target.max + float(target.ulp(np.array(target.max))) / 2
    else:
        step = FIXED_POINT_UNIT if to == FIXED_POINT else 1.0
        start, least, limit = 2 * step, step, (integer_format(to).max + 1) * step
    # Ties that round down and up, the one with zero, and the last before the limit.
    points = np.array([0, source.min, 1, start + step / 2, start + 3 * step / 2, least / 2])
    points = np.append(points, [limit - step / 2, source.max, np.inf])
    codes = source.encode(points, Rounding.ZERO).tolist()
    tie, edge = source.encode(np.array([start + step / 2, limit]), Rounding.ZERO, saturate=True)
    last = int(source.encode(np.array(source.max)))
    codes += [min(int(code), last) for code in (tie + 1, edge - 1, edge, edge + 1)]
    codes.append(_quiet_nan(source))
    signs = (0, 1 << source.bits - 1) if source.is_signed else (0,)
    return [code | sign for code in codes for sign in signs]


def _quiet_nan(format: FloatFormat) -> int:
    """The one that compilers write, if the format has a choice."""
    infinity, nan = format.encode(np.array([np.inf, np.nan])).tolist()
    return int(infinity | 1 << format.mantissa - 1 if np.isinf(format.overflow) else nan)


def _of_integer(to: str, of: str) -> list[int]:
    source = integer_format(of)
    if to in FLOATS:
        exact, top = 2 ** (FLOATS[to].mantissa + 1), 1 << source.bits - 2
        # Two ties, and a number that becomes one if it is rounded twice.
        points = [exact + 1, exact + 3, top + top // exact + 1]
    else:
        points = [integer_format(to).max + step for step in range(3)]
    numbers = [0, 1, -1, source.min, source.max, *points, *(-point for point in points)]
    return [n % 2**source.bits for n in numbers if source.min <= n <= source.max]


def draw_sources(rng: np.random.Generator, to: str, of: str, special: bool) -> Words:
    """A code for each lane. Most are boundaries, and NaN or infinity only with `special`."""
    edges = np.array(boundaries(to, of), np.uint64)
    if of in FLOATS:
        source = FLOATS[of]
        values = rng.normal(0, 1, WARP_SIZE) * 2.0 ** rng.integers(-4, 12, WARP_SIZE)
        codes = source.encode(values, saturate=True).view(np.uint64)
        edges = edges[special | np.isfinite(source.decode(edges.view(np.int64)))]
    else:
        bits = integer_format(of).bits
        codes = rng.bit_generator.random_raw(WARP_SIZE) >> np.uint64(64 - bits)
    chosen = rng.permutation(edges)[: WARP_SIZE - 4]
    codes[rng.permutation(WARP_SIZE)[: len(chosen)]] = chosen
    return codes
