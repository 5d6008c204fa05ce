"""Does interpreting the PTX give the reference result?"""

import re
from functools import lru_cache

from difftest.backends.nvptx.families.annotated import instruction_of
from difftest.backends.nvptx.harness import differences
from difftest.backends.nvptx.interpreter.warp import DivergenceError
from difftest.backends.nvptx.op import ptx_target
from difftest.backends.nvptx.platform import PtxPlatform
from difftest.backends.nvptx.targets import Arch
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.semantics import semantics
from difftest.model.case import Program
from difftest.model.code import Module, UnreadableError
from difftest.model.faults import Kind, Stage
from difftest.oracles.evidence import (
    NO_OUTPUT,
    Complaint,
    Evidence,
    Gap,
    Opinion,
    generalize,
    together,
)

_MAX_REMEMBERED = 100_000
_agreed: set[int] = set()


def judge(evidence: Evidence) -> Opinion:
    case, ptx = evidence.case, evidence.code
    if not evidence.expects_code:
        return False
    if not all(map(semantics, case.program.ops)):
        return Gap(f"no reference result for these {case.op.family.name} ops", is_known_limit=True)
    if not ptx:
        return NO_OUTPUT
    program, module = _program_of(evidence), _without_target(ptx)
    # A program compiles to the same function on most targets. Both sides share each generation's
    # arithmetic, so what agrees on one generation need not be run on the next.
    key = hash((program, module, case.route.short))
    if key in _agreed:
        return True
    opinion = _run(
        program, module, PtxPlatform.hardware(ptx_target(case)), case.route.short, evidence.writer
    )
    if opinion is True:
        if len(_agreed) >= _MAX_REMEMBERED:
            _agreed.clear()
        _agreed.add(key)
    return opinion


def _program_of(evidence: Evidence) -> Program:
    """The model writes ordinary IR as the one instruction that it should become."""
    case = evidence.case
    if evidence.writer is Stage.MODEL:
        return case.program._replace(op=instruction_of(case.op, ptx_target(case)))
    return case.program


def _without_target(module: Module) -> Module:
    return module._replace(preamble=re.sub(r"\.(version|target) .*", "", module.preamble))


@lru_cache(maxsize=512)
def _run(program: Program, module: Module, arch: Arch, short: bool, stage: Stage) -> Opinion:
    try:
        found = differences(program, module, arch, short=short)
    except DivergenceError as error:
        return Complaint(Kind.DIVERGENCE, stage, "divergence", str(error))
    except UndefinedError as error:
        return Gap(
            f"the program has undefined behaviour: {generalize(str(error))}", is_foreseen=True
        )
    except (UnsupportedError, UnreadableError) as error:
        return Gap(f"the interpreter lacks {error}")
    return together(
        [Complaint(Kind.WRONG_CODE, stage, "result", x, module.function) for x in found]
    )
