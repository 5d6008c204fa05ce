"""Does the assembler take the code, and does that have the waits that it needs?"""

from difftest.model.faults import Kind, Stage
from difftest.oracles.evidence import NO_OUTPUT, Complaint, Evidence, Gap, Opinion, generalize
from difftest.toolchain.outcome import Status


def judge(evidence: Evidence) -> Opinion:
    case = evidence.case
    if not evidence.expects_code and evidence.writer is not Stage.MODEL:
        return False
    outcome = evidence.outcomes.get(Stage.ASSEMBLER)
    if evidence.code and not evidence.code.function and evidence.writer is Stage.MODEL:
        return Gap("these ops have no instruction", is_foreseen=True)
    code = evidence.code if case.is_legal and evidence.writer is not Stage.MODEL else None
    if code and (hazard := case.op.backend.first_hazard(code.function, case.target)):
        cause = hazard.partition(" needs ")[0]
        return Complaint(Kind.BAD_OUTPUT, Stage.LLC, cause, hazard, code.function)
    if outcome is None:
        return not case.route.object and NO_OUTPUT
    if outcome.status is Status.UNSUPPORTED:
        return Gap(outcome.message, is_foreseen=True)
    if (outcome.status is Status.ACCEPTED) == case.is_legal:
        return True
    if case.is_legal:
        assembler = evidence.toolchain.assembler(case.op.backend)
        assert assembler is not None
        tool, cause = case.tool(Stage.ASSEMBLER), assembler.cause(generalize(outcome.message))
        return Complaint(Kind.BAD_OUTPUT, evidence.writer, cause, f"{tool}: {outcome.message}")
    rule, message = case.violations[0]
    return Complaint(Kind.ACCEPTS_ILLEGAL, Stage.ASSEMBLER, rule, message)
