"""The matrix instructions, on values whose results can be worked out by hand or by NumPy."""

import numpy as np
import pytest

from difftest.backends.nvptx.assembly import parse_body
from difftest.backends.nvptx.interpreter.lanes import LANES
from difftest.backends.nvptx.interpreter.warp import Warp
from difftest.backends.nvptx.targets import Arch
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.launch import Launch, Shape
from difftest.machine.memory import Memory
from difftest.machine.semantics import Machine, semantics
from difftest.model.catalog import families
from difftest.model.operands import Space
from difftest.model.sampling import covering

HALF_ONES, ONE, DOUBLE_ONE = 0x3C00_3C00, 0x3F80_0000, 0x3FF0 << 48


def vector(name, count):
    return "{" + ", ".join(f"%{name}{i}" for i in range(count)) + "}"


def execute(text, memory=None, sm=120, **registers):
    warp = Warp(Launch(Shape.of(1, 32), memory or Memory()), Arch(sm))
    for name, value in registers.items():
        warp.write(f"%{name}", np.broadcast_to(np.array(value, np.uint64), 32), 64)
    warp.run(parse_body(f"{{ {text}; }}"))
    return warp


def mma(form, counts, a, b, c, rest="", **registers):
    """Fill each of A, B and C with one value. Returns those of D's registers."""
    d, *inputs = counts
    lists = (f"{{{', '.join([f'%{m}'] * n)}}}" for m, n in zip("abc", inputs, strict=True))
    text = f"{form} {vector('d', d)}, {', '.join(lists)}{rest}"
    warp = execute(text, a=a, b=b, c=c, **registers)
    return {int(x) for i in range(d) for x in warp.read(f"%d{i}")}


def bits(value):
    return int(np.float32(value).view(np.uint32))


@pytest.mark.parametrize(
    ("form", "counts", "a", "b", "c", "d"),
    [
        ("m8n8k4.row.col.f32.f16.f16.f16", (8, 2, 2, 4), HALF_ONES, 0x4000_4200, 0, bits(10)),
        ("m16n8k8.row.col.f16.f16.f16.f16", (2, 2, 1, 2), HALF_ONES, HALF_ONES, 0, 0x4800_4800),
        ("m16n8k8.row.col.f32.bf16.bf16.f32", (4, 2, 1, 4), ONE, 0x4040_4000, ONE, bits(13)),
        ("m16n8k4.row.col.f32.tf32.tf32.f32", (4, 2, 1, 4), ONE + 0x1FFF, ONE, 0, bits(4)),
        # 0x40 is 2 in both types, and 0x38 is 1 in e4m3 but 0.5 in e5m2.
        ("m16n8k16.row.col.f32.e4m3.e5m2.f32", (4, 2, 1, 4), 0x38, 0x40, 0, bits(8)),
        ("m16n8k16.row.col.f32.e5m2.e4m3.f32", (4, 2, 1, 4), 0x38, 0x40, 0, bits(4)),
        (
            *("m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e3m2.f32", (4, 4, 2, 4)),
            *(0b11_0111_11, 0b11_101100, 0, bits(8 * 6 * -1)),
        ),
        ("m8n8k4.row.col.f64.f64.f64.f64", (2, 1, 1, 2), DOUBLE_ONE, 1, DOUBLE_ONE, DOUBLE_ONE),
        (
            *("m8n8k4.row.col.f64.f64.f64.f64.rp", (2, 1, 1, 2)),
            *(DOUBLE_ONE, 1, DOUBLE_ONE, DOUBLE_ONE + 4),
        ),
    ],
)
def test_dense_floats(form, counts, a, b, c, d):
    assert mma(f"mma.sync.aligned.{form}", counts, a, b, c) == {d}


SPARSE = "sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"


@pytest.mark.parametrize(("field", "d"), [(0b0100, 1 + 2 * 3), (0b1101, 3 + 2 * 27), (0b0011, 29)])
def test_metadata_picks_the_elements_of_b(field, d):
    """Each chunk of A stores 1 and 2, and each of B is 1, 3, 9, 27."""
    e = np.where(LANES % 4 >= 2, field * 0x1111_1111, 0)
    got = mma(f"mma.sp.{SPARSE}", (4, 2, 2, 4), 0x0201_0201, 0x1B09_0301, 0, ", %e, 1", e=e)
    assert got == {8 * d}


def test_what_a_sparse_a_omits_meets_no_nan():
    form = "mma.sp.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
    b = np.where(LANES % 2, bits(np.nan), ONE)
    assert mma(form, (4, 2, 2, 4), ONE, b, 0, ", 0x44444444, 3") == {bits(4)}


