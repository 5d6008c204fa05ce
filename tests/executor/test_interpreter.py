"""PTX written by hand, on values whose results can be worked out by hand."""

import numpy as np
import pytest

from difftest.backends.nvptx.assembly import parse_body
from difftest.backends.nvptx.harness import call
from difftest.backends.nvptx.interpreter.lanes import LANES, uniform
from difftest.backends.nvptx.interpreter.warp import DivergenceError, Warp
from difftest.backends.nvptx.targets import Arch
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.launch import Launch, Shape
from difftest.machine.memory import Memory
from difftest.model.code import Module, UnreadableError
from difftest.model.operands import Space

ARCH = Arch.parse("107a")
MOVMATRIX = "movmatrix.sync.aligned.m8n8.trans.b16"
OP = f"{MOVMATRIX} %m, %laneid"


def new_warp():
    return Warp(Launch(Shape.of(1, 32), Memory()), ARCH)


def execute(text, shared=bytes(range(256)) * 2, **registers):
    """Lane n holds the address of row n of shared memory in %p."""
    warp = new_warp()
    registers["p"] = (
        warp.memory.allocate(Space.SHARED, np.frombuffer(shared, np.uint8)) + 16 * LANES
    )
    warp.registers = {f"%{name}": uniform(0) + value for name, value in registers.items()}
    warp.run(parse_body(f"{{ {text}; }}"))
    return warp


def lanes(text, **registers):
    return execute(text, **registers).registers["%d"].tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("add.s16 %d, 0xffff, 2", 1),
        ("sub.u32 %d, 1, 2", 0xFFFFFFFF),
        ("mul.hi.s32 %d, -2, 3", 0xFFFFFFFF),
        ("mul.hi.u64 %d, -1, -1", 2**64 - 2),
        ("mul.wide.s16 %d, 0xffff, 2", 0xFFFFFFFE),
        ("mad.wide.u32 %d, -1, 2, 0x100000000", 0x2FFFFFFFE),
        ("mad.hi.u16 %d, 0x8000, 6, 1", 4),
        ("div.s32 %d, -7, 2", 2**32 - 3),
        ("rem.s16 %d, -7, 2", 0xFFFF),
        ("abs.s16 %d, 0xfffe", 2),
        ("min.s32 %d, -1, 1", 0xFFFFFFFF),
        ("min.u32 %d, -1, 1", 1),
        ("shl.b64 %d, 1, 64", 0),
        ("shr.s16 %d, 0x8000, 99", 0xFFFF),
        ("shr.u32 %d, -1, 32", 0),
        ("shf.l.wrap.b32 %d, 0x12345678, 0x9abcdef0, 40", 0xBCDEF012),
        ("shf.l.clamp.b32 %d, 0x12345678, 0x9abcdef0, 40", 0x12345678),
        ("shf.r.wrap.b32 %d, 0x12345678, 0x9abcdef0, 4", 0x01234567),
        ("bfe.s32 %d, 0x0a00, 8, 4", 0xFFFFFFFA),
        ("bfe.s32 %d, 0x80000000, 30, 8", 0xFFFFFFFE),
        ("bfe.s32 %d, -1, 3, 0", 0),
        ("bfe.u64 %d, -1, 60, 200", 15),
        ("bfi.b32 %d, 0xabc, 0x11111111, 24, 12", 0xBC111111),
        ("prmt.b32 %d, 0x44332211, 0x88776655, 0xf840U", 0xFF005511),
        ("cvt.s32.s8 %d, 0x180", 0xFFFFFF80),
        ("cvt.u64.s16 %d, 0x8000", 2**64 - 0x8000),
        ("cvt.u16.u32 %d, 0x12345", 0x2345),
        ("mov.b64 %d, {1, 2, 3, 4}", 0x0004000300020001),
        ("mov.b32 {_, %d}, 0x12345678", 0x1234),
        ("neg.f32 %d, 0f3F800000", 0xBF800000),
        ("abs.f64 %d, 0dBFF0000000000000", 0x3FF0000000000000),
        ("neg.f16x2 %d, 0x3c00c000", 0xBC004000),
        ("add.rn.f16x2 %d, 0x3c007bff, 0x3c007bff", 0x40007C00),
        ("add.f32 %d, 0f4B800000, 0f3F800000", 0x4B800000),
        ("add.f32 %d, 0f00000001, 0f00000001", 2),
        ("add.ftz.f32 %d, 0f00000001, 0f00000001", 0),
        ("add.f32 %d, 0f7F800000, 0fFF800000", 0x7FFFFFFF),
        ("min.f32 %d, 0f00000000, 0f80000000", 0x80000000),
        ("max.f32 %d, 0f7FC00000, 0fBF800000", 0xBF800000),
        ("setp.lt.s16 %d, 0x8000, 0", 1),
        ("setp.lo.u16 %d, 0x8000, 0", 0),
        ("setp.ne.f32 %d, 0f7FC00000, 0f00000000", 0),
        ("setp.ltu.f32 %d, 0f7FC00000, 0f00000000", 1),
        ("mov.pred %q, 0; setp.eq.and.b32 %e|%d, 1, 2, !%q", 1),
        ("mov.pred %q, -1; not.pred %q, %q; selp.b32 %d, 5, 6, %q", 6),
    ],
)
def test_scalar_instructions(text, expected):
    assert {*lanes(text)} == {expected}


