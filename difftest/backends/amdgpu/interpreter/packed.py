"""VOP3P: a row on both halves of its operands, and multiply-adds of mixed precision."""

import re

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import INT, vec
from difftest.backends.amdgpu.interpreter.handlers import bits
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.table import ROWS, Kind, Unit
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.interpreter.valu import evaluate, modified, operands, shaped
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.machine.errors import UnsupportedError
from difftest.numerics.ieee import SINGLE
from difftest.numerics.integers import ones
from difftest.numerics.layout import Words


@step(r"v_pk_(?!mov)\w+")
def _packed(wave: Wave, statement: Statement) -> None:
    row = ROWS.get(statement.mnemonic.replace("_pk", "", 1))
    if row is None or row.kind.bits > 32:
        raise UnsupportedError(statement.mnemonic)
    operands(statement)
    port, size, (destination, *sources) = wave.vector, row.kind.bits, map(term, statement.operands)
    pairs = [
        port.get(x, vec(2, row.kind.scalar)) for x in (*sources, *[destination] * row.accumulates)
    ]

    def half(selectors: list[int], negations: list[int]) -> Words:
        values = [
            pair >> np.uint64(size * is_high) & np.uint64(ones(size))
            ^ np.uint64(is_negated << size - 1)
            for pair, is_high, is_negated in zip(pairs, selectors, negations, strict=False)
        ]
        result = evaluate(wave, statement, row, values)
        if (type := row.kind.format) and any(
            (type.is_signaling(x) & (x != result)).any() for x in values
        ):
            wave.remark = f" ({statement.mnemonic} has made a signaling NaN quiet)"
        return result

    low = half(bits(statement, "op_sel"), bits(statement, "neg_lo"))
    high = half(bits(statement, "op_sel_hi", 1), bits(statement, "neg_hi"))
    port.put(destination, low | high << np.uint64(size))


@step("v_pk_mov_b32")
def _move_pair(wave: Wave, statement: Statement) -> None:
    port, (destination, *sources) = wave.vector, map(term, statement.operands)
    chosen = zip(sources, bits(statement, "op_sel"), strict=False)
    low, high = (
        port.get(x, vec(2, INT)) >> np.uint64(32 * i) & np.uint64(ones(32)) for x, i in chosen
    )
    port.put(destination, low | high << np.uint64(32))


_MIX = re.compile(r"v_(mad|fma)_mix(?:_f32(?:_(bf16))?|(lo|hi)_(b?f16))")


@step(_MIX.pattern)
def _mix(wave: Wave, statement: Statement) -> None:
    """`op_sel_hi` says which sources are narrow. The result is a float, which is then narrowed."""
    match = _MIX.fullmatch(statement.mnemonic)
    assert match is not None
    operands(statement)
    verb, place, narrow = match[1], match[3], Kind.named(match[2] or match[4] or "f16")
    port, (destination, *sources) = wave.vector, map(term, statement.operands)
    unit, type, values = Unit.of(wave, statement.mnemonic, narrow), narrow.format, []
    assert type is not None
    for source, is_narrow, is_high in zip(
        sources, bits(statement, "op_sel_hi"), bits(statement, "op_sel"), strict=False
    ):
        value = port.get(
            source, narrow.scalar if is_narrow and not is_high else Kind.named("f32").scalar
        )
        if is_narrow:
            value = value >> np.uint64(16 * is_high) & np.uint64(ones(16))
            value = SINGLE.convert(
                type.flush(value) if unit.flushes(type, is_result=False) else value, type
            )
        values.append(modified(value, source, 32))
    result = evaluate(
        wave,
        statement._replace(modifiers=()) if place else statement,
        ROWS[f"v_{verb}_f32"],
        values,
    )
    if place:
        result = shaped(unit, statement, narrow, type.convert(result, SINGLE, unit.rounding))
        result = type.flush(result) if unit.flushes(type, is_result=True) else result
        destination = destination._replace(half=int(place == "hi"))
    port.put(destination, result)
