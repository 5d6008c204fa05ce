"""The three instructions that make a correctly rounded quotient of a reciprocal and a few FMAs.

The manuals' pseudo-code does not fit together: `v_div_scale` scales a quotient by 2^64 in either
direction, and `v_div_fmas` is said to undo that with 2^32. Here each does what the notes on it say,
so that the sequence which they describe divides.
"""

from fractions import Fraction

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.interpreter.floats import fma
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.table import Kind, Unit, rows
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.interpreter.valu import fetch, operands, shaped
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.numerics.formats import Floats
from difftest.numerics.ieee import Float
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Ints, Words


def _exponent(type: Float, bits: Words) -> Ints:
    return ((bits & type.infinity) >> type.format.mantissa).view(np.int64)


def scale(type: Float, own: Words, below: Words, above: Words) -> tuple[Words, Flags]:
    """`own` is one side of a division. The flags say where the quotient must be scaled back."""
    power = 2 * type.bits
    x, denominator, numerator = map(type.decode, (own, below, above))
    is_huge = _exponent(type, above) - _exponent(type, below) >= {32: 96, 64: 768}[type.bits]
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
    return type.encode(scaled), np.select(conditions, flags, False) & ~is_zero


@step("v_div_scale_f(32|64)", 5)
def _scale(wave: Wave, statement: Statement) -> None:
    port, kind = wave.vector, Kind.named(statement.mnemonic[-3:])
    destination, *sources = operands(statement, 2)
    unit = Unit.of(wave, statement.mnemonic, kind)
    bits, flags = scale(unit.type, *(fetch(port, source, kind) for source in sources))
    port.put(destination.term, shaped(unit, statement, kind, bits))
    wave.scalar.put(term(statement.operands[1]), wave.mask_of(flags))


def fuse(u: Unit, x: Words, y: Words, z: Words, is_scaled: Flags) -> Words:
    """An FMA that flushes no operand. Where it `is_scaled`, that is undone before it rounds."""
    result, (a, b, c) = fma(u, x, y, z), map(u.type.decode, (x, y, z))
    if (is_scaled := is_scaled & np.isfinite(a) & np.isfinite(b) & np.isfinite(c)).any():
        factors = 2.0 ** (2 * u.bits * np.where(abs(c) >= 2, 1, -1))
        a, b, c, factors = (each[is_scaled] for each in (a, b, c, factors))
        result[is_scaled] = (
            u.type.fma(a * factors, b, c * factors)
            if u.bits == 32
            else u.type.encode(_exactly(a, b, c, factors))
        )
    return result


@step("v_div_fmas_f(32|64)", 4)
def _fuse(wave: Wave, statement: Statement) -> None:
    port, kind = wave.vector, Kind.named(statement.mnemonic[-3:])
    destination, *sources = operands(statement)
    unit = Unit.of(wave, statement.mnemonic, kind)
    a, b, c = (fetch(port, source, kind) for source in sources)
    result = shaped(unit, statement, kind, fuse(unit, a, b, c, wave.flags(term("vcc"))))
    flushes = unit.flushes(unit.type, is_result=True)
    port.put(destination.term, unit.type.flush(result) if flushes else result)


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
