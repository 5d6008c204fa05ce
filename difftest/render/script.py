"""A program with a context as an LLVM IR function."""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from difftest.model.case import Program
from difftest.model.context import Flow, Source
from difftest.model.operands import Register, Scalar
from difftest.model.route import Language
from difftest.model.script import (
    CONDITION,
    MARKS,
    TRIPS,
    ByteLoad,
    ByteStore,
    Call,
    Cast,
    Constant,
    Input,
    Modified,
    Negation,
    Offset,
    Script,
    Step,
    script_of,
)
from difftest.model.spelling import Snippet
from difftest.model.subjects import arguments, intrinsic, results, spelling
from difftest.render.calls import IO, call_lines
from difftest.render.modifiers import modifier_lines


def function(program: Program, name: str, llvm: int, checks: Sequence[str]) -> str:
    script = script_of(program)
    writer = _Writer(script, llvm)
    parameters = "".join(f", {writer.typed(value)}" for value in script.parameters)
    lines = [line if line.endswith(":") else f"  {line}" for line in writer.lines()]
    head = f"define void @{name}({IO} %io{parameters}) convergent {{"
    return "\n".join([head, *(f"; {check}" for check in checks), *lines, "}"])


class _Writer:
    def __init__(self, script: Script, llvm: int) -> None:
        self.script = script
        self.llvm = llvm
        self.slots = script.slots
        self.calls = count()
        constants = (step for step in script.setup if isinstance(step, Constant))
        self.literals = {value.name: _literal(value.type, bits) for value, bits in constants}

    def lines(self) -> Iterator[str]:
        script = self.script
        yield "entry:"
        yield from (line for step in script.setup for line in self._step(step))
        body = [line for step in script.body for line in self._step(step)]
        stores = [line for x in script.outputs for line in self._store(x, self.typed(x))]
        if script.flow is not Flow.STRAIGHT:
            yield from self._load(CONDITION)
            yield "%taken = icmp ne i32 %condition, 0"
        first, second = (self._store(mark, "i32 1") for mark in MARKS)
        match script.flow:
            case Flow.STRAIGHT:
                yield from body + stores
            case Flow.ONE_ARM:
                yield from body + _if("use", first + stores)
            case Flow.BETWEEN:
                yield from _if("early", first) + body + stores + _if("late", second)
            case Flow.LOOP:
                yield from self._load(TRIPS)
                yield from [
                    "br label %loop",
                    "loop:",
                    "%trip = phi i32 [0, %entry], [%next, %mark.end]",
                ]
                yield from body + stores + _if("mark", first)
                yield from ["%next = add i32 %trip, 1", "%again = icmp ult i32 %next, %trips"]
                yield from ["br i1 %again, label %loop, label %done", "done:"]
        yield "ret void"

    def operand(self, value: Register) -> str:
        return self.literals.get(value.name, f"%{value.name}")

    def type(self, value: Register) -> str:
        space = value.type.space
        return (space.in_llvm(self.llvm).pointer if space else value.type).llvm

    def typed(self, value: Register) -> str:
        return f"{self.type(value)} {self.operand(value)}"

    def _step(self, step: Step) -> Sequence[str]:
        match step:
            case Input(value, source) if source is not Source.ARGUMENT:
                return self._load(value, is_volatile=source is not Source.LOAD)
            case Negation(value, operand):
                verb = "fneg {0} {1}" if value.type.float_bits else "sub {0} {2}, {1}"
                zero = "zeroinitializer" if value.type.length > 1 else 0
                return [
                    f"%{value.name} = {verb.format(value.type.llvm, self.operand(operand), zero)}"
                ]
            case Modified(value, operand, modifier):
                return modifier_lines(modifier, value, self.typed(operand))
            case Cast(value, operand):
                is_moved = value.type.space and self.type(value) != self.type(operand)
                verb = "addrspacecast" if is_moved else "bitcast"
                return [f"%{value.name} = {verb} {self.typed(operand)} to {self.type(value)}"]
            case Offset(value, operand, bytes):
                return [f"%{value.name} = getelementptr i8, {self.typed(operand)}, i64 {bytes}"]
            case ByteLoad(value, pointer):
                return [f"%{value.name} = load i8, {self.typed(pointer)}"]
            case ByteStore(pointer, byte):
                return [f"store i8 {byte}, {self.typed(pointer)}"]
            case Call():
                return self._call(step)
        return []

    def _call(self, step: Call) -> list[str]:
        """The op's own lines, with the script's values in place of its registers."""
        op, values = step
        if isinstance(snippet := spelling(op, Language.LLVM, self.llvm), Snippet):
            lines: Sequence[str] = snippet.lines
        else:
            called = intrinsic(op, self.llvm)
            lines = call_lines(called.mangled, arguments(op, called), results(op, called))
        names = {name: self.operand(value) for name, value in values.items()}
        for register in op.signature().results[:1]:
            names["result"] = f"{names[register.name]}.all"
        prefix = f"op{call}." if (call := next(self.calls)) else ""
        return [_rename(line, names, prefix) for line in lines]

    def _load(self, value: Register, *, is_volatile: bool = True) -> list[str]:
        setup, slot = self._slot(value)
        return [
            setup,
            f"%{value.name} = load{' volatile' * is_volatile} {self.type(value)}, {slot}",
        ]

    def _store(self, place: Register, value: str) -> list[str]:
        if place.name not in self.slots:
            return []
        setup, slot = self._slot(place)
        return [setup, f"store volatile {value}, {slot}"]

    def _slot(self, value: Register) -> tuple[str, str]:
        setup = f"%{value.name}.slot = getelementptr i8, {IO} %io, i64 {self.slots[value.name]}"
        return setup, f"{IO} %{value.name}.slot, align {value.type.size}"


def _if(label: str, lines: list[str]) -> list[str]:
    head = [f"br i1 %taken, label %{label}, label %{label}.end", f"{label}:"]
    return [*head, *lines, f"br label %{label}.end", f"{label}.end:"]


def _rename(line: str, names: Mapping[str, str], prefix: str) -> str:
    """Values without a new name are temporaries. The prefix parts them from another op's."""
    return re.sub(r"%([\w.]+)", lambda match: names.get(match[1], f"%{prefix}{match[1]}"), line)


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
