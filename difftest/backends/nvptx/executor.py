"""NVPTX's executor. A register is one word of 64 bits in each lane."""

from difftest.backends.nvptx import contexts
from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.evaluation import evaluate
from difftest.backends.nvptx.platform import PtxPlatform
from difftest.backends.nvptx.targets import PtxTarget
from difftest.machine.executor import Executor, OpRun
from difftest.machine.semantics import semantics
from difftest.model.case import Program
from difftest.model.op import Op


class PtxExecutor(Executor):
    backend = NVPTX
    choices = staticmethod(contexts.choices)

    @staticmethod
    def run(program: Program, target: PtxTarget) -> list[OpRun]:
        return evaluate(program, PtxPlatform.hardware(target)).expected.runs

    @staticmethod
    def has_contexts(op: Op) -> bool:
        return semantics(op) is not None
