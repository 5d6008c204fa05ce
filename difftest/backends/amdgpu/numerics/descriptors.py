"""Where an access through a buffer's descriptor goes, and whether it is in range.

Each ISA manual, "Buffer Resource" and "Range Checking".
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.backends.amdgpu.buffer_formats import Format, Numbering
from difftest.backends.amdgpu.targets import Isa
from difftest.numerics.integers import Bits, Flags, ones, wrap
from difftest.numerics.layout import Words

RAW = 3
"""RDNA's OOB_SELECT for a buffer whose range is in bytes."""

_IN_ORDER = 0o7654
"""The four DST_SEL that leave each component in its place."""
_STRIDE_SCALES = np.array([1, 4, 8, 32], np.uint64)


class Reach(NamedTuple):
    addresses: Words
    is_inside: Flags
    """If not, a load gives zero, and a store or an atomic does nothing."""
    is_linear: Flags
    """If not, the buffer is swizzled or its range is not stated, and the rest does not hold."""


def fields_of(isa: Isa) -> tuple[tuple[int, int], ...]:
    """The first bit and the width of the base, the stride, the range and the flags."""
    if isa is Isa.CDNA5:
        return (0, 57), (108, 16), (57, 45), (124, 4)
    return (0, 48), (48, 16), (64, 32), (96, 32)


def assemble(isa: Isa, *fields: NDArray[Any]) -> Bits:
    """Descriptors as numbers of 128 bits. Each field is cut to its width."""
    placed = zip(fields, fields_of(isa), strict=True)
    return np.asarray(sum((x.astype(object) & ones(width)) << at for x, (at, width) in placed))


def flags_for(isa: Isa, format: Format, selection: int) -> int:
    """Those of a linear buffer. Only RDNA has a choice of four ways to check the range."""
    if isa is Isa.CDNA5:
        return 2 * (selection == 0)
    number = Numbering.of(isa).number(format)
    if isa.startswith("RDNA"):
        return _IN_ORDER | number << 12 | selection << 28
    return _IN_ORDER | (number >> 4) << 12 | number % 16 << 15


class Descriptor(NamedTuple):
    """Its fields, for each lane."""

    isa: Isa
    base: Words
    layout: Words
    """The stride, and above its 14 bits the swizzle or the scale."""
    records: Words
    flags: Words

    @staticmethod
    def of(isa: Isa, words: Words) -> Descriptor:
        """From [word, lane]."""
        low, high = words[::2] | words[1::2] << 32
        fields = (
            (high >> at - 64 if at >= 64 else low >> at | high << 1 << 63 - at) & ones(width)
            for at, width in fields_of(isa)
        )
        return Descriptor(isa, *fields)

    @property
    def stride(self) -> Words:
        scale = {Isa.RDNA4: self.flags >> 18 & 3, Isa.CDNA5: self.layout >> 14}.get(self.isa, 0)
        return np.asarray((self.layout & ones(14)) * _STRIDE_SCALES[scale])

    @property
    def is_linear(self) -> Flags:
        """Whether it neither swizzles nor adds the lane's number."""
        if self.isa is Isa.CDNA5:
            return np.asarray(self.flags & 1 == 0)
        return np.asarray((self.layout >> 14 == 0) & (self.flags >> 23 & 1 == 0))

    @property
    def is_raw(self) -> Flags:
        """Whether it has no stride, and a range in bytes."""
        is_raw: Flags = self.is_linear & (self.stride == 0)
        if self.isa.startswith("RDNA"):
            is_raw &= self.flags >> 28 & 3 == RAW
        return is_raw & (self.flags == 0) if self.isa is Isa.CDNA5 else is_raw

    def formats(self) -> Words:
        """Their numbers, or 0 where components change places."""
        numbering, field = Numbering.of(self.isa), self.flags >> 12
        if numbering is Numbering.GFX9:
            field = field >> 3 & 15 | (field & 7) << 4
        field &= ones(6 if numbering is Numbering.GFX11 else 7)
        return np.where(self.flags & ones(12) == _IN_ORDER, field, 0)

    def reach(self, index: Words | None, offset: Words, base_offset: Words, size: int) -> Reach:
        """For a dword or less, a whole atomic, or all components of a format.

        `offset` is the VGPR's plus the instruction's. Before CDNA5, that sum is taken to wrap.
        """
        stride, records, is_linear = self.stride, self.records, self.is_linear
        width = 45 if self.isa is Isa.CDNA5 else 32
        offset = wrap(offset, width)
        record = 0 * offset if index is None else index
        end = base_offset + offset + size
        if self.isa is Isa.CDNA5:
            is_inside = record * stride + end <= records
            is_inside &= (self.flags & 2 == 0) | (end <= stride)
        elif self.isa.startswith("RDNA"):
            by_selection = (
                (record < records) & (offset + size <= stride),
                record < records,
                records != 0,
                end <= records,
            )
            is_inside = np.choose((self.flags >> 28 & 3).astype(int), by_selection)
        elif index is None:
            is_inside = offset < records
        else:
            is_inside, is_linear = index < records, is_linear & (stride != 0)
        addresses = self.base + base_offset + wrap(record * stride + offset, width)
        return Reach(addresses, is_inside, is_linear)
