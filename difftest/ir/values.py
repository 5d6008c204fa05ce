"""What the reference knows of a value in each thread, and what a compiler may make of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.ir.types import Array, Leaf, Real, Struct, Type, Vector, element_of, members
from difftest.machine.sync import Ticket
from difftest.numerics.formats import Floats
from difftest.numerics.integers import Bits, Flags, full, ones, storage

Origins = NDArray[np.int32]


@dataclass(slots=True)
class Value:
    """A scalar as [thread], or a vector as [element, thread]. What is None is nowhere the case."""

    bits: Bits
    """One of the values that it may have."""
    poison: Flags | None = None
    open: Bits | None = None
    """The bits that LangRef does not fix: those of `undef`, or of the payload of a NaN."""
    slack: Floats | None = None
    """How far a float with open bits may be from `bits`. If it is finite, a NaN stays a NaN."""
    origin: Origins | None = None
    """The object that a pointer is based on. Its open bits are then only those of where the
    compiler puts the object."""
    ticket: Ticket | None = None
    """If an asynchronous op gives it, what must be waited for before it is used."""

    @property
    def is_open(self) -> Flags | None:
        return None if self.open is None else np.asarray(self.open != 0, bool)

    def __getitem__(self, index: Any) -> Value:
        return rearrange(lambda array: array[index], self)


Datum = Value | tuple["Datum", ...]
"""An array or a struct is a tuple."""


def leaves(datum: Datum) -> Iterator[Value]:
    if isinstance(datum, Value):
        yield datum
    else:
        for member in datum:
            yield from leaves(member)


def build(type: Type, leaf: Callable[[Leaf], Value]) -> Datum:
    """`leaf` is called for each in turn."""
    if isinstance(type, Array | Struct):
        return tuple(build(member, leaf) for member in members(type))
    return leaf(type)


def shape_of(type: Leaf, threads: int) -> tuple[int, ...]:
    return (type.length, threads) if isinstance(type, Vector) else (threads,)


def splat(type: Leaf, threads: int, number: int) -> Value:
    return Value(full(shape_of(type, threads), number, element_of(type).bits))


def either(*flags: Flags | None) -> Flags | None:
    present = [x for x in flags if x is not None]
    return reduce(np.logical_or, present) if present else None


def if_any(array: NDArray[Any] | None) -> NDArray[Any] | None:
    return array if array is not None and array.any() else None


def all_bits(flags: Flags | None, width: int) -> Bits | None:
    """Ones where the flag is set."""
    if flags is None or not flags.any():
        return None
    return flags.astype(np.uint64).astype(storage(width)) * ones(width)


def rearrange(move: Callable[..., NDArray[Any]], *values: Value) -> Value:
    """Move elements about, with all that is known of them."""

    def moved(name: str, absent: Callable[[Bits], NDArray[Any]]) -> Any:
        arrays = [getattr(value, name) for value in values]
        if all(array is None for array in arrays):
            return None
        pairs = zip(arrays, values, strict=True)
        return move(*(absent(value.bits) if array is None else array for array, value in pairs))

    return Value(
        move(*(value.bits for value in values)),
        if_any(moved("poison", lambda like: np.zeros(like.shape, bool))),
        if_any(moved("open", np.zeros_like)),
        moved("slack", lambda like: np.full(like.shape, np.inf)),
        moved("origin", lambda like: np.zeros(like.shape, np.int32)),
    )


def each(function: Callable[..., Value], *data: Datum) -> Datum:
    """Apply a function to the leaves that correspond."""
    if isinstance(data[0], Value):
        return function(*data)
    return tuple(each(function, *row) for row in zip(*data, strict=True))


def where(condition: Flags, yes: Value, no: Value) -> Value:
    def pick(first: Bits, second: Bits) -> Bits:
        return np.where(condition, first, second)

    return rearrange(pick, yes, no)


def choose(condition: Flags, yes: Datum, no: Datum) -> Datum:
    return each(partial(where, condition), yes, no)


def derive(
    bits: Bits,
    width: int,
    *operands: Value,
    poison: Flags | None = None,
    open: Bits | None = None,
) -> Value:
    """A result that is poison where an operand is, and by default open where one is.

    If it has a `poison` of its own, an open operand might bring that about.
    """
    is_open = either(*(x.is_open for x in operands))
    poison = either(poison, None if poison is None else is_open, *(x.poison for x in operands))
    open = all_bits(is_open, width) if open is None else open
    poison, open = (x if x is None else np.broadcast_to(x, bits.shape) for x in (poison, open))
    return Value(bits, if_any(poison), if_any(open))


def blur(value: Value, where: Flags | None, width: int) -> Value:
    """Nothing is known of it where the flags are set."""
    if (open := all_bits(where, width)) is None:
        return value
    assert where is not None
    open = np.broadcast_to(open, value.bits.shape) if value.open is None else open | value.open
    slack = None if value.slack is None else np.where(where, np.inf, value.slack)
    origin = None if value.origin is None else value.origin * ~where
    return Value(value.bits, value.poison, open, slack, origin)


def spoil(value: Value, where: Flags | None) -> Value:
    """It is poison where the flags are set."""
    if where is None or not where.any():
        return value
    poison = either(value.poison, np.broadcast_to(where, value.bits.shape))
    return Value(value.bits, poison, value.open, value.slack, value.origin)


def allows(expected: Value, type: Leaf, actual: Value, *, may_be_undef: bool = True) -> Flags:
    """Whether `actual` refines `expected`. This is the one place that says so."""
    element, differences = element_of(type), expected.bits ^ actual.bits
    fits = (differences if expected.open is None else differences & ~expected.open) == 0
    if isinstance(element, Real) and expected.slack is not None and expected.open is not None:
        x, y = element.format.decode(expected.bits), element.format.decode(actual.bits)
        is_near = (x == y) | (abs(x - y) <= expected.slack) | ((x != x) & (y != y))
        fits &= is_near | np.isinf(expected.slack)
    if actual.poison is not None:
        # Passes may put poison for undef, as Alive2 allows for memory that was never written.
        is_undef = (
            may_be_undef and expected.open is not None and expected.open == ones(element.bits)
        )
        is_bounded = expected.slack is not None and np.isfinite(expected.slack)
        fits &= ~actual.poison | (is_undef & ~np.asarray(is_bounded))
    return np.asarray(fits if expected.poison is None else fits | expected.poison, bool)
