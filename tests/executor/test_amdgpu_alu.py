"""AMDGPU's dot products and conversions: their names, their arithmetic, and the known faults."""

import re
import struct
from pathlib import Path

import gfloat
import ml_dtypes
import numpy as np
import pytest
from support import ROOT, campaign, case

import difftest
from difftest import GfxTarget
from difftest.backends.amdgpu.evaluation import machine_of
from difftest.backends.amdgpu.families.types import UINT
from difftest.backends.amdgpu.harness import call
from difftest.backends.amdgpu.interpreter.launch import run_text
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.numerics.small_floats import FORMATS
from difftest.backends.amdgpu.targets import GFX_TARGETS
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.semantics import semantics
from difftest.model.catalog import select_families

OPS = [op for family in select_families(["dot", "gfx-cvt-*"]) for op in family.ops]
BUILTINS = {op.builtin(22).name for op in OPS}
OURS = re.compile(r"__builtin_amdgcn_(\w*dot\d\w*|cvt_\w*(?:[fb][pf][468]|sr_)\w*)")


def f32(value):
    return struct.unpack("<I", struct.pack("<f", value))[0]


def f16(low, high):
    return struct.unpack("<I", struct.pack("<2e", low, high))[0]


def execute(arch, line, *words):
    """v0 after one instruction, with `words` in the registers from v0 on."""
    target = GfxTarget.parse(arch)
    wave = call(target, np.zeros((target.wave, 4), np.uint8))
    for number, word in enumerate(words):
        wave.write(term(f"v{number}"), np.full((wave.lanes, 1), word, np.uint32))
    run_text(f"{line}\ns_setpc_b64 s[30:31]", wave)
    return int(wave.read(term("v0"), UINT)[0, 0])


def reference(text, **words):
    """The words of the result in each lane. An input is one word for all, or one for each."""
    it = case(text)
    shape = it.target.wave, 1
    values = {x: np.broadcast_to(np.uint32(y).reshape(-1, 1), shape) for x, y in words.items()}
    return semantics(it.op).apply(values, machine_of(it.target))["d"].tolist()


def test_every_builtin_of_clang_is_modelled(llvm22):
    table = Path(llvm22).parent / "include/clang/Basic/BuiltinsAMDGPU.def"
    if not table.exists():
        pytest.skip("libclang-22-dev is not installed")
    assert {match[0] for match in OURS.finditer(table.read_text())} == BUILTINS


def test_every_builtin_of_the_seed_is_modelled():
    table = ROOT.parent / "shared/data/amdgpu-builtins.tsv"
    if not table.exists():
        pytest.skip("the seed's table is not here")
    names = {match[0] for match in OURS.finditer(table.read_text())}
    assert len(names) > 20
    assert names <= BUILTINS


@pytest.mark.parametrize(
    ("name", "precision", "bias", "largest"),
    [("e4m3fnuz", 4, 8, 240), ("e5m2fnuz", 3, 16, 57344), ("e5m3", 4, 15, 114688)],
)
def test_formats_agree_with_gfloat(name, precision, bias, largest):
    is_signed = name != "e5m3"
    peer = gfloat.FormatInfo(
        name,
        8,
        precision,
        bias=bias,
        is_signed=is_signed,
        domain=gfloat.Domain.Finite,
        has_nz=False,
        num_high_nans=0 if is_signed else 1,
        has_subnormals=True,
        is_twos_complement=False,
    )
    format, codes = FORMATS[name], np.arange(256)
    values = np.array([gfloat.decode_float(peer, int(code)).fval for code in codes])
    np.testing.assert_array_equal(format.decode(codes), values)
    np.testing.assert_array_equal(format.encode(values), codes)
    assert format.max == largest
    finite = np.sort(values[np.isfinite(values)])
    between = np.concatenate([finite[:-1] + np.diff(finite) * x for x in (0.25, 0.5, 0.75)])
    between = np.append(between, 2 * format.max)
    rounded = [gfloat.round_float(peer, float(x)) for x in between]
    np.testing.assert_array_equal(format.decode(format.encode(between)), rounded)


