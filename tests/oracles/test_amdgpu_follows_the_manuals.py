"""Where LLVM and AMD's manuals part, the model keeps to the manuals and the run says so."""

import re

import numpy as np
import pytest
from support import case, swept

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.contexts import fixed_contexts
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.harness import call
from difftest.backends.amdgpu.interpreter import launch as interpreter
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.engine.judge import Judge
from difftest.engine.setup import Setup
from difftest.model.faults import Kind, Stage
from difftest.model.route import Language
from difftest.oracles import Oracle, builtins
from difftest.oracles.evidence import Evidence
from difftest.oracles.identity import recognize
from difftest.oracles.judgement import Result
from difftest.render.lit import lit_for
from difftest.toolchain.discovery import find_toolchain
from difftest.toolchain.outcome import Outcome, Status

MFMA = "mfma-scale:form=f32_16x16x128_f8f6f4,a=fp8,b=fp8@gfx950"
WMMA = "gfx1250-wmma-scale:form=f32_16x16x128_f8f6f4,a=fp8,b=fp8@gfx1250"
DOT = "dot:form=dot2_f32_f16@gfx906"
EXPANDED = "dot:form=dot4_i32_i8@gfx1100"


@pytest.fixture(scope="module")
def judge(llvm22):
    return Judge(Setup(find_toolchain(llvm22)))


@pytest.fixture(scope="module")
def planted(judge):
    """What an oracle says of llc's output after a change, if it has agreed before."""

    def opinion(oracle, text, pattern, replacement):
        [evidence] = judge.pipeline.compile([case(text)])
        assert oracle.judge(evidence) is True
        outcome = evidence.outcomes[Stage.LLC]
        function, count = re.subn(pattern, replacement, outcome.code.function, count=1)
        assert count, function
        changed = outcome._replace(code=outcome.code._replace(function=function))
        return oracle.judge(Evidence(evidence.case, {Stage.LLC: changed}))

    return opinion


def v2_after(*lines):
    target = GfxTarget.parse("gfx942")
    wave = call(target, np.zeros((target.wave, 256), np.uint8))
    interpreter.run_text("\n".join([*lines, "s_setpc_b64 s[30:31]"]), wave)
    return int(wave.read(term("v2"), INT)[0, 0])


def test_a_signed_field_that_passes_bit_31_is_filled_with_the_sign():
    assert v2_after("v_bfe_i32 v2, 0x80000000, 28, 8") == 0xFFFF_FFF8
    assert v2_after("s_bfe_i32 s4, 0x80000000, 0x8001c", "v_mov_b32 v2, s4") == 0xFFFF_FFF8
    assert v2_after("v_bfe_u32 v2, 0x80000000, 28, 8") == 8
    assert v2_after("s_bfe_u32 s4, 0x80000000, 0x8001c", "v_mov_b32 v2, s4") == 8


@pytest.mark.parametrize(("count", "factor"), [(4, 16), (5, 1), (7, 1), (9, 2)])
def test_v_lshl_add_u64_shifts_by_at_most_four(count, factor):
    assert v2_after(f"v_lshl_add_u64 v[2:3], 3, {count}, 1") == 3 * factor + 1


@pytest.mark.parametrize(
    ("bits", "negated"), [(0x7F80_0001, 0xFFC0_0001), (0x7FC0_0001, 0xFFC0_0001), (1, 0x8000_0001)]
)
def test_an_add_makes_a_nan_quiet(bits, negated):
    negation = "v_pk_add_f32 v[2:3], v[2:3], 0 neg_lo:[1,1] neg_hi:[1,1]"
    assert v2_after(f"v_mov_b32 v2, {bits:#x}", negation) == negated


@pytest.mark.parametrize("text", [MFMA, WMMA])
def test_a_sweep_makes_scales_constant(text):
    tried = case(text)
    sources = (dict(x.sources) for x in fixed_contexts(tried.op, tried.target))
    scales = {str(x[name]) for x in sources for name in ("a_scale", "b_scale") if name in x}
    assert {"zero", "0x3c", "0x3f800000"} <= scales


