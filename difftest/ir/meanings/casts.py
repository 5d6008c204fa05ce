"""Conversions between types, and between address spaces."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from difftest.ir.meanings.estimates import Estimate, settle
from difftest.ir.meanings.floats import ROUNDINGS
from difftest.ir.objects import HIDDEN
from difftest.ir.operations import Step, defines
from difftest.ir.syntax import Metadata
from difftest.ir.types import Pointer, Real, Vector, element_of
from difftest.ir.values import Value, all_bits, blur, derive, either, if_any, rearrange, spoil
from difftest.machine.errors import UnsupportedError
from difftest.machine.memory import WINDOW_BYTES, WINDOWS, generic, window
from difftest.model.operands import Rounding, Space
from difftest.numerics import ieee
from difftest.numerics.formats import Floats
from difftest.numerics.integers import Bits, limits, ones, regroup, signed, wrap

_MODES = {"tonearest": Rounding.NEAREST, "towardzero": Rounding.ZERO}
_MODES |= {"upward": Rounding.UP, "downward": Rounding.DOWN}


def _resize(
    step: Step, a: Value, resize: Callable[[Bits], Bits], poison: Bits | None = None
) -> Value:
    open = None if a.open is None else resize(a.open)
    flags = None if poison is None else np.asarray(poison, bool)
    return derive(resize(a.bits), element_of(step.type).bits, a, poison=flags, open=open)


@defines("trunc")
def _trunc(step: Step, a: Value) -> Value:
    width = element_of(step.type).bits
    loses = either(
        a.bits >> width != 0 if "nuw" in step.words else None,
        signed(a.bits, width) != signed(a.bits, step.width) if "nsw" in step.words else None,
    )
    return _resize(step, a, partial(wrap, width=width), loses)


@defines("zext")
def _zext(step: Step, a: Value) -> Value:
    is_negative = a.bits >> step.width - 1 != 0 if "nneg" in step.words else None
    return _resize(step, a, partial(wrap, width=element_of(step.type).bits), is_negative)


@defines("sext")
def _sext(step: Step, a: Value) -> Value:
    return _resize(step, a, lambda x: wrap(signed(x, step.width), element_of(step.type).bits))


@defines("bitcast")
def _bitcast(step: Step, a: Value) -> Value:
    old, new = step.width, element_of(step.type).bits

    def recut(bits: Bits) -> Bits:
        elements = regroup(np.atleast_2d(bits), old, new)
        return elements if isinstance(step.type, Vector) else elements[0]

    if step.element == element_of(step.type):
        return rearrange(
            lambda x: np.atleast_2d(x) if isinstance(step.type, Vector) else x.ravel(), a
        )
    poison, open = all_bits(a.poison, old), None if a.open is None else recut(a.open)
    return Value(
        recut(a.bits), None if poison is None else np.asarray(recut(poison) != 0, bool), open
    )


@defines("ptrtoint", "ptrtoaddr")
def _ptrtoint(step: Step, a: Value) -> Value:
    step.space(0)
    width = element_of(step.type).bits
    result = _resize(step, a, partial(wrap, width=width))
    if a.origin is not None and a.open is not None and width >= step.width:
        result.origin = a.origin * (a.open != 0)
    return result


def with_origins(step: Step, pointer: Value, type: Pointer) -> Value:
    """A pointer that has none is based on the object at its address."""
    if pointer.origin is not None and pointer.origin.all():
        return pointer
    objects = step.heap.objects
    found = objects.find(generic(step.world.platform.space(type), pointer.bits))
    if (
        step.world.inputs and not step.world.jitter
    ):  # The compiler may put such an object elsewhere.
        found *= ~objects.has(found, HIDDEN)
    if pointer.open is not None:
        found *= pointer.open == 0
    origin = found if pointer.origin is None else np.where(pointer.origin, pointer.origin, found)
    return Value(pointer.bits, pointer.poison, pointer.open, origin=origin)


@defines("inttoptr")
def _inttoptr(step: Step, a: Value) -> Value:
    type = element_of(step.type)
    assert isinstance(type, Pointer)
    step.world.platform.space(type)
    result = _resize(step, a, partial(wrap, width=type.bits))
    result.origin = a.origin
    return with_origins(step, result, type)


@defines("addrspacecast")
def addrspacecast(step: Step, a: Value) -> Value:
    type, platform = element_of(step.type), step.world.platform
    assert isinstance(type, Pointer)
    source, goal = step.space(0), platform.space(type)
    if source is goal:
        return a
    narrow = [x for x in (source, goal) if window(x)]
    address = generic(source, a.bits) if window(source) else a.bits
    if goal is Space.GLOBAL:
        is_foreign = address >= WINDOWS[Space.PARAM]
    else:
        is_foreign = (address - np.uint64(window(goal)) >= WINDOW_BYTES) & (
            goal is not Space.GENERIC
        )
    bits = address - np.uint64(window(goal)) & ones(type.bits)
    is_unknown = None
    if narrow:
        null = platform.narrow_null
        is_null = a.bits == ((null or 0) if window(source) else 0)
        bits = np.where(is_null, np.uint64((null or 0) if window(goal) else 0), bits)
        if window(source):  # A wide pointer to a small memory may lie beyond its window.
            is_foreign |= a.bits >= WINDOW_BYTES
        is_foreign, is_unknown = is_foreign & ~is_null, is_null & (null is None)
    open = (
        None
        if a.open is None
        else (a.open | ones(64) * (a.open != 0).astype(np.uint64) << 32) & ones(type.bits)
    )
    if source is Space.LOCAL:  # The generic form of a private address may hold the lane.
        open = np.full_like(bits, ones(32) << 32) * (bits != 0) | (0 if open is None else open)
    result = Value(bits, a.poison, if_any(open), origin=a.origin)
    return spoil(blur(result, is_unknown, type.bits), is_foreign)


def _change_format(step: Step, a: Value, rounding: Rounding = Rounding.NEAREST) -> Value:
    type = element_of(step.type)
    assert isinstance(type, Real)
    x = Estimate.of(step, a, step.element)
    bits = type.format.encode(x.value, rounding)
    is_signaling = x.type.is_signaling(a.bits)
    bits = np.where(is_signaling, np.uint64(type.format.infinity | 1), bits)
    error = None
    if not step.words.isdisjoint(
        ("afn", "contract", "reassoc")
    ):  # It may be rounded twice, or not.
        error = np.where(np.isfinite(x.value), abs(type.format.decode(bits) - x.value), 0)
        error *= 1 + 2 * ("afn" in step.words)
    return settle(step, type, bits, np.positive, [x], error)


defines("fptrunc", "fpext")(_change_format)


@defines("llvm.convert.from.fp16")
def _from_half_bits(step: Step, a: Value) -> Value:
    return _change_format(replace(step, types=(Real("half"),)), a)


@defines("llvm.fptrunc.round")
def _truncate_in_mode(step: Step, a: Value, _: object) -> Value:
    mode = step.instruction.operands[-1]
    assert isinstance(mode, Metadata)
    if (name := mode.text.strip('!"').removeprefix("round.")) not in _MODES:
        raise UnsupportedError(f"the rounding mode {name}")
    return _change_format(step, a, _MODES[name])


def _to_float(is_signed: bool, step: Step, a: Value) -> Value:
    type = element_of(step.type)
    assert isinstance(type, Real)
    bits = type.format.from_integers(signed(a.bits, step.width) if is_signed else a.bits)
    is_negative = np.asarray(a.bits >> step.width - 1 != 0, bool) if "nneg" in step.words else None
    return derive(bits, type.bits, a, poison=is_negative)


def _to_integer(
    whole: Callable[[Floats], Floats], is_signed: bool, outside: str, step: Step, a: Value
) -> Value:
    """`outside` is what a number that does not fit gives: saturated, open or poison."""
    x, width = Estimate.of(step, a, step.element), element_of(step.type).bits
    number = whole(x.value)
    result = Value(ieee.to_integers(number, width, is_signed), a.poison)
    is_open = either(x.is_unknown, *((whole(end) != number) & (number == number) for end in x.ends))
    if outside == "saturated":
        return blur(result, is_open, width)
    low, high = limits(min(width, 1023), is_signed)
    misfits = either(~((number >= float(low)) & (number < float(high + 1))), is_open)
    return spoil(result, misfits) if outside == "poison" else blur(result, misfits, width)


for _sign, _is_signed in (("u", False), ("s", True)):
    defines(f"{_sign}itofp")(partial(_to_float, _is_signed))
    defines(f"fpto{_sign}i")(partial(_to_integer, np.trunc, _is_signed, "poison"))
    defines(f"llvm.fpto{_sign}i.sat")(partial(_to_integer, np.trunc, _is_signed, "saturated"))
for _name in ("round", "rint"):
    defines(f"llvm.l{_name}", f"llvm.ll{_name}")(
        partial(_to_integer, ROUNDINGS[_name], True, "open")
    )