@pytest.mark.parametrize(
    ("form", "lane", "expected"),
    [
        # Lane 5 is thread 1 of group 1, and the byte at row r and column c is 0xrc.
        ("m8n8.x1.shared.b16 {%a}", 5, [0x17161514]),
        ("m8n8.x2.shared.b16 {%a, %b}", 5, [0x17161514, 0x97969594]),
        ("m8n8.x1.trans.shared.b16 {%a}", 5, [0x33322322]),
        ("m16n16.x1.trans.shared.b8 {%a, %b}", 5, [0x71615141, 0x79695949]),
        ("m8n16.x1.shared.b8x16.b4x16_p64 {%a}", 5, [0x01030102]),
        ("m8n16.x1.shared.b8x16.b6x16_p32 {%a}", 4, [0x04210410]),
        ("m8n16.x2.shared.s8.s4 {%a, %b}", 5, [0x01030102, 0xF903F902]),
    ],
)
def test_ldmatrix(form, lane, expected):
    registers = execute(f"ldmatrix.sync.aligned.{form}, [%p]").registers
    assert [registers[name][lane] for name in ("%a", "%b") if name in registers] == expected


def test_stmatrix_of_bytes():
    text = "stmatrix.sync.aligned.m16n8.x1.trans.shared.b8 [%p], {%a}"
    warp = execute(text, bytes(512), a=np.where(LANES == 5, 0x44332211, 0).astype(np.uint64))
    memory = warp.load(Space.SHARED, warp.registers["%p"], 16).ravel()
    written = {int(i): int(memory[i]) for i in np.flatnonzero(memory)}
    assert written == {0x21: 0x11, 0x31: 0x22, 0x29: 0x33, 0x39: 0x44}


@pytest.mark.parametrize(
    ("form", "a", "b", "c", "d"),
    [
        ("m8n8k16.row.col.s32.s8.u8.s32", 0xFFFFFFFF, 0x02020202, 0, -32),
        ("m8n8k16.row.col.s32.u8.u8.s32", 0xFFFFFFFF, 0x02020202, 0, 16 * 510),
        ("m8n8k32.row.col.s32.s4.s4.s32", 0x88888888, 0x77777777, 5, 5 - 32 * 56),
        ("m8n8k16.row.col.s32.s8.s8.s32", 0x01010101, 0x01010101, 2**31 - 1, 15 - 2**31),
        ("m8n8k16.row.col.satfinite.s32.s8.s8.s32", 0x01010101, 0x01010101, 2**31 - 2, 2**31 - 1),
        ("m8n8k128.row.col.s32.b1.b1.s32.xor.popc", 0b1110, 0b0011, 0, 12),
        ("m8n8k128.row.col.s32.b1.b1.s32.and.popc", 0b1110, 0b0011, 0, 4),
    ],
)
def test_mma(form, a, b, c, d):
    warp = execute(f"mma.sync.aligned.{form} {{%d, %e}}, {{%a}}, {{%b}}, {{%c, %c}}", a=a, b=b, c=c)
    assert {*warp.registers["%d"], *warp.registers["%e"]} == {d % 2**32}


