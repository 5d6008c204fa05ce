"""A program, step by step. The renderer writes the steps as IR, and the reference follows them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from difftest.model.case import Program
from difftest.model.context import Flow, Source, Use, named_inputs
from difftest.model.op import Op
from difftest.model.operands import (
    DOUBLE,
    FLOAT,
    I8,
    I32,
    I64,
    Register,
    Scalar,
    Space,
    Vector,
    lay_out,
)

CONDITION = Register("condition", I32)
"""Zero in some lanes, and not in others."""
TRIPS = Register("trips", I32)
MARKS = (Register("before", I32), Register("after", I32))
"""The slots that the arms of the branches write to."""


class Input(NamedTuple):
    """A value from outside, chosen so that `register` of op number `call` gets valid data."""

    value: Register
    source: Source | None
    call: int
    register: Register


class Constant(NamedTuple):
    value: Register
    bits: int


class Negation(NamedTuple):
    value: Register
    operand: Register


class Modified(NamedTuple):
    value: Register
    operand: Register
    modifier: Source


class Cast(NamedTuple):
    """To another type of the same width, or to another state space."""

    value: Register
    operand: Register


class Offset(NamedTuple):
    value: Register
    operand: Register
    bytes: int


class Call(NamedTuple):
    op: Op
    values: Mapping[str, Register]
    """For each of its inputs and results."""


class ByteLoad(NamedTuple):
    value: Register
    pointer: Register


class ByteStore(NamedTuple):
    pointer: Register
    byte: int


Step = Input | Constant | Negation | Modified | Cast | Offset | Call | ByteLoad | ByteStore


@dataclass
class Script:
    """`setup` runs once. The flow goes around `body`, and then `outputs` go to their slots."""

    flow: Flow
    setup: list[Step] = field(default_factory=list)
    body: list[Step] = field(default_factory=list)
    outputs: list[Register] = field(default_factory=list)

    @property
    def inputs(self) -> list[Input]:
        return [step for step in self.setup if isinstance(step, Input)]

    @property
    def parameters(self) -> list[Register]:
        return [step.value for step in self.inputs if step.source is Source.ARGUMENT]

    @property
    def slots(self) -> dict[str, int]:
        """Where each value lies behind `io`. In a plain program, as in `Signature.slots`."""
        values = [step.value for step in self.inputs] + self.outputs
        values += [] if self.flow is Flow.STRAIGHT else [CONDITION, TRIPS, *MARKS]
        return {value.name: slot for value, slot in lay_out(values).items()}


@lru_cache(maxsize=1024)
def script_of(program: Program) -> Script:
    context = program.context
    script = Script(context.flow)
    sources = {
        r: source
        for name, source in context.sources
        for r in named_inputs(program.op.signature())[name]
    }
    results: list[Register] = []
    for call, op in enumerate(program.ops):
        signature, prefix = op.signature(), f"op{call}." * bool(call)
        passed_on = _pass_on(script, results, op, prefix)
        values: dict[str, Register] = {}
        for register in signature.inputs:
            offset = program.offset if register in signature.bases else 0
            origin, value = None if call else sources.get(register), _named(prefix, register)
            if register in passed_on:
                value = passed_on[register]
            elif origin and (bits := origin.bits(register.type)) is not None:
                script.setup.append(Constant(value, bits))
            else:
                source = origin if isinstance(origin, Source) else None
                value = _obtain(script, Input(value, source, call, register), offset, values)
            values[register.name] = value
        results = [_named(prefix, register) for register in signature.results]
        values |= {r.name: value for r, value in zip(signature.results, results, strict=True)}
        probed = [values[x.name] for x in signature.addresses if x.holds_data and context.probed]
        _probe(script, probed, "first", 2 * call + 1)
        script.body.append(Call(op, values))
        _probe(script, probed, "second", 2 * call + 2)
        script.outputs += {Use.FIRST: results[:1], Use.LAST: results[-1:]}.get(context.use, results)
    return script


def _named(prefix: str, register: Register) -> Register:
    return Register(prefix + register.name, register.type)


def _obtain(script: Script, input: Input, offset: int, earlier: Mapping[str, Register]) -> Register:
    """Add the steps that give an operand its value, and return that."""
    wanted, source = input.value, input.source
    if source is Source.SAME and (twins := [x for x in earlier.values() if x.type == wanted.type]):
        return twins[-1]

    type = wanted.type
    if source is Source.BITCAST:
        type = _other_type(type)
    elif source is Source.UPPER:
        type = _doubled(type)
    elif source and source.space:
        type = source.space.pointer
    modifier = source if source and source.is_modifier else None
    is_changed = type != wanted.type or source is Source.NEGATED or modifier
    ready = Register(f"{wanted.name}.source", type) if is_changed else wanted
    loaded = Register(f"{wanted.name}.base", type) if offset else ready
    script.setup.append(input._replace(value=loaded))
    if offset:
        script.setup.append(Offset(ready, loaded, offset))
    if modifier:
        script.setup.append(Modified(wanted, ready, modifier))
    elif is_changed:
        script.setup.append((Negation if source is Source.NEGATED else Cast)(wanted, ready))
    return wanted


def _other_type(type: Scalar) -> Scalar:
    integer, number = (I64, DOUBLE) if type.bits == 64 else (I32, FLOAT)
    return integer if type.float_bits else number


def _doubled(type: Scalar) -> Scalar:
    """Only IR has contexts, so it needs no other name."""
    return Scalar(2 * type.bits, f"<{2 * type.length} x {type.element}>", mlir="")


def _pass_on(
    script: Script, results: list[Register], op: Op, prefix: str
) -> dict[Register, Register]:
    """Give the results of the op before to the first of this op's fragments that fit."""
    vectors = (operand for operand in op.signature().operands if isinstance(operand, Vector))
    registers = [r for vector in vectors for r in vector.registers if not r.is_result]
    passed = {}
    for register, result in zip(registers, results, strict=False):
        if register.type == result.type:
            passed[register] = result
        elif register.type.bits == result.type.bits:
            passed[register] = _named(prefix, register)
            script.body.append(Cast(passed[register], result))
    return passed


def _probe(script: Script, pointers: list[Register], label: str, byte: int) -> None:
    """If an intrinsic wrongly claims not to read or write, one of these accesses is misplaced."""
    for pointer in pointers:
        seen = Register(f"{pointer.name}.{label}", I8)
        script.body.append(ByteLoad(seen, pointer))
        script.outputs.append(seen)
        if pointer.type.space is not Space.CONST:
            script.body.append(ByteStore(pointer, byte))
