"""The reference for the floating-point instructions, with what the ISA leaves open of each."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from difftest.backends.nvptx.families.approximate import Approximate
from difftest.backends.nvptx.families.floats import FloatOp, MinMax, Rounded, Sign
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.numerics.floats import LARGEST_DIVISOR, Operation
from difftest.backends.nvptx.numerics.hard_floats import draw_floats, hard_cases, identities
from difftest.machine.semantics import Semantics, Tolerances, Values, computes
from difftest.machine.views import Grid
from difftest.model.operands import Rounding
from difftest.numerics import ieee
from difftest.numerics.formats import Floats
from difftest.numerics.integers import ones
from difftest.numerics.layout import Ints, Words

Tolerance = Callable[..., Floats]
"""From the operation and the bits of the flushed sources."""
_EITHER_ZERO = 5e-324
_UNSTATED = 2.0**-18
"""The relative error that is assumed for f64, where the ISA gives none. `.ftz` keeps 20 bits."""


def _of_rounding(it: Operation, *sources: Words) -> Floats:
    """The ISA does not say whether a result is flushed before it is rounded, nor whether a clamp
    keeps the sign of a zero."""
    tolerance = np.zeros(sources[0].shape)
    if it.ftz or it.sat or it.relu:
        result = it.flushed(it.rounded(*sources))
        tolerance[(result == it.type.sign) & (it.sat or it.relu)] = _EITHER_ZERO
        if it.ftz and (is_least := abs(it.type.decode(result)) == it.type.min_normal).any():
            inward = it._replace(rounding=Rounding.ZERO).rounded(*sources)
            tolerance[is_least & (inward != result)] = it.type.min_normal
    return tolerance


def _of_out_of_bounds(it: Operation, *sources: Words) -> Floats:
    """`.oob` gives zero for one NaN, whose bits the ISA does not give."""
    has_nan = np.logical_or.reduce([*map(it.type.is_nan, sources)])
    return np.where(has_nan, np.inf, _of_rounding(it, *sources))


def _of_sine(ulp: Floats, result: Floats, x: Floats) -> Floats:
    return np.select([abs(x) <= 2 * np.pi, abs(x) <= 100 * np.pi], [2**-20.5, 2**-14.7], np.inf)


_ERRORS: Mapping[str, Callable[..., Floats]] = {
    "div.f32": lambda ulp, result, x, y: 2 * ulp,
    "rcp.f32": lambda ulp, result, x: ulp,
    "sqrt.f32": lambda ulp, result, x: result * 2**-23,
    "rsqrt.f32": lambda ulp, result, x: result * 2**-22.9,
    "sin.f32": _of_sine,
    "cos.f32": _of_sine,
    "lg2.f32": lambda ulp, result, x: np.maximum(result, 1) * 2**-22,
    "ex2.f32": lambda ulp, result, x: 2 * ulp,
    "ex2.f16": lambda ulp, result, x: result * 2**-9.9,
    "ex2.bf16": lambda ulp, result, x: result * 2**-7,
    "rcp.f64": lambda ulp, result, x: result * _UNSTATED,
    "rsqrt.f64": lambda ulp, result, x: result * _UNSTATED,
}
"""From the notes on each instruction. `result` is a magnitude, and `ulp` the unit there."""


def _of_approximation(it: Operation, *sources: Words) -> Floats:
    type, numbers = it.type, [*map(it.type.decode, sources)]
    result = abs(type.decode(it.rounded(*sources)))
    size = np.minimum(np.nan_to_num(result), type.format.max)
    ulp = type.format.ulp(np.maximum(size, type.format.min))
    # Half a unit lies between the exact result and the one that the tolerance is measured from.
    error = _ERRORS[f"{it.opcode}.{type.name}"](ulp, size, *numbers) + ulp / 2
    if it.ftz:
        may_flush, must_flush = size - error < type.min_normal, size + error < type.min_normal
        error = np.where(must_flush, 0, error + type.min_normal * may_flush)
    error = np.where(np.isfinite(result) & (size + error > type.format.max), np.inf, error)
    # The ISA lists the results for zeros, infinities and NaN.
    is_fixed = np.logical_or.reduce([(x == 0) | ~np.isfinite(x) for x in numbers])
    if it.opcode == "div" and it.approx:
        divisor = abs(numbers[1])
        is_subnormal = (divisor > 0) & (divisor < type.min_normal)
        is_fixed = (is_fixed | (divisor > LARGEST_DIVISOR)) & ~is_subnormal
        error = np.where(is_subnormal, np.inf, error)
    return np.where(is_fixed | np.isnan(result), 0, error)


def _exact(it: Operation, *sources: Words) -> Floats:
    return np.zeros(sources[0].shape)


def _semantics(op: FloatOp, it: Operation, tolerance: Tolerance) -> Semantics:
    type, length = it.type, op.type.register.length
    names = [register.name for register in op.signature().inputs]
    shifts = np.arange(length, dtype=np.uint64) * type.bits

    def split(register: Words) -> Words:
        """As [lane, element]."""
        return register[:, None] >> shifts & ones(type.bits)

    def join(elements: Words) -> Words:
        register: Words = np.bitwise_or.reduce(elements << shifts, axis=1)
        return register

    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        parts = [draw_floats(rng, type, len(names), special) for _ in shifts]
        return dict(zip(names, map(join, np.stack(parts, axis=2)), strict=True))

    def apply(values: Values, machine: PtxMachine) -> Values:
        return {"d": join(it(*(split(values[name]) for name in names)))}

    @np.errstate(all="ignore")
    def tolerances(values: Values, results: Values, machine: PtxMachine) -> Tolerances:
        return {"d": tolerance(it, *(it.flushed(split(values[name])) for name in names))}

    def grid(values: Values, name: str) -> Grid:
        def assign(codes: Ints) -> None:
            values[name] = join(codes.astype(np.uint64))

        codes = split(values[name]).view(np.int64)
        return Grid(name, type.name, codes, "a row for each lane", [name], assign)

    def packed(codes: Words) -> list[int]:
        return [*map(int, join(np.resize(codes, (-(-len(codes) // length), length))))]

    splats = [*map(int, join(identities(type)[:, None]))]
    return Semantics(
        draw,
        apply,
        is_lanewise=True,
        free=frozenset(names),
        edges=dict(zip(names, map(packed, hard_cases(type, len(names))), strict=True)),
        constants=dict.fromkeys(names, splats) if len(names) > 1 else {},
        has_open_nans=True,
        tolerances=tolerances,
        view_inputs=lambda values, machine: [grid(values, name) for name in names],
        view_results=lambda values, machine: [grid(values, "d")],
    )


def _operation(op: FloatOp, **modifiers: bool) -> Operation:
    return Operation(
        op.form, ieee.BY_NAME[op.type.element], Rounding.NEAREST, ftz=op.ftz, **modifiers
    )


@computes
@cache
def _rounded(op: Rounded) -> Semantics:
    it = _operation(op, sat=op.clamp == "sat", relu=op.clamp == "relu")._replace(rounding=op.round)
    return _semantics(op, it, _of_out_of_bounds if op.oob else _of_rounding)


@computes
@cache
def _min_max(op: MinMax) -> Semantics:
    return _semantics(op, _operation(op, nan=op.nan, xorsign=op.xorsign, abs=op.xorsign), _exact)


@computes
@cache
def _sign(op: Sign) -> Semantics:
    return _semantics(op, _operation(op), _exact)


@computes
@cache
def _approximate(op: Approximate) -> Semantics:
    return _semantics(op, _operation(op, approx=not op.full, full=op.full), _of_approximation)
