"""tensormap.replace and tensormap.cp_fenceproxy."""

from dataclasses import replace
from typing import Any

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.tensormap import (
    CHOICES,
    ORDINALS,
    PER_DIMENSION,
    Field,
    TensormapReplace,
)
from difftest.backends.nvptx.families.tma import Mode, TensorOp
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, uniform
from difftest.backends.nvptx.interpreter.threads import Inputs, per_thread, threads
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands, space_of
from difftest.backends.nvptx.interpreter.wiring import agreed
from difftest.backends.nvptx.targets import Arch
from difftest.backends.nvptx.tensors.choosing import choose_map
from difftest.backends.nvptx.tensors.drawing import chooser
from difftest.backends.nvptx.tensors.map import MAX_RANK, UNSET, TensorMap
from difftest.backends.nvptx.tensors.viewing import view_map
from difftest.machine.errors import TrapError, UndefinedError
from difftest.machine.memory import MAP_BYTES, Memory, window
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Record
from difftest.model.op import Op
from difftest.model.operands import Space

_HOMES = (Space.GLOBAL, Space.SHARED)
_BLANK = TensorMap(rank=1, global_dim=(), box_dim=(), element_stride=())
"""What 128 zeros stand for. A kernel may build a map from those, field by field."""


def replaced(map: TensorMap, field: Field, ordinal: int | None, value: int) -> TensorMap:
    old = getattr(map, field)
    if field in CHOICES:
        if value >= len(CHOICES[field]):
            raise UndefinedError(f"{field} has no value {value}")
        new: Any = [*type(old).__members__.values()][value]
    elif ordinal is not None:
        if ordinal not in ORDINALS:
            raise UndefinedError(f"{field} has no ordinal {ordinal}")
        new = (*(*old, *[UNSET] * MAX_RANK)[:ordinal], value, *old[ordinal + 1 :])
    else:
        new = value + 1 if field is Field.RANK else value
    return replace(map, **{field: new})


def _update(
    memory: Memory, space: Space, address: int, field: Field, ordinal: int | None, value: int
) -> None:
    is_blank = not memory.load(space, np.array([address], np.uint64), MAP_BYTES, align=1).any()
    map = _BLANK if is_blank else memory.load_map(space, address, _HOMES)
    if map.mode is not Mode.TILE:
        raise UndefinedError(f"tensormap.replace.tile cannot change a map for {map.mode}")
    memory.store_map(space, address, replaced(map, field, ordinal, value))


@computes
def _replace(op: TensormapReplace) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Inputs:
        choose = chooser(rng)
        map = choose_map(choose, choose(Mode.TILE.dims), Mode.TILE, for_hopper=True)
        if op.value is not None:
            # The map starts with another value, or leaving the op out would not show.
            others = [i for i in range(len(CHOICES[op.field])) if i != op.value]
            map = replaced(map, op.field, None, choose(others))
        inputs = {"map": machine.memory.allocate_map(op.space, map, home=choose(_HOMES))}
        return inputs | ({"new": 2**op.type.bits - 1} if special else {})

    def perform(x: Inputs, times: int, memory: Memory, arch: Arch) -> None:
        value = x["new"] if op.value is None else op.value
        _update(memory, op.space, x["map"], op.field, op.ord, value)

    def link(own: Values, neighbour: Op, theirs: Values, memory: Memory) -> None:
        """Have it mend the map of the copy after it."""
        if not isinstance(neighbour, TensorOp):
            return
        map = memory.load_map(Space.GENERIC, int(theirs["map"][0]))
        if op.value is None:
            good = getattr(map, op.field)
            good = (*good, *[0] * MAX_RANK)[op.ord] if op.ord is not None else good
            own["new"] = uniform((good - (op.field is Field.RANK)) % 2**op.type.bits)
            map = replaced(map, op.field, op.ord, 0)
        address = memory.allocate_map(op.space, map)
        own["map"], theirs["map"] = uniform(address), uniform(address + window(op.space))

    def view(values: Values, machine: PtxMachine) -> list[Record]:
        return [
            view_map(machine.memory.load_map(op.space, int(values["map"][0])), only=str(op.field))
        ]

    meaning = per_thread(op, draw, perform, free=["new"])
    return replace(meaning, link=link, view_inputs=view, view_results=view)


@instruction(
    "tensormap", rf"replace\.tile\.({'|'.join(Field)})(\.global|\.shared)?\.b1024\.b(32|64)"
)
def tensormap(warp: Warp, statement: Statement) -> None:
    field = Field(statement.modifiers[2])
    bits = 64 if field in (Field.GLOBAL_ADDRESS, Field.GLOBAL_STRIDE) else 32
    if statement.bits != bits:
        raise TrapError(f"there is no {statement.mnemonic}")
    for own, _ in threads(warp, statement):
        address = own.address()
        ordinal = own.scalar(32) if field in PER_DIMENSION else None
        _update(warp.memory, space_of(statement), address, field, ordinal, own.scalar(bits))


@instruction("tensormap", r"cp_fenceproxy\.global\.shared\.tensormap::generic\.release\..*")
def copy(warp: Warp, statement: Statement) -> None:
    goal, source, size = (agreed(warp.read(x), "an operand") for x in operands(statement, 3))
    if size != MAP_BYTES:
        raise TrapError(f"{statement.mnemonic} copies {MAP_BYTES} bytes")
    warp.memory.store_map(Space.GLOBAL, goal, warp.memory.load_map(Space.SHARED, source))