@pytest.mark.parametrize(
    ("form", "rest", "message"),
    [
        (f"mma.sp.{SPARSE}", ", 0x44445444, 0", "0b0101 is not valid"),
        (f"mma.sp::ordered_metadata.{SPARSE}", ", 0x44441444, 0", "0b0001 is not valid"),
        ("mma.sp.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", ", 0x44448444, 0", "0b1000"),
        (f"mma.sp.{SPARSE}", ", 0x44444444, 2", "no sparsity selector 2"),
        (f"mma.sp.{SPARSE}", ", 0x44444444, %c", "must be a constant"),
        (f"mma.sp.{SPARSE}", "", "takes 6 operands"),
        ("mma.sp.sync.aligned.m16n8k32.row.col.s32.s8.s4.s32", "", "cannot multiply"),
        ("mma.sp.sync.aligned.m16n8k32.row.col.s32.s8.s8", "", "lacks"),
    ],
)
def test_undefined_sparse_products(form, rest, message):
    with pytest.raises(UndefinedError, match=message):
        mma(form, (4, 2, 2, 4), 0, 0, 0, rest)


def test_an_unknown_modifier_is_not_ignored():
    with pytest.raises(UnsupportedError):
        mma(f"mma.sp.{SPARSE}.relu", (4, 2, 2, 4), 0, 0, 0, ", 0x44444444, 0")


def scaled(kind, rest, b=0x2222_2222):
    """e2m1 has a 1 as 0x2."""
    form = f"mma.sync.aligned.m16n8k64.row.col.block_scale.f32.e2m1.e2m1.f32.{kind}"
    return mma(form, (4, 4, 2, 4), 0x2222_2222, b, ONE, rest, lane=LANES % 2)


def test_scales_apply_to_their_blocks():
    assert scaled("kind::mxf4.ue8m0", ", 0x8180FFFF, {2, 1}, 0xFFFF7F82, {0, 3}") == {
        bits(1 + 32 * (2 * 8 + 4 * 1))
    }
    # Only the second and the fourth sixteen of B's rows are not zero.
    b = np.where(LANES % 4 >= 2, 0x2222_2222, 0)
    rest = ", 0x3C404448, {0, 0}, 0x38383838, {0, 0}"
    assert scaled("kind::mxf4nvf4.scale_vec::4X.ue4m3", rest, b) == {bits(1 + 16 * (3 + 1.5))}


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (", 0, {1, 0}, 0, {0, 0}", "no scales of A"),
        (", 0, {0, 2}, 0, {0, 0}", "no scales of A"),
        (", 0, {0, 0}, 0, {0, 4}", "no scales of B"),
        (", 0, {0, %lane}, 0, {0, 0}", "disagree"),
    ],
)
def test_undefined_scale_selectors(rest, message):
    with pytest.raises(UndefinedError, match=message):
        scaled("kind::mxf4.ue8m0", rest)


@pytest.mark.parametrize(
    ("shape", "sizes", "types", "dtypes", "counts"),
    [
        ("m16n16k16", (16, 16, 16), ("f16", "f32"), ("f2", "f4"), (8, 8, 8)),
        ("m8n32k16", (8, 32, 16), ("f16", "f16"), ("f2", "f2"), (8, 8, 4)),
        ("m32n8k16", (32, 8, 16), ("s8", "s32"), ("i1", "i4"), (4, 1, 8)),
        ("m16n16k8", (16, 16, 8), ("tf32", "f32"), ("f4", "f4"), (4, 4, 8)),
        ("m8n8k4", (8, 8, 4), ("f64", "f64"), ("f8", "f8"), (1, 1, 2)),
    ],
)
@pytest.mark.parametrize("layouts", ["row col row col", "col row col row", "row row col col"])
def test_wmma_from_load_to_store(shape, sizes, types, dtypes, counts, layouts):
    (m, n, k), (ab, cd), stride = sizes, types, 64
    layout = dict(zip("abcd", layouts.split(), strict=True))
    rng, memory = np.random.default_rng(0), Memory()
    areas = {x: rng.integers(-4, 5, (32, stride)).astype(dtypes[x in "cd"]) for x in "abcd"}
    pointers = {f"p{x}": memory.allocate(Space.GLOBAL, areas[x], 32) for x in "abcd"}
    a, b, c, d = (vector(x, count) for x, count in zip("abcd", (*counts, counts[2]), strict=True))
    spelled = f"{cd}.{cd}" if ab == "f16" else f"{cd}.{ab}.{ab}.{cd}"
    text = f"""
        wmma.load.a.sync.aligned.{layout["a"]}.{shape}.{ab} {a}, [%pa], {stride};
        wmma.load.b.sync.aligned.{layout["b"]}.{shape}.global.{ab} {b}, [%pb], {stride};
        wmma.load.c.sync.aligned.{layout["c"]}.{shape}.{cd} {c}, [%pc], {stride};
        wmma.mma.sync.aligned.{layout["a"]}.{layout["b"]}.{shape}.{spelled} {d}, {a}, {b}, {c};
        wmma.store.d.sync.aligned.{layout["d"]}.{shape}.{cd} [%pd], {d}, {stride}"""
    execute(text, memory, **pointers)

    view = {x: area if layout[x] == "row" else area.T for x, area in areas.items()}
    view["d"][:m, :n] = view["a"][:m, :k].astype(float) @ view["b"][:k, :n] + view["c"][:m, :n]
    got = memory.load(
        Space.GLOBAL, np.array([pointers["pd"]], np.uint64), areas["d"].nbytes, align=1
    )
    np.testing.assert_array_equal(got.view(dtypes[1]).ravel(), areas["d"].ravel())


