"""mbarrier."""

from collections.abc import Callable

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.copy_semantics import COPIES
from difftest.backends.nvptx.families.mbarrier import (
    COUNT,
    PARITY,
    STATE,
    TIME_LIMIT,
    Arrival,
    Arrive,
    Change,
    Mbarrier,
    OnMbarrier,
    PendingCount,
    TestPhase,
)
from difftest.backends.nvptx.interpreter import mbarriers
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, allocate_cells, spread
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands, space_of
from difftest.backends.nvptx.numerics.mbarriers import MAX_COUNT, MBARRIER_BYTES, Counts
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.memory import Memory
from difftest.machine.semantics import Semantics, Values, computes
from difftest.model.operands import Space
from difftest.numerics.integers import to_bytes, wrap
from difftest.numerics.layout import Ints, Words

_TRANSACTIONS = {"expect_tx": Counts.expect, "complete_tx": Counts.complete}


def _perform(
    name: str, memory: Memory, space: Space, p: Words, *count: Words, threads: Ints | None = None
) -> None:
    if name == "init":
        mbarriers.initialize(memory, space, p, count[0], threads)
    elif name == "inval":
        mbarriers.invalidate(memory, space, p, threads)
    elif name == "noinc":
        mbarriers.arrive_after(COPIES, memory, space, p, threads)
    elif name == "track":  # It raises the pending count, and lowers it once the copies are done.
        memory.sync.commit(COPIES)
        mbarriers.update(memory, space, p, lambda x: x, threads=threads, queue=COPIES)
    else:
        mbarriers.update(memory, space, p, _TRANSACTIONS[name], *count, threads=threads)


def _arrival(*, drops: bool, expects: bool, may_complete: bool) -> Callable[..., Counts]:
    def change(counts: Counts, count: Words | int = 1) -> Counts:
        if expects:
            return counts.expect(np.asarray(count)).arrive(1, drops=drops)
        return counts.arrive(count, drops=drops, may_complete=may_complete)

    return change


