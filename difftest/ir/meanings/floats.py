"""Floating-point arithmetic and comparisons. docs/verify.md lists what is left open, and why."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from difftest.ir.meanings.estimates import Estimate, assume, broken_promises, note_peak, settle, ulp
from difftest.ir.modes import FAST
from difftest.ir.operations import Step, defines, operation_named
from difftest.ir.syntax import Metadata
from difftest.ir.types import Real, Struct, element_of
from difftest.ir.values import Datum, Value, all_bits, blur, derive, either, if_any, leaves, spoil
from difftest.machine.errors import UnsupportedError
from difftest.numerics import ieee
from difftest.numerics.formats import Floats
from difftest.numerics.integers import Flags, signed, wrap
from difftest.numerics.layout import Words

Formula = Callable[..., Floats]
_FAST_ULPS = 4
_FAST_PRECISION = 2.0**-18
"""The relative error that `afn` allows, if that is more than `_FAST_ULPS`."""


def _estimates(step: Step, *values: Value) -> list[Estimate]:
    return [Estimate.of(step, value, step.element) for value in values]


def _outside(domain: Flags, error: Floats | float) -> Floats:
    return np.where(domain, error, np.inf)


def _moderate(operands: Sequence[Estimate]) -> Flags:
    is_moderate: Flags = np.logical_and.reduce([x.is_moderate for x in operands])
    return is_moderate


def _stated_ulps(step: Step) -> float:
    """Those of `!fpmath`."""
    if "!fpmath" not in step.attributes:
        return 0
    text = step.world.module.node(step.attributes["!fpmath"])[0].split()[-1]
    return float(text) if re.fullmatch(r"[\d.]+(e[-+]\d+)?", text) else _FAST_ULPS


def _liberty(
    step: Step, name: str, operands: Sequence[Estimate], exact: Floats, bits: Words
) -> Floats | None:
    """The error that the flags and the metadata of a basic operation allow."""
    words, type = step.words, step.element.format
    if words.isdisjoint(("contract", "reassoc", "arcp", "afn", "!fpmath")):
        return None
    result, is_slow = type.decode(bits), name in ("fdiv", "llvm.sqrt", "frem")
    unit, error = np.where(np.isfinite(result), ulp(result, type), 0), np.zeros(result.shape)
    if "contract" in words:  # The next operation may get the result unrounded.
        is_zero = np.logical_or.reduce([x.value == 0 for x in operands])
        rounding = unit * ~is_zero if is_slow or type.bits == 64 else abs(exact - result)
        is_finite = np.logical_and.reduce([np.isfinite(x.value) for x in operands])
        error += np.where(np.isfinite(result), rounding, _outside(~is_finite | is_zero, 0))
    if ulps := _stated_ulps(step):
        error += np.where(np.isfinite(exact), _outside(np.isfinite(result), (ulps + 0.5) * unit), 0)
    if "reassoc" in words or ("arcp" in words and name == "fdiv") or ("afn" in words and is_slow):
        terms = [abs(x.value) for x in operands]
        size = sum(terms) if name in ("fadd", "fsub") else abs(result)
        size = terms[0] * terms[1] + terms[2] if len(terms) == 3 else size
        if "reassoc" in words and (len(terms) == 3 or name in ("fadd", "fsub")):
            size = np.maximum(size, step.threads.peak)  # Terms that have cancelled count too.
        relative = max(
            _FAST_ULPS * 2.0**-type.format.mantissa, _FAST_PRECISION * ("afn" in words) * is_slow
        )
        is_safe = _moderate(operands) & np.isfinite(result) & (name != "frem")
        error += _outside(is_safe, relative * size + type.format.min)
    return error


def _basic(name: str, formula: Formula, step: Step, *values: Value) -> Value:
    operands, type = _estimates(step, *values), step.element.format
    exact = formula(*(x.value for x in operands))
    bits = type.fma(*(x.value for x in operands)) if len(values) == 3 else type.encode(exact)
    error = _liberty(step, name, operands, exact, bits)
    if name in ("fdiv", "frem") and (is_lost := _breaks_monotony(name, *operands)) is not None:
        error = _outside(~is_lost, 0 if error is None else error)
    if name == "llvm.fmuladd":
        a, b, c = (x.value for x in operands)
        product = type.decode(type.encode(a * b))
        unfused = type.encode(product + c)
        gap = abs(type.decode(unfused) - type.decode(bits)) + type.format.min
        error = np.where(unfused == bits, 0, gap) + (0 if error is None else error)
        if step.element.name in step.modes.flushed:
            error += np.where(abs(product) <= type.min_normal, abs(product) + ulp(c, type), 0) * (
                product != 0
            )
    if name == "frem":
        step.threads.steps += step.threads.active * 64
    return settle(step, step.element, _passing_nans(type, bits, values), formula, operands, error)


def _breaks_monotony(name: str, a: Estimate, b: Estimate) -> Flags | None:
    if name == "frem":
        return either(a.is_inexact, b.is_inexact)
    return None if b.slack is None else (b.slack > 0) & (b.slack >= abs(b.value))


def _passing_nans(type: ieee.Float, bits: Words, values: Sequence[Value]) -> Words:
    """LangRef lets a NaN through unchanged, so the result may be signaling if an operand is."""
    if (is_nan := type.is_nan(bits)).any():
        for value in values:
            bits = np.where(is_nan & type.is_signaling(value.bits), value.bits, bits)
    return bits


def _round_away(x: Floats) -> Floats:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _exact(formula: Formula, step: Step, *values: Value) -> Value:
    operands, type = _estimates(step, *values), step.element.format
    bits = _passing_nans(type, type.encode(formula(*(x.value for x in operands))), values)
    error = None
    if len(operands) == 2 and step.element.name in step.modes.flushed:
        # Two numbers that count as zeros are equal, so a minimum may give either as it is.
        sizes = [abs(x.value) for x in operands]
        error = np.where(np.maximum(*sizes) < type.min_normal, sum(sizes), 0)
    return settle(step, step.element, bits, formula, operands, error)


def _number_wins(formula: Formula, step: Step, a: Value, b: Value) -> Value:
    """`minnum` and `maxnum`. Releases of LangRef differ on signaling NaNs, and on two zeros."""
    type, result = step.element.format, _exact(formula, step, a, b)
    are_zeros = ((a.bits | b.bits) == type.sign) & (a.bits != b.bits)
    if are_zeros.any():
        signless = assume(replace(step, words=frozenset(["nsz"])), step.element, result)
        assert signless.open is not None
        result.open = np.where(are_zeros, signless.open, 0 if result.open is None else result.open)
        result.slack = signless.slack
    return blur(result, type.is_signaling(a.bits) | type.is_signaling(b.bits), type.bits)


@defines("llvm.canonicalize")
def _canonicalize(step: Step, a: Value) -> Value:
    type, result = step.element.format, _exact(np.positive, step, a)
    quiet = type.is_nan(result.bits) * np.uint64(type.quiet)
    result.bits = result.bits | quiet
    if result.open is not None and result.slack is not None:
        result.open = result.open & ~(quiet * (result.slack == 0))
    return result


class _Approximation(NamedTuple):
    """A function that a back end turns into a native approximation."""

    formula: Formula
    domain: Callable[..., Flags]
    error: Callable[..., Floats]
    """From the result and the operands, in units of the type's precision."""


