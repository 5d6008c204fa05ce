"""The formats of buffers that need no conversion: integers and floats as wide as in registers.

Each ISA manual, "Buffer and Image Data Formats", or the fields DFMT and NFMT.
"""

from enum import StrEnum
from typing import NamedTuple

from difftest.backends.amdgpu.targets import Isa

KINDS = ("UINT", "SINT", "FLOAT")


class Format(NamedTuple):
    bits: int
    """Those of one component."""
    length: int

    @property
    def size(self) -> int:
        return self.bits * self.length // 8

    def __str__(self) -> str:
        return "_".join([str(self.bits)] * self.length)


FORMATS = (*(Format(16, n) for n in (1, 2, 4)), *(Format(32, n) for n in (1, 2, 3, 4)))


class Numbering(StrEnum):
    """The first generation that gives the formats these numbers."""

    GFX9 = "gfx9"
    GFX10 = "gfx10"
    GFX11 = "gfx11"

    @staticmethod
    def of(isa: Isa) -> "Numbering":
        if isa in (Isa.RDNA1, Isa.RDNA2):
            return Numbering.GFX10
        return Numbering.GFX11 if isa.startswith("RDNA") else Numbering.GFX9

    def number(self, format: Format, kind: str = "FLOAT") -> int:
        first, place = _FIRST[self][FORMATS.index(format)], KINDS.index(kind)
        return first | (4, 5, 7)[place] << 4 if self is Numbering.GFX9 else first + place

    @property
    def formats(self) -> dict[int, Format]:
        return {self.number(format, kind): format for format in FORMATS for kind in KINDS}

    def spelling(self, format: Format, kind: str = "FLOAT") -> str:
        """In the assembler's words."""
        if self is Numbering.GFX9:
            return f"[BUF_DATA_FORMAT_{format},BUF_NUM_FORMAT_{kind}]"
        return f"[BUF_FMT_{format}_{kind}]"


_FIRST = {
    Numbering.GFX9: (2, 5, 12, 4, 11, 13, 14),
    Numbering.GFX10: (11, 27, 69, 20, 62, 72, 75),
    Numbering.GFX11: (11, 27, 55, 20, 48, 58, 61),
}
"""For each of `FORMATS`, its DFMT, or else the number of its first kind."""
