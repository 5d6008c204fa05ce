"""What the matrix families share. PTX ISA, "Warp Level Matrix Multiply-Accumulate Instructions"."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from difftest.backends.nvptx.availability import Availability
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.model.availability import Requirement
from difftest.model.dialect import enum
from difftest.model.op import PipelineStep, axis, option, rule
from difftest.model.operands import (
    DOUBLE,
    FLOAT,
    HALF2,
    I32,
    Operand,
    Register,
    Rounding,
    Scalar,
    Vector,
    vector,
)
from difftest.model.words import either


class Type(StrEnum):
    """The type of a matrix's elements."""

    F16 = "f16"
    F32 = "f32"
    F64 = "f64"
    BF16 = "bf16"
    TF32 = "tf32"
    S32 = "s32"
    S8 = "s8"
    U8 = "u8"
    S4 = "s4"
    U4 = "u4"
    B1 = "b1"
    E4M3 = "e4m3"
    E5M2 = "e5m2"
    E3M2 = "e3m2"
    E2M3 = "e2m3"
    E2M1 = "e2m1"

    @cached_property
    def bits(self) -> int:
        numbers = [int(digits) for digits in re.findall(r"\d+", self)]
        return numbers[0] if len(numbers) == 1 else 1 + sum(numbers)  # Sign, exponent, mantissa.

    @cached_property
    def register(self) -> Scalar:
        """How LLVM types a register of such elements."""
        return {Type.F16: HALF2, Type.F32: FLOAT, Type.F64: DOUBLE}.get(self, I32)


F16, F32, F64, BF16, TF32, S32 = Type.F16, Type.F32, Type.F64, Type.BF16, Type.TF32, Type.S32
B1, E2M1 = Type.B1, Type.E2M1
INT8 = (Type.S8, Type.U8)
INT4 = (Type.S4, Type.U4)
FP8 = (Type.E4M3, Type.E5M2)
F8F6F4 = (*FP8, Type.E3M2, Type.E2M3, Type.E2M1)
ACCUMULATORS = (F16, F32, S32, F64)


class Shape(str):
    """The sizes of a product, "m16n8k8": A is m by k, B is k by n, and C and D are m by n."""

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {name: int(size) for name, size in re.findall(r"([mnk])(\d+)", self)}

    def of(self, matrix: str) -> tuple[int, int]:
        """The rows and columns of matrix "a", "b", "c" or "d"."""
        rows, columns = {"a": ("m", "k"), "b": ("k", "n")}.get(matrix, ("m", "n"))
        return self.sizes[rows], self.sizes[columns]

    @property
    def mlir(self) -> str | None:
        return enum("shape", ", ".join(f"{name} = {size}" for name, size in self.sizes.items()))


def shapes(names: str) -> tuple[Shape, ...]:
    return tuple(map(Shape, names.split()))


class Layout(StrEnum):
    ROW = "row"
    COL = "col"


class BitOp(StrEnum):
    """What stands in for multiplication on single bits."""

    XOR = "xor"
    AND = "and"


def fragment(name: str, type: Type, bits: int, *, is_result: bool = False) -> Vector:
    """One lane's registers for a matrix of `bits` bits that is spread evenly over the warp."""
    count = max(1, bits // (WARP_SIZE * type.register.bits))
    return vector(name, count, type.register, is_result=is_result)


class Form(NamedTuple):
    """A line of an instruction's syntax, with the targets that have it."""

    multiplicands: Sequence[Type]
    shapes: Sequence[Shape]
    accumulators: Sequence[Type]
    availability: Availability


@dataclass(frozen=True, kw_only=True)
class Product(PtxOp):
    """D = A * B + C, in one of a table of forms. A family lists its own shapes and types."""

    wraps_operands = True
    pipeline_step = PipelineStep.COMPUTE
    modifier_lists = (frozenset(Type), frozenset(Layout))

    shape: Shape = axis()
    a: Type = axis()
    b: Type = axis()
    c: Type = axis(*ACCUMULATORS)
    d: Type = axis(*ACCUMULATORS)

    @abstractmethod
    def forms(self) -> Sequence[Form]:
        """The lines of syntax that apply."""

    @property
    def qualified(self) -> str:
        """The instruction in a sentence, with whatever decides which forms apply."""
        return self.family.name

    @property
    def form(self) -> Form | None:
        for form in self.forms():
            if self.a in form.multiplicands and self.shape in form.shapes:
                return form
        return None

    @rule
    def shape_for_type(self) -> str | None:
        """The shape is one that the ISA lists for the type of A."""
        return None if self.form else f"{self.qualified} has no {self.shape} for {self.a}"

    @rule
    def multiplicand_types(self) -> str | None:
        """The type of B goes with that of A."""
        if (form := self.form) and self.b not in form.multiplicands:
            return f"{self.qualified} cannot multiply {either(form.multiplicands)} with {self.b}"
        return None

    @rule
    def accumulator_types(self) -> str | None:
        """C and D have a type that the ISA lists for the type of A."""
        if form := self.form:
            for name in "cd":
                if (type := getattr(self, name)) not in form.accumulators:
                    return (
                        f"{self.qualified} on {either(form.multiplicands)} needs "
                        f"{either(form.accumulators)} for {name.upper()}, not {type}"
                    )
        return None

    def requirements(self) -> Iterator[Requirement]:
        if form := self.form:
            yield Requirement(f"{self.qualified} {self.shape} on {self.a}", form.availability)

    def bits(self, matrix: str) -> int:
        """How many bits the warp holds of matrix "a", "b", "c" or "d"."""
        rows, columns = self.shape.of(matrix)
        type: Type = getattr(self, matrix)
        return rows * columns * type.bits

    def operands(self) -> Iterator[Operand]:
        for name in "dabc":
            yield fragment(name, getattr(self, name), self.bits(name), is_result=name == "d")

    @property
    def fragments(self) -> dict[str, tuple[Register, ...]]:
        return {
            name: fragment(name, getattr(self, name), self.bits(name)).registers for name in "abcd"
        }

    @property
    def types(self) -> tuple[Type, ...]:
        """In the order of a mnemonic."""
        return self.d, self.a, self.b, self.c

    @property
    def intrinsic_types(self) -> tuple[Type, ...]:
        """The types by which LLVM tells one product from another."""
        if self.a in F8F6F4:
            return self.types
        if self.a is F16 and self.b is F16:
            return self.d, self.c
        return (self.a,) if self.a is self.b else (self.a, self.b)


@dataclass(frozen=True, kw_only=True)
class DenseProduct(Product):
    """The modifiers that wmma.mma and mma have in common."""

    alayout: Layout = option(Layout.ROW, Layout.COL)
    blayout: Layout = option(Layout.COL, Layout.ROW)
    satfinite: bool = option(False, True)
    bitop: BitOp | None = option(None, *BitOp)
    round: Rounding | None = option(None, *Rounding)

    @rule
    def bit_operation(self) -> str | None:
        """Single bits, and nothing else, take .xor or .and."""
        if self.bitop:
            return only_for(self.bitop, [B1], self.a)
        return "b1 needs .xor or .and" if self.a is B1 else None

    @rule
    def rounding(self) -> str | None:
        """Only f64 takes a rounding mode."""
        return self.round and only_for(self.round, [F64], self.a)


def only_for(modifier: str, types: Sequence[Type], got: Type) -> str | None:
    """Why `modifier` is out of place, if it is."""
    return None if got in types else f".{modifier} is for {either(types)}, not {got}"
