"""The V_CVT instructions on small floats, as their pseudo-code selects and places the elements."""

import re

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.conversion import Element
from difftest.backends.amdgpu.families.types import FLOAT, SHORT, UINT
from difftest.backends.amdgpu.interpreter.handlers import (
    Operands,
    UnspecifiedError,
    bits,
    instruction,
    number,
    word,
)
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.numerics.conversions import (
    Converter,
    block_scale,
    float_scale,
    interleave,
)
from difftest.backends.amdgpu.numerics.packed import (
    insert,
    is_inline,
    is_modified,
    names_half,
    read_half,
    split,
    write_half,
)
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import Isa
from difftest.machine.errors import UndefinedError
from difftest.numerics.formats import Floats
from difftest.numerics.layout import Dwords, Ints

_SMALL = "(fp8|bf8|fp6|bf6|fp4)"
_WIDE = "(f32|f16|bf16)"
_PREFIX = r"v_cvt_(scalef32_)?(sr_)?((2x)?pk\d*_)?"
_WITH_E5M3 = ("v_cvt_f32_fp8", "v_cvt_pk_fp8_f32", "v_cvt_sr_fp8_f32")


class _Decoded:
    """What the mnemonic says, and the operands that every conversion reads alike."""

    def __init__(self, statement: Statement, operands: Operands) -> None:
        self.statement, self.operands = statement, operands
        *self.words, dst, src = statement.mnemonic.split("_")
        isa = operands.target.isa
        if "clamp" in statement.modifiers and statement.mnemonic in _WITH_E5M3 and isa is Isa.CDNA5:
            src, dst = (name.replace("fp8", "e5m3") for name in (src, dst))
        self.src, self.dst = Element(src), Element(dst)
        self.converter = Converter.of(self.src, self.dst, isa, operands.clamps_overflow)
        packing = re.search(r"(2x)?pk(\d*)", statement.mnemonic)
        self.count = int(packing[2] or 2) * (2 if packing[1] else 1) if packing else 1
        self.is_scaled = "scalef32" in self.words
        if self.count > 2 and isa is Isa.CDNA5:
            _refuse_overlap(statement)

    def scale(self) -> Floats | float:
        last = len(self.statement.operands) - 1
        return float_scale(self.operands.read(last, FLOAT)) if self.is_scaled else 1.0

    def unmodified(self, index: int) -> int:
        """`index`, if that operand has no modifier. Those are for wide floats."""
        if is_modified(text := self.statement.operands[index]) or term(text).is_extended:
            raise UndefinedError(f"{self.statement.mnemonic} cannot modify {text}")
        return index

    def small_source(self) -> Ints:
        type = SHORT if names_half(self.statement.operands[1]) else self.src.packed(self.count)
        return split(self.operands.read(self.unmodified(1), type), self.src.bits)

    def wide_source(self, index: int, count: int) -> Ints:
        type = self.src.packed(count)
        if type.bits == 16:
            return split(read_half(self.statement, self.operands, index, type), 16)[:, :1]
        text = self.statement.operands[index]
        if type.length == 2 and self.src.bits == 16 and is_inline(text) and term(text).constant:
            # The manuals say which halves it fills only for packed math and dot products.
            raise UnspecifiedError("an inline constant as the two halves that are converted")
        return split(self.operands.read(index, type), self.src.bits)


@instruction(f"{_PREFIX}{_WIDE}_{_SMALL}")
def _widen(statement: Statement, operands: Operands) -> Dwords:
    it = _Decoded(statement, operands)
    first = _source_part(statement, it.count * it.src.bits, it.is_scaled) * it.count
    result = it.converter.nearest(it.small_source()[:, first : first + it.count], it.scale())
    return write_half(statement, operands, result) if it.count * it.dst.bits == 16 else result


def _source_part(statement: Statement, width: int, is_scaled: bool) -> int:
    if sdwa := word(statement, "src0_sel"):
        unit, _, part = sdwa.partition("_")
        if unit != ("BYTE" if width == 8 else "WORD"):
            raise UndefinedError(f"{statement.mnemonic} cannot select {sdwa}")
        return int(part)
    low, high = bits(statement, "op_sel")[:2]
    if width == 8:
        return low + 2 * high if is_scaled else number(statement, "byte_sel")
    return low if width == 16 and not names_half(statement.operands[1]) else 0


@instruction(rf"v_cvt_scale_pk\d+_{_WIDE}_{_SMALL}")
def _widen_block(statement: Statement, operands: Operands) -> Dwords:
    it = _Decoded(statement, operands)
    scales = operands.read(it.unmodified(2), UINT)
    factor = block_scale(scales, number(statement, "scale_sel"), it.src.bits)
    return it.converter.nearest(it.small_source(), factor)


@instruction(f"{_PREFIX}{_SMALL}_{_WIDE}|v_cvt_sr_(pk_)?b?f16_f32")
def _narrow(statement: Statement, operands: Operands) -> Dwords:
    it = _Decoded(statement, operands)
    is_stochastic = "sr" in it.words
    sources = len(statement.operands) - 1 - is_stochastic - it.is_scaled
    parts = [it.wide_source(1 + i, it.count // sources) for i in range(sources)]
    codes = interleave(*parts) if sources == 2 else parts[0]
    if is_stochastic:
        seed = operands.read(it.unmodified(1 + sources), UINT)
        noise = it.converter.noise(seed, it.count, is_scaled=it.is_scaled)
        result = it.converter.stochastic(codes, noise, 1 / it.scale())
    else:
        result = it.converter.nearest(codes, 1 / it.scale())
    width = it.count * it.dst.bits
    if width == 8:
        low, high = bits(statement, "op_sel")[2:]
        place = number(statement, "byte_sel") or low + 2 * high
        return insert(operands.read(0, UINT), result, 8, place)
    return write_half(statement, operands, result) if width == 16 else result


def _refuse_overlap(statement: Statement) -> None:
    destination, *sources = map(term, statement.operands)
    read = {number for x in sources if x.bank is Bank.VECTOR for number in x.numbers}
    if read.intersection(destination.numbers):
        raise UndefinedError(f"the destination of {statement.mnemonic} overlaps a source")
