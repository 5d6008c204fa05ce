"""PTX ISA, "Integer Arithmetic Instructions" and "Extended-Precision Integer Arithmetic"."""

from functools import partial

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.interpreter.scalar import INTEGER, elementwise, type_of
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.numerics import integers, scalars
from difftest.numerics.integers import exact, saturate, wrap
from difftest.numerics.layout import Words
from difftest.numerics.scalars import ScalarType

NARROW = "[su](16|32)"
PACKED = f"{INTEGER}|[su]16x2"
_CARRY = "%carry"

elementwise("add", PACKED)(scalars.add)
elementwise("min", PACKED)(scalars.minimum)
elementwise("max", PACKED)(scalars.maximum)
elementwise("sub", PACKED)(lambda type, a, b: a - b)
elementwise("neg", INTEGER)(lambda type, a: -a)
elementwise("abs", INTEGER)(lambda type, a: np.where(type.decode(a) < 0, -a, a))
elementwise("add", r"sat\.s32")(
    lambda type, a, b: saturate(type.decode(a) + type.decode(b), 32, True)
)
elementwise("sub", r"sat\.s32")(
    lambda type, a, b: saturate(type.decode(a) - type.decode(b), 32, True)
)


def _rectified(choose: scalars.Operation, type: ScalarType, a: Words, b: Words) -> Words:
    return scalars.maximum(type, choose(type, a, b), 0 * a)


for _opcode, _choose in (("min", scalars.minimum), ("max", scalars.maximum)):
    elementwise(_opcode, r"relu\.s(32|16x2)")(partial(_rectified, _choose))


@elementwise("mul", rf"lo\.{INTEGER}")
@elementwise("mul", rf"wide\.{NARROW}", result=2)
def mul(type: ScalarType, a: Words, b: Words) -> Words:
    return type.extend(a) * type.extend(b)


@elementwise("mul", rf"hi\.{INTEGER}")
def mul_hi(type: ScalarType, a: Words, b: Words) -> Words:
    return integers.multiply_high(a & type.mask, b & type.mask, type.bits, type.is_signed)


@elementwise("mad", rf"lo\.{INTEGER}")
@elementwise("mad", rf"wide\.{NARROW}", result=2)
def mad(type: ScalarType, a: Words, b: Words, c: Words) -> Words:
    return mul(type, a, b) + c


@elementwise("mad", rf"hi\.{INTEGER}")
def mad_hi(type: ScalarType, a: Words, b: Words, c: Words) -> Words:
    return mul_hi(type, a, b) + c


@elementwise("mul24", r"lo\.[su]32")
def mul24(type: ScalarType, a: Words, b: Words) -> Words:
    return mul(ScalarType(type.kind, 24), a, b)


@elementwise("sad", INTEGER)
def sad(type: ScalarType, a: Words, b: Words, c: Words) -> Words:
    result: Words = scalars.maximum(type, a, b) - scalars.minimum(type, a, b) + c
    return result


@elementwise("div", INTEGER)
def div(type: ScalarType, a: Words, b: Words) -> Words:
    """Dividing by zero gives an unspecified value, and no trap."""
    x, y = (exact(each & type.mask, type.bits, type.is_signed) for each in (a, b))
    return wrap(np.where(y == 0, -1, integers.truncating_divide(x, y)), 64)


@elementwise("rem", INTEGER)
def rem(type: ScalarType, a: Words, b: Words) -> Words:
    result: Words = a - div(type, a, b) * b
    return result


@instruction("dp4a", r"[su]32\.[su]32")
@instruction("dp2a", r"(lo|hi)\.[su]32\.[su]32")
def dot(warp: Warp, statement: Statement) -> None:
    destination, *sources = operands(statement, 4)
    (a, b, total), count = map(warp.read, sources), int(statement.opcode[2])

    def part(word: Words, type: str, size: int, index: int) -> Words:
        return ScalarType(type[0], size).extend(word >> size * index)

    *_, first, second = statement.modifiers
    for i in range(count):
        total = total + part(a, first, 32 // count, i) * part(
            b, second, 8, i + 2 * ("hi" in statement.modifiers)
        )
    warp.write(destination, total, 32)


@instruction("add", rf"cc\.{INTEGER}")
@instruction("sub", rf"cc\.{INTEGER}")
@instruction("mad", rf"(lo|hi)\.cc\.{INTEGER}")
@instruction("addc", rf"(cc\.)?{INTEGER}")
@instruction("subc", rf"(cc\.)?{INTEGER}")
@instruction("madc", rf"(lo|hi)\.(cc\.)?{INTEGER}")
def with_carry(warp: Warp, statement: Statement) -> None:
    type, verb = type_of(statement), statement.opcode[:3]
    destination, *sources = operands(statement, 4 if verb == "mad" else 3)
    *factors, last = map(warp.read, sources)
    first = (
        (mul_hi if "hi" in statement.modifiers else mul)(type, *factors)
        if verb == "mad"
        else factors[0]
    )
    a, b = (exact(x & type.mask, type.bits, False) for x in (first, last))
    if statement.opcode.endswith("c"):
        b = b + warp.registers.get(_CARRY, last & 1).astype(b.dtype)
    total = a - b if verb == "sub" else a + b
    warp.write(destination, total, type.bits)
    if "cc" in statement.modifiers:
        warp.registers.setdefault(_CARRY, last & 1)
        warp.write(_CARRY, integers.overflows(total, type.bits, False), 1)
