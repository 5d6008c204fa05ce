"""Sparse storage: a 48-bit address space for each of many owners, in small pages.

An address leads to a *cell*, which is an index into each *plane*. One plane holds the bytes, and
others hold what is known about them.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.machine.errors import LimitError
from difftest.numerics.layout import Bytes, Ints, Words

PAGE = 64
MAX_PAGES = 2**19
_IN_PAGE, _PAGE_SHIFT = np.uint64(PAGE - 1), np.uint64(PAGE.bit_length() - 1)
_OWNER_SHIFT = np.uint64(42)
_LAST_PAGE = np.uint64(2**42 - 1)
"""Addresses beyond the space count as this page's, which is never there."""
_NOISE_PAGES = 1021


@cache
def _noise() -> Bytes:
    return np.random.default_rng(0).integers(256, size=(_NOISE_PAGES, PAGE), dtype=np.uint8)


class Pages:
    """The first page stands for all that are not there. Unless they are painted, the bytes of a
    new page hold noise, and its other planes zeros."""

    def __init__(self) -> None:
        self._keys: Words = np.array([2**64 - 1], np.uint64)
        """In rising order. A key is the owner, and then the address of the page."""
        self._slots: Ints = np.zeros(1, np.int64)
        """The place in the planes, for each key."""
        self._planes: dict[str, NDArray[Any]] = {"data": np.zeros(16 * PAGE, np.uint8)}
        self._images: dict[tuple[int, str], NDArray[Any]] = {}
        self._columns: dict[tuple[range, int], Ints] = {}

    def copy(self) -> Pages:
        twin = Pages()
        twin._keys, twin._slots, twin._images = self._keys, self._slots, {**self._images}
        twin._planes = {name: plane.copy() for name, plane in self._planes.items()}
        return twin

    def __len__(self) -> int:
        """How many cells there are."""
        return len(self._keys) * PAGE

    def __contains__(self, name: str) -> bool:
        return name in self._planes

    @property
    def data(self) -> Bytes:
        return self._planes["data"]

    def plane(self, name: str, type: type = np.uint8) -> NDArray[Any]:
        """It is made on first use, and is valid until pages are added."""
        if name not in self._planes:
            self._planes[name] = np.zeros(len(self.data), type)
        return self._planes[name]

    def keep(self, *names: str) -> None:
        """Discard the other planes."""
        self._planes = {name: x for name, x in self._planes.items() if name in names}
        self._images = {key: x for key, x in self._images.items() if key[1] in names}

    def recycle(self, owners: range) -> None:
        """Make their pages as they were when new, but for the rights."""
        ends = np.array([owners.start, owners.stop], np.uint64) << _OWNER_SHIFT
        span = slice(*np.searchsorted(self._keys, ends))
        for name in self._planes.keys() - {"rights"}:
            self._planes[name].reshape(-1, PAGE)[self._slots[span]] = 0
        self._fill(self._keys[span], self._slots[span])

    def paint(self, start: int, name: str, content: NDArray[Any]) -> None:
        """Set what a plane holds from the start of a page on, for all owners, now and later."""
        image = np.concatenate([content, np.full(-len(content) % PAGE, 0xCD, content.dtype)])
        self._images[start // PAGE, name] = image.reshape(-1, PAGE)
        self._paint(start // PAGE, name, self._keys, self._slots)

    def _paint(self, first: int, name: str, keys: Words, slots: Ints) -> None:
        image, rows = self._images[first, name], (keys & _LAST_PAGE) - np.uint64(first)
        if (is_in := rows < len(image)).any():
            self.plane(name, image.dtype.type).reshape(-1, PAGE)[slots[is_in]] = image[rows[is_in]]

    def cells(self, owners: Words, addresses: Words, size: int, *, add: bool = False) -> Ints:
        """As [address, byte]."""
        offsets, steps = (addresses & _IN_PAGE).view(np.int64), np.arange(size)
        if not np.count_nonzero(offsets > PAGE - size) and size <= PAGE:
            return (self._find(owners, addresses, add) * PAGE + offsets)[:, None] + steps
        starts = np.arange(0, size + PAGE - 1, PAGE, dtype=np.uint64)
        pages = np.minimum(addresses[:, None] + starts, addresses[:, None] + np.uint64(size - 1))
        slots = self._find(np.asarray(owners)[..., None], pages, add)
        if not offsets.any():
            whole = slots[:, :, None] * PAGE + np.arange(PAGE)
            return whole.reshape(len(slots), len(starts) * PAGE)[:, :size]
        places = offsets[:, None] + steps
        return np.take_along_axis(slots, places // PAGE, 1) * PAGE + places % PAGE

    def put(self, start: int, size: int, **contents: Bytes | int) -> None:
        """Set some bytes of the first owner in these planes. It goes by pages, as they are many."""
        slots = self._span(start, size)
        for name, content in contents.items():
            pages = self.plane(name).reshape(-1, PAGE)
            own = pages.take(slots, 0)
            own.ravel()[start % PAGE :][:size] = content
            pages[slots] = own

    def get(self, start: int, size: int) -> Bytes:
        """The data of so many bytes of the first owner."""
        return self.data.reshape(-1, PAGE)[self._span(start, size)].ravel()[start % PAGE :][:size]

    def _span(self, start: int, size: int) -> Ints:
        addresses = np.arange(start - start % PAGE, start + size, PAGE, dtype=np.uint64)
        return self._find(np.zeros(1, np.uint64), addresses, add=True)

    def column(self, owners: range, address: int) -> Ints:
        """The cell of one address, for each of these owners. It is added."""
        page, offset = divmod(address, PAGE)
        if (starts := self._columns.get((owners, page))) is None:
            each = np.arange(owners.start, owners.stop, dtype=np.uint64)
            slots = self._find(each, np.array([address], np.uint64), add=True)
            starts = self._columns[owners, page] = slots * PAGE
        return starts + offset

    def places(self, cells: Ints) -> tuple[Ints, Words]:
        """The owner and the address of each."""
        keys = np.empty_like(self._keys)
        keys[self._slots] = self._keys
        keys = keys[cells // PAGE]
        addresses = (keys & _LAST_PAGE) * np.uint64(PAGE) + (cells % PAGE).astype(np.uint64)
        return (keys >> _OWNER_SHIFT).view(np.int64), addresses

    def _find(self, owners: Words, addresses: Words, add: bool) -> Ints:
        keys = np.minimum(addresses >> _PAGE_SHIFT, _LAST_PAGE) | owners << _OWNER_SHIFT
        at = self._keys.searchsorted(keys)
        is_there = self._keys[at] == keys
        if np.count_nonzero(is_there) == is_there.size:  # `all` takes three times as long.
            slots: Ints = self._slots[at]
            return slots
        if not add:
            return np.where(is_there, self._slots[at], 0)
        new = np.sort(keys[~is_there])  # np.unique takes ten times as long.
        is_first = np.concatenate([[True], new[1:] != new[:-1]])
        self._add(new[is_first & (new & _LAST_PAGE != _LAST_PAGE)])
        return self._find(owners, addresses, add=False)

    def _add(self, keys: Words) -> None:
        first, end = len(self._keys), len(self._keys) + len(keys)
        if end > MAX_PAGES:
            raise LimitError(f"room for over {MAX_PAGES * PAGE >> 20} MiB of memory")
        if end * PAGE > len(self.data):
            for name, plane in self._planes.items():
                self._planes[name] = np.zeros(min(2 * end, MAX_PAGES) * PAGE, plane.dtype)
                self._planes[name][: first * PAGE] = plane[: first * PAGE]
        merged = np.concatenate([self._keys, keys])
        order = np.argsort(merged, kind="stable")
        self._keys = merged[order]
        self._slots = np.concatenate([self._slots, np.arange(first, end)])[order]
        self._fill(keys, np.arange(first, end))

    def _fill(self, keys: Words, slots: Ints) -> None:
        self.data.reshape(-1, PAGE)[slots] = _noise().take(keys % _NOISE_PAGES, 0)
        for start, name in self._images:
            self._paint(start, name, keys, slots)
