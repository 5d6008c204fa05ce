"""The rounds of inputs that a function is tried on.

A small round comes first. It shows how long the function runs, on how many inputs it is defined,
and whether its threads race. Further rounds follow from that, and never from the clock.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import prod

from difftest.ir.threads import TOO_LONG
from difftest.ir.trial import Plan, Subject, Trial
from difftest.ir.types import Pointer, element_of
from difftest.machine.errors import LimitError
from difftest.machine.launch import Shape
from difftest.machine.pages import PAGE

STEP_LIMITS = (1_000, 10_000, 100_000)
"""For one input. The next is taken only if too few inputs return within one."""
_LONG = 4_000
"""Enough for a short loop to go round 256 times, so that a counter of eight bits wraps."""
MIN_INPUTS = 8
_FIRST_THREADS = 256
_MAX_THREADS = 8192
_WORK = 2**19
"""The steps that the threads of a further round may take together."""
_EXHAUSTIVE_BITS = 16
_WHOLE_WARPS = 12
_CROSSING_WARPS, _CROSSING_ROUNDS = 16, 6
_FEW_STEPS = 120
"""Ops across lanes run a warp at a time, so a loop that does not end must be left soon."""
_FEW_LANES = 4
"""With so few in a block, both uniform and divergent arguments get many values."""
_ROUND = re.compile(
    r"^; ROUND: blocks=([1-9]\d{0,4}) lanes=([1-9]\d?) steps=([1-9]\d{0,6}) seed=(\d{1,4})"
    r"( tame)?( sparse)?",
    re.M,
)


Rounds = Callable[[Subject], Iterable[Trial]]


def _whole_warps(subject: Subject, count: int) -> Iterator[Trial]:
    shape = _shape(subject, subject.target.lanes, subject.target.lanes)
    for seed in range(count):
        yield Trial(subject, Plan(shape, STEP_LIMITS[1], seed, is_tame=seed % 3 == 2))


def _across_lanes(subject: Subject) -> Plan:
    """Whole warps, of which a function leaves some nearly empty."""
    lanes = subject.target.lanes
    shape = _shape(subject, _CROSSING_WARPS * lanes, lanes)
    return Plan(shape, _FEW_STEPS, is_sparse=not subject.is_kernel)


def _crossing_rounds(subject: Subject) -> Iterator[Trial]:
    """If it runs long, one warp gets small numbers and more steps."""
    plan = _across_lanes(subject)
    for seed in range(_CROSSING_ROUNDS):
        yield (trial := _within_memory(subject, plan._replace(seed=seed, is_tame=seed % 3 == 2)))
        if TOO_LONG in trial.run.threads.dropped:
            yield Trial(subject, Plan(replace(plan.shape, blocks=1), STEP_LIMITS[1], is_tame=True))
            return


def _at_limits(subject: Subject) -> Iterator[Trial]:
    """The last threads of the largest launches."""
    signature, lanes = subject.function.signature, subject.target.lanes
    is_alone = not (subject.needs_one_warp or subject.crosses_lanes)
    launches = subject.platform.largest_launches(signature, subject.module, subject.needs)
    for shape in launches if subject.reads_ids else ():
        if is_alone or prod(shape.size) >= lanes:
            shape = (
                replace(shape, blocks=2 * MIN_INPUTS) if is_alone else replace(shape, lanes=lanes)
            )
            yield _within_memory(subject, Plan(shape, STEP_LIMITS[0]))


def quick_trials(subject: Subject) -> Iterator[Trial]:
    """Mostly one round, for when there are many functions to try."""
    yield from _quick_trials(subject)
    yield from _at_limits(subject)


def _quick_trials(subject: Subject) -> Iterator[Trial]:
    lanes, signature = subject.target.lanes, subject.function.signature
    if subject.needs_one_warp:
        yield from _whole_warps(subject, _FIRST_THREADS // lanes)
        return
    if subject.crosses_lanes:
        yield _within_memory(subject, _across_lanes(subject))
        return
    uniform = [*map(subject.platform.is_uniform, signature.parameters)]
    if subject.is_kernel or any(uniform):
        lanes = 1 if subject.is_kernel or all(uniform) else _FEW_LANES
    has_memory = " ptr" in subject.module.entities[subject.name].replace("(", " ")
    threads = _FIRST_THREADS * (1 if has_memory or lanes == 1 else 2)
    plan = Plan(_shape(subject, threads, lanes), STEP_LIMITS[0], is_sparse=lanes > _FEW_LANES)
    for trial in _first_rounds(subject, plan):
        yield trial
    yield from _in_pairs(trial)


def _in_pairs(trial: Trial) -> Iterator[Trial]:
    """A wave skips what none of its lanes runs. That seldom happens if it has many."""
    subject, plan = trial.subject, trial.plan
    if subject.function.blocks[1:] and plan.shape.lanes > _FEW_LANES:
        shape = _shape(subject, _FIRST_THREADS // 2, 2)
        yield _within_memory(subject, plan._replace(shape=shape, is_sparse=False))


def like(first: Plan, *, is_rare: bool) -> Rounds:
    """The round that has shown a fault. If few of its inputs did, a larger one follows."""

    def rounds(subject: Subject) -> Iterator[Trial]:
        plan, lanes = first, subject.target.lanes
        if plan.shape.lanes > lanes:  # It showed on a target with larger waves.
            plan = plan._replace(shape=_shape(subject, plan.shape.threads // 2, lanes))
        yield Trial(subject, plan)
        if is_rare and subject.needs_one_warp:
            yield from _whole_warps(subject, _WHOLE_WARPS)
        elif is_rare and subject.crosses_lanes:
            yield Trial(subject, plan._replace(seed=plan.seed + 1))
        elif is_rare and plan.shape.threads < _MAX_THREADS // 2:
            least = _MAX_THREADS // 2 // subject.target.lanes
            shape = replace(plan.shape, blocks=max(least, 8 * plan.shape.blocks))
            yield _within_memory(subject, plan._replace(shape=shape))

    return rounds


def spelled(plan: Plan) -> str:
    """For a reproducer whose fault shows on so few inputs that the usual rounds may miss it."""
    shape, kinds = plan.shape, " tame" * plan.is_tame + " sparse" * plan.is_sparse
    numbers = f"blocks={shape.blocks} lanes={shape.lanes} steps={plan.step_limit} seed={plan.seed}"
    return f"; ROUND: {numbers}{kinds}"


def plan_in(text: str) -> Plan | None:
    if not (match := _ROUND.search(text)):
        return None
    blocks, lanes, steps, seed = map(int, match.groups()[:4])
    shape = Shape.of(min(blocks, _MAX_THREADS // lanes), lanes)
    return Plan(shape, min(steps, STEP_LIMITS[-1]), seed, bool(match[5]), bool(match[6]))


def ending_with(plan: Plan | None) -> Rounds:
    """The usual rounds, and then the one that a reproducer names."""
    if not plan:
        return trials

    def rounds(subject: Subject) -> Iterator[Trial]:
        yield from trials(subject)
        shape = _shape(subject, plan.shape.threads, min(plan.shape.lanes, subject.target.lanes))
        if shape.lanes == subject.target.lanes or not subject.needs_one_warp:
            yield _within_memory(subject, plan._replace(shape=shape))

    return rounds


def trials(subject: Subject) -> Iterator[Trial]:
    yield from _usual_trials(subject)
    yield from _at_limits(subject)


def _usual_trials(subject: Subject) -> Iterator[Trial]:
    lanes, platform, signature = subject.target.lanes, subject.platform, subject.function.signature
    if subject.needs_one_warp:
        yield from _whole_warps(subject, _WHOLE_WARPS)
        return
    if subject.crosses_lanes:
        yield from _crossing_rounds(subject)
        return

    is_uniform = subject.is_kernel or any(map(platform.is_uniform, signature.parameters))
    is_alike = subject.is_kernel and not subject.reads_ids
    if not platform.has_uniform_result(signature):
        # A block has one value of a uniform argument, so it takes more blocks to try many.
        shape = _shape(subject, _FIRST_THREADS * (4 if is_uniform and not is_alike else 1), lanes)
        for trial in _first_rounds(
            subject, Plan(shape, STEP_LIMITS[0], is_sparse=not subject.is_kernel)
        ):
            yield trial
        if not trial.alive.any() and TOO_LONG in trial.run.threads.dropped:
            return
        if not is_alike:
            yield from _in_pairs(trial)
            yield from _further_rounds(trial, may_count=not is_uniform)
        if not is_uniform and not trial.run.threads.are_coupled:
            return
    # One thread in each block cannot race.
    for trial in _first_rounds(subject, Plan(_shape(subject, _FIRST_THREADS, 1), STEP_LIMITS[0])):
        yield trial
    yield from _further_rounds(trial, may_count=False)


def _shape(subject: Subject, threads: int, lanes: int) -> Shape:
    size = subject.platform.block_size(subject.function.signature, subject.module, lanes)
    return Shape(max(1, threads // lanes), min(lanes, prod(size)), size)


def _first_rounds(subject: Subject, plan: Plan) -> Iterator[Trial]:
    """If few inputs are left: smaller numbers, and then more steps."""
    yield (trial := _within_memory(subject, plan))
    for limit in STEP_LIMITS:
        is_stuck = limit > STEP_LIMITS[0] and TOO_LONG not in trial.run.threads.dropped
        if trial.alive.mean() >= 1 / 8 or is_stuck:
            return
        if trial.plan.step_limit < limit:  # Its loops are long on any input.
            trial = _within_memory(subject, trial.plan._replace(step_limit=limit, is_tame=False))
        else:
            trial = _within_memory(
                subject, trial.plan._replace(step_limit=limit, seed=1, is_tame=True)
            )
        yield trial


def _further_rounds(trial: Trial, *, may_count: bool) -> Iterator[Trial]:
    """More inputs cost little, if each takes few steps and little memory."""
    subject, plan, pages = trial.subject, trial.plan, len(trial.run.heap.pages) // PAGE - 1
    if not trial.alive.any() or not (trial.arguments or pages):
        return
    cost = int(trial.run.threads.steps.max()) + 8 * pages // plan.shape.threads
    threads = min(_MAX_THREADS, _WORK // cost) // (8 if plan.shape.lanes == 1 else 1)
    bits = _argument_bits(subject)
    if may_count and bits <= _EXHAUSTIVE_BITS and threads == _MAX_THREADS:
        shape = replace(plan.shape, blocks=max(1, min(threads, 2**bits) // plan.shape.lanes))
        for first in range(0, 2**bits, shape.threads):
            yield Trial(subject, Plan(shape, plan.step_limit, first=first))
        if not pages:
            return
    if TOO_LONG in trial.run.threads.dropped and plan.step_limit < _LONG:
        plan, threads = plan._replace(step_limit=_LONG), max(threads, 4 * plan.shape.threads)
    if threads > plan.shape.threads:
        shape = replace(plan.shape, blocks=threads // plan.shape.lanes)
        yield _within_memory(subject, plan._replace(shape=shape, seed=2, is_tame=False))


def _within_memory(subject: Subject, plan: Plan) -> Trial:
    """With fewer threads, if it must be."""
    while True:
        try:
            return Trial(subject, plan)
        except LimitError:
            if (shape := plan.shape).threads <= MIN_INPUTS:
                raise
            fewer = (
                replace(shape, blocks=shape.blocks // 4)
                if shape.blocks >= 4
                else Shape(MIN_INPUTS, 1, shape.size)
            )
            plan = plan._replace(shape=fewer, is_sparse=False)


def _argument_bits(subject: Subject) -> int:
    parameters, layout = subject.function.signature.parameters, subject.module.layout
    types = [leaf for x in parameters for leaf, _ in layout.leaves(x.type)]
    return sum(64 if isinstance(element_of(x), Pointer) else x.bits for x in types)
