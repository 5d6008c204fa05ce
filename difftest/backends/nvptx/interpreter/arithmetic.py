"""PTX ISA, "Integer Arithmetic Instructions", and the few on floats that surround an op."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difftest.backends.nvptx.interpreter.scalar import INTEGER, elementwise
from difftest.numerics import scalars
from difftest.numerics.layout import Words
from difftest.numerics.scalars import ScalarType

FLOAT = r"(ftz\.)?(f32|f64|b?f16(x2)?)"
ROUNDED = rf"(rn\.)?{FLOAT}"
NARROW = "[su](16|32)"

elementwise("add", f"{INTEGER}|{ROUNDED}")(scalars.add)
elementwise("min", f"{INTEGER}|{FLOAT}")(scalars.minimum)
elementwise("max", f"{INTEGER}|{FLOAT}")(scalars.maximum)


@elementwise("sub", f"{INTEGER}|{ROUNDED}")
def sub(type: ScalarType, a: Words, b: Words) -> Words:
    return scalars.add(type, a, neg(type, b))


@elementwise("neg", f"{INTEGER}|{FLOAT}")
def neg(type: ScalarType, a: Words) -> Words:
    """The ISA leaves the bits of a NaN open. It keeps its payload here, as in LLVM IR."""
    return _flushed(type, a) ^ type.sign if type.is_float else -a


@elementwise("abs", f"{INTEGER}|{FLOAT}")
def absolute(type: ScalarType, a: Words) -> Words:
    if type.is_float:
        return _flushed(type, a) & ~type.sign
    return np.where(type.decode(a) < 0, -a, a)


def _flushed(type: ScalarType, a: Words) -> Words:
    return np.where(type.decode(a) == 0, a & type.sign, a) if type.flushes else a


@elementwise("mul", rf"lo\.{INTEGER}")
@elementwise("mul", rf"wide\.{NARROW}", widens=True)
def mul(type: ScalarType, a: Words, b: Words) -> Words:
    return type.extend(a) * type.extend(b)


@elementwise("mul", rf"hi\.{INTEGER}")
def mul_hi(type: ScalarType, a: Words, b: Words) -> Words:
    return _exactly(lambda x, y: x * y >> type.bits, type, a, b)


@elementwise("mad", rf"lo\.{INTEGER}")
@elementwise("mad", rf"wide\.{NARROW}", widens=True)
def mad(type: ScalarType, a: Words, b: Words, c: Words) -> Words:
    return mul(type, a, b) + c


@elementwise("mad", rf"hi\.{INTEGER}")
def mad_hi(type: ScalarType, a: Words, b: Words, c: Words) -> Words:
    return mul_hi(type, a, b) + c


@elementwise("div", INTEGER)
def div(type: ScalarType, a: Words, b: Words) -> Words:
    """It rounds towards zero. Dividing by zero gives an unspecified value, and no trap."""

    def quotient(x: int, y: int) -> int:
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) if y else -1

    return _exactly(quotient, type, a, b)


@elementwise("rem", INTEGER)
def rem(type: ScalarType, a: Words, b: Words) -> Words:
    return a - div(type, a, b) * b


def _exactly(function: Callable[[Any, Any], int], type: ScalarType, a: Words, b: Words) -> Words:
    """In Python's integers, which do not overflow."""
    results = map(function, type.decode(a).tolist(), type.decode(b).tolist())
    return np.array([result % 2**64 for result in results], np.uint64)
