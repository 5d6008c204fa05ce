"""Where ptxas and the ISA text disagree, and why the model keeps to the text.

A compiler may side with either, so a case in this table is never a fault and never a test.
"""

from functools import cache
from typing import NamedTuple

from difftest.model.case import Case
from difftest.model.pattern import CasePattern


class Dispute(NamedTuple):
    name: str
    rules: tuple[str, ...]
    """The rules that ptxas does not enforce. With none, ptxas refuses what the ISA allows."""
    patterns: tuple[str, ...]
    reason: str


DISPUTES: tuple[Dispute, ...] = ()


def recorded_dispute(case: Case) -> Dispute | None:
    broken = {violation.rule for violation in case.violations}
    for dispute in DISPUTES:
        applies = broken <= {*dispute.rules} and bool(broken) == bool(dispute.rules)
        if applies and any(pattern.matches(case) for pattern in _patterns(dispute)):
            return dispute
    return None


@cache
def _patterns(dispute: Dispute) -> list[CasePattern]:
    return [CasePattern.parse(text) for text in dispute.patterns]
