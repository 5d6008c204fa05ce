"""Memory as the reference sees it, with what is known of each byte.

A buffer gets its content as it is first read, in the type that is read: so a float may be a NaN,
and a pointer leads to another buffer. The emitted code then starts from all that was drawn.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from difftest.ir.conflicts import NO_CLAIM, Claim, Conflicts
from difftest.ir.encoding import DEAD, DETAILS, DRAWN, KNOWN, POISON, WRITTEN, Image, decode, pack
from difftest.ir.objects import CONSTANT, HIDDEN, SHARED, Objects
from difftest.ir.threads import Threads
from difftest.ir.types import Leaf
from difftest.ir.values import Origins, Value, rearrange
from difftest.machine.memory import READ, WINDOW_BYTES, WRITE, Memory, generic, is_on_stack, window
from difftest.machine.pages import PAGE
from difftest.model.operands import Space
from difftest.numerics.integers import Bits
from difftest.numerics.layout import Ints, Words

Draw = Callable[[Leaf, Ints], Value]


class Access(NamedTuple):
    pointer: Value
    space: Space
    align: int = 1
    claim: Claim = NO_CLAIM
    commutes: bool = False


class Heap:
    def __init__(
        self, memory: Memory, objects: Objects, threads: Threads, *, is_sealed: bool
    ) -> None:
        """If it `is_sealed`, buffers have only the pages that an earlier run has used."""
        self.memory, self.pages = memory, memory.pages
        self.objects, self.threads = objects, threads
        self.conflicts = Conflicts(self.pages, threads)
        self.is_sealed = is_sealed
        self.has_effects = False
        """Whether anything but the stack has been written."""

    def addresses(self, access: Access, size: int | Words, is_store: bool) -> tuple[Words, Origins]:
        """Drop the threads whose access is undefined. The addresses are generic."""
        pointer, drop = access.pointer, self.threads.drop
        self.threads.require_known(pointer, "an address")
        addresses = generic(access.space, pointer.bits)
        origins = np.zeros(len(addresses), np.int32) if pointer.origin is None else pointer.origin
        drop(addresses % np.uint64(access.align) != 0, "an access is misaligned")
        is_inside = self.objects.holds(origins, addresses, size)
        if window(
            access.space
        ):  # The hardware ignores the upper bits of a pointer, but IR does not.
            is_inside &= pointer.bits < WINDOW_BYTES
        drop(~is_inside, "an access is out of bounds")
        if is_store:
            drop(self.objects.has(origins, CONSTANT), "constant memory is written")
        return addresses, origins

    def cells(
        self,
        access: Access,
        rows: Ints,
        addresses: Words,
        origins: Origins,
        size: int,
        is_store: bool,
    ) -> Ints:
        """For accesses by the threads `rows`, which may be listed more than once."""
        owners = self.memory.owners(addresses, rows)
        cells = self.pages.cells(owners, addresses, size, add=not self.is_sealed)
        if self.is_sealed:
            is_there = self.objects.has(origins, HIDDEN) | (addresses >> 36 == 1)
            is_there |= self.objects.table["size"][origins] < 2**18
            cells[is_there] = self.pages.cells(
                owners[is_there], addresses[is_there], size, add=True
            )
        is_bad = (cells < PAGE) | (self.pages.plane("state")[cells] & DEAD != 0)
        if is_bad.any():
            where = np.isin(self.threads.shape.numbers, rows[is_bad.any(axis=1)])
            self.threads.drop(where, "it accesses memory that need not be there")
        if self.is_sealed or self.memory.sync.seat or is_on_stack(addresses).all():
            return cells
        self.has_effects |= is_store
        if access.align > PAGE:  # A read may widen within its alignment.
            self.pages.cells(owners, addresses, min(access.align, 4 * PAGE), add=True)
        self.conflicts.check_claim(rows[:, None], cells, access.claim, is_store)
        if self.threads.shape.lanes > 1 and self.objects.has(origins, SHARED).any():
            self.conflicts.check_race(rows[:, None], cells, is_store, commutes=access.commutes)
        return cells

    def locate(self, access: Access, size: int, is_store: bool) -> tuple[Ints, Ints]:
        """The active threads, and their cells as [thread, byte]."""
        addresses, origins = self.addresses(access, size, is_store)
        rows = np.flatnonzero(self.threads.active)
        return rows, self.cells(access, rows, addresses[rows], origins[rows], size, is_store)

    def read(self, rows: Ints, cells: Ints) -> Image:
        return {"data": self.memory.sync.load(self.pages, cells, rows), **self.mark_read(cells)}

    def mark_read(self, cells: Ints) -> Image:
        """Returns what is known of the bytes."""
        state = self.pages.plane("state")
        found = state[cells]
        if not (found & KNOWN).all():
            state[cells] = found | KNOWN | DRAWN * (found & KNOWN == 0).astype(np.uint8)
        details = {x: self.pages.plane(x)[cells] for x in DETAILS if x in self.pages}
        return {"state": found & POISON, **details}

    def write(self, rows: Ints, cells: Ints, image: Image) -> None:
        self.mark_written(cells, image)
        self.memory.sync.store(self.pages, cells, image["data"], rows)

    def mark_written(self, cells: Ints, image: Image) -> None:
        """Set all that is known of the bytes, before they are stored."""
        state = self.pages.plane("state")
        old = state[cells]
        first = cells[old & WRITTEN == 0]
        self.pages.plane("initial")[first] = self.pages.data[first]
        state[cells] = old & DRAWN | KNOWN | WRITTEN | image.get("state", 0)
        for name, type in DETAILS.items():
            if name in image or name in self.pages:
                self.pages.plane(name, type)[cells] = image.get(name, 0)

    def load(self, rows: Ints, cells: Ints, type: Leaf, draw: Draw | None) -> Value:
        """With an element for each of `rows`."""
        if draw and not (self.is_sealed or self.memory.sync.seat):
            is_fresh = ~(self.pages.plane("state")[cells] & KNOWN).any(axis=1)
            if is_fresh.any():
                self.pages.data[cells[is_fresh]] = pack(draw(type, rows[is_fresh]).bits, type)
        value = decode(self.read(rows, cells), type)
        return Value(value.bits, value.poison, origin=value.origin) if self.is_sealed else value

    def spread(self, rows: Ints, value: Value) -> Value:
        """From some threads to all."""
        if len(rows) == self.threads.count:
            return value

        def place(array: Bits) -> Bits:
            whole = np.zeros((*array.shape[:-1], self.threads.count), array.dtype)
            whole[..., rows] = array
            return whole

        return rearrange(place, value)

    def initial(self) -> Memory:
        """As it was before the run, with all the pages that were used."""
        memory = self.memory.copy()
        pages = memory.pages
        np.copyto(pages.data, pages.plane("initial"), where=pages.plane("state") & WRITTEN != 0)
        pages.keep("data")
        pages.plane("rights")[PAGE : len(pages)] = READ | WRITE
        return memory
