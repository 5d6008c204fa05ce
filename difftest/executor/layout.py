"""How a warp holds a matrix. PTX ISA, the sections "Matrix Fragments for mma"."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from difftest.model.target import WARP_SIZE

Ints = NDArray[np.int64]
Words = NDArray[np.uint64]
"""Register contents. The last index is the lane."""
Bytes = NDArray[np.uint8]


@cache
def coordinates(rows: int, columns: int, run: int) -> tuple[Ints, Ints]:
    """The row and the column of each element of each lane, as two arrays [lane, element].

    The matrix is cut into tiles of 8 rows, taken downwards and then across. In a tile each four
    lanes have a row, and each of them `run` neighbours in it.
    """
    lane = np.arange(WARP_SIZE)[:, None]
    tile, position = np.divmod(np.arange(rows * columns // WARP_SIZE)[None, :], run)
    across, down = np.divmod(tile, rows // 8)
    return 8 * down + lane // 4, (4 * across + lane % 4) * run + position


def to_registers(matrix: Ints, bits: int, run: int) -> Words:
    """Spread a matrix over 32-bit registers, as [register, lane]."""
    rows, columns = matrix.shape
    return pack(matrix[coordinates(rows, columns, run)], bits, 32).T


def from_registers(registers: Words, rows: int, columns: int, bits: int, run: int) -> Ints:
    """Collect a matrix of unsigned elements."""
    matrix = np.empty((rows, columns), np.int64)
    matrix[coordinates(rows, columns, run)] = unpack(registers.T, 32, bits)
    return matrix


def pack(elements: Ints, bits: int, width: int) -> Words:
    """Join elements along the last axis into words of `width` bits, the first one lowest."""
    stream = (elements[..., None] >> np.arange(bits)) & 1
    words = stream.reshape(*elements.shape[:-1], -1, width) << np.arange(width)
    packed: Words = words.sum(axis=-1).astype(np.uint64)
    return packed


def unpack(words: Words | Bytes, width: int, bits: int) -> Ints:
    """The inverse of `pack`, for unsigned elements."""
    return pack(words.astype(np.int64), width, bits).astype(np.int64)


def signed(elements: Ints, bits: int) -> Ints:
    """Read unsigned elements as two's complement."""
    sign = 1 << (bits - 1)
    return (elements ^ sign) - sign
