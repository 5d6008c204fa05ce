"""Estimating how far the elements of a launch's arrays may be off, from two other runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.ir.kernel import Kernel, Reading
from difftest.machine.dispatch import Outcome
from difftest.numerics.formats import Floats
from difftest.numerics.layout import Ints

_MARGIN = 4


def excess_of(kernel: Kernel, actual: Outcome, cells: Ints) -> Floats:
    """For the element of each cell, its error over its estimated tolerance, or NaN if none is."""
    expected, others = kernel.expected(), [kernel.expected(x) for x in Reading if x.jitter]
    excess = np.full(len(kernel.memory.pages), np.nan)
    for buffer in kernel.buffers:
        runs = [buffer.read(x.memory).ravel() for x in (expected, actual, *others)]
        if buffer.has_numbers:
            excess[buffer.cells] = _in_tolerances(*runs).repeat(buffer.like.itemsize)
    return excess[cells]


def _in_tolerances(want: NDArray[Any], have: NDArray[Any], *others: NDArray[Any]) -> Floats:
    """A tolerance is a few times what the other runs differ by, there and typically, and a unit."""

    def distance(numbers: NDArray[Any]) -> Floats:
        x, y = want.astype(np.float64), numbers.astype(np.float64)
        is_same = (x == y) | (np.isnan(x) & np.isnan(y))
        return np.where(is_same, 0, np.nan_to_num(abs(x - y), nan=np.inf, posinf=np.inf))

    spread = np.maximum.reduce([*map(distance, others)])
    moved = spread[(spread > 0) & np.isfinite(spread)]
    unit = 1 if want.dtype.kind in "iub" else abs(np.spacing(want).astype(np.float64))
    tolerance = _MARGIN * (spread + (np.median(moved) if len(moved) else 0)) + np.nan_to_num(unit)
    excess: Floats = distance(have) / tolerance
    # What is as uncertain as it is large has no tolerance, and nor has what nothing moves.
    scale = np.median(abs(want.astype(np.float64))) + abs(want.astype(np.float64))
    is_known = (_MARGIN * spread < np.nan_to_num(scale, nan=1)) & bool(len(moved))
    return np.where((excess > 1) | is_known, excess, np.nan)
