"""What the intrinsics mean that access memory through a buffer's descriptor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from difftest.backends.amdgpu.buffer_formats import Numbering
from difftest.backends.amdgpu.families.buffer import Form
from difftest.backends.amdgpu.families.buffer_atomic import UPDATES
from difftest.backends.amdgpu.numerics.descriptors import Descriptor, assemble
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.ir.meanings.casts import with_origins
from difftest.ir.operations import Step, defines, operation_named
from difftest.ir.syntax import NO_ATTRIBUTES, Attributes, Instruction
from difftest.ir.threads import Reason
from difftest.ir.types import I32, VOID, Integer, Leaf, Pointer, Type, Vector, element_of
from difftest.ir.values import Datum, Value, derive, rearrange, spoil, where
from difftest.machine.errors import UnsupportedError
from difftest.numerics.integers import regroup
from difftest.numerics.layout import Words

_GLOBAL = 1
_UNMODELLED = Reason("a buffer is swizzled, or its range is not stated", is_undefined=False)
_CONVERTS = Reason("a buffer's format needs a conversion", is_undefined=False)
_NOT_SCALAR = Reason("a scalar load is not within a raw buffer", is_undefined=False)

_DIVERGENT = Reason("lanes differ in an operand that must be uniform", is_undefined=False)

Typed = tuple[Type, Value]


def isa_of(step: Step) -> Isa:
    assert isinstance(step.world.target, GfxTarget)
    return step.world.target.isa


def charge(step: Step, size: int | Words) -> None:
    """An access may become a loop over the lanes' descriptors, and the output needs the time."""
    step.threads.steps += step.threads.active * np.asarray(12 + 4 * size, np.int64)


class Place(NamedTuple):
    """Where each thread's access begins."""

    descriptor: Descriptor
    record: Words | None
    offset: Words
    base_offset: Words

    @staticmethod
    def of(step: Step, operands: Sequence[Value]) -> Place:
        """From the descriptor, the index if there is one, and the two offsets."""
        for operand in operands:
            step.threads.require_known(
                replace(operand, origin=None), "a part of a buffer's address"
            )
        words, *index, offset, base_offset = (x.bits for x in operands)
        words = words if words.ndim > 1 else regroup(words[None], 128, 32)
        return Place(
            Descriptor.of(isa_of(step), words), next(iter(index), None), offset, base_offset
        )

    @contextmanager
    def in_range(self, step: Step, first: int, size: int) -> Iterator[Typed]:
        """The pointer to some bytes of the access. Only the threads that have them in range run."""
        found = self.descriptor.reach(self.record, self.offset + first, self.base_offset, size)
        step.threads.drop(~found.is_linear, _UNMODELLED)
        charge(step, 0)
        type = step.world.module.layout.pointer(_GLOBAL)
        with step.threads.only(found.is_inside):
            yield type, with_origins(step, Value(found.addresses), type)


def _as(
    step: Step,
    opcode: str,
    type: Type,
    *operands: Typed,
    word: str = "",
    notes: Attributes = NO_ATTRIBUTES,
) -> Any:
    """An ordinary instruction. An access must be aligned to the size of an element of its data."""
    types, values = zip(*operands, strict=True)
    align = element_of(types[0] if type == VOID else type).bits // 8
    instruction = Instruction(opcode, type, attributes={"align": align, **notes})
    inner = replace(step, instruction=instruction, type=type, types=types, words=frozenset([word]))
    operation = operation_named(opcode)
    assert operation is not None
    return operation(inner, *values)


@defines("llvm.amdgcn.make.buffer.rsrc")
def _describe(step: Step, *fields: Value) -> Value:
    """A fat pointer has an offset of zero below the descriptor."""
    assert isinstance(step.type, Pointer)
    bits = assemble(isa_of(step), *(x.bits for x in fields))
    return derive(bits << step.type.bits - 128, step.type.bits, *fields)


