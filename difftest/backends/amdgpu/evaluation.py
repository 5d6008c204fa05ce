"""The reference result of a whole program: its data, and what its op makes of that."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.wave import Flags, narrowed, signs, spread, words_in
from difftest.backends.amdgpu.numerics.packed import join, split
from difftest.backends.amdgpu.op import Bank, Field, GfxOp, gfx_op
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory
from difftest.machine.semantics import Machine, Semantics, Values, semantics
from difftest.model.case import Program
from difftest.model.context import Flow, Source
from difftest.model.operands import Register, Scalar
from difftest.model.script import (
    CONDITION,
    TRIPS,
    Call,
    Cast,
    Constant,
    Input,
    Modified,
    Negation,
    Offset,
    Step,
    script_of,
)
from difftest.numerics.layout import Dwords

REVERSIBLE = (Source.NEGATED, Source.NEGATED_F16, Source.NEGATED_F32, Source.SWAPPED)
"""These undo themselves, so the op can still be given the value that was drawn for it."""

_DRAWS = 4
"""How often data is drawn before a program is taken to have no defined result."""


class Evaluation(NamedTuple):
    given: Values
    """What the function is given, by the name of the slot."""
    inputs: Values
    """What the op gets of that."""
    results: Values
    taken: Flags
    """The lanes that take the branches of a flow."""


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
    script, lanes, machine = script_of(program), target.wave, machine_of(target)
    drawn = meaning.draw(rng, machine, program.seed % 2 == 1)
    scalars = _scalars(gfx_op(program.op), target)
    drawn = {name: _uniform(x) if name in scalars else x for name, x in drawn.items()}
    given = {x.value.name: _given(x, drawn[x.register.name]) for x in script.inputs}
    taken = rng.permutation(lanes) < rng.integers(1, lanes)
    if script.flow is not Flow.STRAIGHT:
        condition = taken * np.arange(1, lanes + 1, dtype=np.uint32)
        given |= {CONDITION.name: condition[:, None], TRIPS.name: spread(2, 1, lanes)}

    values = dict(given)
    for step in script.setup:
        values |= _follow(step, values, lanes)
    [call] = (step for step in script.body if isinstance(step, Call))
    inputs = {x.name: values[call.values[x.name].name] for x in call.op.signature().inputs}
    return Evaluation(given, inputs, meaning.apply(inputs, machine), taken)


def _opaque(op: GfxOp, rng: np.random.Generator) -> Semantics:
    def noise(register: Register, lanes: int) -> Dwords:
        size = lanes, words_in(register.type)
        return narrowed(rng.integers(2**32, size=size, dtype=np.uint32), register.type)

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        return {x.name: noise(x, machine.hardware.wave) for x in op.signature().inputs}

    def apply(values: Values, machine: GfxMachine) -> Values:
        # A compiler may count on equal results where the inputs are equal.
        is_uniform = all((value == value[0]).all() for value in values.values())
        scalars = _scalars(op, machine.hardware)
        results = {x.name: noise(x, machine.hardware.wave) for x in op.signature().results}
        return {k: _uniform(x) if is_uniform or k in scalars else x for k, x in results.items()}

    return Semantics(draw, apply)


def _scalars(op: GfxOp, target: GfxTarget) -> set[str]:
    """The values on which the lanes must agree. A truth value takes one bit of an SGPR for each."""
    fields = (x for way in op.instructions(target) for x in way.fields if isinstance(x, Field))
    return {x.register.name for x in fields if x.bank is Bank.SCALAR and x.register.type.bits > 1}


def _uniform(value: Dwords) -> Dwords:
    return np.broadcast_to(value[0], value.shape)


def _given(input: Input, drawn: Dwords) -> Dwords:
    type = input.register.type
    if input.source is Source.UPPER:  # The lower half differs from it in every bit.
        upper = split(drawn, 16)[:, : type.bits // 16]
        return join(np.hstack([upper ^ 0xFFFF, upper]), 16)
    return _changed(drawn, input.source, type) if input.source in REVERSIBLE else drawn


def _follow(step: Step, values: Values, lanes: int) -> Values:
    match step:
        case Constant(value, bits):
            return {value.name: spread(bits, words_in(value.type), lanes)}
        case Negation(value, operand):
            return {value.name: _changed(values[operand.name], Source.NEGATED, value.type)}
        case Modified(value, operand, modifier):
            return {value.name: _changed(values[operand.name], modifier, value.type)}
        case Cast(value, operand):
            return {value.name: values[operand.name]}
        case Offset(value, operand, bytes):
            base = np.ascontiguousarray(values[operand.name])
            size = 4 * base.shape[1]
            return {value.name: (base.view(f"<u{size}") + bytes % 256**size).view(np.uint32)}
    return {}


def _changed(value: Dwords, source: Source | None, type: Scalar) -> Dwords:
    if source is Source.UNIFORM:
        return _uniform(value)
    if source is Source.UPPER:
        return join(split(value, 16)[:, type.bits // 16 :], 16)
    if source is Source.SWAPPED:
        return value << np.uint32(16) | value >> np.uint32(16)
    if source is not Source.NEGATED:
        size = 16 if source in (Source.NEGATED_F16, Source.ABSOLUTE_F16) else 32
    elif not (size := type.float_bits or 0):
        elements = np.ascontiguousarray(value).view(f"<u{max(1, type.bits // type.length // 8)}")
        return narrowed((-elements).view(np.uint32), type)
    sign = spread(signs(size, type.bits), value.shape[1], len(value))
    return value ^ sign if source in REVERSIBLE else value & ~sign


def machine_of(target: GfxTarget) -> GfxMachine:
    return Machine(target, Memory(target.wave))
