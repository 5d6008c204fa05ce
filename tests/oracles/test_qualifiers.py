"""Faults planted in the snapshot's code for cache hints."""

import pytest

from difftest import Case
from difftest.engine.pipeline import Pipeline
from difftest.model.faults import Kind, Stage
from difftest.oracles import Oracle
from difftest.toolchain.discovery import find_toolchain

LOAD = "cache-hint:access=load,ordering=acquire,hint=all@sm_90+ptx80"
COPY = "cache-hint:access=memcpy,bits=128,hint=all@sm_90+ptx80/opt=0"
OLD = "cache-hint:access=load,hint=all@sm_75+ptx80"
DUBIOUS = "cache-hint-node:access=load,key=l1_eviction,value=first,flaw=unknown_value@sm_60"


@pytest.fixture
def compiled(llvm24):
    return lambda text: Pipeline(find_toolchain(llvm24)).compile([Case.parse(text)])[0]


@pytest.mark.parametrize(
    ("case", "old", "new", "kind", "cause"),
    [
        (LOAD, ".L1::evict_first", "", Kind.WRONG_CODE, "dropped qualifier"),
        (LOAD, "evict_first", "evict_last", Kind.WRONG_CODE, "stray qualifier"),
        (LOAD, ".L2::128B", ".L2::128B.L2::evict_last", Kind.BAD_OUTPUT, "l2-width"),
        (LOAD, str(2**60 + 1), "1", Kind.WRONG_CODE, "constant"),
        (LOAD, ".acquire", ".relaxed", Kind.WRONG_CODE, "another access"),
        (
            LOAD,
            "st.volatile.global",
            "st.global.L1::evict_first",
            Kind.WRONG_CODE,
            "stray qualifier",
        ),
        (COPY, "no_allocate", "evict_first", Kind.WRONG_CODE, "stray qualifier"),
        (COPY, "+8], %", "+16], %", Kind.WRONG_CODE, "another access"),
        (OLD, ".L2::128B", ".L2::128B.L2::evict_last", Kind.BAD_OUTPUT, "l2-width"),
    ],
)
def test_text_catches(case, old, new, kind, cause, compiled):
    evidence = compiled(case)
    assert Oracle.TEXT.judge(evidence) is True
    ptx = evidence.code._replace(function=evidence.code.function.replace(old, new))
    evidence.outcomes[Stage.LLC] = evidence.outcomes[Stage.LLC]._replace(code=ptx)
    assert Oracle.TEXT.judge(evidence)[:3] == (kind, Stage.LLC, cause)


@pytest.mark.parametrize(
    ("case", "warning", "kind"),
    [(DUBIOUS, "", Kind.ACCEPTS_ILLEGAL), (OLD, "unsupported hint", Kind.REJECTS_LEGAL)],
)
def test_verdict_catches_a_missing_and_a_needless_warning(case, warning, kind, compiled):
    evidence = compiled(case)
    assert Oracle.VERDICT.judge(evidence) is True
    evidence.outcomes[Stage.LLC] = evidence.outcomes[Stage.LLC]._replace(message=warning)
    assert Oracle.VERDICT.judge(evidence)[:3] == (kind, Stage.LLC, "warning")
