"""tcgen05.ld and tcgen05.st.

The results of a load may be read before its wait: PTX ISA, "Register dependencies, same thread".
Its access to tensor memory is not over until then.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from difftest.backends.nvptx.assembly import Location, Statement, Term
from difftest.backends.nvptx.families.tcgen05_transfer import (
    HALVES,
    Load,
    ReducingLoad,
    Store,
    Transfer,
)
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, uniform
from difftest.backends.nvptx.interpreter.modifiers import Modifiers
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.backends.nvptx.interpreter.wiring import agreed, inputs_except
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.backends.nvptx.tensor_cores import tensor_memory, transfers
from difftest.backends.nvptx.tensor_cores.tensor_memory import LANE, draw_columns
from difftest.machine.errors import TrapError
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid
from difftest.numerics.integers import wrap
from difftest.numerics.layout import Ints
from difftest.numerics.noise import numbers
from difftest.numerics.scalars import ScalarType


@computes
def _transfer(op: Transfer) -> Semantics:
    names = [f"r{i}" for i in range(op.register_count)]
    type = op.type if isinstance(op, ReducingLoad) else "b32"

    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        lanes, width = transfers.lanes_of(machine.warp), transfers.width(op)
        column = draw_columns(rng, machine.memory, width + (op.split or 0), lanes)
        address = column + LANE * lanes.start
        if isinstance(op, ReducingLoad):  # Half of the lanes have a NaN, so that .NaN shows.
            words = numbers(rng, ScalarType.parse(type), WARP_SIZE * width, special)
            words[:: 2 * width] = 0xFFC0_0001
            rows = words.astype(np.int64).reshape(WARP_SIZE, width)
            tensor_memory.write(machine.memory, transfers.rows(op, address), rows)
        stored = names if isinstance(op, Store) else []
        registers = rng.integers(2**32, size=(len(stored), WARP_SIZE), dtype=np.uint64)
        return {"taddr": uniform(address), **dict(zip(stored, registers, strict=True))}

    def apply(values: Values, machine: PtxMachine) -> Values:
        place = op, machine.memory, machine.warp, agreed(values["taddr"], "the address")
        if isinstance(op, Store):
            transfers.store(*place, np.stack([values[name] for name in names]))
            return {}
        results = dict(zip(names, registers := transfers.load(*place), strict=True))
        if isinstance(op, ReducingLoad):
            results["reduced"] = transfers.reduce(op, registers)
        return results

    def view(values: Values, machine: PtxMachine) -> list[Grid]:
        def assign(words: Ints) -> None:
            tensor_memory.write(machine.memory, rows, words)

        rows = transfers.rows(op, agreed(values["taddr"], "the address"))
        words = tensor_memory.read(machine.memory, rows, transfers.width(op))
        return [Grid("tensor", type.replace("u", "b"), words, "lanes by columns", assign=assign)]

    meaning = Semantics(draw, apply, is_warp_wide=True, free=inputs_except(op, "taddr"))
    if isinstance(op, Store):
        return replace(meaning, view_results=view)
    return replace(meaning, view_inputs=view)


@cache
def _decode(mnemonic: str) -> Transfer:
    """Its `split` is yet to be set."""
    modifiers, axis = Modifiers(mnemonic), Load.family.axis
    modifiers.require("sync", "aligned")
    shape, num = modifiers.one(axis("shape").values), modifiers.one(axis("num").values, "x{}")
    split = 0 if shape == HALVES else None
    if modifiers.flag("ld.red"):
        reduction = ReducingLoad(
            shape=shape,
            num=num,
            split=split,
            reduce=modifiers.one(["min", "max"]),
            type=modifiers.one(["f32", "u32", "s32"]),
            abs=modifiers.flag("abs"),
            nan=modifiers.flag("NaN"),
        )
        return modifiers.finish(reduction)
    family = Load if modifiers.one(["ld", "st"]) == "ld" else Store
    modifiers.require("b32")
    packed = modifiers.flag(f"{family.packing}::16b")
    return modifiers.finish(family(shape=shape, num=num, split=split, packed=packed))


def _place(op: Transfer, warp: Warp, terms: Sequence[Term]) -> tuple[Transfer, int]:
    """The op with its offset, and the address."""
    match terms:
        case [Location() as address]:
            pass
        case [Location() as address, int(split)]:
            op = replace(op, split=split)
        case _:
            raise TrapError("tcgen05.ld and tcgen05.st take an address, and a constant offset")
    return op, agreed(wrap(warp.read(address), 32), "the address")


@instruction("tcgen05", r"ld\..*")
def load(warp: Warp, statement: Statement) -> None:
    op = _decode(statement.mnemonic)
    results = 1 + isinstance(op, ReducingLoad)
    terms = operands(statement, results + 1 + (op.shape == HALVES))
    op, address = _place(op, warp, terms[results:])
    warp.write_vector(terms[0], registers := transfers.load(op, warp.memory, warp.number, address))
    if isinstance(op, ReducingLoad):
        warp.write(terms[1], transfers.reduce(op, registers), 32)


@instruction("tcgen05", r"st\..*")
def store(warp: Warp, statement: Statement) -> None:
    op = _decode(statement.mnemonic)
    *place, source = operands(statement, 2 + (op.shape == HALVES))
    op, address = _place(op, warp, place)
    registers = wrap(warp.read_vector(source, op.register_count), 32)
    transfers.store(op, warp.memory, warp.number, address, registers)
