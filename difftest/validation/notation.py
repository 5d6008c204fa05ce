"""Values, addresses and inputs, as a finding shows them."""

from __future__ import annotations

import numpy as np

from difftest.ir.encoding import DRAWN
from difftest.ir.trial import Trial
from difftest.ir.types import Array, Integer, Pointer, Real, Scalar, Struct, Type, Vector, members
from difftest.ir.values import Datum, Value, leaves
from difftest.machine.memory import generic, is_on_stack, place
from difftest.numerics.integers import Flags, length, ones, signed
from difftest.numerics.layout import Bytes

_MAX_ELEMENTS = 16
_MAX_RUNS = 4
_MAX_BYTES = 24


def simplest(trial: Trial, threads: Flags) -> int:
    """The one with the plainest arguments, and the shortest run."""
    layout, cost = trial.subject.module.layout, trial.run.threads.steps / 4
    for parameter, argument in zip(trial.world.entry.parameters, trial.arguments, strict=True):
        for (type, _), value in zip(layout.leaves(parameter.type), leaves(argument), strict=True):
            element = type.element if isinstance(type, Vector) else type
            bits = np.atleast_2d(value.bits)
            if isinstance(element, Real):
                is_odd = ~(
                    abs(
                        np.log2(
                            abs(element.format.decode(bits)) + (bits << 1 & ones(element.bits) == 0)
                        )
                    )
                    < 9
                )
                cost = cost + (np.bitwise_count(bits & element.format.fraction) + 20 * is_odd).sum(
                    axis=0
                )
            elif isinstance(element, Integer):
                numbers = signed(bits, element.bits)
                cost = cost + length(
                    np.where(numbers < 0, ~bits + 2 & ones(element.bits), bits)
                ).sum(axis=0)
            if value.poison is not None:
                cost = cost + 1000 * np.atleast_2d(value.poison).any(axis=0)
    return int(np.where(threads, cost, np.inf).argmin())


def value(trial: Trial, type: Type, datum: Datum, thread: int) -> str:
    if isinstance(type, Array | Struct):
        assert isinstance(datum, tuple)
        items = [
            value(trial, *x, thread)
            for x in zip(members(type), datum[: _MAX_ELEMENTS + 1], strict=False)
        ]
        return _listed(items, "[]" if isinstance(type, Array) else "{}")
    assert isinstance(datum, Value)
    if isinstance(type, Vector):
        count = min(type.length, 4 * _MAX_ELEMENTS)
        return (
            "<"
            + ", ".join(_scalar(trial, type.element, datum[i], thread) for i in range(count))
            + ">"
        )
    return _scalar(trial, type, datum, thread)


def _listed(items: list[str], brackets: str) -> str:
    shown = [*items[:_MAX_ELEMENTS], *["..."] * (len(items) > _MAX_ELEMENTS)]
    return f"{brackets[0]}{', '.join(shown)}{brackets[1]}"


def _scalar(trial: Trial, type: Scalar, datum: Value, thread: int) -> str:
    if datum.poison is not None and datum.poison[thread]:
        return "poison"
    bits, open = int(datum.bits[thread]), 0 if datum.open is None else int(datum.open[thread])
    slack = np.inf if datum.slack is None else float(datum.slack[thread])
    hex = f"{bits & ~open:#0{2 + -(-type.bits // 4)}x}"
    if isinstance(type, Real) and (not open or slack < np.inf):
        number = type.format.decode(datum.bits[[thread]])[0]
        text = str(number if type.bits == 64 else np.float32(number))
        if not open:
            return f"{text} ({hex})"
        return (
            "any NaN"
            if number != number
            else f"{text} give or take {slack:.2g}"
            if slack
            else "0.0 or -0.0"
        )
    if open:
        return "undef" if open == ones(type.bits) else f"{hex} with any bits in {open:#x}"
    if isinstance(type, Pointer) and type.space not in trial.world.platform.spaces:
        return hex
    if isinstance(type, Pointer):
        flat = int(generic(trial.world.platform.space(type), datum.bits[[thread]])[0])
        return address(trial, flat, thread) if bits else "null"
    if type.bits == 1:
        return ("false", "true")[bits]
    number = bits - (bits >> type.bits - 1 << type.bits)
    return hex if type.bits > 128 else str(number) if 0 <= number < 10 else f"{number} ({hex})"


