"""Atomic updates of memory by the lanes of a warp, one after the other."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory, generic, window
from difftest.model.operands import Space
from difftest.numerics.integers import full, wrap
from difftest.numerics.layout import Ints, Words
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
    threads: Ints | None = None,
) -> Words:
    """Store `operation(type, old, *sources)` at each address, and return the old values.

    PTX ISA, "atom": in global memory, adding f32 flushes subnormals. The IR's atomicrmw keeps them.
    """
    if others := memory.homes(space, addresses) - {Space.GLOBAL, Space.SHARED}:
        raise UndefinedError(f"{others.pop()} memory has no atomic operations")
    size, flat = type.bits // 8, generic(space, addresses)
    old = full(len(addresses), 0, type.bits)
    with memory.sync.atomically():
        for turn in memory.turns(flat, threads, size):
            own = None if threads is None else threads[turn]
            old[turn] = memory.load_words(space, addresses[turn], size, own)
            operands = old[turn], *(wrap(source[turn], type.bits) for source in sources)
            new = operation(type, *operands)
            if str(type) == "f32" and not keeps_subnormals:
                flushed = operation(replace(type, flushes=True), *operands)
                new = np.where(flat[turn] < window(Space.SHARED), flushed, new)
            memory.store_words(space, addresses[turn], new, size, own)
    return old
