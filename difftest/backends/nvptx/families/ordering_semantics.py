"""Fences, barriers and waits.

In a launch, they order accesses. A warp that runs alone cannot tell, so each also leaves its mark
in the lane's history, which shows one that is lost, changed or given another operand.
"""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from difftest.backends.nvptx.assembly import Location, Statement, Term, parse_mnemonic
from difftest.backends.nvptx.families.copy_semantics import COPIES
from difftest.backends.nvptx.families.ordering import (
    BARRIER,
    COUNT,
    Barrier,
    Membar,
    Wait,
)
from difftest.backends.nvptx.families.warp import MEMBERS
from difftest.backends.nvptx.interpreter import history
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, uniform
from difftest.backends.nvptx.interpreter.members import WHOLE_WARP, draw_members, exchange, peers_of
from difftest.backends.nvptx.interpreter.scalar import type_of
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.backends.nvptx.interpreter.wiring import agreed
from difftest.backends.nvptx.targets import PTX_TARGETS, WARP_SIZE
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.memory import MAP_BYTES
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.sync import Sync
from difftest.model.op import Op
from difftest.model.operands import Immediate, Space
from difftest.numerics.integers import Flags, wrap
from difftest.numerics.noise import noise

_BARRIERS = 16
_THREAD_FENCE = r"((sc|acq_rel|acquire|release)\.)?(cta|cluster|gpu|gl|sys)"
"""These leave no mark, since llc adds them around atomics as it sees fit."""


def _issue(op: Op, values: Values, machine: PtxMachine) -> Values:
    opcode, modifiers = parse_mnemonic(op.mnemonic(PTX_TARGETS[-1]))
    if not re.fullmatch(_THREAD_FENCE, ".".join(modifiers)):
        lanes = machine.memory.lanes
        given = [
            uniform(x.value)[:lanes] if isinstance(x, Immediate) else values[x.name]
            for x in op.signature().arguments
        ]
        history.issue(machine.memory, machine.active(lanes), (opcode, *modifiers), given)
    return {}