def _landmarks(trial: Trial, thread: int) -> dict[str, int]:
    """The generic addresses that have names."""
    found = {}
    for parameter, argument in zip(trial.world.entry.parameters, trial.arguments, strict=True):
        if (
            isinstance(parameter.type, Pointer)
            and parameter.type.space in trial.world.platform.spaces
            and isinstance(argument, Value)
            and argument.bits[thread]
        ):
            found[parameter.name] = int(
                generic(trial.world.platform.space(parameter.type), argument.bits[[thread]])[0]
            )
    return found | trial.symbols.addresses


def address(trial: Trial, flat: int, thread: int, but: str = "") -> str:
    """From the first argument or variable that is in the same object."""
    landmarks = _landmarks(trial, thread)
    if but:
        landmarks = dict([*landmarks.items()][: [*landmarks].index(but)]) | trial.symbols.addresses
    origins = trial.run.heap.objects.find(np.array([flat, *landmarks.values()], np.uint64))
    for (name, start), origin in zip(landmarks.items(), origins[1:], strict=True):
        if origin == origins[0] > 1:
            return f"{name}{flat - start:+}" if flat != start else name
    return place(flat).removesuffix(" of global memory")


def memory(data: Bytes, open: Bytes | None = None, poison: Bytes | None = None) -> str:
    is_any = np.zeros(len(data), bool) if open is None else open == 0xFF
    is_poison = np.zeros(len(data), bool) if poison is None else poison != 0
    return " ".join(
        "pp" if p else "??" if u else f"{x:02x}"
        for x, u, p in zip(data, is_any, is_poison, strict=True)
    )


def inputs(trial: Trial, thread: int) -> list[str]:
    """The arguments of a thread, and the memory that it has read."""
    lines, shape = [], trial.plan.shape
    for parameter, argument in zip(trial.world.entry.parameters, trial.arguments, strict=True):
        type, name = parameter.type, parameter.name
        if name in (landmarks := _landmarks(trial, thread)) and not (
            isinstance(argument, Value) and argument.poison is not None and argument.poison[thread]
        ):
            lines.append(f"{name} = {address(trial, landmarks[name], thread, but=name)}")
        else:
            lines.append(f"{name} = {value(trial, type, argument, thread)}")
    if trial.subject.reads_ids:
        number, size = shape.block[thread], "x".join(map(str, shape.size))
        lines.append(
            f"thread {shape.place[thread]} of {size}, in block {number} from the largest grid's end"
            if shape.is_last
            else f"thread {shape.lane[thread]} of {shape.lanes}, in block {number}"
        )
    return [*lines, *_memory_read(trial, thread)]


def _memory_read(trial: Trial, thread: int) -> list[str]:
    heap, shape = trial.run.heap, trial.plan.shape
    cells = np.flatnonzero(heap.pages.plane("state")[: len(heap.pages)] & DRAWN)
    owners, addresses = heap.pages.places(cells)
    lanes = heap.objects.table["lane"][heap.objects.find(addresses)]
    is_own = (owners == thread - thread % shape.lanes) & ~is_on_stack(addresses)
    is_own &= (lanes == thread % shape.lanes) | trial.run.threads.are_coupled
    order = np.flatnonzero(is_own)[np.argsort(addresses[is_own])]
    if not len(order):
        return []
    data = heap.initial().pages.data
    runs = np.split(order, np.flatnonzero(np.diff(addresses[order]) != 1) + 1)
    lines = [
        f"memory at {address(trial, int(addresses[run[0]]), thread)} = "
        f"{memory(data[cells[run[:_MAX_BYTES]]])}" + " ..." * (len(run) > _MAX_BYTES)
        for run in runs[:_MAX_RUNS]
    ]
    return lines + ["..."] * (len(runs) > _MAX_RUNS)
