"""How the threads of one run are arranged, and what an interpreter is given to run them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

import numpy as np

from difftest.machine.memory import Memory
from difftest.numerics.ieee import Float
from difftest.numerics.layout import Ints, Words

Size = tuple[int, int, int]

GRID = (5, 3, 2)
"""How many blocks there are said to be, along each axis."""
STEP_LIMIT = 20_000


@dataclass(frozen=True)
class Shape:
    """One warp or wave of each of some blocks, or less. Each is a test of its own, with its own
    memory. In a `Dispatch`, each warp is a run of its own instead, with a `start`."""

    blocks: int
    lanes: int
    """The threads of a block that run."""
    size: Size
    """That of a block, as its threads are told it. All but `lanes` of them do not run."""
    grid: Size = GRID
    cluster: Size = (1, 1, 1)
    is_last: bool = False
    """Whether the last threads of a block run, and the last blocks of the grid."""
    start: tuple[int, int] = (0, 0)
    """The numbers of the first block that runs, and of its first thread that does."""
    shared: int = 2**15
    """The bytes of shared memory that a block gets besides its variables."""

    @staticmethod
    def of(blocks: int, lanes: int) -> Shape:
        return Shape(blocks, lanes, (lanes, 1, 1))

    @property
    def threads(self) -> int:
        return self.blocks * self.lanes

    @cached_property
    def numbers(self) -> Ints:
        return np.arange(self.threads)

    @cached_property
    def lane(self) -> Words:
        return (self.numbers % self.lanes).astype(np.uint64)

    @cached_property
    def block(self) -> Ints:
        return self.numbers // self.lanes

    @cached_property
    def place(self) -> Words:
        """The number of each thread among all those that its block is said to have."""
        last = (prod(self.size) // self.lanes - 1) * self.lanes
        return self.lane + (last if self.is_last else self.start[1])

    def warp(self, lanes: int) -> int:
        """The number in its block of the first one that runs, if each has so many lanes."""
        return int(self.place[0]) // lanes

    def thread_id(self, axis: int) -> Words:
        return _coordinate(self.place, self.size, axis)

    def block_id(self, axis: int) -> Words:
        number = _coordinate(self.block.astype(np.uint64) + self.start[0], self.grid, axis)
        return self.grid[axis] - 1 - number if self.is_last else number

    def memory(self) -> Memory:
        return Memory(self.lanes, self.blocks)


def _coordinate(numbers: Words, size: Size, axis: int) -> Words:
    result: Words = numbers // prod(size[:axis]) % size[axis]
    return result


@dataclass
class Launch:
    """One run of a compiler's output."""

    shape: Shape
    memory: Memory
    symbols: Mapping[str, int] = field(default_factory=dict)
    """The generic addresses of the variables and functions that have their places already."""
    step_limit: int = STEP_LIMIT
    error: int = 0
    """By how many units in the last place approximate instructions are off."""
    approximations: set[str] = field(default_factory=set)
    """Those that have run."""

    def approximate(self, mnemonic: str, type: Float, result: Words) -> Words:
        """Its correctly rounded result, moved by `error` unless it is a power of two or special."""
        self.approximations.add(mnemonic)
        if not self.error:
            return result
        is_inexact = (result & type.fraction != 0) & ~type.is_nan(result)
        return np.where(is_inexact, result + np.uint64(self.error % 2**64), result)
