"""Operands for lanewise ops: ordinary ones, and those at which arithmetic changes its ways."""

from collections.abc import Sequence

import numpy as np

from difftest.model.operands import Scalar
from difftest.numerics import ieee
from difftest.numerics.integers import ones
from difftest.numerics.layout import Dwords

_FORMATS = {"half": ieee.HALF, "bfloat": ieee.BFLOAT, "float": ieee.SINGLE, "double": ieee.DOUBLE}
_NUMBERS = (0.0, -0.0, 1.0, -1.0, 0.25, -2.7, np.inf, -np.inf, np.nan)


def format_of(type: Scalar) -> ieee.Float | None:
    """That of its elements, if they are floats."""
    return _FORMATS.get(type.element)


def edges_of(type: Scalar) -> list[int]:
    """None for a type that is too wide for a context to have it as a constant."""
    if format := format_of(type):
        numbers = format.encode(np.array(_NUMBERS)).tolist()
        tiny = format.sign | 1, format.fraction
        return [*numbers, *tiny, format.infinity - 1, format.infinity | 1]
    size = type.bits // type.length
    each = dict.fromkeys([0, 1, ones(size), ones(size - 1), 1 << size - 1])
    return [x * (ones(type.bits) // ones(size)) for x in each] if type.bits <= 64 else []


def sample(
    rng: np.random.Generator, type: Scalar, lanes: int, edges: Sequence[int] | None
) -> Dwords:
    """Floats of like size, or integers of any length. Half of the lanes get one of the `edges`."""
    words = -(-type.bits // 32)
    if type.bits > 64:
        return rng.integers(2**32, size=(lanes, words), dtype=np.uint32)
    if format := format_of(type):
        bits = format.encode(np.ldexp(rng.uniform(-1, 1, lanes), rng.integers(-2, 9, lanes)))
    else:
        spare = rng.integers(type.bits, size=lanes) * rng.integers(2, size=lanes)
        numbers = rng.bit_generator.random_raw(lanes).view(np.int64) >> 64 - type.bits + spare
        bits = numbers.view(np.uint64) & np.uint64(ones(type.bits))
    if edges:
        chosen = rng.choice(np.array(edges, np.uint64), lanes)
        bits = np.where(rng.integers(2, size=lanes), chosen, bits)
    return bits.view(np.uint32).reshape(lanes, 2)[:, :words]
