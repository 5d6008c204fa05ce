"""What Triton's kernels leave out of tcgen05, against the ISA, CUTLASS's traits and NumPy."""

import numpy as np
import pytest
from kernels.sources import kernel
from planting import edited

from difftest import Case, DifftestError, execute, launch, verify
from difftest.backends.nvptx.assembly import parse_body
from difftest.backends.nvptx.interpreter.lanes import LANES, uniform
from difftest.backends.nvptx.interpreter.warp import Warp
from difftest.backends.nvptx.targets import Arch
from difftest.backends.nvptx.tensor_cores import tensor_memory
from difftest.engine.pipeline import Pipeline
from difftest.machine.errors import UndefinedError
from difftest.machine.launch import Launch, Shape
from difftest.machine.memory import Memory
from difftest.model.operands import Space
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint
from difftest.toolchain.discovery import find_toolchain

ALL_LANES = np.arange(128) << 16
NOISE = np.random.default_rng(0).integers(2**32, size=(128, 512))


def small(*shape, least=-3):
    return np.random.default_rng(shape).integers(least, 4, shape)


class Block:
    """One warp, and all of tensor memory."""

    def __init__(self, words=NOISE):
        self.memory = Memory()
        tensor_memory.allocate(self.memory, 512)
        tensor_memory.write(self.memory, ALL_LANES, words)

    def describe(self, rows):
        """The descriptor of a K-major matrix without swizzling."""
        chunks = np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1, 16)
        start = self.memory.allocate(Space.SHARED, chunks.swapaxes(0, 1), 128)
        return start >> 4 | len(rows) << 16 | 8 << 32 | 1 << 46

    def run(self, text, **registers):
        """Only lane 0 has `%one` set. Returns the tensor memory."""
        self.warp = Warp(Launch(Shape.of(1, 32), self.memory), Arch(100))
        self.warp.registers = {f"%{name}": uniform(x) for name, x in registers.items()}
        self.warp.registers |= {"%one": (LANES == 0).astype(np.uint64), "%t": uniform(0)}
        self.warp.run(parse_body(f"{{{text};}}"))
        return tensor_memory.read(self.memory, ALL_LANES, 512)

    def multiply(self, form, a, b, bits=0, *, before="", after="0", **registers):
        """On bytes, unless `a` has another type. B is given by its columns."""
        type = {"i": 0b0100_1010_0000, "f": 0b1_0000}[a.dtype.kind]
        shape = len(a) // 16 << 24 | registers.pop("n", len(b)) // 8 << 17
        kind = {1: "i8", 2: "f16"}[a.itemsize]
        text = f"@%one tcgen05.{form}.cta_group::1.kind::{kind} [%t], %a, %b, {before} %i, {after}"
        descriptors = {"a": self.describe(a), "b": self.describe(b), "i": type | shape | bits}
        return self.run(text, **descriptors, **registers).astype(np.uint32).view(f"{a.dtype.kind}4")


def bytes_of(*shape):
    return small(*shape).astype(np.int8)


@pytest.mark.parametrize(
    ("op", "m", "n", "k"),
    [
        ("mma:kind=f16", 64, 8, 16),
        ("mma:kind=tf32,a=tensor", 64, 8, 8),
        ("mma:kind=f8f6f4,a=tensor,ashift", 128, 8, 32),
        ("mma:kind=i8", 64, 8, 32),
        ("mma-ws:kind=f16,a=tensor", 32, 64, 16),
    ],
)
def test_a_product(op, m, n, k):
    a, b, c = small(m, k), small(k, n), small(m, n, least=-9)
    assert (execute(f"tcgen05-{op}", a=a, b=b, c=c).results["d"] == a @ b + c).all()


def test_the_accumulator_is_scaled_or_left_out():
    op, inputs = "tcgen05-mma:kind=f16,scale=15", {"a": 1, "b": 2, "c": 3 * 2**15}
    assert (execute(op, **inputs).results["d"] == 35).all()
    assert (execute(op, enable=0, **inputs).results["d"] == 32).all()


