"""Choosing values, and moving the elements of vectors and aggregates."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from difftest.ir.meanings.estimates import assume
from difftest.ir.operations import Step, defines
from difftest.ir.types import Leaf, Real, Vector, element_of
from difftest.ir.values import (
    Datum,
    Value,
    blur,
    build,
    choose,
    either,
    leaves,
    rearrange,
    spoil,
    where,
)


@defines("select")
def _select(step: Step, condition: Value, yes: Datum, no: Datum) -> Datum:
    chosen = leaves(choose(condition.bits != 0, yes, no))

    def finish(type: Leaf) -> Value:
        element, value = element_of(type), next(chosen)
        if condition.open is not None:
            poison = either(
                *(x.poison for x in (*leaves(yes), *leaves(no)) if x.bits.shape == value.bits.shape)
            )
            value = spoil(value, None if poison is None else poison & (condition.open != 0))
        value = spoil(blur(value, condition.is_open, element.bits), condition.poison)
        return assume(step, element, value) if isinstance(element, Real) else value

    return build(step.type, finish)


@defines("freeze")
def _freeze(step: Step, datum: Datum) -> Datum:
    values = leaves(datum)

    def frozen(type: Leaf) -> Value:
        value = next(values)
        return replace(blur(value, value.poison, element_of(type).bits), poison=None)

    return build(step.type, frozen)


def _is_unusable(index: Value, length: int) -> np.typing.NDArray[np.bool] | None:
    return either(np.asarray(index.bits >= length, bool), index.poison, index.is_open)


def _places(index: Value, length: int) -> np.typing.NDArray[np.int64]:
    return np.where(index.bits < length, index.bits, 0).astype(np.int64)


@defines("extractelement")
def _extract(step: Step, vector: Value, index: Value) -> Value:
    length = len(vector.bits)
    element = vector[_places(index, length), step.threads.shape.numbers]
    return spoil(element, _is_unusable(index, length))


@defines("insertelement")
def _insert(step: Step, vector: Value, element: Value, index: Value) -> Value:
    length = len(vector.bits)
    is_chosen = np.arange(length)[:, None] == _places(index, length)
    result = where(is_chosen, element, vector)
    return spoil(result, _is_unusable(index, length))


@defines("shufflevector")
def _shuffle(step: Step, a: Value, b: Value, mask: Value) -> Value:
    places = _places(mask[:, 0], 2 * len(a.bits))
    result = rearrange(lambda x, y: np.concatenate([x, y])[places], a, b)
    return spoil(result, either(mask.poison, mask.is_open))


@defines("extractvalue")
def _extract_member(step: Step, datum: Datum) -> Datum:
    return reduce(lambda outer, index: outer[index], step.instruction.numbers, datum)


@defines("insertvalue")
def _insert_member(step: Step, aggregate: Datum, member: Datum) -> Datum:
    def replaced(datum: Datum, path: tuple[int, ...]) -> Datum:
        if not path:
            return member
        assert isinstance(datum, tuple)
        return *datum[: path[0]], replaced(datum[path[0]], path[1:]), *datum[path[0] + 1 :]

    return replaced(aggregate, step.instruction.numbers)


def _reduce(name: str, step: Step, *operands: Value) -> Value:
    *start, vector = operands
    elements = [*start, *(vector[i] for i in range(len(vector.bits)))]
    type = element_of(step.type)
    return reduce(lambda a, b: step.apply(name, type, a, b), elements)


@defines("llvm.vector.reverse")
def _reverse(step: Step, vector: Value) -> Value:
    return vector[::-1]


@defines("llvm.vector.extract")
def _subvector(step: Step, vector: Value, start: Value) -> Value:
    assert isinstance(step.type, Vector)
    return vector[int(start.bits[0]) :][: step.type.length]


@defines("llvm.vector.insert")
def _with_subvector(step: Step, vector: Value, part: Value, start: Value) -> Value:
    at = int(start.bits[0])
    return rearrange(lambda x, y: np.concatenate([x[:at], y, x[at + len(y) :]]), vector, part)


@defines("llvm.vector.interleave2")
def _interleave(step: Step, a: Value, b: Value) -> Value:
    return rearrange(lambda x, y: np.stack([x, y], axis=1).reshape(2 * len(x), -1), a, b)


@defines("llvm.vector.deinterleave2")
def _deinterleave(step: Step, vector: Value) -> Datum:
    return vector[::2], vector[1::2]


for _name in ("add", "mul", "and", "or", "xor", "fadd", "fmul"):
    defines(f"llvm.vector.reduce.{_name}")(partial(_reduce, _name))
for _name, _scalar in {
    **{name: name for name in ("smin", "smax", "umin", "umax")},
    "fmin": "minnum",
    "fmax": "maxnum",
    "fminimum": "minimum",
    "fmaximum": "maximum",
}.items():
    defines(f"llvm.vector.reduce.{_name}")(partial(_reduce, f"llvm.{_scalar}"))
