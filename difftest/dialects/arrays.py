"""The arrays that a kernel is given, and the memrefs through which it sees them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from difftest.dialects.types import Numbers, Type
from difftest.numerics.layout import Bytes


@dataclass(eq=False)
class Array:
    """Its values are [slot, *type.shape]. A reference writes to `expected`."""

    name: str
    type: Type
    given: Bytes
    expected: Numbers
    is_known: Numbers | bool = True
    """Which elements the documentation fixes."""
    tolerance: float = 0
    """Relative to the expected value."""

    def difference(self, data: Bytes) -> tuple[str, str, str] | None:
        """The first element that is wrong after a launch: its place, and the two values."""
        want, have = self.expected, self.type.unpack(data)
        is_wrong = self.is_known & (self.type.codes(want) != self.type.codes(have))
        if self.type.is_float:
            x, y = want.astype(np.float64), have.astype(np.float64)
            is_wrong &= ~(np.isnan(x) & np.isnan(y) | (abs(x - y) < self.tolerance * abs(x)))
        if not is_wrong.any():
            return None
        index = tuple(np.argwhere(is_wrong)[0])
        place = f"{self.name}[{', '.join(map(str, index))}]"
        return place, str(want[index]), str(have[index])


class Layout(StrEnum):
    """How a memref lies in its allocation."""

    PLAIN = "plain"
    PADDED = "padded"
    """There is a gap after each row."""
    OFFSET = "offset"
    WINDOW = "window"
    """Both, as in a subview."""
    SIZED = "sized"
    """It is plain, but its sizes are dynamic."""
    DYNAMIC = "dynamic"
    """It is a window whose sizes, outer strides and offset are dynamic."""


class Geometry(NamedTuple):
    """In elements."""

    layout: Layout
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, layout: Layout, shape: tuple[int, ...], unit: int) -> Geometry:
        """Gaps and offsets are multiples of `unit`."""
        is_window = layout in (Layout.WINDOW, Layout.DYNAMIC)
        padded = (*shape[:-1], shape[-1] + unit * (is_window or layout is Layout.PADDED))
        strides = tuple(prod(padded[axis + 1 :]) for axis in range(len(shape)))
        return cls(layout, shape, strides, 2 * unit * (is_window or layout is Layout.OFFSET))

    @property
    def extent(self) -> int:
        """From the offset to the end of the last row's gap."""
        return self.shape[0] * self.strides[0]

    def stated(self) -> tuple[list[int | None], list[int | None], list[int | None]]:
        """The offset, the sizes and the strides as its type has them. None is dynamic."""
        if self.layout not in (Layout.SIZED, Layout.DYNAMIC):
            return [self.offset], [*self.shape], [*self.strides]
        outer: list[int | None] = [None] * (len(self.shape) - 1)
        return [None if self.offset else 0], [*outer, None], [*outer, 1]

    def type(self, element: object, space: str = "") -> str:
        [offset], sizes, strides = (
            ["?" if x is None else str(x) for x in part] for part in self.stated()
        )
        parts = ["x".join([*sizes, str(element)])]
        if self.layout not in (Layout.PLAIN, Layout.SIZED):
            parts.append(f"strided<[{', '.join(strides)}], offset: {offset}>")
        return f"memref<{', '.join(filter(None, [*parts, space]))}>"


class Memref(NamedTuple):
    name: str
    type: str
    geometry: Geometry
    storage: Numbers
    """What its allocation should hold by now."""

    @property
    def values(self) -> Numbers:
        """A view of the storage, by the memref's own indices."""
        _, shape, strides, offset = self.geometry
        codes = self.storage[offset:].view(f"u{self.storage.itemsize}")
        window = as_strided(codes, shape, [x * codes.itemsize for x in strides])
        return window.view(self.storage.dtype)

    def __str__(self) -> str:
        return self.name
