"""Group complaints by root cause, and keep count of a run."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from difftest.engine.setup import Setup
from difftest.known.record import KnownFault
from difftest.model.case import Case
from difftest.model.context import PLAIN
from difftest.model.extent import Extent, traits_of
from difftest.model.faults import Kind
from difftest.model.function import VERBS, FunctionCase
from difftest.model.probe import AnyCase, Probe
from difftest.model.route import Language
from difftest.model.target import Target
from difftest.oracles.evidence import Complaint, Diagnosis
from difftest.oracles.identity import finding_id, recognize
from difftest.oracles.judgement import Judgement, Result
from difftest.probe.table import CallTable

if TYPE_CHECKING:
    from difftest.engine.functions import Judged
    from difftest.engine.pipeline import Pipeline
    from difftest.validation.screening import ProgramBatch

ALSO, COMPANY = "/also", "/company"
"""Traits of a failure: what else is wrong with the code, and whether it takes other functions."""

_SPARES = 2
_MAX_ERRORS = 100
_VERBS = {
    Kind.ACCEPTS_ILLEGAL: "accepts {}, but",
    Kind.REJECTS_LEGAL: "refuses the legal {}:",
    Kind.BAD_OUTPUT: "makes invalid output of {}:",
    Kind.WRONG_CODE: "miscompiles {}:",
    Kind.DIVERGENCE: "splits the warp around {}:",
    Kind.CRASH: "crashes on {}:",
    Kind.TIMEOUT: "hangs on {}:",
}
_VERBS_WITHOUT_MODEL = {
    Kind.REJECTS_LEGAL: "refuses {}, but",
    Kind.BAD_OUTPUT: "compiles {}, but",
    Kind.DIVERGENCE: "may split the warp around {}:",
}


def describe(setup: Setup, case: AnyCase, complaint: Complaint) -> str:
    """A complaint as one sentence."""
    verb = _VERBS[complaint.kind]
    subject: object = setup.subject(case)
    if isinstance(case, Probe):
        verb, subject = _VERBS_WITHOUT_MODEL.get(complaint.kind, verb), case.call
    if complaint.witness:
        verb = f"{VERBS[complaint.kind]} {{}}:"
        subject = f"a function with {', '.join(dict.fromkeys(complaint.witness.operations))}"
        subject = subject if complaint.witness.operations else "a variable or a signature"
    what = verb.format(f"{subject} on {case.target}")
    return f"{case.tool(complaint.stage)} {what} {complaint.detail}"


Cell = tuple[str, Target]
"""A family's name and a target: one square of the map of a run."""


@dataclass
class Finding:
    """The complaints that share a root cause. `case` is the smallest of them."""

    id: str
    case: AnyCase
    complaint: Complaint
    known: KnownFault | None
    subjects: Counter[str] = field(default_factory=Counter)
    cells: Counter[Cell] = field(default_factory=Counter)
    """Where its counted cases lie. Those met in shrinking or retesting are not counted."""
    seen: Extent = field(default_factory=Extent)
    """The traits of its cases. This and the rest are kept only if it is new."""
    limit: Extent | None = None
    """The traits that its cases can have, going by those that pass."""
    batch: Sequence[Case] = ()
    """The cases that shared a module when it was first seen."""
    spares: list[AnyCase] = field(default_factory=list)
    """Its next smallest probes. Undefined behaviour does not always crash, so they may stand in."""
    places: set[str] = field(default_factory=set)
    """The functions of the user's that show it."""
    pipeline: Pipeline | None = None
    """The one that has confirmed it, and so remembers what MLIR made of its case."""
    diagnosed: Diagnosis | None = None
    """The closer look that it gets once the run has ended."""

    @property
    def diagnosis(self) -> Diagnosis:
        return self.diagnosed or Diagnosis.of(self.complaint)

    @property
    def status(self) -> str:
        return "known" if self.known else "new"

    @property
    def count(self) -> int:
        return self.cells.total()

    @property
    def targets(self) -> set[Target]:
        return {self.case.target, *(target for _, target in self.cells)}

    def simplify(self, case: AnyCase, complaint: Complaint) -> None:
        """Take in one more case, which leads if it is the smallest."""
        if isinstance(case, Probe):
            ranked = sorted({case, self.case, *self.spares}, key=lambda x: x.rank)
            self.spares = ranked[1 : 1 + _SPARES]
        if case.rank < self.case.rank:
            self.case, self.complaint = case, complaint
        if self.known:
            return
        self.seen.add(traits_of(case).items())
        if isinstance(case, Case):
            self.seen.add([(COMPANY, "yes" if len(case.module) > 1 else "no")])
            if complaint.kind is Kind.WRONG_CODE and case.program.context == PLAIN:
                causes = {x.cause for x in complaint.also} - {complaint.cause} or {"none"}
                self.seen.add((ALSO, "-".join(re.findall(r"\w+", cause))) for cause in causes)

    def restate(self, case: Case) -> None:
        """It shows only in this module, and not on any of its cases alone."""
        self.case = case
        self.seen.values[COMPANY] = {"yes"} if len(case.module) > 1 else {"no"}