def test_the_peer_of_a_case_has_the_same_half_of_b():
    a, half = small(64, 16), small(16, 8)
    d = execute("tcgen05-mma:kind=f16,group=2", a=a, b=half, c=0).results["d"]
    assert (d == a @ np.hstack([half, half])).all()


@pytest.mark.parametrize("m", [32, 64, 128])
def test_weight_stationary_products_cut_d_into_parts(m):
    a, b = bytes_of(m, 32), bytes_of(64, 32)
    parts = np.vstack(np.hsplit(a.astype(int) @ b.T, 128 // m))
    assert (Block().multiply("mma.ws", a, b)[:, : m // 2] == parts).all()


def test_disabled_lanes_keep_their_words():
    a, b = bytes_of(64, 32), bytes_of(8, 32)
    found = Block().multiply("mma", a, b, after="{1, 0, 0xfff0, 0}, 0")
    expected, rows = NOISE.astype(np.int32), np.setdiff1d(range(1, 64), range(36, 48))
    expected[rows // 16 * 32 + rows % 16, :8] = (a.astype(int) @ b.T)[rows]
    assert (found == expected).all()


@pytest.mark.parametrize(
    ("m", "fields", "masks"),
    [
        # The examples of "Zero-Column Mask Descriptor", from the lowest bit.
        (128, 4 << 40 | 3 << 48, ["0"]),
        (128, 1 << 39 | 2 << 40 | 3 << 48, ["0000111"]),
        (64, 1 << 32 | 1 << 39 | 2 << 40 | 3 << 48, ["1110000", "0000111"]),
        (
            32,
            0x0102_0100 | 3 << 32 | 1 << 39 | 2 << 40 | 3 << 48 | 2 << 56,
            ["1110000", "1100001", "0011100", "0001110"],
        ),
    ],
)
def test_zero_column_masks(m, fields, masks):
    a, b = bytes_of(m, 32), bytes_of(72, 32)
    is_used = np.concatenate([np.resize([x == "0" for x in mask], m // 2) for mask in masks])
    d = (a.astype(int) @ b[fields >> 56 :][:64].T) * is_used
    found = Block().multiply("mma.ws", a, b, after="0, %z", n=64, z=fields)
    assert (found[:, : m // 2] == np.vstack(np.hsplit(d, len(masks)))).all()


@pytest.mark.parametrize(("type", "k", "selector"), [(np.int8, 64, 0), (np.float16, 32, 1)])
def test_sparse_metadata(type, k, selector):
    rng = np.random.default_rng(0)
    kept = np.sort(rng.random((128, k // 4, 4)).argsort()[..., :2])
    stored, b, dense = small(128, k // 2), small(8, k), np.zeros((128, k // 4, 4))
    np.put_along_axis(dense, kept, stored.reshape(kept.shape), axis=2)
    words = np.zeros((128, 512), np.int64)
    for row, chunk in np.ndindex(128, k // 4):
        lane, bit = row, 4 * chunk
        if k == 32:  # CUTLASS has ((8,2,8),(16,2)):((1,2048,16),(128,8)), with 128 lanes to a bit.
            place = np.dot([row % 8, row // 8 % 2, row // 16], [1, 2048, 16])
            bit, lane = divmod(place + np.dot([bit % 16, bit // 16], [128, 8]), 128)
        words[lane, 100 + selector + bit // 32] |= np.dot(kept[row, chunk], [1, 4]) << bit % 32
    found = Block(words).multiply(
        "mma.sp", stored.astype(type), b.astype(type), 4 | selector, before="[%t+100],"
    )
    assert (found[:, :8] == dense.reshape(128, k) @ b.T).all()


@pytest.mark.parametrize(
    ("shape", "quarters"),
    [
        ("128x128b", [0, 1, 2, 3]),
        ("64x128b.warpx2::02_13", [0, 1, 0, 1]),
        ("64x128b.warpx2::01_23", [0, 0, 1, 1]),
        ("32x128b.warpx4", [0, 0, 0, 0]),
    ],
)
def test_a_copy_is_multicast(shape, quarters):
    block, source = Block(), np.arange(512, dtype="<u4").reshape(128, 4)
    found = block.run(f"tcgen05.cp.cta_group::1.{shape} [%t+8], %s", s=block.describe(source))
    assert (found[:, 8:12].reshape(4, 32, 4) == source.reshape(4, 32, 4)[quarters]).all()


@pytest.mark.parametrize(
    ("format", "word"), [("b4x16_p64", 0x100C_0804), ("b6x16_p32", 0x3F34_0C21)]
)
def test_a_copy_decompresses(format, word):
    block, source = Block(), np.full((128, 4), 0xFF_4321, "<u4")
    text = f"tcgen05.cp.cta_group::1.128x128b.b8x16.{format} [%t], %s"
    assert (block.run(text, s=block.describe(source))[:, 0] == word).all()


def test_a_shift_moves_31_rows_of_one_warp():
    expected = NOISE.copy()
    expected[32:63, 4:12] = NOISE[33:64, 4:12]
    assert (
        Block().run("@%one tcgen05.shift.cta_group::1.down [%x]", x=0x20_0004) == expected
    ).all()


@pytest.mark.parametrize(
    ("options", "row", "reduced"),
    [
        ("reduce=max,type=f32", [-3, np.nan, 2, 1], 0x4000_0000),
        ("reduce=max,type=f32,abs", [-4, np.nan, 2, 1], 0x4080_0000),
        ("reduce=min,type=f32,nan", [-3, np.nan, 2, 1], 0x7FFF_FFFF),
        ("reduce=min,type=f32", [0.0, -0.0, 2, 1], 0x8000_0000),
        ("reduce=min,type=s32", [5, -7, -1, 0], 2**32 - 7),
        ("reduce=max,type=u32", [5, 2**32 - 7, 1, 0], 2**32 - 7),
    ],
)
def test_a_reducing_load(options, row, reduced):
    op = f"tcgen05-ld-red:shape=32x32b,num=4,{options}"
    assert (execute(op, tensor=np.tile(row, (32, 1))).results["reduced"] == reduced).all()


ALLOC = "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s],"
FREE = "tcgen05.dealloc.cta_group::1.sync.aligned.b32"
LOAD = "tcgen05.ld.sync.aligned.32x32b.x2.b32 {%r0, %r1},"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{LOAD} [%t+0x200000]", "warp 0 can reach lanes 0 to 31 of tensor memory, not 32"),
        (f"{LOAD} [%t+511]", "column 512 of tensor memory is not allocated"),
        (f"{FREE} 32, 32; {LOAD} [%t+31]", "column 32 of tensor memory is not allocated"),
        (f"{FREE} 0, 48", "48 columns are not a power of two"),
        (f"{FREE} 0, 512; {ALLOC} 32; {ALLOC} 64", "64 columns follows one of 32"),
        (f"tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned; {ALLOC} 32", "relinquish"),
        ("tcgen05.shift.cta_group::2.down [%t]", "needs a peer CTA"),
        ("tcgen05.shift.cta_group::1.down [%t+0x10000]", "multiple of 32"),
        ("tcgen05.cp.cta_group::1.128x128b [%t], %s", "not a shared memory descriptor"),
    ],
)
def test_undefined_behaviour(text, message):
    block = Block()
    with pytest.raises(UndefinedError, match=message):
        block.run(text, s=block.memory.allocate(Space.SHARED, np.zeros(4, np.uint8)))


@pytest.mark.parametrize(
    ("bits", "message"),
    [(1 << 2, "sparse"), (1 << 6, "reserved"), (2 << 7, "a type"), (1 << 24, "M = 80 and N = 8")],
)
def test_a_wrong_instruction_descriptor(bits, message):
    with pytest.raises(DifftestError, match=f"instruction descriptor .*{message}"):
        execute("tcgen05-mma:kind=f16", idesc=0x402_0010 | bits)


FAULTS = [
    ("mma:kind=f16", r"(%rd\d+), (%rd\d+)", r"\2, \1"),
    ("mma:kind=f16", r"kind::f16", "kind::f8f6f4"),
    ("mma:kind=tf32", r", %p\d+;", ", 1;"),
    ("mma:kind=tf32", r", %p\d+;", ", 0;"),
    ("mma:kind=i8,group=2", "group::2", "group::1"),
    ("mma:kind=i8", "group::1", "group::2"),
    ("mma:kind=f16,scale=15", ", 15;", ", 14;"),
    ("mma:kind=f16,a=tensor,ashift", r"\.ashift", ""),
    ("mma:kind=f16,masked", r"\{(%r\d+), (%r\d+)", r"{\2, \1"),
    ("mma:kind=f8f6f4,sparse,a=tensor", r"(\[%r\d+\])(, %rd\d+, )(\[%r\d+\])", r"\3\2\1"),
    ("mma-block-scale:kind=mxf8f6f4", r"(\[%r\d+\]), (\[%r\d+\]), %p", r"\2, \1, %p"),
    ("mma-block-scale:kind=mxf4nvf4,size=block32", r"\.block32", ".block16"),
    ("mma-ws:kind=f16,masked", r", %rd\d+;", ";"),
    ("ld:shape=16x128b,num=2", r"16x128b\.x2", "16x256b.x1"),
    ("ld:shape=16x32bx2,num=2,split=16", ", 16;", ", 8;"),
    ("st:shape=32x32b,num=2,packed", r"\.unpack::16b", ""),
    ("cp:shape=64x128b,multicast=warpx2_02_13", "::02_13", "::01_23"),
    ("cp:shape=4x256b,source=b4x16_p64", r"\.b4x16_p64", ".b6x16_p32"),
    ("shift", r"(down\s+\[%r\d+)", r"\1+1"),
    ("alloc", r"(\[%rd\d+\]), %r\d+", r"\1, 96"),
    ("commit", r"tcgen05\.commit.*", ""),
    ("wait:on=ld", "::ld", "::st"),
    ("fence:side=before", "::before", "::after"),
]


@pytest.fixture(scope="module")
def compiled(llvm22):
    cases = [Case.parse(f"tcgen05-{op}@sm_100a+ptx88") for op, *_ in FAULTS]
    return Pipeline(find_toolchain(llvm22)).compile(cases)


@pytest.mark.parametrize("number", range(len(FAULTS)), ids=[op for op, *_ in FAULTS])
def test_execution_catches_a_planted_fault(number, compiled):
    (_, old, new), sound = FAULTS[number], compiled[number]
    assert Oracle.EXECUTE.judge(sound) is True
    assert isinstance(Oracle.EXECUTE.judge(edited(sound, old, new)), Complaint)


THROUGH_TENSOR_MEMORY = """
    %warp = lshr i32 %t, 5
    %is.first = icmp eq i32 %warp, 0
    br i1 %is.first, label %allocate, label %move
allocate:
    call void @llvm.nvvm.tcgen05.alloc.shared.cg1(ptr addrspace(3) @shared, i32 32)
    br label %move
move:
    $barrier
    %column = load i32, ptr addrspace(3) @shared
    %lane = shl i32 $quarter, 21
    %sum = add i32 %column, %lane
    %p = inttoptr i32 %sum to ptr addrspace(6)
    %x = load i32, ptr addrspace(1) %own
    call void @llvm.nvvm.tcgen05.st.16x32bx2.x1(ptr addrspace(6) %p, i64 3, i32 %x, i1 0)
    call void @llvm.nvvm.tcgen05.wait.st()
    %q = getelementptr i8, ptr addrspace(6) %p, i32 3
    %y = call i32 @llvm.nvvm.tcgen05.ld.16x32bx2.x1(ptr addrspace(6) %q, i64 0, i1 0)
    call void @llvm.nvvm.tcgen05.wait.ld()
    store i32 %y, ptr addrspace(1) %own"""


def test_intrinsics_in_a_launch(llvm22):
    data = np.arange(128, dtype=np.int32).reshape(4, 2, 16)
    options = {"args": [data], "block": 128, "target": "sm_100a", "llvm": llvm22}
    own, first = (kernel(THROUGH_TENSOR_MEMORY, quarter=x) for x in ("%warp", "0"))
    assert (launch(own, **options).arrays[0] == data[:, 1:]).all()
    assert [verify(ir, **options)[0].result for ir in (own, first)] == ["passed", "undecided"]
