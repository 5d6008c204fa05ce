"""The arithmetic of the matrix cores, and data on which it is exact.

AMD does not say in what order the products are added, nor what is rounded on the way. Where that
has not been measured, the sum is rounded or clamped once. On the floats that are drawn, small
whole numbers, every order gives that result.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.backends.amdgpu.families import conversion
from difftest.backends.amdgpu.families.matrix import Element, Product, holding
from difftest.backends.amdgpu.interpreter.handlers import Operands
from difftest.backends.amdgpu.numerics.accumulation import MEASURED, accumulate
from difftest.backends.amdgpu.numerics.fragments import (
    INDEX_BITS,
    RDNA3,
    Layout,
    collect,
    layout_of,
    scatter,
)
from difftest.backends.amdgpu.numerics.packed import join
from difftest.backends.amdgpu.numerics.small_floats import FORMATS, format_name
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.semantics import Values
from difftest.machine.views import Grid
from difftest.numerics.formats import FloatFormat, Floats, Format, IntegerFormat
from difftest.numerics.layout import Dwords, Ints
from difftest.numerics.samples import draw_codes

Numbers = NDArray[Any]
"""Matrices as [block, row, column], of int64 or float64."""

_LARGEST_FACTOR = 15
_LARGEST_SCALE = 3
"""As a power of two."""
_FRAGILE = np.array([0x7F80_0001, 0x0000_0001], "<u4").view(np.uint8)
"""As floats, a signaling NaN and a subnormal. Arithmetic that stands for a move changes them."""
_PAIRS = np.array([(first, second) for second in range(4) for first in range(second)])


class Core(NamedTuple):
    """One product on one target. Its matrices are called a, b, c and d."""

    product: Product
    target: GfxTarget
    a_signed: bool = True
    b_signed: bool = True
    high: bool = False
    """Whether C and D are in the high halves of their words, if they take only halves."""

    @property
    def layout(self) -> Layout:
        return layout_of(self.product, self.target)

    def type(self, name: str) -> str:
        """That of a matrix's elements, as `Grid` names it."""
        element: Element = getattr(self.product, name)
        if element.startswith("i"):
            is_signed = not element.has_sign_bit or getattr(self, f"{name}_signed")
            return f"{'s' if is_signed else 'u'}{element.bits}"
        if element.bits <= 8:
            return format_name(conversion.Element(element), self.target.isa)
        return "tf32" if element is Element.XF32 else element

    def format(self, name: str) -> Format:
        return _format(self.type(name))

    def codes(self, name: str, words: Dwords) -> Ints:
        codes = collect(getattr(self.layout, name), words)
        return codes >> 16 * self.high & 0xFFFF if self._takes_halves(name) else codes

    def numbers(self, name: str, words: Dwords) -> Numbers:
        return self.format(name).decode(self.codes(name, words))

    def read(self, operands: Operands, index: int, name: str) -> Dwords:
        """The operand that holds a matrix."""
        fragment, element = getattr(self.layout, name), getattr(self.product, name)
        count = fragment.elements.shape[1] * fragment.bits // element.bits
        return operands.read(index, holding(count, element, has_bfloat=True))

    def expand(self, a: Numbers, index: Dwords, chosen: int = 0) -> Numbers:
        """A sparse A in full, by one of the sets of indices in a word.

        Where two indices are out of order, this follows the pseudocode of the RDNA4 manual.
        """
        places = self.indices(index, chosen)[..., None]
        columns = np.arange(4)
        first, second = places[..., 0::2, :], places[..., 1::2, :]
        groups = np.where((columns == second) & (columns > 0), a[..., 1::2, None], 0)
        groups = np.where((columns == first) & (columns < 3), a[..., 0::2, None], groups)
        return groups.reshape(*a.shape[:2], -1)

    def indices(self, index: Dwords, chosen: int = 0) -> Ints:
        """For each stored element of A, its place among four."""
        shift = chosen % self.index_sets * 32 // self.index_sets
        return collect(self.layout.indices, index >> np.uint32(shift))

    @property
    def index_sets(self) -> int:
        """How many sets of indices a word has room for."""
        fragment = self.layout.indices
        return max(1, 32 // (int(fragment.elements.shape[1]) * fragment.bits))

    def multiply(self, a: Numbers, b: Numbers, c: Numbers, *, clamp: bool = False) -> Dwords:
        """The registers of D. Halves that it does not take are zero."""
        format = self.format("d")
        with np.errstate(all="ignore"):
            codes = format.encode(self._total(a, b, c), saturate=clamp)
        return self._registers("d", codes)

    def _total(self, a: Numbers, b: Numbers, c: Numbers) -> Numbers:
        p, isa, left, right = self.product, self.target.isa, self.format("a"), self.format("b")
        is_measured = isa in MEASURED and not p.is_sparse
        if is_measured and isinstance(left, FloatFormat) and isinstance(right, FloatFormat):
            in_each_lane = p.m * p.k * p.blocks // self.target.wave
            return accumulate(isa, (left, right), a, b, c, in_each_lane)
        total: Numbers = a @ b + c
        return total

    def draw(self, rng: np.random.Generator, special: bool, *, is_scaled: bool = False) -> Values:
        """A, B, C, and the indices of a sparse A."""
        p, values = self.product, {}
        for name in "abc":
            format, shape = self.format(name), getattr(self.layout, name).shape
            if isinstance(format, IntegerFormat):
                codes = draw_codes(rng, format, shape, special)
                if name == "a" and format.bits == 8:
                    codes.flat[: len(_FRAGILE)] = _FRAGILE
            else:
                codes = _whole_numbers(rng, format, shape, self._limit(name, is_scaled), special)
            if is_scaled and name == "c":  # Any other addend would absorb a product of tiny scales.
                codes[..., ::4] = 0
            values[name] = self._registers(name, codes)
            if self._takes_halves(name):
                noise = rng.integers(2**16, size=values[name].shape, dtype=np.uint32)
                values[name] |= noise << np.uint32(16 * (not self.high))
        if p.is_sparse:
            count = self.layout.indices.elements.shape[1] * self.index_sets // 2
            pairs = rng.choice(_PAIRS, (self.target.wave, count))
            values["index"] = join(pairs.reshape(self.target.wave, -1), INDEX_BITS)
        return values

    def view_inputs(self, values: Values, chosen: int = 0) -> Iterator[Grid]:
        def assign(name: str, codes: Ints) -> None:
            values[name] = self._registers(name, codes)

        for name in "abc":
            note = "two of each four" * (name == "a" and self.product.is_sparse)
            yield grid(name, self.type(name), self.codes(name, values[name]), note)._replace(
                assign=partial(assign, name)
            )
        if self.product.is_sparse:
            places = self.indices(values["index"], chosen)
            yield grid("index", "u2", places, "the place of each element of a")

    def view_results(self, values: Values) -> Iterator[Grid]:
        yield grid("d", self.type("d"), self.codes("d", values["d"]))

    def _takes_halves(self, name: str) -> bool:
        return name in "cd" and self.target.isa in RDNA3 and self.product.d.bits == 16

    def _registers(self, name: str, codes: Ints) -> Dwords:
        shift = 16 * (self.high and self._takes_halves(name))
        return scatter(getattr(self.layout, name), codes << shift, self.target.wave)

    def _limit(self, name: str, is_scaled: bool) -> int:
        """C and the products each get half of the whole numbers that D has no gaps in."""
        total = self.format("d")
        assert isinstance(total, FloatFormat)
        room: int = 2**total.mantissa
        if name == "c":
            return min(room, _LARGEST_FACTOR**2)
        growth = self.product.stored_k << 2 * _LARGEST_SCALE * is_scaled
        return min(math.isqrt(room // growth), _LARGEST_FACTOR)


def _whole_numbers(
    rng: np.random.Generator, format: FloatFormat, shape: tuple[int, ...], limit: int, special: bool
) -> Ints:
    """With `special`, an infinity or a NaN too, which spoils only its own row or column."""
    limit = int(min(limit, format.max, 2 ** (format.mantissa + 1)))
    values = rng.integers(-limit, limit, shape, endpoint=True).astype(np.float64)
    if special and not math.isfinite(format.overflow):
        values.put(rng.integers(values.size), rng.choice([-1, 1]) * format.overflow)
    return format.encode(values)


def draw_scales(rng: np.random.Generator, type: str, lanes: int, words: int) -> Dwords:
    """A small power of two in each byte."""
    exponents = rng.integers(_LARGEST_SCALE, size=(lanes, 4 * words), endpoint=True)
    return join(FORMATS[type].encode(np.ldexp(1.0, exponents)), 8)


def constant_scales(words: int) -> tuple[int, ...]:
    """Zero, an inline integer, an inline float, and a literal with another scale in each byte."""
    literal = 0x80_7D_81_7C_7E_82_7F_83 % (1 << 32 * words)
    return 0, 60, 0x3F80_0000 if words == 1 else 0x3FF0 << 48, literal


def scaled(a: Floats, b: Floats, a_scales: Floats, b_scales: Floats) -> tuple[Floats, Floats]:
    """The scales are [row of A or column of B, block along k]."""
    size = a.shape[-1] // a_scales.shape[1]
    with np.errstate(invalid="ignore"):
        return a * a_scales.repeat(size, 1), b * b_scales.repeat(size, 1).T


def grid(name: str, type: str, codes: Ints, note: str = "") -> Grid:
    """The view of a register. A single block is shown as a plain matrix."""
    matrices = codes[0] if codes.ndim == 3 and len(codes) == 1 else codes
    return _Matrix(name, type, matrices, note, [name])


class _Matrix(Grid):
    @property
    def format(self) -> Format:
        return _format(self.type)


def _format(type: str) -> Format:
    return FORMATS.get(type) or IntegerFormat(int(type[1:]), type[0] == "s")
