"""Abstract semantics, for an op whose effect the machine does not model.

Such an op is an uninterpreted function. Its digest depends on its modifiers, on each operand in
order, and on the history of the lane that issues it. It takes its results from that digest, and
unless it only reads, leaves it as the new history. Two runs then agree just if they issue the same
ops on the same values, which tells a wrong operand, a lost call and a split warp.
"""

from collections.abc import Iterable
from zlib import crc32

import numpy as np

from difftest.backends.nvptx.interpreter.lanes import LANES
from difftest.machine.memory import Memory
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Words

_ODD = np.uint64(0x9E37_79B9_7F4A_7C15)


def digest(history: Words, modifiers: Iterable[str], operands: Iterable[Words]) -> Words:
    """The order of the modifiers does not count."""
    state = _mix(history ^ np.uint64(crc32(".".join(sorted(modifiers)).encode())))
    for operand in operands:
        state = _mix(state ^ operand)
    return state


def issue(
    memory: Memory, lanes: Flags, modifiers: Iterable[str], operands: Iterable[Words]
) -> None:
    """Add an op to the history of these lanes."""
    memory.history = np.where(lanes, digest(memory.history, modifiers, operands), memory.history)


def result(digest: Words, index: int) -> Words:
    """A 32-bit register, which differs from the others, and from lane to lane."""
    return _mix(_mix(digest + np.uint64(index)) + LANES) >> np.uint64(32)


def _mix(words: Words) -> Words:
    """One to one, so that a change of a single operand always shows."""
    product = (words + np.uint64(1)) * _ODD
    product ^= product >> np.uint64(29)
    return product
