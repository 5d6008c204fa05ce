"""If the compiler makes up for an op that the processor lacks, is the result still the op's?"""

from collections.abc import Callable

from difftest.backends.amdgpu.assembly import UNDECODED, mnemonics
from difftest.backends.amdgpu.op import gfx_op
from difftest.backends.amdgpu.oracles.trial import Trial, put
from difftest.machine.semantics import semantics
from difftest.model.faults import Stage
from difftest.oracles.evidence import Complaint, Evidence, Opinion


def judge(evidence: Evidence, compute: Callable[[Trial], Opinion]) -> Opinion:
    """`compute` compares a function with the reference."""
    case, code = evidence.case, evidence.code
    if code is None or evidence.writer is Stage.MODEL or case.program.violations:
        return False
    # What a wave-wide op computes depends on a layout, which only its own processors define.
    if len(case.program.ops) > 1 or gfx_op(case.op).is_wave_wide or semantics(case.op) is None:
        return False
    # The missing instruction itself is no expansion. The verdict oracle complains of it.
    if case.op.mnemonic(case.target) in mnemonics(code.function):
        return False
    if case.route.object and UNDECODED in mnemonics(code.function):
        return False
    opinion = put(compute, case, code.function)
    return opinion._replace(is_proven=True) if isinstance(opinion, Complaint) else opinion
