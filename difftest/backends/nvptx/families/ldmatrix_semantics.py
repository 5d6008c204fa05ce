"""ldmatrix, stmatrix and movmatrix.

The ISA gives the 8-bit layouts only as figures. These agree with CUTLASS's copy traits for SM100.
"""

from functools import cache, partial

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.ldmatrix import (
    M8N8,
    M8N16,
    M16N8,
    M16N16,
    Element,
    LdMatrix,
    MovMatrix,
    SharedTransfer,
    StMatrix,
)
from difftest.backends.nvptx.interpreter.lanes import LANES, PtxMachine
from difftest.backends.nvptx.interpreter.modifiers import Modifiers
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.backends.nvptx.interpreter.wiring import (
    from_values,
    inputs_except,
    read_matrix,
    to_values,
    view_values,
    write_matrix,
)
from difftest.backends.nvptx.numerics.fragments import coordinates
from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory, window
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid
from difftest.model.op import Op, PipelineStep
from difftest.model.operands import Space
from difftest.numerics.layout import Fragment, Ints, Words, pack, signed, unpack

ROW_BYTES = 16
_SHARED_ROWS = 128
_RUNS = {M8N8: 2, M16N16: 4, M8N16: 4, M16N8: 2}
_BITS_IN_MEMORY = {
    Element.B16: 16,
    Element.B8: 8,
    Element.B6_TO_B8: 6,
    Element.B4_TO_B8: 4,
    Element.S4_TO_S8: 4,
}
_SQUARE = Fragment.of(coordinates(8, 8, run=2), bits=16)


@cache
def _fragment(op: SharedTransfer) -> Fragment:
    """Its matrices as memory has them: one below the other, and transposed if it says so."""
    row, column = coordinates(*op.shape.of("c"), _RUNS[op.shape])
    if op.trans:
        row, column = column, row
    height = row.max() + 1
    stacked = np.hstack([row + height * i for i in range(op.num)]), np.tile(column, op.num)
    return Fragment.of(stacked, bits=16 if op.type is Element.B16 else 8)


