"""The interpreter computes what ordinary IR means, by whichever instructions llc chooses."""

import re

import numpy as np
import pytest
from support import run

from difftest.backends.amdgpu.assembly import split_functions
from difftest.backends.amdgpu.backend import gfx_flags
from difftest.backends.amdgpu.families.types import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    LONG,
    SHORT,
    vec,
)
from difftest.backends.amdgpu.harness import call, slots_of
from difftest.backends.amdgpu.interpreter import launch as interpreter
from difftest.backends.amdgpu.interpreter.terms import expand, term
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.errors import UndefinedError, UnsupportedError

WORD = 2**32


def signed(value, bits):
    return value % 2**bits - (value >> bits - 1 & 1) * 2**bits


def halves(function):
    return lambda a, b: sum(function(a >> at, b >> at) % 2**16 << at for at in (0, 16))


def on_vectors(type, line):
    casts = f"%x = bitcast i32 %a to {type}; %y = bitcast i32 %b to {type}"
    return f"{casts}; %z = {line.format(type)}; %r = bitcast {type} %z to i32"


SNIPPETS = [
    ("%r = sub i32 %a, %b", lambda a, b: a - b),
    ("%x = and i32 %b, 31; %r = ashr i32 %a, %x", lambda a, b: signed(a, 32) >> b % 32),
    ("%x = lshr i32 %a, 5; %r = and i32 %x, 511", lambda a, b: a >> 5 & 511),
    ("%x = shl i32 %a, 9; %r = ashr i32 %x, 20", lambda a, b: signed(a >> 11, 12)),
    ("%x = shl i32 %a, 3; %r = add i32 %x, %b", lambda a, b: 8 * a + b),
    ("%x = xor i32 %a, -1; %y = and i32 %x, %b; %r = or i32 %y, 5", lambda a, b: ~a & b | 5),
    ("%x = lshr i32 %a, 24; %y = and i32 %b, 65535; %r = add i32 %x, %y",
     lambda a, b: (a >> 24) + b % 2**16),
    ("%x = icmp slt i32 %a, %b; %r = select i1 %x, i32 %a, i32 -2147483648",
     lambda a, b: a if signed(a, 32) < signed(b, 32) else 2**31),
    ("%x = icmp ult i32 %a, %b; %r = select i1 %x, i32 7, i32 %b", lambda a, b: 7 if a < b else b),
    ("%r = call i32 @llvm.bswap(i32 %a)", lambda a, b: int.from_bytes(a.to_bytes(4), "little")),
    ("%r = call i32 @llvm.fshr(i32 %a, i32 %b, i32 7)", lambda a, b: (a << 32 | b) >> 7),
    ("%x = zext i32 %a to i64; %y = add i64 %x, 6442450944; %z = lshr i64 %y, 8; "
     "%r = trunc i64 %z to i32", lambda a, b: a + 6442450944 >> 8),
    (on_vectors("<2 x i16>", "sub {} %x, %y"), halves(lambda a, b: a - b)),
    (on_vectors("<4 x i8>", "sub {} %x, %y"),
     lambda a, b: sum(((a >> at) - (b >> at)) % 256 << at for at in range(0, 32, 8))),
    ("%x = and i32 %a, 65535; %y = and i32 %b, -65536; %r = or i32 %x, %y",
     lambda a, b: a % 2**16 | b >> 16 << 16),
]  # fmt: skip
"""IR from %a and %b to %r, and the same in Python."""


def function(number, snippet, is_uniform):
    take = "call i32 @llvm.amdgcn.readfirstlane" if is_uniform else "freeze "
    operand = "(i32 %{}.in)" if is_uniform else "i32 %{}.in"
    lines = [f"%{x} = {take}{operand.format(x)}" for x in "ab"] + snippet.split("; ")
    return "\n".join(
        [
            f"define void @f{number}(ptr addrspace(1) %io, i32 %a.in, i32 %b.in) convergent {{",
            *lines,
            "store i32 %r, ptr addrspace(1) %io\nret void\n}",
        ]
    )


