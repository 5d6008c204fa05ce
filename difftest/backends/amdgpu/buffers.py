"""What the intrinsics mean that access memory through a buffer's descriptor.

Each comes raw or with an index, and with the descriptor as four words or as a pointer.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from difftest.backends.amdgpu.numerics.descriptors import reach
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.ir.meanings.casts import with_origins
from difftest.ir.operations import Step, defines, operation_named
from difftest.ir.syntax import Instruction
from difftest.ir.threads import Reason
from difftest.ir.types import I32, VOID, Integer, Leaf, Type, Vector
from difftest.ir.values import Datum, Value, derive, rearrange, spoil, where
from difftest.numerics.integers import ones, regroup

ATOMICS = {
    **{x: x for x in ("add", "sub", "and", "or", "xor", "umin", "umax")},
    "swap": "xchg",
    "smin": "min",
    "smax": "max",
    "inc": "uinc_wrap",
    "dec": "udec_wrap",
}
"""Each with the operation of atomicrmw that it is."""
FORMS = [f"llvm.amdgcn.{x}{y}" for x, y in product(("raw", "struct"), ("", ".ptr"))]
_GLOBAL = 1
_UNMODELLED = Reason("a buffer is swizzled, or its range is not stated", is_undefined=False)


def _as(step: Step, opcode: str, type: Type, *operands: tuple[Type, Value], word: str = "") -> Any:
    """An ordinary instruction. An access must be aligned to the size of its data."""
    types, values = zip(*operands, strict=True)
    size = step.world.module.layout.stored_size(types[0] if type == VOID else type)
    instruction = Instruction(opcode, type, attributes={"align": size})
    inner = replace(step, instruction=instruction, type=type, types=types, words=frozenset([word]))
    operation = operation_named(opcode)
    assert operation is not None
    return operation(inner, *values)


@defines("llvm.amdgcn.make.buffer.rsrc")
def _describe(step: Step, base: Value, stride: Value, records: Value, flags: Value) -> Value:
    fields = (base, 0, 48), (stride, 48, 16), (records, 64, 32), (flags, 96, 32)
    step.threads.drop(records.bits > ones(32), _UNMODELLED)
    bits = sum((x.bits.astype(object) & ones(size)) << at for x, at, size in fields)
    return derive(np.asarray(bits), 128, base, stride, records, flags)


@contextmanager
def _in_range(
    step: Step, operands: tuple[Value, ...], first: int, size: int
) -> Iterator[tuple[Type, Value]]:
    """The pointer to some bytes of an access. Only the threads that have them in range run."""
    threads, target = step.threads, step.world.target
    assert isinstance(target, GfxTarget)
    for operand in operands:
        threads.require_known(replace(operand, origin=None), "a part of a buffer's address")
    words, *index, offset, base_offset, _ = (x.bits for x in operands)
    words = words if words.ndim > 1 else regroup(words[None], 128, 32)
    found = reach(target.isa, words, next(iter(index), None), offset + first, base_offset, size)
    threads.drop(~found.is_linear, _UNMODELLED)
    type = step.world.module.layout.pointer(_GLOBAL)
    with threads.only(found.is_inside):
        yield type, with_origins(step, Value(found.addresses), type)


def _pieces(type: Type) -> Vector:
    """Each dword is checked on its own."""
    assert isinstance(type, Leaf)
    return Vector(type.bits // 32, I32) if type.bits >= 32 else Vector(1, Integer(type.bits))


def _load(step: Step, *address: Value) -> Datum:
    pieces, found = _pieces(step.type), []
    for i in range(pieces.length):
        with _in_range(step, address, 4 * i, pieces.element.bits // 8) as pointer:
            loaded = _as(step, "load", pieces.element, pointer)
            found.append(where(step.threads.active, loaded, step.constant(pieces.element, 0)))
    whole = rearrange(lambda *x: np.stack(x), *found)
    result: Datum = _as(step, "bitcast", step.type, (pieces, whole))
    return result


def _store(step: Step, data: Value, *address: Value) -> Datum:
    pieces = _pieces(step.types[0])
    whole = _as(step, "bitcast", pieces, (step.types[0], data))
    for i in range(pieces.length):
        with _in_range(step, address, 4 * i, pieces.element.bits // 8) as pointer:
            _as(step, "store", VOID, (pieces.element, whole[i]), pointer)
    return ()


def _atomic(operation: str, step: Step, data: Value, *rest: Value) -> Datum:
    """Without an operation it compares and swaps, and `rest` starts with the expected value."""
    type, address = step.type, rest if operation else rest[1:]
    assert isinstance(type, Leaf)
    bits = Integer(type.bits)
    new = bits, _as(step, "bitcast", bits, (type, data))
    with _in_range(step, address, 0, type.bits // 8) as pointer:
        if operation:
            old = _as(step, "atomicrmw", bits, pointer, new, word=operation)
        else:
            old, _ = _as(step, "cmpxchg", bits, pointer, (bits, rest[0]), new)
        found = spoil(old, ~step.threads.active)  # No manual says what a dropped one returns.
    result: Datum = _as(step, "bitcast", type, (bits, found))
    return result


for _form in FORMS:
    defines(f"{_form}.buffer.load", f"{_form}.atomic.buffer.load")(_load)
    defines(f"{_form}.buffer.store")(_store)
    for _name, _operation in (ATOMICS | {"cmpswap": ""}).items():
        defines(f"{_form}.buffer.atomic.{_name}")(partial(_atomic, _operation))
