"""The history of a lane: a digest of the ops that it has issued and that change no value.

Fences, waits and counters are such ops. The digest depends on their order, their modifiers and
their operands, so comparing it shows one that is lost, changed or given another operand.
"""

from collections.abc import Iterable
from zlib import crc32

import numpy as np

from difftest.machine.memory import Memory
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Words

_ODD = np.uint64(0x9E37_79B9_7F4A_7C15)


def issue(
    memory: Memory, lanes: Flags, modifiers: Iterable[str], operands: Iterable[Words]
) -> None:
    """Add an op to the history of these lanes. The order of the modifiers does not count."""
    digest = _mix(memory.history ^ np.uint64(crc32(".".join(sorted(modifiers)).encode())))
    for operand in operands:
        digest = _mix(digest ^ operand)
    memory.history = np.where(lanes, digest, memory.history)


def _mix(words: Words) -> Words:
    """One to one, so that a change of a single operand always shows."""
    product = (words + np.uint64(1)) * _ODD
    product ^= product >> np.uint64(29)
    return product
