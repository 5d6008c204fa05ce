"""Single instructions, on values whose results can be worked out by hand."""

import numpy as np
import pytest

from difftest.executor.warp import BASES, TrapError, UnsupportedError, Warp
from difftest.model.assembly import parse_body
from difftest.model.operands import Space

LANES = np.arange(32, dtype=np.uint64)


def execute(text, shared=bytes(range(256)) * 2, **registers):
    """Lane n holds the address of row n of shared memory in %p."""
    warp = Warp(LANES, {Space.SHARED: np.frombuffer(shared, np.uint8)})
    registers["p"] = BASES[Space.SHARED] + 16 * LANES
    warp.registers = {f"%{name}": LANES * 0 + value for name, value in registers.items()}
    warp.run(parse_body(f"{{ {text}; }}"))
    return warp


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
    memory = warp.memory[Space.SHARED]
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%a}, [%p+8]", "misaligned"),
        ("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%a, %b, %c, %d}, [%p+16]", "out of bounds"),
        ("ldmatrix.sync.aligned.m8n8.x1.b16 {%a}, [%p]", "generic memory is out of bounds"),
        ("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%a}, [%p]", "vector of 2"),
        ("mov.b32 %a, %b", "read before it is written"),
    ],
)
def test_undefined_behaviour_traps(text, message):
    with pytest.raises(TrapError, match=message):
        execute(text)


@pytest.mark.parametrize("text", ["shl.b32 %a, 1, 1", "@%p mov.b32 %a, 1", "add.f32 %a, 1, 1"])
def test_what_it_lacks_is_never_skipped(text):
    with pytest.raises(UnsupportedError):
        execute(text)