def _draw(op: OnMbarrier, rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
    """An mbarrier for each lane, since the order of arrivals at one is open. In about half of the
    lanes, the op completes the phase."""

    def below(end: int) -> Words:
        return rng.integers(end, size=WARP_SIZE, dtype=np.uint64)

    count, zero = 1 + below(MAX_COUNT // 4 if special else 64), below(1)
    surplus, pending = zero, zero + 1
    if isinstance(op, Mbarrier) and op.action is Change.COMPLETE:
        surplus, pending = zero - count, zero
    elif isinstance(op, Arrive) and op.form is Arrival.EXPECT:
        surplus = count
    elif isinstance(op, Arrive) and op.form is not Arrival.ONE:
        pending = count + (op.form is Arrival.NO_COMPLETE)
    pending = pending + below(2) * below(64)
    counts = Counts(surplus, pending, pending + 1 + below(64), below(2), zero + 1)
    cells = to_bytes(counts.words, MBARRIER_BYTES)
    values = {
        "mbar": allocate_cells(rng, machine.memory, op.space, cells, Space.SHARED),
        COUNT.name: count,
        STATE.name: counts._replace(phase=below(2)).words,
        PARITY.name: below(2),
        TIME_LIMIT.name: below(2**32),
    }
    return {x.name: values[x.name] for x in op.signature().inputs}


def _semantics(op: OnMbarrier, perform: Callable[..., Words | None]) -> Semantics:
    """`perform(memory, addresses, *sources)` gives the result, if there is one."""
    signature = op.signature()

    def apply(values: Values, machine: PtxMachine) -> Values:
        # Only an op without a result can have a predicate.
        lanes = slice(None) if signature.results or machine.running is None else machine.running
        result = perform(machine.memory, *(values[x.name][lanes] for x in signature.inputs))
        return {x.name: result for x in signature.results if result is not None}

    return Semantics(
        lambda *arguments: _draw(op, *arguments),
        apply,
        is_per_thread=True,
        free=frozenset(x.name for x in signature.inputs if x == TIME_LIMIT),
        edges={COUNT.name: (1,), PARITY.name: (0, 1)},
    )


@computes
def _change(op: Mbarrier) -> Semantics:
    return _semantics(op, lambda memory, *x: _perform(op.action, memory, op.space, *x))


@computes
def _arrive(op: Arrive) -> Semantics:
    change = _arrival(
        drops=op.drop,
        expects=op.form is Arrival.EXPECT,
        may_complete=op.form is not Arrival.NO_COMPLETE,
    )
    return _semantics(op, lambda memory, p, *x: mbarriers.update(memory, op.space, p, change, *x))


@computes
def _test(op: TestPhase) -> Semantics:
    def perform(memory: Memory, p: Words, phase: Words, *limit: Words) -> Words:
        parity = phase if op.parity else Counts.of(phase).phase
        return mbarriers.has_completed(memory, op.space, p, parity)

    return _semantics(op, perform)


@computes
def _pending(op: PendingCount) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        count = rng.integers(2, MAX_COUNT, WARP_SIZE, np.uint64)
        return {STATE.name: Counts.initial(count)._replace(expected=count + 1).words}

    def apply(values: Values, machine: PtxMachine) -> Values:
        return {"d": Counts.of(values[STATE.name]).valid().pending}

    return Semantics(draw, apply)


_ENDING = r"(\.(relaxed|release|acquire|cta|cluster|shared|shared::cluster))*\.b64"


@instruction("mbarrier", f"(init|inval|expect_tx|complete_tx){_ENDING}")
@instruction("cp", rf"async\.mbarrier\.arrive(\.noinc)?{_ENDING}")
def change(warp: Warp, statement: Statement) -> None:
    name = next((x for x in statement.modifiers if x in [*Change]), "track")
    has_count = name in ("init", *_TRANSACTIONS)
    p, *count = (warp.read(x)[warp.active] for x in operands(statement, 1 + has_count))
    sources = (wrap(x, 32) for x in count)
    _perform(name, warp.memory, space_of(statement), p, *sources, threads=warp.rows)


@instruction("mbarrier", rf"arrive(_drop)?(\.expect_tx|\.noComplete)?{_ENDING}")
def arrive(warp: Warp, statement: Statement) -> None:
    expects, may_complete = (
        "expect_tx" in statement.modifiers,
        "noComplete" not in statement.modifiers,
    )
    has_count = expects or not may_complete or len(statement.operands) > 2
    destination, *terms = operands(statement, 2 + has_count)
    p, *count = (warp.read(x)[warp.active] for x in terms)
    drops = "arrive_drop" in statement.modifiers
    step = _arrival(drops=drops, expects=expects, may_complete=may_complete)
    sources = (wrap(x, 32) for x in count)
    old = mbarriers.update(warp.memory, space_of(statement), p, step, *sources, threads=warp.rows)
    warp.write(destination, spread(warp.active, old), 64)


@instruction("mbarrier", rf"(test|try)_wait(\.parity)?{_ENDING}")
def wait(warp: Warp, statement: Statement) -> None:
    has_limit = "try_wait" in statement.modifiers and len(statement.operands) > 3
    destination, *terms = operands(statement, 3 + has_limit)
    p, phase = (warp.read(x)[warp.active] for x in terms[:2])
    parity = wrap(phase, 32) if "parity" in statement.modifiers else Counts.of(phase).phase
    is_over = mbarriers.has_completed(warp.memory, space_of(statement), p, parity, warp.rows)
    warp.write(destination, spread(warp.active, is_over), 1)


@instruction("mbarrier", r"pending_count\.b64")
def pending_count(warp: Warp, statement: Statement) -> None:
    destination, state = operands(statement, 2)
    warp.write(destination, Counts.of(warp.read(state)).pending, 32)
