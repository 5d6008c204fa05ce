"""Elements to compute with, drawn so that a wrong operand or modifier changes the result."""

import numpy as np

from difftest.numerics.formats import FloatFormat, Format, IntegerFormat
from difftest.numerics.layout import Ints


def draw_codes(
    rng: np.random.Generator, format: Format, shape: tuple[int, ...], special: bool
) -> Ints:
    """With `special`, a few of them are NaN, infinite, subnormal or at an end of the range."""
    if isinstance(format, IntegerFormat):
        codes, edges = _integers(rng, format, shape), np.array([format.min, format.max, 0, 1, -1])
        edges = format.encode(edges)
    else:
        # Like magnitudes, or the largest product would hide the others.
        codes, edges = format.encode(rng.normal(0, 2, shape), saturate=True), _edges(format)
    if special:
        # Only a few, because one NaN in a multiplicand takes a whole line of the result with it.
        chosen = rng.permutation(edges)[: codes.size // 8]
        codes.put(rng.choice(codes.size, len(chosen), replace=False), chosen)
    return codes


def _integers(rng: np.random.Generator, format: IntegerFormat, shape: tuple[int, ...]) -> Ints:
    values = rng.integers(format.min, format.max, shape, endpoint=True)
    if format.bits == 32:
        # Half of an accumulator lies at the ends of its range, where .satfinite shows.
        choices = [values, values >> 16, format.min + values % 4, format.max - values % 4]
        values = np.choose(rng.integers(0, len(choices), shape), choices)
    return format.encode(values)


def _edges(format: FloatFormat) -> Ints:
    normal = 2.0**format.min_exponent
    magnitudes = np.array([0, format.min, normal - format.min, normal, format.max, np.inf])
    return format.encode(np.concatenate([magnitudes, -magnitudes, [np.nan]]))
