"""What the ops between lanes and scalar registers compute, under any execution mask."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from difftest.backends.amdgpu.families.compare import Ballot, Compare
from difftest.backends.amdgpu.families.lanes_semantics import (
    Gather,
    across_lanes,
    active_in,
    gathering,
    word_of,
)
from difftest.backends.amdgpu.families.waves import InverseBallot, Lane, MaskedCount, Reduce
from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.wave import joined, parted, spread, words_in
from difftest.backends.amdgpu.op import GfxOp
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Semantics, Unknown, Values, computes
from difftest.numerics import ieee
from difftest.numerics.formats import Floats
from difftest.numerics.integers import Flags, exact
from difftest.numerics.layout import Words


@computes
def _lane(op: Lane) -> Semantics:
    """A lane's number wraps around, since only its low bits are read."""

    def read_first(values: Values, machine: GfxMachine) -> Gather:
        return Gather(np.full(machine.hardware.wave, active_in(machine).argmax()))

    def read(values: Values, machine: GfxMachine) -> Gather:
        return Gather(word_of(values, "lane") % machine.hardware.wave)

    def write(values: Values, machine: GfxMachine) -> Gather:
        lane, active = np.arange(machine.hardware.wave), active_in(machine)
        chosen = word_of(values, "lane") % len(lane)
        if not active[chosen[active]].all():  # It may hold a value of another path there.
            raise UndefinedError("writelane writes to an inactive lane")
        return Gather(lane, keeps=lane != chosen)

    forms = {"readfirstlane": (read_first, ""), "readlane": (read, "lane")}
    return gathering(op, *forms.get(op.form, (write, "a lane")))


def _where_an_input_is(values: Values, machine: GfxMachine, unknown: Unknown) -> Flags:
    return reduce(operator.or_, unknown.values())


def _everywhere_if_an_input_is(values: Values, machine: GfxMachine, unknown: Unknown) -> Flags:
    active = active_in(machine)
    return np.full(len(active), _where_an_input_is(values, machine, unknown)[active].any())


@computes
def _masked_count(op: MaskedCount) -> Semantics:
    def apply(values: Values, machine: GfxMachine) -> Values:
        below = np.clip(np.arange(machine.hardware.wave) - 32 * (op.half == "hi"), 0, 32)
        counts = np.bitwise_count(word_of(values, "mask") % 2**below)
        return {"d": values["base"] + counts[:, None]}

    meaning = across_lanes(op, apply, _where_an_input_is)
    return replace(meaning, constants={"mask": [2**32 - 1]})


@computes
def _inverse_ballot(op: InverseBallot) -> Semantics:
    def apply(values: Values, machine: GfxMachine) -> Values:
        lane = np.arange(machine.hardware.wave, dtype=np.uint64)
        return {"d": parted(joined(values["mask"]) >> lane & 1, 1)}

    return across_lanes(op, apply, _where_an_input_is, "mask")


def _for_all(op: GfxOp, bits: int, machine: GfxMachine) -> Values:
    return {"d": spread(bits, words_in(op.signature().results[0].type), machine.hardware.wave)}


def _voting(op: GfxOp, votes: Callable[[Values], Flags]) -> Semantics:
    def apply(values: Values, machine: GfxMachine) -> Values:
        mask = np.packbits(votes(values) & active_in(machine), bitorder="little")
        return _for_all(op, int.from_bytes(mask.tobytes(), "little"), machine)

    return across_lanes(op, apply, _everywhere_if_an_input_is)


@computes
def _ballot(op: Ballot) -> Semantics:
    return _voting(op, lambda values: values["vote"][:, 0] & 1 != 0)


def _may_be_flushed(type: ieee.Float, bits: Words, machine: GfxMachine) -> bool:
    return machine.may_flush and bool((type.flush(bits) != bits).any())


