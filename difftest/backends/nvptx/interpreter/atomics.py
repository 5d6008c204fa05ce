"""Atomic updates of memory by the lanes of a warp, one after the other."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory
from difftest.model.operands import Space
from difftest.numerics.layout import Words
from difftest.numerics.scalars import ScalarType


def compare_and_swap(type: ScalarType, old: Words, expected: Words, new: Words) -> Words:
    return np.where(old == expected, new, old)


def update(
    memory: Memory,
    space: Space,
    addresses: Words,
    type: ScalarType,
    operation: Callable[..., Words],
    *sources: Words,
    keeps_subnormals: bool = False,
) -> Words:
    """Store `operation(type, old, *sources)` at each address, and return the old values.

    PTX ISA, "atom": in global memory, adding f32 flushes subnormals. The IR's atomicrmw keeps them.
    """
    homes = memory.homes(space, addresses)
    if len(homes) > 1 or len(set(addresses.tolist())) < len(addresses):
        each = zip(*(x[:, None] for x in (addresses, *sources)), strict=True)
        one = partial(update, memory, space, keeps_subnormals=keeps_subnormals)
        return np.concatenate([one(a, type, operation, *s) for a, *s in each])
    if homes - {Space.GLOBAL, Space.SHARED}:
        raise UndefinedError(f"{homes.pop()} memory has no atomic operations")
    flushes = str(type) == "f32" and Space.GLOBAL in homes and not keeps_subnormals
    type = replace(type, flushes=flushes)
    old = memory.load_words(space, addresses, type.bits // 8)
    new = operation(type, old, *(source & type.mask for source in sources))
    memory.store_words(space, addresses, new, type.bits // 8)
    return old
