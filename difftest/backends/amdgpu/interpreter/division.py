"""The three instructions that make a correctly rounded quotient of a reciprocal and a few FMAs.

The manuals' pseudo-code does not fit together: `v_div_scale` scales a quotient by 2^64 in either
direction, and `v_div_fmas` is said to undo that with 2^32. Here each does what the notes on it say,
so that the sequence which they describe divides.
"""

from fractions import Fraction

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.table import ROWS, Kind, Unit, rows
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.interpreter.valu import evaluate, fetch, operands
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.numerics.formats import Floats
from difftest.numerics.ieee import Float
from difftest.numerics.layout import Ints, Words


def _exponent(type: Float, bits: Words) -> Ints:
    return ((bits & type.infinity) >> type.format.mantissa).view(np.int64)


@step("v_div_scale_f(32|64)", 5)
def _scale(wave: Wave, statement: Statement) -> None:
    port, kind = wave.vector, Kind.named(statement.mnemonic[-3:])
    destination, *sources = operands(statement, 2)
    own, below, above = (fetch(port, source, kind) for source in sources)
    type, power = Unit.of(wave, statement.mnemonic, kind).type, 2 * kind.bits
    x, denominator, numerator = map(type.decode, (own, below, above))
    is_huge = _exponent(type, above) - _exponent(type, below) >= {32: 96, 64: 768}[kind.bits]
    has_tiny_reciprocal = abs(denominator) > 1 / type.min_normal
    is_tiny = abs(numerator / denominator) < type.min_normal
    cases = [
        (is_huge, power * (own == below), True),
        (_exponent(type, below) == 0, power, False),
        (has_tiny_reciprocal & is_tiny, -power * (own == below), True),
        (has_tiny_reciprocal, -power, False),
        (is_tiny, power * (own == above), True),
        (_exponent(type, above) <= type.format.mantissa + 1, power, False),
    ]
    conditions, powers, flags = ([*column] for column in zip(*cases, strict=True))
    is_zero = (numerator == 0) | (denominator == 0)
    scaled = np.where(is_zero, np.nan, np.ldexp(x, np.select(conditions, powers)))
    port.put(destination.term, type.encode(scaled))
    wave.scalar.put(
        term(statement.operands[1]), wave.mask_of(np.select(conditions, flags, False) & ~is_zero)
    )


@step("v_div_fmas_f(32|64)", 4)
def _fused(wave: Wave, statement: Statement) -> None:
    """Where VCC is set, it scales the quotient back before it rounds."""
    port, row = wave.vector, ROWS[statement.mnemonic.replace("div_fmas", "fma")]
    destination, *sources = operands(statement)
    values = [fetch(port, source, row.kind) for source in sources]
    result = evaluate(wave, statement, row._replace(denormals="kept"), values)
    unit = Unit.of(wave, statement.mnemonic, row.kind)
    a, b, c = map(unit.type.decode, values)
    if (
        is_scaled := wave.flags(term("vcc")) & np.isfinite(a) & np.isfinite(b) & np.isfinite(c)
    ).any():
        factors = 2.0 ** (2 * unit.bits * np.where(abs(c) >= 2, 1, -1))
        a, b, c, factors = (x[is_scaled] for x in (a, b, c, factors))
        scaled = (
            unit.type.fma(a * factors, b, c * factors)
            if unit.bits == 32
            else unit.type.encode(_exactly(a, b, c, factors))
        )
        result[is_scaled] = scaled
    port.put(
        destination.term,
        unit.type.flush(result) if unit.flushes(unit.type, is_result=True) else result,
    )


def _exactly(*operands: Floats) -> Floats:
    def one(a: float, b: float, c: float, factor: float) -> float:
        try:
            return float((Fraction(a) * Fraction(b) + Fraction(c)) * Fraction(factor))
        except OverflowError:
            return np.inf

    quotients: Floats = np.vectorize(one, [np.float64])(*operands)
    return quotients


def _fix_up(u: Unit, quotient: Words, below: Words, above: Words) -> Words:
    type = u.type
    denominator, numerator = type.decode(below), type.decode(above)
    is_special = ~np.isfinite(numerator * 0 + denominator) | (numerator == 0) | (denominator == 0)
    size = np.minimum(quotient & type.sign - 1, type.infinity)  # A NaN stands for an overflow.
    if u.bits > 16:
        least = type.format.min_exponent - type.format.mantissa - 1
        size = size * (_exponent(type, above) - _exponent(type, below) >= least)
    special = type.with_payload(type.encode(numerator / denominator), above, below)
    return np.where(is_special, special, size | (below ^ above) & type.sign)


rows("div_fixup div_fixup_legacy", "f16 f32 f64", _fix_up)
