"""Integer arithmetic, logic and comparisons."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from difftest.ir.operations import Step, defines
from difftest.ir.threads import Reason
from difftest.ir.types import Pointer, element_of
from difftest.ir.values import Value, all_bits, derive, either
from difftest.model.operands import Space
from difftest.numerics import integers
from difftest.numerics.integers import Bits, Flags, exact, ones, overflows, signed, wrap

_RING = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _open(value: Value) -> Bits:
    return np.zeros_like(value.bits) if value.open is None else value.open


def _has_open(*values: Value) -> bool:
    return any(value.open is not None for value in values)


def _exactly(name: str, step: Step, a: Value, b: Value, is_signed: bool) -> Any:
    return _RING[name](*(exact(x.bits, step.width, is_signed) for x in (a, b)))


def _ring(name: str, step: Step, a: Value, b: Value) -> Value:
    width, mask = step.width, ones(step.width)
    bits = _RING[name](a.bits, b.bits) & mask
    if name == "sub" and a.origin is not None and b.origin is not None:
        # Two addresses in one object are a known distance apart, wherever it lies.
        is_known = (a.origin == b.origin) & (a.origin != 0)
        a, b = (Value(x.bits, x.poison, np.where(is_known, 0, _open(x))) for x in (a, b))
    flags = [flag for flag in ("nuw", "nsw") if flag in step.words]
    wraps = (overflows(_exactly(name, step, a, b, x == "nsw"), width, x == "nsw") for x in flags)
    open: Bits | None = None
    if _has_open(a, b):  # Carries go only upwards.
        open = _open(a) | _open(b)
        open = (open | ~open + 1) & mask
    result = derive(bits, width, a, b, poison=either(*wraps), open=open)
    if name != "mul" and a.origin is not None and b.open is None:
        result.origin = a.origin
    return result


def _with_overflow(name: str, is_signed: bool, step: Step, a: Value, b: Value) -> tuple[Value, ...]:
    result = _exactly(name, step, a, b, is_signed)
    wraps = overflows(result, step.width, is_signed).astype(np.uint64)
    return derive(wrap(result, step.width), step.width, a, b), derive(wraps, 1, a, b)


def _saturating(name: str, is_signed: bool, step: Step, a: Value, b: Value) -> Value:
    result = integers.saturate(_exactly(name, step, a, b, is_signed), step.width, is_signed)
    return derive(result, step.width, a, b)


def _divide(is_signed: bool, is_remainder: bool, step: Step, a: Value, b: Value) -> Value:
    width, threads = step.width, step.threads
    threads.require_known(Value(b.bits, b.poison, b.open), "a divisor")
    threads.drop(b.bits == 0, "it divides by zero")
    if is_signed:
        may_be_lowest = either(a.bits == 1 << width - 1, a.poison, a.is_open)
        threads.drop((b.bits == ones(width)) & may_be_lowest, "a division overflows")
    if width > 32:
        threads.steps += threads.active * width  # It may become a loop over the bits.
    x, y = (exact(value.bits, width, is_signed) for value in (a, b))
    quotient = integers.truncating_divide(x, y)
    remainder = x - quotient * y
    is_inexact = np.asarray(remainder != 0, bool) if "exact" in step.words else None
    return derive(
        wrap(remainder if is_remainder else quotient, width), width, a, b, poison=is_inexact
    )


def _shifted(name: str, bits: Bits, amount: Bits, width: int) -> Bits:
    if name == "ashr":
        numbers = signed(bits, width)
        return wrap(numbers >> amount.astype(numbers.dtype), width)
    return bits << amount & ones(width) if name == "shl" else bits >> amount


def _shift(name: str, step: Step, a: Value, b: Value) -> Value:
    width = step.width
    is_far = np.asarray(b.bits >= width, bool)
    amount = np.where(is_far, 0, b.bits)
    bits = _shifted(name, a.bits, amount, width)
    inverses = {"nuw": "lshr", "nsw": "ashr", "exact": "shl"}
    flagged = [inverses[flag] for flag in inverses if flag in step.words]
    loses = either(*(_shifted(x, bits, amount, width) != a.bits for x in flagged))
    open = None if a.open is None else _shifted(name, a.open, amount, width)
    poison = either(is_far, b.poison, b.is_open)
    result = derive(bits, width, a, poison=loses, open=open)
    return derive(bits, width, Value(bits, either(result.poison, poison)), open=result.open)


def _saturating_shift(is_signed: bool, step: Step, a: Value, b: Value) -> Value:
    is_far = np.asarray(b.bits >= step.width, bool)
    number = (signed(a.bits, step.width) if is_signed else a.bits).astype(object)
    bits = integers.saturate(
        number << np.where(is_far, 0, b.bits).astype(object), step.width, is_signed
    )
    return derive(bits, step.width, a, b, poison=is_far)


@defines("and")
def _and(step: Step, a: Value, b: Value) -> Value:
    open = None
    if _has_open(a, b):
        open = (_open(a) | _open(b)) & (a.bits | _open(a)) & (b.bits | _open(b))
    return derive(a.bits & b.bits, step.width, a, b, open=open)


@defines("or")
def _or(step: Step, a: Value, b: Value) -> Value:
    open, may_be = None, (a.bits, b.bits)
    if _has_open(a, b):
        open = (_open(a) | _open(b)) & (~a.bits | _open(a)) & (~b.bits | _open(b))
        may_be = a.bits | _open(a), b.bits | _open(b)
    overlaps = np.asarray(may_be[0] & may_be[1] != 0, bool) if "disjoint" in step.words else None
    poison = Value(a.bits, either(a.poison, b.poison, overlaps))
    return derive(a.bits | b.bits, step.width, poison, open=open)


@defines("xor")
def _xor(step: Step, a: Value, b: Value) -> Value:
    open = _open(a) | _open(b) if _has_open(a, b) else None
    return derive(a.bits ^ b.bits, step.width, a, b, open=open)


def compare(predicate: str, a: Bits, b: Bits, width: int) -> Flags:
    x, y = (signed(bits, width) if predicate[0] == "s" else bits for bits in (a, b))
    return np.asarray(_RELATIONS[predicate[-2:]](x, y), bool)


@defines("icmp")
def _icmp(step: Step, a: Value, b: Value) -> Value:
    [predicate] = (x for x in step.words if x[-2:] in _RELATIONS and len(x) <= 3)
    bits = compare(predicate, a.bits, b.bits, step.width).astype(np.uint64)
    differs = None
    if "samesign" in step.words:
        differs = np.asarray((a.bits ^ b.bits) >> step.width - 1 != 0, bool)
    if _has_open(a, b):
        is_settled = np.zeros(bits.shape, bool)
        if predicate in ("eq", "ne"):
            is_settled |= np.asarray((a.bits ^ b.bits) & ~(_open(a) | _open(b)) != 0, bool)
        if isinstance(step.element, Pointer):
            is_settled |= _are_placed(step, a, b, is_equality=predicate in ("eq", "ne"))
        a, b = (Value(x.bits, x.poison, np.where(is_settled, 0, _open(x))) for x in (a, b))
    return derive(bits, 1, a, b, poison=differs)


def _are_placed(step: Step, a: Value, b: Value, *, is_equality: bool) -> Flags:
    """Whether two pointers compare alike wherever the compiler puts their objects."""
    first, second = (
        np.zeros(x.bits.shape, np.int32) if x.origin is None else x.origin for x in (a, b)
    )
    is_known = ((first != 0) | (_open(a) == 0)) & ((second != 0) | (_open(b) == 0))
    # An alloca may lie at 0 in its own space, and share its place with another.
    is_apart = (step.space(0) is Space.GENERIC or (first != 0) & (second != 0)) & (
        (_open(a) == 0) | (_open(b) == 0)
    )
    return np.asarray(is_known & ((first == second) | (is_equality & is_apart)), bool)


def _extreme(predicate: str, step: Step, a: Value, b: Value) -> Value:
    bits = np.where(compare(predicate, a.bits, b.bits, step.width), a.bits, b.bits)
    return derive(bits, step.width, a, b)


def _three_way(sign: str, step: Step, a: Value, b: Value) -> Value:
    more, less = (compare(sign + x, a.bits, b.bits, step.width) for x in ("gt", "lt"))
    width = element_of(step.type).bits
    return derive(wrap(more.astype(np.int64) - less, width), width, a, b)


@defines("llvm.abs")
def _abs(step: Step, a: Value, is_strict: Value) -> Value:
    width = step.width
    bits = np.where(a.bits >> width - 1, ~a.bits + 1 & ones(width), a.bits)
    is_lowest = np.asarray(a.bits == 1 << width - 1, bool) if is_strict.bits[0] else None
    return derive(bits, width, a, poison=is_lowest)


def _count(count: Callable[[Bits, int], Bits], step: Step, a: Value, *is_strict: Value) -> Value:
    is_zero = np.asarray(a.bits == 0, bool) if is_strict and is_strict[0].bits[0] else None
    return derive(wrap(count(a.bits, step.width), step.width), step.width, a, poison=is_zero)


def _permute(move: Callable[[Bits, int], Bits], step: Step, a: Value) -> Value:
    open = None if a.open is None else move(a.open, step.width)
    return derive(move(a.bits, step.width), step.width, a, open=open)


def _funnel(is_left: bool, step: Step, high: Value, low: Value, amount: Value) -> Value:
    width = step.width
    count = amount.bits % width if width > 1 else amount.bits * 0
    up = count if is_left else width - count

    def shifted(a: Bits, b: Bits) -> Bits:
        result: Bits = (a << up | b >> width - up) & ones(width)
        return result

    open = None
    if _has_open(high, low, amount):
        everything = all_bits(amount.is_open, width)
        open = shifted(_open(high), _open(low)) | (0 if everything is None else everything)
    return derive(shifted(high.bits, low.bits), width, high, low, amount, open=open)


def _fixed_point(
    is_signed: bool, is_saturating: bool, step: Step, a: Value, b: Value, scale: Value
) -> Value:
    """Which way the product is rounded is left open."""
    width, shift = step.width, int(scale.bits[0])
    product = _exactly("mul", step, a, b, is_signed)
    result, is_inexact = product >> shift, np.asarray(product & ones(shift) != 0, bool)
    if not is_saturating:
        # LangRef does not say whether a factor that may be anything counts as an overflow.
        if (is_unknown := either(a.poison, a.is_open, b.poison, b.is_open)) is not None:
            step.threads.drop(is_unknown, Reason("a fixed-point product may overflow", False))
        step.threads.drop(overflows(result, width, is_signed), "a fixed-point product overflows")
    inexact = Value(a.bits, open=all_bits(is_inexact, width))
    return derive(integers.saturate(result, width, is_signed), width, a, b, inexact)


@defines("llvm.clmul")
def _carryless(step: Step, a: Value, b: Value) -> Value:
    terms = [(a.bits << i) * (b.bits >> i & 1) for i in range(step.width)]
    return derive(np.bitwise_xor.reduce(terms) & ones(step.width), step.width, a, b)


for _name in _RING:
    defines(_name)(partial(_ring, _name))
for _name in ("shl", "lshr", "ashr"):
    defines(_name)(partial(_shift, _name))
for _sign, _is_signed in (("u", False), ("s", True)):
    defines(f"{_sign}div")(partial(_divide, _is_signed, False))
    defines(f"{_sign}rem")(partial(_divide, _is_signed, True))
    defines(f"llvm.{_sign}min")(partial(_extreme, f"{_sign}lt"))
    defines(f"llvm.{_sign}max")(partial(_extreme, f"{_sign}gt"))
    defines(f"llvm.{_sign}cmp")(partial(_three_way, _sign))
    defines(f"llvm.{_sign}shl.sat")(partial(_saturating_shift, _is_signed))
    defines(f"llvm.{_sign}mul.fix")(partial(_fixed_point, _is_signed, False))
    defines(f"llvm.{_sign}mul.fix.sat")(partial(_fixed_point, _is_signed, True))
    for _name in _RING:
        defines(f"llvm.{_sign}{_name}.with.overflow")(partial(_with_overflow, _name, _is_signed))
        defines(f"llvm.{_sign}{_name}.sat")(partial(_saturating, _name, _is_signed))
defines("llvm.ctpop")(partial(_count, lambda bits, width: integers.population(bits)))
defines("llvm.ctlz")(partial(_count, lambda bits, width: width - integers.length(bits)))
defines("llvm.cttz")(partial(_count, integers.trailing_zeros))
defines("llvm.bswap")(partial(_permute, integers.swap_bytes))
defines("llvm.bitreverse")(partial(_permute, integers.reverse))
defines("llvm.fshl")(partial(_funnel, True))
defines("llvm.fshr")(partial(_funnel, False))
