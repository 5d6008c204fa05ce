"""The elements that a lane packs into its registers, and the halves of a register."""

import re

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import UINT, vec
from difftest.backends.amdgpu.interpreter.handlers import Operands, bits
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.machine.semantics import Values
from difftest.model.operands import Scalar
from difftest.numerics.layout import Dwords, Ints, pack, unpack


def split(words: Dwords, width: int) -> Ints:
    """As [lane, element], the lowest first."""
    return unpack(words.astype(np.uint64), 32, width)


def join(elements: Ints, width: int) -> Dwords:
    """The inverse of `split`. Zeros fill the last word."""
    padding = -elements.shape[1] * width % 32 // width
    return pack(np.pad(elements, ((0, 0), (0, padding))), width, 32).astype(np.uint32)


def insert(words: Dwords, part: Dwords, width: int, place: int) -> Dwords:
    """Replace one of the parts of `width` bits that a word has."""
    parts = split(words, width)
    parts[:, place] = part[:, 0]
    return join(parts, width)


def is_inline(operand: str) -> bool:
    """Whether it is a constant that the operand field holds. Literals are printed in hex."""
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", operand))


def is_modified(operand: str) -> bool:
    return term(operand).is_negated or term(operand).is_absolute


def names_half(operand: str) -> bool:
    return term(operand).half is not None


def read_half(statement: Statement, operands: Operands, index: int, type: Scalar) -> Dwords:
    """A source of 16 bits, from the half that its name or else OPSEL selects."""
    if bits(statement, "op_sel")[index - 1] and not names_half(statement.operands[index]):
        return operands.read(index, vec(2, type)) >> np.uint32(16)
    return operands.read(index, type)


def write_half(statement: Statement, operands: Operands, result: Dwords) -> Dwords:
    """The new value of the destination, given a result of 16 bits."""
    if names_half(statement.operands[0]):
        return result
    place = bits(statement, "op_sel")[len(statement.operands) - 1]
    return insert(operands.read(0, UINT), result, 16, place)


def assign_elements(values: Values, name: str, width: int, elements: Ints) -> None:
    values[name] = join(elements, width)
