"""NVPTX's executor. A register is one word of 64 bits in each lane."""

from difftest.backends.nvptx import contexts
from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.evaluation import evaluate
from difftest.backends.nvptx.targets import Arch, PtxTarget
from difftest.machine.executor import Executor, OpRun
from difftest.machine.semantics import semantics
from difftest.model.case import Program
from difftest.model.op import Op


class PtxExecutor(Executor):
    backend = NVPTX
    choices = staticmethod(contexts.choices)

    @staticmethod
    def run(program: Program, target: PtxTarget) -> list[OpRun]:
        return evaluate(program, generation(target)).runs

    @staticmethod
    def has_contexts(op: Op) -> bool:
        return semantics(op) is not None


def generation(target: PtxTarget) -> Arch:
    """Results depend on the hardware, which neither the suffix nor the PTX version changes."""
    return Arch(target.arch.successor.sm)
