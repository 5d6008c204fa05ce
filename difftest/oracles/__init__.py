"""Oracles: pure functions from a case and its stages' outcomes to an opinion."""

from collections.abc import Callable
from enum import StrEnum
from functools import cache
from importlib import import_module

from difftest.model.op import Op
from difftest.model.target import Backend
from difftest.oracles.evidence import Evidence, Opinion


class Oracle(StrEnum):
    """Each is a module here, or in `amdgpu`. They are asked in this order, until one complains."""

    VERDICT = "verdict"
    TEXT = "text"
    ASSEMBLE = "assemble"
    EXECUTE = "execute"
    CONVERGENCE = "convergence"
    DEVICE = "device"

    @property
    def executes(self) -> bool:
        return self in (Oracle.EXECUTE, Oracle.CONVERGENCE, Oracle.DEVICE)

    def judge(self, evidence: Evidence) -> Opinion:
        return _load(self, evidence.case.op.backend)(evidence)


def can_execute(op: Op) -> bool:
    """Whether the executor has a reference result for it."""
    module = import_module(f"{__name__}.{'amdgpu.' * (op.backend is Backend.AMDGPU)}execute")
    return bool(module.covers(op))


@cache
def _load(oracle: Oracle, backend: Backend) -> Callable[[Evidence], Opinion]:
    """Import on first use: only some need NumPy."""
    is_own = backend is Backend.AMDGPU and oracle is not Oracle.ASSEMBLE
    module = import_module(f"{__name__}.{'amdgpu.' * is_own}{oracle}")
    judge: Callable[[Evidence], Opinion] = module.judge
    return judge