@dataclass
class Tally:
    """All that a run has learnt. Its size depends on the model, not on the length of the run."""

    setup: Setup
    counts: Counter[Result] = field(default_factory=Counter)
    executed: int = 0
    covered: Counter[str] = field(default_factory=Counter)
    """By subject, the cases that got a verdict."""
    gaps: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    """What should have been checked and was not. Any of these fails the run."""
    undecided: Counter[str] = field(default_factory=Counter)
    """By family, the cases in a context that an oracle could not follow."""
    languages: set[Language] = field(default_factory=set)
    """Those in which a case got a verdict."""
    disputes: Counter[str] = field(default_factory=Counter)
    map: defaultdict[Cell, Counter[Result]] = field(default_factory=lambda: defaultdict(Counter))
    broken: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By family and rule, the cases that broke it and got a verdict."""
    findings: dict[str, Finding] = field(default_factory=dict)
    flaky: dict[str, Finding] = field(default_factory=dict)
    fixed: dict[str, list[AnyCase]] = field(default_factory=dict)
    """Earlier findings, with their cases, which now pass."""
    executed_subjects: set[str] = field(default_factory=set)
    """The intrinsics, builtins and MLIR ops that have given the reference's result."""
    reached: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By architecture and instruction, the generated programs that had it and got a verdict."""
    spoiled: Counter[str] = field(default_factory=Counter)
    """By instruction, those of them whose code was wrong."""
    table: CallTable = field(default_factory=CallTable)
    """Only a probe fills it."""

    @property
    def cases(self) -> int:
        return self.counts.total() - self.counts[Result.VOID]

    @property
    def has_new_findings(self) -> bool:
        return any(not finding.known for finding in self.findings.values())

    def add(self, case: AnyCase, judgement: Judgement) -> list[Finding]:
        """Count a case. Returns the findings that it is the first to show."""
        result, error, family = judgement.result, judgement.error, case.family
        self.executed += judgement.was_executed
        self.counts[result] += 1
        self.gaps.update(judgement.gaps)
        if judgement.dispute:
            self.disputes[judgement.dispute] += 1
        is_program = isinstance(case, FunctionCase) or (
            isinstance(case, Case) and case.program.context != PLAIN
        )
        if error and is_program and not judgement.dispute:
            self.gaps[error] += 1
            self.undecided[family] += 1
        elif error:
            self.errors[error] += 1
        if result is not Result.VOID:
            self.map[family, case.target][result] += 1
        if result not in (Result.VOID, Result.UNSUPPORTED):
            self.languages.add(case.route.entry)
            for rule in {x.rule for x in case.violations} if isinstance(case, Case) else ():
                self.broken[family, rule] += 1
            if not case.route.entry.is_assembly:
                self.covered.update(subjects := judgement.subjects or {self.setup.subject(case)})
                if judgement.matched_reference:
                    self.executed_subjects |= subjects
        before, culprit = len(self.findings), judgement.culprit or case
        for complaint in judgement.complaints:
            finding = self.note(culprit, complaint)
            finding.cells[family, case.target] += 1
            finding.subjects[self.setup.subject(culprit)] += 1
        return [*self.findings.values()][before:] if judgement.complaint else []

    def add_all(self, cases: Sequence[Case], judgements: Iterable[Judgement]) -> list[Finding]:
        """The same for a batch."""
        found = []
        for first, judgement in zip(cases, judgements, strict=True):
            for finding in self.add(first, judgement):
                found.append(finding)
                if not finding.known:
                    finding.batch = [case for case in cases if case.route == first.route]
        return found

    def add_programs(self, batch: ProgramBatch, judged: Sequence[Judged]) -> list[Finding]:
        """The same for a batch of generated programs."""
        before, reached = len(self.findings), self.reached[str(batch.target.arch)]
        for program, ((first, *others), instructions, subjects, error) in zip(
            batch.programs, judged, strict=True
        ):
            self.add(FunctionCase(program.family, batch.target), first)
            for other in others:
                if other.culprit and other.complaint:
                    self.note(other.culprit, other.complaint)
            if error and len(self.errors) < _MAX_ERRORS:
                self.errors[error] += 1
            self.executed_subjects |= subjects
            if first.was_executed:
                reached.update(own := {*instructions})
                self.spoiled.update(own if first.complaint else ())
        return [*self.findings.values()][before:]

    def note(self, case: AnyCase, complaint: Complaint) -> Finding:
        """File a complaint under its finding, without counting the case."""
        id = finding_id(self.setup.toolchain, case, complaint)
        if id not in self.findings:
            self.findings[id] = Finding(
                id, case, complaint, recognize(self.setup.toolchain, case, complaint)
            )
        self.findings[id].simplify(case, complaint)
        return self.findings[id]

    def withdraw(self, finding: Finding) -> None:
        """Set aside a finding that did not recur. Only a timeout may have been the machine's."""
        self.flaky[finding.id] = self.findings.pop(finding.id)
        if finding.complaint.kind is not Kind.TIMEOUT:
            return
        if finding.count > 1:
            self.errors[f"{finding.id} timed out more than once; raise --timeout"] = finding.count
        self.covered -= finding.subjects
        for cell, count in finding.cells.items():
            for counts in (self.counts, self.map[cell]):
                counts[Result.FAILED] -= count
                counts[Result.UNSUPPORTED] += count
            self.gaps[f"{finding.id} did not recur on {finding.case} alone"] += count
