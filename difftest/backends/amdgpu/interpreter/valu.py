"""The vector ALU's moves, logic and integer arithmetic."""

import re
from collections.abc import Callable
from functools import reduce

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import FLOAT, HALF, INT, LONG, SHORT, vec
from difftest.backends.amdgpu.interpreter.handlers import bits, number, word
from difftest.backends.amdgpu.interpreter.salu import RELATIONS
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.terms import selections, term
from difftest.backends.amdgpu.interpreter.wave import Flags, Wave, joined, mask_of, parted, spread
from difftest.machine.errors import UnsupportedError
from difftest.numerics.layout import Ints, Words

_TYPES = {16: HALF, 32: INT, 64: LONG}
_UNDERSTOOD = re.compile(r"(op_sel(_hi)?|src[01]_sel|dst_sel|dst_unused|bitop3):.*")
_PARTS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)} | {
    f"BYTE_{i}": (8 * i, 8) for i in range(4)
}
"""SDWA's, as their first bit and their size."""
_QUIET = np.uint32(1 << 22)


def _low(value: Words, size: int | Words) -> Words:
    return value & (np.uint64(1) << size) - np.uint64(1)


def _signed(value: Words, size: int | Words) -> Ints:
    shift = np.uint64(64) - size
    extended: Ints = (value << shift).view(np.int64) >> np.asarray(shift).astype(np.int64)
    return extended


def _extended(value: Words, size: int, is_signed: bool) -> Words:
    return _signed(value, size).view(np.uint64) if is_signed else _low(value, size)


def _arithmetic_shift(size: int) -> Callable[[Words, Words], Words]:
    return lambda n, a: (_signed(a, size) >> (n % size).view(np.int64)).view(np.uint64)


def _permute(high: Words, low: Words, selectors: Words) -> Words:
    """Selectors 0 to 7 take a byte, 8 to 11 a sign, 12 zeros, and the rest ones."""
    both, result = high << 32 | low, np.zeros_like(low)
    for at in range(0, 32, 8):
        s = selectors >> at & 0xFF
        sign = (both >> 16 * (s & 3) + 15 & 1) * 0xFF
        byte = np.where(s < 8, both >> 8 * (s & 7) & 0xFF, sign)
        result |= np.where(s < 12, byte, (s > 12) * np.uint64(0xFF)) << at
    return result


def _count_below(mask: Words, base: Words, first: int) -> Words:
    below = np.clip(np.arange(len(mask)) - first, 0, 32).astype(np.uint64)
    return base + np.bitwise_count(_low(mask, below))


_FUNCTIONS: dict[str, Callable[..., Words]] = {
    "mov_b(16|32|64)|accvgpr_(read|write|mov)_b32|cvt_u32_u16": lambda a: a,
    "cvt_i32_i16": lambda a: _signed(a, 16).view(np.uint64),
    "not_b(16|32)": np.invert,
    "and_b(16|32)": np.bitwise_and,
    "or_b(16|32)": np.bitwise_or,
    "xor_b(16|32)": np.bitwise_xor,
    "xnor_b32": lambda a, b: ~(a ^ b),
    "or3_b32": lambda a, b, c: a | b | c,
    "xor3_b32": lambda a, b, c: a ^ b ^ c,
    "and_or_b32": lambda a, b, c: a & b | c,
    "bfi_b32": lambda a, b, c: a & b | ~a & c,
    "bfe_u32": lambda a, b, c: _low(a >> b % 32, c % 32),
    "bfe_i32": lambda a, b, c: _signed(_arithmetic_shift(32)(b, a), c % 32).view(np.uint64),
    "bfrev_b32": lambda a: reduce(np.bitwise_or, ((a >> i & 1) << 31 - i for i in range(32))),
    "perm_b32": _permute,
    "alignbit_b32": lambda a, b, c: (a << 32 | b) >> c % 32,
    "lshl_or_b32": lambda a, b, c: a << b % 32 | c,
    "lshl_add_u32": lambda a, b, c: (a << b % 32) + c,
    # Three bits of the count are read, and a count above 4 is taken as zero.
    "lshl_add_u64": lambda a, b, c: (a << b % 8 * (b % 8 <= 4)) + c,
    "add_lshl_u32": lambda a, b, c: a + b << c % 32,
    "add3_u32": lambda a, b, c: a + b + c,
    "xad_u32": lambda a, b, c: (a ^ b) + c,
    "add(_nc)?_[ui](16|32|64)": np.add,
    "sub(_nc)?_[ui](16|32|64)": np.subtract,
    "subrev(_nc)?_u(16|32)": lambda a, b: b - a,
    "max_u(16|32)": np.maximum,
    "min_u(16|32)": np.minimum,
    "mul_lo_u(16|32)": np.multiply,
    "mul_u32_u24": lambda a, b: _low(a, 24) * _low(b, 24),
    "mbcnt_lo_u32_b32": lambda a, b: _count_below(a, b, 0),
    "mbcnt_hi_u32_b32": lambda a, b: _count_below(a, b, 32),
    "pack_b32_f16": lambda a, b: a | b << 16,
    **{f"lshlrev_b{size}": lambda n, a, size=size: a << n % size for size in _TYPES},
    **{f"lshrrev_b{size}": lambda n, a, size=size: a >> n % size for size in _TYPES},
    **{f"ashrrev_i{size}": _arithmetic_shift(size) for size in _TYPES},
}


