"""Allocas, address arithmetic, loads and stores."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from difftest.ir.conflicts import Claim
from difftest.ir.encoding import DEAD, encode
from difftest.ir.grid import UNFENCED, atomically
from difftest.ir.heap import Access
from difftest.ir.meanings.casts import with_origins
from difftest.ir.meanings.hints import hold_to, promised_by_metadata
from difftest.ir.operations import Step, defines
from difftest.ir.syntax import NO_ATTRIBUTES, Attributes, Literal
from difftest.ir.threads import Reason
from difftest.ir.types import Array, Leaf, Pointer, Struct, Type, Vector, element_of
from difftest.ir.values import (
    Datum,
    Value,
    blur,
    build,
    choose,
    derive,
    either,
    leaves,
    rearrange,
    spoil,
)
from difftest.machine.errors import LimitError, UnsupportedError
from difftest.machine.memory import generic, is_on_stack, window
from difftest.machine.pages import MAX_PAGES, PAGE
from difftest.model.operands import Space
from difftest.numerics.integers import Flags, ones, overflows, signed, wrap
from difftest.numerics.layout import Words

MAX_DYNAMIC_BYTES = 2048
"""Inputs that make an alloca or a copy larger are dropped, unless its size is a constant."""
TOO_LARGE = Reason("a size is over the limit", is_undefined=False)


def allocate(step: Step, type: Pointer, sizes: Words, align: int) -> Value:
    """Undefined bytes on the stack of each active thread."""
    objects, size = step.heap.objects, int(sizes[step.threads.active].max(initial=0))
    if size * step.threads.count > MAX_PAGES * PAGE // 4 or not (
        origin := objects.push(size, align)
    ):
        raise LimitError(f"room for an alloca of {size:,} bytes")
    address = int(objects.table["start"][origin]) - window(step.world.platform.space(type))
    pointer = step.constant(type, address)
    pointer.open = np.full_like(pointer.bits, ones(type.bits) & -align)
    pointer.origin = np.full(step.threads.count, origin, np.int32)
    _reset(step, origin, np.arange(size, dtype=np.uint64) >= sizes[step.threads.active, None])
    return pointer


def _reset(step: Step, origin: int, is_dead: Flags | bool) -> None:
    heap, rows = step.heap, np.flatnonzero(step.threads.active)
    start, size, *_ = heap.objects.table[origin].tolist()
    if size and len(rows):
        starts = np.full(len(rows), start, np.uint64)
        cells = heap.pages.cells(heap.memory.owners(starts, rows), starts, size, add=True)
        state = np.uint8(DEAD) * np.asarray(is_dead)
        heap.mark_written(cells, {"state": state, "open": np.array(0xFF, np.uint8)})


@defines("alloca")
def _alloca(step: Step, count: Value) -> Value:
    assert isinstance(step.type, Pointer)
    size = step.world.module.layout.size(step.instruction.subject)
    step.threads.require_known(count, "the size of an alloca")
    if not isinstance(step.instruction.operands[0], Literal):
        step.threads.drop(count.bits > MAX_DYNAMIC_BYTES // max(size, 1), TOO_LARGE)
    elif size * int(count.bits[0]) >> 32:
        raise LimitError("room for an alloca of over 4 GiB")
    return allocate(
        step, step.type, wrap(count.bits, 64) * np.uint64(size), step.attributes["align"]
    )


def _lifetime(is_over: bool, step: Step, *operands: Value) -> Datum:
    if (origins := operands[-1].origin) is not None:
        for origin in np.unique(origins[step.threads.active]).tolist():
            if is_on_stack(step.heap.objects.table["start"][[origin]])[0]:
                with step.threads.only(origins == origin):
                    _reset(step, origin, is_over)
    return ()


defines("llvm.lifetime.start")(partial(_lifetime, False))
defines("llvm.lifetime.end")(partial(_lifetime, True))


@defines("getelementptr")
def _element_pointer(step: Step, base: Value, *indices: Value) -> Value:
    layout, width, space, words = step.world.module.layout, step.width, step.space(0), step.words
    shape = np.broadcast_shapes(*(x.bits.shape for x in (base, *indices)))
    base = rearrange(lambda array: np.broadcast_to(array, shape), base)
    is_checked = not words.isdisjoint(("inbounds", "nusw", "nuw"))
    is_signed = not words.isdisjoint(("inbounds", "nusw"))
    type: Type = Array(0, step.instruction.subject)
    address, total, faults = base.bits, np.zeros(shape, np.int64), []

    def is_outside(address: Words) -> Flags:
        origin = np.zeros(shape, np.int32) if base.origin is None else base.origin
        return ~step.heap.objects.holds(origin, generic(space, address), 0)

    for index, index_type in zip(indices, step.types[1:], strict=True):
        bits = element_of(index_type).bits
        if isinstance(type, Struct):
            field = int(index.bits.flat[0])
            number, stride, type = (
                np.ones(1, np.int64),
                layout.offsets(type)[field],
                type.fields[field],
            )
        elif isinstance(type, Array | Vector):
            number, stride, type = signed(index.bits, bits), layout.size(type.element), type.element
        else:
            raise UnsupportedError(f"an index into {type}")
        if not number.any():
            continue
        offset = wrap(number, width) * np.uint64(stride & ones(width)) & ones(width)
        if is_checked and stride:
            exact = (
                number.astype(object) * stride
                if abs(number.astype(float)).max() * stride >= 2**56
                else number * stride
            )
            total = total + exact
            moved = address + offset & ones(width)
            if is_signed:
                faults += [overflows(exact, width, True), overflows(total, width, True)]
                faults.append(np.where(exact < 0, moved > address, moved < address))
            if "nuw" in words:
                unsigned = (
                    wrap(number, width).astype(object) * stride if (number < 0).any() else exact
                )
                faults += [overflows(unsigned, width, False), moved < address]
            if "inbounds" in words:
                faults.append((exact != 0) & (is_outside(address) | is_outside(moved)))
        address = address + offset & ones(width)
    faults = [np.broadcast_to(np.asarray(x, bool), shape) for x in faults]
    result = spoil(replace(base, bits=address), either(*faults, *(x.poison for x in indices)))
    is_open = either(*(x.is_open for x in indices))
    return spoil(result, is_open) if is_checked else blur(result, is_open, width)


@defines("llvm.ptrmask")
def _mask_pointer(step: Step, pointer: Value, mask: Value) -> Value:
    result = derive(pointer.bits & mask.bits, step.width, mask, Value(pointer.bits, pointer.poison))
    if pointer.open is not None:  # Clearing a bit that is open moves it by an unknown distance.
        return blur(
            replace(result, open=pointer.open, origin=pointer.origin),
            pointer.open & ~mask.bits != 0,
            step.width,
        )
    return blur(replace(result, origin=pointer.origin), mask.is_open, step.width)


def access_of(step: Step, pointer: Value, index: int, align: int | None = None) -> Access:
    """That through the operand `index`, with the instruction's alignment and metadata."""
    claim = Claim.of(step.attributes, step.world.module)
    return Access(pointer, step.space(index), align or step.attributes.get("align", 1), claim)


