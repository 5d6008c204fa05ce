"""The warps of a launch, and what orders their accesses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from difftest.machine.errors import RaceError, TrapError, UndefinedError
from difftest.machine.pages import Pages
from difftest.machine.races import Access, Agent, Attempt, Clock, Races, Suspects, join
from difftest.machine.scheduler import PATIENCE, Scheduler
from difftest.machine.sync import Queue, Seat, Sync, quoted
from difftest.numerics.layout import Bytes, Ints

_GARBLE = np.uint8(0x5B)
_FREE_POLLS = 2
"""A warp that reads a flag twice is not spinning yet, and keeps its turn."""
_TURN = 64
"""After so many atomic accesses, a warp lets others run in any case."""


@dataclass
class Grid:
    """What all warps of a launch share."""

    scheduler: Scheduler
    races: Races
    garbled: Suspects
    is_lockstep: bool
    """Whether the lanes of a warp run each instruction together, and so cannot race."""
    have_atomics_met: bool = False
    """Whether a result may depend on the order of atomic accesses."""
    epochs: Iterator[int] = field(default_factory=lambda: count(1))
    released: list[Clock] = field(default_factory=lambda: [{}])
    """The plane `released` holds an index into this, for each byte that an atomic has stored."""


@dataclass
class _Meeting:
    """One phase of a barrier."""

    expected: int | None
    votes: list[Any] = field(default_factory=list)
    clock: Clock = field(default_factory=dict)
    is_over: bool = False


@dataclass
class Block:
    name: str
    running: int
    """How many of its warps have not ended."""
    state: dict[Hashable, Any] = field(default_factory=dict)
    meetings: dict[Hashable, _Meeting] = field(default_factory=dict)
    ended: Clock = field(default_factory=dict)
    late_loads: list[tuple[Access, Ints]] = field(default_factory=list)
    """The asynchronous ones that may not be over, with their cells."""
    released: defaultdict[Hashable, Clock] = field(default_factory=lambda: defaultdict(dict))
    published: dict[Hashable, Clock] = field(default_factory=dict)

    def forget(self, clock: Clock) -> None:
        """Those loads that the clock knows to be over."""
        self.late_loads = [x for x in self.late_loads if clock.get(x[0].agent, 0) < x[0].time]

    def settle(self) -> None:
        for barrier, meeting in [*self.meetings.items()]:
            if len(meeting.votes) >= (meeting.expected or self.running):
                join(meeting.clock, self.ended)
                meeting.is_over = True
                del self.meetings[barrier]


class Member(Sync):
    """One warp of a launch."""

    def __init__(self, grid: Grid, block: Block, warp: int, seat: Seat) -> None:
        super().__init__()
        self.seat, self.block = seat, block.state
        self._grid, self._block, self._agent = grid, block, Agent(block.name, warp)
        self._clock: Clock = {self._agent: 1}
        self._epoch = next(grid.epochs)
        self._meetings: dict[Hashable, _Meeting] = {}
        self._looked_at: dict[Hashable, Clock] = {}
        self._queue: Queue | None = None
        self._after: Collection[Queue] = ()
        self._is_atomic = self._is_unwatched = False
        self._atomics = self._polls = 0
        self._polled_at = -1
        self._seen: set[bytes] = set()
        """The cells that it has read while polling. To read others is not to spin."""

    def end(self) -> None:
        join(self._block.ended, self._clock)
        self._block.running -= 1
        self._block.settle()
        self._block.forget(self._clock)
        for load, cells in () if self._block.running else self._block.late_loads:
            self._grid.races.abandon(load, cells)

    def locate(self, error: UndefinedError) -> UndefinedError:
        """Make its message say where it arose."""
        if not isinstance(error, RaceError) and quoted(self.site) not in str(error):
            where = f"warp {self._agent.warp} of block {self._agent.block}"
            error.args = (f"{error} ({where}, in {quoted(self.site)})",)
        return error

    @contextmanager
    def asynchronously(
        self, queue: Queue, *, in_order: bool = False, after: Collection[Queue] = ()
    ) -> Iterator[None]:
        outer = self._queue, self._after
        self._queue, self._after = queue, (*after, queue) if in_order else after
        yield
        self._queue, self._after = outer

    @contextmanager
    def atomically(self) -> Iterator[None]:
        outer, self._is_atomic = self._is_atomic, True
        self._atomics += 1
        if self._atomics % _TURN == 0:
            self.pause()
        self._spin("another value")
        yield
        self._is_atomic = outer
        self._count_poll()
        self.converge()

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        outer, self._is_unwatched = self._is_unwatched, True
        yield
        self._is_unwatched = outer

    def load(self, pages: Pages, cells: Ints, lanes: Ints | None) -> Bytes:
        data = pages.data[cells]
        if self._is_unwatched or not cells.size:
            return data
        if self._is_atomic:
            self._acquire_cells(pages, cells)
        if (self._is_atomic or self._polls) and (key := cells.tobytes()) not in self._seen:
            self._seen.add(key)
            self._polls = 0
        attempt = self._attempt(cells, lanes)
        self._grid.races.load(attempt, cells.ravel())
        if attempt.access.agent.queue is not None and not self._after:
            self._block.late_loads.append((attempt.access, cells.ravel()))
        if garbled := self._grid.garbled.get((attempt.access.agent, self.site)):
            data[np.isin(cells, np.concatenate(garbled))] ^= _GARBLE
        return data

    def store(self, pages: Pages, cells: Ints, data: Bytes, lanes: Ints | None) -> None:
        old = pages.data[cells]
        pages.data[cells] = data
        self._grid.scheduler.progress += bool((old != data).any())
        if self._is_unwatched or not cells.size:
            return
        if self._is_atomic:
            self._grid.have_atomics_met |= self._acquire_cells(pages, cells)
        stored = np.broadcast_to(data, cells.shape).ravel()
        self._grid.races.store(self._attempt(cells, lanes), cells.ravel(), old.ravel(), stored)
        if self._is_atomic:
            pages.plane("released", np.int32)[cells] = len(self._grid.released)
            self._grid.released.append(self._tick())

    def _attempt(self, cells: Ints, lanes: Ints | None) -> Attempt:
        # An atomic access is complete once another warp has seen it.
        queue = None if self._is_atomic else self._queue
        agent, clock = self._agent._replace(queue=queue), self._clock
        earlier = {self._agent._replace(queue=x) for x in (None, *self._after)}
        time = clock[agent] if queue is None else self.ticket(queue).group

        def follows(other: Access) -> bool:
            is_ordered = other.agent in earlier or clock.get(other.agent, 0) >= other.time
            return is_ordered or (other.is_atomic and self._is_atomic)

        stamps = None
        is_prompt = (queue is None or queue in self._after) and not self._is_atomic
        if lanes is not None and is_prompt and not self._grid.is_lockstep:
            stamps = np.repeat(self._epoch << 8 | lanes, cells.size // len(lanes))
        return Attempt(Access(agent, time, self.site, self._is_atomic), follows, stamps)

    def _acquire_cells(self, pages: Pages, cells: Ints) -> bool:
        """Returns whether an atomic has stored to any."""
        indices = {*pages.plane("released", np.int32)[cells].ravel().tolist()} - {0}
        for index in indices:
            join(self._clock, self._grid.released[index])
        return bool(indices)

    def _tick(self) -> Clock:
        """What the warp knows so far. Its next accesses are not part of that."""
        known = {**self._clock}
        self._clock[self._agent] += 1
        return known

    def wait(self, queue: Queue, leaving: int = 0) -> None:
        super().wait(queue, leaving)
        join(self._clock, {self._agent._replace(queue=queue): self._waited[queue]})

    def converge(self) -> None:
        self._epoch = next(self._grid.epochs)

    def arrive(self, barrier: Hashable, warps: int | None = None, vote: Any = None) -> None:
        meeting = self._block.meetings.setdefault(barrier, _Meeting(warps))
        if (meeting.expected or self._block.running) != (warps or self._block.running):
            raise TrapError(f"the warps at barrier {barrier} disagree on how many are to come")
        self._meetings[barrier] = meeting
        meeting.votes.append(vote)
        join(meeting.clock, self._tick())
        self._block.settle()
        self._grid.scheduler.progress += 1

    def leave(self, barrier: Hashable) -> list[Any]:
        meeting = self._meetings.pop(barrier, None) or _Meeting(None)
        self._grid.scheduler.wait(lambda: meeting.is_over, f"at {quoted(self.site)}")
        join(self._clock, meeting.clock)
        self._block.forget(self._clock)
        self.converge()
        return meeting.votes

    def release(self, key: Hashable, queue: Queue | None = None) -> None:
        join(released := self._block.released[key], self._tick())
        if queue is not None:
            join(released, {self._agent._replace(queue=queue): self._committed[queue]})

    def publish(self, key: Hashable) -> None:
        self._block.published[key] = {**self._block.released[key]}

    def acquire(self, key: Hashable) -> None:
        join(self._clock, self._block.published.get(key, {}))
        self.converge()

    def pause(self) -> None:
        self._grid.scheduler.wait(lambda: True, "")

    def lags(self, key: Hashable) -> bool:
        published = self._block.published.get(key, {})
        is_first, self._looked_at[key] = self._looked_at.get(key) is not published, published
        return is_first and any(
            agent.queue is not None and time > self._clock.get(agent, 0)
            for agent, time in published.items()
        )

    def poll(self, what: str) -> None:
        self._count_poll()
        self._spin(what)

    def _count_poll(self) -> None:
        if self._polled_at != self._grid.scheduler.progress:
            self._polled_at, self._polls = self._grid.scheduler.progress, 0
        self._polls += 1

    def _spin(self, what: str) -> None:
        """If it has looked several times and nothing has changed, others go first."""
        scheduler = self._grid.scheduler
        if self._polls >= _FREE_POLLS and self._polled_at == scheduler.progress:
            scheduler.wait(
                lambda: self._polled_at != scheduler.progress,
                f"for {what} at {quoted(self.site)}",
                is_polling=self._polls < PATIENCE,
            )
