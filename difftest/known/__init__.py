"""Faults of released tools that the project has confirmed.

A record only labels what the general rules find. It names its cases, its releases and its symptoms,
so that the same mistake elsewhere, or another mistake in the same place, is reported as new.

`records/` holds them, with the keys that `record.py` lists. `reproducers/` has a test for each.
"""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from difftest.known.record import Account, KnownFault, ModelledFault, Symptom
from difftest.model.case import Case
from difftest.model.faults import Stage
from difftest.model.probe import Probe

DIRECTORY = Path(__file__).parent
_TABLES = ("dispute", "fault")


def records() -> list[KnownFault]:
    """The disputes first, and then the faults."""
    return [*map(record_named, _entries())]


def known_faults() -> list[KnownFault]:
    return [record for record in records() if not record.is_dispute]


def modelled_faults() -> list[ModelledFault]:
    return [record for record in records() if isinstance(record, ModelledFault)]


def reproducer_of(fault: KnownFault) -> Path:
    return DIRECTORY / "reproducers" / f"{fault.name}{fault.suffix}"


def known_fault(
    case: Case, stage: Stage, release: int, symptom: Symptom | None = None
) -> ModelledFault | None:
    """The fault that `stage` of that release is known to show on `case`."""
    for fault in faults_of(case.family):
        if (
            fault.stage is stage
            and fault.affects(case, release)
            and (symptom is None or fault.shows_as(symptom, case))
        ):
            return fault
    return None


def record_of(
    case: Case | Probe, stage: Stage, release: int, symptom: Symptom
) -> KnownFault | None:
    """The same for a case of any kind. For a probed call, it may be a dispute."""
    if isinstance(case, Case):
        return known_fault(case, stage, release, symptom)
    probed = (record_named(name) for name, entry in _entries().items() if "probe" in entry)
    return next((x for x in probed if x.covers(case, stage, release, symptom)), None)


def function_fault(account: Account, release: int) -> KnownFault | None:
    """The same for a reduced function of ordinary IR."""
    recorded = (record_named(name) for name, entry in _entries().items() if "function" in entry)
    return next((x for x in recorded if x.explains(account, release)), None)


def fault_named(name: str) -> KnownFault | None:
    return record_named(name) if name in _entries() else None


def upstream_of(fault: KnownFault) -> str:
    return fault.upstream or (record_named(fault.same_as).upstream if fault.same_as else "")


@cache
def faults_of(family: str) -> list[ModelledFault]:
    """Parsing the others would load every family."""
    own = re.compile(rf"{re.escape(family)}([:@/]|$)")
    entries = _entries(rf"""["']{re.escape(family)}[:@/"']""").items()
    names = (name for name, x in entries if any(map(own.match, x.get("cases", ()))))
    return [record for record in map(record_named, names) if isinstance(record, ModelledFault)]


@cache
def _texts() -> list[str]:
    return [path.read_text(encoding="utf-8") for path in sorted(DIRECTORY.glob("records/*.toml"))]


_parse = cache(tomllib.loads)


@cache
def _entries(mention: str = "") -> dict[str, Mapping[str, Any]]:
    """Those of the files with a match of `mention`. Parsing all takes a sixth of `gen`'s time."""
    files = [_parse(text) for text in _texts() if re.search(mention, text)]
    return {
        name: entry
        for table in _TABLES
        for file in files
        for name, entry in file.get(table, {}).items()
    }


@cache
def record_named(name: str) -> KnownFault:
    for table in _TABLES:
        for text in _texts():
            if f"[{table}.{name}]" in text:
                entry = _parse(text)[table][name]
                return KnownFault.read(name, entry, is_dispute=table == "dispute")
    raise KeyError(name)
