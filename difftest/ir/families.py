"""A call of a modelled intrinsic means what its family says."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.ir.encoding import pack, unpack
from difftest.ir.heap import Heap
from difftest.ir.objects import BUFFER_RANGES, CONSTANT
from difftest.ir.operations import Operation, Step, World
from difftest.ir.syntax import Instruction, Literal
from difftest.ir.threads import Reason
from difftest.ir.types import Leaf, Pointer, Real, Struct, element_of
from difftest.ir.values import Datum, Value, all_bits, blur, build, either, if_any, spoil
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.memory import READ, WRITE, Memory, generic
from difftest.machine.semantics import Machine, Semantics, Tolerances, Values, semantics
from difftest.model.adapters import Adapter, Recast
from difftest.model.catalog import ops_called
from difftest.model.op import Op
from difftest.model.operands import Immediate, Register, Scalar, Space
from difftest.model.spelling import Intrinsic
from difftest.model.subjects import arguments, results
from difftest.model.target import Backend
from difftest.numerics.formats import Floats
from difftest.numerics.integers import Bits, Flags
from difftest.numerics.layout import Bytes, Ints, Words

Registers = dict[str, Bytes]
"""By their names in the op's signature, as [lane, byte]."""


def operation_of(call: Instruction, world: World) -> Operation:
    name = call.callee[1:] or call.opcode
    is_own = name.startswith(world.platform.backend.intrinsic_prefix)
    for sample, called in ops_called(name, world.llvm) if is_own else ():
        is_named = re.fullmatch(rf"{re.escape(called.name)}(\.(v\d+)?(b?f|i|p)\d+)*", name)
        if not is_named or not _fits(sample, called, call):
            continue
        op = _with_immediates(sample, called, call)
        if not op.violations() and (meaning := semantics(op)):
            return partial(_call_in_each_warp if meaning.open_lanes else _call, op, called, meaning)
    raise UnsupportedError(f"a meaning for {name}")


@cache
def meaning_of(name: str, backend: Backend, llvm: int) -> Semantics | None:
    """That of one of the ops that an intrinsic spells. They are alike in how they use lanes."""
    called = ops_called(name, llvm) if name.startswith(backend.intrinsic_prefix) else []
    longest_first = sorted(called, key=lambda pair: -len(pair[1].name))
    return next(filter(None, (semantics(op) for op, _ in longest_first)), None)


def loosened(
    bits: Bits, type: Leaf, meaning: Semantics, tolerance: Floats | None, *, any_nan: bool
) -> Value:
    """A result of `meaning.apply`, with what the ISA leaves open of it."""
    element, slack = element_of(type), np.zeros(bits.shape)
    if tolerance is not None:
        rows = tolerance.reshape(len(tolerance), -1).T
        slack = slack + (rows if bits.ndim > 1 else rows[0])
    open = all_bits(slack != 0, element.bits)
    if meaning.undefined:
        words = np.full((bits.shape[-1], type.bits), meaning.undefined, "<u4")
        undefined = unpack(words.view(np.uint8), type)
        open, slack = undefined | (0 if open is None else open), np.where(undefined, np.inf, slack)
    if not isinstance(element, Real):
        return Value(bits, open=open)
    if any_nan and (is_nan := element.format.is_nan(bits)).any():
        payload = is_nan * np.uint64(element.format.sign | element.format.fraction)
        open = payload if open is None else open | payload
    return Value(bits) if open is None else Value(bits, open=open, slack=slack)


def _fits(op: Op, called: Intrinsic, call: Instruction) -> bool:
    passed, operands = arguments(op, called), call.operands[1:]
    types = call.type.fields if isinstance(call.type, Struct) else (call.type,)
    if len(passed) != len(operands) or [x.type.llvm for x in results(op, called)] != [
        *map(str, types)
    ]:
        return False
    return all(
        isinstance(operand, Literal)
        and (own.name in op.sampled_axes or operand.bits == own.value % 2**own.type.bits)
        if isinstance(own, Immediate)
        else own.type.llvm == str(operand.type)
        for own, operand in zip(passed, operands, strict=True)
    )


def _with_immediates(op: Op, called: Intrinsic, call: Instruction) -> Op:
    found = {}
    for own, given in zip(arguments(op, called), call.operands[1:], strict=True):
        if isinstance(own, Immediate) and isinstance(given, Literal):
            is_negative = given.bits - 2**own.type.bits in own.allowed
            found[own.name] = given.bits - is_negative * 2**own.type.bits
    return replace(op, **{name: found[name] for name in op.sampled_axes if name in found})


