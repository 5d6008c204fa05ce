"""Did every tool come to an end in an orderly way? This is asked whichever oracles are chosen."""

from difftest.model.faults import Kind
from difftest.oracles.evidence import Complaint, Evidence, Opinion, generalize
from difftest.toolchain.outcome import Status

_KINDS = {Status.CRASHED: Kind.CRASH, Status.TIMED_OUT: Kind.TIMEOUT}


def judge(evidence: Evidence) -> Opinion:
    for stage, outcome in evidence.outcomes.items():
        if kind := _KINDS.get(outcome.status):
            return Complaint(kind, stage, generalize(outcome.message), outcome.message)
    return False
