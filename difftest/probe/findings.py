"""Group complaints by root cause, and confirm each group in the real programs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256

from difftest.model.faults import Kind, Stage
from difftest.model.target import Backend
from difftest.probe.examiner import Examiner
from difftest.probe.records import ProbedFault, recognize
from difftest.probe.verdicts import Complaint

ATTEMPTS = 3
"""How many of a finding's cases may fail to recur. Undefined behaviour does not always crash."""

_VERBS = {
    Kind.ACCEPTS_ILLEGAL: "accepts {}, but",
    Kind.REJECTS_LEGAL: "refuses {}, but",
    Kind.BAD_OUTPUT: "compiles {}, but",
    Kind.WRONG_CODE: "miscompiles {}:",
    Kind.DIVERGENCE: "may split the warp around {}:",
    Kind.CRASH: "crashes on {}:",
    Kind.TIMEOUT: "hangs on {}:",
}


@dataclass
class Finding:
    id: str
    record: ProbedFault | None
    complaints: list[Complaint] = field(default_factory=list)
    """The one that is shown leads."""

    @property
    def complaint(self) -> Complaint:
        return self.complaints[0]

    @property
    def is_dispute(self) -> bool:
        return self.record is not None and self.record.is_dispute

    @property
    def summary(self) -> str:
        (call, target), kind, stage = (
            self.complaint.probe,
            self.complaint.kind,
            self.complaint.stage,
        )
        tool = _assembler(self.complaint) if stage is Stage.ASSEMBLER else stage
        return f"{tool} {_VERBS[kind].format(f'{call} on {target}')} {self.complaint.detail}"


def _assembler(complaint: Complaint) -> str:
    return "ptxas" if Backend.of(complaint.probe.target) is Backend.NVPTX else "llvm-mc"


def group(examiner: Examiner, complaints: Iterable[Complaint]) -> list[Finding]:
    """An id depends on one complaint alone, and so is the same in any run or shard."""
    tools = examiner.setup.toolchain.tools
    found: dict[str, Finding] = {}
    for complaint in sorted(complaints, key=lambda complaint: complaint.probe.rank):
        tool = tools[_assembler(complaint) if complaint.stage is Stage.ASSEMBLER else "llc"]
        record = recognize(complaint, tool)
        cause = f"{Backend.of(complaint.probe.target)} {complaint.stage} {complaint.cause}"
        digest = sha256(cause.encode()).hexdigest()[:8]
        id = record.name if record else f"probe-{complaint.topic}-{complaint.kind}-{digest}"
        found.setdefault(id, Finding(id, record)).complaints.append(complaint)
    return [found[id] for id in sorted(found)]


def recurrence(examiner: Examiner, complaint: Complaint) -> Complaint | None:
    again = examiner.retry(complaint.probe).complaints
    return next((x for x in again if (x.kind, x.stage) == (complaint.kind, complaint.stage)), None)


def confirm(examiner: Examiner, finding: Finding) -> bool:
    """Whether one of its smallest cases recurs. That one then leads."""
    for index, complaint in enumerate(finding.complaints[:ATTEMPTS]):
        if again := recurrence(examiner, complaint):
            del finding.complaints[index]
            finding.complaints.insert(0, again)
            return True
    return False
