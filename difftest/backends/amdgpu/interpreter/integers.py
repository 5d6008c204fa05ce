"""The vector ALU's moves, logic and integer arithmetic, as rows."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from difftest.backends.amdgpu.interpreter.table import Unit, rows
from difftest.numerics import integers
from difftest.numerics.integers import limits, signed, wrap
from difftest.numerics.layout import Ints, Words

_WORDS = "b16 b32"
_NUMBERS = "u16 i16 u32 i32"


def low(value: Any, count: Any) -> Any:
    return value & (value * 0 + 1 << count) - 1


def field(u: Unit, value: Any, start: Any, count: Any) -> Any:
    """Of `count` bits from `start` on. Those beyond a signed value are copies of its sign."""
    bits = low(value >> start, count)
    sign = (low(value * 0 - 1, count) + 1 >> 1) * (count != 0) * (count < 64)
    return (bits ^ sign) - sign if u.is_signed else bits


def first_high(u: Unit, a: Any) -> Ints:
    """How many bits lie above the highest one, or the highest that is unlike the sign; or -1."""
    length = integers.length(wrap(np.where(a < 0, ~a, a), u.bits)).view(np.int64)
    return np.where(length, u.bits - length, -1)


def first_low(u: Unit, a: Any) -> Ints:
    return np.where(a, integers.trailing_zeros(wrap(a, u.bits), u.bits).view(np.int64), -1)


def product_high(u: Unit, a: Ints, b: Ints) -> Any:
    return a * b >> 32


def _within(u: Unit, number: Ints, bits: int | None = None) -> Ints:
    clipped: Ints = np.clip(number, *limits(bits or u.bits, u.is_signed))
    return clipped


def _permute(u: Unit, high: Ints, low: Ints, selectors: Ints) -> Ints:
    """Selectors 0 to 7 take a byte, 8 to 11 a sign, 12 zeros, and the rest ones."""
    both, at = high << 32 | low, np.arange(0, 32, 8)[:, None]
    s = selectors >> at & 0xFF
    byte = np.where(s < 8, both >> 8 * (s & 7) & 0xFF, (both >> 16 * (s & 3) + 15 & 1) * 0xFF)
    word: Ints = (np.where(s < 12, byte, (s > 12) * 0xFF) << at).sum(axis=0)
    return word


def _by_parts(size: int, combine: Callable[[Ints, Ints], Ints]) -> Callable[..., Ints]:
    """The sum over the parts of two words, and a third."""
    at = np.arange(0, 32, size)[:, None]
    return lambda u, a, b, c: combine(low(a >> at, size), low(b >> at, size)).sum(axis=0) + c


def _pair(parts: Iterable[Ints], size: int) -> Ints:
    first, second = parts
    pair: Ints = low(first, size) | low(second, size) << size
    return pair


def _scaled_sum(u: Unit, a: Words, n: Words, c: Words) -> Words:
    """Three bits of the count are read, and a count above 4 is taken as zero."""
    result: Words = (a << n % 8 * (n % 8 <= 4)) + c
    return result


rows("mov", "b16 b32 b64", lambda u, a: a)
rows("accvgpr_read accvgpr_write accvgpr_mov", "b32", lambda u, a: a)
rows("cvt_u32", "u16", lambda u, a: a, "u32 T")
rows("cvt_i32", "i16", lambda u, a: a, "i32 T")
rows("not", _WORDS, lambda u, a: ~a)
rows("and", _WORDS, lambda u, a, b: a & b)
rows("or", _WORDS, lambda u, a, b: a | b)
rows("xor", _WORDS, lambda u, a, b: a ^ b)
rows("xnor", "b32", lambda u, a, b: ~(a ^ b))
rows("or3", "b32", lambda u, a, b, c: a | b | c)
rows("xor3", "b32", lambda u, a, b, c: a ^ b ^ c)
rows("and_or", "b32", lambda u, a, b, c: a & b | c)
rows("bfi", "b32", lambda u, a, b, c: a & b | ~a & c)
rows("bfe", "u32 i32", lambda u, a, b, c: field(u, a, b % 32, c % 32))
rows("bfm", "b32", lambda u, a, b: low(a * 0 - 1, a % 32) << b % 32)
rows("bfrev", "b32", lambda u, a: integers.reverse(wrap(a, 32), 32))
rows("bcnt_u32", "b32", lambda u, a, b: np.bitwise_count(a) + b)
rows("ffbh clz_i32", "u32", first_high)
rows("ffbh cls", "i32", first_high)
rows("ffbl ctz_i32", "b32", first_low)
rows("prng", "b32", lambda u, a: a << 1 ^ (a >> 31) * 197)
rows("perm", "b32", _permute)
rows("alignbit", "b32", lambda u, a, b, c: (a << 32 | b) >> c % 32)
rows("alignbyte", "b32", lambda u, a, b, c: (a << 32 | b) >> c % 4 * 8)

rows("lshlrev", _WORDS, lambda u, n, a: a << n % u.bits)
rows("lshrrev", _WORDS, lambda u, n, a: a >> n % u.bits)
rows("ashrrev", "i16 i32", lambda u, n, a: a >> n % u.bits)
rows("lshlrev", "b64", lambda u, n, a: a << n % 64, "T u32 T")
rows("lshrrev", "b64", lambda u, n, a: a >> n % 64, "T u32 T")
rows("ashrrev", "i64", lambda u, n, a: a >> n % 64, "T u32 T")
rows("lshl_or", "b32", lambda u, a, b, c: a << b % 32 | c)
rows("lshl_add", "u32", lambda u, a, b, c: (a << b % 32) + c)
rows("lshl_add", "u64", _scaled_sum, "T T u32 T")
rows("add_lshl", "u32", lambda u, a, b, c: a + b << c % 32)

rows("add add_nc", f"{_NUMBERS} u64", lambda u, a, b: a + b)
rows("sub sub_nc", f"{_NUMBERS} u64", lambda u, a, b: a - b)
rows("subrev subrev_nc", _NUMBERS, lambda u, a, b: b - a)
rows("add3", "u32", lambda u, a, b, c: a + b + c)
rows("xad", "u32", lambda u, a, b, c: (a ^ b) + c)
rows("mul_lo", "u16 u32 i32", lambda u, a, b: a * b)
rows("mul", "u64", lambda u, a, b: a * b)
rows("mul_hi", "u32 i32", product_high)
rows("mad mad_legacy", "u16 i16 u32", lambda u, a, b, c: a * b + c)
for _s in "ui":
    rows(f"mul_{_s}32", f"{_s}24", lambda u, a, b: a * b, f"{_s}32 T T")
    rows(f"mul_hi_{_s}32", f"{_s}24", product_high, f"{_s}32 T T")
    rows(f"mad_{_s}32", f"{_s}24 {_s}16", lambda u, a, b, c: a * b + c, f"{_s}32 T T {_s}32")
    rows(f"mad_nc_{_s}64", f"{_s}32", lambda u, a, b, c: a * b + c, f"{_s}64 T T {_s}64")
    rows(
        f"cvt_pk_{_s}16", f"{_s}32", lambda u, a, b: _pair((_within(u, x, 16) for x in (a, b)), 16)
    )

rows("min", f"{_NUMBERS} u64 i64", lambda u, a, b: np.minimum(a, b))
rows("max", f"{_NUMBERS} u64 i64", lambda u, a, b: np.maximum(a, b))
rows("min3", _NUMBERS, lambda u, a, b, c: np.minimum(np.minimum(a, b), c))
rows("max3", _NUMBERS, lambda u, a, b, c: np.maximum(np.maximum(a, b), c))
rows("med3", _NUMBERS, lambda u, a, b, c: np.clip(c, np.minimum(a, b), np.maximum(a, b)))
rows("minmax", _NUMBERS, lambda u, a, b, c: np.maximum(np.minimum(a, b), c))
rows("maxmin", _NUMBERS, lambda u, a, b, c: np.minimum(np.maximum(a, b), c))
rows("add_min", _NUMBERS, lambda u, a, b, c: np.minimum(_within(u, a + b), c), rectifies=True)
rows("add_max", _NUMBERS, lambda u, a, b, c: np.maximum(_within(u, a + b), c), rectifies=True)

rows("sad", "u32", lambda u, a, b, c: abs(a - b) + c)
rows("sad", "u16", _by_parts(16, lambda a, b: abs(a - b)), "u32 u32 u32 u32")
rows("sad", "u8", _by_parts(8, lambda a, b: abs(a - b)), "u32 u32 u32 u32")
rows(
    "sad_hi",
    "u8",
    _by_parts(8, lambda a, b: abs(a - b) << 16),
    "u32 u32 u32 u32",
)
rows("msad", "u8", _by_parts(8, lambda a, b: abs(a - b) * (b != 0)), "u32 u32 u32 u32")
rows(
    "sat_pk_u8",
    "i16",
    lambda u, a: _pair((np.clip(signed(wrap(x, 16), 16), 0, 255) for x in (a, a >> 16)), 8),
    "b16 b32",
)
for _s, _ends in (("i", (-128, 127)), ("u", (0, 255))):
    rows(
        f"ashr_pk_{_s}8",
        "i32",
        lambda u, a, b, n, ends=_ends: _pair((np.clip(x >> n % 32, *ends) for x in (a, b)), 8),
        "b16 T T u32",
    )
