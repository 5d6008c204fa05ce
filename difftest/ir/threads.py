"""Which threads still count in a run of the reference, and why the others do not."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from difftest.ir.values import Value
from difftest.machine.errors import OpenResultError, UndefinedError
from difftest.machine.launch import Shape
from difftest.numerics.integers import Flags


class Reason(NamedTuple):
    text: str
    is_undefined: bool = True
    """If not, the behaviour may be defined, but the reference cannot tell what it is."""


TOO_LONG = Reason("it does not return within the limit of steps", is_undefined=False)
RACE = Reason("its threads race", is_undefined=False)


class Threads:
    """Each thread tries one input. One that meets undefined behaviour is dropped."""

    def __init__(self, shape: Shape, started: Flags, *, are_all_needed: bool = False) -> None:
        """If they `are_all_needed`, as in a launch, the run raises instead of dropping any."""
        self.shape, self._are_all_needed = shape, are_all_needed
        self.count = shape.threads
        self.alive = started.copy()
        self.active = started.copy()
        """Those that run the current instruction."""
        self.steps = np.zeros(self.count, np.int64)
        self.peak = np.zeros(self.count)
        """The largest float that each has met. It is infinite if one was not moderate."""
        self.are_coupled = False
        """Whether the threads of a block affect each other, and so stand or fall together."""
        self.dropped: dict[Reason, Flags] = {}

    @contextmanager
    def only(self, threads: Flags) -> Iterator[None]:
        before, self.active = self.active, self.active & threads
        yield
        self.active = before & self.alive

    def drop(self, where: Flags | bool | None, reason: Reason | str) -> None:
        """Those active threads for which any element of `where` holds."""
        if where is None:
            return
        flags = np.asarray(where, bool)
        self._remove((flags.any(axis=0) if flags.ndim > 1 else flags) & self.active, reason)

    def drop_blocks(self, where: Flags, reason: Reason | str) -> None:
        self._remove(self.in_blocks_of(where) & self.alive, reason)

    def _remove(self, threads: Flags, reason: Reason | str) -> None:
        if threads.any():
            reason = Reason(reason) if isinstance(reason, str) else reason
            if self._are_all_needed:
                raise (UndefinedError if reason.is_undefined else OpenResultError)(reason.text)
            self.dropped[reason] = threads | self.dropped.get(reason, False)
            self.alive, self.active = self.alive & ~threads, self.active & ~threads

    def require_known(self, value: Value, role: str) -> None:
        """For a value that decides what happens next."""
        if value.poison is not None:
            self.drop(value.poison, f"{role} is poison")
        if (is_open := value.is_open) is not None:
            is_open = is_open if value.origin is None else is_open & (value.origin == 0)
            self.drop(is_open, Reason(f"{role} depends on what LangRef leaves open", False))

    def require_whole_blocks(self, what: str) -> None:
        self.are_coupled = True
        is_split = self.in_blocks_of(self.active) & ~self.active
        self.drop_blocks(is_split, f"only some threads reach {what}")

    def in_blocks_of(self, threads: Flags) -> Flags:
        return np.repeat(threads.reshape(-1, self.shape.lanes).any(axis=1), self.shape.lanes)

    @property
    def survivors(self) -> Flags:
        if not self.are_coupled or not self.dropped:
            return self.alive
        return self.alive & ~self.in_blocks_of(np.logical_or.reduce([*self.dropped.values()]))