@pytest.mark.parametrize(
    ("arch", "line", "words", "result"),
    [
        # -1 * 2 + 3 * -4 + 100
        ("gfx906", "v_dot2_i32_i16 v0, v1, v2, v0", [100, 0x0003FFFF, 0xFFFC0002], 86),
        ("gfx906", "v_dot2_u32_u16 v0, v1, v1, v0 clamp", [1 << 31, 0xFFFF], 0xFFFFFFFF),
        ("gfx908", "v_dot8c_i32_i4 v0, v1, v2", [20, 0xF0000007, 0x30000008], 2**32 - 39),
        ("gfx1100", "v_dot4_i32_iu8 v0, v1, v1, 0 neg_lo:[1,0,0]", [0, 0xFF], 2**32 - 255),
        ("gfx1100", "v_dot4_u32_u8 v0, 2, 3, v0 clamp", [2**32 - 1], 2**32 - 1),
        ("gfx1200", "v_dot4_u32_u8 v0, 2, 3, v0 clamp", [2**32 - 1], 5),
        ("gfx906", "v_dot2_f32_f16 v0, v1, v1, 1.0 clamp", [0, f16(2, 3)], f32(1)),
        ("gfx1100", "v_dot2_f32_f16 v0, v1, v1, 1.0 clamp", [0, f16(2, 3)], f32(14)),
        (
            "gfx906",
            "v_dot2_f32_f16 v0, v1, v2, 1.0 op_sel:[1,0,0] op_sel_hi:[0,1,1] neg_hi:[0,1,0]",
            [0, f16(2, 3), f16(5, 7)],
            f32(3 * 5 - 2 * 7 + 1),
        ),
        ("gfx906", "v_dot2_f32_f16 v0, 1.0, v1, 0", [0, f16(2, 3)], f32(2)),
        ("gfx1100", "v_dot2acc_f32_f16 v0, 1.0, v1", [0, f16(2, 3)], f32(5)),
        (
            "gfx1100",
            "v_dot2_f16_f16 v0, v1, v1, v0 op_sel:[0,0,0,1]",
            [f16(1, 9), f16(2, 3)],
            f16(1, 14),
        ),
        (
            "gfx1200",
            "v_dot4_f32_fp8_bf8 v0, v1, v2, v0 neg_hi:[0,0,1]",
            [f32(-2), 0x38, 0x40],
            f32(4),
        ),
        ("gfx942", "v_cvt_f32_fp8 v0, v0 src0_sel:BYTE_2", [0x380000], f32(0.5)),
        ("gfx950", "v_cvt_f32_fp8 v0, v0 src0_sel:BYTE_2", [0x380000], f32(1)),
        ("gfx1250", "v_cvt_f32_fp8 v0, v0 byte_sel:1 clamp", [0xFE00], f32(114688)),
        ("gfx950", "v_cvt_pk_f16_f32 v0, -1.0, v1 clamp", [0, f32(3)], f16(0, 1)),
        ("gfx942", "v_cvt_pk_fp8_f32 v0, 1.0, v1 op_sel:[0,0,1]", [0x1234, f32(300)], 0x80401234),
        ("gfx1200", "v_cvt_pk_bf8_f32 v0.h, 1.0, -v1", [0x1234, f32(1e6)], 0xFC3C1234),
        (
            "gfx950",
            "v_cvt_scalef32_f16_bf8 v0, v1, 4.0 op_sel:[0,1,1]",
            [7, 0x3C0000],
            f16(0, 4) | 7,
        ),
        # 5 / 2 is a tie between 2 and 3, and 100 / 2 saturates at 6.
        (
            "gfx950",
            "v_cvt_scalef32_pk_fp4_f32 v0, v1, v2, 2.0 op_sel:[0,0,1,0]",
            [1, f32(5), f32(100)],
            0x7401,
        ),
        (
            "gfx1200",
            "v_cvt_sr_fp8_f32 v0, v1, v2 byte_sel:3",
            [1, f32(1.0625), 0x7FFFFFFF],
            0x38000001,
        ),
        (
            "gfx1200",
            "v_cvt_sr_fp8_f32 v0, v1, v2 byte_sel:3",
            [1, f32(1.0625), 0x80000000],
            0x39000001,
        ),
        ("gfx1250", "v_cvt_sr_pk_bf16_f32 v0, v1, v1, v2", [0, 0x3F80C000, 0x40003FFF], 0x3F813F80),
    ],
)
def test_instructions_against_sums_done_by_hand(arch, line, words, result):
    assert execute(arch, line, *words) == result


