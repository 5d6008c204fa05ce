"""What an op in its context must do. The reference runs the context, and the family the op."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.ir.encoding import pack, unpack
from difftest.ir.families import loosened
from difftest.ir.heap import Heap
from difftest.ir.meanings.casts import with_origins
from difftest.ir.module import Module
from difftest.ir.objects import Objects
from difftest.ir.operations import Operation, Step, World
from difftest.ir.platform import Platform
from difftest.ir.reference import Reference
from difftest.ir.symbols import Symbols
from difftest.ir.syntax import Instruction
from difftest.ir.threads import Threads
from difftest.ir.types import Leaf, Pointer, Struct, element_of
from difftest.ir.values import Datum, Value, allows, blur, either
from difftest.machine.errors import UndefinedError
from difftest.machine.executor import OpRun
from difftest.machine.launch import STEP_LIMIT, Shape
from difftest.machine.memory import Memory
from difftest.machine.semantics import Machine, Semantics, Tolerances, Values
from difftest.model.case import Program
from difftest.model.op import Op
from difftest.model.spelling import NEWEST_LLVM
from difftest.model.subjects import arguments as arguments_of
from difftest.model.subjects import intrinsic
from difftest.model.subjects import results as results_of
from difftest.model.target import Backend, Target
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Bytes
from difftest.render.calls import argument, call_lines, return_type
from difftest.render.frame import Call, Frame, Input, Keep, frame_of


class Kept(NamedTuple):
    register: NDArray[Any]
    lanes: Flags
    """Those that store it."""
    leeway: tuple[Value, Leaf] | None = None
    """If the ISA does not fix all of its bits, what it may be."""

    @np.errstate(all="ignore")
    def nearest(self, expected: Bytes, actual: Bytes) -> Bytes:
        """`expected`, but with each element of `actual` that is allowed. Both are [lane, byte]."""
        if not self.leeway:
            return expected
        value, type = self.leeway
        bits = unpack(actual, type)
        is_allowed = allows(value, type, Value(bits)) & self.lanes
        return pack(np.where(is_allowed, bits, unpack(expected, type)), type)


class Expectation(NamedTuple):
    runs: list[OpRun]
    kept: dict[str, Kept]
    """By the name of the slot."""


def _lines(frame: Frame, calls: list[Call]) -> Iterator[str]:
    """Inputs are parameters. An op and the keeping of a value call functions with no body."""
    for line in frame.lines:
        match line:
            case Keep(slot, operand):
                yield f"call void @keep({operand}, i32 {frame.values.index(slot)})"
            case Call(op, operands):
                inputs, results = op.signature().inputs, op.signature().results
                type = f"{{ {', '.join(x.type.llvm for x in results)} }}"
                passed = [
                    f"i32 {calls.index(line)}",
                    *(f"{x.type.llvm} {operands[x.name]}" for x in inputs),
                ]
                yield f"%call.{calls.index(line)} = call {type} @op({', '.join(passed)})"
                for i, x in enumerate(results):
                    yield f"{operands[x.name]} = extractvalue {type} %call.{calls.index(line)}, {i}"
            case str():
                yield line


def _based(step: Step, pointer: Value, type: Pointer, offset: int) -> Value:
    """A pointer is based on the object that it reaches once the offset is added."""
    moved = Value(pointer.bits + np.uint64(offset % 2**64))
    return Value(pointer.bits, origin=with_origins(step, moved, type).origin)


_module = lru_cache(maxsize=512)(Module)


def _sealed(
    text: str, target: Target, memory: Memory, stand_ins: Mapping[str, Operation]
) -> Reference:
    """For one warp that runs the function `@f` on the allocations of `memory`."""
    platform, lanes = Platform.of(Backend.of(target)), target.lanes
    module = _module(f'target datalayout = "{platform.pointers}"\n{text}')
    threads, objects = Threads(Shape.of(1, lanes), np.ones(lanes, bool)), Objects(lanes)
    for extent in memory.extents:
        objects.add(extent.start, len(extent), 0)
    heap, entry = Heap(memory, objects, threads, is_sealed=True), module.function("@f").signature
    world = World(module, platform, target, NEWEST_LLVM, entry, threads, heap, None)
    return Reference(world, Symbols(Memory(), objects, platform), STEP_LIMIT, stand_ins=stand_ins)


def _values(
    platform: type[Platform], registers: Sequence[NDArray[Any]], types: Sequence[Any]
) -> list[Value]:
    pairs = zip(registers, types, strict=True)
    return [Value(unpack(platform.from_register(x), type)) for x, type in pairs]


def _run(reference: Reference, arguments: Sequence[Datum]) -> Datum:
    result = reference.call(reference.world.module.function("@f"), arguments)
    for reason in reference.threads.dropped:
        raise UndefinedError(reason.text)
    return result


@np.errstate(all="ignore")
def expect(
    program: Program,
    target: Target,
    given: Values,
    machine: Machine[Any],
    meaning_of: Callable[[Op], Semantics],
) -> Expectation:
    """`given` has a register for each input. The machine's memory is changed in place.

    Raises `UndefinedError` if there is no defined result.
    """
    frame, platform = frame_of(program), Platform.of(Backend.of(target))
    inputs = [line.value for line in frame.lines if isinstance(line, Input)]
    calls = [line for line in frame.lines if isinstance(line, Call)]
    head = f"define void @f({', '.join(f'{x.type.llvm} %{x.name}' for x in inputs)}) {{"
    found = Expectation([], {})

    def register(value: Value, type: Any) -> NDArray[Any]:
        if value.poison is not None:
            raise UndefinedError("a pointer is cast to a space that it does not point into")
        return platform.to_register(pack(value.bits, type))

    leeways: dict[str, tuple[Value, Leaf]] = {}

    def call_op(step: Step, number: Value, *operands: Value) -> Datum:
        (op, names), before = calls[int(number.bits[0])], machine.copy()
        passed = zip(op.signature().inputs, operands, step.types[1:], strict=True)
        registers = {x.name: register(value, type) for x, value, type in passed}
        results = (meaning := meaning_of(op)).apply(registers, machine)
        found.runs.append(OpRun(op, registers, results, before, machine.copy()))
        assert isinstance(step.type, Struct)
        returned = _values(
            platform, [results[x.name] for x in op.signature().results], step.type.fields
        )
        tolerances = meaning.tolerances(registers, results, machine)
        if (is_open := meaning.open_in(registers, machine, {}, target.lanes)).all():
            raise UndefinedError("the result is open in every lane")
        for x, value, type in zip(op.signature().results, returned, step.type.fields, strict=True):
            assert isinstance(type, Leaf)
            tolerance, any_nan = tolerances.get(x.name), meaning.has_open_nans
            loose = loosened(value.bits, type, meaning, tolerance, any_nan=any_nan)
            loose = blur(loose, is_open, element_of(type).bits)
            if loose.open is not None:
                leeways[names[x.name]] = loose, type
        return (*returned,)

    def keep(step: Step, value: Value, number: Value) -> Datum:
        name = frame.values[int(number.bits[0])].name
        leeway = leeways.get(f"%{name}")
        found.kept[name] = Kept(register(value, step.types[0]), threads.active, leeway)
        return ()

    text = "\n".join([head, *_lines(frame, calls), "}"])
    reference = _sealed(text, target, machine.memory, {"@op": call_op, "@keep": keep})
    function, threads = reference.world.module.function("@f"), reference.threads
    types = [x.type for x in function.signature.parameters]
    arguments = _values(platform, [given[x.name] for x in inputs], types)
    if program.context.probed:
        step = reference.step(Instruction("call"))
        given_as = zip(arguments, types, frame.inputs, strict=True)
        arguments = [
            _based(step, x, type, input.offset) if isinstance(type, Pointer) else x
            for x, type, input in given_as
        ]
    _run(reference, arguments)
    return found


@np.errstate(all="ignore")
def call_in_ir(op: Op, values: Values, target: Target, memory: Memory) -> tuple[Values, Tolerances]:
    """For an op whose intrinsic has a meaning of its own in IR: what a call of it gives.

    The memory is changed in place.
    """
    signature, platform = op.signature(), Platform.of(op.backend)
    called, returned = intrinsic(op, NEWEST_LLVM), signature.results
    head = f"define {return_type(returned)} @f({', '.join(map(argument, signature.inputs))}) {{"
    lines = call_lines(called.name, arguments_of(op, called), results_of(op, called))
    end = f"ret {argument(returned[0]) if returned else 'void'}"
    reference = _sealed("\n".join([head, *lines, end, "}"]), target, memory, {})
    own = reference.world.entry
    registers = [values[x.name] for x in signature.inputs]
    types, step = [x.type for x in own.parameters], reference.step(Instruction("call"))
    arguments = [
        _based(step, x, type, 0)
        if isinstance(type, Pointer) and type.space in platform.spaces
        else x
        for x, type in zip(_values(platform, registers, types), types, strict=True)
    ]
    result = _run(reference, arguments)
    if not isinstance(result, Value):
        return {}, {}
    name, unknown = returned[0].name, either(result.poison, result.is_open)
    slack = {} if unknown is None else {name: np.where(unknown.T, np.inf, 0)}
    assert isinstance(own.result, Leaf)
    return {name: platform.to_register(pack(result.bits, own.result))}, slack