def load(step: Step, access: Access, type: Type, promises: Attributes = NO_ATTRIBUTES) -> Datum:
    heap, layout, inputs = step.heap, step.world.module.layout, step.world.inputs
    rows, cells = heap.locate(access, layout.stored_size(type), is_store=False)
    draw = partial(inputs.content, attributes=promises) if inputs else None
    offsets = (offset for _, offset in layout.leaves(type))

    def leaf(type: Leaf) -> Value:
        own = cells[:, next(offsets) :][:, : layout.stored_size(type)]
        value, element = heap.spread(rows, heap.load(rows, own, type, draw)), element_of(type)
        return with_origins(step, value, element) if isinstance(element, Pointer) else value

    is_prompt = heap.memory.sync.has_prompt_loads and access.space is Space.SHARED
    with heap.memory.sync.asynchronously(None, after=[UNFENCED]) if is_prompt else nullcontext():
        return build(type, leaf)


def store(step: Step, access: Access, type: Type, datum: Datum) -> None:
    heap, layout = step.heap, step.world.module.layout
    rows, cells = heap.locate(access, layout.stored_size(type), is_store=True)
    if isinstance(type, Array | Struct):  # LangRef, "store": padding is filled with undef.
        heap.mark_written(cells, {"open": np.array(0xFF, np.uint8)})
    for value, (leaf, offset) in zip(leaves(datum), layout.leaves(type), strict=True):
        own = cells[:, offset : offset + layout.stored_size(leaf)]
        heap.write(
            rows, own, encode(value if len(rows) == step.threads.count else value[..., rows], leaf)
        )


def ordered(step: Step) -> AbstractContextManager[None]:
    """Both back ends make a volatile access a relaxed atomic one."""
    is_plain = step.words.isdisjoint(("atomic", "volatile"))
    return nullcontext() if is_plain else atomically(step)


@defines("load")
def _load(step: Step, pointer: Value) -> Datum:
    promises = promised_by_metadata(step.attributes, step.world.module)
    with ordered(step):
        loaded = load(step, access_of(step, pointer, 0), step.type, promises)
    return hold_to(step, loaded, step.type, promises)


@defines("store")
def _store(step: Step, datum: Datum, pointer: Value) -> Datum:
    with ordered(step):
        store(step, access_of(step, pointer, 1), step.types[0], datum)
    return ()


def _element_accesses(
    step: Step, type: Vector, index: int, operands: tuple[Value, ...]
) -> list[Access]:
    """Those of a masked intrinsic. Before LLVM 22, the alignment follows the pointer."""
    pointer, size = operands[index], step.world.module.layout.size(type.element)
    if type.element.bits != 8 * size:
        raise UnsupportedError(f"a masked access to {type}")
    is_old = len(operands) == 4
    align = (
        int(operands[index + 1].bits[0])
        if is_old
        else step.instruction.passing[index].get("align", 1)
    )
    access = access_of(step, pointer, index, max(align, 1))
    if pointer.bits.ndim > 1:
        return [access._replace(pointer=pointer[i]) for i in range(type.length)]
    step.threads.drop(pointer.bits % access.align != 0, "an access is misaligned")
    moved = (replace(pointer, bits=pointer.bits + np.uint64(i * size)) for i in range(type.length))
    return [access._replace(pointer=x, align=1) for x in moved]


@defines("llvm.masked.load", "llvm.masked.gather")
def _masked_load(step: Step, *operands: Value) -> Datum:
    assert isinstance(step.type, Vector)
    *_, mask, otherwise = operands
    step.threads.require_known(mask, "a mask")
    elements: list[Value] = []
    for access, is_on in zip(
        _element_accesses(step, step.type, 0, operands), mask.bits != 0, strict=True
    ):
        with step.threads.only(is_on):
            elements += leaves(load(step, access, step.type.element))
    return choose(mask.bits != 0, rearrange(lambda *x: np.stack(x), *elements), otherwise)


@defines("llvm.masked.store", "llvm.masked.scatter")
def _masked_store(step: Step, *operands: Value) -> Datum:
    type, (vector, *_, mask) = step.types[0], operands
    assert isinstance(type, Vector)
    step.threads.require_known(mask, "a mask")
    for i, access in enumerate(_element_accesses(step, type, 1, operands)):
        with step.threads.only(mask.bits[i] != 0):
            store(step, access, type.element, vector[i])
    return ()
