"""What the ops that access memory compute, and what they leave there."""

from collections.abc import Callable

import numpy as np

from difftest.backends.amdgpu.families.cooperative import LINE_BYTES, CalledAccess
from difftest.backends.amdgpu.families.lds import AsyncCopy, Counter, LoadToLds
from difftest.backends.amdgpu.families.loads import Load
from difftest.backends.amdgpu.families.transposing import TransposingLoad
from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.wave import joined, parted, spread, words_in
from difftest.backends.amdgpu.numerics.transposes import transposed
from difftest.backends.amdgpu.op import GfxOp
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Semantics, Values, computes
from difftest.model.operands import Register, Space
from difftest.numerics.layout import Bytes, Dwords, Words
from difftest.numerics.noise import noise

Rng = np.random.Generator

_HOMES = (Space.GLOBAL,), (Space.SHARED,), (Space.GLOBAL, Space.SHARED)


def scattered(rng: Rng, machine: GfxMachine, pointer: Register, size: int, less: int = 0) -> Dwords:
    """For each lane an address of its own, which has `size` bytes of noise at the distance `less`.

    Flat ones lie in global memory, in the LDS or in both. Only the first two can come from a cast.
    """
    lanes, space, stride = machine.hardware.wave, space_of(pointer), 1 << (size - 1).bit_length()
    homes = _HOMES[rng.choice(len(_HOMES))] if space is Space.GENERIC else (space,)
    starts = [machine.memory.allocate(space, noise(rng, lanes * stride), home=x) for x in homes]
    addresses = rng.choice(starts, lanes) - less + stride * rng.permutation(lanes)
    return parted(addresses.view(np.uint64), words_in(pointer.type))


def space_of(pointer: Register) -> Space:
    assert pointer.type.space is not None
    return pointer.type.space


def accessing(
    op: GfxOp,
    draw: Callable[[Rng, GfxMachine, bool], Values],
    apply: Callable[[Values, GfxMachine], Values],
) -> Semantics:
    """`draw` may leave out a mask of work-groups. No other work-group runs, so any will do."""
    masks = {x.name for x in op.signature().inputs} & {"workgroups"}

    def draw_all(rng: Rng, machine: GfxMachine, special: bool) -> Values:
        drawn = {x: spread(int(rng.integers(2**16)), 1, machine.hardware.wave) for x in masks}
        return draw(rng, machine, special) | drawn

    return Semantics(draw_all, apply, is_warp_wide=True)


def _moved(pointers: Dwords, offset: int) -> Words:
    return joined(pointers) + np.uint64(offset % 2**64)


def _common(pointers: Dwords) -> Words:
    if (pointers != pointers[0]).any():
        raise UndefinedError("the lanes differ in an address that must be uniform")
    return joined(pointers[:1])


def _store_apart(machine: GfxMachine, space: Space, addresses: Words, data: Bytes) -> None:
    machine.memory.store(space, addresses, data)
    if (machine.memory.load(space, addresses, data.shape[1]) != data).any():
        raise UndefinedError("two lanes store to the same place")


@computes
def _load(op: Load) -> Semantics:
    p, size = op.signature().inputs[0], op.bits // 8

    def apply(values: Values, machine: GfxMachine) -> Values:
        return {"d": machine.memory.load(space_of(p), joined(values["p"]), size).view("<u4")}

    return accessing(op, lambda rng, machine, _: {"p": scattered(rng, machine, p, size)}, apply)


@computes
def _called_access(op: CalledAccess) -> Semantics:
    """The lanes of a cooperative one must cover whole lines in order, as these do."""
    space, size = op.segment.space, op.bits // 8

    def draw(rng: Rng, machine: GfxMachine, special: bool) -> Values:
        lanes = machine.hardware.wave
        start = machine.memory.allocate(space, noise(rng, lanes * size), LINE_BYTES)
        p = parted(start + size * np.arange(lanes, dtype=np.uint64), 2)
        return {"p": p, "a": noise(rng, lanes * size).view("<u4").reshape(lanes, -1)}

    def apply(values: Values, machine: GfxMachine) -> Values:
        if not op.is_store:
            return {"d": machine.memory.load(space, joined(values["p"]), size).view("<u4")}
        machine.memory.store(space, joined(values["p"]), values["a"].view(np.uint8))
        return {}

    return accessing(op, draw, apply)


@computes
def _transposing_load(op: TransposingLoad) -> Semantics:
    (p,), size = op.signature().inputs, op.load.bits // 8

    def apply(values: Values, machine: GfxMachine) -> Values:
        def load(lanes: int) -> Bytes:
            addresses = joined(values["p"][:lanes])
            return machine.memory.load(space_of(p), addresses, size, align=size & -size)

        return {"d": transposed(load, op.load.element, machine.hardware)}

    return accessing(op, lambda rng, machine, _: {"p": scattered(rng, machine, p, size)}, apply)


@computes
def _load_to_lds(op: LoadToLds) -> Semantics:
    """CDNA4, "Memory Buffer Load to LDS": a lane has one word there, or else four."""
    p, stride = op.signature().inputs[0], 4 if op.size <= 4 else 16

    def draw(rng: Rng, machine: GfxMachine, special: bool) -> Values:
        lanes = machine.hardware.wave
        machine.memory.reserve(Space.SHARED, max(0, op.offset), 1)  # M0 has no sign.
        start = machine.memory.allocate(Space.SHARED, noise(rng, lanes * stride))
        lds = spread(start - op.offset, 1, lanes)
        return {"p": scattered(rng, machine, p, op.size, op.offset), "lds": lds}

    def apply(values: Values, machine: GfxMachine) -> Values:
        memory, lanes = machine.memory, np.arange(machine.hardware.wave, dtype=np.uint64)
        data = memory.load(Space.GLOBAL, _moved(values["p"], op.offset), op.size, align=1)
        places = _common(values["lds"]) + np.uint64(op.offset % 2**64) + stride * lanes
        memory.store(Space.SHARED, places, np.pad(data, ((0, 0), (0, -op.size % 4))), align=4)
        return {}

    return accessing(op, draw, apply)


@computes
def _async_copy(op: AsyncCopy) -> Semantics:
    pointers, size = op.signature().bases, op.bits // 8
    source, goal = reversed(pointers) if op.is_store else pointers

    def draw(rng: Rng, machine: GfxMachine, special: bool) -> Values:
        return {x.name: scattered(rng, machine, x, size, op.offset) for x in pointers}

    def apply(values: Values, machine: GfxMachine) -> Values:
        data = machine.memory.load(space_of(source), _moved(values[source.name], op.offset), size)
        _store_apart(machine, space_of(goal), _moved(values[goal.name], op.offset), data)
        return {}

    return accessing(op, draw, apply)


@computes
def _counter(op: Counter) -> Semantics:
    def draw(rng: Rng, machine: GfxMachine, special: bool) -> Values:
        start = machine.memory.allocate(Space.SHARED, noise(rng, 4))
        return {"p": spread(start, 1, machine.hardware.wave)}

    def apply(values: Values, machine: GfxMachine) -> Values:
        memory, lanes, place = machine.memory, machine.hardware.wave, _common(values["p"])
        old = memory.load_words(Space.SHARED, place, 4)
        memory.store_words(
            Space.SHARED, place, old + lanes if op.form == "append" else old - lanes, 4
        )
        return {"d": spread(int(old[0]), 1, lanes)}

    return accessing(op, draw, apply)
