"""The layouts against the formulas of the ISA, and CUTLASS's for those that it only draws."""

import numpy as np
import pytest

from difftest.backends.nvptx.numerics.fragments import coordinates
from difftest.numerics.layout import pack, signed, unpack

# Rows, columns and run; then the row and column of element i, for group g and thread t in it.
FORMULAS = {
    "m8n8k16 A": (8, 16, 4, lambda g, t, i: (g, t * 4 + i)),
    "m8n8k32 A": (8, 32, 8, lambda g, t, i: (g, t * 8 + i)),
    "m8n8k128 A": (8, 128, 32, lambda g, t, i: (g, t * 32 + i)),
    "m8n8 C": (8, 8, 2, lambda g, t, i: (g, t * 2 + i)),
    "m16n8 C": (16, 8, 2, lambda g, t, i: (g if i < 2 else g + 8, t * 2 + (i & 1))),
    "m16n8k16 A": (16, 16, 4, lambda g, t, i: (g if i < 4 else g + 8, t * 4 + (i & 3))),
    "m16n8k32 A": (
        *(16, 32, 4),
        lambda g, t, i: (g if i < 4 or 8 <= i < 12 else g + 8, t * 4 + (i & 3) + 16 * (i >= 8)),
    ),
    "m16n8k32 B, transposed": (8, 32, 4, lambda g, t, i: (g, t * 4 + (i & 3) + 16 * (i >= 4))),
    "m16n8k64 A": (
        *(16, 64, 8),
        lambda g, t, i: (g if i < 8 or 16 <= i < 24 else g + 8, t * 8 + (i & 7) + 32 * (i >= 16)),
    ),
    "m16n8k256 B, transposed": (8, 256, 32, lambda g, t, i: (g, t * 32 + i % 32 + 128 * (i >= 32))),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_fragments(name):
    rows, columns, run, formula = FORMULAS[name]
    row, column = coordinates(rows, columns, run)
    for lane, i in np.ndindex(row.shape):
        assert (row[lane, i], column[lane, i]) == formula(lane >> 2, lane % 4, i)


def test_packing_puts_the_first_element_lowest():
    assert pack(np.array([1, 2, 3, -1, 0, 0, 0, 8]), 4, 32).tolist() == [0x8000F321]
    assert pack(np.array([0x3F, 0, 1, 0x20]), 6, 8).tolist() == [0x3F, 0x10, 0x80]
    assert signed(unpack(np.array([0xF87], np.uint64), 12, 4), 4).tolist() == [7, -8, -1]
