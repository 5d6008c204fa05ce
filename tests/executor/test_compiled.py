"""The interpreter on what llc and opt make of small functions, against Python's arithmetic."""

import struct
from pathlib import Path

import numpy as np
import pytest
from support import llvm_tool, need, run

from difftest.backends.nvptx.assembly import split_module
from difftest.backends.nvptx.harness import call
from difftest.backends.nvptx.interpreter.lanes import LANES, uniform
from difftest.backends.nvptx.interpreter.warp import DivergenceError
from difftest.backends.nvptx.targets import Arch
from difftest.machine.memory import Memory
from difftest.model.code import Module
from difftest.model.operands import Space

ARCH = Arch(90)
LDMATRIX = "call i32 @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x1.b16.p3(ptr addrspace(3) %row)"
VARIABLES = """
@table = addrspace(4) constant [4 x i16] [i16 3, i16 -5, i16 700, i16 0]
@scale = addrspace(1) global i32 -9
@tile = internal addrspace(3) global [32 x i64] undef, align 16
"""


def signed(x, bits=64):
    return (x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def integer_cases(n):
    """Each computes %r from %x and %y, which have n bits."""
    t, wide = f"i{n}", f"i{2 * n}"

    def intrinsic(name, *arguments):
        return f"%r = call {t} @llvm.{name}.{t}({', '.join(f'{t} {x}' for x in arguments)})"

    amount = f"%n = and {t} %y, {n - 1}\n"
    yield (
        "poly",
        f"%m = mul {t} %x, %y\n%s = sub {t} %m, %y\n%r = xor {t} %s, -1",
        lambda x, y: ~(x * y - y),
    )
    yield "shl", f"{amount}%r = shl {t} %x, %n", lambda x, y: x << y % n
    yield "ashr", f"{amount}%r = ashr {t} %x, %n", lambda x, y: signed(x, n) >> y % n
    yield "field", f"%s = lshr {t} %x, 3\n%r = and {t} %s, 15", lambda x, y: x >> 3 & 15
    yield "sfield", f"%s = shl {t} %x, 2\n%r = ashr {t} %s, 5", lambda x, y: signed(x << 2, n) >> 5
    yield "urem", f"%r = urem {t} %x, 7", lambda x, y: x % 7
    yield "sdiv", f"%r = sdiv {t} %x, 5", lambda x, y: abs(signed(x, n)) // 5 * (-1) ** (x >> n - 1)
    yield "smin", intrinsic("smin", "%x", "%y"), lambda x, y: min(signed(x, n), signed(y, n))
    yield "umax", intrinsic("umax", "%x", "%y"), max
    yield "abs", f"%r = call {t} @llvm.abs.{t}({t} %x, i1 0)", lambda x, y: abs(signed(x, n))
    yield "fshl", intrinsic("fshl", "%x", "%y", "%y"), lambda x, y: (x << n | y) << y % n >> n
    yield (
        "mulhi",
        f"%u = sext {t} %x to {wide}\n%v = sext {t} %y to {wide}\n%m = mul {wide} %u, %v\n"
        f"%h = lshr {wide} %m, {n}\n%r = trunc {wide} %h to {t}",
        lambda x, y: signed(x, n) * signed(y, n) >> n,
    )
    yield (
        "select",
        f"%p = icmp slt {t} %x, %y\n%q = icmp ult {t} %x, %y\n%e = xor i1 %p, %q\n"
        f"%r = select i1 %e, {t} %x, {t} 5",
        lambda x, y: x if (signed(x, n) < signed(y, n)) != (x < y) else 5,
    )
    if n > 8:
        yield (
            "bswap",
            intrinsic("bswap", "%x"),
            lambda x, y: int.from_bytes(x.to_bytes(n // 8)[::-1]),
        )


def float_case(type, n, code):
    """|x| + -y, on numbers whose exponents are cut short of NaN's."""
    width = 8 * struct.calcsize(code)
    mask = sum(2**width - 1 - 2 ** (width - 2) << shift for shift in range(0, n, width))
    layout, name = f"<{n // width}{code}", {"e": "v2f16", "f": "f32", "d": "f64"}[code]

    def expected(x, y):
        a, b = (struct.unpack(layout, (z & mask).to_bytes(n // 8, "little")) for z in (x, y))
        sums = (abs(p) - q for p, q in zip(a, b, strict=True))
        return int.from_bytes(struct.pack(layout, *sums), "little")

    body = f"""
        %xm = and i{n} %x, {signed(mask, n)}
        %ym = and i{n} %y, {signed(mask, n)}
        %f = bitcast i{n} %xm to {type}
        %g = bitcast i{n} %ym to {type}
        %abs = call {type} @llvm.fabs.{name}({type} %f)
        %neg = fneg {type} %g
        %sum = fadd {type} %abs, %neg
        %r = bitcast {type} %sum to i{n}"""
    return name, (n, body, lambda x, y, lane: expected(x, y))


def collatz(x, y, lane):
    n, steps = lane % 8 + 1, 0
    while n != 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


# The width of %x, %y and %r; the IR; and %r as a function of %x, %y and %lane.
CASES = {
    **{
        f"{name}{n}": (n, body, lambda x, y, lane, f=f: f(x, y))
        for n in (8, 16, 32, 64)
        for name, body, f in integer_cases(n)
    },
    **dict(
        [
            float_case("float", 32, "f"),
            float_case("double", 64, "d"),
            float_case("<2 x half>", 32, "e"),
        ]
    ),
    "shuffle": (
        32,
        """
        %u = bitcast i32 %x to <4 x i8>
        %v = bitcast i32 %y to <4 x i8>
        %s = shufflevector <4 x i8> %u, <4 x i8> %v, <4 x i32> <i32 6, i32 0, i32 poison, i32 3>
        %w = insertelement <4 x i8> %s, i8 9, i32 2
        %r = bitcast <4 x i8> %w to i32""",
        lambda x, y, lane: y >> 16 & 0xFF | (x & 0xFF) << 8 | 9 << 16 | x & 0xFF << 24,
    ),
    "collatz": (
        32,
        """
        %low = and i32 %lane, 7
        %start = add i32 %low, 1
        br label %test
      test:
        %n = phi i32 [%start, %entry], [%half, %even], [%up, %odd]
        %r = phi i32 [0, %entry], [%next, %even], [%next, %odd]
        %next = add i32 %r, 1
        %end = icmp eq i32 %n, 1
        br i1 %end, label %done, label %step
      step:
        %bit = trunc i32 %n to i1
        br i1 %bit, label %odd, label %even
      even:
        %half = lshr i32 %n, 1
        br label %test
      odd:
        %thrice = mul i32 %n, 3
        %up = add i32 %thrice, 1
        br label %test
      done:""",
        collatz,
    ),
    "cases": (
        32,
        "switch i32 %lane, label %done ["
        + " ".join(f"i32 {i}, label %c{i}" for i in range(6))
        + "]\n"
        + "".join(
            f"c{i}:\n%v{i} = load volatile i32, ptr %io\n"
            f"%s{i} = shl i32 %v{i}, {i}\nbr label %done\n"
            for i in range(6)
        )
        + "done:\n%r = phi i32 [%y, %entry]"
        + "".join(f", [%s{i}, %c{i}]" for i in range(6)),
        lambda x, y, lane: x << lane if lane < 6 else y,
    ),
    "undefined_phi": (
        32,
        """
        %low = icmp ult i32 %lane, 9
        br i1 %low, label %arm, label %join
      arm:
        %v = load volatile i32, ptr %io
        br label %join
      join:
        %some = phi i32 [%v, %arm], [undef, %entry]
        %again = load volatile i32, ptr %io
        %sum = add i32 %some, %again
        %r = select i1 %low, i32 %sum, i32 %y""",
        lambda x, y, lane: 2 * x if lane < 9 else y,
    ),
    "depot": (
        32,
        """
        %array = alloca [2 x i32], align 8
        %second = getelementptr i32, ptr %array, i32 1
        store volatile i32 %x, ptr %array
        store volatile i32 %y, ptr %second
        %i = and i32 %lane, 1
        %chosen = getelementptr i32, ptr %array, i32 %i
        %r = load volatile i32, ptr %chosen""",
        lambda x, y, lane: y if lane % 2 else x,
    ),
    "variables": (
        64,
        """
        %mine = getelementptr i64, ptr addrspacecast (ptr addrspace(3) @tile to ptr), i32 %lane
        %wide = zext i32 %lane to i64
        store i64 %wide, ptr %mine
        call void @llvm.nvvm.membar.cta()
        call void @llvm.nvvm.bar.warp.sync(i32 -1)
        %mirror = sub i32 31, %lane
        %theirs = getelementptr i64, ptr addrspace(3) @tile, i32 %mirror
        %old = atomicrmw add ptr addrspace(3) %theirs, i64 1 monotonic
        %i = and i32 %lane, 3
        %entry.at = getelementptr i16, ptr addrspace(4) @table, i32 %i
        %e = load i16, ptr addrspace(4) %entry.at
        %s = load i32, ptr addrspace(1) @scale
        %e64 = sext i16 %e to i64
        %s64 = sext i32 %s to i64
        %m = mul i64 %e64, %s64
        %r = add i64 %m, %old""",
        lambda x, y, lane: [3, -5, 700, 0][lane % 4] * -9 + 31 - lane,
    ),
    "nand": (
        8,
        "%old = atomicrmw nand ptr %io, i8 %y monotonic\n%r = load volatile i8, ptr %io",
        lambda x, y, lane: ~(x & y),
    ),
}

# Both branches test the lane alike, which invites jump threading to copy what lies between them.
BETWEEN_BRANCHES = f"""
declare i32 @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x1.b16.p3(ptr addrspace(3))
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define void @f(ptr addrspace(3) %row, ptr addrspace(1) %log) convergent {{
  %id = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %few = icmp ugt i32 %id, 28
  br i1 %few, label %open, label %middle, !prof !{{!"branch_weights", i32 1, i32 9999}}
open:
  store volatile i8 40, ptr addrspace(1) %log
  br label %middle
middle:
  %fragment = {LDMATRIX}
  store volatile i32 %fragment, ptr addrspace(1) %log
  br i1 %few, label %close, label %end
close:
  store volatile i8 41, ptr addrspace(1) %log
  br label %end
end:
  ret void
}}
"""


def function(name, bits, body, convention):
    return f"""
      define {convention} void @{name}(ptr %base) {{
      entry:
        %lane = call i32 @llvm.nvvm.read.ptx.sreg.{"tid.x" if convention else "laneid"}()
        %io = getelementptr [3 x i64], ptr %base, i32 %lane
        %y.at = getelementptr i64, ptr %io, i32 1
        %r.at = getelementptr i64, ptr %io, i32 2
        %x = load i{bits}, ptr %io, align 8
        %y = load i{bits}, ptr %y.at, align 8
        {body}
        store i{bits} %r, ptr %r.at, align 8
        ret void
      }}"""


def compile_ir(llc, ir, optimizer, *flags):
    if optimizer:
        opt = need(Path(llc).with_name("opt").exists() and Path(llc).with_name("opt"), "opt")
        ir = run(opt, "-mtriple=nvptx64", optimizer, "-S", input=ir, check=True).stdout
    process = run(
        llc, "-mtriple=nvptx64", f"-mcpu={ARCH}", "-mattr=+ptx80", *flags, "-o", "-", input=ir
    )
    assert process.returncode == 0, process.stderr
    preamble, functions = split_module(process.stdout)
    return {name: Module(preamble, text) for name, text in functions.items()}


def failures(llc, optimizer, level, convention):
    ir = VARIABLES + "".join(function(f"f_{k}", *case[:2], convention) for k, case in CASES.items())
    modules = compile_ir(llc, ir, optimizer, level)
    frames = np.random.default_rng(0).integers(0, 2**64, (32, 3), np.uint64)
    frames[:4, :2] = [[0, 0], [2**64 - 1, 1], [2**63, 2**63], [0x80008080, 2**64 - 1]]
    for name, (bits, _, expected) in CASES.items():
        memory = Memory()
        base = memory.allocate(Space.GLOBAL, frames)
        call(modules[f"f_{name}"], memory, ARCH, uniform(base))
        got = memory.load_words(Space.GLOBAL, base + 24 * LANES + 16, bits // 8).tolist()
        inputs = [(x % 2**bits, y % 2**bits) for x, y, _ in frames.tolist()]
        if got != [expected(x, y, lane) % 2**bits for lane, (x, y) in enumerate(inputs)]:
            yield name


@pytest.mark.parametrize("release", [19, 22])
@pytest.mark.parametrize(
    ("optimizer", "level", "convention"),
    [
        (None, "-O0", ""),
        (None, "-O1", "ptx_kernel"),
        ("-O2", "-O2", ""),
        ("-O3", "-O3", "ptx_kernel"),
    ],
)
def test_functions_compute_what_their_ir_says(release, optimizer, level, convention):
    llc = need(llvm_tool("llc", release), f"LLVM {release}")
    assert [*failures(llc, optimizer, level, convention)] == []


def run_between_branches(llvm, optimizer):
    memory = Memory()
    rows = memory.allocate(Space.SHARED, np.zeros((32, 16), np.uint8)) + 16 * LANES
    log = memory.allocate(Space.GLOBAL, np.zeros(32, np.uint32)) + 4 * LANES
    module = compile_ir(Path(llvm) / "llc", BETWEEN_BRANCHES, optimizer, "-O2")["f"]
    return call(module, memory, ARCH, rows, log)


@pytest.mark.parametrize("optimizer", [None, "-O2"])
def test_llvm_22_keeps_ldmatrix_convergent(llvm22, optimizer):
    assert [*run_between_branches(llvm22, optimizer).warp_wide_runs.values()] == [1]


def test_llvm_19_copies_ldmatrix_into_both_arms(llvm19):
    with pytest.raises(DivergenceError, match=r"ldmatrix.* lanes (0-28|29-31) alone"):
        run_between_branches(llvm19, "-O2")