_OUTCOMES = {"eq": "=", "ne": "<>", "lg": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OUTCOMES |= {"o": "<=>", "u": "?"}
"""Those on which each test holds. A question mark is for unordered operands."""
_OUTCOMES |= {f"n{test}": "".join({*"<=>?"} - {*own}) for test, own in _OUTCOMES.items()}


@computes
def _compare(op: Compare) -> Semantics:
    test, name = op.form.split("_")
    type = ieee.BY_NAME.get(name)

    def numbers(values: Values) -> list[Any]:
        bits = (joined(values[x]) for x in "ab")
        return [type.decode(x) if type else exact(x, int(name[1:]), name[0] == "i") for x in bits]

    def votes(values: Values) -> Flags:
        a, b = numbers(values)
        outcomes = {"<": a < b, "=": a == b, ">": a > b, "?": (a != a) | (b != b)}
        return np.asarray(np.any([outcomes[x] for x in _OUTCOMES[test]], axis=0))

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        a, b = meaning.draw(rng, machine, special).values()
        return {"a": a, "b": np.where(rng.integers(4, size=(len(a), 1)), b, a)}

    def open_lanes(values: Values, machine: GfxMachine, unknown: Unknown) -> Flags:
        bits = np.hstack([joined(values[x])[active_in(machine)] for x in "ab"])
        is_open = type is not None and _may_be_flushed(type, bits, machine)
        return _everywhere_if_an_input_is(values, machine, unknown) | is_open

    meaning = _voting(op, votes)
    return replace(meaning, draw=draw, open_lanes=open_lanes)


_FOLDS: dict[str, Callable[[list[int]], int]] = {
    "add": sum,
    "sub": lambda numbers: -sum(numbers),
    "min": min,
    "max": max,
    "and": lambda numbers: reduce(operator.and_, numbers),
    "or": lambda numbers: reduce(operator.or_, numbers),
    "xor": lambda numbers: reduce(operator.xor, numbers),
}
"""AMDGPUUsage does not say what a difference of many values is. It is taken to start from zero."""


@computes
def _reduce(op: Reduce) -> Semantics:
    verb, name = op.form.split("_")
    if type := ieee.BY_NAME.get(name):
        return _reduce_floats(op, verb, type)

    def apply(values: Values, machine: GfxMachine) -> Values:
        numbers = exact(joined(values["a"])[active_in(machine)], int(name[1:]), name[0] == "i")
        return _for_all(op, _FOLDS[verb](numbers.tolist()), machine)

    return across_lanes(op, apply, _everywhere_if_an_input_is)


def _reduce_floats(op: Reduce, verb: str, type: ieee.Float) -> Semantics:
    """The order of the steps is open, and so are signaling NaNs and what may be flushed."""
    is_sum = verb in ("fadd", "fsub")

    def terms(values: Values, machine: GfxMachine) -> Words:
        return joined(values["a"])[active_in(machine)]

    def total(x: Floats) -> Floats:
        if is_sum:
            return np.array([-x.sum() if verb == "fsub" else x.sum()])
        ordered = x[np.lexsort((~np.signbit(x), x))]
        numbers = ordered[ordered == ordered]
        return (numbers[:1] if verb == "fmin" else numbers[-1:]) if len(numbers) else x[:1]

    def apply(values: Values, machine: GfxMachine) -> Values:
        return _for_all(
            op, int(type.encode(total(type.decode(terms(values, machine))))[0]), machine
        )

    def open_lanes(values: Values, machine: GfxMachine, unknown: Unknown) -> Flags:
        x = type.decode(bits := terms(values, machine))
        is_tiny = abs(total(x)) < type.min_normal
        if is_sum:  # Whole numbers add up exactly in any order, as long as they are small.
            is_open = is_tiny | (x % 1 != 0).any() | (abs(x).sum() > type.fraction)
        else:
            is_open = type.is_signaling(bits).any() | is_tiny & _may_be_flushed(type, bits, machine)
        flags: Flags = is_open | _everywhere_if_an_input_is(values, machine, unknown)
        return flags

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        """Of one sign at times, so that a wrong value to start from shows."""
        low, high = rng.choice([(-999, 0), (1, 999), (-999, 999)])
        x = rng.integers(low, high, size=machine.hardware.wave).astype(float)
        x[rng.integers(len(x))] = np.nan if special and not is_sum else low
        return {"a": parted(type.encode(x), type.bits // 32)}

    meaning = across_lanes(op, apply, open_lanes)
    return replace(meaning, draw=draw, has_open_nans=True)