def _everywhere(*operands: Floats) -> Flags:
    return np.ones(operands[0].shape, bool)


_TRIGONOMETRIC = (lambda x: abs(x) <= 8), (lambda r, x: 64 + 0 * r)
_EXPONENTIAL = _everywhere, (lambda r, x: abs(r) * (4 + 8 * abs(x)))
_LOGARITHMIC = _everywhere, (lambda r, x: 4 * abs(r) + 4)
_APPROXIMATIONS = {
    "sin": _Approximation(np.sin, *_TRIGONOMETRIC),
    "cos": _Approximation(np.cos, *_TRIGONOMETRIC),
    "tanh": _Approximation(np.tanh, _everywhere, lambda r, x: 2**13 * abs(r)),
    "exp": _Approximation(np.exp, *_EXPONENTIAL),
    "exp2": _Approximation(np.exp2, _everywhere, lambda r, x: 4 * abs(r)),
    "exp10": _Approximation(partial(np.power, 10.0), *_EXPONENTIAL),
    "log": _Approximation(np.log, *_LOGARITHMIC),
    "log2": _Approximation(np.log2, *_LOGARITHMIC),
    "log10": _Approximation(np.log10, *_LOGARITHMIC),
    "pow": _Approximation(
        np.power,
        lambda x, y: (x > 2.0**-14) & np.isfinite(x) & np.isfinite(y),
        lambda r, x, y: abs(r) * (4 + 4 * abs(y) * (1 + abs(np.log2(x)))),
    ),
}


def _approximate(it: _Approximation, step: Step, *values: Value) -> Value:
    operands, type = _estimates(step, *values), step.element.format
    numbers = [x.value for x in operands]
    exact = it.formula(*numbers)
    result = type.decode(bits := type.encode(exact))
    precision = 2.0 ** -min(type.format.mantissa, 23)
    error = it.error(exact, *numbers) * precision + type.min_normal
    is_limit = ~np.isfinite(exact) | np.isinf(numbers[0])
    domain = it.domain(*numbers) & (_moderate(operands) if "afn" in step.words else True)
    if (is_inexact := either(*(x.is_inexact for x in operands))) is not None:
        domain = domain & ~is_inexact
    error = np.where(is_limit, type.format.min * (result == 0), error)
    return settle(step, step.element, bits, it.formula, operands, _outside(domain, error))