@pytest.mark.parametrize(
    ("operand", "detail"), [("60", "d[0]"), ("s4", "is no VGPR or inline constant")]
)
def test_a_scale_of_an_mfma_that_leaves_its_vgpr(planted, operand, detail):
    pattern, text = r"v\d+(, v\d+ op_sel_hi)", f"{MFMA}/with=a_scale.0x3c"
    assert detail in planted(Oracle.EXECUTE, text, pattern, rf"{operand}\1").detail


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (f"{WMMA}/with=a_scale.zero", "amdgpu-wmma-scale-inline-constant"),
        ("mfma:form=i32_16x16x32_i8@gfx942/with=a.negated_f32", "amdgpu-fneg-quiets-nan"),
        ("gfx-priority:level=1@gfx1150", "amdgpu-priority-raised-on-rdna35"),
        ("gfx-sleep:form=sleep,value=65536@gfx900", "amdgpu-control-immediates"),
        ("gfx-sleep:form=sleep,value=65536@gfx900/from=clang", "clang-control-immediates"),
        ("gfx-gws:action=init@gfx950", "amdgpu-gws-on-cdna4"),
    ],
)
def test_what_llc_gets_wrong_is_a_fault(judge, text, fault):
    judgement = judge.judge_one(case(text))
    assert judgement.result is Result.FAILED
    assert recognize(judge.setup.toolchain, case(text), judgement.complaint).name == fault


@pytest.mark.parametrize(
    ("text", "dispute"),
    [
        ("gfx-sleep:form=sleep,value=65536@gfx900/from=amdgcn", "wide-simm16"),
        ("gfx-cache:form=s_dcache_wb@gfx1010", "scalar-write-back-on-rdna1"),
    ],
)
def test_a_dispute_excuses_the_models_assembly_or_an_unclear_manual(judge, text, dispute):
    assert judge.judge_one(case(text)).dispute == dispute


def test_a_normal_priority_needs_no_more_than_the_prefetch():
    assert case("bulk-prefetch:evict=normal@sm_90+ptx80").is_legal
    assert not case("bulk-prefetch:evict=last@sm_90+ptx80").is_legal


def test_a_wrong_expansion_of_an_op_that_the_processor_lacks(planted):
    assert not case(EXPANDED).is_legal
    complaint = planted(Oracle.EXECUTE, EXPANDED, r" neg_lo:\S+", "")
    assert (complaint.kind, complaint.is_proven) == (Kind.WRONG_CODE, True)


@pytest.mark.parametrize(
    ("text", "refuser"),
    [(EXPANDED, Language.CLANG), ("gfx-math:form=log_clamp_f32@gfx900", Language.LLVM)],
)
def test_a_negative_test_is_written_for_the_tool_that_refuses(judge, text, refuser):
    for language in (Language.LLVM, Language.CLANG):
        tried = case(f"{text}/from={language}")
        [evidence] = judge.pipeline.compile([tried])
        is_refused = next(iter(evidence.outcomes.values())).status is Status.REFUSED
        is_written = tried in lit_for(AMDGPU, 22).negatives([tried.op], tried.target, language)
        assert is_written == is_refused == (language is refuser)


def test_only_the_silence_of_a_manual_is_foreseen(planted):
    silent = planted(Oracle.EXECUTE, DOT, r"(v_dot2[^\n]*)", r"\1 neg_hi:[0,0,1]")
    assert silent.is_foreseen
    assert silent.reason.startswith("the manual is silent on NEG_HI")
    lacking = planted(Oracle.EXECUTE, DOT, "v_dot2", "v_mullit_f32 v9, 0, 0, 0\nv_dot2")
    assert lacking.reason == "the interpreter lacks v_mullit_f32"
    assert not lacking.is_foreseen
    assert not lacking.is_known_limit


def test_a_barrier_of_gfx12_in_part_of_the_wave(planted):
    text = "gfx-barrier:among=workgroup@gfx1200/flow=between"
    masked = r"s_mov_b32 s90, exec_lo\ns_mov_b32 exec_lo, 1\n\1\ns_mov_b32 exec_lo, s90"
    complaint = planted(Oracle.CONVERGENCE, text, r"(s_barrier_wait \S+)", masked)
    assert complaint.kind is Kind.DIVERGENCE


def test_a_signal_that_is_sent_twice(planted):
    text = "gfx-split-barrier:step=signal@gfx1200"
    assert "2 times" in planted(Oracle.TEXT, text, r"(s_barrier_signal \S+)", r"\1\n\1").detail


def test_an_object_that_nothing_can_read_is_foreseen():
    outcomes = {Stage.LLC: Outcome(Status.ACCEPTED)}
    assert Oracle.VERDICT.judge(Evidence(case(f"{EXPANDED}/object"), outcomes)).is_foreseen


@pytest.mark.parametrize("last", [Stage.CLANG, Stage.LLC])
def test_a_refusal_of_a_builtin_without_a_model_is_foreseen(last):
    outcomes = {Stage.CLANG: Outcome(Status.ACCEPTED), last: Outcome(Status.REFUSED, "no")}
    assert builtins._unmodelled(Evidence(case(DOT), outcomes), "gate").is_foreseen


def test_a_name_that_meant_another_op_in_llvm_19_is_no_error(llvm19):
    tally = swept(llvm19, "gfx-named-barrier", ["gfx1200"])
    assert tally.counts[Result.PASSED]
    assert not tally.errors
