"""The baseline: a TOML file, edited by people, of the findings that they know about."""

from __future__ import annotations

import codecs
import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from difftest.errors import DifftestError, unknown
from difftest.files import MIB, lock, read_text, write_atomically
from difftest.model.case import Case, Program
from difftest.model.extent import Extent
from difftest.model.faults import Stage
from difftest.model.function import FUNCTION_SCHEME
from difftest.model.probe import SCHEME
from difftest.oracles.evidence import without_particulars
from difftest.oracles.identity import digest_id
from difftest.report.result import Finding, Fix, Result, ranked

FORMAT = 1
MAX_BYTES = MIB

_LONGEST_VALUE = 50
"""In lines. After a longer one, a mistake may be placed too early."""
_EMPTY = f"""\
# Findings that difftest reports as known. Give each a link and a reason.
format = {FORMAT}
"""

Noted = TypeVar("Noted", Finding, Fix)


class Entry(NamedTuple):
    case: str = ""
    kind: str = ""
    stage: str = ""
    covers: str = ""
    """An `Extent`. Without one, it covers what is no simpler than its case."""
    link: str = ""
    reason: str = ""
    fixed: str = ""
    """The tools with which its case first passed. If the finding returns, it is new."""

    def spread(self, finding: Finding) -> str:
        """How a finding with its id goes beyond the cases that it was written for, if it does."""
        if self.covers:
            excess = Extent.parse(finding.seen).beyond(Extent.parse(self.covers))
            return str(excess) if excess else ""
        if not self.case or self.case.startswith((SCHEME, FUNCTION_SCHEME)) or not finding.seen:
            return ""
        # Its case was the smallest that failed, so any that is simpler did not.
        then, now = Case.parse(self.case), Case.parse(finding.case)
        rank = now.op.family.rank
        is_simpler = then.op.family is now.op.family and rank(now.op) < rank(then.op)
        return finding.case if is_simpler or _is_plain(now) > _is_plain(then) else ""


def _is_plain(case: Case) -> bool:
    return case == Case(Program(case.op, seed=case.program.seed), case.target)


def _id_with_path(finding: Finding) -> str:
    """The id of an llvm_unreachable in a baseline of release 0.1, which hashed its source path."""
    ending = re.search(r"\w+: UNREACHABLE executed( at \S+|!)?", finding.summary)
    if not ending:
        return finding.id
    # What llc did only after opt was then laid to opt.
    stage = Stage.OPT if re.search(r"[/,]passes", finding.case) else finding.stage
    return digest_id(finding.family, finding.kind, stage, without_particulars(ending[0]))


