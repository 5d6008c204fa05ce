"""What every record of a confirmed fault says, whichever command finds it.

kind, stage  what goes wrong with its smallest case, and where
summary      what the tool does
evidence     what the ISA says, and what the assembler does
seen         the releases that show it, as in "19-21,23". difftest looks back to LLVM 19.
fixed        the first release after those that does not. Without it, the fault is open, and
             the record holds for every later release.
symptoms     for each kind of finding that it shows as, regular expressions. A complaint is
             this fault only if one of them is found in its message.
cases        all that it affects, as patterns
crashes      if it is no crash but some of its cases do crash, patterns for those
same_as      another record of the same fault, which is then counted once
disclaimer   why it is no fault of the tool's after all. It is then reported, but not counted.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from difftest.model.faults import Kind, Stage

_ASSERTION = re.compile(r"SIGABRT: (Assertion|UNREACHABLE).*")


class Symptom(NamedTuple):
    kind: Kind
    message: str
    has_assertions: bool = False
    """Whether the tool was built with them. One may then fail where a release would segfault."""

    @property
    def wordings(self) -> set[str]:
        in_release = _ASSERTION.sub("SIGSEGV", self.message)
        return {self.message, in_release} if self.has_assertions else {self.message}


@dataclass(frozen=True)
class Releases:
    """Those of the tool at fault."""

    tool: str
    seen: tuple[range, ...]
    fixed: int | None

    @classmethod
    def parse(cls, stage: Stage, seen: str, fixed: int | None) -> Releases:
        bounds = ([*map(int, part.split("-"))] for part in seen.split(","))
        ranges = tuple(range(part[0], part[-1] + 1) for part in bounds)
        return cls("ptxas" if stage is Stage.ASSEMBLER else "LLVM", ranges, fixed)

    @property
    def first(self) -> int:
        return self.seen[0][0]

    @property
    def last(self) -> int:
        return self.seen[-1][-1]

    def __contains__(self, release: int) -> bool:
        is_unfixed = self.last < release < (self.fixed or release + 1)
        return is_unfixed or any(release in part for part in self.seen)

    def __str__(self) -> str:
        spans = [f"{x[0]} to {x[-1]}" if len(x) > 1 else f"{x[0]}" for x in self.seen]
        fate = f"fixed in {self.fixed}" if self.fixed else f"last seen on {self.last}"
        return f"{self.tool} {' and '.join(spans)}, {fate}"


@dataclass(frozen=True)
class Record:
    name: str
    kind: Kind
    stage: Stage
    summary: str
    evidence: str
    releases: Releases
    symptoms: Mapping[Kind, tuple[str, ...]] = field(hash=False)
    same_as: str | None
    disclaimer: str | None

    @staticmethod
    def read(name: str, entry: Mapping[str, Any]) -> Record:
        stage = Stage(entry.get("stage", Stage.LLC))
        return Record(
            name=name,
            kind=Kind(entry["kind"]),
            stage=stage,
            summary=entry["summary"],
            evidence=entry.get("evidence", ""),
            releases=Releases.parse(stage, entry.get("seen", "0"), entry.get("fixed")),
            symptoms={Kind(kind): tuple(texts) for kind, texts in entry["symptoms"].items()},
            same_as=entry.get("same_as"),
            disclaimer=entry.get("disclaimer"),
        )

    def explains(self, symptom: Symptom) -> bool:
        patterns = self.symptoms.get(symptom.kind, ())
        return any(re.search(pattern, text) for pattern in patterns for text in symptom.wordings)
