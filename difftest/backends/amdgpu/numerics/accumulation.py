"""The order in which CDNA1 to CDNA3 add up a dense product of floats, and what they round.

The manuals say only what is flushed. The rest is what the authors of MMA-Sim measured on GPUs.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from difftest.backends.amdgpu.targets import Isa
from difftest.numerics.formats import FloatFormat, Floats
from difftest.numerics.ieee import DOUBLE, SINGLE, Float
from difftest.numerics.layout import Ints

MEASURED = (Isa.CDNA1, Isa.CDNA2, Isa.CDNA3)

Step = Callable[[Floats, Floats, Floats], Floats]
"""`step(a, b, total)` adds the products along the last axis of `a` and `b`."""

_TERM_BITS, _SUM_BITS = 24, 31
"""How many bits CDNA3 keeps below the largest exponent: of each term, and of the products' sum."""
_ABSENT = -999
"""The exponent of a product that is zero."""


def accumulate(
    isa: Isa, formats: tuple[FloatFormat, FloatFormat], a: Floats, b: Floats, c: Floats, group: int
) -> Floats:
    """A * B + C. Before CDNA3, `group` is how many narrow products are added in a tree."""
    step: Step
    bits, is_tf32 = formats[0].bits, bool(formats[0].unused)
    if bits >= 32 and not is_tf32:
        step, group = partial(_fused, DOUBLE if bits == 64 else SINGLE), 1
    elif isa is Isa.CDNA3:
        step, group = partial(_aligned, formats), 4 if is_tf32 else 128 // bits
    elif isa is Isa.CDNA2:  # Its manual, "Matrix Arithmetic Opcodes". An operand loses its sign.
        a, b, c = (
            np.where(abs(x) < 2.0**format.min_exponent, 0.0, x)
            for x, format in zip((a, b, c), (*formats, SINGLE.format), strict=True)
        )
        step = partial(_in_pairs, lambda x: SINGLE.decode(SINGLE.flush(SINGLE.encode(x))))
    else:
        step = partial(_in_pairs, _to_single)
    rows, columns = np.broadcast_arrays(a[:, :, None], b.swapaxes(1, 2)[:, None])
    for k in range(0, a.shape[-1], group):
        c = step(rows[..., k : k + group], columns[..., k : k + group], c)
    return c


def _to_single(x: Floats) -> Floats:
    return SINGLE.decode(SINGLE.encode(x))


def _fused(type: Float, a: Floats, b: Floats, total: Floats) -> Floats:
    return type.decode(type.fma(a[..., 0], b[..., 0], total))


def _in_pairs(round: Callable[[Floats], Floats], a: Floats, b: Floats, total: Floats) -> Floats:
    terms = round(a * b + 0.0)
    while terms.shape[-1] > 1:
        terms = round(terms[..., 0::2] + terms[..., 1::2])
    return round(total + terms[..., 0])


def _cut(whole: Callable[[Floats], Floats], x: Floats, exponents: Ints) -> Floats:
    """Without its bits below those exponents."""
    return np.ldexp(whole(np.ldexp(x, -exponents)), exponents)


def _aligned(
    formats: tuple[FloatFormat, FloatFormat], a: Floats, b: Floats, total: Floats
) -> Floats:
    """The products are cut toward zero. Their sum and the addend are then cut downward."""
    products, is_fp8 = a * b, formats[0].bits == 8
    exponents = np.where(products == 0, _ABSENT, formats[0].exponents(a) + formats[1].exponents(b))
    peak = exponents.max(axis=-1)

    def part(places: slice) -> Floats:
        last = exponents[..., places].max(axis=-1, keepdims=True) - _TERM_BITS
        terms = _cut(np.trunc, products[..., places], last)
        return _cut(np.floor, terms.sum(axis=-1), peak - _TERM_BITS)

    # The even and the odd products of eight-bit floats are first added on their own.
    dot = part(np.s_[0::2]) + part(np.s_[1::2]) if is_fp8 else part(np.s_[:])
    own = np.where(total == 0, SINGLE.format.min_exponent, SINGLE.format.exponents(total))
    top = np.maximum(peak, own)
    addend = _cut(np.floor, total, top - _TERM_BITS)
    addend = np.where(is_fp8 & (own < top - _TERM_BITS - 1), 0, addend)
    result = _cut(np.floor, dot, top - _SUM_BITS) + addend + 0.0
    overflowed = np.where(abs(products) < 2.0**128, 0, products * np.inf).sum(axis=-1)
    special = products.sum(axis=-1) + total
    result = np.where(overflowed == 0, result, overflowed)
    return _to_single(np.where(np.isfinite(special), result, special))
