"""What the oracles that run AMDGCN have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from difftest.backends.amdgpu.evaluation import evaluate
from difftest.backends.amdgpu.harness import differences, enter
from difftest.backends.amdgpu.interpreter.handlers import UnspecifiedError
from difftest.backends.amdgpu.interpreter.launch import run_text
from difftest.backends.amdgpu.interpreter.tracing import Occurrence, Tracer
from difftest.backends.amdgpu.op import GfxOp, Instruction, gfx_op, gfx_target
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.model.case import Case, Program
from difftest.model.faults import Kind, Stage
from difftest.oracles.evidence import NO_OUTPUT, Complaint, Evidence, Gap, Opinion


@dataclass(frozen=True)
class Trial:
    """A function that llc wrote. The processors of a generation run the same text alike."""

    program: Program
    function: str
    generation: tuple[Isa, int]
    target: GfxTarget = field(compare=False)

    @property
    def op(self) -> GfxOp:
        return gfx_op(self.program.op)

    @property
    def ways(self) -> list[Instruction]:
        return list(self.op.instructions(self.target))

    def complaint(self, cause: str, detail: str, kind: Kind = Kind.WRONG_CODE) -> Complaint:
        return Complaint(kind, Stage.LLC, cause, detail, self.function)


def hold(evidence: Evidence, question: Callable[[Trial], Opinion]) -> Opinion:
    """The model's own instruction is in no function, so nothing is asked of it."""
    case = evidence.case
    if not evidence.expects_code or evidence.writer is Stage.MODEL:
        return False
    if len(case.program.ops) > 1:
        return Gap("chains of AMDGPU ops are not interpreted", is_known_limit=True)
    if not evidence.code:
        is_unread = case.route.object and Stage.LLC in evidence.outcomes
        return (
            Gap("no llvm-objdump reads the object", is_known_limit=True) if is_unread else NO_OUTPUT
        )
    return put(question, case, evidence.code.function)


def put(question: Callable[[Trial], Opinion], case: Case, function: str) -> Opinion:
    target = gfx_target(case)
    return _ask(question, Trial(case.program, function, (target.isa, target.wave), target))


@lru_cache(maxsize=8192)
def _ask(question: Callable[[Trial], Opinion], trial: Trial) -> Opinion:
    try:
        return question(trial)
    except UnspecifiedError as error:
        return Gap(f"the manual is silent on {error}", is_foreseen=True)
    except UnsupportedError as error:
        return Gap(f"the interpreter lacks {error}")


class Trace(NamedTuple):
    occurrences: list[Occurrence]
    lookalikes: list[Occurrence]
    """Common instructions with the op's mnemonic, which do not fit it."""
    differences: list[str]
    """How the slots are wrong, if the op's instruction is right."""


@lru_cache(maxsize=8)
def trace(trial: Trial) -> Trace:
    """Run the function with its op opaque."""
    evaluation = evaluate(trial.program, trial.target, is_opaque=True)
    tracer = Tracer(trial.op, trial.target, evaluation)
    wave = enter(trial.program, trial.target, evaluation)
    try:
        run_text(trial.function, wave, tracer)
        found = differences(trial.program, wave, evaluation, tracer.results)
    except UndefinedError as trap:
        found = [str(trap)]
    return Trace(tracer.occurrences, tracer.lookalikes, found)
