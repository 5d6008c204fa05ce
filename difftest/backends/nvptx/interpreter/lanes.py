"""The lanes of one warp, in which the families' instructions run."""

from itertools import groupby

import numpy as np

from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.machine.memory import Memory
from difftest.machine.semantics import Machine
from difftest.model.operands import Space
from difftest.numerics.integers import Bits, Flags
from difftest.numerics.layout import Bytes, Words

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


def spread(active: Flags, values: Bits) -> Bits:
    """A register with these values in the active threads."""
    register = np.zeros(len(active), values.dtype)
    register[active] = values
    return register


def allocate_cells(
    rng: np.random.Generator, memory: Memory, space: Space, cells: Bytes, home: Space = Space.GLOBAL
) -> Words:
    """Put a row of `cells` in memory for each lane, in any order, and return their addresses."""
    places, size = rng.permutation(WARP_SIZE), cells.shape[1]
    start = memory.allocate(space, cells[np.argsort(places)], max(size, 16), home=home)
    return np.asarray(start + places * size, np.uint64)


PtxMachine = Machine[Arch]
