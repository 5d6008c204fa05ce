"""How the vector ALU gets the operands of a row and places its result: modifiers, halves, SDWA."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.interpreter.handlers import word
from difftest.backends.amdgpu.interpreter.table import Kind, Row, Unit
from difftest.backends.amdgpu.interpreter.terms import Term, selections, term
from difftest.backends.amdgpu.interpreter.wave import Port, Wave
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.numerics.integers import ones, signed, wrap
from difftest.numerics.layout import Words

_UNDERSTOOD = re.compile(
    r"clamp|mul:[24]|div:2|(op_sel(_hi)?|neg_(lo|hi)|src[01]_sel|dst_sel|dst_unused|bitop3):.*"
)
_PARTS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)} | {
    f"BYTE_{i}": (8 * i, 8) for i in range(4)
}
"""SDWA's, as their first bit and their size."""
_FACTORS = {"mul:2": 2.0, "mul:4": 4.0, "div:2": 0.5}
_KEEPS_HALF = re.compile(
    r"v_(?!\w+_legacy)(mad|fma|mac|div_fixup|m\w\w3|bitop3|(add|sub)_i16|ashr_pk)\w*"
)
"""Before RDNA, the other instructions of 16 bits clear the upper half of their destination."""


class Operand(NamedTuple):
    term: Term
    part: tuple[int, int] | None


@lru_cache(maxsize=8192)
def operands(statement: Statement, first: int = 1) -> tuple[Operand, ...]:
    """The destination, and the sources from `first` on. `op_sel` becomes the half of a term."""
    for modifier in statement.modifiers:
        if not _UNDERSTOOD.fullmatch(modifier):
            raise UnsupportedError(f"{statement.mnemonic} with {modifier.partition(':')[0]}")
    if len(statement.operands) < max(first, 1):
        raise TrapError(f"{statement.mnemonic} lacks operands")
    texts = statement.operands[0], *statement.operands[first:]
    is_high = selections(word(statement, "op_sel") or "", len(texts))
    parts = ("dst_sel", "src0_sel", "src1_sel", *[""] * len(texts))
    return tuple(
        Operand(
            term(text)._replace(half=1) if is_high.get(i) else term(text),
            _PARTS.get(word(statement, parts[i]) or ""),
        )
        for i, text in enumerate(texts)
    )


def modified(value: Words, source: Term, bits: int) -> Words:
    sign = np.uint64(1 << bits - 1)
    value = value & ~sign if source.is_absolute else value
    return value ^ sign if source.is_negated else value


def fetch(port: Port, operand: Operand, kind: Kind) -> Words:
    """The bits of a source."""
    source, part = operand
    is_part_of_constant = (
        source.bank is None and (part or source.half) and isinstance(source.constant, int)
    )
    value = port.get(source, INT if is_part_of_constant else kind.scalar)
    if source.half and source.bank is None:
        value = value >> np.uint64(16)
    if part:
        value = value >> np.uint64(part[0])
        value = wrap(signed(value, part[1]), 32) if source.is_extended else wrap(value, part[1])
    return modified(value & np.uint64(ones(kind.bits)), source, kind.bits)


def evaluate(wave: Wave, statement: Statement, row: Row, sources: Sequence[Words]) -> Words:
    """From the bits of its sources to those of its result."""
    if len(sources) != len(row.sources):
        raise TrapError(
            f"{statement.mnemonic} takes {len(row.sources) + 1 - row.accumulates} operands"
        )
    unit = Unit.of(wave, statement.mnemonic, row.kind)
    shape = partial(shaped, unit, statement) if statement.modifiers else None
    return row.apply(unit, sources, clamps="clamp" in statement.modifiers, shape=shape)


def shaped(unit: Unit, statement: Statement, kind: Kind, bits: Words) -> Words:
    """Apply the output modifiers of a float."""
    type = kind.format
    assert type is not None
    is_ignored = unit.has_mode_bits and (unit.is_ieee or not unit.flushes(type, is_result=True))
    for factor in (_FACTORS[x] for x in statement.modifiers if x in _FACTORS and not is_ignored):
        bits = type.with_payload(type.encode(type.decode(bits) * factor + 0.0), bits)
    if "clamp" not in statement.modifiers:
        return bits
    x = type.decode(bits)
    clamped = np.where(x > 1, np.uint64(type.one), bits * (x > 0))
    return clamped if unit.clamps_nan else np.where(np.isnan(x), bits, clamped)


def place(
    wave: Wave, port: Port, statement: Statement, operand: Operand, value: Words, bits: int
) -> None:
    destination, part = operand
    if part:
        (at, size), unused = part, word(statement, "dst_unused")
        value = (
            wrap(signed(value, size), 32) if unused == "UNUSED_SEXT" else wrap(value, size)
        ) << np.uint64(at)
        if unused == "UNUSED_PRESERVE":
            value |= port.get(destination, INT) & ~np.uint64(ones(size) << at)
    elif bits == 16 and destination.half is None and port.rows is not None:
        keeps_half = 32 in wave.target.isa.waves or _KEEPS_HALF.fullmatch(statement.mnemonic)
        destination = destination._replace(half=0) if keeps_half else destination
    port.put(destination, value)


def run_row(row: Row, wave: Wave, statement: Statement, *, is_scalar: bool = False) -> None:
    port, (destination, *sources) = wave.scalar if is_scalar else wave.vector, operands(statement)
    if row.accumulates:
        sources.append(Operand(destination.term, None))
    values = [fetch(port, source, kind) for source, kind in zip(sources, row.sources, strict=False)]
    result = evaluate(wave, statement, row, values if len(values) == len(sources) else ())
    place(wave, port, statement, destination, result, row.result.bits)
