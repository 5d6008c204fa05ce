"""Does clang take just the calls that the model allows, or else make up for what is missing?

A back end expands many an op that the target lacks, and that is no fault. So to accept an op on
such a target is one only if it ends in an abort, or in an instruction that is not there.
"""

import re
from collections.abc import Callable, Iterable

from difftest.model.faults import Kind, Stage
from difftest.oracles.evidence import Complaint, Evidence, Gap, Opinion
from difftest.oracles.verdict import gate
from difftest.tables.listed import Listed
from difftest.toolchain.outcome import Status

Lacking = Callable[[Evidence], Iterable[str]]
"""Finds the instructions of an illegal op in the code that was written for it."""

_OTHER_SIGNATURE = re.compile(
    r"too (few|many) arguments|incompatible (type|pointer|integer)|cannot initialize"
    r"|no (viable|matching)"
)
_UNFIT_ARGUMENTS = Gap(
    "clang refuses the arguments made up for an unmodelled builtin", is_foreseen=True
)
_DIAGNOSED = Gap("the back end explains why it cannot go on", is_foreseen=True)


def builtin_verdict(evidence: Evidence, lacking: Lacking) -> Opinion:
    case, front_end = evidence.case, evidence.outcomes[Stage.CLANG]
    if isinstance(case.op, Listed) and not case.program.flaw:
        return _unmodelled(evidence, case.op.gate)
    # A mistake is refused for the right reason only if the call without it is understood.
    sound = evidence.control if case.program.violations else front_end
    if sound and _OTHER_SIGNATURE.search(sound.message):
        return Gap("clang gives a builtin another signature than expected")
    return call_verdict(evidence, lacking)


def call_verdict(evidence: Evidence, lacking: Lacking) -> Opinion:
    """On a builtin, or on an intrinsic that the back end may expand."""
    case, outcomes = evidence.case, evidence.outcomes
    for stage in (Stage.CLANG, Stage.LLC):
        if stage in outcomes and outcomes[stage].status is Status.REFUSED and case.is_legal:
            return Complaint(Kind.REJECTS_LEGAL, stage, gate(case), outcomes[stage].message)
    return case.is_legal or _illegal(evidence, lacking)


def _unmodelled(evidence: Evidence, cause: str) -> Opinion:
    """clang may refuse it anywhere. What it takes, the back end must not die of."""
    front_end, back_end = evidence.outcomes[Stage.CLANG], evidence.outcomes.get(Stage.LLC)
    if back_end is None:
        is_gated = "needs target feature" in front_end.message
        return is_gated or _UNFIT_ARGUMENTS
    if back_end.is_fatal:
        detail = f"the back end dies: {back_end.message}"
        return Complaint(Kind.ACCEPTS_ILLEGAL, Stage.CLANG, cause, detail, is_proven=True)
    return back_end.status is Status.ACCEPTED or _DIAGNOSED


def _illegal(evidence: Evidence, lacking: Lacking) -> Opinion:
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
    for mnemonic in lacking(evidence):
        return complain(f"the output has {mnemonic}", is_proven=False)
    return True
