"""Does each compiler accept just what the model allows, or else make up for what is missing?

AMDGPU's back end expands many an op that the processor lacks, and that is no fault. So to accept an
op on such a target is one only if it ends in an abort, or in an instruction that is not there.
"""

import re

from difftest.backends.amdgpu.assembly import mnemonics
from difftest.backends.amdgpu.op import gfx_op, gfx_target
from difftest.backends.amdgpu.tables.listed import Listed
from difftest.model.disputes import is_overruled
from difftest.model.faults import Kind, Stage
from difftest.oracles.evidence import Complaint, Evidence, Gap, Opinion
from difftest.oracles.verdict import gate, translation_verdict
from difftest.toolchain.outcome import Status

_OTHER_SIGNATURE = re.compile(r"too (few|many) arguments|incompatible (type|pointer|integer)")
_UNFIT_ARGUMENTS = Gap(
    "clang refuses the arguments made up for an unmodelled builtin", is_foreseen=True
)
_DIAGNOSED = Gap("the back end explains why it cannot go on", is_foreseen=True)


def judge(evidence: Evidence) -> Opinion:
    case, outcomes = evidence.case, evidence.outcomes
    if isinstance(case.op, Listed) and not case.program.flaw:
        return _unmodelled(evidence, case.op.gate)
    if Stage.MLIR in outcomes:
        if (opinion := translation_verdict(case, outcomes[Stage.MLIR])) is not None:
            return opinion
    elif evidence.writer is Stage.MODEL:
        return False
    message = outcomes[Stage.CLANG].message if Stage.CLANG in outcomes else ""
    if _OTHER_SIGNATURE.search(message) and not case.program.violations:
        return Gap("clang gives a builtin another signature than expected")
    for stage in (Stage.CLANG, Stage.LLC):
        if stage in outcomes and outcomes[stage].status is Status.REFUSED and case.is_legal:
            return Complaint(Kind.REJECTS_LEGAL, stage, gate(case), outcomes[stage].message)
    return case.is_legal or _illegal(evidence)


def _unmodelled(evidence: Evidence, gate: str) -> Opinion:
    """clang may refuse it anywhere. What it takes, the back end must not die of."""
    front_end, back_end = evidence.outcomes[Stage.CLANG], evidence.outcomes.get(Stage.LLC)
    if back_end is None:
        is_gated = "needs target feature" in front_end.message
        return is_gated or _UNFIT_ARGUMENTS
    if back_end.is_fatal:
        detail = f"the back end dies: {back_end.message}"
        return Complaint(Kind.ACCEPTS_ILLEGAL, Stage.CLANG, gate, detail, is_proven=True)
    return back_end.status is Status.ACCEPTED or _DIAGNOSED


def _illegal(evidence: Evidence) -> Opinion:
    case, outcomes = evidence.case, evidence.outcomes
    stage = Stage.CLANG if Stage.CLANG in outcomes else Stage.LLC

    def complain(consequence: str, *, is_proven: bool = True) -> Complaint:
        detail = f"{case.violations[0].message}; {consequence}"
        return Complaint(Kind.ACCEPTS_ILLEGAL, stage, gate(case), detail, is_proven=is_proven)

    if outcomes[stage].status is Status.REFUSED:
        return True
    if case.program.flaw:
        return complain("there is no diagnostic")
    back_end, assembly = outcomes[Stage.LLC], outcomes.get(Stage.ASSEMBLER)
    if back_end.status is not Status.ACCEPTED:
        is_diagnosed = back_end.status is Status.REFUSED and not back_end.is_fatal
        return is_diagnosed or complain(f"the back end dies: {back_end.message}")
    if assembly and assembly.status is Status.REFUSED:
        return complain(f"the output does not assemble: {assembly.message}")
    if case.program.violations:
        return complain("there is no diagnostic", is_proven=False)
    if not evidence.code:
        return Gap("there is no llvm-objdump to read objects with", is_foreseen=True)
    # The heart of a sequence may be a common instruction, unless a dispute is about that very one.
    ways = gfx_op(case.op).instructions(gfx_target(case))[:1]
    own = {x.mnemonic for x in ways if x.is_exact or is_overruled(case)}
    for mnemonic in own & mnemonics(evidence.code.function):
        return complain(f"the output has {mnemonic}", is_proven=False)
    return True
