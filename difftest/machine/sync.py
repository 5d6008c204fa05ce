"""How a warp's accesses are ordered with those of other warps, and with its asynchronous ops.

An asynchronous op moves its data at once. But its accesses count as unordered until a wait covers
them, so a missing wait shows as a race, whatever the schedule is.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from textwrap import shorten
from typing import Any, NamedTuple

from difftest.machine.pages import Pages
from difftest.numerics.layout import Bytes, Ints

Queue = Hashable
"""A warp's asynchronous ops of one kind. They are committed in groups, which complete in order."""


def quoted(site: Hashable) -> str:
    return f"`{shorten(str(site).partition(', !')[0], 120, placeholder=' ...')}`"


class Ticket(NamedTuple):
    """A group of asynchronous ops. They are numbered from 1."""

    queue: Queue
    group: int


class Seat(NamedTuple):
    """The owners of the pages that a warp of a launch sees, besides global memory."""

    block: int
    stack: int
    """That of its first thread."""


class Sync:
    """This class serves a warp that runs alone. `machine/warps.py` has the one for a launch."""

    seat: Seat | None = None
    has_prompt_loads = False
    """Whether a load from shared memory comes before the warp's next barrier, even with no wait."""

    def __init__(self) -> None:
        self.site: Hashable = ""
        """The instruction that is running, for a report to quote."""
        self.block: dict[Hashable, Any] = {}
        """What the warps of a block share besides memory."""
        self._committed: Counter[Queue] = Counter()
        self._waited: Counter[Queue] = Counter()

    def copy(self) -> Sync:
        twin = Sync()
        twin.block = {**self.block}
        twin._committed, twin._waited = self._committed.copy(), self._waited.copy()
        return twin

    def load(self, pages: Pages, cells: Ints, lanes: Ints | None) -> Bytes:
        """`cells` has a row for each of `lanes`. Without those, the warp acts as a whole."""
        return pages.data[cells]

    def store(self, pages: Pages, cells: Ints, data: Bytes, lanes: Ints | None) -> None:
        pages.data[cells] = data

    @contextmanager
    def asynchronously(
        self, queue: Queue, *, in_order: bool = False, after: Collection[Queue] = ()
    ) -> Iterator[None]:
        """The accesses belong to the open group. If `in_order`, they follow the queue's others.

        They also follow the warp's accesses in the queues `after`.
        """
        yield

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """The accesses acquire and release, and a warp that spins on them lets others run."""
        yield

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """The accesses neither race nor order anything."""
        yield

    def ticket(self, queue: Queue) -> Ticket:
        """That of the open group."""
        return Ticket(queue, self._committed[queue] + 1)

    def commit(self, queue: Queue) -> None:
        self._committed[queue] += 1

    def wait(self, queue: Queue, leaving: int = 0) -> None:
        """For all committed groups but the last so many."""
        self._waited[queue] = max(self._waited[queue], self._committed[queue] - leaving)

    def has_waited(self, ticket: Ticket) -> bool:
        return self._waited[ticket.queue] >= ticket.group

    def converge(self) -> None:
        """Order what the warp's lanes have done before what they will do."""

    def arrive(self, barrier: Hashable, warps: int | None = None, vote: Any = None) -> None:
        """The barrier expects so many warps, or else all of the block that have not ended."""
        self.block["votes", barrier] = [vote]

    def leave(self, barrier: Hashable) -> list[Any]:
        """Wait until the barrier that it last arrived at is complete, and return the votes."""
        votes: list[Any] = self.block.pop(("votes", barrier), [])
        return votes

    def barrier(self, barrier: Hashable, warps: int | None = None, vote: Any = None) -> list[Any]:
        self.arrive(barrier, warps, vote)
        return self.leave(barrier)

    def release(self, key: Hashable, queue: Queue | None = None) -> None:
        """Add all that the warp has done, with the queue's committed groups, to an object of the
        block, such as an mbarrier."""

    def publish(self, key: Hashable) -> None:
        """From now on, `acquire` gets what has been released so far."""

    def acquire(self, key: Hashable) -> None:
        """What has been published comes before what the warp does next."""

    def pause(self) -> None:
        """Let other warps run."""

    def lags(self, key: Hashable) -> bool:
        """Whether to act as if what was last published were not yet. That is so at the first look,
        if it takes an asynchronous op which may still be running."""
        return False

    def poll(self, what: str) -> None:
        """The warp has looked for something in vain, and may look again."""