@pytest.mark.parametrize(("c", "d"), [(0x7C00_FC00, {0x7BFF_FBFF}), (0x7E00_7E00, {0})])
def test_wmma_saturates_floats(c, d):
    form = "wmma.mma.sync.row.col.m16n16k16.f16.f16.satfinite"
    assert mma(form, (4, 8, 8, 4), 0, 0, c, sm=70) == d


@pytest.mark.parametrize(
    ("home", "operands", "message"),
    [
        (Space.SHARED, "[%p+16]", "misaligned"),
        (Space.SHARED, "[%p], 24", "misaligned"),
        (Space.SHARED, "[%p], 8", "less than the default"),
        (Space.SHARED, "[%p], 128", "out of bounds"),
        (Space.SHARED, "[%p], -16", "out of bounds"),
        (Space.SHARED, "[%p], %s", "disagree"),
        (Space.LOCAL, "[%p]", "cannot reach local"),
    ],
)
def test_undefined_wmma_loads(home, operands, message):
    memory = Memory()
    p = memory.allocate(Space.GENERIC, np.zeros(1024, np.uint8), 32, home=home)
    text = f"wmma.load.a.sync.aligned.row.m16n16k16.f16 {vector('r', 8)}, {operands}"
    with pytest.raises(UndefinedError, match=message):
        execute(text, memory, p=p, s=16 + 16 * (LANES % 2))


def test_only_turing_wants_addresses_from_idle_lanes():
    memory = Memory()
    start = memory.allocate(Space.SHARED, np.zeros(128, np.uint8))
    text = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r}, [%p]"
    execute(text, memory, sm=80, p=start + 16 * LANES)
    with pytest.raises(UndefinedError, match="out of bounds"):
        execute(text, memory, sm=75, p=start + 16 * LANES)


@pytest.mark.parametrize(
    ("home", "step", "message"), [(Space.GLOBAL, 16, "global"), (Space.SHARED, 0, "one address")]
)
def test_undefined_stmatrix(home, step, message):
    memory = Memory()
    start = memory.allocate(Space.GENERIC, np.zeros(128, np.uint8), home=home)
    text = "stmatrix.sync.aligned.m8n8.x1.b16 [%p], {%laneid}"
    with pytest.raises(UndefinedError, match=message):
        execute(text, memory, p=start + step * LANES)


def test_movmatrix():
    """The element at row r and column c is 0xrc, and lane 6 has columns 4 and 5 of row 1."""
    left = 16 * (LANES // 4) + 2 * (LANES % 4)
    warp = execute("movmatrix.sync.aligned.m8n8.trans.b16 %d, %a", a=left | left + 1 << 16)
    assert warp.read("%d")[6] == 0x0051_0041


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [n for n, f in families().items() if "matrix" in f.groups])
def test_free_inputs_may_hold_any_bits(name):
    rng = np.random.default_rng(0)
    for op in covering(families()[name].ops, lambda op: vars(op).items()):
        meaning, memory, signature = semantics(op), Memory(), op.signature()
        values = meaning.draw(rng, Machine(Arch(120), memory), True)
        assert {*values} == {register.name for register in signature.inputs}
        for register in signature.inputs:
            if register.name in meaning.free:
                values[register.name] = rng.integers(0, 2**register.type.bits, 32, np.uint64)
        results = meaning.apply(values, Machine(Arch(120), memory))
        assert {*results} == {register.name for register in signature.results}
