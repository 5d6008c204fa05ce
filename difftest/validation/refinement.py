"""Comparing a run of the compiler's output with the reference's, and saying how they differ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from difftest.ir.encoding import PARTS, POISON, WRITTEN, Image
from difftest.ir.objects import HIDDEN
from difftest.ir.trial import Trial
from difftest.ir.types import FLOATS, Leaf, Real, Type, element_of
from difftest.ir.values import Datum, Value, allows, leaves
from difftest.machine.memory import is_on_stack
from difftest.machine.pages import PAGE, Pages
from difftest.numerics.integers import Flags, from_bytes, ones
from difftest.numerics.layout import Ints
from difftest.validation import notation


class Difference(NamedTuple):
    """On one input."""

    thread: int
    place: str
    expected: str
    actual: str


class Differences(NamedTuple):
    threads: Flags
    """All that have any."""
    first: Difference


def compare(
    trial: Trial, type: Type, expected: Datum, result: Datum, pages: Pages
) -> Differences | None:
    """`result` and `pages` are what the output has left behind."""
    layout, wrong = trial.subject.module.layout, np.zeros(len(trial.alive), bool)
    for (leaf, _), want, have in zip(
        layout.leaves(type), leaves(expected), leaves(result), strict=True
    ):
        fits = allows(want, leaf, have, may_be_undef=trial.subject.may_hold_undef)
        wrong |= ~np.atleast_2d(fits).all(axis=0)
    if (wrong := wrong & trial.alive).any():
        thread = notation.simplest(trial, wrong)
        shown = (notation.value(trial, type, x, thread) for x in (expected, result))
        return Differences(wrong, Difference(thread, "the result", *shown))
    cells = wrong_cells(trial.run.heap.pages, pages, len(trial.run.heap.pages))
    if not len(cells):
        return None
    owners, addresses = pages.places(cells)
    objects = trial.run.heap.objects
    origins = objects.find(addresses)
    threads = owners + objects.table["lane"][origins]
    counts = ~is_on_stack(addresses) & ~objects.has(origins, HIDDEN)
    # What a whole block can reach counts against its first thread that is alive.
    is_shared = trial.run.threads.are_coupled or objects.table["size"][origins] < 2**18
    first_alive = np.argmax(trial.alive.reshape(-1, trial.plan.shape.lanes), axis=1)
    threads = np.where(
        counts & is_shared & ~trial.alive[threads % len(wrong)],
        owners + first_alive[owners % len(wrong) // trial.plan.shape.lanes],
        threads,
    )
    counts &= trial.alive[threads % len(wrong)]
    if not counts.any():
        return None
    wrong[threads[counts]] = True
    thread = notation.simplest(trial, wrong)
    own = np.flatnonzero(counts & (threads == thread))
    first = own[addresses[own].argmin()]
    return Differences(
        wrong, _in_memory(trial, pages, thread, int(cells[first]), int(addresses[first]))
    )


def wrong_cells(expected: Pages, actual: Pages, count: int) -> Ints:
    """Among the first so many, which both have from the same memory."""
    state, open = expected.plane("state")[:count], expected.plane("open")[:count]
    is_wrong = (expected.data[:count] ^ actual.data[:count]) & ~open != 0
    if "state" in actual:
        is_wrong |= (actual.plane("state")[:count] & POISON != 0) & (open != 0xFF)
    for type, cells in _floats(expected, count):
        want = Value(from_bytes(expected.data[cells]), open=from_bytes(open[cells]))
        want.slack = expected.plane("slack")[cells[:, 0]]
        is_wrong[cells[~allows(want, type, Value(from_bytes(actual.data[cells])))]] = True
    is_wrong[:PAGE] = False
    return np.flatnonzero(is_wrong & (state & POISON == 0))


def _floats(pages: Pages, count: int) -> Iterator[tuple[Real, Ints]]:
    """The cells of those that have a slack."""
    for name in FLOATS if "part" in pages else ():
        parts = pages.plane("part")[:count]
        # One that is not aligned may go on in another page.
        owners, addresses = pages.places(np.flatnonzero(parts == PARTS[name][0]))
        cells = pages.cells(owners.view(np.uint64), addresses, len(PARTS[name]))
        slacks = pages.plane("slack")[cells]
        yield (
            Real(name),
            cells[((parts[cells] == PARTS[name]) & (slacks == slacks[:, :1])).all(axis=1)],
        )


def _in_memory(trial: Trial, actual: Pages, thread: int, cell: int, address: int) -> Difference:
    """The word that holds the byte."""
    expected, back = trial.run.heap.pages, address % 4
    cells = np.arange(cell - back, cell - back + 4)
    want = notation.memory(
        expected.data[cells], expected.plane("open")[cells], expected.plane("state")[cells] & POISON
    )
    have = notation.memory(actual.data[cells], None, actual.plane("state")[cells] & POISON)
    remark = "" if expected.plane("state")[cell] & WRITTEN else " (unchanged)"
    return Difference(
        thread, f"memory at {notation.address(trial, address - back, thread)}", want + remark, have
    )


def compare_images(
    expected: Image, content: np.typing.NDArray[np.uint8]
) -> tuple[int, str, str] | None:
    """The offset, and the expected and actual bytes, where an initializer differs."""
    data, open, poison = (expected[name].view(np.uint8) for name in ("data", "open", "state"))
    matters = ~open * (poison & POISON == 0)
    size = min(len(data), len(content))
    is_wrong = np.append((data[:size] ^ content[:size]) & matters[:size], matters[size:])
    if not is_wrong.any():
        return None
    span = slice(start := int(np.flatnonzero(is_wrong)[0]) // 4 * 4, start + 4)
    return (
        start,
        notation.memory(data[span], open[span], poison[span] & np.uint8(POISON)),
        notation.memory(content[span]) or "the end of the variable",
    )


def is_vacuous(trial: Trial) -> Flags:
    """The threads whose result may be anything."""
    type, anything = trial.subject.function.signature.result, np.ones(len(trial.alive), bool)
    pairs = zip(trial.subject.module.layout.leaves(type), leaves(trial.run.result), strict=True)
    for (leaf, _), value in pairs:
        anything &= np.atleast_2d(_is_anything(value, leaf)).all(axis=0)
    return anything


def _is_anything(value: Value, type: Leaf) -> Flags:
    is_free = np.zeros(value.bits.shape, bool)
    if value.open is not None:
        is_free = value.open == ones(element_of(type).bits)
        is_free = is_free if value.slack is None else is_free & np.isinf(value.slack)
    return np.asarray(is_free if value.poison is None else is_free | value.poison, bool)
