"""Work on batches on several cores, and hand the answers back in order."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from multiprocessing.process import BaseProcess
from typing import Any, Generic, Self, TypeVar

from difftest.errors import DifftestError

MAX_RESTARTS = 3
"""In a row. Compilers run outside the workers, so only something like the OOM killer ends one."""

Task = TypeVar("Task")
Answer = TypeVar("Answer")
_work_on: Callable[[Any], Any]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers(Generic[Task, Answer]):
    """With one job, or one batch, work that has no deadline is done in this process."""

    def __init__(self, work_on: Callable[[Task], Answer], jobs: int) -> None:
        """Each worker gets a copy of `work_on`."""
        self.work_on = work_on
        self.jobs = jobs
        self._executor: ProcessPoolExecutor | None = None
        self._bystanders: set[BaseProcess] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def map(
        self, batches: Iterable[Task], deadline: float | None = None
    ) -> Iterator[tuple[Task, Answer]]:
        """Only a few batches are under way at a time, so memory does not grow with the run.

        Raises TimeoutError once `time.monotonic()` is past the deadline.
        """
        waiting = iter(batches)
        window = deque(islice(waiting, 8 * self.jobs))
        if deadline is None and (self.jobs == 1 or len(window) == 1):
            for source in (window, waiting):
                yield from ((batch, self.work_on(batch)) for batch in source)
            return
        futures: deque[Future[Answer]] = deque()
        restarts = 0
        while window:
            try:
                futures += [self._submit(batch) for batch in list(window)[len(futures) :]]
                answer = futures.popleft().result(deadline and deadline - time.monotonic())
            except BrokenProcessPool as error:
                self._stop()
                futures.clear()
                if (restarts := restarts + 1) > MAX_RESTARTS:
                    raise DifftestError("the workers keep dying; try a lower -j") from error
                continue
            restarts = 0
            window += islice(waiting, 1)
            yield window.popleft(), answer

    def _submit(self, batch: Task) -> Future[Answer]:
        if self._executor is None:
            self._bystanders = set(multiprocessing.active_children())
            # A forked worker would share this process's connection to its resident LLVM.
            spawn = multiprocessing.get_context("spawn")
            inheritance = (self.work_on, gc.get_threshold())
            self._executor = ProcessPoolExecutor(self.jobs, spawn, _start, inheritance)
        try:
            return self._executor.submit(_work, batch)
        except OSError as error:  # One worker died while the next was being started.
            raise BrokenProcessPool from error

    def _stop(self) -> None:
        if self._executor is not None:
            for worker in set(multiprocessing.active_children()) - self._bystanders:
                worker.terminate()
            if sys.version_info < (
                3,
                11,
                5,
            ):  # It would wait for ever to send a dead worker its batch.
                self._executor._call_queue._reader.close()  # type: ignore[attr-defined]
            self._executor.shutdown(cancel_futures=True)
            self._executor = None


def _start(work_on: Callable[[Any], Any], gc_threshold: tuple[int, int, int]) -> None:
    global _work_on
    gc.set_threshold(*gc_threshold)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C for everyone.
    threading.Thread(target=_quit_with_parent, daemon=True).start()
    _work_on = work_on


def _work(batch: object) -> Any:
    return _work_on(batch)


def _quit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
