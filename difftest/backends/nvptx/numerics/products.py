"""Floating-point dot products, to the bit, as each generation of tensor cores computes them.

The ISA leaves order and rounding open. The hardware takes a block of exact products and the
accumulator, aligns them to the largest exponent, truncates each, adds them without error and
rounds once. docs/nvptx.md says what each line of `_GENERATIONS` was checked against.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.machine.errors import UndefinedError
from difftest.model.operands import Rounding
from difftest.numerics.formats import FLOATS, FloatFormat, Floats
from difftest.numerics.layout import Ints

_F16, _F32 = FLOATS["f16"], FLOATS["f32"]


class Numbers(NamedTuple):
    """Values, and the format that decides how the hardware sees their exponents."""

    values: Floats
    format: FloatFormat

    @classmethod
    def decode(cls, codes: Ints, format: FloatFormat) -> Numbers:
        return cls(format.decode(codes), format)

    @property
    def exponents(self) -> NDArray[np.int32]:
        return self.format.exponents(self.values)


@dataclass(frozen=True)
class Datapath:
    """The parameters of a tensor core, for multiplicands of one width."""

    block: int
    """How many products are added in one step."""
    fraction: int
    """How many bits after the point each addend keeps, once aligned."""
    zero: int
    """How far the exponent of a zero addend lies below the accumulator's least."""
    unused: int = 0
    """How many low bits of an f32 result are always zero."""
    group: int = 1
    """How many products make one addend. Only the exponents of its scales align a group."""

    @np.errstate(invalid="ignore")
    def dot(self, a: Numbers, b: Numbers, c: Numbers, d: FloatFormat, *scales: Numbers) -> Floats:
        """`(a * b * scales).sum(axis=-1) + c` in the format `d`. The other axes broadcast.

        The last axis of a scale cuts that of the products into equal parts.
        """
        accumulator = _F32 if _F32 in (c.format, d) else d
        zero = accumulator.min_exponent - self.zero

        # NumPy is slow to reduce along a short axis, unless that is the outermost one in memory.
        a, b, c = (Numbers(np.asarray(x.values, order="F"), x.format) for x in (a, b, c))
        terms = np.multiply(a.values, b.values, order="F")
        # A product is not normalized: its exponent is the sum of its factors'.
        exponents = np.add(a.exponents, b.exponents, order="F") if self.group == 1 else np.int32(0)
        for scale in scales:
            span = terms.shape[-1] // scale.values.shape[-1]
            terms = terms * scale.values.repeat(span, axis=-1)
            exponents = exponents + scale.exponents.repeat(span, axis=-1)
        exponents = np.where(terms == 0, zero, exponents)

        for start in range(0, terms.shape[-1], self.block):
            block = slice(start, start + self.block)
            addends = terms[..., block]
            if self.group > 1:
                addends = addends.reshape(*addends.shape[:-1], -1, self.group).sum(axis=-1)
            largest = np.maximum(
                exponents[..., block].max(axis=-1), np.where(c.values == 0, zero, c.exponents)
            )
            ulp = np.ldexp(1.0, largest - self.fraction)
            total = np.trunc(addends / ulp[..., None]).sum(axis=-1) + np.trunc(c.values / ulp)
            c = Numbers(self._round(total * ulp, accumulator), accumulator)
        return c.values if d is accumulator else d.round(c.values)

    def _round(self, total: Floats, format: FloatFormat) -> Floats:
        """f16 is rounded and f32 truncated. Both overflow to infinity, and neither gives -0."""
        if format is _F16:
            return format.round(total) + 0.0
        total = _truncated(self.unused).quantize(total, Rounding.ZERO)
        return np.where(np.abs(total) > format.max, total * np.inf, total) + 0.0


@cache
def _truncated(unused: int) -> FloatFormat:
    return replace(_F32, unused=unused)


@dataclass(frozen=True)
class Emulation:
    """fp8 where `mma` has no datapath for it: two chained f16 products, and then an addition."""

    f16: Datapath

    @np.errstate(invalid="ignore")
    def dot(self, a: Numbers, b: Numbers, c: Numbers, d: FloatFormat, *scales: Numbers) -> Floats:
        """As `Datapath.dot`."""
        total = Numbers(np.zeros(()), d)
        # The low halves of the registers are widened first.
        is_low = np.arange(a.values.shape[-1]) % 4 < 2
        for half in (is_low, ~is_low):
            x, y = (Numbers(factor.values[..., half], _F16) for factor in (a, b))
            total = Numbers(self.f16.dot(x, y, total, d, *scales), d)
        # A float64 has over twice the precision of `d`, so rounding twice does no harm.
        return d.round(total.values + c.values)


_AMPERE = {32: Datapath(4, fraction=24, zero=6), 16: Datapath(8, fraction=24, zero=6)}
_HOPPER = {32: Datapath(8, fraction=25, zero=7), 16: Datapath(16, fraction=25, zero=7)}
WGMMA = {**_HOPPER, 8: Datapath(32, fraction=13, zero=7, unused=10)}
TCGEN05 = {
    **_HOPPER,
    8: Datapath(32, fraction=25, zero=7),
    4: Datapath(64, fraction=35, zero=13, group=16),
}
_GENERATIONS: Mapping[int, Mapping[int, Datapath | Emulation]] = {
    70: {16: Datapath(4, fraction=23, zero=5)},
    75: _AMPERE,
    89: {**_AMPERE, 8: Datapath(16, fraction=13, zero=6, unused=10)},
    90: {**_HOPPER, 8: Emulation(_HOPPER[16])},
    120: TCGEN05,
}
"""By the first architecture of each, and then by the bits that a multiplicand takes up."""


def datapath(sm: int, bits: int) -> Datapath | Emulation:
    """What `mma` and `wmma` use on architecture `sm`, for multiplicands packed in `bits` bits."""
    for first in sorted(_GENERATIONS, reverse=True):
        if first <= sm and bits in _GENERATIONS[first]:
            return _GENERATIONS[first][bits]
    raise UndefinedError(f"sm_{sm} has no tensor cores for floats of {bits} bits")
