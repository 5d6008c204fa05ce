"""The vector ALU's float arithmetic and conversions, as rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from difftest.backends.amdgpu.interpreter.table import Compute, Unit, rows
from difftest.machine.errors import UnsupportedError
from difftest.model.operands import Rounding
from difftest.numerics import ieee
from difftest.numerics.formats import Floats
from difftest.numerics.ieee import SINGLE, Float
from difftest.numerics.layout import Ints, Words

ALL = "f16 bf16 f32 f64"
_TWO, _THREE = "T T T", "T T T T"


def _rounded(method: Callable[..., Words]) -> Compute:
    def compute(u: Unit, *sources: Words) -> Words:
        return u.type.with_payload(
            method(u.type, *map(u.type.decode, sources), u.rounding), *sources
        )

    return compute


def _exact(formula: Callable[..., Floats]) -> Compute:
    return _rounded(lambda type, x, rounding: type.encode(formula(x)))


add, multiply, fma = _rounded(Float.add), _rounded(Float.multiply), _rounded(Float.fma)
_subtract = _rounded(lambda type, x, y, rounding: type.add(x, -y, rounding))


def mad(u: Unit, a: Words, b: Words, c: Words) -> Words:
    """The product is rounded, and flushed."""
    return add(u, u.type.flush(multiply(u, a, b)), c)


def _is_zero(u: Unit, a: Words) -> Any:
    return a & u.type.sign - 1 == 0


def _legacy(compute: Compute, u: Unit, a: Words, b: Words, *c: Words) -> Words:
    """By DX9's rules, zero times anything is +0."""
    is_zero = _is_zero(u, a) | _is_zero(u, b)
    return compute(u, a * ~is_zero, b * ~is_zero, *c)


def _pick(formula: Callable[..., Floats], u: Unit, a: Words, b: Words) -> Words:
    return u.type.with_payload(u.type.encode(formula(u.type.decode(a), u.type.decode(b))), a, b)


def _number(formula: Callable[..., Floats], u: Unit, a: Words, b: Words) -> Words:
    """A NaN loses. But in IEEE mode a signaling one wins, and is made quiet."""
    result = _pick(formula, u, a, b)
    for source in (b, a) * u.is_ieee:
        result = np.where(u.type.is_signaling(source), source | u.type.quiet, result)
    return result


minimum_number, maximum_number = (
    partial(_number, ieee.minimum_number),
    partial(_number, ieee.maximum_number),
)
_minimum, _maximum = partial(_pick, ieee.minimum), partial(_pick, ieee.maximum)


def _then(first: Compute, second: Compute) -> Compute:
    return lambda u, a, b, c: second(u, first(u, a, b), c)


def _median(u: Unit, a: Words, b: Words, c: Words) -> Words:
    low, high = minimum_number(u, a, b), maximum_number(u, a, b)
    has_nan = u.type.is_nan(a) | u.type.is_nan(b) | u.type.is_nan(c)
    return np.where(
        has_nan, minimum_number(u, low, c), maximum_number(u, low, minimum_number(u, high, c))
    )


def _fraction(u: Unit, a: Words) -> Words:
    x = u.type.decode(a)
    result = u.type.with_payload(u.type.add(x, -np.floor(x), u.rounding), a)
    return np.where(result == u.type.one, result - 1, result)


def _scale(u: Unit, a: Words, n: Ints) -> Words:
    scaled = np.ldexp(
        u.type.decode(a),
        np.clip(n, -2200, 2200).astype(np.int32)
        if u.bits == 64
        else np.clip(n, -400, 400).astype(np.int32),
    )
    return u.type.with_payload(u.type.encode(scaled, u.rounding), a)


def _approximate(formula: Callable[[Floats], Floats]) -> Compute:
    return lambda u, a: u.approximate(_exact(formula)(u, a))