class _Mistake(Exception):
    def __init__(self, message: object, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


@dataclass(frozen=True)
class Baseline:
    entries: Mapping[str, Entry]

    @classmethod
    def read(cls, path: Path) -> Baseline:
        return cls._parse(read_text(path, MAX_BYTES), path)

    @classmethod
    def _parse(cls, text: str, path: Path) -> Baseline:
        try:
            return cls(dict(_entries(tomllib.loads(text))))
        except tomllib.TOMLDecodeError as error:
            message, _, place = str(error).rpartition(" (at ")
            line = re.match(r"line (\d+)", place)
            number = line[1] if line else len(text.splitlines())
            raise DifftestError(f"{path}:{number}: this is not TOML: {message}") from error
        except RecursionError as error:
            raise DifftestError(f"{path} is nested too deeply to be a baseline") from error
        except _Mistake as mistake:
            raise DifftestError(f"{path}:{_line_of(mistake.keys, text)}: {mistake}") from None

    @property
    def accepted(self) -> set[str]:
        return {id for id, entry in self.entries.items() if not entry.fixed}

    def mark(self, result: Result) -> Result:
        """The result with these findings known, and with their links and reasons."""
        accepted = self.accepted

        def noted(item: Noted) -> Noted:
            entry = self.entries.get(item.id)
            return replace(item, link=entry.link, reason=entry.reason) if entry else item

        def marked(finding: Finding) -> Finding:
            if finding.id not in accepted and (id := _id_with_path(finding)) in accepted:
                finding = replace(finding, id=id)
            if finding.id in accepted:
                spread = self.entries[finding.id].spread(finding)
                finding = replace(finding, status="new" if spread else "known", spread=spread)
            return noted(finding)

        return replace(
            result,
            findings=ranked(map(marked, result.findings)),
            flaky=[marked(finding) for finding in result.flaky],
            fixed=[noted(fix) for fix in result.fixed],
        )


def update(path: Path, result: Result) -> tuple[int, int]:
    """Add the new findings and mark the fixed ones. Returns how many there were of each.

    Nothing that people wrote is removed. The file is read afresh, as a run may take all night.
    """
    with lock(path.resolve().parent, wait=True, is_directory=True):
        return _update(path, result)


def _update(path: Path, result: Result) -> tuple[int, int]:
    import tomlkit

    text = read_text(path, MAX_BYTES) if path.exists() else _EMPTY
    baseline = Baseline._parse(text, path)
    accepted = baseline.accepted
    added = baseline.mark(result).new
    fixed = [fix for fix in result.fixed if fix.id in accepted]
    if path.exists() and not added and not fixed:
        return 0, 0

    document: Any = tomlkit.parse(text.replace("\r\n", "\n").rstrip("\n") + "\n")
    tools = ", ".join(f"{name} {tool.version}" for name, tool in result.toolchain.items())
    for fix in fixed:
        document["finding"][fix.id]["fixed"] = tools or "yes"
    for finding in added:
        tables = document.setdefault("finding", tomlkit.table(is_super_table=True))
        if old := baseline.entries.get(finding.id):
            table = tables[finding.id]
            table.pop("fixed", None)
            table["case"], table["covers"] = finding.case, _widened(old, finding)
        else:
            facts = finding.case, finding.kind, finding.stage, _widened(Entry(), finding)
            entry = Entry(*facts, finding.link, finding.summary)
            tables[finding.id] = {key: x for key, x in entry._asdict().items() if key != "fixed"}
    updated = tomlkit.dumps(document)
    if len(updated.encode(errors="replace")) > MAX_BYTES:
        raise DifftestError(f"{path} would outgrow its limit; remove the entries that are fixed")
    write_atomically(path, _bom(path) + updated.replace("\n", "\r\n" if "\r\n" in text else "\n"))
    return len(added), len(fixed)


def _widened(entry: Entry, finding: Finding) -> str:
    """What the entry is to cover, once it takes in the finding."""
    extents = finding.limit, finding.seen, "" if entry.fixed else entry.covers
    return finding.limit and str(reduce(or_, map(Extent.parse, filter(None, extents))))


def _bom(path: Path) -> str:
    with suppress(FileNotFoundError), path.open("rb") as file:
        if file.read(3) == codecs.BOM_UTF8:
            return "\ufeff"
    return ""


def _entries(data: dict[str, Any]) -> Iterator[tuple[str, Entry]]:
    version = data.get("format")
    if type(version) is int and version > FORMAT:
        raise _Mistake(
            f"it has format {version}, and this reads {FORMAT}; upgrade difftest", "format"
        )
    if type(version) is not int or version != FORMAT:
        raise _Mistake(f"a baseline starts with the line: format = {FORMAT}", "format")
    for key in data:
        if key not in ("format", "finding"):
            raise _Mistake(f"unknown key {key!r}; an entry starts with [finding.ID]", key)
    tables = data.get("finding", {})
    if not isinstance(tables, dict):
        raise _Mistake("an entry starts with [finding.ID], in single brackets", "finding")
    for id, table in tables.items():
        if not isinstance(table, dict):
            raise _Mistake(f"{id} is outside any entry; start one with [finding.ID]", "finding", id)
        for key, value in table.items():
            try:
                _check(key, value)
            except DifftestError as error:
                raise _Mistake(error, "finding", id, key) from None
        yield id, Entry(**table)


def _check(key: str, value: object) -> None:
    if isinstance(value, dict):
        raise DifftestError('an id with a dot needs quotes, as in [finding."a.b"]')
    if key not in Entry._fields:
        raise unknown("key", key, Entry._fields)
    if not isinstance(value, str):
        raise DifftestError(f"{key} takes a string; put its value in quotes")
    if key == "case" and value and not value.startswith((SCHEME, FUNCTION_SCHEME)):
        Case.parse(value)
    if key == "covers":
        Extent.parse(value)


def _line_of(keys: tuple[str, ...], text: str) -> int:
    """Where a key is set, or else 1. TOML's parsers keep no positions, so bisect the lines."""
    lines = text.split("\n")

    def is_set_by(line: int) -> bool:
        for end in range(line, min(line + _LONGEST_VALUE, len(lines)) + 1):
            with suppress(tomllib.TOMLDecodeError):  # The cut has fallen inside a value.
                table = tomllib.loads("\n".join(lines[:end]) + "\n")
                for key in keys:
                    if key not in table:
                        return False
                    table = table[key]
                return True
        return True

    line = bisect_left(range(len(lines) + 1), True, key=is_set_by)
    return line if line <= len(lines) else 1
