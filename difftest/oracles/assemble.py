"""Does the assembler take the code?"""

from difftest.model.faults import Kind, Stage
from difftest.model.target import Backend
from difftest.oracles.evidence import NO_OUTPUT, Complaint, Evidence, Gap, Opinion, generalize
from difftest.toolchain.outcome import Status


def judge(evidence: Evidence) -> Opinion:
    case = evidence.case
    if not evidence.expects_code and evidence.writer is not Stage.MODEL:
        return False
    outcome = evidence.outcomes.get(Stage.ASSEMBLER)
    if evidence.ptx and not evidence.ptx.function and evidence.writer is Stage.MODEL:
        return Gap("these ops have no instruction", is_foreseen=True)
    if outcome is None:
        return not case.route.object and NO_OUTPUT
    if outcome.status is Status.UNSUPPORTED:
        return Gap(outcome.message, is_foreseen=True)
    if (outcome.status is Status.ACCEPTED) == case.is_legal:
        return True
    if case.is_legal:
        tool, cause = "ptxas", generalize(outcome.message)
        if case.op.backend is Backend.AMDGPU:  # The line follows the message.
            tool, cause = "llvm-mc", cause.partition(": ")[0]
        return Complaint(Kind.BAD_OUTPUT, evidence.writer, cause, f"{tool}: {outcome.message}")
    rule, message = case.violations[0]
    return Complaint(Kind.ACCEPTS_ILLEGAL, Stage.ASSEMBLER, rule, message)
