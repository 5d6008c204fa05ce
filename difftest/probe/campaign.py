"""One probe of one toolchain, from the names of intrinsics to confirmed findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from difftest.campaign.pool import Workers
from difftest.campaign.retest import PASSES
from difftest.model.faults import Kind
from difftest.model.words import some
from difftest.probe import findings, suspicions
from difftest.probe.call import Probe
from difftest.probe.examiner import Examiner, Facts
from difftest.probe.findings import Finding
from difftest.probe.plan import Plan

Progress = Callable[[float, str], None]


@dataclass
class Inquiry:
    """All that a run has learnt."""

    examiner: Examiner
    facts: Facts
    findings: list[Finding] = field(default_factory=list)
    flaky: list[Finding] = field(default_factory=list)
    """Those that did not recur in the real programs."""
    disputes: list[Finding] = field(default_factory=list)
    fixed: dict[str, Probe] = field(default_factory=dict)

    @property
    def stalls(self) -> list[Finding]:
        """The timeouts that did not recur, which may have been the machine's."""
        return [finding for finding in self.flaky if finding.complaint.kind is Kind.TIMEOUT]

    def sort(self, groups: Iterable[Finding], confirm: Callable[[Finding], bool]) -> None:
        for finding in groups:
            if finding.is_dispute:
                self.disputes.append(finding)
            else:
                (self.findings if confirm(finding) else self.flaky).append(finding)


def investigate(examiner: Examiner, plan: Plan, jobs: int, show: Progress) -> Inquiry:
    catalog = examiner.catalog
    names = [name for name in plan.names if name in catalog]
    facts = Facts(uncalled={x: why for x in names if (why := catalog[x].obstacle)})
    done = len(facts.uncalled)
    with Workers(examiner.examine, jobs) as workers:
        for parcel, more in workers.map(
            plan.parcels([x for x in names if x not in facts.uncalled])
        ):
            facts.add(more)
            done += len(parcel.names)
            show(done / len(names), some(facts.counts.total(), "case"))
    facts.suspicions += suspicions.twins(facts.fingerprints)
    inquiry = Inquiry(examiner, facts)
    inquiry.sort(
        findings.group(examiner, facts.complaints), lambda x: findings.confirm(examiner, x)
    )
    return inquiry


def replay(examiner: Examiner, probe: Probe) -> Inquiry:
    inquiry = Inquiry(examiner, Facts())
    inquiry.facts.count(probe, examiner.retry(probe))
    inquiry.sort(findings.group(examiner, inquiry.facts.complaints), lambda _: True)
    return inquiry


def retest(inquiry: Inquiry, earlier: Mapping[str, tuple[Probe, str]]) -> None:
    """Of the findings of another run that this one has not seen, note which are fixed.

    Each is given by its id, with its case and its kind.
    """
    seen: Sequence[Finding] = (*inquiry.findings, *inquiry.flaky)
    strict = inquiry.examiner.with_all_oracles()
    for id, (probe, kind) in earlier.items():
        if all(finding.id != id for finding in seen):
            if all(shows(strict, probe, kind) is False for _ in range(PASSES)):
                inquiry.fixed[id] = probe
            else:
                again = replay(inquiry.examiner, probe).findings
                inquiry.findings += [finding for finding in again if finding.id == id]


def shows(examiner: Examiner, probe: Probe, kind: str) -> bool | None:
    """Whether a toolchain has the fault that another showed on `probe`. None if it cannot say."""
    verdict = examiner.retry(probe)
    if any(complaint.kind == kind for complaint in verdict.complaints):
        return True
    return False if verdict.clears(kind) else None
