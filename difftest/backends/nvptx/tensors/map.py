"""A tensor map, by its fields. Their layout in its 128 bytes is unpublished."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from difftest.backends.nvptx.families.tma import Mode

MAX_RANK = 5
UNSET = -(2**63)
"""Stands for the fields of a dimension that the map was not encoded with."""


class Unit(NamedTuple):
    """The least that a copy moves: an element, a group of sub-byte ones, or a slice of channels."""

    elements: int
    global_bytes: int
    shared_bytes: int


class Elemtype(StrEnum):
    U8 = "u8"
    U16 = "u16"
    U32 = "u32"
    S32 = "s32"
    U64 = "u64"
    S64 = "s64"
    F16 = "f16"
    F32 = "f32"
    F32_FTZ = "f32.ftz"
    F64 = "f64"
    BF16 = "bf16"
    TF32 = "tf32"
    TF32_FTZ = "tf32.ftz"
    B4 = "b4x16"
    B4_PADDED = "b4x16_p64"
    B6_PADDED = "b6x16_p32"
    """In a store it means `.b6p2x16`, which has a byte for each element in shared memory."""

    @property
    def is_float(self) -> bool:
        return "f" in self.partition(".")[0]

    @property
    def is_padded(self) -> bool:
        return self in (Elemtype.B4_PADDED, Elemtype.B6_PADDED)

    @cached_property
    def unit(self) -> Unit:
        if self in _SUB_BYTE_UNITS:
            return _SUB_BYTE_UNITS[self]
        size = int(self.partition(".")[0].lstrip("usbtf")) // 8
        return Unit(1, size, size)


_SUB_BYTE_UNITS = {
    Elemtype.B4: Unit(2, 1, 1),
    Elemtype.B4_PADDED: Unit(16, 8, 16),
    Elemtype.B6_PADDED: Unit(16, 12, 16),
}


class Interleave(StrEnum):
    NONE = "none"
    B16 = "16B"
    B32 = "32B"


class Swizzle(StrEnum):
    NONE = "none"
    B32 = "32B"
    B64 = "64B"
    B128 = "128B"
    B96 = "96B"


class Atomicity(StrEnum):
    B16 = "16B"
    B32 = "32B"
    B32_FLIPPED = "32B with an 8B flip"
    B64 = "64B"


class Fill(StrEnum):
    ZERO = "zero"
    NAN = "NaN"


def size_of(choice: Interleave | Swizzle | Atomicity) -> int:
    """The bytes that it is named after, or 0."""
    return 0 if choice == "none" else int(choice.partition("B")[0])


def is_wide(mode: Mode) -> bool:
    return mode in (Mode.IM2COL_W, Mode.IM2COL_W_128)


@dataclass(frozen=True, kw_only=True)
class TensorMap:
    """The fields are named as in `tensormap.replace`. Dimension 0 is the innermost one.

    A field may hold anything, since `tensormap.replace` changes one at a time. A copy checks them.
    """

    global_address: int = 0
    rank: int
    elemtype: Elemtype = Elemtype.U8
    global_dim: tuple[int, ...]
    global_stride: tuple[int, ...] = ()
    """In bytes, from dimension 1 on."""
    box_dim: tuple[int, ...]
    """In the im2col modes: the channels per pixel, and the pixels per column."""
    element_stride: tuple[int, ...] = (1,) * MAX_RANK
    interleave_layout: Interleave = Interleave.NONE
    swizzle_mode: Swizzle = Swizzle.NONE
    swizzle_atomicity: Atomicity = Atomicity.B16
    fill_mode: Fill = Fill.ZERO
    mode: Mode = Mode.TILE
    """What it was encoded for. Gathers and scatters take a tiled map."""
    lower_corner: tuple[int, ...] = ()
    """How far the bounding box of im2col starts from the tensor's start: along W, H and D."""
    upper_corner: tuple[int, ...] = ()
    """How far it ends from the tensor's end."""

    @cached_property
    def unit(self) -> Unit:
        """With interleaving, dimension 0 counts slices."""
        size = size_of(self.interleave_layout)
        return Unit(1, size, size) if size else self.elemtype.unit

    @property
    def alignment(self) -> int:
        """That of the address and of the strides."""
        return 32 if self.elemtype.is_padded or self.interleave_layout is Interleave.B32 else 16

    @property
    def tensor_bytes(self) -> int:
        row = self.global_dim[0] // self.unit.elements * self.unit.global_bytes
        outer = zip(self.global_dim[1 : self.rank], self.global_stride, strict=False)
        return row + sum((size - 1) * stride for size, stride in outer)

    def bounds(self, dimension: int) -> range:
        """The coordinates within the bounding box of im2col."""
        end = self.global_dim[dimension] + self.upper_corner[dimension - 1]
        return range(self.lower_corner[dimension - 1], end)