def _meet(
    sync: Sync, action: str, barrier: int, count: int | None, ayes: Flags | None = None
) -> int:
    """PTX ISA, "bar, barrier". Returns the result of a reduction."""
    if barrier >= _BARRIERS:
        raise UndefinedError(f"a CTA has {_BARRIERS} barriers")
    if count is not None and (not count or count % WARP_SIZE):
        raise UndefinedError(f"a barrier counts whole warps, and not {count} threads")
    if not sync.seat and (count or 0) > WARP_SIZE and action != "arrive":
        raise UndefinedError(f"one warp cannot complete a barrier of {count} threads")
    sync.arrive(barrier, count and count // WARP_SIZE, ayes)
    votes = [] if action == "arrive" else [x for x in sync.leave(barrier) if x is not None]
    if ayes is None:
        return 0
    every = np.concatenate(votes)
    return int({"popc": every.sum(), "and": every.all(), "or": every.any()}[action])


def _await(sync: Sync, words: Collection[str], pending: int = 0) -> None:
    """By the words of the mnemonic. The cluster has one CTA."""
    if "cluster" in words:
        (sync.arrive if "arrive" in words else sync.leave)("cluster")
    if "commit_group" in words or "wait_all" in words:
        sync.commit(COPIES)
    if "wait_group" in words or "wait_all" in words:
        sync.wait(COPIES, pending)


@computes
def _membar(op: Membar) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        return {
            x.name: uniform(machine.memory.allocate(Space.GLOBAL, noise(rng, MAP_BYTES), MAP_BYTES))
            for x in op.signature().addresses
        }

    return Semantics(draw, lambda values, machine: _issue(op, values, machine))


@computes
def _wait(op: Wait) -> Semantics:
    has_members = MEMBERS in op.signature().inputs

    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        return {MEMBERS.name: draw_members(rng)} if has_members else {}

    def apply(values: Values, machine: PtxMachine) -> Values:
        peers_of(values, machine)
        _await(machine.memory.sync, op.mnemonic(PTX_TARGETS[-1]).split("."), op.pending)
        return _issue(op, values, machine)

    return Semantics(
        draw,
        apply,
        is_warp_wide=op.form.startswith("bar"),
        is_per_thread=not op.form.startswith("bar"),
        edges={MEMBERS.name: [WHOLE_WARP]} if has_members else {},
    )


@computes
def _barrier(op: Barrier) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        values = {BARRIER.name: uniform(int(rng.integers(_BARRIERS)))}
        if op.counted:
            values[COUNT.name] = uniform(WARP_SIZE * (2 if op.action == "arrive" else 1))
        if op.reduces:
            values["c"] = rng.integers(2, size=WARP_SIZE, dtype=np.uint64)
        return values

    def apply(values: Values, machine: PtxMachine) -> Values:
        barrier = agreed(values[BARRIER.name], "the barrier")
        count = agreed(values[COUNT.name], "the number of threads") if op.counted else None
        ayes = values["c"] != 0 if op.reduces else None
        tally = _meet(machine.memory.sync, op.action, barrier, count, ayes)
        if ayes is None:
            return _issue(op, values, machine)
        _issue(op, values | {"c": ayes.astype(np.uint64)}, machine)
        return {"d": uniform(tally)}

    edges = {BARRIER.name: (0, _BARRIERS - 1), COUNT.name: (WARP_SIZE,), "c": (0, 1)}
    return Semantics(draw, apply, is_warp_wide=True, free=frozenset("c" * op.reduces), edges=edges)


@instruction("fence", _THREAD_FENCE)
@instruction("membar", _THREAD_FENCE)
def thread_fence(warp: Warp, statement: Statement) -> None:
    pass


@instruction("fence", r".*(proxy|sync_restrict|mbarrier_init).*")
@instruction("griddepcontrol", "launch_dependents|wait")
def issue(warp: Warp, statement: Statement) -> None:
    given = (wrap(warp.read(x), 64 if isinstance(x, Location) else 32) for x in statement.operands)
    history.issue(warp.memory, warp.active, (statement.opcode, *statement.modifiers), given)


@instruction("barrier", r"cluster\.(arrive|wait).*")
@instruction("cp", r"async\.(wait_all|wait_group|commit_group)")
def wait(warp: Warp, statement: Statement) -> None:
    issue(warp, statement)
    _await(warp.memory.sync, statement.modifiers, *_numbers(warp, statement.operands[:1]))


@instruction("bar", r"warp\.sync")
def warp_barrier(warp: Warp, statement: Statement) -> None:
    exchange(warp, statement, lambda peers: (), (), *operands(statement, 1))
    issue(warp, statement)
    warp.memory.sync.converge()


def _numbers(warp: Warp, terms: Iterable[Term]) -> list[int]:
    return [agreed(wrap(warp.read(x), 32)[warp.active], "an operand") for x in terms]


def _arrive(warp: Warp, action: str, terms: Sequence[Term], ayes: Flags | None = None) -> int:
    if (warp.active != warp.alive).any():
        raise UnsupportedError("a way to let the lanes of a warp reach a barrier one by one")
    barrier, *count = _numbers(warp, terms)
    return _meet(warp.memory.sync, action, barrier, next(iter(count), None), ayes)


@instruction("bar", r"(cta\.)?(sync|arrive)", warp_wide=True)
@instruction("barrier", r"(cta\.)?(sync|arrive)(\.aligned)?")
def barrier(warp: Warp, statement: Statement) -> None:
    issue(warp, statement)
    if warp.memory.sync.seat:
        terms = operands(statement, 1 + (len(statement.operands) > 1))
        _arrive(warp, "arrive" if "arrive" in statement.modifiers else "sync", terms)


@instruction("bar", r"(cta\.)?red\.(popc\.u32|(and|or)\.pred)", warp_wide=True)
@instruction("barrier", r"(cta\.)?red\.(popc|and|or)(\.aligned)?\.(u32|pred)", warp_wide=True)
def reduction(warp: Warp, statement: Statement) -> None:
    if warp.launch.shape.blocks > 1:
        raise UnsupportedError(f"{statement.mnemonic} in several blocks at once")
    destination, *sources = operands(statement, 3 + (len(statement.operands) > 3))
    issue(warp, statement._replace(operands=(*sources,)))
    action = statement.modifiers[statement.modifiers.index("red") + 1]
    tally = _arrive(warp, action, sources[:-1], warp.read(sources[-1])[warp.active] != 0)
    warp.write(destination, warp.read(tally), type_of(statement).bits)
