"""What the verdict oracles of the back ends share."""

from difftest.model.case import Case
from difftest.model.faults import Kind, Stage
from difftest.model.flaws import Mistake
from difftest.oracles.evidence import Complaint, Opinion, generalize
from difftest.toolchain.outcome import Outcome, Status


def translation_verdict(case: Case, outcome: Outcome) -> Opinion | None:
    """MLIR has no target here, so it answers only for the op itself. None leaves it to llc."""
    violations, flaw = case.program.violations, case.program.flaw
    if outcome.status is Status.INVALID_OUTPUT:
        if violations:
            detail = f"{violations[0].message}; the IR is invalid: {outcome.message}"
            return Complaint(Kind.ACCEPTS_ILLEGAL, Stage.MLIR, gate(case), detail)
        return Complaint(Kind.BAD_OUTPUT, Stage.MLIR, generalize(outcome.message), outcome.message)
    if outcome.status is Status.REFUSED:
        if violations:
            return True
        return Complaint(Kind.REJECTS_LEGAL, Stage.MLIR, gate(case), outcome.message)
    if flaw and flaw.mistake is Mistake.WITHOUT:
        return True
    if violations:
        return Complaint(Kind.ACCEPTS_ILLEGAL, Stage.MLIR, gate(case), violations[0].message)
    return None


def gate(case: Case) -> str:
    """The check that a compiler got wrong: the rule broken, or the narrowest requirement at issue.

    Ops that wait for the same targets usually share one predicate in the compiler.
    """
    if broken := case.program.violations:
        return broken[0].rule
    needs = case.op.needs()
    return ([need for need in needs if case.target not in need] or needs)[-1].key
