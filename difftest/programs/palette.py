"""The types and the constants that programs are made of."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from difftest.ir.types import (
    I1,
    I8,
    I32,
    I64,
    Array,
    Integer,
    Leaf,
    Real,
    Scalar,
    Struct,
    Type,
    Vector,
    element_of,
)
from difftest.programs.choices import Choices, weighted

I16, I128, I256 = Integer(16), Integer(128), Integer(256)
HALF, BFLOAT, FLOAT, DOUBLE = map(Real, ("half", "bfloat", "float", "double"))
Number = int | float
Numeric = Integer | Real

ODD = tuple(map(Integer, (24, 2, 4, 7, 12, 15, 17, 31, 33, 40, 48, 63, 65, 68, 96)))
INTEGERS = (*weighted({I32: 40, I64: 26, I16: 22, I8: 16, I1: 4, I128: 3}), *ODD, I256)
FLOATS = weighted({FLOAT: 5, HALF: 4, DOUBLE: 2, BFLOAT: 2})
NUMBERS: tuple[Numeric, ...] = (*INTEGERS, *FLOATS * 6)
LENGTHS = weighted({2: 14, 4: 7, 3: 5, 8: 2, 1: 1, 5: 1, 6: 1, 16: 1})
_MAX_VECTOR_BITS = 512

_SPECIAL = (1.0, 0.0, -0.0, -1.0, math.inf, -math.inf, math.nan)
_INLINE = (0.5, 2.0, 4.0, -0.5, -2.0, -4.0, 1 / (2 * math.pi))
"""AMD's instructions can hold these, and can scale their result by the first three."""
_LIMITS = (127.0, 255.0, 32767.0, 65504.0, 65535.0, 2.0**24, 2.0**31, 2.0**32, 2.0**63)


class Value(NamedTuple):
    type: Type
    text: str
    number: Number | None = None
    """If it is a constant, its value; that of a vector is its first element."""

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def is_ordinary(type: Leaf) -> bool:
    return element_of(type).bits in (8, 16, 32, 64)


def carrier(type: Leaf) -> Leaf:
    """The type in which a value is passed, so that a vector of odd integers is not."""
    if not isinstance(type, Vector) or is_ordinary(type) or type.element.bits >= 128:
        return type
    return Vector(type.length, Integer(max(8, 1 << (type.element.bits - 1).bit_length())))


def number_type(choices: Choices, kinds: Sequence[Numeric] = NUMBERS, vectors: int = 25) -> Leaf:
    """`vectors` is their share, in percent."""
    element = choices.pick(kinds)
    if not choices.chance(vectors if is_ordinary(element) or element == I1 else vectors // 4):
        return element
    return Vector(min(choices.pick(LENGTHS), _MAX_VECTOR_BITS // element.bits), element)


def any_type(choices: Choices, depth: int = 2) -> Type:
    """Odd widths and lengths are likelier than in arithmetic, as they are hard to lay out."""
    if not depth or not choices.chance(35):
        return number_type(choices, ODD if choices.chance(20) else NUMBERS, 45)
    if choices.chance(40):
        return Array(choices.pick((2, 1, 3, 4, 5, 0)), any_type(choices, depth - 1))
    fields = tuple(any_type(choices, depth - 1) for _ in range(choices.pick((2, 2, 1, 3, 3, 4))))
    return Struct(fields, is_packed=choices.chance(25))


def integer(choices: Choices, bits: int) -> int:
    match choices.below(12):
        case 0 | 1:
            return choices.pick((1, 0, -1, 2))
        case 2 | 3:
            return choices.between(-17, 65)
        case 4:
            return 1 << choices.below(bits)
        case 5:
            return (1 << choices.between(1, bits)) - 1
        case 6:
            edge = 1 << min(bits - 1, choices.pick((128, 7, 8, 15, 16, 23, 24, 31, 32)))
            return choices.pick((edge, edge - 1, -edge, -edge - 1, edge + 1))
        case 7:
            return (1 << choices.between(1, bits)) - 1 << choices.below(bits)
        case 8 | 9:
            picks = (choices.pick((0, 0xFF, 0, 0xFF, 0x80, 0x7F)) for _ in range(-(-bits // 8)))
            return int.from_bytes(bytes(picks))
        case 10:
            return choices.pick((1, -1)) * choices.below(1 << choices.between(1, bits))
    return choices.below(1 << bits)


def bounds(choices: Choices, type: Scalar) -> tuple[int, int]:
    """Those of a range, which the second is just beyond."""
    top = 1 << choices.between(1, type.bits - 2)
    return choices.pick((0, -top, 1)), top + choices.below(2)


def shift(choices: Choices, bits: int) -> int:
    """An amount that is not poison."""
    usual = (1, bits - 1, 8, 16, 24, bits // 2, bits - 8, 8 * choices.below(8), 31, 32, 33)
    return (choices.below(bits) if choices.chance(35) else choices.pick(usual)) % bits


def real(choices: Choices, type: Real) -> float:
    match choices.below(10):
        case 0 | 1 | 2 | 3:
            return choices.pick(_SPECIAL[:4] if choices.chance(65) else _SPECIAL)
        case 4 | 5:
            return choices.pick(_INLINE)
        case 6:
            return choices.pick((1, -1)) * choices.pick(_LIMITS)
        case 7:
            format = type.format
            codes = (1, format.fraction, format.fraction + 1, format.infinity - 1, format.one - 1)
            return choices.pick((1, -1)) * decoded(type, choices.pick(codes))
        case 8:
            return choices.pick((1, -1)) * 2.0 ** choices.between(-14, 15)
    return choices.between(-100, 100) / choices.pick((1, 10, 3))


def constant(choices: Choices, type: Leaf) -> Value:
    element = element_of(type)

    def number() -> Number:
        return real(choices, element) if isinstance(element, Real) else integer(choices, bits)

    bits, is_mixed = element.bits, isinstance(type, Vector) and choices.chance(35)
    if isinstance(type, Vector) and is_mixed:
        return literal(type, *(number() for _ in range(type.length)))
    return literal(type, number())


def literal(type: Leaf, *numbers: Number) -> Value:
    """One number stands for all elements."""
    element = element_of(type)
    if isinstance(element, Real):
        texts = [_float_text(element, float(x).hex()) for x in numbers]
    else:
        half = 1 << element.bits - 1
        numbers = tuple((int(x) + half) % (2 * half) - half for x in numbers)
        texts = [str(bool(x)).lower() if element == I1 else str(x) for x in numbers]
    if not isinstance(type, Vector):
        return Value(type, texts[0], numbers[0])
    items = ", ".join(f"{element} {x}" for x in texts)
    return Value(type, f"<{items}>" if texts[1:] else f"splat ({items})", numbers[0])


@np.errstate(all="ignore")
def decoded(type: Real, bits: int) -> float:
    return float(type.format.decode(np.array([bits], np.uint64))[0])


@lru_cache(maxsize=4096)
@np.errstate(all="ignore")
def _float_text(type: Real, number: str) -> str:
    """The number is in hex, since 0.0 and -0.0 are one key."""
    bits = int(type.format.encode(np.array([float.fromhex(number)]))[0])
    if type.bits == 16:
        return f"0x{'H' if type == HALF else 'R'}{bits:04X}"
    return f"0x{int(np.float64(decoded(type, bits)).view(np.uint64)):016X}"
