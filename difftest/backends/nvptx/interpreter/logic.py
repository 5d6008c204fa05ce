"""PTX ISA, "Logic and Shift Instructions", with bit fields and `prmt`."""

from functools import partial

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.interpreter.scalar import BITS, INTEGER, elementwise
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.numerics import integers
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
    result: Words = high << _WORD_BITS | _U32.extend(low)
    return result


def _funnel(
    direction: str, mode: str, type: ScalarType, low: Words, high: Words, n: Words
) -> Words:
    n = _count(mode, n)
    return _join(high, low) >> (_WORD_BITS - n if direction == "l" else n)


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
    return integers.population(type.extend(a))


@elementwise("clz", "b(32|64)")
def clz(type: ScalarType, a: Words) -> Words:
    return type.bits - integers.length(type.extend(a))


@elementwise("brev", "b(32|64)")
def brev(type: ScalarType, a: Words) -> Words:
    return integers.reverse(type.extend(a), type.bits)


@elementwise("bfind", "[su](32|64)")
def bfind(type: ScalarType, a: Words) -> Words:
    length = integers.length(np.where(type.decode(a) < 0, ~a, a) & type.mask)
    return _U32.extend(length - 1)


@elementwise("bfind", r"shiftamt\.[su](32|64)")
def bfind_shift(type: ScalarType, a: Words) -> Words:
    place = bfind(type, a)
    return np.where(place == _U32.mask, place, type.bits - 1 - place)


def _count(mode: str, n: Words) -> Words:
    return np.minimum(_U32.extend(n), _WORD_BITS) if mode == "clamp" else n % _WORD_BITS


def _extend(mode: str, type: ScalarType, a: Words, n: Words) -> Words:
    return bfe(type, a, 0 * n, _count(mode, n))


def _mask(mode: str, type: ScalarType, position: Words, length: Words) -> Words:
    return _ones(_count(mode, length)) << _count(mode, position)


for _mode in ("clamp", "wrap"):
    elementwise("szext", rf"{_mode}\.[su]32")(partial(_extend, _mode))
    elementwise("bmsk", rf"{_mode}\.b32")(partial(_mask, _mode))
    for _direction in "lr":
        elementwise("shf", rf"{_direction}\.{_mode}\.b32")(partial(_funnel, _direction, _mode))


@elementwise("lop3", "b32")
def lop3(type: ScalarType, a: Words, b: Words, c: Words, table: Words) -> Words:
    return integers.truth_table(int(table[0]), a, b, c)


@elementwise("prmt", "b32")
def prmt(type: ScalarType, a: Words, b: Words, selectors: Words) -> Words:
    place = np.arange(4, dtype=np.uint64)[:, None]
    selector = selectors >> 4 * place
    byte = _join(b, a) >> 8 * (selector & 7) & 0xFF
    byte = np.where(selector & 8, (byte >> 7) * 0xFF, byte)
    word: Words = (byte << 8 * place).sum(axis=0)
    return word


_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}
"""The selectors that a mode of `prmt` stands for, by the low bits of the last operand."""


@instruction("prmt", rf"b32\.({'|'.join(_MODES)})")
def prmt_in_mode(warp: Warp, statement: Statement) -> None:
    destination, *sources = operands(statement, 4)
    a, b, c = map(warp.read, sources)
    selectors = np.array(_MODES[statement.modifiers[1]], np.uint64)[c & 3]
    warp.write(destination, prmt(_U32, a, b, selectors), 32)
