"""Floats that LangRef does not fix to the bit, and how that carries through an operation.

Such a float is a number with a slack. An operation is worked out at the corners of the intervals of
its operands, which bounds the result if it is monotonic in each on either side of zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from difftest.ir.operations import Step
from difftest.ir.types import Real
from difftest.ir.values import Value, either, if_any
from difftest.numerics.formats import Floats
from difftest.numerics.ieee import Float
from difftest.numerics.integers import Flags, ones
from difftest.numerics.layout import Words


class Estimate(NamedTuple):
    source: Value
    type: Float
    value: Floats
    slack: Floats | None
    """NaN where the bits are exact. Zero leaves open only the sign of a zero, or which NaN."""

    @staticmethod
    def of(step: Step, source: Value, type: Real, *, is_arithmetic: bool = True) -> Estimate:
        format = type.format
        value, slack = format.decode(source.bits), None
        if source.open is not None:
            slack = np.where(source.open, np.inf if source.slack is None else source.slack, np.nan)
        if is_arithmetic and type.name in step.modes.zeroed and not step.world.inputs:
            # What a pass has written may count on the zero, which LangRef demands.
            zero = 0.0 if "+0" in step.modes.flushed else np.copysign(0, value)
            value = np.where(_is_subnormal(value, format), zero, value)
        elif is_arithmetic and type.name in step.modes.flushed:
            slack = _widened(slack, _is_subnormal(value, format), abs(value))
        if "nsz" in step.words:
            slack = _widened(slack, value == 0, 0)
        return Estimate(source, format, value, slack)

    @property
    def ends(self) -> tuple[Floats, ...]:
        if self.slack is None:
            return (self.value,)
        is_exact = np.isnan(self.slack)
        low, high = -(self.slack - self.value), self.value + self.slack
        return np.where(is_exact, self.value, low), np.where(is_exact, self.value, high)

    @property
    def extremes(self) -> tuple[Floats, ...]:
        """The ends, and a zero between them: there an operation may turn, or have a pole."""
        low, high = (ends := self.ends)[0], ends[-1]
        has_zero = (low < 0) & (high > 0)
        return (*ends, np.where(has_zero, 0, low)) if has_zero.any() else ends

    @property
    def is_inexact(self) -> Flags | None:
        return None if self.slack is None else self.slack > 0

    @property
    def is_unknown(self) -> Flags | None:
        return None if self.slack is None else np.isinf(self.slack)

    @property
    def is_moderate(self) -> Flags:
        """Whether a few products and quotients of such numbers stay normal, in any order."""
        limit = 2.0 ** (-self.type.format.min_exponent // 4 + 1)
        flags: Flags = (abs(self.value) <= limit) & (
            (abs(self.value) >= 1 / limit) | (self.value == 0)
        )
        return flags


def _is_subnormal(values: Floats, type: Float) -> Flags:
    flags: Flags = (abs(values) < type.min_normal) & (values != 0)
    return flags


def _widened(slack: Floats | None, where: Flags | None, more: Floats | float) -> Floats | None:
    if where is None or not where.any():
        return slack
    if slack is None:
        return np.where(where, more, np.nan)
    return np.where(where, np.fmax(slack, 0) + more, slack)


def ulp(values: Floats, type: Float) -> Floats:
    return type.format.ulp(np.where(values == 0, type.format.min, values))


def settle(
    step: Step,
    type: Real,
    bits: Words,
    formula: Callable[..., Floats],
    operands: Sequence[Estimate],
    error: Floats | None = None,
) -> Value:
    """The result of arithmetic. `error` is the slack that the operation itself adds."""
    format = type.format
    result = format.decode(bits)
    poison = either(*(x.source.poison for x in operands))
    if not step.world.inputs:  # What a pass has written needs only one of its possible runs.
        return assume(step, type, _value(format, bits, result, None, poison), operands)
    note_peak(step, [*operands, Estimate(Value(bits), format, result, None)])
    if "reassoc" in step.words:  # In another order, any earlier number may overflow or vanish.
        error = np.where(np.isinf(step.threads.peak), np.inf, 0 if error is None else error)
        error = np.broadcast_to(error, result.shape)
    slack = (
        None
        if error is None
        else _widened(None, ~(error <= 0), np.nan_to_num(error, nan=np.inf, posinf=np.inf))
    )
    if any(x.slack is not None for x in operands):
        spread = np.zeros(result.shape)
        for corner in product(*(x.extremes for x in operands)):
            other = formula(*corner)
            is_same = (other == result) | (np.isnan(other) & np.isnan(result))
            spread = np.maximum(spread, np.where(is_same, 0, abs(other - result)))
        is_loose = either(*(~np.isnan(x.slack) for x in operands if x.slack is not None))
        is_inexact = either(*(x.is_inexact for x in operands))
        slack = _widened(slack, is_loose & (result == 0), 0)
        slack = _widened(
            slack, is_inexact & np.isfinite(result), spread + ulp(abs(result) + spread, format)
        )
        is_lost = either(is_loose & ~np.isfinite(spread), *(x.is_unknown for x in operands))
        slack = _widened(slack, is_lost, np.inf)
    if type.name in step.modes.flushed:
        is_tiny = (abs(result) <= format.min_normal + np.fmax(0, 0 if slack is None else slack)) & (
            result != 0
        )
        slack = _widened(slack, is_tiny, abs(result))
        slack = _widened(
            slack, (result == 0) & np.signbit(result) & ("+0" in step.modes.flushed), 0
        )
    if slack is not None:
        slack = np.where((slack > 0) & ~(abs(result) + slack <= format.format.max), np.inf, slack)
    slack = _widened(slack, np.isnan(result), 0)
    return assume(step, type, _value(format, bits, result, slack, poison), operands)


def note_peak(step: Step, numbers: Sequence[Estimate]) -> None:
    threads = step.threads
    for x in numbers:
        sizes = np.atleast_2d(np.where(x.is_moderate, abs(x.value), np.inf)).max(axis=0)
        threads.peak = np.where(threads.active, np.maximum(threads.peak, sizes), threads.peak)


def _value(
    type: Float, bits: Words, result: Floats, slack: Floats | None, poison: Flags | None
) -> Value:
    poison = None if poison is None else np.broadcast_to(poison, bits.shape)
    if slack is None:
        return Value(bits, poison)
    slack = np.broadcast_to(slack, bits.shape)
    special = np.where(np.isnan(result), np.uint64(type.sign | type.fraction), np.uint64(type.sign))
    open = np.where(slack > 0, np.uint64(ones(type.bits)), special * (slack == 0))
    return Value(bits, poison, if_any(open), np.nan_to_num(slack, nan=0, posinf=np.inf))


def broken_promises(step: Step, numbers: Sequence[Estimate]) -> Flags | None:
    """Where `nnan` or `ninf` may not hold."""
    tests = [test for flag, test in (("nnan", np.isnan), ("ninf", np.isinf)) if flag in step.words]
    unknown = (x.is_unknown for x in numbers if tests)
    return either(*(test(x.value) for test in tests for x in numbers), *unknown)


def assume(step: Step, type: Real, value: Value, operands: Sequence[Estimate] = ()) -> Value:
    """Apply `nnan`, `ninf` and `nsz` to a result."""
    if step.words.isdisjoint(("nnan", "ninf", "nsz")):
        return value
    own = Estimate.of(step, value, type, is_arithmetic=False)
    poison = if_any(either(value.poison, broken_promises(step, [own, *operands])))
    if "nsz" not in step.words or own.slack is None:
        return Value(value.bits, poison, value.open, value.slack)
    open = (own.value == 0) * np.uint64(type.format.sign) | (
        0 if value.open is None else value.open
    )
    return Value(value.bits, poison, open, np.nan_to_num(own.slack, nan=0, posinf=np.inf))
