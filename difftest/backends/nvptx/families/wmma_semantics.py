"""wmma.load, wmma.mma and wmma.store. PTX ISA, "Matrix Storage for WMMA"."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.matrix import F16, BitOp, Layout, Type
from difftest.backends.nvptx.families.matrix_semantics import multiply
from difftest.backends.nvptx.families.mma_semantics import dense_semantics, draw_product
from difftest.backends.nvptx.families.wmma import (
    SHAPES,
    Matrix,
    Transfer,
    WmmaLoad,
    WmmaMma,
    WmmaStore,
)
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, uniform
from difftest.backends.nvptx.interpreter.modifiers import Modifiers
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.backends.nvptx.interpreter.wiring import (
    agreed,
    from_values,
    inputs_except,
    read_matrix,
    to_values,
    view_values,
    write_matrix,
)
from difftest.backends.nvptx.numerics.fragments import fragment, wmma_fragment
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid
from difftest.model.operands import Rounding, Space
from difftest.numerics.formats import FLOATS, FORMATS
from difftest.numerics.layout import Fragment, Ints, Words, pack, unpack
from difftest.numerics.samples import draw_codes

_HOMES = (Space.GLOBAL, Space.SHARED)


class _Storage(NamedTuple):
    """A matrix in memory: lines, which are rows or columns, with a stride between them."""

    op: Transfer
    fragment: Fragment
    lines: int
    length: int

    @classmethod
    def of(cls, op: Transfer) -> _Storage:
        rows, columns = op.shape.of(op.matrix)
        extents = (rows, columns) if op.layout is Layout.ROW else (columns, rows)
        return cls(op, wmma_fragment(op.shape, op.matrix, op.type, op.layout), *extents)

    @property
    def alignment(self) -> int:
        """In bytes: the size of a lane's fragment."""
        return self.fragment.count * self.fragment.width // 8

    @property
    def stride_unit(self) -> int:
        """In elements. Two of the ISA's default strides are less than the alignment it asks."""
        return min(8 * self.alignment // self.op.type.bits, self.length)

    def load(self, memory: Memory, pointer: Words, stride: Words | None) -> Ints:
        size = self.length * self.op.type.bits // 8
        data = memory.load(self.op.space, self._addresses(memory, pointer, stride), size, align=1)
        return self._orient(unpack(data, 8, self.op.type.bits))

    def store(self, memory: Memory, pointer: Words, stride: Words | None, matrix: Ints) -> None:
        data = pack(self._orient(matrix), self.op.type.bits, 8).astype(np.uint8)
        memory.store(self.op.space, self._addresses(memory, pointer, stride), data, align=1)

    def view_memory(self, values: Values, machine: PtxMachine) -> list[Grid]:
        place = machine.memory, values["p"], values["stride"] if self.op.stride else None
        matrix, assign = self.load(*place), partial(self.store, *place)
        return [Grid("matrix", self.op.type, matrix, "in memory", assign=assign)]

    def view_registers(self, values: Values, machine: PtxMachine) -> list[Grid]:
        return [view_values(values, "r", self.fragment, self.op.type, "in registers")]

    def _orient(self, matrix: Ints) -> Ints:
        return matrix if self.op.layout is Layout.ROW else matrix.T

    def _addresses(self, memory: Memory, pointer: Words, stride: Words | None) -> Words:
        start = agreed(pointer, "the address of a matrix")
        step = self.length if stride is None else agreed(stride, "the stride of a matrix")
        if step < self.length:
            raise UndefinedError(f"a stride of {step} is less than the default, {self.length}")
        if start % self.alignment or step % self.stride_unit:
            raise UndefinedError(f"a matrix with fragments of {self.alignment} bytes is misaligned")
        for home in memory.homes(self.op.space, pointer) - {*_HOMES}:
            raise UndefinedError(f"wmma cannot reach {home} memory")
        pitch = np.uint64(step * self.op.type.bits // 8)
        return np.uint64(start) + pitch * np.arange(self.lines, dtype=np.uint64)


# The reference.


@computes
def _load(op: WmmaLoad) -> Semantics:
    storage = _Storage.of(op)

    def apply(values: Values, machine: PtxMachine) -> Values:
        matrix = storage.load(machine.memory, values["p"], values["stride"] if op.stride else None)
        return to_values("r", storage.fragment, matrix)

    return Semantics(
        partial(_draw_storage, storage),
        apply,
        is_warp_wide=True,
        view_inputs=storage.view_memory,
        view_results=storage.view_registers,
    )


@computes
def _store(op: WmmaStore) -> Semantics:
    storage = _Storage.of(op)

    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        matrix = draw_codes(rng, FORMATS[op.type], storage.fragment.shape, special)
        registers = to_values("r", storage.fragment, matrix)
        return registers | _draw_storage(storage, rng, machine, special)

    def apply(values: Values, machine: PtxMachine) -> Values:
        matrix = from_values(values, "r", storage.fragment)
        storage.store(machine.memory, values["p"], values["stride"] if op.stride else None, matrix)
        return {}

    return Semantics(
        draw,
        apply,
        is_warp_wide=True,
        free=inputs_except(op, "p", "stride"),
        view_inputs=storage.view_registers,
        view_results=storage.view_memory,
    )


def _draw_storage(
    storage: _Storage, rng: np.random.Generator, machine: PtxMachine, special: bool
) -> Values:
    op, stride = storage.op, storage.length
    if op.stride:
        # With the default, a stride that got lost would not show.
        stride += storage.stride_unit * int(rng.integers(1, 4))
    codes = draw_codes(rng, FORMATS[op.type], (storage.lines, stride), special)
    content = pack(codes, op.type.bits, 8).astype(np.uint8)
    address = machine.memory.allocate(
        op.space, content, storage.alignment, home=_HOMES[rng.integers(2)]
    )
    return {"p": uniform(address)} | ({"stride": uniform(stride)} if op.stride else {})


@computes
def _product(op: WmmaMma) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        values = draw_product(op, rng, machine, special)
        if op.a is F16:  # .satfinite shows only on a result that is not finite.
            c = from_values(values, "c", fragment(op, "c"))
            c.put(rng.integers(c.size), FLOATS[op.c].encode(np.array(np.inf)))
            values |= to_values("c", fragment(op, "c"), c)
        return values

    return replace(dense_semantics(op), draw=draw)


# The interpreter.


@instruction("wmma", warp_wide=True)
def wmma(warp: Warp, statement: Statement) -> None:
    op = _decode(statement.mnemonic)
    if isinstance(op, WmmaMma):
        d, a, b, c = operands(statement, 4)
        result = multiply(
            op,
            read_matrix(warp, a, fragment(op, "a")),
            read_matrix(warp, b, fragment(op, "b")),
            read_matrix(warp, c, fragment(op, "c")),
            warp.arch,
        )
        write_matrix(warp, d, fragment(op, "d"), result)
        return

    storage = _Storage.of(op)
    first, second, *rest = operands(statement, 3 if len(statement.operands) > 2 else 2)
    stride = warp.read(rest[0]) % 2**32 if rest else None
    if isinstance(op, WmmaLoad):
        matrix = storage.load(warp.memory, warp.read(second), stride)
        write_matrix(warp, first, storage.fragment, matrix)
    else:
        matrix = read_matrix(warp, second, storage.fragment)
        storage.store(warp.memory, warp.read(first), stride, matrix)


@cache
def _decode(mnemonic: str) -> WmmaMma | Transfer:
    modifiers = Modifiers(mnemonic)
    verb, shape = modifiers.one(["load", "store", "mma"]), modifiers.one(SHAPES)
    modifiers.require("sync")
    modifiers.flag("aligned")  # Implied before PTX 6.3.
    if verb != "mma":
        family = WmmaLoad if verb == "load" else WmmaStore
        transfer = family(
            shape=shape,
            matrix=modifiers.one([Matrix.A, Matrix.B, Matrix.C] if verb == "load" else [Matrix.D]),
            type=modifiers.one(Type),
            layout=modifiers.one(Layout),
            space=modifiers.optional(Space) or Space.GENERIC,
        )
        return modifiers.finish(transfer)

    d, second = modifiers.one(Type), modifiers.one(Type)
    if b := modifiers.optional(Type):
        a, c = second, modifiers.one(Type)
    else:  # Multiplicands of f16 go without saying.
        a, b, c = F16, F16, second
    product = WmmaMma(
        shape=shape,
        a=a,
        b=b,
        c=c,
        d=d,
        alayout=modifiers.one(Layout),
        blayout=modifiers.one(Layout),
        satfinite=modifiers.flag("satfinite"),
        bitop=modifiers.optional(BitOp, "{}.popc"),
        round=modifiers.optional(Rounding),
    )
    return modifiers.finish(product)