def test_vectors_with_sinks():
    text = "st.shared.v4.b32 [%p], {7, _, _, _}; ld.shared.v2.b32 {%e, %d}, [%p]"
    registers = execute(text).registers
    assert (registers["%e"][1], registers["%d"][1]) == (7, 0x17161514)


def test_generic_addresses():
    text = "cvta.shared.u64 %g, %p; st.u8 [%g+1], 9; cvta.to.shared::cluster.u64 %c, %g"
    assert lanes(f"{text}; ld.relaxed.cluster.shared::cluster.u16 %d, [%c]")[2] == 0x0920


def test_atomics_go_in_lane_order():
    text = "shl.b64 %o, %laneid, 4; sub.s64 %q, %p, %o; atom.shared.add.u32 %d, [%q], %laneid"
    assert lanes(text, shared=bytes(4)) == [sum(range(lane)) for lane in range(32)]


def test_atomic_addition_flushes_subnormals_only_in_global_memory():
    def twice_the_least(space):
        warp = new_warp()
        warp.registers["%p"] = warp.memory.allocate(space, np.ones(32, "<u4")) + 4 * LANES
        warp.run(
            parse_body(f"{{ red.{space}.add.f32 [%p], 0f00000001; ld.{space}.b32 %d, [%p]; }}")
        )
        return warp.registers["%d"][0]

    assert (twice_the_least(Space.GLOBAL), twice_the_least(Space.SHARED)) == (0, 2)


def test_inactive_lanes_access_nothing_and_keep_their_registers():
    text = "setp.lt.u32 %q, %laneid, 2; mov.b32 %d, 7; @%q ld.shared.u8 %d, [%p]"
    assert lanes(text, shared=bytes(range(32))) == [0, 16, *[7] * 30]


@pytest.mark.parametrize(
    "text",
    [
        "mov.b32 %x, %u; mov.b32 %d, 5",
        "mov.b32 %x, {5, %u}; and.b32 %d, %x, 0xffff",
        "mov.pred %q, 1; selp.b32 %d, 5, %u, %q",
        "setp.eq.b32 %q, %laneid, 3; @%q mov.b32 %d, 5; @!%q mov.b32 %d, 5",
    ],
)
def test_undefined_bits_may_be_copied(text):
    assert {*lanes(f"{text}; st.shared.b32 [%p], %d")} == {5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%a}, [%p+8]", "misaligned"),
        ("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%a, %b, %c, %d}, [%p+16]", "out of bounds"),
        ("ld.b32 %a, [%p]", "generic memory is out of bounds"),
        ("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%a}, [%p]", "vector of 2"),
        ("ld.shared.v2.b32 {%a, %b}, [%p+4]", "misaligned"),
        ("ld.local.b32 %a, [%p+0x1000000]", "local memory is out of bounds"),
        ("ld.shared.b8 %a, [%b]", "out of bounds"),
        ("setp.gt.u32 %q, %laneid, 29; @%q trap", "trap is reached"),
        ("setp.eq.u32 %q, %laneid, 0; @%q bra.uni A; A: ret", "taken by lane 0 alone"),
        ("T: .branchtargets A, A; brx.idx %laneid, T; A: ret", "out of range"),
        ("A: bra A", "has not returned"),
    ],
)
def test_undefined_behaviour_traps(text, message):
    with pytest.raises(UndefinedError, match=message):
        execute(text)