def _pieces(type: Type) -> Vector:
    """Each dword is checked on its own."""
    if not isinstance(type, Leaf) or (type.bits % 32 and type.bits not in (8, 16)):
        raise UnsupportedError(f"an access to {type} in a buffer")
    return Vector(type.bits // 32, I32) if type.bits >= 32 else Vector(1, Integer(type.bits))


def load(step: Step, place: Place, notes: Attributes = NO_ATTRIBUTES) -> Value:
    pieces, found = _pieces(step.type), []
    for i in range(pieces.length):
        with place.in_range(step, 4 * i, pieces.element.bits // 8) as pointer:
            loaded = _as(step, "load", pieces.element, pointer, notes=notes)
            found.append(where(step.threads.active, loaded, step.constant(pieces.element, 0)))
    result: Value = _as(
        step, "bitcast", step.type, (pieces, rearrange(lambda *x: np.stack(x), *found))
    )
    return result


def store(step: Step, place: Place, data: Value) -> None:
    pieces = _pieces(step.types[0])
    whole = _as(step, "bitcast", pieces, (step.types[0], data))
    for i in range(pieces.length):
        with place.in_range(step, 4 * i, pieces.element.bits // 8) as pointer:
            _as(step, "store", VOID, (pieces.element, whole[i]), pointer)


def _load(step: Step, *operands: Value) -> Datum:
    return load(step, Place.of(step, operands[:-1]))


def _store(step: Step, data: Value, *operands: Value) -> Datum:
    store(step, Place.of(step, operands[:-1]), data)
    return ()


def _atomic(operation: str, step: Step, data: Value, *rest: Value) -> Datum:
    """For cmpxchg, `rest` starts with the expected value."""
    type, is_exchange = step.type, operation == "cmpxchg"
    assert isinstance(type, Leaf)
    # Whether a subnormal is flushed depends on the processor, and not only on the mode.
    notes = {"align": type.bits // 8, "!amdgpu.ignore.denormal.mode": ""}
    with Place.of(step, rest[is_exchange:-1]).in_range(step, 0, type.bits // 8) as pointer:
        if is_exchange:
            old, _ = _as(step, operation, type, pointer, (type, rest[0]), (type, data), notes=notes)
        else:
            old = _as(step, "atomicrmw", type, pointer, (type, data), word=operation, notes=notes)
        return spoil(old, ~step.threads.active)  # No manual says what a dropped one returns.


def _with_format(is_typed: bool, step: Step, *operands: Value) -> Datum:
    """A load may take the first components alone."""
    is_store = step.type == VOID
    type = step.types[0] if is_store else step.type
    bits, count = element_of(type).bits, type.length if isinstance(type, Vector) else 1
    place = Place.of(step, operands[is_store : -1 - is_typed])
    numbers = operands[-2].bits if is_typed else place.descriptor.formats()
    sizes = np.zeros(len(numbers), int)
    for number, format in Numbering.of(isa_of(step)).formats.items():
        if format.bits == bits and (
            format.length == count or (format.length > count and not is_store)
        ):
            sizes[numbers == number] = format.size
    step.threads.drop(sizes == 0, _CONVERTS)
    assert isinstance(type, Leaf)
    result, notes = step.constant(type, 0), {"align": min(4, type.bits // 8 & -type.bits // 8)}
    for size in np.unique(sizes[step.threads.active]).tolist():
        with step.threads.only(sizes == size), place.in_range(step, 0, size) as pointer:
            if is_store:
                _as(step, "store", VOID, (type, operands[0]), pointer, notes=notes)
            else:
                loaded = _as(step, "load", type, pointer, notes=notes)
                result = where(step.threads.active, loaded, result)
    return () if is_store else result


def _require_uniform(step: Step, value: Value) -> None:
    first = step.apply("llvm.amdgcn.readfirstlane", I32, value)
    differs = np.atleast_2d(value.bits != first.bits).any(axis=0)
    step.threads.drop_blocks(step.threads.active & differs, _DIVERGENT)


def _load_to_lds(step: Step, buffer: Value, lds: Value, size: Value, *rest: Value) -> Datum:
    """CDNA4, "Memory Buffer Load to LDS": a lane has one dword there, or else four."""
    *address, distance, _ = rest
    place, bits = Place.of(step, (buffer, *address)), 8 * int(size.bits[0])
    data = load(
        replace(step, type=Integer(bits)), place._replace(offset=place.offset + distance.bits)
    )
    _require_uniform(step, lds)
    own = lds.bits + distance.bits + step.threads.shape.lane * (4 if bits <= 32 else 16)
    written = Integer(max(32, bits)), data
    _as(step, "store", VOID, written, (step.types[1], replace(lds, bits=own)), notes={"align": 4})
    return ()


@defines("llvm.amdgcn.s.buffer.load")
def _load_scalar(step: Step, descriptor: Value, offset: Value, _: Value) -> Datum:
    """The scalar and the vector unit check ranges differently, and a compiler may use either.

    It may also widen the load to a power of two, and take the descriptor from any lane.
    """
    threads, size = step.threads, step.world.module.layout.size(step.type)
    place = Place.of(step, (descriptor, offset, step.constant(I32, 0)))
    is_within = place.descriptor.is_raw & (place.offset + size <= place.descriptor.records)
    threads.drop(~is_within | (place.descriptor.base % 4 != 0), _NOT_SCALAR)
    _require_uniform(step, descriptor)
    if size > 4:
        load(replace(step, type=I32), place._replace(offset=place.offset + size - 4))
    return load(step, place, {"!invariant.load": ""})


for _form in (f"llvm.amdgcn.{x}" for x in Form):
    defines(f"{_form}.buffer.load", f"{_form}.atomic.buffer.load")(_load)
    defines(f"{_form}.buffer.store")(_store)
    defines(f"{_form}.buffer.load.lds")(_load_to_lds)
    for _verb in ("load", "store"):
        defines(f"{_form}.buffer.{_verb}.format")(partial(_with_format, False))
        defines(f"{_form}.tbuffer.{_verb}")(partial(_with_format, True))
    for _name, _update in UPDATES.items():
        defines(f"{_form}.buffer.atomic.{_name}")(partial(_atomic, _update.operation))
