"""The lanes of one warp, in which the families' instructions run."""

from itertools import groupby

import numpy as np

from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.machine.semantics import Machine
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Words

LANES = np.arange(WARP_SIZE, dtype=np.uint64)


def describe(lanes: Flags) -> str:
    """As in "lanes 0-6, 9"."""
    runs = groupby(range(len(lanes)), lanes.__getitem__)
    spans = [list(run) for is_member, run in runs if is_member]
    text = ", ".join(f"{s[0]}-{s[-1]}" if len(s) > 1 else str(s[0]) for s in spans)
    return f"lane{'s' * int(lanes.sum() > 1)} {text}"


def uniform(value: int) -> Words:
    """A register that holds `value` in every lane."""
    return np.full(WARP_SIZE, value % 2**64, np.uint64)


PtxMachine = Machine[Arch]