@pytest.mark.parametrize(
    "text",
    [
        "fns.b32 %a, 1, 1, 1",
        "cvt.pack.sat.u8.s32.b32 %a, 1, 1, 1",
        "st.async.shared.b32 [%p], 1",
    ],
)
def test_what_it_lacks_is_named(text):
    with pytest.raises(UnsupportedError, match=text.split()[0]):
        execute(text)


def test_a_missing_label_is_not_guessed():
    with pytest.raises(UnreadableError, match="bra A"):
        execute("bra A")


LOW = "setp.lt.u32 %low, %laneid, 7; mov.b32 %i, 0"
AGAIN = "add.s32 %i, %i, 1; setp.lt.u32 %again, %i, 3"


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        pytest.param(f"@%low bra COLD; JOIN: {OP}; ret; COLD: bra JOIN", 1, id="arm after ret"),
        pytest.param(
            f"mov.pred %no, 0; @%low bra COLD; JOIN: {OP}; ret; COLD: @%no ret; bra JOIN",
            1,
            id="a way out that no lane takes",
        ),
        pytest.param(
            f"A: {OP}; {AGAIN}; @%low bra B; @%again bra A; ret; B: @%again bra A",
            3,
            id="two latches",
        ),
        pytest.param(
            f"A: add.s32 %i, %i, 1; setp.lt.u32 %q, %i, %laneid; @%q bra A; {OP}",
            1,
            id="after a loop of many lengths",
        ),
        pytest.param(
            "mov.b32 %j, 0; A: add.s32 %j, %j, 1; setp.lt.u32 %q, %j, %laneid; @%q bra A;"
            f"{OP}; mov.b32 %j, 0; {AGAIN}; @%again bra A",
            3,
            id="two loops with one header",
        ),
        pytest.param(
            f"@%low bra B; A: fence.sc.cta; B: {AGAIN}; @%again bra A; {OP}", 1, id="irreducible"
        ),
        pytest.param(
            f"and.b32 %i, %laneid, 1; T: .branchtargets A, B; brx.idx %i, T;A: {OP}; ret; B: bra A",
            1,
            id="jump table",
        ),
    ],
)
def test_lanes_reconverge(text, runs):
    assert execute(f"{LOW}; {text}").warp_wide_runs == {MOVMATRIX: runs}


@pytest.mark.parametrize(
    ("text", "arrived"),
    [
        (f"@%low {OP}", "lanes 0-6"),
        (f"@%low ret; {OP}", "lanes 7-31"),
        (f"@%low bra A; {OP}; ret; A: {OP}", "lanes (0-6|7-31)"),
        (f"A: setp.eq.xor.u32 %q, %i, 0, %low; @%q bra B; {OP}; B: {AGAIN}; @%again bra A", "0-6"),
    ],
)
def test_part_of_a_warp_cannot_run_a_warp_wide_instruction(text, arrived):
    with pytest.raises(DivergenceError, match=f"{MOVMATRIX} is reached by .*{arrived} alone"):
        execute(f"{LOW}; {text}")


def test_an_unwritten_register_holds_noise():
    assert len({*lanes("setp.eq.b32 %q, %laneid, 3; @%q mov.b32 %d, 5")}) == 32


def test_a_dynamic_array_needs_a_place():
    body = ".reg .b16 %rs<2>; ld.shared.s8 %rs1, [dynamic];"
    module = Module(".extern .shared .align 16 .b8 dynamic[];", f".func f() {{ {body} }}")
    with pytest.raises(UnsupportedError, match="the size of dynamic"):
        call(module, Memory(), ARCH)


def test_an_unknown_special_register_is_no_unwritten_one():
    module = Module("", ".func f() { .reg .b32 %r<2>; mov.u32 %r1, %current_graph_exec; }")
    with pytest.raises(UnsupportedError, match="%current_graph_exec"):
        call(module, Memory(), ARCH)
