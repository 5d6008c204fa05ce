"""The memory of one CTA. The reference and the interpreter each work on a copy of it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.machine.errors import UndefinedError
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes, Ints, Words

MAP_BYTES = 128
MAP_ALIGNMENT = 64
WINDOW_BYTES = 2**32
WINDOWS = {
    Space.GLOBAL: 0,
    Space.SHARED: 0x7F00_0000_0000,
    Space.LOCAL: 0x7E00_0000_0000,
    Space.CONST: 0x7D00_0000_0000,
    Space.PARAM: 0x7C00_0000_0000,
}
"""Where each state space starts among the generic addresses."""
_BASES = {
    Space.GLOBAL: 0x10_0000_0000,
    Space.SHARED: 0x400,
    Space.LOCAL: 0x100_0000,
    Space.CONST: 0x200_0000,
    Space.PARAM: 0x300_0000,
}
"""Where allocations start. They differ, so that an address is valid in one space only."""
_BY_WINDOW = {start // WINDOW_BYTES: space for space, start in WINDOWS.items()}
_GAP = 64
"""Unallocated bytes between two allocations, so that an overrun traps."""

Descriptor = Any
"""A dataclass that stands for 128 bytes whose layout is unpublished, such as a tensor map."""
_Rows = slice | NDArray[np.bool]


class Change(NamedTuple):
    """Neighbouring bytes that were given other values."""

    space: Space
    address: int
    before: bytes
    after: bytes


def _owner(space: Space) -> Space:
    """The cluster has one CTA."""
    return Space.SHARED if space is Space.CLUSTER else space


def window(space: Space) -> int:
    """What turns an address in `space` into a generic one."""
    return WINDOWS.get(_owner(space), 0)


@dataclass
class _Arena:
    """One state space. Offsets count from its base."""

    space: Space
    content: Bytes = field(default_factory=lambda: np.empty(0, np.uint8))
    starts: tuple[int, ...] = (0,)
    ends: tuple[int, ...] = (0,)
    maps: dict[int, Descriptor] = field(default_factory=dict)

    def offsets(self, addresses: Words) -> Ints:
        if self.space is not Space.GLOBAL:
            # PTX ISA, "Addresses as Operands": they are truncated to the space's width.
            addresses = addresses & np.uint64(WINDOW_BYTES - 1)
        return addresses.view(np.int64) - _BASES[self.space]

    def holds(self, offsets: Ints, size: int) -> bool:
        """Whether each access lies within one allocation."""
        low, high = int(offsets.min()), int(offsets.max()) + size
        if low < 0 or high > len(self.content):
            return False
        if high <= self.ends[bisect_right(self.starts, low) - 1]:
            return True
        ends = np.array(self.ends)[np.searchsorted(self.starts, offsets, "right") - 1]
        return bool((offsets + size <= ends).all())

    def cells(self, size: int) -> NDArray[np.void]:
        """A view with the `size` bytes from each offset on as one item."""
        return np.ndarray(len(self.content) - size + 1, f"V{size}", self.content, strides=(1,))


class Memory:
    """Allocations in every state space.

    Accesses are batched, and of several stores to one byte the last one stays. Local memory is
    not replicated: give each lane addresses of its own.
    """

    def __init__(self, lanes: int = 32) -> None:
        self._arenas = {space: _Arena(space) for space in WINDOWS}
        self.history = np.zeros(lanes, np.uint64)
        """For each lane, a digest of the ops that it has issued whose effect is not modelled."""

    def copy(self) -> Memory:
        twin = Memory()
        twin._arenas = {
            space: replace(arena, content=arena.content.copy(), maps=dict(arena.maps))
            for space, arena in self._arenas.items()
        }
        twin.history = self.history
        return twin

    def allocate(
        self, space: Space, content: NDArray[Any], align: int = 16, *, home: Space = Space.GLOBAL
    ) -> int:
        """Place the bytes of `content`, and return their address in `space`.

        If that is the generic space, they lie in `home`.
        """
        if space is Space.GENERIC:
            return window(home) + self.allocate(home, content, align)
        arena, base = self._arenas[_owner(space)], _BASES[_owner(space)]
        data = np.ascontiguousarray(content).reshape(-1).view(np.uint8)
        gap = _GAP + -(base + len(arena.content) + _GAP) % align
        arena.starts += (len(arena.content) + gap,)
        arena.content = np.concatenate([arena.content, np.zeros(gap, np.uint8), data])
        arena.ends += (len(arena.content),)
        return base + arena.starts[-1]

    def load(self, space: Space, addresses: Words, size: int, *, align: int = 0) -> Bytes:
        """`size` bytes from each address, as [address, byte]. `align` defaults to the size."""
        data = np.empty(len(addresses), f"V{size}")
        for arena, rows, offsets in self._locate(space, addresses, size, align or size):
            data[rows] = arena.cells(size)[offsets]
        return data.view(np.uint8).reshape(len(addresses), size)

    def store(self, space: Space, addresses: Words, data: Bytes, *, align: int = 0) -> None:
        """The inverse of `load`. A tensor map that is written to ceases to be one."""
        size = data.shape[1]
        for arena, rows, offsets in self._locate(space, addresses, size, align or size):
            if arena.space in (Space.CONST, Space.PARAM):
                raise UndefinedError(f"{arena.space} memory cannot be written")
            cells = np.ascontiguousarray(data, np.uint8).view(f"V{size}")
            arena.cells(size)[offsets] = cells[rows, 0]
            for start in list(arena.maps):
                if ((offsets > start - size) & (offsets < start + MAP_BYTES)).any():
                    del arena.maps[start]

    def load_words(self, space: Space, addresses: Words, size: int) -> Words:
        """An unsigned integer of `size` bytes from each address."""
        return self.load(space, addresses, size).view(f"<u{size}")[:, 0].astype(np.uint64)

    def store_words(self, space: Space, addresses: Words, values: Words, size: int) -> None:
        self.store(space, addresses, values.astype(f"<u{size}")[:, None].view(np.uint8))

    def allocate_map(self, space: Space, map: Descriptor, *, home: Space = Space.GLOBAL) -> int:
        address = self.allocate(space, np.zeros(MAP_BYTES, np.uint8), MAP_BYTES, home=home)
        self.store_map(space, address, map)
        return address

    def load_map(
        self, space: Space, address: int, homes: Collection[Space] = WINDOWS
    ) -> Descriptor:
        arena, start = self._locate_range(space, address, MAP_BYTES, MAP_ALIGNMENT, homes)
        if start not in arena.maps:
            raise UndefinedError(f"there is no tensor map at {address:#x} in {space} memory")
        return arena.maps[start]

    def store_map(self, space: Space, address: int, map: Descriptor) -> None:
        arena, start = self._locate_range(space, address, MAP_BYTES, MAP_ALIGNMENT, WINDOWS)
        arena.maps[start] = map

    def room(self, space: Space, address: int) -> int:
        """The bytes from an address to the end of its allocation."""
        arena, start = self._locate_range(space, address, 1, 1, WINDOWS)
        return arena.ends[bisect_right(arena.starts, start) - 1] - start

    def homes(self, space: Space, addresses: Words) -> set[Space]:
        """The state spaces that the addresses point into."""
        return {home for home, _ in _sort_by_home(space, addresses)}

    def require(
        self, space: Space, address: int, size: int, align: int, homes: Collection[Space] = WINDOWS
    ) -> None:
        """Raise unless a range of bytes is aligned, allocated, and in one of `homes`."""
        self._locate_range(space, address, size, align, homes)

    def first_difference(self, expected: Memory) -> str | None:
        """How it departs from `expected`, of which it is a copy. Later allocations don't count."""
        for space, wanted in expected._arenas.items():
            arena, base = self._arenas[space], _BASES[space]
            for i in np.flatnonzero(arena.content[: len(wanted.content)] != wanted.content):
                have, want = arena.content[i], wanted.content[i]
                return f"byte {base + i:#x} of {space} memory is {have:#x}, not {want:#x}"
            for start in sorted(arena.maps.keys() | wanted.maps.keys()):
                if difference := _compare_maps(arena.maps.get(start), wanted.maps.get(start)):
                    return f"the tensor map at {base + start:#x} in {space} memory {difference}"
        for lane in np.flatnonzero(self.history != expected.history):
            return f"lane {lane} has issued other instructions, or given them other operands"
        return None

    def changes(self, earlier: Memory) -> Iterator[Change]:
        """How it differs from `earlier`, of which it is a copy."""
        for space, arena in earlier._arenas.items():
            old, new = arena.content, self._arenas[space].content[: len(arena.content)]
            edges = np.flatnonzero(np.diff(old != new, prepend=False, append=False))
            for start, end in edges.reshape(-1, 2).tolist():
                before, after = old[start:end].tobytes(), new[start:end].tobytes()
                yield Change(space, _BASES[space] + start, before, after)

    def _locate_range(
        self, space: Space, address: int, size: int, align: int, homes: Collection[Space]
    ) -> tuple[_Arena, int]:
        [(arena, _, offsets)] = self._locate(space, np.array([address], np.uint64), size, align)
        if arena.space not in homes:
            raise UndefinedError(f"the address {address:#x} must not be in {arena.space} memory")
        return arena, int(offsets[0])

    def _locate(
        self, space: Space, addresses: Words, size: int, align: int
    ) -> Iterator[tuple[_Arena, _Rows, Ints]]:
        """For each arena that is reached: which of the addresses do, and their offsets."""
        if not len(addresses):
            return
        if align > 1 and np.count_nonzero(addresses % np.uint64(align)):
            raise UndefinedError(f"an access of {size} bytes to {space} memory is misaligned")
        for home, rows in _sort_by_home(space, addresses):
            arena = self._arenas[home]
            offsets = arena.offsets(addresses[rows])
            if not arena.holds(offsets, size):
                raise UndefinedError(f"an access to {space} memory is out of bounds")
            yield arena, rows, offsets


def _sort_by_home(space: Space, addresses: Words) -> list[tuple[Space, _Rows]]:
    if space is not Space.GENERIC:
        return [(_owner(space), slice(None))]
    windows = addresses // np.uint64(WINDOW_BYTES)
    reached = sorted(set(windows.tolist()))
    return [
        (_BY_WINDOW.get(number, Space.GLOBAL), windows == number if reached[1:] else slice(None))
        for number in reached
    ]


def _compare_maps(have: Descriptor | None, want: Descriptor | None) -> str | None:
    if have == want:
        return None
    if have is None or want is None:
        return "is overwritten" if want else "is not overwritten"
    fields = asdict(want)
    name, value = next(item for item in asdict(have).items() if item[1] != fields[item[0]])
    return f"has the {name} {value}, not {fields[name]}"
