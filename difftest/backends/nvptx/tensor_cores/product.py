"""One tcgen05.mma. Each lane of tensor memory computes a row of D, or a part of one.

So the arrays here start with two axes: the quarter of tensor memory, and the lane in it. The ISA
has only figures for most of the layouts: see docs/nvptx.md.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.families.mma_sp_semantics import FIELD_BITS, columns_in
from difftest.backends.nvptx.families.tcgen05_mma import (
    BlockScaledMma,
    Mma,
    Multiplication,
    WeightStationaryMma,
)
from difftest.backends.nvptx.numerics.products import TCGEN05, Numbers
from difftest.backends.nvptx.tensor_cores import tensor_memory
from difftest.backends.nvptx.tensor_cores.arithmetic import Accumulator, Factor, multiply_add
from difftest.backends.nvptx.tensor_cores.descriptors import SharedMatrix, Tile, field
from difftest.backends.nvptx.tensor_cores.instruction import Instruction, decode, scale_count
from difftest.backends.nvptx.tensor_cores.tensor_memory import LANE, LANES, QUARTER, QUEUE
from difftest.backends.nvptx.tensor_cores.transfers import ROW_WORDS, container_shift, shift
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory
from difftest.numerics.formats import FLOATS
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Ints, pack, unpack

TF32_FIELDS = (0b0100, 0b1110)
_FIELDS = (*TF32_FIELDS, 0b1000, 0b1100, 0b1001, 0b1101, 0b0110)
"""The meaningful metadata. PTX ISA, "Sparse Matrices"."""
_QUARTERS = np.arange(LANES // QUARTER)[:, None]


class DataPath(NamedTuple):
    """PTX ISA, "Data Path Layout Organization"."""

    lanes: Ints
    rows: Ints
    """That of each of those lanes, among this CTA's."""
    columns: Ints
    """Those of D that each quarter computes."""


@cache
def _data_path(rows: int, columns: int, parts: int) -> DataPath:
    used, width = rows * parts // len(_QUARTERS), columns // parts
    lanes, part = np.arange(used), _QUARTERS * parts // len(_QUARTERS)
    return DataPath(
        QUARTER * _QUARTERS + lanes,
        (used * _QUARTERS + lanes) % rows,
        width * part + np.arange(width),
    )


