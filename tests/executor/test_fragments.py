"""Each product's operands, against the ISA's formulas and the layouts of CUTLASS's mma traits."""

import numpy as np
import pytest
from support import case

from difftest.backends.nvptx.families.mma_block_scale_semantics import select_scales
from difftest.backends.nvptx.families.mma_sp_semantics import kept_columns
from difftest.backends.nvptx.interpreter.lanes import LANES, uniform
from difftest.backends.nvptx.numerics.fragments import fragment


def op(family, shape, type, *more, c="f32"):
    settings = ",".join([f"shape={shape},a={type},b={type},c={c},d={c}", *more])
    parsed = case(f"{family}:{settings}@sm_120a+ptx91").op
    assert not parsed.violations()
    return parsed


def cute(shape, stride):
    """A CuTe layout as a table. Its first mode runs fastest."""
    return np.array(stride) @ np.unravel_index(np.arange(np.prod(shape)), shape, order="F")


def positions(op, matrix):
    """The coordinates of each [lane, element]."""
    held = fragment(op, matrix)
    return np.unravel_index(held.elements, held.shape)


F64 = op("mma", "m16n8k16", "f64", c="f64")
SPARSE_F16, SPARSE_S8 = op("mma-sp", "m16n8k32", "f16"), op("mma-sp", "m16n8k64", "s8", c="s32")
SPARSE_TF32, SPARSE_S4 = op("mma-sp", "m16n8k16", "tf32"), op("mma-sp", "m16n8k128", "s4", c="s32")


@pytest.mark.parametrize(
    ("op", "matrix", "formula"),
    [
        # The row and column of element i, for group g and thread t in it.
        (F64, "a", lambda g, t, i: (g + 8 * (i % 2), 2 * i - 2 * (i % 2) + t)),
        (F64, "b", lambda g, t, i: (t + 4 * i, g)),
        (F64, "c", lambda g, t, i: (g + 8 * (i >= 2), 2 * t + (i & 1))),
        (op("mma", "m16n8k8", "tf32"), "a", lambda g, t, i: (g + 8 * (i % 2), t + 4 * (i >= 2))),
        (op("mma", "m16n8k8", "f16"), "a", lambda g, t, i: (g + 8 * (i >= 2), 2 * t + (i & 1))),
        (op("mma", "m16n8k16", "bf16"), "b", lambda g, t, i: (2 * t + (i & 1) + 8 * (i >= 2), g)),
        (
            op("mma", "m16n8k32", "e2m1", "kind=f8f6f4"),
            "b",
            lambda g, t, i: (4 * t + (i & 3) + 16 * (i >= 4), g),
        ),
        (
            op("mma-block-scale", "m16n8k64", "e2m1", "kind=mxf4,scale=ue8m0"),
            "b",
            lambda g, t, i: (8 * t + (i & 7) + 32 * (i >= 8), g),
        ),
    ],
)
def test_formulas(op, matrix, formula):
    got = positions(op, matrix)
    lane, i = np.indices(got[0].shape)
    np.testing.assert_array_equal(got, formula(lane >> 2, lane % 4, i))


ALONG_K, ACROSS_K = ((8, 4), (1, 8)), ((4, 2, 4), (8, 4, 1))


@pytest.mark.parametrize(
    ("layouts", "c", "matrix", "expected"),
    [
        ("alayout=row", "f16", "a", ALONG_K),
        ("alayout=col", "f16", "a", ACROSS_K),
        ("blayout=col", "f16", "b", ALONG_K),
        ("blayout=row", "f16", "b", ACROSS_K),
        ("alayout=row", "f16", "c", ((8, 8), (1, 8))),
        ("alayout=row", "f32", "c", ((2, 2, 2, 2, 2, 2), (1, 16, 4, 8, 2, 32))),
    ],
)
def test_quad_pairs(layouts, c, matrix, expected):
    product, row, column = positions(op("mma", "m8n8k4", "f16", layouts, c=c), matrix)
    index = column + 8 * row if matrix == "b" else row + 8 * column
    for number in range(4):
        lanes = 4 * number + cute((4, 2), (1, 16))
        assert (product[lanes] == number).all()
        np.testing.assert_array_equal(index[lanes].T.ravel(), cute(*expected))


@pytest.mark.parametrize(
    ("op", "expected"),
    [(SPARSE_S8, ((4, 8, 4, 4), (32, 1, 8, 128))), (SPARSE_S4, ((4, 8, 8, 4), (64, 1, 8, 256)))],
)
def test_b_of_a_sparse_product(op, expected):
    row, column = positions(op, "b")
    np.testing.assert_array_equal((column + 8 * row).T.ravel(), cute(*expected))


@pytest.mark.parametrize(
    ("op", "selector", "lanes", "threads", "fields", "chunk"),
    [
        # The row + 16 * column at which each lane's part, and each field in that, starts.
        (SPARSE_F16, 0, [0, 1], ((2, 8), (256, 1)), ((4, 2), (64, 8)), 4),
        (SPARSE_F16, 1, [2, 3], ((2, 8), (256, 1)), ((4, 2), (64, 8)), 4),
        (SPARSE_TF32, 1, [2, 3], ((2, 8), (128, 1)), ((4, 2), (32, 8)), 2),
        (SPARSE_S8, 0, [0, 1, 2, 3], ((2, 2, 8), (8, 512, 1)), ((8,), (64,)), 4),
        (SPARSE_S4, 0, [0, 1, 2, 3], ((2, 2, 8), (8, 1024, 1)), ((8,), (128,)), 8),
    ],
)
def test_metadata(op, selector, lanes, threads, fields, chunk):
    """One field at a time names the upper half of its chunk, and the rest the lower half."""
    starts = cute(*threads)[:, None] + cute(*fields)
    for lane, lane_starts in zip(np.flatnonzero(np.isin(LANES % 4, lanes)), starts, strict=True):
        for field, start in enumerate(lane_starts):
            metadata = np.full(32, 0x4444_4444, np.uint64)
            metadata[lane] += (0b1110 - 0b0100) << 4 * field
            kept = kept_columns(op, metadata, selector)
            upper = [(row, kept[row, i]) for row, i in np.argwhere(kept % chunk >= chunk // 2)]
            assert upper == [(start % 16, start // 16 + i) for i in range(chunk // 2, chunk)]


@pytest.mark.parametrize(
    ("matrix", "byte", "thread", "lanes", "threads"),
    [
        ("a", 0, 0, [0, 1], ((2, 2, 8), (8, 0, 1))),
        ("a", 2, 1, [2, 3], ((2, 2, 8), (8, 0, 1))),
        ("b", 2, 0, [0], ((4, 8), (0, 1))),
        ("b", 0, 3, [3], ((4, 8), (0, 1))),
    ],
)
def test_scales(matrix, byte, thread, lanes, threads):
    scaled = op("mma-block-scale", "m16n8k64", "e2m1", "kind=mxf4,scale=ue8m0")
    data = np.arange(128, dtype=np.uint8).view("<u4").astype(np.uint64)
    scales = select_scales(scaled, matrix, data, uniform(byte), uniform(thread))
    for lane in np.flatnonzero(np.isin(LANES % 4, lanes)):
        expected = [2.0 ** (4 * lane + byte + block - 127) for block in range(2)]
        assert scales.values[cute(*threads)[lane]].tolist() == expected
