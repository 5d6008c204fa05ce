"""The objects that pointers are based on: buffers, variables and allocas.

A buffer is so large that any index of 32 bits stays inside, and a pointer starts in its middle.
Only the pages that are used take room.
"""

from __future__ import annotations

import numpy as np

from difftest.ir.values import Origins
from difftest.machine.errors import LimitError
from difftest.machine.memory import STACK_BYTES, WINDOWS, window
from difftest.model.operands import Space
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Words

WILD = 1
"""The origin of an address that was made from an integer, and lies in no object."""
SLOTS = 28
"""How many buffers a thread has in each space."""
SHARED, CONSTANT, HIDDEN = 1, 2, 4
"""Traits: several threads can reach it; it cannot be written; where it lies and what it holds in
the end are the compiler's business."""

_BUFFERS = {Space.GLOBAL: (2**40, 2**36)}
_WINDOWED = 2**26, 2**18
"""Where the buffers of a space start, and their size."""
BUFFER_RANGES = [
    range(2**40, WINDOWS[Space.PARAM]),
    *(range(window(x) + _WINDOWED[0], window(x) + 2**32) for x in (Space.SHARED, Space.CONST)),
]
_ROW = np.dtype([("start", "u8"), ("size", "u8"), ("traits", "u1"), ("lane", "i8")])
_MAX_OBJECTS = 2**20


class Objects:
    """An origin is a row of `table`. Its addresses are generic."""

    def __init__(self, lanes: int) -> None:
        self.table = np.zeros(64, _ROW)
        self.table[WILD] = 0, 2**47, SHARED, 0
        self._count, self._lanes = 2, lanes
        self._buffers: dict[tuple[Space, int], int] = {}
        self._stack: list[int] = []
        self.stack_end = 4096

    def copy(self) -> Objects:
        twin = Objects(self._lanes)
        twin.table, twin._count = self.table.copy(), self._count
        return twin

    def add(self, start: int, size: int, traits: int, lane: int = 0) -> int:
        if self._count == len(self.table):
            if self._count >= _MAX_OBJECTS:
                raise LimitError(f"room for over {_MAX_OBJECTS:,} objects")
            self.table = np.concatenate([self.table, np.zeros_like(self.table)])
        self.table[self._count] = start, size, traits, lane
        self._count += 1
        return self._count - 1

    def buffers(self, home: Space, slot: int, lanes: Words) -> tuple[Origins, Words]:
        """The one that each of these lanes has in that slot, and the address of its middle."""
        first, size = _BUFFERS.get(home, _WINDOWED)
        if (home, slot) not in self._buffers:
            self._buffers[home, slot] = self._count
            for lane in range(self._lanes):
                self.add(window(home) + first + (lane * SLOTS + slot) * size, size, 0, lane)
        origins = (lanes + np.uint64(self._buffers[home, slot])).astype(np.int32)
        return origins, self.table["start"][origins] + np.uint64(size // 2)

    def has(self, origins: Origins, trait: int) -> Flags:
        traits: Flags = self.table["traits"][origins] & trait != 0
        return traits

    def mark(self, origins: Origins, trait: int) -> None:
        self.table["traits"][origins] |= trait

    def push(self, size: int, align: int) -> int | None:
        """A new object on the stack of every thread, if there is room."""
        start = self.stack_end + -self.stack_end % align
        if start + size > STACK_BYTES:
            return None
        self.stack_end = start + size + 1
        self._stack.append(self.add(window(Space.LOCAL) + start, size, HIDDEN))
        return self._stack[-1]

    def pop(self, end: int) -> None:
        """Free what was pushed since `stack_end` was `end`."""
        while self._stack and self.table["start"][self._stack[-1]] >= window(Space.LOCAL) + end:
            self.table[self._stack.pop()] = 0, 0, HIDDEN, 0
        self.stack_end = end

    def holds(self, origins: Origins, addresses: Words, size: int | Words) -> Flags:
        offsets, room = addresses - self.table["start"][origins], self.table["size"][origins]
        inside: Flags = (offsets <= room) & (size <= room - offsets) & (origins != 0)
        return inside

    def find(self, addresses: Words) -> Origins:
        """The object that each address lies in, or at the end of."""
        order = 2 + np.argsort(self.table["start"][2 : self._count], kind="stable")
        at = np.searchsorted(self.table["start"][order], addresses, "right")
        origins = np.append(0, order)[at].astype(np.int32)
        # Other addresses may be null, or those of what the compiler has put in memory.
        is_global = (
            (addresses >= 4096) & (addresses < WINDOWS[Space.PARAM]) & (addresses >> 36 != 1)
        )
        is_found = self.holds(origins, addresses, 0) & (addresses != 0)
        return np.where(is_found, origins, WILD * is_global).astype(np.int32)