@dataclass(frozen=True)
class Product:
    """An op with the values of one thread's operands."""

    op: Multiplication
    d: int
    a: int
    b: int
    descriptor: int
    accumulates: bool
    metadata: int = 0
    scales: tuple[int, ...] = ()
    disabled: tuple[int, ...] = ()
    """The words of disable-output-lane."""
    zero_columns: int = 0

    @cached_property
    def instruction(self) -> Instruction:
        return decode(self.op, self.descriptor)

    @property
    def rows(self) -> int:
        """Those of this CTA."""
        return self.instruction.m // self.op.group

    @cached_property
    def path(self) -> DataPath:
        """With too few rows for its lanes, either D is cut into parts or some lanes are idle."""
        op = self.op
        is_cut = isinstance(op, WeightStationaryMma) or (op.group == 2 and not op.sparse)
        return _data_path(self.rows, self.instruction.n, LANES // self.rows if is_cut else 1)

    @property
    def tile_of_a(self) -> Tile:
        own, room = self.instruction.a, self.instruction.room
        k = self.instruction.stored
        return Tile(range(self.rows), k, own.type.bits, room, own.is_transposed)

    @property
    def tile_of_b(self) -> Tile:
        """Each CTA of a pair holds half of the columns."""
        own, room, first = self.instruction.b, self.instruction.room, self._column_shift
        columns = range(first, first + self.instruction.n // self.op.group)
        k = self.instruction.stored << self.op.sparse
        return Tile(columns, k, own.type.bits, room, own.is_transposed)

    @property
    def _column_shift(self) -> int:
        columns = field(self.zero_columns, 56, 6)
        if columns > (16 if self.rows == 32 else 32):
            raise UndefinedError(f"with M = {self.rows}, B cannot be shifted by {columns} columns")
        return columns

    def starts(self, address: int) -> Ints:
        """Where each lane has its row of D, of A or of the metadata."""
        lane, idle = address // LANE, QUARTER - self.path.lanes.shape[1]
        if lane not in (0, idle) or lane != self.d // LANE:
            raise UndefinedError(f"a matrix of this tcgen05.mma cannot start in lane {lane}")
        return address + LANE * self.path.lanes

    def read_a(self, memory: Memory) -> Ints:
        tile = self.tile_of_a
        if self.op.a == "shared":
            return SharedMatrix.of_tcgen05(self.a).read(memory, tile)[self.path.rows]
        words = tensor_memory.read(memory, self.starts(self.a), ROW_WORDS)
        return unpack(words, 32, tile.room) >> container_shift(tile)

    def write_a(self, memory: Memory, codes: Ints) -> None:
        """The inverse of `read_a`, for an A in tensor memory."""
        words = pack(codes << container_shift(self.tile_of_a), self.instruction.room, 32)
        tensor_memory.write(memory, self.starts(self.a), words.astype(np.int64))

    def read_b(self, memory: Memory) -> Ints:
        """As [column, k]. A peer has the same bytes, so its half is like this one."""
        half = SharedMatrix.of_tcgen05(self.b).read(memory, self.tile_of_b)
        return np.tile(half, (self.op.group, 1))

    def read_d(self, memory: Memory) -> Ints:
        return tensor_memory.read(memory, self.starts(self.d), self.path.columns.shape[1])

    def _is_zeroed(self) -> Flags:
        """For each column of each quarter. PTX ISA, "Zero-Column Mask Descriptor".

        The ISA's table exchanges the two spans. This follows their names, and its examples.
        """
        descriptor, columns = self.zero_columns, self.path.columns
        skip, use = (field(descriptor, at, 8) + 1 for at in (40, 48))
        phases = [
            field(descriptor, 8 * part, 8) + skip * (not field(descriptor, 32 + part))
            for part in range(len(_QUARTERS))
        ]
        part, column = np.divmod(columns, columns.shape[1])
        is_zeroed: Flags = (column + np.take(phases, part)) % (skip + use) < skip
        return is_zeroed & bool(field(descriptor, 39))

    def _kept(self, memory: Memory) -> Ints:
        """The true column of each stored element of a sparse A."""
        room, starts = self.instruction.room, self.starts(self.metadata)
        words = tensor_memory.read(memory, starts + self.instruction.selector, 1 + (room <= 8))
        fields = unpack(words, 32, FIELD_BITS)
        if room > 8:  # A lane has four chunks of each of two rows, as for `mma.sp`.
            row, chunk = np.indices(fields.shape[1:])
            fields = fields[:, row & ~8 | chunk // 4 * 8, row // 8 % 2 * 4 + chunk % 4]
        for wrong in fields[~np.isin(fields, TF32_FIELDS if room == 32 else _FIELDS)][:1]:
            raise UndefinedError(f"{wrong:#06b} is not valid metadata for .kind::{self.op.kind}")
        return columns_in(fields, room)

    def scale_addresses(self) -> tuple[Ints, Ints]:
        """Of the word for each lane's row, and for each quarter's columns.

        Each quarter has all the factors, 32 to a column.
        """
        columns = np.arange(self.path.columns.shape[1])
        of_a, of_b = (
            start + LANE * (QUARTER * _QUARTERS + index % QUARTER) + index // QUARTER
            for start, index in zip(self.scales, (self.path.rows, columns), strict=True)
        )
        return of_a[:, :, None], of_b[:, None, :]

    def _scale_factors(self, memory: Memory) -> list[Numbers]:
        if not isinstance(self.op, BlockScaledMma):
            return []
        instruction, factors = self.instruction, []
        for own, places in zip((instruction.a, instruction.b), self.scale_addresses(), strict=True):
            codes = unpack(tensor_memory.read(memory, places, 1), 32, 8)[..., own.first_scale :]
            format = FLOATS[instruction.scale]
            factors.append(Numbers.decode(codes[..., : scale_count(self.op)], format))
        return factors

    def _multiply(self, memory: Memory) -> Ints:
        op, path, own = self.op, self.path, self.instruction
        b = self.read_b(memory)[path.columns]
        if self.zero_columns:
            b = np.where(self._is_zeroed()[..., None], 0, b)
        c = self.read_d(memory) if self.accumulates else np.zeros((), np.int64)
        return multiply_add(
            Factor(self.read_a(memory), own.a.type, own.a.is_negated),
            Factor(b, own.b.type, own.b.is_negated),
            Accumulator(c, own.d, own.saturates, (isinstance(op, Mma) and op.scale) or 0),
            TCGEN05,
            kept=self._kept(memory) if op.sparse else None,
            scales=self._scale_factors(memory),
        )

    def perform(self, memory: Memory) -> None:
        tensor_memory.require_group(memory, self.op.group)
        starts = self.starts(self.d)
        quarter, lane = np.divmod(starts // LANE, QUARTER)
        is_enabled = np.take(self.disabled or [0], quarter, mode="clip") >> lane & 1 == 0
        with memory.sync.asynchronously(QUEUE, in_order=True):
            tensor_memory.write(memory, starts[is_enabled], self._multiply(memory)[is_enabled])
        if isinstance(self.op, Mma) and self.op.ashift:
            for first in range(0, LANES, QUARTER):
                shift(memory, self.op.group, self.a + LANE * first)
