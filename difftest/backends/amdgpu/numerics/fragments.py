"""How a wave holds a matrix. The manuals' "Input layout", "Output layout" and "Matrix Element
Storage in VGPRs".

The output of AMD's matrix instruction calculator pins every layout of CDNA1 to CDNA3, RDNA3 and
RDNA4, and with them those that CDNA4 keeps. CDNA4's new ones and all of CDNA5's follow only the
manuals. Of those, two rest on less than a table. CDNA4's F8F6F4 is taken to lay out 8-bit floats
as its sparse instructions do B. And CDNA5's indices are taken to lie with the elements of A that
they place, as the manual's text says, though its pseudocode has them in plain order.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.families.matrix import Element, Product
from difftest.backends.amdgpu.numerics.packed import join, split
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.numerics.layout import Dwords, Fragment, Ints

RDNA3 = (Isa.RDNA3, Isa.RDNA35)
INDEX_BITS = 2


class Layout(NamedTuple):
    """Each is of an array [block, row, column]. Of a sparse A, only what is stored."""

    a: Fragment
    b: Fragment
    c: Fragment
    d: Fragment

    @property
    def indices(self) -> Fragment:
        """The first set of indices of a sparse A."""
        return Fragment(self.a.places, self.a.elements, INDEX_BITS)


def collect(fragment: Fragment, words: Dwords) -> Ints:
    """The codes of a matrix. Lanes and bits that it does not fill are ignored."""
    lanes, count = fragment.elements.shape
    return split(words[:lanes], fragment.bits)[:, :count].take(fragment.places)


def scatter(fragment: Fragment, codes: Ints, lanes: int) -> Dwords:
    """The inverse of `collect`. Lanes that it does not fill get a copy."""
    words = join(codes.take(fragment.elements), fragment.bits)
    return np.tile(words, (lanes // len(words), 1))


@cache
def layout_of(p: Product, target: GfxTarget) -> Layout:
    def factor(element: Element, lines: int, k: int) -> _Lines:
        is_doubled = k != p.stored_k
        if target.isa in RDNA3:
            return _lines(lines, k, lines, k).copied(target.wave // lines)
        if target.isa is Isa.RDNA4:
            lanes = min(target.wave, lines * k * element.bits // 32)
            if element.bits == 16:
                return _lines(lines, k, lanes, 8 if is_doubled else 4)
            return _lines(lines, k, lanes, k).interleaved()
        if p.is_mixed:
            run = 16 if element.bits == 8 else 32
        elif target.isa is Isa.CDNA5:
            run = 16 if is_doubled else 8
        else:
            run = 128 // element.bits
        if target.isa is Isa.CDNA5 and lines == 32:
            return _lines(16, k, target.wave, run).stacked()
        return _lines(lines, k, target.wave, run, p.blocks)

    a, b, total = factor(p.a, p.m, p.stored_k), factor(p.b, p.n, p.k), _accumulator(p, target)
    # On RDNA3 an element of 16 bits has a word to itself.
    c_bits, d_bits = (32, 32) if target.isa in RDNA3 else (p.c.bits, p.d.bits)
    return Layout(
        a.of_rows(p.a.bits), b.of_columns(p.b.bits), *map(total.of_columns, (c_bits, d_bits))
    )


def _accumulator(p: Product, target: GfxTarget) -> _Lines:
    if target.isa in RDNA3 or p.d is Element.F64:
        return _lines(p.n, p.m, target.wave, 1, p.blocks)
    if target.isa in (Isa.RDNA4, Isa.CDNA5):
        return _lines(p.n, p.m, target.wave, 8).interleaved()
    # The blocks are dealt out as one tall matrix.
    _, column, tall = _lines(p.n, p.blocks * p.m, target.wave, 4)
    return _Lines(tall // p.m, column, tall % p.m)


class _Lines(NamedTuple):
    """For each [lane, element]: its block, its row of A or column of the rest, its place there."""

    block: Ints
    line: Ints
    place: Ints

    def of_rows(self, bits: int) -> Fragment:
        return Fragment.of(self, bits)

    def of_columns(self, bits: int) -> Fragment:
        return Fragment.of((self.block, self.place, self.line), bits)

    def copied(self, times: int) -> _Lines:
        return _Lines(*(np.tile(x, (times, 1)) for x in self))

    def interleaved(self) -> _Lines:
        """In a wave of 64, RDNA4 has the middle two quarters change places."""
        if len(self.line) < 64:
            return self
        lanes = np.arange(64).reshape(2, 2, 16).swapaxes(0, 1).ravel()
        return _Lines(*(x[lanes] for x in self))

    def stacked(self) -> _Lines:
        """With as many lines again, in the registers that follow."""
        lower = self._replace(line=self.line + self.line.max() + 1)
        return _Lines(*(np.hstack(pair) for pair in zip(self, lower, strict=True)))


def _lines(count: int, length: int, lanes: int, run: int, blocks: int = 1) -> _Lines:
    """Neighbouring lanes have neighbouring lines, and then blocks. The lanes that share a line take
    turns at it, `run` elements at a time or as many as they hold.
    """
    sharers = lanes // (count * blocks)
    run = min(run, length // sharers)
    lane, element = np.indices((lanes, length // sharers), np.int64)
    place = (element // run * sharers + lane // (count * blocks)) * run + element % run
    return _Lines(lane // count % blocks, lane % count, place)
