"""The instructions that come from graphics and video: cube maps, packed pixels, and tables."""

from functools import partial

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import UINT, ULONG, vec
from difftest.backends.amdgpu.interpreter.handlers import Operands, instruction
from difftest.backends.amdgpu.interpreter.table import Unit, rows
from difftest.backends.amdgpu.numerics.packed import join, split
from difftest.numerics.formats import Floats
from difftest.numerics.ieee import SINGLE
from difftest.numerics.integers import limits, signed, wrap
from difftest.numerics.layout import Dwords, Ints, Words


def _on_cube(part: str, u: Unit, *point: Words) -> Words:
    """The major axis is the longest, and of equals the last."""
    x, y, z = map(u.type.decode, point)
    by_axis = {
        "id": (4.0 + (z < 0), 2.0 + (y < 0), 0.0 + (x < 0)),
        "sc": (np.where(z < 0, -x, x), x, np.where(x < 0, z, -z)),
        "tc": (-y, np.where(y < 0, -z, z), -y),
        "ma": (2 * z, 2 * y, 2 * x),
    }[part]
    is_major = [(abs(z) >= abs(x)) & (abs(z) >= abs(y)), abs(y) >= abs(x)]
    return u.type.encode(np.select(is_major, by_axis[:2], by_axis[2]))


for _part in ("id", "sc", "tc", "ma"):
    rows(f"cube{_part}", "f32", partial(_on_cube, _part), "T T T T")


def _quantized(x: Floats, low: int, high: int) -> Ints:
    """The manuals do not say how these round. Graphics APIs ask for the nearest, and 0 for NaN."""
    return np.rint(np.clip(np.nan_to_num(x), low, high)).astype(np.int64)


def _normalized(low: int, high: int, u: Unit, a: Words, b: Words) -> Ints:
    first, second = (_quantized(u.type.decode(x) * high, low, high) for x in (a, b))
    return first & 0xFFFF | second << 16


def _into_byte(u: Unit, a: Words, place: Ints, word: Ints) -> Ints:
    at = place % 4 * 8
    return word & ~(0xFF << at) | _quantized(u.type.decode(a), 0, 255) << at


def _to_nibbles(is_signed: bool, u: Unit, a: Ints) -> Ints:
    at = np.arange(4)[:, None]
    bytes = wrap(a >> 8 * at, 8)
    numbers = signed(bytes, 8) if is_signed else bytes.view(np.int64)
    nibbles: Ints = (np.clip(numbers, *limits(4, is_signed)) % 16 << 4 * at).sum(axis=0)
    return nibbles


rows("cvt_pknorm_i16 cvt_pk_norm_i16", "f32", partial(_normalized, -32767, 32767), "b32 T T")
rows("cvt_pknorm_u16 cvt_pk_norm_u16", "f32", partial(_normalized, 0, 65535), "b32 T T")
rows("cvt_pk_u8", "f32", _into_byte, "b32 T u32 b32")
rows("cvt_off_f32", "i4", lambda u, a: SINGLE.encode(a / 16), "f32 T")
rows("sat_pk4_i4", "i8", partial(_to_nibbles, True), "b16 b32")
rows("sat_pk4_u4", "u8", partial(_to_nibbles, False), "b16 b32")


def sliding_differences(form: str, a: Dwords, b: Dwords, c: Dwords) -> Dwords:
    """Of `b` from four windows of the bytes of `a`, each added to a part of `c`."""
    windows, reference = np.lib.stride_tricks.sliding_window_view(split(a, 8), 4, 1), split(b, 8)
    counts = reference != 0 if form.startswith("m") else np.ones_like(reference)
    sums = (abs(windows[:, :4] - reference[:, None]) * counts[:, None]).sum(axis=2)
    width = 8 * c.shape[1]
    return join((sums + split(c, width)) % 2**width, width)


@instruction("v_m?qsad_pk_u16_u8|v_mqsad_u32_u8")
def _slide(statement: Statement, operands: Operands) -> Dwords:
    form = statement.mnemonic.removeprefix("v_")
    sums = ULONG if "pk" in form else vec(4, UINT)
    a, b, c = operands.read(1, ULONG), operands.read(2, UINT), operands.read(3, sums)
    return sliding_differences(form, a, b, c)


def look_up(high: Dwords, low: Dwords, indices: Dwords) -> Dwords:
    """Sixteen times, in a table of sixteen entries."""
    table = np.hstack([low, high])
    width = 2 * table.shape[1]
    return join(np.take_along_axis(split(table, width), split(indices, 4), axis=1), width)


@instruction("v_perm_pk16_b[468]_u4")
def _look_up(statement: Statement, operands: Operands) -> Dwords:
    high, low = {"4": (1, 1), "6": (1, 2), "8": (2, 2)}[statement.mnemonic[-4]]
    sizes = enumerate((high, low, 2), 1)
    return look_up(*(operands.read(i, ULONG if words == 2 else UINT) for i, words in sizes))
