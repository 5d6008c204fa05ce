"""What a transposing load gives each lane.

Lanes load runs from the columns of a matrix of 16 rows. Each then gets a run of one row: lanes 0
to 15 the first columns, the next 16 lanes those that follow, and so on.
"""

from collections.abc import Callable

import numpy as np

from difftest.backends.amdgpu.numerics.packed import join, split
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.numerics.layout import Bytes, Dwords

_ROWS = 16
_LANE_BITS = {16: (3, 0, 1, 2, 4), 8: (2, 0, 1, 3, 4), 6: (0, 1, 3, 2, 4), 4: (0, 1, 2, 4, 3)}
"""By the size of an element. With the runs numbered column by column, where each bit of that number
is in the lane that loads the run. CDNA5, the figure in "WMMA Load-Transpose Instructions".

CDNA4's manual has no such figure. AMD's Composable Kernel and Triton take its lanes in order.
"""


def transposed(load: Callable[[int], Bytes], element: int, target: GfxTarget) -> Dwords:
    """`load(lanes)` gives the bytes at the addresses of so many lanes."""
    loaders = np.arange(target.wave if target.isa is Isa.CDNA4 else 32)
    if target.isa is not Isa.CDNA4:
        bits = [(loaders >> i & 1) << at for i, at in enumerate(_LANE_BITS[element])]
        loaders = np.sum(bits, axis=0)
    runs = split(load(len(loaders)).view("<u4"), element)[loaders]
    held = runs.reshape(-1, runs.shape[1], _ROWS).swapaxes(1, 2).reshape(runs.shape)
    # In RDNA4's wave of 64, the upper lanes take over the second half of each run.
    return join(np.vstack(np.hsplit(held, target.wave // len(held))), element)
