"""Copying and filling memory, and the arguments that are passed in it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from difftest.ir.encoding import encode
from difftest.ir.heap import Access
from difftest.ir.meanings.accesses import (
    MAX_DYNAMIC_BYTES,
    TOO_LARGE,
    access_of,
    allocate,
    load,
    store,
)
from difftest.ir.operations import Step, defines
from difftest.ir.syntax import Attributes, Literal
from difftest.ir.types import I8, Pointer, Type, aligned
from difftest.ir.values import Datum, Value
from difftest.machine.errors import LimitError
from difftest.machine.pages import MAX_PAGES, PAGE
from difftest.model.operands import Space
from difftest.numerics.integers import wrap
from difftest.numerics.layout import Ints, Words


def _bytes(step: Step, access: Access, lengths: Words, is_store: bool) -> tuple[Ints, Ints]:
    """The thread and the cell of each byte."""
    addresses, origins = step.heap.addresses(access, lengths, is_store)
    counts = (lengths * step.threads.active).astype(np.int64)
    rows = np.repeat(step.threads.shape.numbers, counts)
    offsets = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    each = addresses[rows] + offsets.astype(np.uint64)
    return rows, step.heap.cells(access._replace(align=1), rows, each, origins[rows], 1, is_store)


def copy(step: Step, goal: Access, source: Access, lengths: Words) -> None:
    """All is read before any is written."""
    readers, cells = _bytes(step, source, lengths, is_store=False)
    image = step.heap.read(readers, cells)
    writers, cells = _bytes(step, goal, lengths, is_store=True)
    is_left = np.isin(readers, writers)
    step.heap.write(writers, cells, {name: plane[is_left] for name, plane in image.items()})


def _lengths(step: Step, length: Value) -> Words:
    step.threads.require_known(length, "a length")
    if not isinstance(step.instruction.operands[3], Literal):
        step.threads.drop(length.bits > MAX_DYNAMIC_BYTES, TOO_LARGE)
    elif int(length.bits[0]) * step.threads.count > MAX_PAGES * PAGE // 8:
        raise LimitError(f"room for a copy of {int(length.bits[0]):,} bytes")
    lengths = wrap(length.bits, 64) * step.threads.active
    step.threads.steps += (lengths // 8).astype(np.int64)
    return lengths


def _operand(step: Step, pointer: Value, index: int) -> Access:
    return access_of(step, pointer, index, step.instruction.passing[index].get("align", 1))


def _move(
    may_overlap: bool, step: Step, goal: Value, source: Value, length: Value, _: Value
) -> Datum:
    lengths = _lengths(step, length)
    with step.threads.only(lengths != 0):
        accesses = _operand(step, goal, 0), _operand(step, source, 1)
        if not may_overlap:
            to, of = (step.heap.addresses(x, lengths, False)[0] for x in accesses)
            overlaps = (to != of) & (np.maximum(to, of) - np.minimum(to, of) < lengths)
            step.threads.drop(overlaps, "the operands of a memcpy overlap")
        copy(step, *accesses, lengths)
    return ()


defines("llvm.memcpy", "llvm.memcpy.inline")(partial(_move, False))
defines("llvm.memmove")(partial(_move, True))


@defines("llvm.memset", "llvm.memset.inline")
def _fill(step: Step, goal: Value, byte: Value, length: Value, _: Value) -> Datum:
    lengths = _lengths(step, length)
    with step.threads.only(lengths != 0):
        rows, cells = _bytes(step, _operand(step, goal, 0), lengths, is_store=True)
        step.heap.write(rows, cells, encode(byte[rows], I8))
    return ()


def _own(step: Step, size: int, align: int, type: Pointer) -> Access:
    pointer = allocate(step, type, np.full(step.threads.count, size, np.uint64), align)
    return Access(pointer, step.world.platform.space(type))


def by_value(step: Step, pointer: Value, type: Pointer, attributes: Attributes) -> Value:
    """The callee's own copy of a `byval` argument."""
    layout, held = step.world.module.layout, attributes["byval"]
    own = _own(step, layout.size(held), attributes.get("align", layout.align(held)), type)
    lengths = np.full(step.threads.count, layout.size(held), np.uint64)
    copy(step, own, Access(pointer, own.space), lengths)
    return own.pointer


def pack_varargs(step: Step, arguments: Sequence[tuple[Datum, Type, Attributes]]) -> Value:
    """Both back ends pass variadic arguments in a buffer, which clang's code walks by itself."""
    world, offsets, end = step.world, [], 0
    layout = world.module.layout
    types = [
        attributes.get("byval", attributes.get("byref", type)) for _, type, attributes in arguments
    ]
    for type in types:
        offsets.append(aligned(end, world.platform.vararg_alignment(type, layout)))
        end = offsets[-1] + layout.size(type)
    buffer = _own(step, end, 16, layout.pointer(0))
    for (datum, passed, _), type, offset in zip(arguments, types, offsets, strict=True):
        if type is not passed:
            assert isinstance(datum, Value)
            assert isinstance(passed, Pointer)
            datum = load(step, Access(datum, world.platform.space(passed)), type)
        store(step, buffer._replace(pointer=_moved(buffer.pointer, offset)), type, datum)
    return buffer.pointer


def _moved(pointer: Value, distance: int | Words) -> Value:
    return replace(pointer, bits=pointer.bits + distance)


def _cursor(step: Step, place: Value, index: int = 0) -> Value:
    cursor = load(step, Access(place, step.space(index)), step.world.module.layout.pointer(0))
    assert isinstance(cursor, Value)
    return cursor


def _set_cursor(step: Step, place: Value, cursor: Value) -> None:
    store(step, Access(place, step.space(0)), step.world.module.layout.pointer(0), cursor)


@defines("llvm.va_start")
def _va_start(step: Step, place: Value) -> Datum:
    assert step.varargs is not None
    _set_cursor(step, place, step.varargs)
    return ()


@defines("llvm.va_copy")
def _va_copy(step: Step, goal: Value, source: Value) -> Datum:
    _set_cursor(step, goal, _cursor(step, source, 1))
    return ()


@defines("va_arg")
def _va_arg(step: Step, place: Value) -> Datum:
    layout, cursor = step.world.module.layout, _cursor(step, place)
    cursor = _moved(cursor, -cursor.bits % step.world.platform.vararg_alignment(step.type, layout))
    _set_cursor(step, place, _moved(cursor, layout.size(step.type)))
    return load(step, Access(cursor, Space.GENERIC), step.type)
