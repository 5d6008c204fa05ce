"""AMDGPU's arithmetic within a lane: its values, and the faults that its references catch."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest

import difftest
from difftest import Case
from difftest.backends.amdgpu.contexts import folding_contexts
from difftest.backends.amdgpu.evaluation import machine_of
from difftest.backends.amdgpu.interpreter.wave import spread, words_in
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.engine.pipeline import Pipeline
from difftest.machine.semantics import semantics
from difftest.model.catalog import parse_op
from difftest.model.faults import Stage
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint, Evidence
from difftest.toolchain.discovery import find_toolchain

NAN, INFINITY = 0x7FC00000, 0x7F800000


def single(number):
    return int(np.float32(number).view(np.uint32))


def double(number):
    return int(np.float64(number).view(np.uint64))


def outcome(text, *operands, target="gfx1250"):
    """The bits of the result, and how far it may be from those."""
    op, machine = parse_op(f"gfx-{text}"), machine_of(GfxTarget.parse(target))
    pairs = zip(op.signature().inputs, operands, strict=True)
    values = {x.name: spread(bits, words_in(x.type), 1) for x, bits in pairs}
    results = semantics(op).apply(values, machine)
    tolerance = semantics(op).tolerances(values, results, machine).get("d", [0])[0]
    return int.from_bytes(results["d"].tobytes(), "little"), tolerance


@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [
        # The manuals' own examples.
        ("math:form=sin_f32", [0xFF7FFFFF], 0),
        ("math:form=sin_f32", [0x80000000], 0x80000000),
        ("math:form=sin_f16", [0x3400], 0x3C00),
        ("math:form=cos_f32", [0x3E800000], 0),
        ("math:form=rcp_f32", [0xC0000000], 0xBF000000),
        ("math:form=log_f32", [0x80000000], 0xFF800000),
        ("math:form=rsq_f16", [0x4400], 0x3800),
        ("bits:form=ffbh_i32", [0xFFFF0000], 16),
        ("bits:form=ffbh_i32", [0xFFFFFFFF], 0xFFFFFFFF),
        ("pack:form=cvt_off_f32_i4", [0b1001], single(-0.4375)),
        # Worked out by hand from their pseudo-code.
        ("math:form=rcp_f32", [1], INFINITY),
        ("math:form=rsq_clamp_f32", [0], INFINITY - 1),
        ("math:form=med3_f32", [NAN, single(2), single(1)], single(1)),
        ("math:form=cubeid_f32", [*map(single, (1, -3, 2))], single(3)),
        ("math:form=cubesc_f32", [*map(single, (3, 1, 2))], single(-2)),
        ("math:form=cubetc_f32", [*map(single, (1, -3, 2))], single(-2)),
        ("math:form=cubema_f32", [*map(single, (3, 1, -3))], single(-6)),
        ("math:form=sad_hi_u8", [0x0105, 0x0301, 7], 0x60007),
        ("math:form=qsad_pk_u16_u8", [0x05_00000000, 0x01, 0xFFFF], 0x0006_0006_0006_0000),
        ("math:form=mqsad_u32_u8", [0x07050301, 0x02, 1 << 96], 6 << 96 | 3 << 64 | 1 << 32 | 1),
        ("float-parts:form=fract_f32", [single(-1e-20)], 0x3F7FFFFF),
        ("float-parts:form=frexp_exp_i16_f16", [0x0001], -23 % 2**16),
        ("float-parts:form=cmp_class_f64", [double(-0.0), 1 << 5], 1),
        ("legacy:form=mul_legacy_f32", [0x80000000, INFINITY], 0),
        ("legacy:form=mad_f32", [0x00800000, single(0.5), 0], 0),
        ("div:form=div_fixup_f32", [single(5), single(-2), single(3)], single(-5)),
        ("div-scale:type=f32,side=denominator", [single(2.0**100), single(1)], single(2.0**64)),
        ("bits:form=bfe_i32", [0xF00, 8, 36], 0xFFFFFFFF),
        ("bits:form=alignbyte_b32", [0x11223344, 0x55667788, 1], 0x44556677),
        ("bits:form=prng_b32", [0x80000001], 2 ^ 197),
        ("bits:form=perm_pk16_b6_u4", [0xFC000000, 0x2A, 0x1F], 0xAAAAAAAAAAAAAAAAAAAAA03F),
        ("mul24:form=mul_i64_i24", [0x12FFFFFF, 2], 2**64 - 2),
        ("mul24:form=mul_hi_u32_u24", [0xFF800000, 0x800000], 1 << 14),
        ("pack:form=cvt_pkrtz_f16_f32", [single(1e9), single(-1.0009)], 0xBC00_7BFF),
        ("pack:form=cvt_pknorm_i16_f32", [single(-2), single(1)], 0x7FFF_8001),
        ("pack:form=cvt_pk_u8_f32", [single(300), 6, 0x11223344], 0x11FF3344),
        ("pack:form=sat_pk4_i4_i8", [0x807F03FE], 0x873E),
        ("pack:form=sat_pk4_u4_u8", [0x807F03FE], 0xFF3F),
        ("add-bound:form=add_min_i32", [2**31 - 1, 1, 5], 5),
        ("add-bound:form=pk_add_min_i16,clamp", [0x0001_FFFE, 0, 0x0005_0005], 0x0001_0000),
        ("bitop3:form=bitop3_b16,table=27", [0xF0, 0xCC, 0xAA], 0xFF1B),
    ],
)
def test_values(op, operands, expected):
    assert outcome(op, *operands)[0] == expected


def digits_for(angle):
    parts = [outcome("div:form=trig_preop_f64", double(angle), i)[0] for i in range(3)]
    return sum(map(Fraction, np.array(parts, np.uint64).view(np.float64)))


def test_the_segments_add_up_to_two_over_pi():
    pi = Fraction("3.14159265358979323846264338327950288419716939937510582")
    assert 0 < 2 / pi - digits_for(1) < 2**-159


@pytest.mark.parametrize(
    ("angle", "scale"), [(3 * 2**700, 1), (5 * 2**1000, 2**128)], ids=[700, 1000]
)
def test_they_reduce_a_large_angle_as_the_host_does(angle, scale):
    quarters = digits_for(float(angle)) * angle / scale % 4
    assert math.sin(quarters * math.pi / 2) == pytest.approx(math.sin(angle))


def test_what_the_manuals_leave_open_is_open():
    assert outcome("math:form=rcp_f32", single(3))[1] == 2**-25
    assert outcome("math:form=med3_f32", INFINITY + 1, 0, 0)[1] == math.inf
    assert outcome("bits:form=alignbyte_b32", 1, 2, 4, target="gfx900")[1] == math.inf
    assert outcome("bits:form=alignbyte_b32", 1, 2, 4, target="gfx1100") == (2, 0)


@pytest.fixture(scope="module")
def stages(llvm22):
    return Pipeline(find_toolchain(llvm22))


@pytest.mark.parametrize(
    ("case", "pattern", "replacement"),
    [
        ("math:form=rsq_f32@gfx900", "v_rsq", "v_rcp"),
        ("math:form=cubesc_f32@gfx900", r"(v_cubesc_f32 v\d+), (v\d+), (v\d+)", r"\1, \3, \2"),
        ("float-parts:form=fract_f64@gfx900", r"(v_fract_f64\S* \S+) ", r"\1 -"),
        ("float-parts:form=cmp_class_f32@gfx900/seed=1", "class_f32", "class_f16"),
        ("legacy:form=mul_legacy_f32@gfx900/seed=1", "mul_legacy", "mul"),
        ("div:form=div_fmas_f32@gfx900", "v_cmp_eq", "v_cmp_ne"),
        ("div-scale:type=f32,side=numerator@gfx900", r"(scale_f32 \S+ \S+) \S+ (\S+)", r"\1 \2 \2"),
        ("bits:form=bfe_i32@gfx900", "bfe_i32", "bfe_u32"),
        ("mul24:form=mul_i64_i24@gfx900", "hi_i32_i24", "hi_u32_u24"),
        ("pack:form=cvt_pkrtz_f16_f32@gfx950", "pkrtz_f16", "pk_f16"),
        ("add-bound:form=add_max_i32,clamp@gfx1250", " clamp", ""),
        ("bitop3:form=bitop3_b32,table=202@gfx950", "0xca", "0xac"),
    ],
)
def test_a_planted_fault_is_caught(stages, case, pattern, replacement):
    [evidence] = stages.compile([Case.parse(f"gfx-{case}")])
    assert Oracle.EXECUTE.judge(evidence) is True
    llc = evidence.outcomes[Stage.LLC]
    function, count = re.subn(pattern, replacement, llc.code.function, count=1)
    assert count, function
    changed = {Stage.LLC: llc._replace(code=llc.code._replace(function=function))}
    assert isinstance(Oracle.EXECUTE.judge(Evidence(evidence.case, changed)), Complaint)


def test_each_edge_is_folded_in_each_place():
    op = parse_op("gfx-math:form=med3_f32")
    alone = [x.sources[0] for x in folding_contexts(op) if len(x.sources) == 1]
    found = {(name, x.bits(op.signature().inputs[0].type)) for name, x in alone}
    assert {(name, x) for name in "abc" for x in (0, 1 << 31, INFINITY, single(-math.inf))} <= found


def verified(llvm, body, attributes=""):
    text = f"define float @f(float %a, float %b) {attributes} {{\n{body}\nret float %r\n}}"
    [verdict] = difftest.verify(text, target="gfx900", llvm=llvm)
    return verdict.result


def test_a_function_may_flush_the_operands_of_an_intrinsic(llvm22):
    body = "%r = call float @llvm.amdgcn.fract(float %a)"
    assert verified(llvm22, body, '"denormal-fp-math"="preserve-sign,preserve-sign"') == "passed"


@pytest.mark.parametrize("mode", [1, 2, 3])
def test_a_function_may_change_the_rounding_mode(llvm22, mode):
    notes = 'metadata !"round.dynamic", metadata !"fpexcept.strict"'
    body = f"""
        call void @llvm.amdgcn.s.setreg(i32 2049, i32 {mode}) strictfp
        %r = call float @llvm.experimental.constrained.fmul(float %a, float %b, {notes}) strictfp
        call void @llvm.amdgcn.s.setreg(i32 2049, i32 0) strictfp"""
    assert verified(llvm22, body, "strictfp") == "passed"