@pytest.mark.parametrize("flags", ["-O2", "-O0", "-O2 -global-isel"])
@pytest.mark.parametrize("target", ["gfx900", "gfx1030+wave64", "gfx1100", "gfx1250"])
def test_integer_code_agrees_with_python(llvm22, target, flags):
    target = GfxTarget.parse(target)
    jobs = [(*snippet, is_uniform) for snippet in SNIPPETS for is_uniform in (False, True)]
    ir = "\n".join(function(i, text, is_uniform) for i, (text, _, is_uniform) in enumerate(jobs))
    process = run(f"{llvm22}/llc", *gfx_flags(target), *flags.split(), input=ir)
    functions = split_functions(process.stdout)
    assert len(functions) == len(jobs), process.stderr
    a, b = np.random.default_rng(0).integers(WORD, size=(2, target.wave, 1), dtype=np.uint32)
    for code, (_, expected, is_uniform) in zip(functions.values(), jobs, strict=True):
        wave = call(target, np.zeros((target.wave, 256), np.uint8), a, b)
        interpreter.run_text(code, wave)
        lanes = [0] * target.wave if is_uniform else range(target.wave)
        want = [expected(int(a[lane, 0]), int(b[lane, 0])) % WORD for lane in lanes]
        assert slots_of(wave, 256).view("<u4")[:, 0].tolist() == want, code


@pytest.mark.parametrize("release", [19, 22])
def test_a_function_is_read_without_its_local_alias(release, request):
    """It would clash in the assembler with that of the same function at another level."""
    llc = f"{request.getfixturevalue(f'llvm{release}')}/llc"
    ir = "define dso_local void @f() { ret void }"
    output = run(llc, *gfx_flags(GfxTarget.parse("gfx900")), input=ir).stdout
    assert "f$local:" in output
    assert "local" not in split_functions(output)["f"]


@pytest.mark.parametrize("release", [19, 22])
def test_a_function_is_found_in_an_object_under_its_local_alias(release, request, tmp_path):
    tools, path = request.getfixturevalue(f"llvm{release}"), tmp_path / "f.o"
    flags = [*gfx_flags(GfxTarget.parse("gfx900")), "-filetype=obj", "-o", path]
    run(f"{tools}/llc", *flags, input="define dso_local void @f() { br label %x x: br label %x }")
    listing = run(f"{tools}/llvm-objdump", "-d", "--no-show-raw-insn", "--no-leading-addr", path)
    assert re.search(r"^(\S+):\n.*branch\w* \1$", split_functions(listing.stdout)["f"], re.M | re.S)


@pytest.mark.parametrize(
    ("text", "type", "bits"),
    [
        ("-1", LONG, 2**64 - 1),
        ("0.5", INT, 0x3F00_0000),
        ("-4.0", HALF, 0xC400),
        ("1.0", BFLOAT, 0x3F80),
        ("1.0", DOUBLE, 0x3FF0 << 48),
        ("0x40490000", DOUBLE, 0x4049 << 48),
        ("0.15915494", FLOAT, 0x3E22_F983),
        ("0.15915494", HALF, 0x3118),
        ("1.0", vec(2, HALF), 0x3C00),
        ("-2", vec(2, SHORT), 0xFFFF_FFFE),
        ("2.0", vec(2, FLOAT), 0x4000_0000_4000_0000),
        ("1.0", vec(4, HALF), 0x3C00_3C00_3C00_3C00),
    ],
)
def test_constants(text, type, bits):
    assert expand(term(text), type) == bits


def after(*lines):
    target = GfxTarget.parse("gfx1100")
    wave = call(target, np.zeros((target.wave, 256), np.uint8))
    interpreter.run_text("\n".join([*lines, "s_setpc_b64 s[30:31]"]), wave)
    return lambda text: wave.read(term(text), INT)[:, 0].tolist()


def test_both_halves_of_a_dual_instruction_read_first():
    read = after(
        "v_dual_mov_b32 v2, 1 :: v_dual_mov_b32 v3, 2",
        "v_dual_mov_b32 v2, v3 :: v_dual_mov_b32 v3, v2",
    )
    assert (read("v2"), read("v3")) == ([2] * 32, [1] * 32)


def test_inactive_lanes_keep_their_noise():
    read = after("s_mov_b32 exec_lo, 5", "v_mov_b32 v2, 0", "s_mov_b32 exec_lo, -1")
    assert [lane for lane, value in enumerate(read("v2")) if not value] == [0, 2]
    assert len(set(read("v2"))) == 31


@pytest.mark.parametrize(
    ("lines", "error", "message"),
    [
        (["v_mullit_f32 v2, v2, v2, v2"], UnsupportedError, "v_mullit_f32"),
        (["v_mov_b32 v2, v3 row_spin:1"], UnsupportedError, "v_mov_b32 with row_spin"),
        (["global_load_b32 v2, v[0:1], off offset:-4"], UndefinedError, "out of bounds"),
        (["s_mov_b32 exec_lo, 1"], UndefinedError, "execution mask 0x1"),
        ([".L0:", "s_branch .L0"], UndefinedError, "has not returned"),
    ],
)
def test_what_it_cannot_or_must_not_do(lines, error, message):
    with pytest.raises(error, match=message):
        after(*lines)