def _size(statement: Statement) -> int:
    """That of its sources."""
    return {"16": 16, "64": 64}.get(statement.mnemonic[-2:], 32)


def _is_high(statement: Statement, index: int) -> bool:
    return selections(word(statement, "op_sel") or "", len(statement.operands)).get(index, False)


def _sources(wave: Wave, statement: Statement, first: int = 1) -> list[Words]:
    for modifier in statement.modifiers:
        if not _UNDERSTOOD.fullmatch(modifier):
            raise UnsupportedError(f"{statement.mnemonic} with {modifier.partition(':')[0]}")
    size, values = _size(statement), []
    for i, source in enumerate(map(term, statement.operands[first:])):
        value = joined(wave.read(source, _TYPES[size]))
        if part := word(statement, f"src{i}_sel"):
            at, length = _PARTS[part]
            value = _extended(value >> np.uint64(at), length, source.is_extended)
        elif statement.modifiers and _is_high(statement, first + i):
            value = value >> np.uint64(16)
        values.append(value if size == 64 else _low(value, size))
    return values


def _put(wave: Wave, statement: Statement, value: Words) -> None:
    destination = term(statement.operands[0])
    if re.fullmatch(r"v_(?!cvt|pack|pk)\w+16", statement.mnemonic):
        value = _low(value, 16)
        # From RDNA on, a result of 16 bits leaves the other half alone. So it does with op_sel.
        keeps_half = 32 in wave.target.isa.waves or word(statement, "op_sel")
        if keeps_half and destination.half is None and not word(statement, "dst_sel"):
            destination = destination._replace(half=int(_is_high(statement, 0)))
    if part := word(statement, "dst_sel"):
        at, length = _PARTS[part]
        unused = word(statement, "dst_unused")
        value = _extended(value, length, unused == "UNUSED_SEXT") << np.uint64(at)
        if unused == "UNUSED_PRESERVE":
            value |= joined(wave.read(destination, INT)) & ~np.uint64((1 << length) - 1 << at)
    wave.write(destination, parted(value, len(destination.numbers)))


def _register(names: str, function: Callable[..., Words]) -> None:
    @step(f"v_({names})")
    def _compute(wave: Wave, statement: Statement) -> None:
        _put(wave, statement, function(*_sources(wave, statement)))


for _names, _function in _FUNCTIONS.items():
    _register(_names, _function)


def _mask(wave: Wave, text: str) -> Flags:
    return wave.flags(wave.scalar(term(text), LONG))


@step("v_bitop[23]_b(16|32)")
def _truth_table(wave: Wave, statement: Statement) -> None:
    a, b, *rest = _sources(wave, statement)
    c, result = rest[0] if rest else np.zeros_like(a), np.zeros_like(a)
    for row in (row for row in range(8) if number(statement, "bitop3") >> row & 1):
        result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    _put(wave, statement, result)


@step("v_cndmask_b(16|32)")
def _select(wave: Wave, statement: Statement) -> None:
    a, b, *_ = _sources(wave, statement)
    _put(wave, statement, np.where(_mask(wave, (*statement.operands, "vcc")[3]), b, a))


