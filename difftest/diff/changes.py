"""Comparing what two builds made of the same calls. Calls that changed alike are one change."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from msgspec import Struct

from difftest.model.probe import Call, Probe
from difftest.model.target import parse_any_target, rank
from difftest.probe import flow
from difftest.probe.columns import column_name
from difftest.probe.table import CallTable, Cell


class Change(Struct):
    what: str
    targets: list[str]
    intrinsics: list[str]
    example: str
    """One of the calls."""
    old: str = ""
    """The instruction of that call."""
    new: str = ""


class _Pair(NamedTuple):
    call: Call
    column: str
    old: Cell
    new: Cell


def verdicts(old: CallTable, new: CallTable) -> list[Change]:
    return _grouped([(what, x) for x in _pairs(old, new) if (what := _verdict(x.old, x.new))])


def instructions(old: CallTable, new: CallTable) -> list[Change]:
    pairs = (x for x in _pairs(old, new) if x.old.first and x.new.first)
    return _grouped([(what, x) for x in pairs if (what := _edit(x.old, x.new))])


def _pairs(old: CallTable, new: CallTable) -> Iterator[_Pair]:
    for call in sorted(old.rows.keys() & new.rows.keys(), key=Call.parse):
        for column, cell in old.rows[call].items():
            if column in new.rows[call]:
                yield _Pair(Call.parse(call), column, cell, new.rows[call][column])
    for probe in sorted(
        map(Probe.parse, old.forms.keys() & new.forms.keys()), key=lambda x: x.rank
    ):
        before, after = (
            Cell(None)
            if (text := table.forms[str(probe)]) is None
            else Cell(str(probe.target), text)
            for table in (old, new)
        )
        yield _Pair(probe.call, column_name(probe.target), before, after)


def _verdict(old: Cell, new: Cell) -> str | None:
    if old.first == new.first:
        return None
    if old.since and new.since:
        direction = "later" if float(new.since) > float(old.since) else "earlier"
        return f"compiles from PTX {new.since}, which is {direction}"
    return "now compiles" if new.first else "no longer compiles"


def _edit(old: Cell, new: Cell) -> str | None:
    if old.instruction == new.instruction:
        return None
    before, after = (cell.instruction.partition(" ")[0] for cell in (old, new))
    edits = [_respelling(before, after)] if before != after else []
    edits += ["the arguments change places"] * _is_reordered(old.instruction, new.instruction)
    return ", ".join(edits) or "the operands differ"


def _respelling(before: str, after: str) -> str:
    """The parts of the mnemonic that differ, without those that stay."""
    if not before or not after:
        return "now has an instruction" if after else "no longer has an instruction"
    mark = "." if "." in before + after else "_"
    a, b = before.split(mark), after.split(mark)
    edits = (
        (_join(mark, a, i, j), _join(mark, b, k, m))
        for tag, i, j, k, m in SequenceMatcher(None, a, b).get_opcodes()
        if tag != "equal"
    )
    return ", ".join(
        f"{gone} becomes {come}" if gone and come else f"gains {come}" if come else f"loses {gone}"
        for gone, come in edits
    )


def _is_reordered(old: str, new: str) -> bool:
    before, after = map(flow.NAME.findall, (old, new))
    if sorted(before) != sorted(after):  # Then only those that both have can be compared.
        before, after = ([*dict.fromkeys(x for x in own if x != "_")] for own in (before, after))
    return [x for x in before if x in after] != [x for x in after if x in before]


def _join(mark: str, words: Sequence[str], start: int, stop: int) -> str:
    return mark * (0 < start < stop) + mark.join(words[start:stop])


def _grouped(changed: Sequence[tuple[str, _Pair]]) -> list[Change]:
    """By what happened, and to which family. The widest change leads."""
    groups: dict[tuple[str, str], list[_Pair]] = {}
    for what, pair in changed:
        groups.setdefault((what, pair.call.family), []).append(pair)
    return sorted(_merged(groups), key=lambda change: (-len(change.intrinsics), change.example))


def _merged(groups: Mapping[tuple[str, str], Sequence[_Pair]]) -> Iterator[Change]:
    """Families that changed in the same way on the same targets are listed together."""
    alike: dict[tuple[str, tuple[str, ...]], list[_Pair]] = {}
    for (what, _), pairs in groups.items():
        ordered = sorted(pairs, key=_rank)
        alike.setdefault((what, tuple({x.column: None for x in ordered})), []).extend(pairs)
    for (what, columns), pairs in alike.items():
        call, _, old, new = pairs[0]
        names = sorted({pair.call.name for pair in pairs})
        yield Change(what, list(columns), names, str(call), old.instruction, new.instruction)


def _rank(pair: _Pair) -> int:
    first = pair.old.first or pair.new.first
    return rank(parse_any_target(first)) if first else 0
