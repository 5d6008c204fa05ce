"""The reference result of a whole program: its data, and what the reference makes of that."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.wave import (
    joined,
    narrowed,
    parted,
    signs,
    spread,
    words_in,
)
from difftest.backends.amdgpu.numerics.packed import join, split
from difftest.backends.amdgpu.op import GfxOp, gfx_op
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory, generic
from difftest.machine.semantics import Machine, Semantics, Values, semantics
from difftest.model.case import Program
from difftest.model.context import Source
from difftest.model.operands import Register, Space
from difftest.numerics.layout import Dwords, Words
from difftest.oracles.expectation import Kept, expect
from difftest.render.frame import CONDITION, TRIPS, Input, frame_of

REVERSIBLE = (Source.NEGATED, Source.NEGATED_F16, Source.NEGATED_F32, Source.SWAPPED)
"""These undo themselves, so the op can still be given the value that was drawn for it."""

_GLOBAL_BYTES = 2**40
_DRAWS = 4
"""How often data is drawn before a program is taken to have no defined result."""


class Evaluation(NamedTuple):
    given: Values
    """What the function is given, by the name of the slot."""
    inputs: Values
    """What the op gets of that."""
    results: Values
    kept: dict[str, Kept]
    before: GfxMachine
    """With the memory that the op's operands point to."""
    after: GfxMachine


@lru_cache(maxsize=64)
def evaluate(program: Program, target: GfxTarget, *, is_opaque: bool = False) -> Evaluation:
    """An opaque op is given noise, and returns other noise.

    Raises `UndefinedError` if the program has no defined result.
    """
    op, rng = gfx_op(program.op), np.random.default_rng(program.seed)
    meaning = _opaque(op, rng) if is_opaque else semantics(op)
    assert meaning is not None, f"the executor does not cover {op}"
    for _ in range(_DRAWS - 1):
        try:
            return _evaluate(program, target, meaning, rng)
        except UndefinedError:
            continue
    return _evaluate(program, target, meaning, rng)


def _evaluate(
    program: Program, target: GfxTarget, meaning: Semantics, rng: np.random.Generator
) -> Evaluation:
    frame, lanes, machine = frame_of(program), target.wave, machine_of(target)
    drawn = meaning.draw(rng, machine, program.seed % 2 == 1)
    scalars = gfx_op(program.op).scalars(target)
    drawn = {name: _uniform(x) if name in scalars else x for name, x in drawn.items()}
    given = {x.value.name: _given(x, drawn) for x in frame.inputs}
    taken = rng.permutation(lanes) < rng.integers(1, lanes)
    if program.context.has_branches:
        condition = taken * np.arange(1, lanes + 1, dtype=np.uint32)
        given |= {CONDITION.name: condition[:, None], TRIPS.name: spread(2, 1, lanes)}

    before = machine.copy()
    runs, kept = expect(program, target, given, machine, lambda op: meaning)
    return Evaluation(given, runs[-1].inputs, runs[-1].results, kept, before, machine)


def _opaque(op: GfxOp, rng: np.random.Generator) -> Semantics:
    def noise(register: Register, lanes: int) -> Dwords:
        size = lanes, words_in(register.type)
        return narrowed(rng.integers(2**32, size=size, dtype=np.uint32), register.type)

    results: Values = {}

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        inputs, meaning = op.signature().inputs, semantics(op)
        # A context may cast a pointer, or follow it.
        if meaning and not op.is_ordinary_ir and any(x.type.space for x in inputs):
            return meaning.draw(rng, machine, special)
        return {x.name: noise(x, machine.hardware.wave) for x in inputs}

    def apply(values: Values, machine: GfxMachine) -> Values:
        # A compiler may count on equal results where the inputs are equal.
        is_uniform = all((value == value[0]).all() for value in values.values())
        scalars = op.scalars(machine.hardware)
        for x in op.signature().results:
            results.setdefault(x.name, noise(x, machine.hardware.wave))
        return {k: _uniform(x) if is_uniform or k in scalars else x for k, x in results.items()}

    return Semantics(draw, apply)


def _uniform(value: Dwords) -> Dwords:
    return np.broadcast_to(value[0], value.shape)


def _given(input: Input, drawn: Values) -> Dwords:
    """The value from which the frame leads to the one that was drawn, if there is one."""
    assert input.register is not None
    value, type, source = drawn[input.register.name], input.register.type, input.source
    if type.space:
        return _pointer(input, joined(value))
    if source is Source.UPPER:  # The lower half differs from it in every bit.
        upper = split(value, 16)[:, : type.bits // 16]
        return join(np.hstack([upper ^ 0xFFFF, upper]), 16)
    if source is Source.SWAPPED:
        return value << np.uint32(16) | value >> np.uint32(16)
    sizes = {Source.NEGATED_F16: 16, Source.NEGATED_F32: 32, Source.NEGATED: type.float_bits}
    if source not in sizes:
        return value
    if size := sizes[source]:
        return value ^ spread(signs(size, type.bits), value.shape[1], len(value))
    elements = np.ascontiguousarray(value).view(f"<u{max(1, type.bits // type.length // 8)}")
    return narrowed((-elements).view(np.uint32), type)


def _pointer(input: Input, address: Words) -> Dwords:
    """One that is to be cast to the flat space keeps only its place in its own."""
    assert input.register is not None
    wanted, own = input.register.type.space, input.value.type.space
    if wanted and own is not wanted:
        address = generic(wanted, address) if own is Space.GENERIC else address % _GLOBAL_BYTES
    return parted(address - np.uint64(input.offset % 2**64), words_in(input.value.type))


def machine_of(target: GfxTarget) -> GfxMachine:
    return Machine(target, Memory(target.wave))
