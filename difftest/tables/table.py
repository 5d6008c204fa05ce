"""A table of clang's builtins, which --builtins names, and what it asks to be tested."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from difftest.errors import DifftestError
from difftest.files import read_text
from difftest.model.catalog import groups
from difftest.model.op import Family, Op
from difftest.model.route import Language
from difftest.model.selection import names_in
from difftest.model.spelling import DEFAULT_LLVM
from difftest.model.target import Backend, Part, Target, backends
from difftest.tables.entries import Entry
from difftest.tables.listed import Listed
from difftest.tables.reading import MAX_BYTES, read_entries
from difftest.tables.records import Record


@dataclass(frozen=True)
class Table(Part):
    """The model's ops for the entries that it knows, by their present or former names; and ops
    that are made from the other entries.
    """

    unmodelled: ClassVar[type[Listed]]
    shared_gates: ClassVar[str | None] = None
    """A pattern for the lines that define what the gates of many builtins are made of."""

    entries: tuple[Entry, ...]
    is_diff: bool = False
    unseen: tuple[str, ...] = ()
    """Where a diff changes builtins that it may not show."""

    @staticmethod
    def read(path: Path) -> Table:
        text = read_text(path, MAX_BYTES)
        return Table.of(_owner(text, str(path))).parse(text, str(path))

    @classmethod
    def parse(cls, text: str, source: str) -> Self:
        """`source` names the text in an error."""
        return cls(*read_entries(text, source, cls.backend.name, cls.gate_of))

    @staticmethod
    def gate_of(record: Record) -> str | None:
        return record.entry.features

    @staticmethod
    def in_short(gate: str) -> str:
        """What clang demands, in the form that `gate_of` gives."""
        return gate

    @staticmethod
    def telling(targets: Sequence[Any]) -> Sequence[Target]:
        """Those on which clang is asked about every entry."""
        return targets

    @cached_property
    def listed(self) -> list[Listed]:
        return [op for entry in self._unmodelled for op in self.unmodelled.of(entry)]

    @property
    def uncallable(self) -> list[str]:
        """The builtins whose entries do not say how to call them."""
        return [entry.name for entry in self._unmodelled if not self.unmodelled.of(entry)]

    def gaps(self, *, with_listed: bool) -> Counter[str]:
        """What is not tested, and why."""
        if not with_listed:
            return Counter("a builtin without a model needs clang" for _ in self._unmodelled)
        return Counter(f"the table does not say how to call {name}" for name in self.uncallable)

    def families(self, chosen: Sequence[Family], *, with_listed: bool) -> list[Family]:
        """Those that have its builtins; `with_listed`, also that of `unmodelled`."""
        used = {op.family for entry in self.entries for op in self.modelled(entry)}
        found = [family for family in chosen if family in used]
        if found := found + [self.unmodelled.family] * (with_listed and any(self._unmodelled)):
            return found
        name = self.entries[0].name
        if self.modelled(self.entries[0]):
            raise DifftestError(f"none of these families has {name}; leave out --family")
        raise DifftestError(f"{name} has no model, so it can be tested only through clang")

    def modelled(self, entry: Entry) -> Sequence[Op]:
        """The model's legal ops for an entry, the simplest first."""
        return _ops_by_name(self.backend).get(entry.name, ())

    def narrow(self, family: Family, ops: Iterable[Op]) -> list[Op]:
        """Those of a family's ops and near misses that are selected."""
        if family is self.unmodelled.family:
            return [*self.listed]
        return [op for op in ops if self._names & {*names_in(op, Language.CLANG, DEFAULT_LLVM)}]

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(entry.name for entry in self.entries)

    @property
    def _unmodelled(self) -> list[Entry]:
        return [entry for entry in self.entries if not self.modelled(entry)]


def _owner(text: str, source: str) -> Backend:
    """The back end whose table a diff changes, or else whose builtins the text names most often."""
    changed = [x for x in backends() if re.search(rf"\+\+\+ \S*Builtins{x}\.(td|def)", text)]
    if len(changed) > 1:
        raise DifftestError(f"{source} changes the builtins of two back ends; use check --patch")
    return max(changed or backends()[::-1], key=lambda x: sum(map(text.count, x.builtin_prefixes)))


@cache
def _ops_by_name(backend: Backend) -> dict[str, list[Op]]:
    found: dict[str, list[Op]] = {}
    for op in (op for family in groups()[backend.folder] for op in family.ops):
        for name in dict.fromkeys(names_in(op, Language.CLANG, DEFAULT_LLVM)):
            found.setdefault(name, []).append(op)
    return found
