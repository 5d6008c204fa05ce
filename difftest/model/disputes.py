"""Where an assembler and the ISA text disagree, and why the model keeps to the text.

ptxas is the vendor's own, so a compiler may side with either: such a case is never a fault and
never a test. llvm-mc is part of LLVM, and repeats the mistakes of llc. So its disputes excuse only
the model's own assembly, unless the manual itself is unclear.
"""

from functools import cache

from difftest.model.case import Case
from difftest.model.op import Dispute
from difftest.model.pattern import CasePattern


def recorded_dispute(case: Case) -> Dispute | None:
    """The dispute that keeps `case` from being a fault or a test."""
    dispute = _concerning(case)
    return dispute if dispute and _excuses(dispute, case) else None


def is_overruled(case: Case) -> bool:
    """Whether the assembler is known to be wrong about `case`, so that its word is no excuse."""
    dispute = _concerning(case)
    return dispute is not None and not _excuses(dispute, case)


def _excuses(dispute: Dispute, case: Case) -> bool:
    """Whether the tools that `case` runs may side with the assembler."""
    is_independent = case.op.backend.has_vendor_assembler
    return is_independent or dispute.is_manual_unclear or case.route.entry.is_assembly


def _concerning(case: Case) -> Dispute | None:
    broken = {violation.rule for violation in case.violations}
    for dispute in case.op.disputes:
        applies = broken <= {*dispute.rules} and bool(broken) == bool(dispute.rules)
        if applies and any(pattern.matches(case) for pattern in _patterns(dispute)):
            return dispute
    return None


@cache
def _patterns(dispute: Dispute) -> list[CasePattern]:
    return [CasePattern.parse(text) for text in dispute.patterns]
