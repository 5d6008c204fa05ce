"""`difftest.execute`, against plain NumPy on integers so small that nothing is rounded."""

import re

import numpy as np
import pytest

from difftest import Case, DifftestError, Target, execute
from difftest.model.catalog import families

F16 = "mma:shape=m16n8k16,a=f16,b=f16,c=f32,d=f32"
SPARSE = "mma-sp:shape=m16n8k16,a=f16,b=f16,c=f32,d=f32"
LDMATRIX = "ldmatrix:shape=m8n8,num=2,type=b16"


def small(*shape, low=-2):
    return np.random.default_rng(shape).integers(low, 3, shape)


def some_ops(*names):
    """A few of each family, from its first to its last."""
    ops = [families()[name].ops for name in names]
    chosen = [each[i] for each in ops for i in np.linspace(0, len(each) - 1, 7, dtype=int)]
    return pytest.mark.parametrize("op", dict.fromkeys(chosen), ids=str)


@some_ops("mma", "wmma-mma", "mma-sp", "mma-block-scale", "mma-sp-block-scale")
def test_products(op):
    drawn = execute(op).inputs
    a, b, c = (small(*drawn[name].shape, low=0) for name in "abc")
    if op.a == "b1":
        a, b = a % 2, b % 2
    if "a_stored" in drawn:
        a *= execute(op, seed=2).inputs["a"] != 0
    scales = {name: 2 ** small(*x.shape, low=0) for name, x in drawn.items() if "scale" in name}
    x, y = a, b
    if scales:
        span = len(b) // len(scales["scale_b"])
        x, y = a * scales["scale_a"].repeat(span, 1), b * scales["scale_b"].repeat(span, 0)
    product = x @ (1 - y) + (1 - x) @ y if getattr(op, "bitop", None) == "xor" else x @ y

    inputs, results = execute(op, a=a, b=b, c=c, **scales)
    assert np.array_equal(results["d"], product + c)
    assert np.array_equal(inputs["a"], a)


@some_ops("mma", "wmma-mma")
def test_a_batch_is_its_products_one_by_one(op):
    runs = [execute(op, seed=seed) for seed in (0, 1)]
    stacks = {name: np.stack([run.inputs[name] for run in runs]) for name in "abc"}
    np.testing.assert_array_equal(
        execute(op, **stacks).results["d"], [run.results["d"] for run in runs]
    )


def test_leading_axes_broadcast():
    a, b = small(70, 1, 16, 16), small(3, 16, 8)
    inputs, results = execute(F16, a=a, b=b, c=1)
    assert np.array_equal(results["d"], a @ b + 1)
    assert inputs["c"].shape == (16, 8)
    assert execute(F16, a=a[:0]).results["d"].shape == (0, 1, 16, 8)


def test_the_target_decides_the_last_bit():
    """Ampere keeps 24 bits after the point of each addend, and Hopper 25."""
    a, b = np.zeros((16, 16)), np.zeros((16, 8))
    a[0, :4], b[:4, 0] = 2.0**-12, 2.0**-13
    assert execute(F16, target="sm_80", a=a, b=b, c=1).results["d"][0, 0] == 1
    hopper = execute(Case.parse(f"{F16}@sm_80"), target=Target.parse("sm_90"), a=a, b=b, c=1)
    assert hopper.results["d"][0, 0] == 1 + 2.0**-23


def test_the_seed_draws_what_is_not_given():
    first, again, other = (execute(F16, seed=seed, a=1).inputs for seed in (2, 2, 4))
    assert np.array_equal(first["b"], again["b"])
    assert np.array_equal(first["b"], execute(f"{F16}/seed=2").inputs["b"])
    assert not np.array_equal(first["b"], other["b"])


@some_ops("ldmatrix", "stmatrix", "wmma-load", "wmma-store")
def test_loads_and_stores(op):
    source, result = ("r", "matrix") if "r" in execute(op).inputs else ("matrix", "r")
    given = small(*execute(op).inputs[source].shape, low=0) % (2 if op.type == "b1" else 3)
    expected = given.mT if getattr(op, "trans", False) else given
    assert np.array_equal(execute(op, **{source: given}).results[result], expected)