def _load(op: SharedTransfer, memory: Memory, pointers: Words, arch: Arch) -> Ints:
    rows, length = _fragment(op).shape
    # Turing wants a valid address even from the lanes that have no row.
    addresses = _shared(op, memory, pointers if arch.sm <= 75 else pointers[:rows])
    bits = _BITS_IN_MEMORY[op.type]
    data = memory.load(op.space, addresses, ROW_BYTES)[:rows, : length * bits // 8]
    elements = unpack(data, 8, bits)
    return signed(elements, bits) if op.type is Element.S4_TO_S8 else elements


def _store(op: SharedTransfer, memory: Memory, pointers: Words, rows: Ints) -> None:
    addresses = _shared(op, memory, pointers[: len(rows)])
    if (rows != rows[(addresses[:, None] == addresses).argmax(axis=1)]).any():
        raise UndefinedError("stmatrix stores two different rows at one address")
    memory.store(op.space, addresses, pack(rows, _BITS_IN_MEMORY[op.type], 8).astype(np.uint8))


def _shared(op: SharedTransfer, memory: Memory, addresses: Words) -> Words:
    for home in memory.homes(op.space, addresses) - {Space.SHARED}:
        raise UndefinedError(f"{op.family.name} cannot reach {home} memory")
    return addresses


# The reference.


def _link(op: SharedTransfer, own: Values, neighbour: Op, theirs: Values, memory: Memory) -> None:
    """Aim its rows at the buffer of a copy."""
    is_copy = neighbour.pipeline_step in (PipelineStep.FETCH, PipelineStep.SEND)
    for buffer in neighbour.signature().addresses if is_copy else ():
        if buffer.holds_data and buffer.space in (Space.SHARED, Space.CLUSTER):
            start = int(theirs[buffer.name][0])
            rows = max(1, memory.room(buffer.space, start) // ROW_BYTES)
            start += window(Space.SHARED) if op.space is Space.GENERIC else 0
            own["p"] = start + LANES % np.uint64(rows) * np.uint64(ROW_BYTES)


@computes
def _ldmatrix(op: LdMatrix) -> Semantics:
    def apply(values: Values, machine: PtxMachine) -> Values:
        return to_values(
            "r", _fragment(op), _load(op, machine.memory, values["p"], machine.hardware)
        )

    return Semantics(
        partial(_draw_rows, op),
        apply,
        is_warp_wide=True,
        link=partial(_link, op),
        view_inputs=partial(_view_memory, op),
        view_results=partial(_view_registers, op),
    )


@computes
def _stmatrix(op: StMatrix) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        registers = {f"r{i}": _noise(rng, WARP_SIZE, special) for i in range(op.num)}
        return registers | _draw_rows(op, rng, machine, special)

    def apply(values: Values, machine: PtxMachine) -> Values:
        _store(op, machine.memory, values["p"], from_values(values, "r", _fragment(op)))
        return {}

    return Semantics(
        draw,
        apply,
        is_warp_wide=True,
        free=inputs_except(op, "p"),
        link=partial(_link, op),
        view_inputs=partial(_view_registers, op),
        view_results=partial(_view_memory, op),
    )


@computes
def _movmatrix(op: MovMatrix) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        return {"a": _noise(rng, WARP_SIZE, special)}

    def apply(values: Values, machine: PtxMachine) -> Values:
        return {"d": _SQUARE.spread(_SQUARE.collect(values["a"][None]).T)[0]}

    return Semantics(
        draw,
        apply,
        is_warp_wide=True,
        free=inputs_except(op),
        view_inputs=partial(_view_square, "a"),
        view_results=partial(_view_square, "d"),
    )


def _view_square(name: str, values: Values, machine: PtxMachine) -> list[Grid]:
    def assign(matrix: Ints) -> None:
        values[name] = _SQUARE.spread(matrix)[0]

    return [Grid(name, Element.B16, _SQUARE.collect(values[name][None]), "", [name], assign)]


def _view_memory(op: SharedTransfer, values: Values, machine: PtxMachine) -> list[Grid]:
    rows, length = _fragment(op).shape
    bits = _BITS_IN_MEMORY[op.type]

    def assign(matrices: Ints) -> None:
        data = pack(matrices.reshape(rows, length), bits, 8).astype(np.uint8)
        machine.memory.store(op.space, values["p"][:rows], data, align=ROW_BYTES)

    type = f"{'s' if op.type is Element.S4_TO_S8 else 'b'}{bits}"
    matrices = _load(op, machine.memory, values["p"], machine.hardware).reshape(op.num, -1, length)
    return [Grid("matrix", type, matrices, "in memory, a row at each p", assign=assign)]


def _view_registers(op: SharedTransfer, values: Values, machine: PtxMachine) -> list[Grid]:
    held = _fragment(op)

    def orient(matrices: Ints) -> Ints:
        return matrices.mT if op.trans else matrices

    def assign(matrices: Ints) -> None:
        values.update(to_values("r", held, orient(matrices).reshape(held.shape)))

    type = f"{'s' if op.type is Element.S4_TO_S8 else 'b'}{held.bits}"
    grid = view_values(values, "r", held, type, "in registers")
    matrices = orient(grid.codes.reshape(op.num, -1, held.shape[1]))
    return [grid._replace(codes=matrices, assign=assign)]


def _draw_rows(
    op: SharedTransfer, rng: np.random.Generator, machine: PtxMachine, special: bool
) -> Values:
    """Rows that are scattered through noise, so that a wrong address or padding shows."""
    content = _noise(rng, _SHARED_ROWS * ROW_BYTES // 4, special).astype("<u4")
    start = machine.memory.allocate(op.space, content, ROW_BYTES, home=Space.SHARED)
    return {"p": (start + ROW_BYTES * rng.permutation(_SHARED_ROWS)[:WARP_SIZE]).astype(np.uint64)}


def _noise(rng: np.random.Generator, count: int, special: bool) -> Words:
    """Words of 32 bits. Unless `special`, they are finite in any type that a product takes."""
    words = rng.integers(0, 2**32, count, np.uint64)
    return words if special else words & np.uint64(0xBFBF_BFBF)


# The interpreter.


@instruction("ldmatrix")
def ldmatrix(warp: Warp, statement: Statement) -> None:
    op = _decode(LdMatrix, statement.mnemonic)
    destination, address = operands(statement, 2)
    rows = _load(op, warp.memory, warp.read(address), warp.arch)
    write_matrix(warp, destination, _fragment(op), rows)


@instruction("stmatrix")
def stmatrix(warp: Warp, statement: Statement) -> None:
    op = _decode(StMatrix, statement.mnemonic)
    address, source = operands(statement, 2)
    _store(op, warp.memory, warp.read(address), read_matrix(warp, source, _fragment(op)))


@instruction("movmatrix")
def movmatrix(warp: Warp, statement: Statement) -> None:
    modifiers = Modifiers(statement.mnemonic)
    modifiers.require("sync", "aligned", "m8n8", "trans", "b16")
    modifiers.finish(MovMatrix())
    destination, source = operands(statement, 2)
    matrix = _SQUARE.collect(warp.read(source)[None])
    warp.write(destination, _SQUARE.spread(matrix.T)[0], 32)


@cache
def _decode(family: type[SharedTransfer], mnemonic: str) -> SharedTransfer:
    modifiers = Modifiers(mnemonic)
    modifiers.require("sync", "aligned")
    op = family(
        shape=modifiers.one(family.tiles),
        num=modifiers.one([1, 2, 4], "x{}"),
        type=modifiers.one(Element),
        trans=modifiers.flag("trans"),
        space=modifiers.optional(Space) or Space.GENERIC,
    )
    return modifiers.finish(op)
