"""The reference: data for an op, and what the op must make of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import singledispatch

import numpy as np

from difftest.executor.layout import Bytes, Words
from difftest.model.op import Op


@dataclass(frozen=True)
class Scenario:
    """Registers come in the order of the op's signature, as [register, lane]."""

    inputs: Words
    """An address is given as an offset into `shared`."""
    results: Words = field(default_factory=lambda: np.empty((0, 0), np.uint64))
    shared: Bytes = field(default_factory=lambda: np.empty(0, np.uint8))
    shared_after: Bytes | None = None
    """None if the op leaves memory as it was."""


Reference = Callable[[np.random.Generator], Scenario]


@singledispatch
def reference(op: Op) -> Reference | None:
    """The function that draws a scenario for `op`, if the executor covers it.

    It should draw data on which a wrong operand or modifier changes the result.
    """
    return None
