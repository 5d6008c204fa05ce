"""What ordinary instructions mean on a fat pointer: a buffer's descriptor above an offset.

AMDGPUUsage, "Buffer Fat Pointer". Passes treat it as any other pointer, so they may forward a store
that is out of range to a load, or merge accesses on both sides of the end.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from difftest.backends.amdgpu import buffers
from difftest.backends.amdgpu.buffer_formats import Format
from difftest.backends.amdgpu.buffers import Place, isa_of
from difftest.backends.amdgpu.numerics.descriptors import RAW, Descriptor, assemble, flags_for
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.ir.meanings.casts import with_origins
from difftest.ir.operations import Operation, Step, operation_named, stem
from difftest.ir.syntax import Instruction
from difftest.ir.threads import Reason
from difftest.ir.types import I32, Leaf, Pointer, Vector, element_of
from difftest.ir.values import Datum, Value, build, choose, derive, each, spoil
from difftest.machine.errors import UnsupportedError
from difftest.numerics.integers import Flags, ones, regroup, wrap
from difftest.numerics.layout import Words

FAT = Pointer(7, 160)
_RESOURCE = Pointer(8, 128)
_GLOBAL = Pointer(1, 64)
_NARROW = Pointer(3, 32)
"""Any pointer of 32 bits does for the arithmetic of an offset."""
_WIDEST = 16
"""The bytes of an access, after a compiler has merged it with its neighbours."""
_AT_THE_END = Reason("an access through a fat pointer is at or beyond its end", is_undefined=False)
_OTHER_BUFFERS = Reason("fat pointers with different descriptors are compared", is_undefined=False)


def described(type: Pointer, base: Value, target: GfxTarget, rng: np.random.Generator) -> Value:
    """An argument that is a buffer resource or a fat pointer. Only the former may have a stride."""
    if type not in (_RESOURCE, FAT):
        raise UnsupportedError(f"address space {type.space}")
    count = len(base.bits)
    strides = rng.choice([0, 0, 16, 64] if type == _RESOURCE else [0], count)
    flags = np.where(strides, *(flags_for(target.isa, Format(32, 1), x) for x in (1, RAW)))
    bits = assemble(
        target.isa, base.bits, strides, rng.choice([64, 4352, 2**20, 2**20], count), flags
    )
    offsets = rng.choice([0, 0, 32, 256, 4096], count).astype(object)
    return Value(bits << 32 | offsets if type == FAT else bits)


def _place(step: Step, pointer: Value) -> Place:
    step.threads.require_known(pointer, "an address")
    offset, *words = regroup(pointer.bits[None], FAT.bits, 32)
    descriptor = Descriptor.of(isa_of(step), np.stack(words))
    step.threads.drop(~descriptor.is_raw, "the descriptor of a fat pointer is not raw")
    return Place(descriptor, None, offset, 0 * offset)


def _global(step: Step, place: Place, align: int) -> Value:
    """The pointer in global memory. The alignment holds for the base and for the offset."""
    base = place.descriptor.base
    step.threads.drop((base | place.offset) % align != 0, "an access is misaligned")
    return with_origins(step, Value(base + place.offset), _GLOBAL)


def _ordinary(name: str, step: Step, *operands: Datum) -> Datum:
    """With global pointers in place of the fat ones."""
    operation = operation_named(name)
    assert operation is not None
    return operation(
        replace(step, types=tuple(_GLOBAL if x == FAT else x for x in step.types)), *operands
    )


def _sides(step: Step, place: Place, size: int | Words) -> tuple[Flags, Flags]:
    """Who is wholly in range, and who is wholly beyond it. Near the end, dwords must be whole."""
    start, end, records = place.offset, place.offset + size, place.descriptor.records
    is_near = (end + _WIDEST > records) & (start < records + _WIDEST)
    is_ragged = (start | size | records) % 4 != 0
    is_wrapping = (end + _WIDEST > ones(32)) & (records < ones(32))
    buffers.charge(step, size)
    step.threads.drop(is_near & is_ragged | is_wrapping, _AT_THE_END)
    return end <= records, start >= records


def _access(index: int, step: Step, *operands: Datum) -> Datum:
    """A load, a store or an atomic, whose pointer is the operand `index`."""
    name, pointer, threads = step.instruction.opcode, operands[index], step.threads
    type = {"load": step.type, "store": step.types[0]}.get(name) or step.types[1]
    if step.types[index] != FAT or any(
        isinstance(element_of(x), Pointer) for x, _ in step.world.module.layout.leaves(type)
    ):
        raise UnsupportedError("pointers in a buffer, or fat pointers in memory")
    assert isinstance(pointer, Value)
    place = _place(step, pointer)
    is_inside, is_beyond = _sides(step, place, step.world.module.layout.stored_size(type))
    passed = [*operands]
    passed[index] = _global(step, place, step.attributes.get("align", 1))
    result = build(step.type, lambda leaf: step.constant(leaf, 0))
    with threads.only(is_inside):
        result = choose(is_inside, _ordinary(name, step, *passed), result)
    with threads.only(~is_inside & ~is_beyond):
        if not isinstance(type, Leaf) or type.bits % 32 or name not in ("load", "store"):
            threads.drop(True, _AT_THE_END)
        elif name == "load":
            result = choose(threads.active, buffers.load(step, place), result)
        else:
            assert isinstance(operands[0], Value)
            buffers.store(step, place, operands[0])
    step.heap.has_effects |= name != "load"
    # What was stored out of range may be forwarded. A pass's output is run as the hardware would.
    is_open = step.heap.has_effects and step.world.inputs is not None
    return each(lambda x: spoil(x, ~is_inside & is_open), result)


def _transfer(step: Step, *operands: Value) -> Datum:
    passed, lengths = [*operands], wrap(operands[2].bits, 64)
    for index in (i for i, type in enumerate(step.types) if type == FAT):
        place = _place(step, operands[index])
        step.threads.drop(~_sides(step, place, lengths)[0], _AT_THE_END)
        passed[index] = _global(step, place, step.instruction.passing[index].get("align", 1))
    return _ordinary(step.instruction.callee[1:], step, *passed)


def _offset_of(pointer: Value) -> Value:
    return derive(wrap(pointer.bits, 32), 32, pointer)


def _element_pointer(step: Step, base: Value, *indices: Value) -> Datum:
    """Only the offset moves. Passes infer `inbounds` from any access, even one out of range."""
    words = step.words - {"inbounds"} | ({"nusw"} if "inbounds" in step.words else set())
    inner = replace(step, types=(_NARROW, *step.types[1:]), words=words)
    moved = _ordinary("getelementptr", inner, _offset_of(base), *indices)
    assert isinstance(moved, Value)
    return derive(base.bits >> 32 << 32 | moved.bits.astype(object), FAT.bits, base, moved)


def _cast(step: Step, pointer: Value) -> Datum:
    if (step.types[0], step.type) != (_RESOURCE, FAT):
        raise UnsupportedError(f"a cast from {step.types[0]} to {step.type}")
    return derive(pointer.bits << 32, FAT.bits, pointer)


def _compare(step: Step, a: Value, b: Value) -> Datum:
    """LangRef, "icmp": only the addresses count, and here those are the offsets."""
    step.threads.drop(a.bits >> 32 != b.bits >> 32, _OTHER_BUFFERS)
    return _ordinary("icmp", replace(step, types=(I32, I32)), _offset_of(a), _offset_of(b))


def _mask(step: Step, pointer: Value, mask: Value) -> Datum:
    return derive(
        pointer.bits & (ones(128) << 32 | mask.bits.astype(object)), FAT.bits, pointer, mask
    )


_OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys(["load", "atomicrmw", "cmpxchg"], partial(_access, 0)),
    "store": partial(_access, 1),
    **{
        f"llvm.{x}": _transfer
        for x in ("memcpy", "memcpy.inline", "memmove", "memset", "memset.inline")
    },
    "getelementptr": _element_pointer,
    "addrspacecast": _cast,
    "icmp": _compare,
    "llvm.ptrmask": _mask,
}


def operation_on_fat_pointer(name: str, instruction: Instruction) -> Operation | None:
    types = [instruction.type, *(x.type for x in instruction.operands)]
    has_vectors = any(isinstance(x, Vector) and x.element == FAT for x in types)
    return _OPERATIONS.get(stem(name)) if FAT in types and not has_vectors else None
