"""Did every tool come to an end in an orderly way? This is asked whichever oracles are chosen."""

from difftest.model.faults import Kind, Stage
from difftest.oracles.evidence import Complaint, Evidence, Opinion, generalize
from difftest.oracles.verdict import gate
from difftest.toolchain.outcome import Status

_KINDS = {Status.CRASHED: Kind.CRASH, Status.TIMED_OUT: Kind.TIMEOUT}


def judge(evidence: Evidence) -> Opinion:
    for stage, outcome in evidence.outcomes.items():
        if outcome.status is Status.MISTARGETED:
            return Complaint(Kind.WRONG_CODE, stage, "target", outcome.message, is_proven=True)
        if stage is Stage.OPT and outcome.status is Status.REFUSED:
            return Complaint(Kind.REJECTS_LEGAL, stage, gate(evidence.case), outcome.message)
        if stage is Stage.LLC and Stage.CLANG in evidence.outcomes and not evidence.case.is_legal:
            break  # That clang let it through is the fault, and the verdict oracle says so.
        if kind := _KINDS.get(outcome.status):
            cause = generalize(outcome.message)
            # A release build says no more than SIGSEGV, whichever check MLIR's verifier lacks.
            if stage is Stage.MLIR and (broken := evidence.case.program.violations):
                cause = broken[0].rule
            return Complaint(kind, stage, cause, outcome.message)
    return False
