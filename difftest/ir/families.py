"""A call of a modelled intrinsic means what its family says."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from difftest.ir.encoding import pack, unpack
from difftest.ir.heap import Heap
from difftest.ir.objects import BUFFER_RANGES
from difftest.ir.operations import Operation, Step, World
from difftest.ir.syntax import Instruction, Literal
from difftest.ir.threads import Reason
from difftest.ir.types import Leaf, Real, Struct, element_of
from difftest.ir.values import Datum, Value, blur, build, either
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.memory import WRITE, Memory
from difftest.machine.semantics import Machine, Semantics, semantics
from difftest.model.adapters import Adapter
from difftest.model.catalog import ops_called
from difftest.model.op import Op
from difftest.model.operands import Immediate, Register, Scalar, Space
from difftest.model.spelling import Intrinsic
from difftest.model.subjects import arguments, results
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Bytes, Ints, Words

Registers = dict[str, Bytes]
"""By their names in the op's signature, as [lane, byte]."""


def operation_of(call: Instruction, world: World) -> Operation:
    name = call.callee[1:] or call.opcode
    is_own = name.startswith(world.platform.backend.intrinsic_prefix)
    for op, called in ops_called(name, world.llvm) if is_own else ():
        is_named = re.fullmatch(rf"{re.escape(called.name)}(\.(v\d+)?(b?f|i|p)\d+)*", name)
        if is_named and _fits(op, called, call) and (meaning := semantics(op)):
            return partial(_call, op, called, meaning)
    raise UnsupportedError(f"a meaning for {name}")


def _fits(op: Op, called: Intrinsic, call: Instruction) -> bool:
    passed, operands = arguments(op, called), call.operands[1:]
    types = call.type.fields if isinstance(call.type, Struct) else (call.type,)
    if len(passed) != len(operands) or [x.type.llvm for x in results(op, called)] != [
        *map(str, types)
    ]:
        return False
    return all(
        isinstance(operand, Literal) and operand.bits == own.value % 2**own.type.bits
        if isinstance(own, Immediate)
        else own.type.llvm == str(operand.type)
        for own, operand in zip(passed, operands, strict=True)
    )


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


def _unknown_lanes(value: Value) -> Flags | None:
    """An address counts as known, wherever its object lies."""
    flags = either(value.poison, value.is_open if value.origin is None else None)
    return None if flags is None else np.asarray(np.atleast_2d(flags).any(axis=0))


def _call(op: Op, called: Intrinsic, meaning: Semantics, step: Step, *operands: Value) -> Datum:
    threads, world = step.threads, step.world
    if threads.shape.threads != world.target.lanes or threads.shape.blocks > 1:
        raise UnsupportedError(f"a way to run {called.name} in less than a whole warp")
    is_lanewise = (
        not meaning.is_warp_wide and not op.signature().addresses and bool(op.signature().results)
    )
    if not is_lanewise:
        threads.require_whole_blocks(called.name)
    is_unknown = either(*map(_unknown_lanes, operands))
    if not is_lanewise and is_unknown is not None:
        threads.drop_blocks(
            is_unknown, Reason(f"an operand of {called.name} is poison or open", False)
        )
    inputs: Registers = {}
    for own, value, type in zip(arguments(op, called), operands, step.types, strict=True):
        if not isinstance(own, Immediate):
            inputs.update(_unwrap(own, pack(value.bits, type)))  # type: ignore[arg-type]
    try:
        outputs = _perform(op, meaning, inputs, step) if threads.active.any() else None
    except UndefinedError as error:
        threads.drop_blocks(threads.active, str(error))
        outputs = None
    returned = iter(results(op, called))

    def leaf(type: Leaf) -> Value:
        if outputs is None:
            return step.constant(type, 0)
        value, element = Value(unpack(_wrap(next(returned), outputs), type)), element_of(type)
        is_nan = element.format.is_nan(value.bits) if isinstance(element, Real) else None
        value = blur(value, either(is_unknown, is_nan), element.bits)
        if meaning.undefined:
            undefined = unpack(
                np.full((threads.count, type.bits), meaning.undefined, "<u4").view(np.uint8), type
            )
            value.open = undefined | (0 if value.open is None else value.open)
        return value

    return build(step.type, leaf)


def _perform(op: Op, meaning: Semantics, inputs: Registers, step: Step) -> Registers:
    world, signature = step.world, op.signature()
    platform = world.platform
    missing = [x.name for x in signature.inputs if x.name not in inputs]
    if missing:
        raise UnsupportedError(f"the operand {missing[0]} of {op}")
    values = {x.name: platform.to_register(inputs[x.name]) for x in signature.inputs}
    if meaning.is_ambiguous(values):
        raise UndefinedError("an intrinsic's result depends on what the compiler knows")
    found = meaning.apply(values, Machine(platform.hardware(world.target), _Tracked(step.heap)))
    return {x.name: platform.from_register(found[x.name]) for x in signature.results}


class _Tracked(Memory):
    """The heap, as a family's `Semantics` sees memory."""

    def __init__(self, heap: Heap) -> None:
        vars(self).update(vars(heap.memory))  # The same pages, and the same rights.
        self._heap, self._provided = heap, {**self._provided}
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
        heap = self._heap
        if right == WRITE:
            heap.write(cells, {"data": self.pages.data[cells]})
        elif any(
            plane.any() for name, plane in heap.read(cells).items() if name in ("state", "open")
        ):
            raise UndefinedError("an intrinsic reads memory that is poison or open")
        return cells