def _resized(data: Bytes, type: Scalar) -> Bytes:
    size = -(-type.bits // 8)
    return np.pad(data, ((0, 0), (0, size)))[:, :size]


def _unwrap(own: Register | Adapter, data: Bytes) -> Iterator[tuple[str, Bytes]]:
    members = (own,) if isinstance(own, Register) else own.members
    for member, part in zip(members, np.split(data, len(members), axis=1), strict=True):
        yield member.name, _resized(part, member.type)


def _wrap(own: Register | Adapter, registers: Registers) -> Bytes:
    members = (own,) if isinstance(own, Register) else own.members
    return _resized(np.hstack([_resized(registers[x.name], x.type) for x in members]), own.type)


def _lanes_of(flags: Flags | None) -> Flags | None:
    return None if flags is None else np.asarray(np.atleast_2d(flags).any(axis=0))


def _is_astray(step: Step, index: int, pointer: Value) -> Flags | None:
    """Beyond its object, a pointer may lie in any address space."""
    if pointer.origin is None or not isinstance(step.types[index], Pointer):
        return None
    addresses = generic(step.space(index), pointer.bits)
    return if_any((pointer.origin != 0) & ~step.heap.objects.holds(pointer.origin, addresses, 0))


def _call(op: Op, called: Intrinsic, meaning: Semantics, step: Step, *operands: Value) -> Datum:
    threads, world, signature = step.threads, step.world, op.signature()
    is_one_warp = threads.shape.threads == world.target.lanes and threads.shape.blocks == 1
    is_by_thread = meaning.is_per_thread and threads.shape.blocks == 1
    if not (is_one_warp or is_by_thread or meaning.is_lanewise):
        raise UnsupportedError(f"a way to run {called.name} in less than a whole warp")
    is_poison = either(*(_lanes_of(x.poison) for x in operands))
    # An address counts as known, wherever its object lies.
    is_open = either(*(_lanes_of(x.is_open) for x in operands if x.origin is None))
    if not signature.addresses:
        is_open = either(is_open, *(_is_astray(step, i, x) for i, x in enumerate(operands)))
    if meaning.is_warp_wide or signature.addresses or not signature.results:
        threads.are_coupled = True
        if not is_by_thread:
            threads.require_whole_blocks(called.name)
        if (is_unknown := either(is_poison, is_open)) is not None:
            reason = Reason(f"an operand of {called.name} is poison or open", False)
            threads.drop_blocks(is_unknown & threads.active, reason)
    inputs: Registers = {}
    for own, value, type in zip(arguments(op, called), operands, step.types, strict=True):
        if not isinstance(own, Immediate):
            inputs.update(_unwrap(own, pack(value.bits, type)))  # type: ignore[arg-type]
    outputs: Registers | None = None
    try:
        if threads.active.any():
            outputs, tolerances = _perform(op, called, meaning, inputs, step)
    except UndefinedError as error:
        threads.drop_blocks(threads.active, str(error))
    returned = iter(results(op, called))

    def leaf(type: Leaf) -> Value:
        if outputs is None:
            return step.constant(type, 0)
        own = next(returned)
        name = own.register.name if isinstance(own, Recast) else own.name
        tolerance = _heeded(tolerances.get(name), called, world)
        bits = unpack(_wrap(own, outputs), type)
        value = loosened(bits, type, meaning, tolerance, any_nan=True)
        return spoil(blur(value, is_open, element_of(type).bits), is_poison)

    return build(step.type, leaf)


def _call_in_each_warp(
    op: Op, called: Intrinsic, meaning: Semantics, step: Step, *operands: Value
) -> Datum:
    """What is open in a lane is taken for poison, since a pass may have put that in its place."""
    threads, platform, target = step.threads, step.world.platform, step.world.target
    threads.are_coupled = True
    blocks, used, lanes = threads.shape.blocks, threads.shape.lanes, target.lanes

    def by_warp(array: NDArray[Any]) -> NDArray[Any]:
        """As [warp, lane, ...]. The lanes that hold no thread are inactive."""
        padded = np.zeros((blocks, lanes, *array.shape[1:]), array.dtype)
        padded[:, :used] = array.reshape(blocks, used, *array.shape[1:])
        return padded

    inputs: Values = {}
    unknown: dict[str, Flags] = {}
    for own, value, type in zip(arguments(op, called), operands, step.types, strict=True):
        if not isinstance(own, Immediate):
            flags = _lanes_of(either(value.poison, value.is_open))
            for name, data in _unwrap(own, pack(value.bits, type)):  # type: ignore[arg-type]
                inputs[name] = by_warp(platform.to_register(data))
                unknown |= {} if flags is None else {name: by_warp(flags)}
    wanted, active = op.signature().results, by_warp(threads.active)
    outputs = {x.name: np.zeros((blocks, lanes, x.type.size), np.uint8) for x in wanted}
    is_open, hardware = np.zeros((blocks, lanes), bool), platform.hardware(target)
    for warp in np.flatnonzero(active.any(axis=1)):
        machine = Machine(hardware, step.heap.memory, active[warp], bool(step.modes.flushed))
        values, doubts = ({k: x[warp] for k, x in own.items()} for own in (inputs, unknown))
        try:
            is_open[warp] = meaning.open_in(values, machine, doubts, lanes)
            found = meaning.apply(values, machine)
        except UndefinedError as error:
            threads.drop_blocks(threads.shape.block == warp, str(error))
            continue
        for x in wanted:
            data = platform.from_register(found[x.name])[:, : x.type.size]
            outputs[x.name][warp, :, : data.shape[1]] = data
    registers = {name: x[:, :used].reshape(threads.count, -1) for name, x in outputs.items()}
    returned = iter(results(op, called))

    def leaf(type: Leaf) -> Value:
        bits = unpack(_wrap(next(returned), registers), type)
        value = loosened(bits, type, meaning, None, any_nan=True)
        return spoil(value, is_open[:, :used].ravel())

    return build(step.type, leaf)


def _heeded(tolerance: Floats | None, called: Intrinsic, world: World) -> Floats | None:
    """An error that is carried through a function soon leaves its result open. So a first run
    takes an approximation to be correctly rounded, as the interpreters do."""
    if (tolerance := if_any(tolerance)) is None or world.is_lenient:
        return tolerance
    world.approximations.add(called.name)
    return np.where(np.isinf(tolerance), tolerance, 0)


def _perform(
    op: Op, called: Intrinsic, meaning: Semantics, inputs: Registers, step: Step
) -> tuple[Registers, Tolerances]:
    world, signature = step.world, op.signature()
    platform = world.platform
    missing = [x.name for x in signature.inputs if x.name not in inputs]
    if missing:
        raise UnsupportedError(f"the operand {missing[0]} of {op}")
    rows = step.threads.active if meaning.is_per_thread else slice(None)
    values = {x.name: platform.to_register(inputs[x.name][rows]) for x in signature.inputs}
    written = zip(arguments(op, called), step.instruction.operands[1:], strict=True)
    literals = {own.name for own, x in written if isinstance(x, Literal)}
    if meaning.is_ambiguous(values) and not literals >= {*meaning.constants}:
        raise UndefinedError("an intrinsic's result depends on what the compiler knows")
    machine = Machine(
        platform.hardware(world.target),
        Tracked(step.heap),
        may_flush=bool(step.modes.flushed),
        clamps_overflow=world.clamps_overflow,
        warp=step.threads.shape.warp(world.target.lanes),
    )
    found = meaning.apply(values, machine)
    registers: Registers = {}
    for x in signature.results:
        data = platform.from_register(found[x.name])
        registers[x.name] = np.zeros((step.threads.count, data.shape[1]), np.uint8)
        registers[x.name][rows] = data
    return registers, meaning.tolerances(values, found, machine)


class Tracked(Memory):
    """The heap, as a family's `Semantics` and inline assembly see memory."""

    def __init__(self, heap: Heap) -> None:
        vars(self).update(vars(heap.memory))  # The same pages.
        self._heap = heap
        if not self.sync.seat:
            self._provide_all()

    def _provide_all(self) -> None:
        """Outside a launch, memory has only the rights that emitted code is to have."""
        heap, self._provided = self._heap, {**self._provided}
        starts = np.array([*self._provided], np.uint64)
        for start in starts[~heap.objects.has(heap.objects.find(starts), CONSTANT)].tolist():
            self._provided[start] = self._provided[start][0], READ | WRITE
        for buffers in BUFFER_RANGES * (not heap.is_sealed):
            self.provide(buffers.start, len(buffers))

    def locate(
        self,
        space: Space,
        addresses: Words,
        size: int,
        right: int,
        align: int = 1,
        threads: Ints | None = None,
    ) -> Ints:
        cells = super().locate(space, addresses, size, right, align, threads)
        if right == WRITE:
            self._heap.mark_written(cells, {})
        elif any(
            plane.any()
            for name, plane in self._heap.mark_read(cells).items()
            if name in ("state", "open")
        ):
            raise UndefinedError("an intrinsic reads memory that is poison or open")
        return cells
