"""Faults of released tools that the project has confirmed.

A record only labels what the general rules find. It names its cases, its releases and its symptoms,
so that the same mistake elsewhere, or another mistake in the same place, is reported as new.

Every TOML file here holds records. scripts/regenerate writes the reproducer of each beside it.
`record.py` has the keys, and these are added:

    checks  for wrong code that only the executor can see, FileCheck lines that right code passes
    case    the smallest case
    cases   as in model/pattern.py. But for a crash, in MLIR and where a pattern has `breaks`, a
            case must also be legal, or illegal, or malformed in the same way, if `case` is.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from difftest.known.record import Record, Symptom
from difftest.model.case import Case, Language
from difftest.model.faults import Kind, Stage
from difftest.model.gfx import GfxTarget
from difftest.model.pattern import CasePattern

DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class KnownFault(Record):
    case: Case
    patterns: tuple[CasePattern, ...]
    crashes: tuple[CasePattern, ...]
    checks: tuple[str, ...]

    def affects(self, case: Case, release: int) -> bool:
        """`release` is that of the tool at fault."""
        # A crash may come before a tool looks at legality. MLIR's patterns say what is broken.
        is_alike = self.stage is Stage.MLIR or Kind.CRASH in self.symptoms
        is_alike = is_alike or _standing(case) == _standing(self.case)
        return release in self.releases and any(
            pattern.matches(case) and (is_alike or "breaks" in dict(pattern.options))
            for pattern in self.patterns
        )

    def shows_as(self, symptom: Symptom, case: Case) -> bool:
        is_elsewhere = self.crashes and not any(x.matches(case) for x in self.crashes)
        return self.explains(symptom) and not (symptom.kind is Kind.CRASH and is_elsewhere)


def _standing(case: Case) -> tuple[bool, list[str]]:
    return case.is_legal, [violation.rule for violation in case.program.violations]


@cache
def known_faults() -> tuple[KnownFault, ...]:
    return tuple(map(_fault, _records()))


def entry_of(name: str) -> Mapping[str, Any]:
    """A record as its file has it."""
    return dict(_records()[name])


@cache
def _faults_of(family: str) -> list[KnownFault]:
    """Parsing the others would load every family."""
    own = re.compile(rf"{re.escape(family)}([:@/]|$)")
    return [_fault(name) for name, x in _records().items() if any(map(own.match, x["cases"]))]


@cache
def _records() -> dict[str, Any]:
    files = (tomllib.loads(p.read_text(encoding="utf-8")) for p in sorted(DIRECTORY.glob("*.toml")))
    return {name: record for file in files for name, record in file["fault"].items()}


@cache
def _fault(name: str) -> KnownFault:
    record = _records()[name]
    return KnownFault(
        **vars(Record.read(name, record)),
        case=Case.parse(record["case"]),
        patterns=tuple(map(CasePattern.parse, record["cases"])),
        crashes=tuple(map(CasePattern.parse, record.get("crashes", ()))),
        checks=tuple(record.get("checks", ())),
    )


def known_fault(
    case: Case, stage: Stage, release: int, symptom: Symptom | None = None
) -> KnownFault | None:
    """The fault that `stage` of that release is known to show on `case`."""
    for fault in _faults_of(case.op.family.name):
        if (
            fault.stage is stage
            and fault.affects(case, release)
            and (symptom is None or fault.shows_as(symptom, case))
        ):
            return fault
    return None


def fault_of_test(case: Case, release: int) -> KnownFault | None:
    """The fault that a generated test of `case` would fail by, in the tools that it runs."""
    language = case.route.entry
    stages = {Language.MLIR: [Stage.MLIR], Language.CLANG: [Stage.CLANG]}.get(language, [Stage.LLC])
    if language is Language.CLANG and case.is_legal:
        stages.append(Stage.LLC)
    fault = next(filter(None, (known_fault(case, stage, release) for stage in stages)), None)
    # AMDGCN's checks trace no result, so they pass where only the executor sees wrong code.
    is_unseen = fault and fault.checks and fault.stage is Stage.LLC
    return None if is_unseen and isinstance(case.target, GfxTarget) else fault
