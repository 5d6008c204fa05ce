"""Where an access through a buffer's descriptor goes, and whether it is in range.

Each ISA manual, "Buffer Resource" and "Range Checking". CDNA5 has another layout.
"""

from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.targets import Isa
from difftest.machine.errors import UnsupportedError
from difftest.numerics.integers import Flags, wrap
from difftest.numerics.layout import Words

_SWIZZLES = 3 << 30
_ADDS_LANE = 1 << 23


class Reach(NamedTuple):
    addresses: Words
    is_inside: Flags
    """If not, a load gives zero, and a store or an atomic does nothing."""
    is_linear: Flags
    """If not, the buffer is swizzled or its range is not stated, and the rest does not hold."""


def reach(
    isa: Isa, descriptor: Words, index: Words | None, offset: Words, base_offset: Words, size: int
) -> Reach:
    """For a dword or less, or for a whole atomic. `descriptor` is [word, lane].

    `offset` is the VGPR's plus the instruction's. That sum is taken to wrap around at 32 bits.
    """
    if isa is Isa.CDNA5:
        raise UnsupportedError("the buffers of CDNA5")
    low, high, records, flags = descriptor
    stride, offset = high >> 16 & 0x3FFF, wrap(offset, 32)
    record = 0 * offset if index is None else index
    is_linear = (high & _SWIZZLES == 0) & (flags & _ADDS_LANE == 0)
    if isa.startswith("RDNA"):
        by_selection = (
            (record < records) & (offset + size <= stride),
            record < records,
            records != 0,
            offset + size + base_offset <= records,
        )
        is_inside = np.choose((flags >> 28 & 3).astype(int), by_selection)
    elif index is None:
        is_inside = offset < records
    else:
        is_inside, is_linear = index < records, is_linear & (stride != 0)
    base = (high & 0xFFFF) << 32 | low
    return Reach(base + base_offset + wrap(record * stride + offset, 32), is_inside, is_linear)
