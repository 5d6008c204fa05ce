"""The data of a whole program, and what the reference makes of that."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.interpreter.lanes import LANES, uniform
from difftest.backends.nvptx.interpreter.special import LAST_WARP
from difftest.backends.nvptx.targets import WARP_SIZE, Arch, PtxTarget
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import WINDOW_BYTES, Memory, window
from difftest.machine.semantics import Machine, Semantics, Values, semantics
from difftest.model.case import GUARD, Program
from difftest.model.op import Op
from difftest.model.operands import Space
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Words
from difftest.oracles.expectation import Expectation, expect
from difftest.render.frame import CONDITION, TRIPS, Input, frame_of

_DRAWS = 12
"""How often data is drawn before a program is taken to have no defined result."""


class Evaluation(NamedTuple):
    inputs: Values
    """What the function is given, by the name of the slot."""
    initial: Memory
    final: Memory
    expected: Expectation
    callers: Flags
    """The lanes that call the function."""


def evaluate(program: Program, arch: Arch) -> Evaluation:
    """Raises `UndefinedError` if the program has no defined result.

    Some draws do not suit a context: a pointer that is to be cast from shared memory may lie in
    global memory, and a replaced field may not suit the copy after it. Those are drawn again, and
    at last without links between the ops.
    """
    rng = np.random.default_rng(program.seed)
    for attempt in range(_DRAWS - 1):
        try:
            return _evaluate(program, arch, rng, is_linked=attempt < _DRAWS // 2)
        except UndefinedError:
            continue
    return _evaluate(program, arch, rng, is_linked=False)


def _meaning(op: Op) -> Semantics:
    meaning = semantics(op)
    assert meaning is not None, f"the executor does not cover {op}"
    return meaning


def _evaluate(
    program: Program, arch: Arch, rng: np.random.Generator, *, is_linked: bool
) -> Evaluation:
    ops, issuers = program.ops, [_meaning(op).issuers or WARP_SIZE for op in program.ops]
    running = callers = max(issuers) > LANES
    if program.predicated:
        running = callers & _some_lanes(rng)
    machine = Machine(arch, Memory(), running, warp=LAST_WARP.warp(WARP_SIZE))
    drawn = [_meaning(op).draw(rng, machine, program.seed % 2 == 1) for op in ops]
    for pair in pairwise(zip(ops, drawn, strict=True)) if is_linked else ():
        for (op, own), (neighbour, theirs) in (pair, pair[::-1]):
            _meaning(op).link(own, neighbour, theirs, machine.memory)
    given = {x.value.name: _given(x, drawn[x.call]) for x in frame_of(program).inputs}
    taken = _some_lanes(rng)
    if program.context.has_branches:
        given |= {CONDITION.name: taken * (LANES + np.uint64(1)), TRIPS.name: uniform(2)}
    initial = machine.memory.copy()
    expected = expect(program, PtxTarget.of(arch), given, machine, _meaning)
    guard = {GUARD.name: running * (LANES + np.uint64(1))} if program.predicated else {}
    return Evaluation(given | guard, initial, machine.memory, expected, callers)


def _some_lanes(rng: np.random.Generator) -> Flags:
    return rng.permutation(WARP_SIZE) < rng.integers(1, WARP_SIZE)


def _given(input: Input, drawn: Values) -> Words:
    """The value from which the frame's casts and offsets lead to the one that was drawn."""
    assert input.register is not None
    value, wanted, own = (
        drawn[input.register.name],
        input.register.type.space,
        input.value.type.space,
    )
    if wanted and own and wanted is not own:
        value = value + np.uint64((window(wanted) - window(own)) % 2**64)
        end = WINDOW_BYTES if window(own) else window(Space.PARAM)
        if wanted is Space.GENERIC and (value >= end).any():
            raise UndefinedError(f"a pointer that is cast to {own} memory points elsewhere")
    return value - np.uint64(input.offset % 2**64) if input.offset else value