@step("v_(add|sub)(c_co|b_co|_co|_co_ci)_u32")
def _with_carry(wave: Wave, statement: Statement) -> None:
    a, b, *carry = _sources(wave, statement, first=2)
    b = b + _mask(wave, statement.operands[4]) if carry else b
    total = a - b if "sub" in statement.mnemonic else a + b
    _put(wave, statement, total)
    wave.set_scalar(term(statement.operands[1]), mask_of(total >> 32 != 0) & wave.exec)


@step(f"v_cmpx?_({'|'.join(RELATIONS)})_[ui](16|32|64)")
def _compare(wave: Wave, statement: Statement) -> None:
    _, verb, relation, type = statement.mnemonic.split("_")
    has_destination = len(statement.operands) == 3
    sources = _sources(wave, statement, first=has_destination)
    a, b = (_signed(x, _size(statement)) if type[0] == "i" else x for x in sources)
    mask = mask_of(RELATIONS[relation](a, b)) & wave.exec
    if has_destination:
        wave.set_scalar(term(statement.operands[0]), mask)
    if verb == "cmpx":
        wave.exec = mask


@step("v_pk_(add|sub)_[ui]16")
def _packed(wave: Wave, statement: Statement) -> None:
    if any(not _UNDERSTOOD.fullmatch(modifier) for modifier in statement.modifiers):
        raise UnsupportedError(f"{statement.mnemonic} with modifiers")
    a, b = (joined(wave.read(term(text), vec(2, SHORT))) for text in statement.operands[1:])
    function = np.add if "add" in statement.mnemonic else np.subtract
    low, high = (
        _low(function(a >> 16 * i, b >> 16 * j), 16)
        for i, j, *_ in (bits(statement, "op_sel"), bits(statement, "op_sel_hi", 1))
    )
    _put(wave, statement, low | high << np.uint64(16))


@step("v_pk_add_f32")
@np.errstate(all="ignore")
def _add_pairs(wave: Wave, statement: Statement) -> None:
    """A function runs with MODE.IEEE set, so a NaN is passed on, but made quiet."""
    if "clamp" in statement.modifiers:
        raise UnsupportedError(f"{statement.mnemonic} with clamp")
    destination, *sources = map(term, statement.operands)
    picks = np.array([bits(statement, "op_sel"), bits(statement, "op_sel_hi", 1)])
    flips = np.array([bits(statement, "neg_lo"), bits(statement, "neg_hi")], np.uint32)
    a, b = (
        (wave.read(source, vec(2, FLOAT)).take(picks[:, i], 1) ^ flips[:, i] << 31).view(np.float32)
        for i, source in enumerate(sources)
    )
    total = np.where(np.isnan(a), a, np.where(np.isnan(b), b, a + b))
    result = total.view(np.uint32) | np.isnan(total) * _QUIET
    if (result != total.view(np.uint32))[wave.active].any():
        wave.remark = " (v_pk_add_f32 has made a signaling NaN quiet)"
    wave.write(destination, result)


@step("v_pk_mov_b32")
def _move_pair(wave: Wave, statement: Statement) -> None:
    destination, *sources = map(term, statement.operands)
    chosen = zip(sources, bits(statement, "op_sel"), strict=False)
    words = [wave.read(source, vec(2, INT))[:, i] for source, i in chosen]
    wave.write(destination, np.stack(words, axis=1))


@step("v_swap_b(16|32)")
def _swap(wave: Wave, statement: Statement) -> None:
    a, b = map(term, statement.operands)
    first, second = wave.read(a, INT), wave.read(b, INT)
    wave.write(a, second)
    wave.write(b, first)


@step("v_read(first)?lane_b32")
def _read_lane(wave: Wave, statement: Statement) -> None:
    destination, source, *chosen = map(term, statement.operands)
    lane = wave.scalar(chosen[0], INT) % wave.lanes if chosen else wave.active.argmax()
    wave.set_scalar(destination, int(wave.read(source, INT)[lane, 0]))


@step("v_writelane_b32")
def _write_lane(wave: Wave, statement: Statement) -> None:
    destination, source, lane = map(term, statement.operands)
    value = spread(wave.scalar(source, INT), 1, wave.lanes)
    wave.write(destination, value, wave.flags(1 << wave.scalar(lane, INT) % wave.lanes))
