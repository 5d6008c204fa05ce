"""Estimating how far the elements of a launch's arrays may be off, from two other runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.ir.kernel import Kernel, Reading
from difftest.machine.dispatch import Outcome
from difftest.numerics.formats import Floats
from difftest.numerics.layout import Ints

_MARGIN = 4
_WILD = 1 / 16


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
    unit = 1 if want.dtype.kind in "iub" else np.nan_to_num(abs(np.spacing(want).astype(float)))
    tolerance = _MARGIN * (spread + (np.median(moved) if len(moved) else 0)) + unit
    excess: Floats = distance(have) / tolerance
    # What is nearly as uncertain as it is large has no tolerance. If many elements are so, the
    # function magnifies errors, as a hash does, and two runs say nothing of the others.
    size = np.nan_to_num(abs(want.astype(np.float64)), nan=0, posinf=0)
    is_wild = (spread > 0) & (_MARGIN * spread >= size + np.median(size) + unit * _MARGIN)
    if is_wild.mean() > _WILD:
        return np.full(len(want), np.nan)
    return np.where(is_wild | (excess <= 1) & (not len(moved)), np.nan, excess)
