"""Every code and every rounding boundary of the narrow formats, against gfloat."""

import dataclasses

import gfloat
import numpy as np
import pytest
from gfloat import formats

from difftest.model.operands import Rounding
from difftest.numerics.formats import FLOATS, INTEGERS

ORACLES = {
    "tf32": dataclasses.replace(
        formats.format_info_binary32, name="tf32", k=19, precision=11, num_high_nans=2**10 - 1
    ),
    "f16": formats.format_info_binary16,
    "bf16": formats.format_info_bfloat16,
    "e5m2": formats.format_info_ocp_e5m2,
    "e4m3": formats.format_info_ocp_e4m3,
    "e3m2": formats.format_info_ocp_e3m2,
    "e2m3": formats.format_info_ocp_e2m3,
    "e2m1": formats.format_info_ocp_e2m1,
    "ue8m0": formats.format_info_ocp_e8m0,
    "ue4m3": formats.format_info_ocp_e4m3,
}
MODES = {
    Rounding.NEAREST: gfloat.RoundMode.TiesToEven,
    Rounding.ZERO: gfloat.RoundMode.TowardZero,
    Rounding.DOWN: gfloat.RoundMode.TowardNegative,
    Rounding.UP: gfloat.RoundMode.TowardPositive,
}


def table(name):
    """Every code, and gfloat's value for it."""
    format = FLOATS[name]
    codes = np.arange(2 ** (format.bits - format.unused))
    return codes << format.unused, gfloat.decode_ndarray(ORACLES[name], codes)


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("name", ORACLES)
def test_every_code(name):
    codes, values = table(name)
    assert_same(FLOATS[name].decode(codes), values)
    is_number = ~np.isnan(values)
    np.testing.assert_array_equal(FLOATS[name].encode(values[is_number]), codes[is_number])


@pytest.mark.parametrize(
    ("name", "rounding"),
    # ue8m0 has no mantissa to make even, and PTX never rounds it to nearest.
    [(n, r) for n in ORACLES for r in Rounding if (n, r) != ("ue8m0", Rounding.NEAREST)],
)
def test_rounding_around_every_value_and_midpoint(name, rounding):
    format, oracle = FLOATS[name], ORACLES[name]
    values = table(name)[1]
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    if name == "tf32":  # It has 254 binades, and those in the middle are all alike.
        points = points[(points < 2.0**-120) | (points > 2.0**120)]
    points = np.concatenate([points, points * (1 + 2**-40), points * (1 - 2**-40), [1e200, np.inf]])
    points = np.concatenate([points, -points]) if format.is_signed else points[points >= values[0]]

    for saturate in (False, True):
        # gfloat refuses to overflow in a format that has neither infinity nor NaN.
        expected = gfloat.round_ndarray(
            oracle, points, MODES[rounding], sat=saturate or not oracle.num_nans
        )
        assert_same(format.decode(format.encode(points, rounding, saturate=saturate)), expected)


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("f64", -1.5, 0xBFF8 << 48),
        ("f64", 5e-324, 1),
        ("f64", np.inf, 0x7FF0 << 48),
        ("f32", -1.5, 0xBFC0_0000),
        ("f32", 2.0**128, 0x7F80_0000),
        ("f32", np.nan, 0x7FFF_FFFF),
        ("f16", -np.nan, 0x7FFF),
        ("e4m3", np.nan, 0x7F),
        ("e2m1", np.nan, 0b0111),
        ("ue8m0", np.nan, 0xFF),
        ("ue8m0", 0.0, 0),
    ],
)
def test_wide_formats_and_values_without_a_code_of_their_own(name, value, code):
    assert FLOATS[name].encode(np.array([value])).astype(np.uint64).tolist() == [code]


def test_spare_bits_are_ignored():
    assert FLOATS["tf32"].decode(np.array([0x3F80_1FFF, 0x7F80_0001])).tolist() == [1, np.inf]
    assert FLOATS["ue4m3"].decode(np.array([0xB8])).tolist() == [1]
    assert FLOATS["e2m1"].decode(np.array([0xF2])).tolist() == [1]


def test_integers_wrap_or_saturate():
    s4, values = INTEGERS["s4"], np.array([-9, -8, 7, 8])
    assert s4.decode(s4.encode(values)).tolist() == [7, -8, 7, -8]
    assert s4.decode(s4.encode(values, saturate=True)).tolist() == [-8, -8, 7, 7]
    assert INTEGERS["u8"].decode(np.array([0x1FF])).tolist() == [255]