@defines("llvm.powi")
def _powi(step: Step, a: Value, power: Value) -> Value:
    """The order of the multiplications is left open."""
    [x], type = _estimates(step, a), step.element.format
    n = signed(power.bits, element_of(step.types[1]).bits).astype(np.float64)
    exact = x.value**n
    domain = x.is_moderate & x._replace(value=exact).is_moderate & (exact != 0)
    error = _outside(domain, abs(exact) * (abs(n) + 4) * 2.0 ** (2 - type.format.mantissa))
    result = settle(step, step.element, type.encode(exact), lambda x: x**n, [x], error)
    return spoil(blur(result, power.is_open, type.bits), power.poison)


@defines("llvm.ldexp")
def _ldexp(step: Step, a: Value, power: Value) -> Value:
    n = np.clip(signed(power.bits, element_of(step.types[1]).bits), -5000, 5000).astype(np.int32)
    note_peak(step, [Estimate(power, step.element.format, np.ldexp(1.0, n.clip(-999, 999)), None)])
    result = _exact(lambda x: np.ldexp(x, n), step, a)
    return spoil(blur(result, power.is_open, step.width), power.poison)


@defines("llvm.frexp")
def _frexp(step: Step, a: Value) -> Datum:
    assert isinstance(step.type, Struct)
    [x], width = _estimates(step, a), element_of(step.type.fields[1]).bits
    fraction = blur(_exact(lambda x: np.frexp(x)[0], step, a), x.is_inexact, step.width)
    exponent = Value(wrap(np.frexp(x.value)[1], width), a.poison)
    return fraction, blur(exponent, either(~np.isfinite(x.value), x.is_inexact), width)


@defines("llvm.modf")
def _modf(step: Step, a: Value) -> Datum:
    [x] = _estimates(step, a)
    fraction = _exact(lambda x: np.modf(x)[0], step, a)
    return blur(fraction, x.is_inexact, step.width), _exact(np.trunc, step, a)


@defines("llvm.sincos")
def _sincos(step: Step, a: Value) -> Datum:
    return tuple(_approximate(_APPROXIMATIONS[name], step, a) for name in ("sin", "cos"))


# These three change only the sign bit, even of a NaN.


@defines("fneg")
def _fneg(step: Step, a: Value) -> Value:
    return assume(
        step, step.element, Value(a.bits ^ step.element.format.sign, a.poison, a.open, a.slack)
    )


@defines("llvm.fabs")
def _fabs(step: Step, a: Value) -> Value:
    size = step.element.format.sign - 1
    open = None if a.open is None else if_any(a.open & size)
    return assume(step, step.element, Value(a.bits & size, a.poison, open, a.slack))


@defines("llvm.copysign")
def _copysign(step: Step, a: Value, b: Value) -> Value:
    type, signless = step.element.format, step.apply("llvm.fabs", step.element, a)
    result = spoil(replace(signless, bits=signless.bits | b.bits & type.sign), b.poison)
    sign = Estimate.of(step, b, step.element, is_arithmetic=False)
    if sign.slack is not None:
        is_open = ~np.isnan(sign.slack) & ~(abs(sign.value) > sign.slack)
        is_open &= (b.open is not None and b.open & type.sign != 0) | (sign.value == 0)
        result = blur(result, is_open, type.bits)
    return spoil(result, broken_promises(step, [sign]))


_ORDERS = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}
_ORDERS |= {"gt": np.greater, "ge": np.greater_equal}


@defines("fcmp")
def _fcmp(step: Step, a: Value, b: Value) -> Value:
    [predicate] = (
        x for x in step.words if x in ("true", "false", "ord", "uno") or x[1:] in _ORDERS
    )
    x, y = _estimates(step, a, b)
    is_unordered = np.isnan(x.value) | np.isnan(y.value)
    is_open = either(x.is_unknown, y.is_unknown)
    if predicate[1:] in _ORDERS:
        holds = np.where(
            is_unordered, predicate[0] == "u", _ORDERS[predicate[1:]](x.value, y.value)
        )
        slack = sum(np.fmax(each.slack, 0) for each in (x, y) if each.slack is not None)
        is_open = either(is_open, (slack > 0) & (abs(x.value - y.value) <= slack))
    else:
        holds = np.where(is_unordered, predicate in ("uno", "true"), predicate in ("ord", "true"))
    poison = either(a.poison, b.poison, broken_promises(step, [x, y]))
    return Value(holds.astype(np.uint64), if_any(poison), all_bits(is_open, 1))


