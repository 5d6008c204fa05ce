"""What the ops that move values between lanes compute, under any execution mask."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.families.dpp import CONTROLS, Dpp, Dpp8
from difftest.backends.amdgpu.families.lanes import (
    Permlane,
    PermlaneGroup,
    PermlaneSwap,
    Permute,
    Swizzle,
)
from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.wave import parted, words_in
from difftest.backends.amdgpu.numerics.lanes import (
    NOWHERE,
    dpp_enabled,
    dpp_sources,
    group_sources,
    permuted,
    swizzle_sources,
)
from difftest.backends.amdgpu.op import GfxOp
from difftest.machine.semantics import Semantics, Unknown, Values, computes
from difftest.model.operands import Scalar
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Dwords, Ints
from difftest.numerics.noise import numbers
from difftest.numerics.scalars import ScalarType

Drawer = Callable[[np.random.Generator, int], Ints]
"""`drawer(rng, lanes)` gives a word for each lane."""


def active_in(machine: GfxMachine) -> Flags:
    return machine.active(machine.hardware.wave)


def word_of(values: Values, name: str) -> Ints:
    return values[name][:, 0].astype(np.int64)


def any_value(rng: np.random.Generator, type: Scalar, lanes: int, special: bool) -> Dwords:
    if type.bits > 64:
        return rng.integers(2**32, size=(lanes, words_in(type)), dtype=np.uint32)
    if type.bits == 1:
        return rng.integers(2, size=(lanes, 1), dtype=np.uint32)
    kind = ScalarType("f" if type.float_bits else "u", type.bits)
    return parted(numbers(rng, kind, lanes, special), words_in(type))


def across_lanes(
    op: GfxOp,
    apply: Callable[[Values, GfxMachine], Values],
    open_lanes: Callable[[Values, GfxMachine, Unknown], Flags],
    uniform: str = "",
    drawers: Mapping[str, Drawer] = {},
) -> Semantics:
    """`drawers` are for the inputs that leave the result open if they hold just any bits."""
    inputs = op.signature().inputs

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        lanes = machine.hardware.wave
        values = {x.name: any_value(rng, x.type, lanes, special) for x in inputs}
        values |= {k: x(rng, lanes).astype(np.uint32)[:, None] for k, x in drawers.items()}
        return values | {name: values[name][[0] * lanes] for name in uniform.split()}

    return Semantics(
        draw,
        apply,
        is_warp_wide=op.is_wave_wide,
        open_lanes=open_lanes,
        uniform=frozenset(uniform.split()),
        free=frozenset(x.name for x in inputs),
    )


class Gather(NamedTuple):
    """What each lane gets: `a` of the lane in `sources`, or else its own `old`, or else zero."""

    sources: Ints
    fetches: Flags | bool = True
    keeps: Flags | bool = False
    is_open: Flags | bool = False


def gathering(
    op: GfxOp,
    gather: Callable[[Values, GfxMachine], Gather],
    uniform: str = "",
    drawers: Mapping[str, Drawer] = {},
) -> Semantics:
    """The inputs other than `a` and `old` choose the lanes. Without `old`, what stays is open."""

    def apply(values: Values, machine: GfxMachine) -> Values:
        sources, fetches, keeps, _ = gather(values, machine)
        fetched = values["a"][sources] * np.reshape(fetches, (-1, 1))
        return {"d": np.where(np.reshape(keeps, (-1, 1)), values.get("old", fetched), fetched)}

    def open_lanes(values: Values, machine: GfxMachine, unknown: Unknown) -> Flags:
        sources, fetches, keeps, is_open = gather(values, machine)
        flags = np.where(keeps, unknown.get("old", True), unknown["a"][sources] & fetches)
        for name in unknown.keys() - {"a", "old"}:
            flags |= unknown[name]
        return flags | is_open

    return across_lanes(op, apply, open_lanes, uniform, drawers)


def _or_zero(sources: Ints, machine: GfxMachine) -> Gather:
    """An inactive lane gives zero."""
    return Gather(sources, active_in(machine)[sources])


@computes
def _dpp(op: Dpp) -> Semantics:
    name, amount, _ = CONTROLS[op.pattern]

    def gather(values: Values, machine: GfxMachine) -> Gather:
        lanes = machine.hardware.wave
        sources = dpp_sources(name, amount, lanes)
        is_valid = (sources != NOWHERE) & active_in(machine)[sources]
        is_enabled = dpp_enabled(op.row_mask, op.bank_mask, lanes)
        # No manual says what the rows before the broadcast lane get.
        is_open = is_enabled & (sources == NOWHERE) & (name == "row_bcast")
        return Gather(sources, is_valid, ~(is_enabled & (is_valid | op.bound_control)), is_open)

    return gathering(op, gather)


@computes
def _dpp8(op: Dpp8) -> Semantics:
    def gather(values: Values, machine: GfxMachine) -> Gather:
        return _or_zero(dpp_sources("dpp8", op.selectors, machine.hardware.wave), machine)

    return gathering(op, gather)


@computes
def _swizzle(op: Swizzle) -> Semantics:
    def gather(values: Values, machine: GfxMachine) -> Gather:
        return _or_zero(swizzle_sources(op.pattern % 2**16, machine.hardware.wave), machine)

    return gathering(op, gather)


@computes
def _permute(op: Permute) -> Semantics:
    def swap_halves(values: Values, machine: GfxMachine) -> Gather:
        lanes = machine.hardware.wave
        return Gather((np.arange(lanes) + 32) % lanes, is_open=lanes == 32)

    def pull(values: Values, machine: GfxMachine) -> Gather:
        sources = permuted(word_of(values, "index"), machine.hardware)
        return Gather(sources) if op.form.endswith("fi") else _or_zero(sources, machine)

    if op.form == "ds_permute":
        return _push(op)
    if op.form == "v_permlane64":
        return gathering(op, swap_halves)
    return replace(gathering(op, pull), constants={"index": (0, 2**31 - 1)})


def _push(op: Permute) -> Semantics:
    """DS_PERMUTE_B32: which of several lanes that push to the same one wins is not determined."""

    def arrivals(values: Values, machine: GfxMachine) -> Flags:
        """As [destination, source]."""
        goals = permuted(word_of(values, "index"), machine.hardware)
        flags: Flags = (goals == np.arange(len(goals))[:, None]) & active_in(machine)
        return flags

    def apply(values: Values, machine: GfxMachine) -> Values:
        return {"d": arrivals(values, machine).astype(np.uint32) @ values["a"]}

    def open_lanes(values: Values, machine: GfxMachine, unknown: Unknown) -> Flags:
        arrives, is_astray = arrivals(values, machine), unknown["index"][active_in(machine)].any()
        flags: Flags = (arrives.sum(axis=1) > 1) | arrives @ unknown["a"] | is_astray
        return flags

    return across_lanes(op, apply, open_lanes)


@computes
def _permlane(op: Permlane) -> Semantics:
    is_variable = op.form.endswith("var")

    def gather(values: Values, machine: GfxMachine) -> Gather:
        lane = np.arange(machine.hardware.wave)
        if is_variable:
            selectors = word_of(values, "selector")
        else:
            selectors = (word_of(values, "high") << 32 | word_of(values, "low")) >> lane % 16 * 4
        sources = (lane // 16 ^ op.form.startswith("permlanex")) * 16 + selectors % 16
        is_valid = active_in(machine)[sources] | op.fetch_inactive
        return Gather(sources, is_valid, ~is_valid & (not op.bound_control))

    return gathering(op, gather, "" if is_variable else "low high")


@computes
def _permlane_swap(op: PermlaneSwap) -> Semantics:
    def apply(values: Values, machine: GfxMachine) -> Values:
        a, b = (values[name].reshape(-1, 2, op.lanes) for name in "ab")
        swapped = (np.stack([a[:, i], b[:, i]], axis=1).reshape(-1, 1) for i in range(2))
        return dict(zip("de", swapped, strict=True))

    def open_lanes(values: Values, machine: GfxMachine, unknown: Unknown) -> Flags:
        flags = unknown["a"] | unknown["b"]
        return np.asarray(flags | flags[np.arange(len(flags)) ^ op.lanes])

    return across_lanes(op, apply, open_lanes)


@computes
def _permlane_group(op: PermlaneGroup) -> Semantics:
    makes_address = op.form == "idx_gen"

    def gather(values: Values, machine: GfxMachine) -> Gather:
        amount, width = word_of(values, "amount"), word_of(values, "width")
        verb, lanes = "bcast" if makes_address else op.form, machine.hardware.wave
        is_open = (np.bitwise_count(width) != 1) | (width > lanes)
        return Gather(group_sources(verb, amount, width, lanes), is_open=is_open)

    def address(values: Values, machine: GfxMachine) -> Values:
        return {"d": 4 * gather(values, machine).sources.astype(np.uint32)[:, None]}

    def open_lanes(values: Values, machine: GfxMachine, unknown: Unknown) -> Flags:
        return unknown["amount"] | gather(values, machine).is_open

    drawers: dict[str, Drawer] = {
        "amount": lambda rng, lanes: rng.integers(1, 8, size=lanes),
        "width": lambda rng, lanes: 8 << rng.integers(3, size=lanes),
    }
    if makes_address:
        return across_lanes(op, address, open_lanes, "width", drawers)
    return gathering(op, gather, "amount width", drawers)
