"""How a case ends."""

from enum import StrEnum
from typing import NamedTuple

from difftest.model.case import Case
from difftest.oracles.evidence import Complaint


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    DISPUTED = "disputed"
    VOID = "void"
    """A malformed op that the compiler has no name for. There was nothing to test."""


class Judgement(NamedTuple):
    result: Result
    complaint: Complaint | None = None
    gaps: tuple[str, ...] = ()
    """What was not checked, and why."""
    dispute: str | None = None
    was_executed: bool = False
    error: str | None = None
    """Why it could not be judged in full, if the model did not foresee that."""
    culprit: Case | None = None
    """The case that the complaint is of, if that is only a part of this one."""


def unsupported(*gaps: str) -> Judgement:
    return Judgement(Result.UNSUPPORTED, gaps=gaps)


def undecided(error: str) -> Judgement:
    return Judgement(Result.UNSUPPORTED, error=error)