def test_movmatrix():
    a = np.arange(64).reshape(8, 8)
    assert np.array_equal(execute("movmatrix", a=a).results["d"], a.T)


@some_ops("tma-load", "tma-store")
@pytest.mark.parametrize("seed", [0, 1])
def test_a_box_is_its_part_of_the_tensor(op, seed):
    inputs, results = execute(op, seed=seed)
    tensor, box = ((inputs | results)[name] for name in ("tensor", "box"))
    np.testing.assert_array_equal(tensor.compressed(), box[~tensor.mask])
    assert tensor.count()
    assert inputs["tensor_map"]["rank"] == op.dim


def test_a_coordinate_moves_the_box_off_the_tensor():
    assert execute("tma-load:dim=2", x1=-5000).inputs["tensor"].mask.all()


def test_tensormap_replace():
    results = execute("tensormap:field=box_dim,ord=0", new=48).results
    assert results["tensor_map"]["box_dim"][0] == 48


def test_registers_by_lane_and_changed_memory():
    inputs, results = execute("access:access=store,space=global", b=np.arange(32))
    stored = {
        change.address + i: byte
        for change in results["memory"]
        for i, byte in enumerate(change.after)
    }
    words = {
        int(p) + i: byte
        for lane, p in enumerate(inputs["p"])
        for i, byte in enumerate(lane.to_bytes(4, "little"))
    }
    assert stored.items() <= words.items()
    assert len(stored) > 120  # A byte may have had its value already.


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (F16, {"b": small(8, 16)}, "b must have the shape (16, 8) (got (8, 16))"),
        (F16, {"bb": 0}, "unknown input of mma 'bb'; the nearest is b"),
        (F16, {"a": 0.1}, "a[0, 0] is 0.1, which f16 cannot hold"),
        (F16, {"a": 65536}, "which f16 cannot hold"),
        (F16, {"a": "1"}, "a must be an array of real numbers"),
        (F16, {"a": 1j}, "a must be an array of real numbers"),
        (F16, {"a": small(2, 16, 16), "b": small(3, 16, 8)}, "a has (2,), b has (3,)"),
        (F16, {"target": "sm_75"}, "is illegal: "),
        (F16, {"seed": -1}, "seed must be a whole number"),
        ("mma:shape=m8n8k16,a=s8,b=u8,c=s32,d=s32", {"b": -1}, "which u8 cannot hold"),
        ("mma:shape=m8n8k16,a=s8,b=u8,c=s32,d=s32", {"a": np.nan}, "which s8 cannot hold"),
        ("mma:shape=m8n8k4,a=f64,b=f64,c=f64,d=f64", {"a": 2**53 + 1}, "which f64 cannot hold"),
        (SPARSE, {"a": 1}, "a[0, 0:4] is not sparse"),
        (SPARSE, {"a_stored": 1}, "a_stored cannot be given"),
        (SPARSE, {"b": small(2, 16, 8)}, "mma-sp takes no batches"),
        (LDMATRIX, {"p": 0}, "has undefined behaviour"),
        (LDMATRIX, {"p": [0, 16]}, "one for each of 32 lanes"),
        ("tensormap:field=rank", {"new": 2**32}, "new must hold integers of 32 bits"),
        ("movmatrix~movmatrix", {}, "one op without a context"),
        ("gfx-priority:level=0", {}, "no reference result"),
    ],
)
def test_bad_arguments(op, arguments, message):
    with pytest.raises(DifftestError, match=re.escape(message)):
        execute(op, **arguments)


@pytest.mark.parametrize("target", ["gfx90a", "gfx1100+wave64", "gfx1200"])
def test_a_dot_product_of_amdgpu(target):
    run = execute("dot:form=dot2_f32_f16", target=target, a=1.5, b=-2, c=11)
    assert run.results["d"].ravel().tolist() == [5] * len(run.inputs["a"])


def test_a_matrix_product_of_amdgpu():
    a, b = np.arange(256).reshape(16, 16) % 5, np.arange(256).reshape(16, 16) % 3
    run = execute("mfma:form=f32_16x16x16f16", a=a, b=b, c=1)
    assert (run.results["d"] == a @ b + 1).all()
