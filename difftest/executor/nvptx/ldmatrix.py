"""ldmatrix, stmatrix and movmatrix.

The ISA gives the 8-bit layouts only as figures. These agree with CUTLASS's copy traits for SM100.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from difftest.executor.layout import (
    Bytes,
    Ints,
    from_registers,
    pack,
    signed,
    to_registers,
    unpack,
)
from difftest.executor.reference import Reference, Scenario, reference
from difftest.executor.warp import TrapError, Warp, instruction, operands, space_of
from difftest.model.assembly import Statement
from difftest.model.nvptx.ldmatrix import Element, LdMatrix, MovMatrix, SharedTransfer, StMatrix
from difftest.model.target import WARP_SIZE

T = TypeVar("T", bound=str)
ROW_BYTES = 16
SHARED_ROWS = 128


class Tile(NamedTuple):
    """A matrix as the registers hold it. Memory has it transposed if the op says so."""

    rows: int
    columns: int
    bits: int
    run: int


TILES = {
    "m8n8": Tile(8, 8, bits=16, run=2),
    "m16n16": Tile(16, 16, bits=8, run=4),
    "m8n16": Tile(8, 16, bits=8, run=4),
    "m16n8": Tile(16, 8, bits=8, run=2),
}
BITS_IN_MEMORY = {
    Element.B16: 16,
    Element.B8: 8,
    Element.B6_TO_B8: 6,
    Element.B4_TO_B8: 4,
    Element.S4_TO_S8: 4,
}


# The reference: draw matrices, and lay each out twice, in memory and in registers.


def _draw(op: SharedTransfer, rng: np.random.Generator) -> Scenario:
    tile, bits = TILES[op.shape], BITS_IN_MEMORY[op.type]
    matrices = rng.integers(0, 2**bits, (op.num, tile.rows, tile.columns))
    if op.type is Element.S4_TO_S8:
        matrices -= 8
    registers = np.concatenate([to_registers(m, tile.bits, tile.run) for m in matrices])

    # Scatter the rows through noise, so that a wrong address or padding shows.
    noise = rng.integers(0, 256, (SHARED_ROWS, ROW_BYTES), np.uint8)
    places = rng.permutation(SHARED_ROWS)[:WARP_SIZE]
    rows = pack(np.concatenate([m.T if op.trans else m for m in matrices]), bits, 8)
    filled = noise.copy()
    filled[places[: len(rows)], : rows.shape[1]] = rows

    addresses = (places * ROW_BYTES).astype(np.uint64)[None]
    if isinstance(op, LdMatrix):
        return Scenario(addresses, registers, filled.ravel())
    inputs = np.concatenate([addresses, registers])
    return Scenario(inputs, shared=noise.ravel(), shared_after=filled.ravel())


@reference.register
def _transfer(op: LdMatrix | StMatrix) -> Reference:
    return partial(_draw, op)


@reference.register
def _transpose(op: MovMatrix) -> Reference:
    def draw(rng: np.random.Generator) -> Scenario:
        matrix = rng.integers(0, 2**16, (8, 8))
        return Scenario(to_registers(matrix, 16, 2), to_registers(matrix.T, 16, 2))

    return draw


# The interpreter.


class _Transfer(NamedTuple):
    """What a mnemonic says."""

    tile: Tile
    num: int
    element: Element
    trans: bool

    @classmethod
    def decode(cls, statement: Statement) -> "_Transfer":
        tile = TILES[_modifier(statement, list(TILES))]
        num = int(_modifier(statement, ["x1", "x2", "x4"])[1])
        transfer = cls(
            tile, num, _modifier(statement, list(Element)), "trans" in statement.modifiers
        )
        fills_rows = transfer.row_length * tile.bits == 8 * ROW_BYTES
        fits = (BITS_IN_MEMORY[transfer.element] == 16) == (tile.bits == 16)
        if not (fills_rows and fits and transfer.row_count <= WARP_SIZE):
            raise TrapError(f"there is no {statement.mnemonic}")
        return transfer

    @property
    def row_length(self) -> int:
        return self.tile.rows if self.trans else self.tile.columns

    @property
    def row_count(self) -> int:
        """The rows in memory, and so the lanes whose addresses are used."""
        return self.num * self.tile.rows * self.tile.columns // self.row_length

    def orient(self, matrix: Ints) -> Ints:
        return matrix.T if self.trans else matrix


def _modifier(statement: Statement, choices: Sequence[T]) -> T:
    for choice in choices:
        if f".{choice}." in f"{statement.mnemonic}.":
            return choice
    raise TrapError(f"{statement.mnemonic} needs one of {', '.join(choices)}")


@instruction("ldmatrix")
def ldmatrix(warp: Warp, statement: Statement) -> None:
    transfer = _Transfer.decode(statement)
    destination, address = operands(statement, 2)
    bits = BITS_IN_MEMORY[transfer.element]
    data = warp.load(space_of(statement), warp.read(address)[: transfer.row_count], ROW_BYTES)
    rows = unpack(data[:, : transfer.row_length * bits // 8], 8, bits)
    if transfer.element is Element.S4_TO_S8:
        rows = signed(rows, bits)
    registers = [
        to_registers(transfer.orient(matrix), transfer.tile.bits, transfer.tile.run)
        for matrix in np.split(rows, transfer.num)
    ]
    warp.write_vector(destination, np.concatenate(registers))


@instruction("stmatrix")
def stmatrix(warp: Warp, statement: Statement) -> None:
    transfer = _Transfer.decode(statement)
    if transfer.row_count != 8 * transfer.num:
        raise TrapError(f"there is no {statement.mnemonic}")
    address, source = operands(statement, 2)
    matrices = [
        transfer.orient(from_registers(register[None], *transfer.tile))
        for register in warp.read_vector(source, transfer.num)
    ]
    data: Bytes = pack(np.concatenate(matrices), transfer.tile.bits, 8).astype(np.uint8)
    warp.store(space_of(statement), warp.read(address)[: transfer.row_count], data)


@instruction("movmatrix")
def movmatrix(warp: Warp, statement: Statement) -> None:
    if not {"m8n8", "trans", "b16"} <= {*statement.modifiers}:
        raise TrapError(f"there is no {statement.mnemonic}")
    destination, source = operands(statement, 2)
    matrix = from_registers(warp.read(source)[None], *TILES["m8n8"])
    warp.write(destination, to_registers(matrix.T, 16, 2)[0], 32)
