"""Sets of lanes, as the bits of an integer."""

from functools import lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.machine.semantics import Machine
from difftest.numerics.layout import Words

ALL = 2**WARP_SIZE - 1
LANES = np.arange(WARP_SIZE, dtype=np.uint64)
_BITS = np.uint64(1) << LANES


def where(condition: Words | NDArray[np.bool]) -> int:
    return int(_BITS @ (condition != 0))


@lru_cache(maxsize=1024)
def flags(lanes: int) -> NDArray[np.bool]:
    members: NDArray[np.bool] = _BITS & np.uint64(lanes) != 0
    return members


def describe(lanes: int) -> str:
    """As in "lanes 0-6, 9"."""
    runs = groupby(range(WARP_SIZE), lambda lane: lanes >> lane & 1)
    spans = [list(run) for is_member, run in runs if is_member]
    text = ", ".join(f"{s[0]}-{s[-1]}" if len(s) > 1 else str(s[0]) for s in spans)
    return f"lane{'s' * (lanes.bit_count() > 1)} {text}"


def uniform(value: int) -> Words:
    """A register that holds `value` in every lane."""
    return np.full(WARP_SIZE, value % 2**64, np.uint64)


PtxMachine = Machine[Arch]
