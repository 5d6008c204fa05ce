"""Integer arithmetic, bit fields and `prmt`: a row for each instruction that has an intrinsic.

A formula takes the unsigned bits of the operands, and its result is cut to the destination's width.
PTX ISA, "Integer Arithmetic Instructions", "shf" and "prmt".
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import ClassVar, NamedTuple

from difftest.backends.nvptx.availability import Availability, since
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family
from difftest.model.operands import I16, I32, I64, Argument, Immediate, Register, Scalar, flag
from difftest.model.spelling import Intrinsic, dots

INTEGERS = {16: I16, 32: I32, 64: I64}
LETTERS = {"s16": "s", "u16": "us", "s32": "i", "u32": "ui", "s64": "ll", "u64": "ull"}
"""How the name of an intrinsic spells a type."""
A, B, C = (Register(name, I32) for name in "abc")
COUNT, SELECTOR = Register("n", I32), Register("selector", I32)
"""Operands of which only small values, or only nibbles, tell anything."""
_VOLTA = since("sm_70", ptx=76)
_DOT_PRODUCTS = since("sm_61", ptx=60)


class Row(NamedTuple):
    intrinsic: Intrinsic
    result: Scalar
    sources: tuple[Argument, ...]
    formula: Callable[..., int]
    availability: Availability = ANYWHERE
    open_at: int | None = None
    """The bits of `a` for which any result will do."""


def nvvm(*parts: object) -> Intrinsic:
    return Intrinsic(dots("llvm.nvvm", *parts))


def number(type: str, bits: int, width: int = 0) -> int:
    """What the low bits stand for, in a type such as s32. `width` replaces the type's own."""
    width = width or int(type[1:])
    bits %= 1 << width
    return bits - (bits >> width - 1 << width) * type.startswith("s")


def _high_product(type: str, a: int, b: int) -> int:
    return number(type, a) * number(type, b) >> int(type[1:])


def _product_24(type: str, a: int, b: int) -> int:
    return number(type, a, 24) * number(type, b, 24)


def _distance(type: str, a: int, b: int, c: int) -> int:
    return c + abs(number(type, a) - number(type, b))


def _dot(types: tuple[str, str], count: int, first: int, a: int, b: int, c: int) -> int:
    width = 32 // count
    return c + sum(
        number(types[0], a >> width * i, width) * number(types[1], b >> 8 * (first + i), 8)
        for i in range(count)
    )


def _arithmetic() -> Iterator[tuple[str, Row]]:
    for type, letter in LETTERS.items():
        word = INTEGERS[int(type[1:])]
        a, b, c = (Register(name, word) for name in "abc")
        yield (
            f"mul.hi.{type}",
            Row(nvvm("mulhi", letter), word, (a, b), partial(_high_product, type)),
        )
        yield f"sad.{type}", Row(nvvm("sad", letter), word, (a, b, c), partial(_distance, type))
    for type in ("s32", "u32"):
        called = nvvm("mul24", LETTERS[type])
        yield f"mul24.lo.{type}", Row(called, I32, (A, B), partial(_product_24, type))
    for x, y in product(("s32", "u32"), repeat=2):
        called = nvvm("idp4a", x[0], y[0])._replace(since=20)
        formula = partial(_dot, (x, y), 4, 0)
        yield f"dp4a.{x}.{y}", Row(called, I32, (A, B, C), formula, _DOT_PRODUCTS)
        for half, first in (("lo", 0), ("hi", 2)):
            passed = A, B, flag("is_hi", first), C
            called = nvvm("idp2a", x[0], y[0])._replace(since=20, arguments=passed)
            formula = partial(_dot, (x, y), 2, first)
            yield f"dp2a.{half}.{x}.{y}", Row(called, I32, (A, B, C), formula, _DOT_PRODUCTS)


def _limited(mode: str, count: int) -> int:
    return min(count, 32) if mode == "clamp" else count % 32


def _mask(mode: str, position: int, length: int) -> int:
    return (1 << _limited(mode, length)) - 1 << _limited(mode, position)


def _extended(mode: str, type: str, a: int, count: int) -> int:
    return number(type, a, width) if (width := _limited(mode, count)) else 0


def _funnel(direction: str, low: int, high: int, count: int) -> int:
    both, count = high << 32 | low, _limited("clamp", count)
    return both << count >> 32 if direction == "l" else both >> count