@pytest.mark.parametrize(
    ("arch", "line", "error", "message"),
    [
        ("gfx906", "v_dot2_i32_i16 v0, v0, v0, v0 neg_hi:[1,0,0]", UndefinedError, "floats only"),
        ("gfx1100", "v_dot4_i32_iu8 v0, v0, v0, v0 neg_lo:[0,0,1]", UndefinedError, "floats only"),
        ("gfx942", "v_dot2_u32_u16 v0, v0, v0, v0 op_sel:[1,0,0]", UndefinedError, "OPSEL"),
        ("gfx906", "v_dot2_f32_f16 v0, 1.0, 1.0, 0x2b800000", UndefinedError, "rounding"),
        ("gfx1200", "v_cvt_sr_fp8_f32 v0, 1.0, -v0", UndefinedError, "cannot modify"),
        ("gfx1250", "v_cvt_scale_pk8_f16_fp4 v[0:3], v3, 0", UndefinedError, "overlaps"),
        ("gfx950", "v_cvt_scalef32_pk_fp8_f16 v0, 1.0, 1.0", UnsupportedError, "inline"),
    ],
)
def test_what_the_manuals_leave_open_is_not_computed(arch, line, error, message):
    with pytest.raises(error, match=message):
        execute(arch, line, 0)


def test_two_sources_are_interleaved():
    it = case("gfx-cvt-down:src=f32,dst=fp6,count=32,scaled@gfx950")
    numbers = np.linspace(-7, 7, 32, dtype=np.float32)
    words = np.tile((numbers * 2).view(np.uint32), (64, 1))
    values = {"a": words[:, ::2], "b": words[:, 1::2], "scale": np.full((64, 1), f32(3), np.uint32)}
    codes = numbers.astype(ml_dtypes.float6_e2m3fn).view(np.uint8).tolist()
    result = semantics(it.op).apply(values, machine_of(it.target))["d"][0]
    assert int.from_bytes(result.tobytes(), "little") == sum(
        x << 6 * i for i, x in enumerate(codes)
    )


def test_a_block_takes_its_scales_from_one_half_of_the_wave():
    scales = [(112 + lane) * 0x01010101 for lane in range(32)]
    op = "gfx-cvt-block:src=fp4,dst=f32,count=8,scale_sel=1@gfx1250"
    lanes = reference(op, a=0x2, scale=scales)  # The first element is 1.
    assert [lane[0] for lane in lanes] == [f32(2.0 ** (1 + lane % 16)) for lane in range(32)]


@pytest.mark.parametrize("special", [False, True])
def test_drawn_data_has_a_result_and_can_be_shown(special):
    rng = np.random.default_rng(0)
    for op in OPS:
        target, meaning = next(t for t in GFX_TARGETS if not op.violations(t)), semantics(op)
        values = meaning.draw(rng, machine_of(target), special)
        values |= meaning.apply(values, machine_of(target))
        assert len(np.unique(values["d"], axis=0)) > 2, op
        (view,) = meaning.view_results(values, machine_of(target))
        assert len(view.value) == target.wave


def test_the_general_rules_find_the_negation_in_an_integer_dot(llvm22, tmp_path):
    flags = ["--family", "dot", "--gpu-arch", "gfx906", "--from", "llvm", "--llvm", llvm22, "-j1"]
    _, result = campaign(tmp_path, "check", *flags)
    assert [x["id"] for x in result["findings"]] == ["amdgpu-fneg-into-integer-dot"]


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("gfx-cvt-down:src=f16,dst=fp4,count=2,scaled,dst_sel=2@gfx950", None),
        (
            "gfx-cvt-down:src=f16,dst=fp4,count=2,scaled,stochastic,dst_sel=2@gfx950",
            "amdgpu-fp4-old-bytes-lost",
        ),
        ("gfx-cvt-down:src=f32,dst=bf8,count=1,stochastic@gfx1200/with=seed.negated_f32", None),
        (
            "gfx-cvt-down:src=f32,dst=bf8,count=1,stochastic@gfx1200/gisel,with=seed.negated_f32",
            "amdgpu-seed-modifier-lost",
        ),
        ("gfx-cvt-block:src=bf6,dst=f16,count=16,scale_sel=3@gfx1250", None),
        ("gfx-cvt-block:src=bf6,dst=f16,count=16@gfx1250/flow=one_arm", "amdgpu-cvt-scale-sunk"),
    ],
)
def test_faults_of_conversions_and_their_neighbours(llvm22, text, finding):
    verdict = difftest.judge(case(text), llvm=str(llvm22))
    assert (verdict.result, verdict.finding) == ("failed" if finding else "passed", finding)