def _in_turns(formula: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
    """The argument counts whole turns. At each further quarter the result is exact, and not -0."""

    def compute(x: Floats) -> Floats:
        result = formula(2 * np.pi * np.fmod(x, 1))
        return np.where((np.fmod(x, 0.25) == 0) & (x != 0), np.rint(result) + 0.0, result)

    return compute


rows("add", ALL, add, _TWO)
rows("sub", ALL, _subtract, _TWO)
rows("subrev", ALL, lambda u, a, b: _subtract(u, b, a))
rows("mul", ALL, multiply, _TWO)
rows("fma fma_legacy fmaak fmamk", ALL, fma, _THREE)
rows("fmac", ALL, fma, _THREE, accumulates=True)
rows("mad mad_legacy madak madmk", "f16 f32", mad, _THREE, denormals="flushed")
rows("mac", "f16 f32", mad, _THREE, denormals="flushed", accumulates=True)
rows("mul_legacy mul_dx9_zero", "f32", partial(_legacy, multiply), _TWO)
rows("fma_legacy fma_dx9_zero", "f32", partial(_legacy, fma), _THREE)
rows("fmac_legacy fmac_dx9_zero", "f32", partial(_legacy, fma), _THREE, accumulates=True)
rows("mad_legacy", "f32", partial(_legacy, mad), _THREE, denormals="flushed")
rows("mac_legacy", "f32", partial(_legacy, mad), _THREE, denormals="flushed", accumulates=True)

rows("min min_num", ALL, minimum_number, _TWO)
rows("max max_num", ALL, maximum_number, _TWO)
rows("min3 min3_num", ALL, _then(minimum_number, minimum_number))
rows("max3 max3_num", ALL, _then(maximum_number, maximum_number))
rows("minmax minmax_num", ALL, _then(minimum_number, maximum_number))
rows("maxmin maxmin_num", ALL, _then(maximum_number, minimum_number))
rows("med3 med3_num", ALL, _median)
rows("minimum", ALL, _minimum, _TWO)
rows("maximum", ALL, _maximum, _TWO)
rows("minimum3", ALL, _then(_minimum, _minimum))
rows("maximum3", ALL, _then(_maximum, _maximum))
rows("minimummaximum", ALL, _then(_minimum, _maximum))
rows("maximumminimum", ALL, _then(_maximum, _minimum))

for _name, _formula in {
    "trunc": np.trunc,
    "floor": np.floor,
    "ceil": np.ceil,
    "rndne": np.rint,
}.items():
    rows(_name, ALL, _exact(_formula), "T T")
rows("fract", ALL, _fraction)
rows("ldexp", "f32 f64", _scale, "T T i32")
rows("ldexp", "f16", _scale, "T T i16")
rows("frexp_mant", ALL, _exact(lambda x: np.frexp(x)[0]), "T T")
for _size, _kinds in ((32, "f32 f64"), (16, "f16")):
    rows(f"frexp_exp_i{_size}", _kinds, lambda u, a: np.frexp(u.type.decode(a))[1], f"i{_size} T")

_ROOTS_AND_POWERS: dict[str, Callable[..., Floats]] = {
    "rcp rcp_iflag": np.reciprocal,
    "rsq": lambda x: 1 / np.sqrt(x),
    "sqrt": np.sqrt,
    "exp": np.exp2,
    "log": np.log2,
}
for _name, _ideal in _ROOTS_AND_POWERS.items():
    rows(_name, "f16 bf16 f64", _approximate(_ideal), "T T")
    rows(_name, "f32", _approximate(_ideal), "T T", denormals="flushed")
rows("sin", ALL, _approximate(_in_turns(np.sin)), "T T")
rows("cos", ALL, _approximate(_in_turns(np.cos)), "T T")
rows("tanh", ALL, _approximate(np.tanh), "T T")


def _to_integer(whole: Callable[[Floats], Floats], name: str, u: Unit, a: Words) -> Words:
    return ieee.to_integers(whole(u.type.decode(a)), int(name[1:]), name[0] == "i")


def _from_integer(type: Float, u: Unit, a: Ints) -> Words:
    return type.from_integers(a, u.rounding_of(type))


def _convert(type: Float, u: Unit, a: Words) -> Words:
    if (type, u.type) == (SINGLE, ieee.DOUBLE) and u.rounding_of(type) is not u.rounding:
        raise UnsupportedError("the manual's word on which rounding mode v_cvt_f32_f64 takes")
    return type.convert(a, u.type, u.rounding_of(type))


def _pack(type: Float, rounding: Rounding, u: Unit, *sources: Words) -> Words:
    halves = [type.convert(x, SINGLE, rounding) for x in sources]
    low, high = map(type.flush, halves) if u.flushes(type, is_result=True) else halves
    result: Words = low | high << np.uint64(16)
    return result


for _to, _kinds in {"i32": "f32 f64", "u32": "f32 f64", "i16": "f16", "u16": "f16"}.items():
    rows(f"cvt_{_to}", _kinds, partial(_to_integer, np.trunc, _to), f"{_to} T")
    for _kind in _kinds.split():
        rows(f"cvt_{_kind}", _to, partial(_from_integer, ieee.BY_NAME[_kind]), f"{_kind} T")
rows("cvt_flr_i32 cvt_floor_i32", "f32", partial(_to_integer, np.floor, "i32"), "i32 T")
rows(
    "cvt_rpi_i32 cvt_nearest_i32",
    "f32",
    partial(_to_integer, lambda x: np.floor(x + 0.5), "i32"),
    "i32 T",
)
for _byte in range(4):
    rows(
        "cvt_f32",
        f"ubyte{_byte}",
        lambda u, a, at=8 * _byte: SINGLE.from_integers(a >> at & 0xFF),
        "f32 u32",
    )
for _to, _kinds in {"f32": "f16 f64", "f16": "f32", "f64": "f32"}.items():
    rows(f"cvt_{_to}", _kinds, partial(_convert, ieee.BY_NAME[_to]), f"{_to} T")
rows("cvt_f32", "bf16", lambda u, a: a << np.uint64(16), "f32 T", denormals="kept")
for _names, _to, _rounding in (
    ("cvt_pk_f16", "f16", Rounding.NEAREST),
    ("cvt_pk_bf16", "bf16", Rounding.NEAREST),
    ("cvt_pkrtz_f16 cvt_pk_rtz_f16", "f16", Rounding.ZERO),
):
    rows(_names, "f32", partial(_pack, ieee.BY_NAME[_to], _rounding), "b32 T T", halves=_to)
rows("pack_b32", "f16", lambda u, a, b: a | b << np.uint64(16), "b32 T T", halves="f16")
for _to in ("i16", "u16"):
    _each = partial(_to_integer, np.trunc, _to)
    rows(
        f"cvt_pk_{_to}",
        "f32",
        lambda u, a, b, each=_each: each(u, a) | each(u, b) << np.uint64(16),
        "b32 T T",
    )
