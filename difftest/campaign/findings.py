"""Group complaints by root cause, and keep count of a run."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

from difftest.campaign.judgement import Judgement, Result
from difftest.campaign.setup import Setup
from difftest.known import KnownFault, known_fault
from difftest.known.record import Symptom
from difftest.model.case import Case, Language
from difftest.model.context import PLAIN
from difftest.model.extent import Extent, traits_of
from difftest.model.faults import Kind, Stage
from difftest.model.target import AnyTarget
from difftest.oracles.evidence import Complaint

ALSO, COMPANY = "/also", "/company"
"""Traits of a failure: what else is wrong with the code, and whether it takes other functions."""

_VERBS = {
    Kind.ACCEPTS_ILLEGAL: "accepts {}, but",
    Kind.REJECTS_LEGAL: "refuses the legal {}:",
    Kind.BAD_OUTPUT: "makes invalid output of {}:",
    Kind.WRONG_CODE: "miscompiles {}:",
    Kind.DIVERGENCE: "splits the warp around {}:",
    Kind.CRASH: "crashes on {}:",
    Kind.TIMEOUT: "hangs on {}:",
}


def describe(setup: Setup, case: Case, complaint: Complaint) -> str:
    """A complaint as one sentence."""
    what = _VERBS[complaint.kind].format(f"{setup.subject(case)} on {case.target}")
    return f"{case.route.tool(complaint.stage)} {what} {complaint.detail}"


def recognize(setup: Setup, case: Case, complaint: Complaint) -> KnownFault | None:
    stage = _origin(complaint)
    tool = setup.toolchain.tools.get((Stage.LLC if stage is Stage.OPT else stage).tool)
    if not tool:
        return None
    symptom = Symptom(complaint.kind, complaint.detail, tool.has_assertions)
    return known_fault(case, stage, tool.major, symptom)


def _origin(complaint: Complaint) -> Stage:
    """If an intrinsic is not `convergent`, that is one fault, whichever tool makes use of it."""
    return Stage.OPT if complaint.kind is Kind.DIVERGENCE else complaint.stage


def finding_id(setup: Setup, case: Case, complaint: Complaint) -> str:
    """It depends on this complaint alone, and so is the same in any run, seed or shard."""
    if fault := recognize(setup, case, complaint):
        return fault.name
    return digest_id(case.op.family.name, complaint.kind, _origin(complaint), complaint.cause)


def digest_id(family: str, kind: str, stage: str, cause: str) -> str:
    return f"{family}-{kind}-{sha256(f'{stage} {cause}'.encode()).hexdigest()[:8]}"


Cell = tuple[str, AnyTarget]
"""A family's name and a target: one square of the map of a run."""


@dataclass
class Finding:
    """The complaints that share a root cause. `case` is the smallest of them."""

    id: str
    case: Case
    complaint: Complaint
    known: KnownFault | None
    subjects: set[str] = field(default_factory=set)
    cells: Counter[Cell] = field(default_factory=Counter)
    """Where its counted cases lie. Those met in shrinking or retesting are not counted."""
    seen: Extent = field(default_factory=Extent)
    """The traits of its cases. This and the rest are kept only if it is new."""
    limit: Extent | None = None
    """The traits that its cases can have, going by those that pass."""
    batch: Sequence[Case] = ()
    """The cases that shared a module when it was first seen."""

    @property
    def status(self) -> str:
        return "known" if self.known else "new"

    @property
    def count(self) -> int:
        return self.cells.total()

    @property
    def targets(self) -> set[AnyTarget]:
        return {self.case.target, *(target for _, target in self.cells)}

    def simplify(self, case: Case, complaint: Complaint) -> None:
        """Take in one more case, which leads if it is the smallest."""
        if case.rank < self.case.rank:
            self.case, self.complaint = case, complaint
        if not self.known:
            self.seen.add(traits_of(case).items())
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
    covered: set[str] = field(default_factory=set)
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
    fixed: dict[str, list[Case]] = field(default_factory=dict)
    """Earlier findings, with their cases, which now pass."""

    @property
    def cases(self) -> int:
        return self.counts.total() - self.counts[Result.VOID]

    @property
    def has_new_findings(self) -> bool:
        return any(not finding.known for finding in self.findings.values())

    def add(self, case: Case, judgement: Judgement) -> Finding | None:
        """Count a case. Returns its finding, if it is the first of one."""
        result, complaint, gaps, dispute, was_executed, error, culprit = judgement
        family = case.op.family.name
        self.executed += was_executed
        self.counts[result] += 1
        self.gaps.update(gaps)
        if dispute:
            self.disputes[dispute] += 1
        if error and not dispute and case.program.context != PLAIN:
            self.gaps[error] += 1
            self.undecided[family] += 1
        elif error:
            self.errors[error] += 1
        if result is not Result.VOID:
            self.map[family, case.target][result] += 1
        if result not in (Result.VOID, Result.UNSUPPORTED):
            self.languages.add(case.route.entry)
            for rule in {violation.rule for violation in case.violations}:
                self.broken[family, rule] += 1
            if not case.route.entry.is_assembly:
                self.covered.add(self.setup.subject(case))
        if complaint is None:
            return None
        before = len(self.findings)
        finding = self.note(culprit or case, complaint)
        finding.cells[family, case.target] += 1
        finding.subjects.add(self.setup.subject(culprit or case))
        return finding if len(self.findings) > before else None

    def add_all(self, cases: Sequence[Case], judgements: Iterable[Judgement]) -> list[Finding]:
        """Count a batch. Returns the findings that it is the first to show."""
        added = [self.add(*pair) for pair in zip(cases, judgements, strict=True)]
        for first, finding in zip(cases, added, strict=True):
            if finding and not finding.known:
                finding.batch = [case for case in cases if case.route == first.route]
        return [finding for finding in added if finding]

    def note(self, case: Case, complaint: Complaint) -> Finding:
        """File a complaint under its finding, without counting the case."""
        id = finding_id(self.setup, case, complaint)
        if id not in self.findings:
            self.findings[id] = Finding(id, case, complaint, recognize(self.setup, case, complaint))
        self.findings[id].simplify(case, complaint)
        return self.findings[id]

    def withdraw(self, finding: Finding) -> None:
        """Set aside a finding that did not recur. Only a timeout may have been the machine's."""
        self.flaky[finding.id] = self.findings.pop(finding.id)
        if finding.complaint.kind is not Kind.TIMEOUT:
            return
        if finding.count > 1:
            self.errors[f"{finding.id} timed out more than once; raise --timeout"] = finding.count
        for cell, count in finding.cells.items():
            for counts in (self.counts, self.map[cell]):
                counts[Result.FAILED] -= count
                counts[Result.UNSUPPORTED] += count
            self.gaps[f"{finding.id} did not recur on {finding.case} alone"] += count
