"""Fences, barriers and waits.

A block is one warp, each of its accesses is seen at once, and a copy completes at once. So these
change no value, but for a barrier's reduction. Each leaves its mark in the lane's history instead,
which shows one that is lost, changed or given another operand.
"""

import re

import numpy as np

from difftest.backends.nvptx.assembly import Location, Statement, parse_mnemonic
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
from difftest.model.op import Op
from difftest.model.operands import Immediate, Space
from difftest.numerics.integers import Flags, wrap
from difftest.numerics.layout import Words
from difftest.numerics.noise import noise

_BARRIERS = 16
_THREAD_FENCE = r"((sc|acq_rel|acquire|release)\.)?(cta|cluster|gpu|gl|sys)"
"""These leave no mark, since llc adds them around atomics as it sees fit."""


def _issue(op: Op, values: Values, machine: PtxMachine) -> Values:
    opcode, modifiers = parse_mnemonic(op.mnemonic(PTX_TARGETS[-1]))
    if not re.fullmatch(_THREAD_FENCE, ".".join(modifiers)):
        given = [
            uniform(x.value) if isinstance(x, Immediate) else values[x.name]
            for x in op.signature().arguments
        ]
        history.issue(machine.memory, machine.active(WARP_SIZE), (opcode, *modifiers), given)
    return {}


def _tally(action: str, ayes: Flags) -> Words:
    return uniform(int({"popc": ayes.sum(), "and": ayes.all(), "or": ayes.any()}[action]))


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
        return _issue(op, values, machine)

    return Semantics(
        draw,
        apply,
        is_warp_wide=op.form.startswith("bar"),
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
        if agreed(values[BARRIER.name], "the barrier") >= _BARRIERS:
            raise UndefinedError(f"a CTA has {_BARRIERS} barriers")
        count = agreed(values[COUNT.name], "the number of threads") if op.counted else WARP_SIZE
        if not count or count % WARP_SIZE or (count > WARP_SIZE and op.action != "arrive"):
            raise UndefinedError(f"one warp cannot complete a barrier of {count} threads")
        if not op.reduces:
            return _issue(op, values, machine)
        ayes = values["c"] != 0
        _issue(op, values | {"c": ayes.astype(np.uint64)}, machine)
        return {"d": _tally(op.action, ayes)}

    edges = {BARRIER.name: (0, _BARRIERS - 1), COUNT.name: (WARP_SIZE,), "c": (0, 1)}
    return Semantics(draw, apply, is_warp_wide=True, free=frozenset("c" * op.reduces), edges=edges)


@instruction("fence", _THREAD_FENCE)
@instruction("membar", _THREAD_FENCE)
def thread_fence(warp: Warp, statement: Statement) -> None:
    pass


@instruction("fence", r".*(proxy|sync_restrict|mbarrier_init).*")
@instruction("bar", r"(cta\.)?(sync|arrive)", warp_wide=True)
@instruction("barrier", r"(cta\.)?(sync|arrive)(\.aligned)?|cluster\.(arrive|wait).*")
@instruction("griddepcontrol", "launch_dependents|wait")
@instruction("cp", r"async\.(wait_all|wait_group|commit_group)")
def issue(warp: Warp, statement: Statement) -> None:
    given = (wrap(warp.read(x), 64 if isinstance(x, Location) else 32) for x in statement.operands)
    history.issue(warp.memory, warp.active, (statement.opcode, *statement.modifiers), given)


@instruction("bar", r"warp\.sync")
def warp_barrier(warp: Warp, statement: Statement) -> None:
    exchange(warp, statement, lambda peers: (), (), *operands(statement, 1))
    issue(warp, statement)


@instruction("bar", r"(cta\.)?red\.(popc\.u32|(and|or)\.pred)", warp_wide=True)
@instruction("barrier", r"(cta\.)?red\.(popc|and|or)(\.aligned)?\.(u32|pred)", warp_wide=True)
def reduction(warp: Warp, statement: Statement) -> None:
    if warp.count != WARP_SIZE:
        raise UnsupportedError(f"{statement.mnemonic} in anything but one warp")
    destination, *sources = operands(statement, 3 + (len(statement.operands) > 3))
    issue(warp, statement._replace(operands=(*sources,)))
    action = statement.modifiers[statement.modifiers.index("red") + 1]
    ayes = warp.read(sources[-1])[warp.active] != 0
    warp.write(destination, _tally(action, ayes), type_of(statement).bits)
