"""How a case ends."""

from enum import StrEnum
from typing import NamedTuple

from difftest.model.case import Case
from difftest.model.faults import Kind
from difftest.model.function import FunctionCase
from difftest.oracles.evidence import Complaint

UNEXPLAINED = "llc refuses the call, and there is no one instruction to ask the assembler about"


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
    culprit: Case | FunctionCase | None = None
    """The case that the complaint is of, if that is only a part of this one."""
    others: tuple[Complaint, ...] = ()
    """Further complaints, each of a finding of its own."""
    matched_reference: bool = False
    """An op without a reference is executed too, but only to follow its operands."""
    subjects: frozenset[str] = frozenset()
    """The MLIR ops that it speaks for, if the case is a kernel with several."""

    @property
    def complaints(self) -> list[Complaint]:
        return [*filter(None, [self.complaint]), *self.others]

    @property
    def reason(self) -> str:
        """Why it has neither passed nor failed."""
        return self.error or self.dispute or "; ".join(self.gaps)

    def shows(self, kind: str, stage: str) -> bool | None:
        """Whether a fault is there, or None if it cannot say. What is empty matches any.

        It does not go by id, as a fault has its name only in the releases that it is recorded for.
        """
        if any(kind in ("", x.kind) and stage in ("", x.stage) for x in self.complaints):
            return True
        return False if self.clears(kind) else None

    def clears(self, kind: str) -> bool:
        """Whether a fault of this kind is gone. To refuse a probed call mends most."""
        is_mended = UNEXPLAINED in self.gaps and kind not in (Kind.REJECTS_LEGAL, Kind.WRONG_CODE)
        return self.result is Result.PASSED or is_mended


def unsupported(*gaps: str) -> Judgement:
    return Judgement(Result.UNSUPPORTED, gaps=gaps)


def undecided(error: str) -> Judgement:
    return Judgement(Result.UNSUPPORTED, error=error)
