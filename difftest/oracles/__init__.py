"""Oracles: pure functions from a case and its stages' outcomes to an opinion."""

from collections.abc import Callable
from enum import StrEnum
from functools import cache

from difftest.model.target import Backend
from difftest.oracles import assemble
from difftest.oracles.evidence import Evidence, Opinion


class Oracle(StrEnum):
    """They are asked in this order, until one complains."""

    VERDICT = "verdict"
    TEXT = "text"
    ASSEMBLE = "assemble"
    EXECUTE = "execute"
    CONVERGENCE = "convergence"

    @property
    def executes(self) -> bool:
        return self in (Oracle.EXECUTE, Oracle.CONVERGENCE)

    def judge(self, evidence: Evidence) -> Opinion:
        return _load(self, evidence.case.op.backend)(evidence)


@cache
def _load(oracle: Oracle, backend: Backend) -> Callable[[Evidence], Opinion]:
    """Each that reads the assembly is a file in the back end's `oracles`."""
    file = assemble if oracle is Oracle.ASSEMBLE else backend.load(f"oracles.{oracle}")
    judge: Callable[[Evidence], Opinion] = file.judge
    return judge
