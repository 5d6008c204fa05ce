"""Matrix descriptors and wgmma, against the ISA's examples and NumPy."""

import numpy as np
import pytest

from difftest import execute
from difftest.backends.nvptx.assembly import parse_body
from difftest.backends.nvptx.interpreter.lanes import uniform
from difftest.backends.nvptx.interpreter.warp import Warp
from difftest.backends.nvptx.targets import Arch
from difftest.backends.nvptx.tensor_cores.descriptors import SharedMatrix, Tile
from difftest.machine.errors import UndefinedError
from difftest.machine.launch import Launch, Shape
from difftest.machine.memory import Memory
from difftest.model.operands import Space


def offsets(shape, strides):
    """One mode of a CuTe layout. Its first coordinate runs fastest."""
    return np.dot(strides, np.unravel_index(np.arange(np.prod(shape)), shape, order="F"))


@pytest.mark.parametrize(
    ("bits", "is_transposed", "mode", "leading", "stride", "rows", "k", "swizzled_bits"),
    [
        # The examples of "Canonical Layouts".
        (32, False, 0, 16, 8, ((8, 2), (4, 32)), ((4, 4), (1, 64)), 0),
        (32, False, 3, 1, 16, ((8, 2), (8, 64)), ((4, 2), (1, 4)), 1),
        (16, True, 0, 16, 8, ((8, 1, 2), (1, 8, 64)), ((8, 2), (8, 128)), 0),
        (16, True, 3, 16, 32, ((8, 2, 2), (1, 8, 128)), ((8, 2), (16, 256)), 1),
        (16, True, 2, 32, 64, ((8, 4, 2), (1, 8, 256)), ((8, 2), (32, 512)), 2),
    ],
)
@pytest.mark.parametrize("base", [0, 1])
def test_the_layouts_of_the_isa(
    bits, is_transposed, mode, leading, stride, rows, k, swizzled_bits, base
):
    memory, size = Memory(), bits // 8
    start = memory.allocate(Space.SHARED, np.arange(2048, dtype=f"<u{size}"), 1024) + 128 * base
    descriptor = start >> 4 | leading << 16 | stride << 32 | base << 49 | mode << 62
    places = size * (offsets(*rows)[:, None] + offsets(*k))
    places ^= (places >> 7) % 2**swizzled_bits << 4
    tile = Tile(range(len(places)), places.shape[1], bits, bits, is_transposed)
    found = SharedMatrix.of_wgmma(descriptor).read(memory, tile)
    assert (found == (places + 128 * base) // size).all()


def test_tf32_is_transposed_in_atoms_of_four_lines():
    memory = Memory()
    start = memory.allocate(Space.SHARED, np.arange(512, dtype="<u4"), 1024)
    descriptor, tile = start >> 4 | 32 << 16 | 64 << 32 | 1 << 46, Tile(range(64), 8, 32, 32, True)
    places = 4 * (offsets((32, 2), (1, 128))[:, None] + offsets((4, 2), (32, 256)))
    places ^= (places >> 7) % 4 << 5
    assert (SharedMatrix.of_tcgen05(descriptor | 1 << 61).read(memory, tile) == places // 4).all()
    with pytest.raises(UndefinedError, match="32-byte atomicity"):
        SharedMatrix.of_tcgen05(descriptor | 2 << 61).read(memory, tile)


@pytest.mark.parametrize(
    ("op", "k", "least", "formula"),
    [
        ("a=f16,b=f16,d=f16,trans_a,neg_b", 16, -2, lambda product, c: c - product),
        ("a=bf16,b=bf16,d=f32,trans_b,neg_a,neg_b", 16, -2, np.add),
        ("a=tf32,b=tf32,d=f32,accumulate=no", 8, -2, lambda product, c: product),
        ("a=e4m3,b=e5m2,d=f32,neg_a", 32, -2, lambda product, c: c - product),
        ("a=s8,b=s8,d=s32", 32, -2, np.add),
        ("a=b1,b=b1,d=s32", 256, 0, np.add),
    ],
)
def test_a_product(op, k, least, formula):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(least, 2, shape) for shape in ((16, k), (k, 24), (16, 24)))
    d = execute(f"wgmma:{op},n=24,k={k}", a=a, b=b, c=c).results["d"]
    assert (d == formula(a @ b, c)).all()


@pytest.mark.parametrize(("option", "d"), [("", -(2**31) + 31), (",satfinite", 2**31 - 1)])
def test_integers_wrap_or_saturate(option, d):
    op = f"wgmma:a=u8,b=s8,d=s32,n=8,k=32{option}"
    assert (execute(op, a=1, b=1, c=2**31 - 1).results["d"] == d).all()


def run(text, b, **registers):
    """B has eight columns of f16, without swizzling."""
    memory = Memory()
    start = memory.allocate(Space.SHARED, b.astype("<f2").reshape(-1, 8, 8).mT, 128)
    warp = Warp(Launch(Shape.of(1, 32), memory), Arch(90))
    warp.registers = {f"%{name}": uniform(x) for name, x in registers.items()}
    warp.registers["%b"] = uniform(start >> 4 | 8 << 16)
    warp.run(parse_body(f"{{wgmma.fence.sync.aligned; {text}}}"))
    return warp


ONES = 0x3C00_3C00
DENSE = """wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16
    {%d0, %d1}, {%a, %a, %a, %a}, %b, 1, 1, 1, 0;"""
COMMIT, WAIT = "wgmma.commit_group.sync.aligned;", "wgmma.wait_group.sync.aligned"


def test_a_sparse_product_takes_the_rows_of_b_that_its_metadata_names():
    b = np.random.default_rng(0).integers(-9, 9, (32, 8))
    sparse = DENSE.replace("async", "async.sp").replace("k16", "k32").replace("%b,", "%b, %e, 1,")
    warp = run(f"{sparse} {COMMIT} {WAIT} 0;", b, a=ONES, d0=0, d1=0, e=0xDDDD_8888)
    upper, lower = (warp.read(x)[:4].astype("<u4").view("<f2") for x in ("%d0", "%d1"))
    assert (upper == b[::2].sum(axis=0)).all()
    assert (lower == b[1::2].sum(axis=0)).all()


@pytest.mark.parametrize(
    ("between", "is_early"),
    [
        (f"{COMMIT} {WAIT} 0;", False),
        (f"{DENSE} {COMMIT} {COMMIT} {WAIT} 1;", False),
        (f"{COMMIT} mov.b32 %x, %d0; {WAIT} 0; mov.b32 %d0, %x;", False),
        (f"{WAIT} 0;", True),
        (f"{COMMIT} {WAIT} 1;", True),
        ("mov.b64 %x, {%d0, %a}; mov.b64 {%d0, _}, %x;", True),
    ],
)
def test_an_accumulator_can_only_be_moved_before_its_wait(between, is_early):
    warp = run(f"{DENSE} {between}", np.ones((16, 8)), a=ONES, d0=0, d1=0)
    if is_early:
        with pytest.raises(UndefinedError, match="%d0 is read before the wait"):
            warp.read("%d0")
    else:
        assert (
            warp.read("%d0").astype("<u4").view("<f2") == 16 << between.count("mma_async")
        ).all()
