"""An op's context as a function of LLVM IR.

Its lines are text, but for three kinds that the compiler and the reference spell in their own ways:
taking an input, calling an op, and keeping a result.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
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
from difftest.model.spelling import NEWEST_LLVM
from difftest.render.modifiers import modifier_lines

CONDITION = Register("condition", I32)
"""Zero in some lanes, and not in others."""
TRIPS = Register("trips", I32)
MARKS = (Register("before", I32), Register("after", I32))
"""The slots that the arms of the branches write to."""


class Input(NamedTuple):
    """A value from outside, chosen so that `register` of op number `call` gets valid data."""

    value: Register
    source: Source | None = None
    call: int = 0
    register: Register | None = None
    offset: int = 0
    """What is added to it before the op gets it."""


class Call(NamedTuple):
    op: Op
    operands: Mapping[str, str]
    """For each of its inputs and results, a name or a constant."""


class Keep(NamedTuple):
    slot: Register
    operand: str


Line = str | Input | Call | Keep


class Frame:
    """Only the spelling of pointers to a cluster's memory depends on the release."""

    def __init__(self, program: Program, llvm: int) -> None:
        self._llvm, self._context = llvm, program.context
        self._literals: dict[str, str] = {}
        self._setup: list[Line] = []
        self._body: list[Line] = []
        self.outputs: list[Register] = []
        results: list[Register] = []
        for call, op in enumerate(program.ops):
            results = self._add(op, call, program.offset, results)
        self.inputs = [line for line in self._setup if isinstance(line, Input)]
        """Those of the ops."""
        values = [x.value for x in self.inputs] + self.outputs
        values += [CONDITION, TRIPS, *MARKS] * program.context.has_branches
        self.slots = {value.name: slot for value, slot in lay_out(values).items()}
        """Where each value lies behind `io`. In a plain program, as in `Signature.slots`."""
        self.values = values
        self.parameters = [x.value for x in self.inputs if x.source is Source.ARGUMENT]
        self.lines = ["entry:", *self._setup, *self._with_flow(), "ret void"]

    def type(self, value: Register) -> str:
        space = value.type.space
        return (space.in_llvm(self._llvm).pointer if space else value.type).llvm

    def _operand(self, value: Register) -> str:
        return self._literals.get(value.name, f"%{value.name}")

    def _typed(self, value: Register) -> str:
        return f"{self.type(value)} {self._operand(value)}"

    def _add(self, op: Op, call: int, offset: int, earlier: list[Register]) -> list[Register]:
        """Returns the op's results."""
        signature, prefix, context = op.signature(), f"op{call}." * bool(call), self._context
        named = named_inputs(signature) if context.sources and not call else {}
        sources = {r: source for name, source in context.sources for r in named.get(name, ())}
        passed_on = self._pass_on(earlier, op, prefix)
        values: dict[str, Register] = {}
        for register in signature.inputs:
            origin, value = sources.get(register), _named(prefix, register)
            if register in passed_on:
                value = passed_on[register]
            elif origin and (bits := origin.bits(register.type)) is not None:
                self._literals[value.name] = _literal(value.type, bits)
            else:
                source = origin if isinstance(origin, Source) else None
                input = Input(value, source, call, register, offset * (register in signature.bases))
                value = self._obtain(input, values)
            values[register.name] = value
        results = [_named(prefix, register) for register in signature.results]
        values |= {r.name: value for r, value in zip(signature.results, results, strict=True)}
        probed = [values[x.name] for x in signature.addresses if x.holds_data and context.probed]
        self._probe(probed, "first", 2 * call + 1)
        self._body.append(Call(op, {name: self._operand(x) for name, x in values.items()}))
        self._probe(probed, "second", 2 * call + 2)
        self.outputs += {Use.FIRST: results[:1], Use.LAST: results[-1:]}.get(context.use, results)
        return results

    def _obtain(self, input: Input, earlier: Mapping[str, Register]) -> Register:
        """Add the lines that give an operand its value, and return that."""
        wanted, source, offset = input.value, input.source, input.offset
        if source is Source.SAME and (
            twins := [x for x in earlier.values() if x.type == wanted.type]
        ):
            return twins[-1]

        type = wanted.type
        if source is Source.BITCAST:
            type = _other_type(type)
        elif source is Source.UPPER:
            type = _doubled(type)
        elif source and source.space:
            type = source.space.pointer
        is_computed = source and (source is Source.NEGATED or source.is_modifier or source.is_shift)
        is_changed = type != wanted.type or is_computed
        ready = Register(f"{wanted.name}.source", type) if is_changed else wanted
        loaded = Register(f"{wanted.name}.base", type) if offset else ready
        self._setup.append(input._replace(value=loaded))
        if offset:
            self._setup.append(
                f"%{ready.name} = getelementptr i8, {self._typed(loaded)}, i64 {offset}"
            )
        if source and source.is_modifier:
            self._setup += modifier_lines(source, wanted, self._typed(ready))
        elif source and source.is_shift:
            self._setup.append(f"%{wanted.name} = {source} {self._typed(ready)}, {type.bits - 8}")
        elif source is Source.NEGATED:
            zero = "zeroinitializer" if type.length > 1 else 0
            verb = f"fneg {type.llvm}" if type.float_bits else f"sub {type.llvm} {zero},"
            self._setup.append(f"%{wanted.name} = {verb} %{ready.name}")
        elif is_changed:
            self._setup.append(self._cast(ready, wanted))
        return wanted

    def _cast(self, operand: Register, value: Register) -> str:
        is_moved = value.type.space and self.type(value) != self.type(operand)
        verb = "addrspacecast" if is_moved else "bitcast"
        return f"%{value.name} = {verb} {self._typed(operand)} to {self.type(value)}"

    def _pass_on(self, results: list[Register], op: Op, prefix: str) -> dict[Register, Register]:
        """Give the results of the op before to the first of this op's fragments that fit."""
        vectors = (operand for operand in op.signature().operands if isinstance(operand, Vector))
        registers = [r for vector in vectors for r in vector.registers if not r.is_result]
        passed = {}
        for register, result in zip(registers, results, strict=False):
            if register.type == result.type:
                passed[register] = result
            elif register.type.bits == result.type.bits:
                passed[register] = _named(prefix, register)
                self._body.append(self._cast(result, passed[register]))
        return passed

    def _probe(self, pointers: list[Register], label: str, byte: int) -> None:
        """If an intrinsic wrongly claims not to read or write, one of these is misplaced."""
        for pointer in pointers:
            self.outputs.append(seen := Register(f"{pointer.name}.{label}", I8))
            self._body.append(f"%{seen.name} = load i8, {self._typed(pointer)}")
            if pointer.type.space is not Space.CONST:
                self._body.append(f"store i8 {byte}, {self._typed(pointer)}")

    def _with_flow(self) -> list[Line]:
        body, stores = self._body, [Keep(x, self._typed(x)) for x in self.outputs]
        first, second = ([Keep(mark, "i32 1")] for mark in MARKS)
        start: list[Line] = [Input(CONDITION), "%taken = icmp ne i32 %condition, 0"]
        match self._context.flow:
            case Flow.ONE_ARM:
                return [*start, *body, *_if("use", first + stores)]
            case Flow.BETWEEN:
                return [*start, *_if("early", first), *body, *stores, *_if("late", second)]
            case Flow.LOOP:
                start += [Input(TRIPS), "br label %loop", "loop:"]
                start.append("%trip = phi i32 [0, %entry], [%next, %mark.end]")
                end = ["%next = add i32 %trip, 1", "%again = icmp ult i32 %next, %trips"]
                end += ["br i1 %again, label %loop, label %done", "done:"]
                return [*start, *body, *stores, *_if("mark", first), *end]
        return [*body, *stores]