@defines("llvm.is.fpclass")
def _is_class(step: Step, a: Value, mask: Value) -> Value:
    holds = step.element.format.classes(a.bits) & mask.bits[0] != 0
    return derive(
        holds.astype(np.uint64),
        1,
        Value(a.bits, a.poison),
        open=all_bits(unsure_of_class(step, a, step.element, int(mask.bits[0])), 1),
    )


def unsure_of_class(step: Step, a: Value, type: Real, mask: int) -> Flags | None:
    """Where it is open whether a float is in one of these classes."""
    x = Estimate.of(replace(step, words=frozenset()), a, type, is_arithmetic=False)
    if x.slack is None:
        return None
    low, high = (x.type.classes(x.type.encode(end)) for end in x.ends)
    possible = np.where(
        np.isnan(x.value), np.uint64(3), 2 * np.maximum(low, high) - np.minimum(low, high)
    )
    is_mixed = (possible & mask != 0) & (possible & mask != possible)
    is_unsure: Flags = np.isinf(x.slack) | (~np.isnan(x.slack) & is_mixed)
    return is_unsure


_DIRECTED: dict[str, Callable[..., Words]] = {
    "fadd": ieee.Float.add,
    "fsub": lambda type, x, y, rounding: type.add(x, -y, rounding),
    "fmul": ieee.Float.multiply,
    "fdiv": ieee.Float.divide,
    "fma": ieee.Float.fma,
    "sqrt": ieee.Float.root,
}


def _directed(name: str, step: Step, *values: Datum) -> Value:
    """A basic operation, after the code has changed a rounding mode."""
    if name not in _DIRECTED or step.modes.flushed or not step.words.isdisjoint(FAST):
        raise UnsupportedError(f"this {name} in another rounding mode")
    type, sources = step.element.format, [*leaves(values)]
    rounding = step.world.roundings.get(step.element.name, ieee.NEAREST)
    bits = _DIRECTED[name](type, *(type.decode(x.bits) for x in sources), rounding)
    result = settle(step, step.element, bits, np.positive, [])
    result = blur(result, either(*(x.is_open for x in sources)), type.bits)
    return spoil(result, either(*(x.poison for x in sources)))


def _constrained(name: str, step: Step, *operands: Datum) -> Datum:
    """Exceptions cannot be seen. A rounding mode is a promise of what the mode already is."""
    notes = [x.text.strip('!"') for x in step.instruction.operands if isinstance(x, Metadata)]
    if any(x.startswith("round.") for x in notes) and step.world.roundings:
        return _directed(name, step, *operands[: -len(notes)])
    for note in notes:
        if note.startswith("round.") and note not in ("round.dynamic", "round.tonearest"):
            raise UnsupportedError(f"a function that is called in the mode {note}")
    operation = operation_named(name) or operation_named(f"llvm.{name}")
    assert operation is not None
    count = len(operands) - len(notes)
    return operation(replace(step, words=step.words | {*notes}), *operands[:count])


_BASIC: dict[str, Formula] = {
    "fadd": np.add,
    "fsub": np.subtract,
    "fmul": np.multiply,
    "fdiv": np.divide,
    "frem": np.fmod,
    "llvm.sqrt": np.sqrt,
    **dict.fromkeys(["llvm.fma", "llvm.fmuladd"], lambda a, b, c: a * b + c),
}
for _name, _formula in _BASIC.items():
    defines(_name)(partial(_basic, _name, _formula))
ROUNDINGS: dict[str, Formula] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": _round_away,
    **dict.fromkeys(["rint", "nearbyint", "roundeven"], np.rint),
}
for _name, _formula in {
    **ROUNDINGS,
    "minimum": ieee.minimum,
    "maximum": ieee.maximum,
    "minimumnum": ieee.minimum_number,
    "maximumnum": ieee.maximum_number,
}.items():
    defines(f"llvm.{_name}")(partial(_exact, _formula))
defines("llvm.minnum")(partial(_number_wins, ieee.minimum_number))
defines("llvm.maxnum")(partial(_number_wins, ieee.maximum_number))
for _name, _it in _APPROXIMATIONS.items():
    defines(f"llvm.{_name}")(partial(_approximate, _it))
for _name in (
    *"fadd fsub fmul fdiv frem fma fmuladd sqrt ldexp powi minnum maxnum minimum maximum".split(),
    *"fcmp fptrunc fpext fptosi fptoui sitofp uitofp lrint llrint lround llround".split(),
    *ROUNDINGS,
    *_APPROXIMATIONS,
):
    defines(f"llvm.experimental.constrained.{_name}")(partial(_constrained, _name))
defines("llvm.experimental.constrained.fcmps")(partial(_constrained, "fcmp"))
