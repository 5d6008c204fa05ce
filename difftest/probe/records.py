"""The confirmed faults that `probe` finds. `known/probed/` has their records and reproducers.

The keys are those of `known/record.py`. A pattern is NAME[:OPTION,...][@TARGETS]. Each part is
globs with | between them, and the targets are as in `model/pattern.py`. A call must have every
option named.

A record that has the name of a modelled fault needs only `kind`, `symptoms` and `cases`. One with
`dispute` is no fault: it says why the assembler's word does not count there.
"""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from difftest import known
from difftest.known.record import Record, Symptom
from difftest.model.faults import Kind, Stage
from difftest.model.pattern import holds
from difftest.model.target import Backend
from difftest.probe.call import Probe
from difftest.probe.intrinsics import matches
from difftest.probe.verdicts import Complaint
from difftest.toolchain.tool import Tool

DIRECTORY = known.DIRECTORY / "probed"


@dataclass(frozen=True)
class ProbedFault(Record):
    patterns: tuple[str, ...]
    crashes: tuple[str, ...]
    is_dispute: bool

    def covers(self, complaint: Complaint, tool: Tool) -> bool:
        """`tool` is the one at fault."""
        patterns = self.crashes if complaint.kind is Kind.CRASH else ()
        return (
            (complaint.stage is Stage.ASSEMBLER) == (self.stage is Stage.ASSEMBLER)
            and tool.major in self.releases
            and complaint.kind in self.symptoms
            and all(
                any(_matches(pattern, complaint.probe) for pattern in some)
                for some in (self.patterns, patterns or self.patterns)
            )
            and self.explains(Symptom(complaint.kind, complaint.detail, tool.has_assertions))
        )

    @property
    def backend(self) -> Backend:
        return Backend.NVPTX if self.patterns[0].startswith("nvvm.") else Backend.AMDGPU

    @property
    def reproducer(self) -> Path:
        """A modelled fault has its own, elsewhere."""
        return DIRECTORY / f"{self.name}.ll"


def _matches(pattern: str, probe: Probe) -> bool:
    call, _, targets = pattern.partition("@")
    names, _, options = call.partition(":")
    return (
        any(matches(probe.call.name, glob) for glob in names.split("|"))
        and all(
            any(fnmatchcase(x, glob) for x in probe.call.options for glob in globs.split("|"))
            for globs in filter(None, options.split(","))
        )
        and any(holds(text, probe.target) for text in (targets or "*").split("|"))
    )


@cache
def records() -> tuple[ProbedFault, ...]:
    files = [tomllib.loads(p.read_text(encoding="utf-8")) for p in sorted(DIRECTORY.glob("*.toml"))]
    return tuple(
        _record(name, entry, is_dispute=table == "dispute")
        for table in ("dispute", "fault")
        for file in files
        for name, entry in file.get(table, {}).items()
    )


def probed_faults() -> list[ProbedFault]:
    """Those that no model finds."""
    modelled = {fault.name for fault in known.known_faults()}
    return [x for x in records() if not (x.is_dispute or x.name in modelled)]


def _record(name: str, entry: dict[str, Any], is_dispute: bool) -> ProbedFault:
    record = Record.read(name, entry if "summary" in entry else {**known.entry_of(name), **entry})
    patterns, crashes = tuple(entry["cases"]), tuple(entry.get("crashes", ()))
    return ProbedFault(**vars(record), patterns=patterns, crashes=crashes, is_dispute=is_dispute)


def recognize(complaint: Complaint, tool: Tool) -> ProbedFault | None:
    return next((record for record in records() if record.covers(complaint, tool)), None)
