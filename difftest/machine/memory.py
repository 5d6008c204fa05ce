"""The memory that threads see. The reference and the interpreter each work on a copy of it.

Each block of threads has a memory of its own, with the same addresses, and each thread has a stack.
In a launch, the blocks share all but the addresses from the shared window on.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import asdict
from hashlib import shake_128
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.machine.errors import UndefinedError
from difftest.machine.pages import PAGE, Pages
from difftest.machine.sync import Sync
from difftest.model.operands import Space
from difftest.numerics.integers import Flags, from_bytes, to_bytes
from difftest.numerics.layout import Bytes, Ints, Words

MAP_BYTES = 128
MAP_ALIGNMENT = 64
WINDOW_BYTES = 2**32
WINDOWS = {
    Space.GLOBAL: 0,
    Space.TENSOR: 0x7F80_0000_0000,
    Space.SHARED: 0x7F00_0000_0000,
    Space.LOCAL: 0x7E00_0000_0000,
    Space.CONST: 0x7D00_0000_0000,
    Space.PARAM: 0x7C00_0000_0000,
}
"""Where each state space starts among the generic addresses."""
TENSOR_WORD_BYTES = 4
"""An address in tensor memory counts words, and its window bytes."""
STACK_BYTES = 0x100_0000
"""The local addresses below this are each thread's own."""
READ, WRITE = 1, 2
"""The bits of the plane of rights."""

