"""The shapes and types of a tcgen05.mma. PTX ISA, "Instruction descriptor" and "Matrix Shape"."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from difftest.backends.nvptx.families.matrix import BF16, E2M1, F16, F32, S32, TF32, Type
from difftest.backends.nvptx.families.tcgen05_mma import (
    BlockScaledMma,
    Kind,
    Mma,
    Multiplication,
    WeightStationaryMma,
)
from difftest.backends.nvptx.tensor_cores.arithmetic import ROW_BITS
from difftest.backends.nvptx.tensor_cores.descriptors import field
from difftest.machine.errors import UndefinedError, UnsupportedError


class _Types(NamedTuple):
    room: int
    """The bits that an element of A or B accounts for."""
    multiplicands: Mapping[int, Type]
    accumulators: Mapping[int, Type]


_NARROW = {0: Type.E4M3, 1: Type.E5M2, 3: Type.E2M3, 4: Type.E3M2, 5: E2M1}
_TYPES = {
    Kind.F16: _Types(16, {0: F16, 1: BF16}, {1: F32, 0: F16}),
    Kind.TF32: _Types(32, {2: TF32}, {1: F32}),
    Kind.F8F6F4: _Types(8, _NARROW, {1: F32, 0: F16}),
    Kind.I8: _Types(8, {1: Type.S8, 0: Type.U8}, {2: S32}),
    Kind.MXF8F6F4: _Types(8, _NARROW, {}),
    Kind.MXF4: _Types(4, {1: E2M1}, {}),
    Kind.MXF4NVF4: _Types(4, {1: E2M1}, {}),
}
_RESERVED = 1 << 6 | 1 << 23 | 1 << 29
_RESERVED_IF_SCALED = 0b1011 | 1 << 6 | 0b111 << 24


class Multiplicand(NamedTuple):
    type: Type
    is_negated: bool
    is_transposed: bool
    first_scale: int
    """The byte of a word of tensor memory at which its scale factors start."""


class Instruction(NamedTuple):
    m: int
    n: int
    room: int
    a: Multiplicand
    b: Multiplicand
    d: Type
    saturates: bool
    selector: int
    scale: str
    """The type of the scale factors, if there are any."""

    @property
    def stored(self) -> int:
        """The elements of a row of A. That is K, or half of it if A is sparse."""
        return ROW_BITS // self.room


def scale_count(op: BlockScaledMma) -> int:
    """The factors of a row."""
    return 1 if op.kind is Kind.MXF8F6F4 else 4 if op.size in ("block16", "4X") else 2


def _heights(op: Multiplication) -> Sequence[int]:
    if isinstance(op, WeightStationaryMma):
        return 32, 64, 128
    if isinstance(op, BlockScaledMma) and op.group == 2 and not op.sparse:
        return 128, 256
    is_full = isinstance(op, BlockScaledMma) or (isinstance(op, Mma) and op.ashift)
    return [rows * op.group for rows in (64, 128)[is_full:]]


def _widths(op: Multiplication) -> Sequence[int]:
    if isinstance(op, WeightStationaryMma):
        return (64, 128) if op.sparse else (64, 128, 256)
    if op.kind is Kind.I8:
        return range(32, 257, 32) if op.group == 2 else (8, 16, 24, *range(32, 257, 16))
    return range(8 * op.group, 257, 8 * op.group)


def simplest_descriptor(op: Multiplication) -> int:
    """That of its least shape, and of the first types of its kind."""
    _, [multiplicand, *_], accumulators = _TYPES[op.kind]
    shape = _widths(op)[0] // 8 << 17 | _heights(op)[0] // 16 << 24
    common = op.sparse << 2 | multiplicand << 7 | multiplicand << 10 | shape
    if isinstance(op, BlockScaledMma):
        return common | (scale_count(op) < 4) << 23
    return common | next(iter(accumulators)) << 4


@lru_cache(maxsize=256)
def decode(op: Multiplication, descriptor: int) -> Instruction:
    def wrong(problem: str) -> UndefinedError:
        return UndefinedError(f"the instruction descriptor {descriptor:#x} {problem}")

    def type_at(first: int, bits: int, types: Mapping[int, Type]) -> Type:
        if (type := types.get(field(descriptor, first, bits))) is None:
            raise wrong(f"names a type that .kind::{op.kind} lacks")
        return type

    room, multiplicands, accumulators = _TYPES[op.kind]
    is_scaled = isinstance(op, BlockScaledMma)
    if room == 4 and field(descriptor, 31):
        raise UnsupportedError("tcgen05.mma with K = 96")
    if descriptor & (_RESERVED_IF_SCALED | 1 << 31 if is_scaled else _RESERVED):
        raise wrong("has a reserved bit set")
    if field(descriptor, 2) != op.sparse:
        raise wrong("and the instruction disagree on whether A is sparse")
    a, b = (
        Multiplicand(
            type_at(7 + 3 * i, 3, multiplicands),
            is_negated=bool(field(descriptor, 13 + i)),
            is_transposed=bool(field(descriptor, 15 + i)),
            first_scale=field(descriptor, scale_id, 2) * is_scaled,
        )
        for i, scale_id in enumerate((29, 4))
    )
    instruction = Instruction(
        m=16 * field(descriptor, 24, 5),
        n=8 * field(descriptor, 17, 6),
        room=room,
        a=a,
        b=b,
        d=F32 if is_scaled else type_at(4, 2, accumulators),
        saturates=bool(field(descriptor, 3)),
        selector=field(descriptor, 0, 2) * op.sparse,
        scale=("ue8m0" if field(descriptor, 23) else "ue4m3") * is_scaled,
    )
    for problem in _problems(op, instruction):
        raise wrong(problem)
    return instruction


def _problems(op: Multiplication, instruction: Instruction) -> Iterator[str]:
    m, n, room, a, b, d, saturates, selector, scale = instruction
    if m not in _heights(op) or n not in _widths(op):
        yield f"has M = {m} and N = {n}, which this form of tcgen05.mma lacks"
    if d is F16 and BF16 in (a.type, b.type):
        yield "accumulates bf16 in f16"
    if (a.is_negated or b.is_negated) if d is S32 else saturates:
        yield "negates integers" if d is S32 else "saturates floats"
    if room == 4 and (a.is_transposed or b.is_transposed):
        yield f"transposes a matrix of .kind::{op.kind}"
    if a.is_transposed and op.a == "tensor":
        yield "transposes an A in tensor memory"
    if b.is_transposed and room == 8 and n % (16 * op.group):
        yield f"transposes a B of bytes with N = {n}"
    if selector and room <= 8:
        yield f"has a sparsity selector, which .kind::{op.kind} lacks"
    if isinstance(op, BlockScaledMma):
        if scale == "ue4m3" and scale_count(op) < 4:
            yield "has scale factors of ue4m3, which need blocks of 16"
        if a.first_scale % scale_count(op) or b.first_scale % scale_count(op):
            yield "selects misaligned scale factors"
