"""Accesses that must not meet: those of different threads, and those that metadata keeps apart."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from difftest.ir.module import Module
from difftest.ir.syntax import Attributes
from difftest.ir.threads import RACE, Threads
from difftest.machine.pages import Pages
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Ints

_SEVERAL = 255


class Claim(NamedTuple):
    """What the metadata of an access promises."""

    tag: tuple[str, ...] = ()
    """TBAA's base type, access type and offset."""
    scopes: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()
    is_invariant: bool = False

    @staticmethod
    def of(attributes: Attributes, module: Module) -> Claim:
        tag, scopes, excluded = (
            module.node(attributes[name]) if name in attributes else []
            for name in ("!tbaa", "!alias.scope", "!noalias")
        )
        if tag[1:] and "omnipotent char" in module.definition(tag[1]):
            tag = []
        return Claim(
            (*tag[:3],), frozenset(scopes), frozenset(excluded), "!invariant.load" in attributes
        )

    def excludes(self, other: Claim) -> bool:
        """It may err towards yes, which only costs an input."""
        if self.tag and other.tag and self.tag != other.tag:
            is_scalar = self.tag[0] == self.tag[1] or other.tag[0] == other.tag[1]
            if not is_scalar or self.tag[1] != other.tag[1]:
                return True
        is_scoped = bool(self.scopes & other.excluded or self.excluded & other.scopes)
        return is_scoped or self.is_invariant or other.is_invariant


NO_CLAIM = Claim()


class Conflicts:
    """Each byte remembers its last reader and its last writer. `rows` are threads, and broadcast
    against `cells`."""

    def __init__(self, pages: Pages, threads: Threads) -> None:
        self._pages, self._threads = pages, threads
        self._claims: dict[Claim, int] = {}
        self._epochs = np.ones(threads.shape.blocks, np.int32)
        self._is_watching = True

    @contextmanager
    def ignored(self) -> Iterator[None]:
        """For the parts of an atomic access that has been noted as a whole."""
        self._is_watching = False
        yield
        self._is_watching = True

    def barrier(self) -> None:
        self._epochs += self._threads.active[:: self._threads.shape.lanes]

    def _where(self, rows: Ints, flags: Flags) -> Flags:
        threads = np.zeros(self._threads.count, bool)
        threads[np.broadcast_to(rows, flags.shape)[flags]] = True
        return threads

    def check_claim(self, rows: Ints, cells: Ints, claim: Claim, is_store: bool) -> None:
        number = self._claims.setdefault(claim, len(self._claims) + 1)
        if [*self._claims] != [NO_CLAIM]:
            excluded = np.array([False, *map(claim.excludes, self._claims)])
            for name in ("written under", "read under")[: 1 + is_store]:
                meets = excluded[self._pages.plane(name, np.int32)[cells]]
                self._threads.drop(
                    self._where(rows, meets), "accesses alias, against their metadata"
                )
        self._pages.plane("written under" if is_store else "read under", np.int32)[cells] = number

    def check_race(self, rows: Ints, cells: Ints, is_store: bool, *, commutes: bool) -> None:
        """If it `commutes`, the threads that run one atomic instruction together may meet."""
        if not self._is_watching:
            return
        shape = self._threads.shape
        own = self._epochs[shape.block[rows]] << 8 | shape.lane[rows].astype(np.int32)
        writers, readers = (self._pages.plane(name, np.int32) for name in ("writer", "reader"))

        def is_other(marks: Ints) -> Flags:
            other: Flags = (marks != own) & (marks >> 8 == own >> 8)
            return other

        was_read = is_other(readers[cells])
        races = is_other(writers[cells]) | (was_read & is_store)
        marks = writers if is_store else readers
        marks[cells] = own
        meets = (marks[cells] != own) | (was_read & (not is_store))
        marks[cells[meets]] |= _SEVERAL
        self._threads.are_coupled |= is_store
        self._threads.drop_blocks(
            self._where(rows, races | (meets & is_store & (not commutes))), RACE
        )
