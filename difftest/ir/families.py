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
from difftest.ir.values import Datum, Value, all_bits, blur, build, either, if_any, spoil
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.memory import WRITE, Memory
from difftest.machine.semantics import Machine, Semantics, Tolerances, semantics
from difftest.model.adapters import Adapter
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
    for op, called in ops_called(name, world.llvm) if is_own else ():
        is_named = re.fullmatch(rf"{re.escape(called.name)}(\.(v\d+)?(b?f|i|p)\d+)*", name)
        if is_named and _fits(op, called, call) and (meaning := semantics(op)):
            return partial(_call, op, called, meaning)
    raise UnsupportedError(f"a meaning for {name}")


def is_lanewise(name: str, backend: Backend, llvm: int) -> bool:
    """Whether calls of that intrinsic can run in any shape of threads."""
    called = ops_called(name, llvm) if name.startswith(backend.intrinsic_prefix) else []
    return any(meaning.is_lanewise for op, _ in called if (meaning := semantics(op)))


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


def _lanes_of(flags: Flags | None) -> Flags | None:
    return None if flags is None else np.asarray(np.atleast_2d(flags).any(axis=0))


def _call(op: Op, called: Intrinsic, meaning: Semantics, step: Step, *operands: Value) -> Datum:
    threads, world, signature = step.threads, step.world, op.signature()
    is_one_warp = threads.shape.threads == world.target.lanes and threads.shape.blocks == 1
    if not is_one_warp and not meaning.is_lanewise:
        raise UnsupportedError(f"a way to run {called.name} in less than a whole warp")
    is_poison = either(*(_lanes_of(x.poison) for x in operands))
    # An address counts as known, wherever its object lies.
    is_open = either(*(_lanes_of(x.is_open) for x in operands if x.origin is None))
    if meaning.is_warp_wide or signature.addresses or not signature.results:
        threads.require_whole_blocks(called.name)
        if (is_unknown := either(is_poison, is_open)) is not None:
            reason = Reason(f"an operand of {called.name} is poison or open", False)
            threads.drop_blocks(is_unknown, reason)
    inputs: Registers = {}
    for own, value, type in zip(arguments(op, called), operands, step.types, strict=True):
        if not isinstance(own, Immediate):
            inputs.update(_unwrap(own, pack(value.bits, type)))  # type: ignore[arg-type]
    outputs: Registers | None = None
    try:
        if threads.active.any():
            outputs, tolerances = _perform(op, meaning, inputs, step)
    except UndefinedError as error:
        threads.drop_blocks(threads.active, str(error))
    returned = iter(results(op, called))

    def leaf(type: Leaf) -> Value:
        if outputs is None:
            return step.constant(type, 0)
        own = next(returned)
        tolerance = _heeded(tolerances.get(own.name), called, world)
        bits = unpack(_wrap(own, outputs), type)
        value = loosened(bits, type, meaning, tolerance, any_nan=True)
        return spoil(blur(value, is_open, element_of(type).bits), is_poison)

    return build(step.type, leaf)


def _heeded(tolerance: Floats | None, called: Intrinsic, world: World) -> Floats | None:
    """An error that is carried through a function soon leaves its result open. So a first run
    takes an approximation to be correctly rounded, as the interpreters do."""
    if (tolerance := if_any(tolerance)) is None or world.is_lenient:
        return tolerance
    world.approximations.add(called.name)
    return np.where(np.isinf(tolerance), tolerance, 0)


def _perform(
    op: Op, meaning: Semantics, inputs: Registers, step: Step
) -> tuple[Registers, Tolerances]:
    world, signature = step.world, op.signature()
    platform = world.platform
    missing = [x.name for x in signature.inputs if x.name not in inputs]
    if missing:
        raise UnsupportedError(f"the operand {missing[0]} of {op}")
    values = {x.name: platform.to_register(inputs[x.name]) for x in signature.inputs}
    if meaning.is_ambiguous(values):
        raise UndefinedError("an intrinsic's result depends on what the compiler knows")
    machine = Machine(platform.hardware(world.target), _Tracked(step.heap))
    found = meaning.apply(values, machine)
    registers = {x.name: platform.from_register(found[x.name]) for x in signature.results}
    return registers, meaning.tolerances(values, found, machine)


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
