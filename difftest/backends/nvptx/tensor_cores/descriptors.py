"""Matrices in shared memory. PTX ISA, "Matrix Descriptor Format" and "Canonical Layouts".

A matrix consists of lines of 16-byte chunks. A line runs along K, or along M or N if the matrix is
transposed. An atom has the first few chunks of eight lines, and two strides lead to the next atoms.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.tensors.copies import LINE_BYTES, swizzle
from difftest.backends.nvptx.tensors.map import Atomicity, Swizzle, size_of
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.memory import Memory
from difftest.machine.views import Grid
from difftest.model.operands import Space
from difftest.numerics.layout import Ints, Words, pack, unpack
from difftest.numerics.noise import noise

CHUNK_BYTES = 16
TCGEN05_MARK = 1 << 46
"""But for this constant and for a further mode, tcgen05 has wgmma's descriptors."""
_ATOM_LINES = 8
_MODES = {
    0: (Swizzle.NONE, Atomicity.B16),
    1: (Swizzle.B128, Atomicity.B32),
    2: (Swizzle.B128, Atomicity.B16),
    4: (Swizzle.B64, Atomicity.B16),
    6: (Swizzle.B32, Atomicity.B16),
}
"""By the top three bits."""


def field(descriptor: int, first: int, bits: int = 1) -> int:
    return descriptor >> first & (1 << bits) - 1


class Tile(NamedTuple):
    """The part of a matrix that an instruction takes. The rows of B are its columns in D."""

    rows: range
    k: int
    bits: int
    room: int
    """The bits that each element accounts for. Any padding lies at the end of a chunk."""
    is_transposed: bool = False

    @property
    def per_chunk(self) -> int:
        return 8 * CHUNK_BYTES // self.room

    @property
    def lines(self) -> range:
        return range(self.k) if self.is_transposed else self.rows

    @property
    def chunks(self) -> range:
        along = self.rows if self.is_transposed else range(self.k)
        return range(along.start // self.per_chunk, -(-along.stop // self.per_chunk))


class SharedMatrix(NamedTuple):
    start: int
    leading: int
    stride: int
    base: int
    """The line of 128 bytes, modulo 8, at which the swizzling pattern starts."""
    mode: Swizzle
    atomicity: Atomicity

    @staticmethod
    def of_wgmma(descriptor: int) -> SharedMatrix:
        return _decode(descriptor, 2 * field(descriptor, 62, 2))

    @staticmethod
    def of_tcgen05(descriptor: int) -> SharedMatrix:
        mode = field(descriptor, 61, 3)
        if field(descriptor, 46, 3) != 1 or field(descriptor, 53, 8) or mode not in _MODES:
            raise UndefinedError(f"{descriptor:#x} is not a shared memory descriptor of tcgen05")
        if field(descriptor, 52):
            raise UnsupportedError("a matrix descriptor with an absolute leading address")
        return _decode(descriptor, mode)

    def read(self, memory: Memory, tile: Tile) -> Ints:
        """The codes of the elements, as [row, k]."""
        size = tile.per_chunk * tile.bits // 8
        data = memory.load(Space.SHARED, self._addresses(tile), size, align=CHUNK_BYTES)
        lines = unpack(data.reshape(len(tile.lines), -1), 8, tile.bits)
        if not tile.is_transposed:
            return lines
        return lines.T[tile.rows.start % tile.per_chunk :][: len(tile.rows)]

    def write(self, memory: Memory, tile: Tile, codes: Ints) -> None:
        """The inverse of `read`, for a tile of whole chunks."""
        lines = codes.T if tile.is_transposed else codes
        data = pack(lines.reshape(-1, tile.per_chunk), tile.bits, 8).astype(np.uint8)
        memory.store(Space.SHARED, self._addresses(tile), data, align=CHUNK_BYTES)

    def view(self, name: str, type: str, memory: Memory, tile: Tile) -> Grid:
        """Matrix "a" or "b", the way round that the ISA has it."""

        def turned(codes: Ints) -> Ints:
            return codes.T if name == "b" else codes

        def assign(codes: Ints) -> None:
            self.write(memory, tile, turned(codes))

        return Grid(name, type, turned(self.read(memory, tile)), registers=[name], assign=assign)

    def _addresses(self, tile: Tile) -> Words:
        """Those of the chunks, line after line."""
        if tile.is_transposed and (self.atomicity is Atomicity.B32) != (tile.bits == 32):
            raise UndefinedError("just tf32 is transposed with a swizzle of 32-byte atomicity")
        width = _width(self.mode)
        height = _ATOM_LINES * CHUNK_BYTES // size_of(self.atomicity)
        down, across = _exchanged(self.stride, self.leading, self.mode, tile)
        lines = np.arange(tile.lines.start, tile.lines.stop)[:, None]
        bytes = CHUNK_BYTES * np.arange(tile.chunks.start, tile.chunks.stop)
        offsets = lines // height * down + lines % height * width
        offsets = offsets + (bytes // width * across + bytes % width)
        origin = LINE_BYTES * self.base
        unswizzled = (offsets + (self.start - origin)).astype(np.uint64).ravel()
        return swizzle(unswizzled, self.mode, self.atomicity) + np.uint64(origin)


def _decode(descriptor: int, mode: int) -> SharedMatrix:
    start, leading, stride = (CHUNK_BYTES * field(descriptor, at, 14) for at in (0, 16, 32))
    return SharedMatrix(start, leading, stride, field(descriptor, 49, 3), *_MODES[mode])


def _width(mode: Swizzle) -> int:
    """The bytes that an atom has of each line."""
    return size_of(mode) or CHUNK_BYTES


def _exchanged(first: int, second: int, mode: Swizzle, tile: Tile) -> tuple[int, int]:
    """The two strides trade their roles in a transposed matrix that is not swizzled."""
    return (second, first) if tile.is_transposed and mode is Swizzle.NONE else (first, second)


def draw_descriptor(rng: np.random.Generator, memory: Memory, tile: Tile) -> int:
    """That of a new matrix with room for the tile, in any mode that wgmma has."""
    code = 2 * int(rng.integers(4))
    mode, _ = _MODES[code]
    down = _ATOM_LINES * _width(mode)
    across = down * -(-tile.lines.stop // _ATOM_LINES)
    size = across * -(-CHUNK_BYTES * tile.chunks.stop // _width(mode))
    start = memory.allocate(Space.SHARED, noise(rng, size), _ATOM_LINES * LINE_BYTES)
    stride, leading = _exchanged(down, across, mode, tile)
    return (start | leading << 16 | stride << 32) // CHUNK_BYTES | code << 61
