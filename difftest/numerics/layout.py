"""How lanes hold a matrix, and how elements are packed into words."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Words = NDArray[Any]
"""Register contents, as uint64. The last index is the lane. NumPy's stubs would take the result of
`words >> 1` to be signed, so the type is left open."""
Dwords = NDArray[np.uint32]
"""A value as [lane, word], the lowest bits first. What is narrower than a word is zero-extended."""
Bytes = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Fragment:
    """Which element of a matrix lies where in the registers of a warp."""

    places: Ints
    """For each element, its number among those that the warp holds, lane after lane."""
    elements: Ints
    """The inverse: for each [lane, number in the lane], an index into the flattened matrix."""
    bits: int
    """The room that an element takes up."""
    shift: int = 0
    """The padding below it."""

    @classmethod
    def of(cls, coordinates: tuple[Ints, ...], bits: int, shift: int = 0) -> Fragment:
        """From an array [lane, number] for each axis. Of an element's copies the first is read."""
        shape = tuple(int(axis.max()) + 1 for axis in coordinates)
        elements = np.asarray(np.ravel_multi_index(coordinates, shape), np.int64)
        places = np.unique(elements, return_index=True)[1].astype(np.int64)
        return cls(places.reshape(shape), elements, bits, shift)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape

    @property
    def width(self) -> int:
        """The bits of a register."""
        return max(32, self.bits)

    @property
    def count(self) -> int:
        """The registers of a lane."""
        return int(self.elements.shape[1]) * self.bits // self.width

    def spread(self, matrix: Ints) -> Words:
        """As [register, lane]."""
        return pack(matrix.take(self.elements) << self.shift, self.bits, self.width).T

    def collect(self, registers: Words) -> Ints:
        """The inverse of `spread`, for unsigned elements."""
        return unpack(registers.T, self.width, self.bits).take(self.places) >> self.shift


def pack(elements: Ints, bits: int, width: int) -> Words:
    """Join elements along the last axis into words of `width` bits, the first one lowest."""
    step = math.gcd(bits, width)
    pieces = elements.astype(np.uint64)[..., None] >> np.arange(0, bits, step, dtype=np.uint64)
    pieces = (pieces & np.uint64(2**step - 1)).reshape(*elements.shape[:-1], -1, width // step)
    packed: Words = pieces @ (np.uint64(1) << np.arange(0, width, step, dtype=np.uint64))
    return packed


def unpack(words: Words | Bytes, width: int, bits: int) -> Ints:
    """The inverse of `pack`, for unsigned elements."""
    return pack(words.astype(np.int64), width, bits).astype(np.int64)


def signed(elements: Ints, bits: int) -> Ints:
    """Read unsigned elements as two's complement."""
    sign = 1 << (bits - 1)
    return (elements ^ sign) - sign