_BASES = {
    Space.GLOBAL: 0x10_0000_0000,
    Space.SHARED: 0x400,
    Space.LOCAL: STACK_BYTES,
    Space.CONST: 0x200_0000,
    Space.PARAM: 0x300_0000,
}
"""Where allocations start. They differ, so that an address is valid in one space only."""
_BY_WINDOW = {start // WINDOW_BYTES: space for space, start in WINDOWS.items()}
_NOWHERE = np.uint64(2**63)
_FIRST = np.zeros(1, np.uint64)
_WORDS = (1, 2, 4, 8)
_GAP = 64
"""Unallocated bytes between two allocations, so that an overrun traps."""

Descriptor = Any
"""A dataclass that stands for 128 bytes whose layout is unpublished, such as a tensor map."""


class Change(NamedTuple):
    """Neighbouring bytes that were given other values."""

    space: Space
    address: int
    before: bytes
    after: bytes


def _home(space: Space) -> Space:
    """The cluster has one CTA."""
    return Space.SHARED if space is Space.CLUSTER else space


def window(space: Space) -> int:
    """What turns an address in `space` into a generic one."""
    return WINDOWS.get(_home(space), 0)


def generic(space: Space, addresses: Words) -> Words:
    """PTX ISA, "Addresses as Operands": they are truncated to the space's width."""
    if space is Space.GENERIC:
        return addresses
    if space is Space.GLOBAL:
        return np.where(addresses < WINDOWS[Space.PARAM], addresses, _NOWHERE)
    return addresses & np.uint64(WINDOW_BYTES - 1) | np.uint64(window(space))


def home_of(address: int) -> Space:
    """The state space that a generic address points into."""
    return _BY_WINDOW.get(address // WINDOW_BYTES, Space.GLOBAL)


def is_on_stack(addresses: Words) -> Flags:
    return addresses - np.uint64(WINDOWS[Space.LOCAL]) < STACK_BYTES


def place(address: int) -> str:
    home = home_of(address)
    unit = TENSOR_WORD_BYTES if home is Space.TENSOR else 1
    return f"{(address - window(home)) // unit:#x} of {home} memory"


class Memory:
    """Accesses are batched, and of several stores to one byte the last one stays.

    `threads` gives the number of the thread that makes each access. Without it, the first one does.
    """

    def __init__(self, lanes: int = 32, blocks: int = 1) -> None:
        self.lanes = lanes
        """How many numbers of threads each block takes."""
        self.blocks = blocks
        self.pages, self.sync = Pages(), Sync()
        self.history = np.zeros(lanes * blocks, np.uint64)
        """For each thread, a digest of the ops that it has issued whose effect is not modelled."""
        self._provided = {WINDOWS[Space.LOCAL]: (STACK_BYTES, READ | WRITE)}
        self._ends = dict(_BASES)
        self.extents: tuple[range, ...] = ()
        """The generic addresses of each allocation."""
        self._defined: set[int] = set()
        self._maps: dict[bytes, Descriptor] = {}
        """By the bytes that stand for each. Copies of the memory share it, and its inverse."""
        self._encodings: dict[Descriptor, bytes] = {}

    def copy(self) -> Memory:
        twin = copy(self)
        twin.pages, twin.sync, twin._ends = self.pages.copy(), self.sync.copy(), {**self._ends}
        twin._provided, twin._defined = {**self._provided}, {*self._defined}
        return twin

    def seen_by(self, sync: Sync, lanes: int) -> Memory:
        """The same memory, for one warp of a launch."""
        view = copy(self)
        view.sync, view.lanes, view.blocks = sync, lanes, 1
        view.history = np.zeros(lanes, np.uint64)
        return view

    def reserve(self, space: Space, size: int, align: int) -> int:
        """A generic address for `size` bytes in `space`, which are not there yet."""
        home = _home(space)
        start = self._ends[home] + _GAP + -(self._ends[home] + _GAP) % align
        self._ends[home] = start + size
        self.extents += (range(window(home) + start, window(home) + start + size),)
        return window(home) + start

    def provide(self, start: int, size: int, rights: int = READ | WRITE) -> None:
        """From the start of a page on, bytes are to be there as soon as they are used.

        The first call for an address holds.
        """
        self._provided.setdefault(start, (size + -size % PAGE, rights))

    def define(self, start: int, content: Bytes) -> None:
        """Give each block a variable. The first call for an address holds."""
        if start not in self._defined:
            self._defined.add(start)
            self.pages.paint(start, "data", content)
            self.provide(start, len(content))

    def allocate(
        self, space: Space, content: NDArray[Any], align: int = 16, *, home: Space = Space.GLOBAL
    ) -> int:
        """Give the first block the bytes of `content`, and return their address in `space`.

        If that is the generic space, they lie in `home`.
        """
        if space is Space.GENERIC:
            return window(home) + self.allocate(home, content, align)
        data = np.ascontiguousarray(content).reshape(-1).view(np.uint8)
        start = self.reserve(space, len(data), align)
        self.put(start, data, READ if space in (Space.CONST, Space.PARAM) else READ | WRITE)
        return start - window(space)

    def put(self, start: int, data: Bytes, rights: int = READ | WRITE) -> None:
        """Give the first block these bytes at a generic address."""
        self.pages.put(start, len(data), data=data, rights=rights)

    def owners(self, addresses: Words, threads: Ints | None) -> Words:
        """The thread, for a generic address on the stack, and else the first of its block."""
        if seat := self.sync.seat:
            stacks = seat.stack if threads is None else seat.stack + threads
            others = seat.block * (addresses >= WINDOWS[Space.SHARED])
            return np.where(is_on_stack(addresses), stacks, others).astype(np.uint64)
        if threads is None:
            return _FIRST
        owners = np.where(is_on_stack(addresses), threads, threads - threads % self.lanes)
        return owners.astype(np.uint64)

    def locate(
        self,
        space: Space,
        addresses: Words,
        size: int,
        right: int,
        align: int = 1,
        threads: Ints | None = None,
    ) -> Ints:
        """The cells of each access, as [address, byte], if all of them are allowed."""

        def refuse(is_wrong: NDArray[Any], problem: str) -> UndefinedError:
            error = UndefinedError(problem)
            return error if threads is None else error.by(threads[np.argmax(is_wrong != 0)])

        if align > 1 and np.count_nonzero(rest := addresses % np.uint64(align)):
            raise refuse(rest, f"an access of {size} bytes to {space} memory is misaligned")
        flat = generic(space, addresses)
        owners = self.owners(flat, threads)
        cells = self.pages.cells(owners, flat, size)
        if np.count_nonzero(self.pages.plane("rights").take(cells) & right) == cells.size:
            return cells
        for start, (length, granted) in self._provided.items():
            rows = flat - np.uint64(start) < max(0, length - size + 1)
            if rows.any():
                own = np.broadcast_to(owners, flat.shape)[rows]
                cells[rows] = self.pages.cells(own, flat[rows], size, add=True)
                pages = self.pages.plane("rights").reshape(-1, PAGE)
                ends = cells[rows][:, [*range(0, size, PAGE), -1]]
                pages[ends // PAGE] |= granted
        rights = self.pages.plane("rights")[cells].min(axis=1)
        if not rights.all():
            raise refuse(rights == 0, f"an access to {space} memory is out of bounds")
        if (is_refused := rights & right == 0).any():
            home = home_of(int(flat[is_refused][0]))
            raise refuse(is_refused, f"this part of {home} memory cannot be written")
        return cells

    def _stack_slots(
        self, space: Space, addresses: Words, size: int, threads: Ints | None
    ) -> Ints | None:
        """Most accesses are to a parameter or a spill: one aligned word, the same on each stack.

        For those, which word of the data each thread has.
        """
        if space is not Space.LOCAL or threads is None or size not in _WORDS or not len(threads):
            return None
        address, count = int(addresses[0]), self.lanes * self.blocks
        if address % size or address >= STACK_BYTES:
            return None
        if (addresses != address).any() or threads.max() >= count:
            return None
        first = self.sync.seat.stack if self.sync.seat else 0
        cells = self.pages.column(range(first, first + count), WINDOWS[Space.LOCAL] + address)
        return cells[threads] // size

    def load(
        self,
        space: Space,
        addresses: Words,
        size: int,
        *,
        align: int = 0,
        threads: Ints | None = None,
    ) -> Bytes:
        """`size` bytes from each address, as [address, byte]. `align` defaults to the size."""
        if (slots := self._stack_slots(space, addresses, size, threads)) is not None:
            return self.pages.data.view(f"u{size}")[slots].view(np.uint8).reshape(-1, size)
        cells = self.locate(space, addresses, size, READ, align or size, threads)
        return self.sync.load(self.pages, cells, threads)

    def store(
        self,
        space: Space,
        addresses: Words,
        data: Bytes,
        *,
        align: int = 0,
        threads: Ints | None = None,
    ) -> None:
        """The inverse of `load`."""
        size = data.shape[1]
        if (slots := self._stack_slots(space, addresses, size, threads)) is not None:
            self.pages.data.view(f"u{size}")[slots] = np.ascontiguousarray(data).view(f"u{size}")[
                :, 0
            ]
            return
        cells = self.locate(space, addresses, size, WRITE, align or size, threads)
        self.sync.store(self.pages, cells, data, threads)

    def load_words(
        self, space: Space, addresses: Words, size: int, threads: Ints | None = None
    ) -> Words:
        """An unsigned integer of `size` bytes from each address."""
        return from_bytes(self.load(space, addresses, size, threads=threads))

    def store_words(
        self, space: Space, addresses: Words, values: Words, size: int, threads: Ints | None = None
    ) -> None:
        self.store(space, addresses, to_bytes(values, size), threads=threads)

    def turns(self, addresses: Words, threads: Ints | None, size: int) -> Iterator[Flags]:
        """Split atomic accesses, so that no two of a turn meet and each address is in order."""
        keys = addresses // np.uint64(size) ^ self.owners(addresses, threads) << np.uint64(47)
        is_waiting = np.ones(len(keys), bool)
        while is_waiting.any():
            rows = np.flatnonzero(is_waiting)
            turn = np.zeros(len(keys), bool)
            turn[rows[np.unique(keys[rows], return_index=True)[1]]] = True
            is_waiting &= ~turn
            yield turn

    def allocate_map(self, space: Space, map: Descriptor, *, home: Space = Space.GLOBAL) -> int:
        return self.allocate(space, self.encode_map(map), MAP_BYTES, home=home)

    def load_map(
        self, space: Space, address: int, homes: Collection[Space] = WINDOWS
    ) -> Descriptor:
        self.require(space, address, MAP_BYTES, MAP_ALIGNMENT, homes)
        data = self.load(space, np.array([address], np.uint64), MAP_BYTES, align=1).tobytes()
        if data not in self._maps:
            raise UndefinedError(f"there is no tensor map at {address:#x} in {space} memory")
        return self._maps[data]

    def store_map(self, space: Space, address: int, map: Descriptor) -> None:
        addresses = np.array([address], np.uint64)
        self.store(space, addresses, self.encode_map(map)[None], align=MAP_ALIGNMENT)

    def encode_map(self, map: Descriptor) -> Bytes:
        """Noise stands for it, so that it can be copied, but not changed byte by byte."""
        data = self._encodings.setdefault(map, shake_128(b"%d" % len(self._maps)).digest(MAP_BYTES))
        self._maps[data] = map
        return np.frombuffer(data, np.uint8)

    def room(self, space: Space, address: int) -> int:
        """The bytes from an address to the end of its allocation."""
        start = self.require(space, address, 1, 1)
        return next((x.stop - start for x in self.extents if start in x), 1)

    def homes(self, space: Space, addresses: Words) -> set[Space]:
        """The state spaces that the addresses point into."""
        if space is not Space.GENERIC:
            return {_home(space)}
        windows = {*(addresses // np.uint64(WINDOW_BYTES)).tolist()}
        return {home_of(number * WINDOW_BYTES) for number in windows}

    def require(
        self, space: Space, address: int, size: int, align: int, homes: Collection[Space] = WINDOWS
    ) -> int:
        """Raise unless a range of bytes is aligned, allocated, and in one of `homes`.

        Returns its generic address.
        """
        addresses = np.array([address], np.uint64)
        for end in (addresses, addresses + np.uint64(max(size, 1) - 1)):
            self.locate(space, end, 1, READ, align if end is addresses else 1)
        start = int(generic(space, addresses)[0])
        if any(start in x and start + size > x.stop for x in self.extents):
            raise UndefinedError(f"an access to {space} memory is out of bounds")
        if (home := home_of(start)) not in homes:
            raise UndefinedError(f"the address {address:#x} must not be in {home} memory")
        return start

    def first_difference(self, expected: Memory) -> str | None:
        """How it departs from `expected`, of which it is a copy. Later allocations don't count."""
        for change in self.changes(expected):
            where = place(window(change.space) + change.address)
            return f"byte {where} is {change.after[0]:#x}, not {change.before[0]:#x}"
        for start, want, have in self._changed_maps(expected):
            where = f"{start - window(home_of(start)):#x} in {home_of(start)} memory"
            return f"the tensor map at {where} {_compare_maps(have, want)}"
        for lane in np.flatnonzero(self.history != expected.history):
            return f"lane {lane} has issued other instructions, or given them other operands"
        return None

    def _changed_cells(self, earlier: Memory) -> Ints:
        count = len(earlier.pages)
        old, new = earlier.pages.data[:count], self.pages.data[:count]
        return np.flatnonzero((old != new) & (earlier.pages.plane("rights")[:count] != 0))

    def _changed_maps(self, earlier: Memory) -> Iterator[tuple[int, Descriptor, Descriptor]]:
        """The address of each that has been replaced by another, with the two."""
        if not self._maps:
            return
        addresses = earlier.pages.places(self._changed_cells(earlier))[1]
        for start in sorted({*(addresses // MAP_ALIGNMENT * MAP_ALIGNMENT).tolist()}):
            cells = earlier.pages.cells(_FIRST, np.array([start], np.uint64), MAP_BYTES)
            old, new = (self._maps.get(x.pages.data[cells].tobytes()) for x in (earlier, self))
            if old and new:
                yield start, old, new

    def changes(self, earlier: Memory) -> Iterator[Change]:
        """How it differs from `earlier`, of which it is a copy, but for tensor maps."""
        old, new, cells = earlier.pages.data, self.pages.data, self._changed_cells(earlier)
        for start, *_ in self._changed_maps(earlier):
            cells = cells[earlier.pages.places(cells)[1] - np.uint64(start) >= MAP_BYTES]
        if not len(cells):
            return
        addresses = earlier.pages.places(cells)[1]
        order = np.argsort(addresses)
        for run in np.split(order, np.flatnonzero(np.diff(addresses[order]) != 1) + 1):
            home = home_of(start := int(addresses[run[0]]))
            before, after = old[cells[run]].tobytes(), new[cells[run]].tobytes()
            yield Change(home, start - window(home), before, after)


def _compare_maps(have: Descriptor, want: Descriptor) -> str:
    fields = asdict(want)
    name, value = next(item for item in asdict(have).items() if item[1] != fields[item[0]])
    return f"has the {name} {value}, not {fields[name]}"
