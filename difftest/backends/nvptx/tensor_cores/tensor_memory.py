"""PTX ISA, "Tensor Memory": 128 lanes of 512 words, which a CTA allocates by the column.

An address has the lane in its upper half and the column in its lower. The word lies at four times
that in a window of `Memory`, so races on it are found as they are on shared memory.
"""

from typing import NamedTuple

import numpy as np

from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.memory import TENSOR_WORD_BYTES, Memory, window
from difftest.model.operands import Space
from difftest.numerics.integers import ones
from difftest.numerics.layout import Ints, Words

LANES = 128
QUARTER = 32
"""The lanes that one warp of a warpgroup can reach."""
LANE = 1 << 16
"""What an address grows by from one lane to the next."""
COLUMN_COUNTS = (32, 64, 128, 256, 512)
COLUMNS = COLUMN_COUNTS[-1]
QUEUE = "tcgen05"
"""That of products, copies and shifts, which tcgen05.commit tracks."""
_FREED = 0xCDCD_CDCD


class _State(NamedTuple):
    taken: int = 0
    """A bit for each column."""
    limit: int = COLUMNS
    """The most columns that the next allocation may have."""
    group: int = 1


def _state(memory: Memory) -> _State:
    state: _State = memory.sync.block.get(_State, _State())
    return state


def _update(memory: Memory, **changes: int) -> None:
    memory.sync.block[_State] = _state(memory)._replace(**changes)


def assume_group(memory: Memory, group: int) -> None:
    """With 2, make this the even CTA of a pair, whose peer has the same bytes in shared memory."""
    _update(memory, group=group)


def require_group(memory: Memory, group: int) -> None:
    if group > _state(memory).group:
        raise UndefinedError(".cta_group::2 needs a peer CTA, but this one is alone in its cluster")
    if group < _state(memory).group:
        raise UndefinedError("a kernel mixes .cta_group::1 with .cta_group::2")


def allocate(memory: Memory, count: int) -> int:
    """The address of the last free columns, so that code which takes it for zero fails."""
    taken, limit, _ = _state(memory)
    _require_count(count)
    if not limit:
        raise UndefinedError("tcgen05.alloc follows tcgen05.relinquish_alloc_permit")
    if count > limit:
        raise UndefinedError(f"an allocation of {count} columns follows one of {limit}")
    for first in range(COLUMNS - count, -1, -count):
        if not taken & ones(count) << first:
            _update(memory, taken=taken | ones(count) << first, limit=count)
            return first
    raise UnsupportedError("a tcgen05.alloc that must wait for free columns")


def free(memory: Memory, address: int, count: int) -> None:
    """Another CTA may now write the columns, which races with any access that is not over."""
    _require_count(count)
    if address % COLUMN_COUNTS[0] or address >= COLUMNS:
        raise UndefinedError(f"no allocation of tensor memory starts at {address:#x}")
    write(memory, lanes_from(address, LANES), np.full((LANES, count), _FREED))
    _update(memory, taken=_state(memory).taken & ~(ones(count) << address))


def relinquish(memory: Memory) -> None:
    _update(memory, limit=0)


def _require_count(count: int) -> None:
    if count not in COLUMN_COUNTS:
        raise UndefinedError(f"{count} columns are not a power of two from 32 to {COLUMNS}")


def lanes_from(address: int, count: int) -> Ints:
    """The addresses of one column in so many lanes."""
    return address + LANE * np.arange(count)


def read(memory: Memory, addresses: Ints, count: int) -> Ints:
    """So many words from each address on, along a further axis."""
    places, size = _places(memory, addresses, count), TENSOR_WORD_BYTES * count
    data = np.ascontiguousarray(memory.load(Space.TENSOR, places, size, align=1))
    return data.view("<u4").astype(np.int64).reshape(*addresses.shape, count)


def write(memory: Memory, addresses: Ints, words: Ints) -> None:
    """The inverse of `read`."""
    count = words.shape[-1]
    data = np.ascontiguousarray(words, "<u4").reshape(-1, count).view(np.uint8)
    memory.store(Space.TENSOR, _places(memory, addresses, count), data, align=1)


def _places(memory: Memory, addresses: Ints, count: int) -> Words:
    if (lane := int(addresses.max(initial=0)) // LANE) >= LANES:
        raise UndefinedError(f"tensor memory has no lane {lane}")
    taken = _state(memory).taken
    for first in {*(addresses % LANE).ravel().tolist()}:
        if missing := ones(count) << first & ~taken:
            column = missing.bit_length() - 1
            raise UndefinedError(f"column {column} of tensor memory is not allocated")
    memory.provide(window(Space.TENSOR), TENSOR_WORD_BYTES * LANES * LANE)
    return (TENSOR_WORD_BYTES * addresses).astype(np.uint64).ravel()


def draw_columns(rng: np.random.Generator, memory: Memory, count: int, lanes: range) -> int:
    """Allocate at least so many columns, and put noise in some lanes. Returns the first column."""
    count = next(x for x in COLUMN_COUNTS if x >= count)
    first = allocate(memory, count)
    addresses = lanes_from(first + LANE * lanes.start, len(lanes))
    write(memory, addresses, rng.integers(2**32, size=(len(lanes), count)))
    return first
