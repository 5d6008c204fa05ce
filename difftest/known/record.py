"""The record of a confirmed fault. These are its keys:

kind, stage  what goes wrong with its smallest case, and where
title        that of a bug report, without its tags
summary      what the tool does
evidence     what the ISA says, and what the assembler does
upstream     the address of LLVM's report of it or of the fix, if one was found
seen         the releases that show it, as in "19-21,23". difftest looks back to LLVM 19.
fixed        the first release after those that does not. Without it, the fault is open, and
             the record holds for every later release.
same_as      another record of the same fault, which is then counted once
assertions   true if only a build with assertions shows it
after_error  true if llc crashes only by going on after an error, where the embedded LLVM stops
disclaimer   why it is no fault of the tool's after all. It is then reported, but not counted.

If a family's case shows it:

case         the smallest one
cases        all that it affects, as in model/pattern.py. But for a crash, in MLIR and where a
             pattern has `breaks`, a case must also be legal, or illegal, or malformed in the same
             way, if `case` is.
symptoms     for each kind of finding that it shows as, regular expressions. A complaint is
             this fault only if one of them is found in its message.
crashes      if it is no crash but some of its cases do crash, patterns for those
checks       for wrong code that only the executor can see, FileCheck lines that right code passes

If a probed call shows it:

probe.cases     patterns NAME[:OPTION,...][@TARGETS]. Each part is globs with | between them. A
                call must have every option named.
probe.symptoms  as above

If a function of ordinary IR shows it, these describe that function once it is reduced:

function.signs  regular expressions that must all be found in its `Account`. One that starts with
                ! must not be.
function.only   the operations that may be left in it, as regular expressions with spaces between.
                If the fault needs any other, it is not this one.
function.kinds  the kinds of finding that it also shows as
function.blame  the first pass after which its reproducer shows it

A record under `dispute` is no fault. It says why the assembler's word does not count on its calls.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from difftest.model.case import Case
from difftest.model.faults import Kind, Stage
from difftest.model.pattern import CasePattern
from difftest.model.probe import Probe
from difftest.model.route import Language

_ASSERTION = re.compile(r"SIGABRT: (Assertion|UNREACHABLE).*")
Symptoms = Mapping[str, Sequence[str]]


class Symptom(NamedTuple):
    kind: Kind
    message: str
    has_assertions: bool = False
    """Whether the tool was built with them. One may then fail where a release would segfault."""

    def is_among(self, symptoms: Symptoms) -> bool:
        return any(
            re.search(x, text) for x in symptoms.get(self.kind, ()) for text in self.wordings
        )

    @property
    def wordings(self) -> set[str]:
        in_release = _ASSERTION.sub("SIGSEGV", self.message)
        return {self.message, in_release} if self.has_assertions else {self.message}


class Account(NamedTuple):
    """All that is known of a fault in a reduced function."""

    kind: Kind
    operations: Sequence[str]
    text: str
    """The lines `command: `, `pass: ` and `message: `; the module; `output:`, and the code."""


class Marks(NamedTuple):
    """What tells a fault in a reduced function."""

    signs: Sequence[str]
    only: str = ""
    kinds: Sequence[str] = ()
    blame: str | None = None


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


@dataclass(frozen=True, eq=False)
class KnownFault:
    name: str
    kind: Kind
    stage: Stage
    title: str
    summary: str
    evidence: str
    upstream: str
    needs_assertions: bool
    is_after_error: bool
    releases: Releases
    same_as: str | None
    disclaimer: str | None
    is_dispute: bool
    marks: Marks | None
    calls: Sequence[str]
    call_symptoms: Symptoms

    @staticmethod
    def read(name: str, entry: Mapping[str, Any], *, is_dispute: bool = False) -> KnownFault:
        stage, probe = Stage(entry.get("stage", Stage.LLC)), entry.get("probe", {})
        fault = KnownFault(
            name=name,
            kind=Kind(entry["kind"]),
            stage=stage,
            title=entry.get("title", ""),
            summary=entry["summary"],
            evidence=entry.get("evidence", ""),
            upstream=entry.get("upstream", ""),
            needs_assertions=entry.get("assertions", False),
            is_after_error=entry.get("after_error", False),
            releases=Releases.parse(stage, entry.get("seen", "0"), entry.get("fixed")),
            same_as=entry.get("same_as"),
            disclaimer=entry.get("disclaimer"),
            is_dispute=is_dispute,
            marks=Marks(**entry["function"]) if "function" in entry else None,
            calls=probe.get("cases", ()),
            call_symptoms=probe.get("symptoms", {}),
        )
        if "case" not in entry:
            return fault
        return ModelledFault(
            **vars(fault),
            case=Case.parse(entry["case"]),
            patterns=[CasePattern.parse(text) for text in entry["cases"]],
            symptoms=entry["symptoms"],
            crashes=[CasePattern.parse(text) for text in entry.get("crashes", ())],
            checks=entry.get("checks", ()),
        )

    @property
    def suffix(self) -> str:
        """That of its reproducer."""
        return (Language.MLIR if self.stage is Stage.MLIR else Language.LLVM).suffix

    def explains(self, account: Account, release: int) -> bool:
        if not self.marks or account.kind not in (self.kind, *self.marks.kinds):
            return False
        signs, allowed = self.marks.signs, "|".join(self.marks.only.split()) or ".*"
        return (
            release in self.releases
            and all(re.fullmatch(allowed, x) for x in account.operations)
            and all(
                bool(re.search(x.lstrip("!"), account.text, re.M)) != (x[0] == "!") for x in signs
            )
        )

    def covers(self, probe: Probe, stage: Stage, release: int, symptom: Symptom) -> bool:
        """`release` is that of the tool at fault."""
        return (
            (stage is self.stage or {stage, self.stage} <= {Stage.OPT, Stage.LLC})
            and release in self.releases
            and symptom.is_among(self.call_symptoms)
            and any(map(probe.matches, self.calls))
        )


@dataclass(frozen=True, eq=False)
class ModelledFault(KnownFault):
    case: Case
    patterns: Sequence[CasePattern]
    symptoms: Symptoms
    crashes: Sequence[CasePattern]
    checks: Sequence[str]

    @property
    def suffix(self) -> str:
        return self.case.suffix

    @property
    def requires(self) -> list[str]:
        """The features of lit that it takes to show it, whatever the release."""
        needs = {
            "opt": self.case.route.passes,
            "asserts": self.needs_assertions,
            "real-llc": self.is_after_error,
        }
        return [name for name, is_needed in needs.items() if is_needed]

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
        return symptom.is_among(self.symptoms) and not (symptom.kind is Kind.CRASH and is_elsewhere)


def _standing(case: Case) -> tuple[bool, list[str]]:
    return case.is_legal, [violation.rule for violation in case.program.violations]
