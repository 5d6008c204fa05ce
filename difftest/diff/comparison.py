"""The difference between two builds, as plain data."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from difftest.diff import changes
from difftest.diff.changes import Change
from difftest.probe.intrinsics import Catalog
from difftest.probe.intrinsics.declaration import Declaration
from difftest.probe.table import CallTable
from difftest.report.result import SCHEMA, Finding, Tool


class Side(NamedTuple):
    """What was learnt of one build."""

    toolchain: dict[str, Tool]
    catalog: Catalog | None
    """None if it cannot list its intrinsics."""
    table: CallTable
    findings: Sequence[Finding]
    checked: int
    families: Collection[str]
    """Those of which a case got a verdict."""
    errors: Collection[str]
    shows: Callable[[Finding], bool | None]
    """Whether it has a fault of the other build. None if it cannot run the case."""


class Comparison(Struct, kw_only=True):
    schema: int = SCHEMA
    old: dict[str, Tool]
    new: dict[str, Tool]
    checked: int
    """The cases that got a verdict, on the build that has fewer."""
    introduced: list[Finding]
    arrived: list[Finding]
    """Faults of NEW whose cases OLD cannot run, such as those of a new intrinsic."""
    fixed: list[Finding]
    departed: list[Finding]
    """Likewise those of OLD."""
    unchanged: list[str]
    lost: list[str]
    """The families that could be checked on OLD, and cannot on NEW."""
    errors: list[str]
    """What should have been checked on NEW, and was not."""
    added: list[str]
    removed: list[str]
    declarations: list[Change]
    verdicts: list[Change]
    instructions: list[Change]
    notes: list[str]

    @property
    def has_new_findings(self) -> bool:
        findings = (*self.introduced, *self.arrived)
        return bool(self.lost) or any(finding.status == "new" for finding in findings)

    @property
    def has_changes(self) -> bool:
        faults = self.introduced, self.arrived, self.fixed, self.departed
        calls = self.added, self.removed, self.declarations, self.verdicts, self.instructions
        return any((*faults, *calls, self.lost))


def compare(old: Side, new: Side, names: Collection[str], notes: Sequence[str]) -> Comparison:
    """`names` are the intrinsics in question."""
    gone, come = _fates(old, new), _fates(new, old)
    before, after = (side.catalog or {} for side in (old, new))
    listed = sorted(names) if before and after else []
    return Comparison(
        old=old.toolchain,
        new=new.toolchain,
        checked=min(old.checked, new.checked) or max(old.checked, new.checked),
        introduced=come[False],
        arrived=come[None],
        fixed=gone[False],
        departed=gone[None],
        unchanged=[finding.id for finding in come[True]],
        lost=sorted({*old.families} - {*new.families}),
        errors=sorted(new.errors),
        added=[name for name in listed if name in after and name not in before],
        removed=[name for name in listed if name in before and name not in after],
        declarations=_redeclared(
            [(before[x], after[x]) for x in listed if x in before and x in after]
        ),
        verdicts=changes.verdicts(old.table, new.table),
        instructions=changes.instructions(old.table, new.table),
        notes=list(notes),
    )


def _fates(own: Side, other: Side) -> dict[bool | None, list[Finding]]:
    """By whether the other has it. Ids do not tell: a fault is named only in some releases."""
    fates: dict[bool | None, list[Finding]] = {True: [], False: [], None: []}
    theirs = {finding.id: finding for finding in other.findings}
    for finding in own.findings:
        twin = theirs.get(finding.id)
        fates[(twin is not None and twin.case == finding.case) or other.shows(finding)].append(
            finding
        )
    return fates


def _redeclared(pairs: Sequence[tuple[Declaration, Declaration]]) -> list[Change]:
    groups: dict[str, Change] = {}
    for old, new in pairs:
        for what in _differences(old, new):
            change = Change(what, [], [], old.name)
            if old.signature != new.signature:
                change.old, change.new = old.signature, new.signature
            groups.setdefault(what, change).intrinsics.append(old.name)
    return sorted(groups.values(), key=lambda change: -len(change.intrinsics))


def _differences(old: Declaration, new: Declaration) -> Iterator[str]:
    if old.is_convergent != new.is_convergent:
        yield "now convergent" if new.is_convergent else "no longer convergent"
    before, after = ([x.result, *(p.type for p in x.parameters)] for x in (old, new))
    if before != after:
        yield "the types differ"
    elif old.parameters != new.parameters:
        yield "the immediates or their ranges differ"
