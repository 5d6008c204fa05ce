"""PTX ISA, "Logic and Shift Instructions", with bit fields and `prmt`."""

from functools import partial

import numpy as np

from difftest.backends.nvptx.interpreter.scalar import BITS, INTEGER, elementwise
from difftest.numerics.layout import Words
from difftest.numerics.scalars import OPERATIONS, ScalarType

_U32 = ScalarType("u", 32)
_BYTE = np.uint64(0xFF)
_WORD_BITS = np.uint64(32)

for _opcode in ("and", "or", "xor"):
    elementwise(_opcode, f"pred|{BITS}")(OPERATIONS[_opcode])


@elementwise("not", f"pred|{BITS}")
def invert(type: ScalarType, a: Words) -> Words:
    return ~a


# PTX clamps the amount of a shift to the type's width, as NumPy does to 64.


@elementwise("shl", BITS)
def shl(type: ScalarType, a: Words, amount: Words) -> Words:
    return a << _U32.extend(amount)


@elementwise("shr", f"{BITS}|{INTEGER}")
def shr(type: ScalarType, a: Words, amount: Words) -> Words:
    numbers = type.decode(a)
    shifted: Words = (numbers >> _U32.extend(amount).view(numbers.dtype)).view(np.uint64)
    return shifted


def _join(high: Words, low: Words) -> Words:
    return high << _WORD_BITS | _U32.extend(low)


def _funnel(
    direction: str, mode: str, type: ScalarType, low: Words, high: Words, n: Words
) -> Words:
    n = np.minimum(_U32.extend(n), _WORD_BITS) if mode == "clamp" else n % _WORD_BITS
    return _join(high, low) >> (_WORD_BITS - n if direction == "l" else n)


for _direction in "lr":
    for _mode in ("clamp", "wrap"):
        elementwise("shf", rf"{_direction}\.{_mode}\.b32")(partial(_funnel, _direction, _mode))


def _ones(count: Words) -> Words:
    return (np.uint64(1) << count) - 1


@elementwise("bfe", "[su](32|64)")
def bfe(type: ScalarType, a: Words, position: Words, length: Words) -> Words:
    position, length = position & _BYTE, length & _BYTE
    field = shr(type, a, position) & _ones(length)
    if not type.is_signed:
        return field
    is_negative = (length != 0) & (shr(type, a, position + length - 1) & 1 == 1)
    return np.where(is_negative, field | ~_ones(length), field)


@elementwise("bfi", "b(32|64)")
def bfi(type: ScalarType, field: Words, base: Words, position: Words, length: Words) -> Words:
    position = position & _BYTE
    mask = _ones(length & _BYTE) << position
    merged: Words = np.bitwise_or(base & ~mask, field << position & mask)
    return merged


@elementwise("popc", "b(32|64)")
def popc(type: ScalarType, a: Words) -> Words:
    count: Words = np.bitwise_count(type.extend(a)).astype(np.uint64)
    return count


@elementwise("prmt", "b32")
def prmt(type: ScalarType, a: Words, b: Words, selectors: Words) -> Words:
    place = np.arange(4, dtype=np.uint64)[:, None]
    selector = selectors >> 4 * place
    byte = _join(b, a) >> 8 * (selector & 7) & 0xFF
    byte = np.where(selector & 8, (byte >> 7) * 0xFF, byte)
    word: Words = (byte << 8 * place).sum(axis=0)
    return word