@lru_cache(maxsize=1024)
def frame_of(program: Program, llvm: int = NEWEST_LLVM) -> Frame:
    return Frame(program, llvm)


def _named(prefix: str, register: Register) -> Register:
    return Register(prefix + register.name, register.type)


def _other_type(type: Scalar) -> Scalar:
    integer, number = (I64, DOUBLE) if type.bits == 64 else (I32, FLOAT)
    return integer if type.float_bits else number


def _doubled(type: Scalar) -> Scalar:
    """Only IR has contexts, so it needs no other name."""
    return Scalar(2 * type.bits, f"<{2 * type.length} x {type.element}>", mlir="")


def _if(label: str, lines: list[Keep]) -> list[Line]:
    head = [f"br i1 %taken, label %{label}, label %{label}.end", f"{label}:"]
    return [*head, *lines, f"br label %{label}.end", f"{label}.end:"]


def _literal(type: Scalar, bits: int) -> str:
    if type.space:
        return "null"
    if type.opencl and (type.float_bits or type.length > 1):
        return f"bitcast (i{type.bits} {bits} to {type.llvm})"
    if type.float_bits == 16:
        element, mark = type.element, "R" if type.element == "bfloat" else "H"
        low, high = (f"0x{mark}{half:04X}" for half in (bits & 0xFFFF, bits >> 16))
        return low if type.bits == 16 else f"<{element} {low}, {element} {high}>"
    if type.float_bits == 32:  # LLVM writes a float as the double of the same value.
        [bits] = struct.unpack(
            "<Q", struct.pack("<d", *struct.unpack("<f", bits.to_bytes(4, "little")))
        )
    return f"0x{bits:016X}" if type.float_bits else str(bits - (bits >> type.bits - 1 << type.bits))
