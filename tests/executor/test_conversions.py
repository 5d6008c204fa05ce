"""cvt's arithmetic against gfloat, exact fractions and the ISA's own statements."""

import dataclasses
from fractions import Fraction

import gfloat
import numpy as np
import pytest
from gfloat import RoundMode, formats

import difftest
from difftest.backends.nvptx.families.cvt import Round
from difftest.backends.nvptx.numerics.boundaries import boundaries
from difftest.backends.nvptx.numerics.conversions import Conversion

TF32 = dataclasses.replace(
    formats.format_info_binary32, name="tf32", k=19, precision=11, num_high_nans=2**10 - 1
)
ORACLES = {
    "tf32": TF32,
    "f16": formats.format_info_binary16,
    "bf16": formats.format_info_bfloat16,
    "e5m2": formats.format_info_ocp_e5m2,
    "e4m3": formats.format_info_ocp_e4m3,
    "e3m2": formats.format_info_ocp_e3m2,
    "e2m3": formats.format_info_ocp_e2m3,
    "e2m1": formats.format_info_ocp_e2m1,
}
MODES = {
    Round.NEAREST: RoundMode.TiesToEven,
    Round.NEAREST_AWAY: RoundMode.TiesToAway,
    Round.ZERO: RoundMode.TowardZero,
    Round.DOWN: RoundMode.TowardNegative,
    Round.UP: RoundMode.TowardPositive,
}


def bits(values, dtype=np.float32):
    array = np.array(values, dtype)
    return array.view(f"u{array.itemsize}").astype(np.uint64)


def floats(codes):
    return np.array(codes, np.uint32).view(np.float32).astype(np.float64)


@pytest.mark.parametrize("round", MODES)
@pytest.mark.parametrize("to", ORACLES)
def test_narrowing_agrees_with_gfloat(to, round):
    noise = np.random.default_rng(0).normal(0, 1, 400) * 2.0 ** np.arange(-20, 20, 0.1)
    codes = np.concatenate([np.array(boundaries(to, "f32"), np.uint64), bits(noise)])
    codes = codes[~np.isnan(floats(codes))]
    for satfinite in [True, False] if to in ("tf32", "f16", "bf16") else [True]:
        got = Conversion(to, "f32", round, satfinite=satfinite)(codes) >> 13 * (to == "tf32")
        rounded = gfloat.round_ndarray(ORACLES[to], floats(codes), MODES[round], sat=satfinite)
        np.testing.assert_array_equal(got, gfloat.encode_ndarray(ORACLES[to], rounded))


@pytest.mark.parametrize("of", ["e5m2", "e4m3", "e3m2", "e2m3", "e2m1"])
def test_widening_every_code_agrees_with_gfloat(of):
    codes = np.arange(2 ** ORACLES[of].k)
    got = Conversion("f16", of, Round.NEAREST)(codes.astype(np.uint64))
    expected = gfloat.decode_ndarray(ORACLES[of], codes)
    np.testing.assert_array_equal(got.astype(np.uint16).view(np.float16), expected)


def test_stochastic_rounding_is_the_carry_out_of_the_discarded_bits():
    rng = np.random.default_rng(1)
    codes, rbits = bits(rng.normal(0, 100, 500)), rng.integers(0, 2**16, 500).astype(np.uint64)
    got = Conversion("bf16", "f32", Round.STOCHASTIC)(codes, chance=rbits / 2**16)
    np.testing.assert_array_equal(got, codes + rbits >> 16)


@pytest.mark.parametrize(("to", "dtype"), [("f32", np.float32), ("f64", np.float64)])
@pytest.mark.parametrize("of", ["s64", "u64"])
def test_an_integer_lies_between_its_roundings_and_is_rounded_once(to, dtype, of):
    codes = np.array(boundaries(to, of), np.uint64)
    numbers = codes.view(np.int64 if of == "s64" else np.uint64).tolist()
    down, nearest, up = (
        Conversion(to, of, round)(codes).astype(f"u{dtype().itemsize}").view(dtype)
        for round in (Round.DOWN, Round.NEAREST, Round.UP)
    )
    for n, low, near, high in zip(numbers, down, nearest, up, strict=True):
        assert int(low) <= n <= int(high)
        assert high == (low if int(low) == n else np.nextafter(low, dtype(np.inf)))
        assert abs(Fraction(int(near)) - n) == min(n - int(low), int(high) - n)


@pytest.mark.parametrize(
    ("conversion", "value", "expected"),
    [
        (Conversion("s32", "f32", Round.NEAREST_INTEGER), np.nan, 0),
        (Conversion("u64", "f32", Round.NEAREST_INTEGER), np.nan, 2**63),
        (Conversion("s16", "f64", Round.ZERO_INTEGER), np.nan, 0x8000),
        (Conversion("s32", "f32", Round.NEAREST_INTEGER), 2.5, 2),
        (Conversion("s32", "f32", Round.DOWN_INTEGER), -1e-40, 0xFFFF_FFFF),
        (Conversion("s32", "f32", Round.DOWN_INTEGER, ftz=True), -1e-40, 0),
        (Conversion("u32", "f32", Round.ZERO_INTEGER), -3, 0),
        (Conversion("u64", "f64", Round.ZERO_INTEGER), np.inf, 2**64 - 1),
        (Conversion("s64", "f64", Round.ZERO_INTEGER), -1e30, 2**63),
        (Conversion("f32", "f64", Round.UP, ftz=True), 1e-40, 0),
        (Conversion("f32", "f32", Round.UP_INTEGER), 1.25, 0x4000_0000),
        (Conversion("f16", "f32", Round.NEAREST, sat=True), np.nan, 0),
        (Conversion("f16", "f32", Round.NEAREST, sat=True), 7, 0x3C00),
        (Conversion("f16", "f32", Round.NEAREST, relu=True), -7, 0),
        (Conversion("f16", "f32", Round.NEAREST, relu=True), np.nan, 0x7FFF),
        (Conversion("e2m1", "f32", Round.NEAREST, satfinite=True), -np.nan, 0b0111),
        (Conversion("ue8m0", "f32", Round.UP), 3, 127 + 2),
        (Conversion("ue8m0", "f32", Round.UP, satfinite=True), -np.inf, 0xFE),
        (Conversion("s2f6", "f32", Round.NEAREST, satfinite=True), -0.5, 0xE0),
        (Conversion("s2f6", "f32", Round.NEAREST, satfinite=True), np.nan, 0x7F),
    ],
)
def test_what_the_isa_says(conversion, value, expected):
    source = bits([value], np.float64 if conversion.of == "f64" else np.float32)
    assert conversion(source).tolist() == [expected]


def test_the_boundaries_hold_ties_and_both_sides_of_each_limit():
    values = {*floats(boundaries("s32", "f32")).tolist()}
    assert {0.5, -2.5, 3.5, 2.0**31 - 128, 2.0**31, -(2.0**31) - 256, -np.inf, 2.0**-149} <= values
    assert {1 + 2.0**-11, 2.0**-25, 65520.0} <= {*floats(boundaries("f16", "f32")).tolist()}


def test_the_first_operand_takes_the_highest_bits_and_its_own_scale():
    op = "cvt-narrow:to=s2f6x2,of=f32,round=rn,satfinite,scaled"
    assert difftest.execute(op, a=1.0, b=-0.25, scale=0x807F).results["d"][0].tolist() == [32, -16]
    op = "cvt-widen:to=f16x2,of=e2m1x2,relu"
    result = difftest.execute(op, a=np.tile([-6, 1.5], (32, 1))).results["d"]
    assert result[0].tolist() == [0, 1.5]
