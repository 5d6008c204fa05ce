"""Random contents for registers and memory."""

from functools import lru_cache

import numpy as np

from difftest.numerics.formats import FLOATS
from difftest.numerics.layout import Bytes, Words
from difftest.numerics.scalars import ScalarType

_ODD = np.uint64(0x9E37_79B9_7F4A_7C15)


def noise(rng: np.random.Generator, size: int) -> Bytes:
    return rng.bit_generator.random_raw(-(-size // 8)).view(np.uint8)[:size]


def numbers(rng: np.random.Generator, type: ScalarType, count: int, special: bool) -> Words:
    """Integers of any size, or floats of like size, so that both terms of a sum show in it.

    With `special`, every other one is at an end of a range, or beyond.
    """
    bits = rng.bit_generator.random_raw(count)
    sign = 1 << type.bits - 1
    if type.is_float:
        format = FLOATS[str(type)]
        normal = 1 << format.mantissa
        infinity = sign - normal
        one = infinity >> 1 & infinity
        bits = bits & np.uint64(sign | 2 * normal - 1) ^ np.uint64(one)
        edges = [0, infinity - 1, infinity, sign - 1, 1, normal - 1, normal]
    else:
        edges = [0, 1, sign - 1]
    if special:
        ends = rng.choice(np.array(edges, np.uint64), count) | bits & sign
        bits = np.where(rng.integers(2, size=count), ends, bits)
    return bits & type.mask


@lru_cache(maxsize=256)
def register_noise(number: int, count: int) -> Words:
    """What the register of that number holds in each thread before it is written."""
    words = (np.arange(count, dtype=np.uint64) + np.uint64(number << 32 | 1)) * _ODD
    result: Words = (words ^ words >> np.uint64(29)) * _ODD >> np.uint64(1) ^ words
    result.flags.writeable = False
    return result
