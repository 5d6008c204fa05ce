"""Running warps in turn, in an order that follows from a seed.

An interpreter keeps its place on Python's stack, so each warp gets a thread. Only one runs at a
time.
"""

from __future__ import annotations

import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from difftest.machine.errors import DeadlockError

PATIENCE = 1000
"""How often a warp may poll for one thing, while nothing changes, before it counts as stuck."""
MAX_RESIDENT = 512
"""No further block is started while so many warps are running."""


class _Cancelled(BaseException):
    """It unwinds a warp's stack once the launch has failed."""


@dataclass(eq=False)
class Task:
    block: str
    warp: int
    body: Callable[[], None]
    can_go_on: Callable[[], bool] = lambda: True
    waits_for: str = ""
    is_polling: bool = False
    """Whether it may as well go on when no other can."""
    turn: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))


class Scheduler:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.progress = 0
        """It grows with each change that a polling warp could be waiting for."""
        self._tasks: list[Task] = []
        self._current: Task | None = None
        self._returned = threading.Semaphore(0)
        self._error: BaseException | None = None

    def run(self, blocks: Iterator[Sequence[Task]]) -> None:
        """A block starts when no warp of the earlier ones can go on. Raises what a warp raises."""
        try:
            while ready := self._ready(blocks):
                self._resume(self.random.choice(ready))
                if self._error:
                    raise self._error
            if self._tasks:
                raise DeadlockError(_describe(self._tasks))
        finally:
            self._error = _Cancelled()
            for task in [*self._tasks]:
                task.turn.release()

    def wait(self, until: Callable[[], bool], what: str, *, is_polling: bool = False) -> None:
        """Called by the running warp. Others may run even if it need not wait."""
        task = self._current
        assert task is not None
        task.can_go_on, task.waits_for, task.is_polling = until, what, is_polling
        self._returned.release()
        self._take_turn(task)

    def _ready(self, blocks: Iterator[Sequence[Task]]) -> Sequence[Task]:
        if ready := [task for task in self._tasks if task.can_go_on()]:
            return ready
        started = next(blocks, ()) if len(self._tasks) < MAX_RESIDENT else ()
        for task in started:
            self._tasks.append(task)
            threading.Thread(target=self._main, args=(task,), daemon=True).start()
        return started or [task for task in self._tasks if task.is_polling]

    def _resume(self, task: Task) -> None:
        self._current = task
        task.turn.release()
        self._returned.acquire()

    def _take_turn(self, task: Task) -> None:
        task.turn.acquire()
        if self._error:
            raise _Cancelled

    def _main(self, task: Task) -> None:
        with suppress(_Cancelled):
            self._take_turn(task)
            try:
                task.body()
            except Exception as error:
                self._error = error
            self._tasks.remove(task)
            self.progress += 1
            self._returned.release()


def _describe(tasks: Sequence[Task]) -> str:
    block, parts = tasks[0].block, []
    for what, run in groupby((x for x in tasks if x.block == block), lambda x: x.waits_for):
        warps = [str(task.warp) for task in run]
        who = f"warps {', '.join(warps)} wait" if warps[1:] else f"warp {warps[0]} waits"
        parts.append(f"{who} {what}")
    return f"block {block} is in a deadlock: {'; '.join(parts)}"
