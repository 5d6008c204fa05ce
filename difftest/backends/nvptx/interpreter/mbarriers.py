"""The mbarriers in shared memory, and what they order. PTX ISA, "mbarrier".

To set one up or to invalidate it counts as a store, and any other use as a load.
"""

from collections.abc import Callable

import numpy as np

from difftest.backends.nvptx.interpreter import atomics
from difftest.backends.nvptx.numerics.mbarriers import MBARRIER_BYTES, Counts
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory, generic, place
from difftest.machine.sync import Queue
from difftest.model.operands import Space
from difftest.numerics.layout import Ints, Words
from difftest.numerics.scalars import ScalarType

_WORD = ScalarType("b", 8 * MBARRIER_BYTES)


def _require_shared(memory: Memory, space: Space, addresses: Words) -> None:
    if memory.homes(space, addresses) != {Space.SHARED}:
        raise UndefinedError("an mbarrier must be in shared memory")


def _read(memory: Memory, space: Space, addresses: Words, threads: Ints | None) -> Counts:
    _require_shared(memory, space, addresses)
    return Counts.of(memory.load_words(space, addresses, MBARRIER_BYTES, threads)).valid()


def initialize(
    memory: Memory, space: Space, addresses: Words, count: Words, threads: Ints | None = None
) -> None:
    _require_shared(memory, space, addresses)
    memory.store_words(space, addresses, Counts.initial(count).words, MBARRIER_BYTES, threads)


def invalidate(memory: Memory, space: Space, addresses: Words, threads: Ints | None = None) -> None:
    _read(memory, space, addresses, threads)
    memory.store_words(space, addresses, np.zeros_like(addresses), MBARRIER_BYTES, threads)


def update(
    memory: Memory,
    space: Space,
    addresses: Words,
    change: Callable[..., Counts],
    *sources: Words,
    threads: Ints | None = None,
    queue: Queue | None = None,
) -> Words:
    """Put `change(counts, *sources)` in place of each mbarrier, and return the old ones.

    Whoever sees the phase complete has also waited for the committed groups of `queue`.
    """

    def operation(type: ScalarType, old: Words, *own: Words) -> Words:
        return change(Counts.of(old).valid(), *own).words

    _read(memory, space, addresses, threads)
    with memory.sync.unwatched():
        old = atomics.update(memory, space, addresses, _WORD, operation, *sources, threads=threads)
        new = Counts.of(memory.load_words(space, addresses, MBARRIER_BYTES, threads))
    keys = generic(space, addresses)
    for key in {*keys.tolist()}:
        memory.sync.release(key, queue)
    for key in {*keys[Counts.of(old).phase != new.phase].tolist()}:
        memory.sync.publish(key)
    return old


def arrive_after(
    queue: Queue, memory: Memory, space: Space, addresses: Words, threads: Ints | None = None
) -> None:
    """Each arrives once, when all that the warp has put in the queue is complete."""
    memory.sync.commit(queue)
    update(
        memory, space, addresses, lambda x: x.arrive(1, drops=False), threads=threads, queue=queue
    )


def has_completed(
    memory: Memory, space: Space, addresses: Words, parity: Words, threads: Ints | None = None
) -> Words:
    """Whether the phase of that parity is complete."""
    counts, keys = _read(memory, space, addresses, threads), generic(space, addresses)
    is_over = counts.has_completed(parity)
    for key in {*keys[is_over != 0].tolist()}:
        if memory.sync.lags(key):
            is_over = is_over * (keys != key)
        else:
            memory.sync.acquire(key)
    for lane in np.flatnonzero(counts.has_completed(parity) == 0)[:1]:
        memory.sync.poll(f"the mbarrier at {place(int(keys[lane]))}, {counts.lack(lane)},")
    return is_over
