"""Dot products against results captured on GPUs, and at the edges that the captures miss."""

import numpy as np
import pytest
from support import ROOT

from difftest.backends.nvptx.numerics.products import WGMMA, Numbers, datapath
from difftest.numerics.formats import FLOATS

CAPTURES = ROOT.parent / "shared/data/tensor-core-vectors"
F16, F32 = FLOATS["f16"], FLOATS["f32"]
SM = {"V100": 70, "A100": 80, "A2": 86, "Ada": 89, "L40S": 89, "H100": 90, "H200": 90, "B200": 100}
FP8 = ("e4m3", "e5m2")
SETS = [
    *((gpu, "f16", d) for gpu in SM for d in ("f16", "f32")),
    *((gpu, type, "f32") for gpu in SM if SM[gpu] >= 80 for type in ("bf16", "tf32")),
    *((gpu, type, "f32") for gpu in SM if SM[gpu] >= 89 for type in FP8),
    *((gpu, type, "f16") for gpu in ("Ada", "H100", "H200", "B200") for type in FP8),
]

needs_captures = pytest.mark.skipif(not CAPTURES.is_dir(), reason="the captures are not at hand")


def load(path):
    with np.load(path) as arrays:
        return {name: array.view(np.float32).astype(np.float64) for name, array in arrays.items()}


@needs_captures
def test_no_capture_is_left_out():
    captured = [key for path in CAPTURES.glob("*.npz") for key in load(path) if key[0] == "d"]
    assert len(captured) == len(set(SETS)) == 48


@needs_captures
@pytest.mark.parametrize(("gpu", "type", "result"), SETS)
def test_captures(gpu, type, result):
    data = load(CAPTURES / f"{gpu}-{'fp16' if type == 'f16' else type}.npz")
    format, d = FLOATS[type], FLOATS[result]
    path, c = datapath(SM[gpu], format.bits), d.round(data["c"])
    if SM[gpu] == 90 and type in FP8 and d is F32:
        # These four were not captured through mma, and their accumulator had no effect.
        path, c = WGMMA[8], np.zeros_like(c)
    got = path.dot(Numbers(data["a"], format), Numbers(data["b"], format), Numbers(c, d), d)
    np.testing.assert_array_equal(got.view(np.int64), data[f"d_{result}"].view(np.int64))


def dot(sm, type, a, b, c, d="f32"):
    a, b = (Numbers(np.array([x], float), FLOATS[type]) for x in (a, b))
    c = Numbers(np.array([c], float), FLOATS[d])
    return float(datapath(sm, a.format.bits).dot(a, b, c, c.format)[0])


@pytest.mark.parametrize(
    ("type", "a", "b", "c", "d", "expected"),
    [
        ("f16", [np.nan, 1], [0, 1], 1, "f32", np.nan),
        ("f16", [1, 1], [1, 1], np.nan, "f16", np.nan),
        ("f16", [np.inf, 1], [0, 1], 1, "f32", np.nan),
        ("f16", [np.inf, 1], [1, 1], -np.inf, "f32", np.nan),
        ("f16", [np.inf, 1], [-2, 1], 1, "f32", -np.inf),
        ("f16", [256, 0], [256, 0], 0, "f16", np.inf),
        ("f16", [256, 256], [256, -256], 1, "f16", 1.0),
        ("bf16", [2.0**127, 0], [-2, 0], 0, "f32", -np.inf),
        ("f16", [2.0**-24, 0], [2.0**-24, 0], 0, "f32", 2.0**-48),
        ("f16", [2.0**-24, 0], [1.5, 0], 0, "f16", 2.0**-23),
        ("bf16", [2.0**-133, 0], [1.5 * 2.0**-16, 0], 0, "f32", 2.0**-149),
        ("f16", [0, 0], [0, 0], 2.0**-149, "f32", 2.0**-149),
        ("f16", [-0.0, -0.0], [1, 1], -0.0, "f32", 0.0),
        ("f16", [2.0**-24, 0], [-0.25, 0], 0, "f16", 0.0),
        ("e5m2", [np.inf, 0, 1, 0], [1, 0, -np.inf, 0], 0, "f32", np.nan),
    ],
)
@pytest.mark.parametrize("sm", [89, 90, 120])
def test_special_values(sm, type, a, b, c, d, expected):
    assert repr(dot(sm, type, a, b, c, d)) == repr(expected)


@pytest.mark.parametrize(("sm", "bits"), [(70, 23), (75, 24), (80, 24), (90, 25), (120, 25)])
def test_bits_that_survive_alignment(sm, bits):
    def survives(bit):
        return dot(sm, "f16", [1, 2.0**-13], [1, 2.0 ** (13 - bit)], -1) == 2.0**-bit

    assert survives(bits)
    assert not survives(bits + 1)


def test_leading_axes_broadcast():
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-9, 9, s).astype(float) for s in [(3, 16, 16), (3, 16, 8), (16, 8)])
    rows, columns = Numbers(a[:, :, None], F16), Numbers(b.mT[:, None], F16)
    got = datapath(80, 16).dot(rows, columns, Numbers(c, F32), F32)
    np.testing.assert_array_equal(got, a @ b + c)
