"""AMDGPU's executor. A register is some words of 32 bits in each lane."""

from difftest.backends.amdgpu import contexts
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.evaluation import evaluate
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.errors import DifftestError
from difftest.machine.executor import Executor, OpRun
from difftest.model.case import Program


class GfxExecutor(Executor):
    backend = AMDGPU
    choices = staticmethod(contexts.choices)
    has_contexts = staticmethod(contexts.has_choices)

    @staticmethod
    def run(program: Program, target: GfxTarget) -> list[OpRun]:
        if program.context.then:
            raise DifftestError("a chain of AMDGPU ops has no reference result; give one op")
        found = evaluate(program, target)
        machines = found.before.copy(), found.after.copy()
        return [OpRun(program.op, dict(found.inputs), found.results, *machines)]
