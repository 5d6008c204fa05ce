"""Finding data races with vector clocks. Each byte remembers its last writers and readers.

A store that leaves a byte as it is races with nothing, since kernels often let several threads
store the same value. A load that races is no fault in itself, in LLVM IR or in the hardware: it
only gives an unknown value. So such loads are collected, for a second run to garble.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from difftest.machine.errors import OpenResultError, RaceError
from difftest.machine.pages import Pages
from difftest.machine.sync import Queue, quoted
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Bytes, Ints

_MAX_READERS = 40
"""Of a byte that a whole grid reads, the latest readers stand for all."""
_SEVERAL = 255


class Agent(NamedTuple):
    """A warp, or one queue of its asynchronous ops."""

    block: str
    warp: int
    queue: Queue | None = None


Clock = dict[Agent, int]
"""For each agent, the time up to which its accesses are known to be over."""


def join(clock: Clock, other: Clock) -> None:
    clock.update({agent: time for agent, time in other.items() if time > clock.get(agent, 0)})


class Access(NamedTuple):
    agent: Agent
    time: int
    site: Hashable
    is_atomic: bool


class Attempt(NamedTuple):
    """An access that is being made."""

    access: Access
    follows: Callable[[Access], bool]
    stamps: Ints | None
    """If lanes may race with each other: the warp's epoch, and below it the lane of each byte."""


Suspects = dict[tuple[Agent, Hashable], list[Ints]]
"""The cells that an agent's loads at a site have raced on."""


class Races:
    def __init__(self, pages: Pages, name: Callable[[int], str]) -> None:
        """`name` puts a generic address into words."""
        self._pages, self._name = pages, name
        self._sets: list[tuple[Access, ...]] = [()]
        """The planes of writers and readers hold indices into this."""
        self.suspects: Suspects = {}
        self.first: RaceError | None = None
        """The first race of a load."""

    def load(self, attempt: Attempt, cells: Ints) -> None:
        own, follows, stamps = attempt
        for writers, part in self._groups("writers", cells):
            if writers and not any(map(follows, writers)):
                self._suspect(own, writers[-1], part)
        if stamps is not None:
            for writers, part in self._among_lanes("writers", stamps, cells):
                self._suspect(own, writers[-1], part)
            marks = self._pages.plane("lane of readers", np.int32)
            was_read = _is_other_lane(marks[cells], stamps)
            marks[cells] = stamps
            marks[cells[was_read | (marks[cells] != stamps)]] |= _SEVERAL
        for readers, part in self._groups("readers", cells):
            # Each site that has read it since the warp's last release may be the one that matters.
            others = [x for x in readers if not follows(x) or (x[:2] == own[:2] and x != own)]
            self._assign("readers", part, (*others[-_MAX_READERS:], own))

    def store(self, attempt: Attempt, cells: Ints, old: Bytes, data: Bytes) -> None:
        """It is called once the bytes are stored."""
        own, follows, stamps = attempt
        new = self._pages.data[cells]
        if stamps is not None and (is_lost := new != data).any():
            place = self._place(cells[is_lost])
            raise OpenResultError(
                f"lanes of {_who(own)} race: they store different values to {place}, "
                f"in {quoted(own.site)}"
            )
        is_changed = old != new
        for writers, part in self._groups("writers", cells[~is_changed]):
            if writers and not any(map(follows, writers)):
                self._assign("writers", part, (*writers[-_MAX_READERS:], own))
        changed = cells[is_changed]
        for plane in ("writers", "readers"):
            for accesses, part in self._groups(plane, changed):
                for other in (x for x in accesses if not follows(x)):
                    self._overwrites(plane, other, own, part)
            if stamps is not None:
                for accesses, part in self._among_lanes(plane, stamps[is_changed], changed):
                    for other in (x for x in accesses if x.agent == own.agent):
                        self._overwrites(plane, other, own, part)
        self._assign("writers", changed, (own,))
        self._assign("readers", changed, ())
        if stamps is not None:
            self._stamp_writers(cells, stamps, is_changed)

    def abandon(self, load: Access, cells: Ints) -> None:
        """Its block has ended, and another may take over the memory that it reads."""
        self.suspects.setdefault((load.agent, load.site), []).append(cells)
        self.first = self.first or RaceError(
            f"there is a data race on {self._place(cells)}: {_who(load)} reads it in "
            f"{quoted(load.site)}, and the block ends with no wait for that"
        )

    def _stamp_writers(self, cells: Ints, stamps: Ints, is_changed: Flags) -> None:
        """A byte that several lanes store alike is right for each of them to read."""
        marks = self._pages.plane("lane of writers", np.int32)
        before = marks[cells]
        marks[cells] = stamps
        is_shared = (marks[cells] != stamps) | (~is_changed & (before != stamps))
        marks[cells[is_shared]] = 0
        self._pages.plane("lane of readers", np.int32)[cells[is_changed]] = 0

    def _groups(self, plane: str, cells: Ints) -> Iterator[tuple[tuple[Access, ...], Ints]]:
        indices = self._pages.plane(plane, np.int32)[cells]
        while len(cells):
            is_same = indices == indices[0]
            yield self._sets[indices[0]], cells[is_same]
            cells, indices = cells[~is_same], indices[~is_same]

    def _among_lanes(
        self, plane: str, stamps: Ints, cells: Ints
    ) -> Iterator[tuple[tuple[Access, ...], Ints]]:
        marks = self._pages.plane(f"lane of {plane}", np.int32)[cells]
        return (x for x in self._groups(plane, cells[_is_other_lane(marks, stamps)]) if x[0])

    def _assign(self, plane: str, cells: Ints, accesses: tuple[Access, ...]) -> None:
        self._pages.plane(plane, np.int32)[cells] = len(self._sets) if accesses else 0
        if accesses:
            self._sets.append(accesses)

    def _overwrites(self, plane: str, earlier: Access, own: Access, cells: Ints) -> None:
        if plane == "writers":
            raise self._race(earlier, "writes", own, cells)
        self._suspect(earlier, own, cells)

    def _suspect(self, load: Access, store: Access, cells: Ints) -> None:
        self.suspects.setdefault((load.agent, load.site), []).append(cells)
        self.first = self.first or self._race(load, "reads", store, cells)

    def _race(self, first: Access, verb: str, store: Access, cells: Ints) -> RaceError:
        is_late = first.agent.queue is not None or store.agent.queue is not None
        other = "another of its lanes" if first.agent == store.agent else None
        return RaceError(
            f"there is a data race on {self._place(cells)}: {_who(first)} {verb} it in "
            f"{quoted(first.site)}, and {other or _who(store)} writes it in {quoted(store.site)}, "
            f"with no {'wait and ' * is_late}barrier to order them"
        )

    def _place(self, cells: Ints) -> str:
        return self._name(int(self._pages.places(cells)[1].min()))


def _is_other_lane(marks: Ints, stamps: Ints) -> Flags:
    other: Flags = (marks != stamps) & (marks >> 8 == stamps >> 8)
    return other


def _who(access: Access) -> str:
    return f"warp {access.agent.warp} of block {access.agent.block}"
