"""Does each compiler accept just what the model allows, or else make up for what is missing?"""

from difftest.backends.amdgpu.assembly import UNDECODED, mnemonics
from difftest.backends.amdgpu.op import gfx_op, gfx_target
from difftest.model.disputes import is_overruled
from difftest.model.faults import Stage
from difftest.oracles.builtins import builtin_verdict, call_verdict
from difftest.oracles.evidence import Evidence, Opinion
from difftest.oracles.verdict import translation_verdict


def judge(evidence: Evidence) -> Opinion:
    case, outcomes = evidence.case, evidence.outcomes
    if Stage.CLANG in outcomes:
        return builtin_verdict(evidence, _lacking)
    if Stage.MLIR in outcomes:
        if (opinion := translation_verdict(case, outcomes[Stage.MLIR])) is not None:
            return opinion
    elif evidence.writer is Stage.MODEL:
        return False
    return call_verdict(evidence, _lacking)


def _lacking(evidence: Evidence) -> set[str]:
    """The heart of a sequence may be a common instruction, unless a dispute is about that one."""
    case, code = evidence.case, evidence.code
    assert code is not None
    ways = gfx_op(case.op).instructions(gfx_target(case))[:1]
    own = {x.mnemonic for x in ways if x.is_exact or is_overruled(case)}
    emitted = mnemonics(code.function)
    return own if case.route.object and UNDECODED in emitted else own & emitted
