"""What the families of the matrix cores share: element types, shapes and registers."""

from __future__ import annotations

import dataclasses
import re
from abc import abstractmethod
from collections.abc import Iterable
from enum import StrEnum
from functools import cache
from typing import ClassVar, NamedTuple

from difftest.backends.amdgpu.families.types import (
    BFLOAT,
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    SHORT,
    vec,
)
from difftest.backends.amdgpu.op import GfxOp
from difftest.model.operands import Argument, Immediate, Register, Scalar
from difftest.model.spelling import Builtin, Intrinsic


class Element(StrEnum):
    """By its name in a mnemonic."""

    F64 = "f64"
    F32 = "f32"
    XF32 = "xf32"
    F16 = "f16"
    BF16 = "bf16"
    FP8 = "fp8"
    BF8 = "bf8"
    FP6 = "fp6"
    BF6 = "bf6"
    FP4 = "fp4"
    I32 = "i32"
    I8 = "i8"
    IU8 = "iu8"
    IU4 = "iu4"
    RESERVED = "reserved8"
    """The first code that names none of `MIXED`. It is given the room of the widest."""

    @property
    def bits(self) -> int:
        return int(self.lstrip("bdefiprsuvx"))

    @property
    def has_sign_bit(self) -> bool:
        """Whether the instruction is told if it is signed."""
        return self in (Element.IU8, Element.IU4)


MIXED = (Element.FP8, Element.BF8, Element.FP6, Element.BF6, Element.FP4)
"""The formats that an F8F6F4 instruction chooses from, in the order of their codes."""
MIXED_OR_RESERVED = (*MIXED, Element.RESERVED)
FP8_PAIRS = ("fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8")

_FORM = re.compile(r"(b?f\d+|i32)(f32)?_(\d+)x(\d+)x(\d+)_?([a-z\d]+)(?:_(fp8|bf8))?")
_SCALARS = {
    Element.F64: DOUBLE,
    Element.F32: FLOAT,
    Element.XF32: FLOAT,
    Element.F16: HALF,
    Element.BF16: BFLOAT,
}


class Product(NamedTuple):
    """D = A * B + C, in each of several blocks. A is m by k, and B is k by n."""

    m: int
    n: int
    k: int
    a: Element
    b: Element
    c: Element
    d: Element
    blocks: int = 1
    is_sparse: bool = False
    """Whether only two of each four neighbours in a row of A are stored."""
    is_mixed: bool = False
    """Whether it is one of the instructions on the formats of `MIXED`."""

    @property
    def stored_k(self) -> int:
        return self.k // 2 if self.is_sparse else self.k


@cache
def product_of(form: str, *, is_sparse: bool = False) -> Product:
    """That of a name like `f32_16x16x32_fp8_bf8`. With a choice of formats, in the first."""
    parts = _FORM.search(form)
    assert parts, f"{form} names no product"
    d, c, m, n, k, a, b = parts.groups()
    first = {"f8f6f4": Element.FP8, "f4": Element.FP4}
    factor = first.get(a) or Element(a)
    types = factor, Element(b or factor), Element(c or d), Element(d)
    return Product(int(m), int(n), int(k), *types, is_sparse=is_sparse, is_mixed=a in first)


class Registers(NamedTuple):
    d: Register
    a: Register
    b: Register
    c: Register


@cache
def registers_of(product: Product, wave: int, *, has_bfloat: bool) -> Registers:
    """Each lane has an equal share of each matrix. Older builtins take bf16 as short."""

    def share(name: str, element: Element, size: int) -> Register:
        type = holding(product.blocks * size // wave, element, has_bfloat=has_bfloat)
        return Register(name, type, is_result=name == "d")

    return Registers(
        share("d", product.d, product.m * product.n),
        share("a", product.a, product.m * product.stored_k),
        share("b", product.b, product.k * product.n),
        share("c", product.c, product.m * product.n),
    )


def holding(count: int, element: Element, *, has_bfloat: bool) -> Scalar:
    """Elements that LLVM has no type for are packed into words."""
    if element is Element.BF16 and not has_bfloat:
        return vec(count, SHORT)
    if element in _SCALARS:
        return vec(count, _SCALARS[element])
    return vec(max(1, count * element.bits // 32), INT)


def widened(arguments: Iterable[Argument], widest: Product, wave: int) -> tuple[Argument, ...]:
    """A builtin takes A and B in room for the widest format, whichever it is given."""
    room = {x.name: x for x in registers_of(widest, wave, has_bfloat=True)}
    return tuple(room.get(x.name, x) for x in arguments)


def switch(name: str, is_set: bool) -> Immediate:
    return Immediate(name, is_set, range(2), BOOL)


def format_code(name: str, element: Element) -> Immediate:
    return Immediate(name, MIXED_OR_RESERVED.index(element), range(len(MIXED)))


def spread(name: str, *values: int) -> str | None:
    """As `bit_list`, but a value that is more than a bit is left for the assembler to refuse."""
    return f"{name}:[{','.join(str(int(value)) for value in values)}]" if any(values) else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class MatrixOp(GfxOp):
    """A product of matrices that are spread over the lanes of a wave."""

    opcode: ClassVar[str]
    form: str
    """The rest of its name."""

    @property
    def name(self) -> str:
        return f"{self.opcode}_{self.form}"

    @property
    def product(self) -> Product:
        return product_of(self.form, is_sparse=self.opcode in ("smfmac", "swmmac"))

    @property
    def is_wave_wide(self) -> bool:
        return True

    @property
    @abstractmethod
    def since(self) -> int:
        """The first release with its builtin and its intrinsic."""

    def builtin(self, llvm: int) -> Builtin:
        return Builtin(f"__builtin_amdgcn_{self.name}", self.since)

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(f"llvm.amdgcn.{self.name.replace('_', '.')}", since=self.since)
