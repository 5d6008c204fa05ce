"""Running a grid of blocks of warps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import prod
from typing import NamedTuple

import numpy as np

from difftest.machine.errors import UndefinedError
from difftest.machine.launch import Shape, Size
from difftest.machine.memory import Memory, place
from difftest.machine.races import Races, Suspects
from difftest.machine.scheduler import Scheduler, Task
from difftest.machine.sync import Seat
from difftest.machine.warps import Block, Grid, Member
from difftest.numerics.layout import Ints

_STACKS = 128
"""The owners that a warp has for its stacks."""
_SLOT = 33 * _STACKS
"""Those of a block and of its warps."""

WarpProgram = Callable[[Shape, Memory], None]
"""It runs one warp to its end."""


class Outcome(NamedTuple):
    memory: Memory
    have_atomics_met: bool


@dataclass(frozen=True)
class Dispatch:
    grid: Size
    block: Size
    shared: int
    lanes: int
    seed: int = 0
    name: Callable[[int], str] = place
    """It puts a generic address into words."""

    def run(
        self,
        program: WarpProgram,
        memory: Memory,
        results: Ints,
        *,
        is_lockstep: bool = False,
    ) -> Outcome:
        """Run it on a copy of `memory`. Raises `UndefinedError` for a trap, a deadlock, or a race
        that can change the cells `results`."""
        outcome, races = self._attempt(program, memory.copy(), {}, is_lockstep)
        if races.first:
            try:
                garbled, _ = self._attempt(program, memory.copy(), races.suspects, is_lockstep)
            except UndefinedError:
                raise races.first from None
            if (outcome.memory.pages.data[results] != garbled.memory.pages.data[results]).any():
                raise races.first
        return outcome

    def _attempt(
        self, program: WarpProgram, memory: Memory, garbled: Suspects, is_lockstep: bool
    ) -> tuple[Outcome, Races]:
        races = Races(memory.pages, self.name)
        grid = Grid(Scheduler(self.seed), races, garbled, is_lockstep)
        try:
            grid.scheduler.run(self._blocks(program, memory, grid))
        except UndefinedError as error:
            raise races.first or error from None
        return Outcome(memory, grid.have_atomics_met), races

    def _blocks(self, program: WarpProgram, memory: Memory, grid: Grid) -> Iterator[list[Task]]:
        """A block takes over the shared memory and the stacks of one that has ended."""
        firsts = range(0, prod(self.block), self.lanes)
        slots: dict[int, Block] = {}
        for number in grid.scheduler.random.sample(range(prod(self.grid)), prod(self.grid)):
            slot = next(x for x in count(_SLOT, _SLOT) if x not in slots or not slots[x].running)
            slots[slot] = block = Block(self._name_of(number), len(firsts))
            memory.pages.recycle(range(slot, slot + _SLOT))
            tasks = []
            for warp, first in enumerate(firsts):
                lanes = min(self.lanes, prod(self.block) - first)
                shape = Shape(
                    1, lanes, self.block, self.grid, start=(number, first), shared=self.shared
                )
                member = Member(grid, block, warp, Seat(slot, slot + _STACKS * (1 + warp)))
                view = memory.seen_by(member, lanes)
                tasks.append(Task(block.name, warp, partial(_run, program, shape, view, member)))
            yield tasks

    def _name_of(self, number: int) -> str:
        if prod(self.grid) == self.grid[0]:
            return str(number)
        x, y, z = map(int, np.unravel_index(number, self.grid, order="F"))
        return str((x, y, z) if self.grid[2] > 1 else (x, y))


def _run(program: WarpProgram, shape: Shape, memory: Memory, member: Member) -> None:
    try:
        with np.errstate(all="ignore"):
            program(shape, memory)
    except UndefinedError as error:
        raise member.locate(error) from None
    member.end()
