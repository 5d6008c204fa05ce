"""What a table asks to be tested."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.tables.entries import Entry
from difftest.backends.amdgpu.tables.listed import LISTED, Listed
from difftest.backends.amdgpu.tables.reading import MAX_BYTES, read_entries
from difftest.errors import DifftestError
from difftest.files import read_text
from difftest.model.catalog import groups, names_of
from difftest.model.op import Family, Op
from difftest.model.spelling import DEFAULT_LLVM
from difftest.model.table import Table


@dataclass(frozen=True)
class GfxTable(Table):
    """The model's ops for the entries that it knows, by their present or former names; and ops
    that are made from the other entries.
    """

    backend = AMDGPU
    unmodelled = LISTED
    file_stem = "BuiltinsAMDGPU"

    entries: tuple[Entry, ...]
    is_diff: bool = False
    unseen: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: Path) -> GfxTable:
        return cls.parse(read_text(path, MAX_BYTES), str(path))

    @classmethod
    def parse(cls, text: str, source: str) -> GfxTable:
        return cls(*read_entries(text, source))

    @cached_property
    def listed(self) -> list[Listed]:
        return [op for entry in self._unmodelled for op in Listed.of(entry)]

    @property
    def uncallable(self) -> list[str]:
        """The builtins whose entries do not say how to call them."""
        return [entry.name for entry in self._unmodelled if not Listed.of(entry)]

    def gaps(self, *, with_listed: bool) -> Counter[str]:
        """What is not tested, and why."""
        if not with_listed:
            return Counter("a builtin without a model needs clang" for _ in self._unmodelled)
        return Counter(f"the table does not say how to call {name}" for name in self.uncallable)

    def families(self, chosen: Sequence[Family], *, with_listed: bool) -> list[Family]:
        used = {op.family for entry in self.entries for op in self.modelled(entry)}
        found = [f for f in chosen if f in used] + [LISTED] * (
            with_listed and any(self._unmodelled)
        )
        if found:
            return found
        name = self.entries[0].name
        if self.modelled(self.entries[0]):
            raise DifftestError(f"none of these families has {name}; leave out --family")
        raise DifftestError(f"{name} has no model, so it can be tested only through clang")

    def modelled(self, entry: Entry) -> Sequence[Op]:
        """The model's legal ops for an entry, the simplest first."""
        return self._known.get(entry.name, ())

    def narrow(self, family: Family, ops: Iterable[Op]) -> list[Op]:
        """Those of a family's ops and near misses that are selected."""
        if family is LISTED:
            return [*self.listed]
        builtins = ((op, op.builtin(DEFAULT_LLVM)) for op in ops)
        return [op for op, x in builtins if x and not self._names.isdisjoint((x.name, x.formerly))]

    @cached_property
    def _names(self) -> frozenset[str | None]:
        return frozenset(entry.name for entry in self.entries)

    @property
    def _known(self) -> dict[str, list[Op]]:
        return _ops_by_name()

    @property
    def _unmodelled(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.name not in self._known]


@cache
def _ops_by_name() -> dict[str, list[Op]]:
    found: dict[str, list[Op]] = {}
    for op in (op for family in groups()["amdgpu"] for op in family.ops):
        for name in dict.fromkeys(names_of(op, DEFAULT_LLVM)):
            found.setdefault(name, []).append(op)
    return found