def _leading_bit(type: str, is_shift: bool, a: int) -> int:
    place = max(number(type, a), ~number(type, a)).bit_length() - 1
    return int(type[1:]) - 1 - place if is_shift and place >= 0 else place


def _permuted(a: int, b: int, selector: int) -> int:
    def byte(nibble: int) -> int:
        chosen = (b << 32 | a) >> 8 * (nibble & 7)
        return (-(chosen >> 7 & 1) if nibble & 8 else chosen) & 0xFF

    return sum(byte(selector >> 4 * i) << 8 * i for i in range(4))


_MODES: Mapping[str, Callable[[int, int], int]] = {
    "f4e": lambda selector, i: selector + i,
    "b4e": lambda selector, i: (selector - i) % 8,
    "rc8": lambda selector, i: selector,
    "ecl": max,
    "ecr": min,
    "rc16": lambda selector, i: selector % 2 * 2 + i % 2,
}
"""Which byte of the sources becomes byte `i`, for each mode of `prmt`."""


def _permuted_in(mode: str, a: int, b: int, selector: int) -> int:
    return _permuted(a, b, sum(_MODES[mode](selector % 4, i) << 4 * i for i in range(4)))


def _bits() -> Iterator[tuple[str, Row]]:
    yield "prmt.b32", Row(nvvm("prmt"), I32, (A, B, SELECTOR), _permuted)
    for mode in _MODES:
        called, formula = nvvm("prmt", mode)._replace(since=21), partial(_permuted_in, mode)
        if mode in ("f4e", "b4e"):
            yield f"prmt.b32.{mode}", Row(called, I32, (A, B, SELECTOR), formula)
        else:  # The mode reads no byte of `b`.
            sources = A, Immediate("b", 0, range(1)), SELECTOR
            called = called._replace(arguments=(A, SELECTOR))
            yield f"prmt.b32.{mode}", Row(called, I32, sources, formula)
    for direction in "lr":
        called = Intrinsic(f"llvm.nvvm.fsh{direction}.clamp", I32, 20, arguments=(B, A, COUNT))
        formula = partial(_funnel, direction)
        yield f"shf.{direction}.clamp.b32", Row(called, I32, (A, B, COUNT), formula)
    for mode in ("clamp", "wrap"):
        called, counts = nvvm("bmsk", mode)._replace(since=21), (COUNT._replace(name="m"), COUNT)
        yield f"bmsk.{mode}.b32", Row(called, I32, counts, partial(_mask, mode), _VOLTA)
        for type, stem in (("s32", "sext"), ("u32", "zext")):
            called, formula = nvvm(stem, mode)._replace(since=21), partial(_extended, mode, type)
            yield f"szext.{mode}.{type}", Row(called, I32, (A, COUNT), formula, _VOLTA)
    for type, is_shift in product(("s32", "u32", "s64", "u64"), (False, True)):
        a = Register("a", INTEGERS[int(type[1:])])
        passed = a, flag("shiftamt", is_shift)
        called = Intrinsic(f"llvm.nvvm.flo.{type[0]}", a.type, 20, arguments=passed)
        row = Row(called, I32, (a,), partial(_leading_bit, type, is_shift))
        yield dots("bfind", is_shift and "shiftamt", type), row


@dataclass(frozen=True, kw_only=True)
class RowOp(PtxOp):
    """All that there is to say of it stands in one row."""

    rows: ClassVar[Mapping[str, Row]]
    form: str

    @property
    def row(self) -> Row:
        return self.rows[self.form]

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.form.partition(".")[0], self.row.availability)

    def mnemonic(self, target: PtxTarget) -> str:
        return self.form

    def operands(self) -> tuple[Argument, ...]:
        return Register("d", self.row.result, is_result=True), *self.row.sources

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self.row.intrinsic


@family("int-arith", groups=["scalar"], section="Integer Arithmetic Instructions")
class IntegerArithmetic(RowOp):
    """Multiply integers in part, or sum their differences or products."""

    builtins: ClassVar = {19: "mul24_* mulhi_*i mulhi_*ll sad_*i"}
    rows: ClassVar = dict(_arithmetic())
    form: str = axis(*rows)


@family("int-bits", groups=["scalar"], section="Integer Arithmetic Instructions")
class IntegerBits(RowOp):
    """Permute bytes, shift through a funnel, make or apply a mask, or find the leading bit."""

    builtins: ClassVar = {19: "prmt"}
    rows: ClassVar = dict(_bits())
    form: str = axis(*rows)
