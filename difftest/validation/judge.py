"""Does the compiler's output refine a function? It is tried on rounds of inputs until one tells."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple

import numpy as np

from difftest.ir.module import Module
from difftest.ir.operations import operation_named
from difftest.ir.threads import RACE, TOO_LONG, Reason
from difftest.ir.tokens import bare
from difftest.ir.trial import Plan, Subject, Trial, initial_image
from difftest.ir.types import Pointer, element_of
from difftest.machine.errors import LimitError, UndefinedError, UnsupportedError
from difftest.machine.launch import Launch, Shape
from difftest.model.code import UnreadableError
from difftest.validation import notation
from difftest.validation.code import Argument, Call, Code, extended
from difftest.validation.refinement import Difference, compare, compare_images, is_vacuous

STEP_LIMITS = (1_000, 10_000, 100_000)
"""For one input. The next is taken only if too few inputs return within one."""
MIN_INPUTS = 8
_THREADS = 256
_WORK = 2**19
"""The steps of all threads together that a further round may take."""
_MAX_THREADS = 8192
_EXHAUSTIVE_BITS = 16

Output = Code | Module


@dataclass(frozen=True)
class Passed:
    inputs: int
    subjects: frozenset[str] = frozenset()
    """The intrinsics that have run."""
    needs_hardware: str = ""
    """If it passes only when these approximate instructions are not correctly rounded."""


@dataclass(frozen=True)
class Differs:
    place: str
    """What differs, or else what the output does that it must not."""
    expected: str = ""
    actual: str = ""
    inputs: list[str] = field(default_factory=list)
    plan: Plan | None = None
    """The round that showed it."""


class Undecided(NamedTuple):
    reason: str


Verdict = Passed | Differs | Undecided


@np.errstate(all="ignore")
def judge(subject: Subject, output: Output, plan: Plan | None = None) -> Verdict:
    """With a `plan`, only that round is tried."""
    try:
        if subject.module.is_variable(subject.name):
            return _judge_variable(subject, output)
        return _judge_function(subject, output, plan)
    except (UnsupportedError, UnreadableError) as error:
        return Undecided(f"difftest lacks {error}")


def _judge_variable(subject: Subject, output: Output) -> Verdict:
    expected, symbols = initial_image(subject)
    if isinstance(output, Module):
        is_there = output.is_variable(subject.name) and output.variable(subject.name).initializer
        content = (
            initial_image(replace(subject, module=output), symbols)[0]["data"] if is_there else None
        )
    else:
        launch = Launch(
            shape := Shape.of(1, 1),
            shape.memory(),
            _by_bare_name(symbols.addresses, symbols.hidden),
        )
        try:
            data = output.data(bare(subject.name), launch)
        except UndefinedError as error:
            return Differs(str(error))
        variable, content = subject.module.variable(subject.name), data and data.content
        align = variable.attributes.get("align", subject.module.layout.align(variable.type))
        if data and data.align < align:
            return Differs("the alignment", str(align), str(data.align))
    if difference := compare_images(
        expected, np.zeros(0, np.uint8) if content is None else content.view(np.uint8)
    ):
        offset, want, have = difference
        return Differs(f"the initializer at {subject.name}+{offset}", want, have)
    return Passed(1)


def _by_bare_name(addresses: dict[str, int], hidden: set[str]) -> dict[str, int]:
    return {bare(name): address for name, address in addresses.items() if name not in hidden}


def _judge_function(subject: Subject, output: Output, only: Plan | None) -> Verdict:
    signature = subject.function.signature
    if signature.is_variadic:
        raise UnsupportedError("variadic arguments to pass; call it from another function")
    reasons: Counter[Reason] = Counter()
    defined, subjects, approximations = 0, set(), set()
    for trial in [Trial(subject, only)] if only else _trials(subject):
        reasons.update({why: int(x.sum()) for why, x in trial.run.threads.dropped.items()})
        if not trial.alive.any():
            continue
        found = _rerun(trial, output) if isinstance(output, Module) else _call(trial, output)
        if isinstance(found, Differs | Undecided):
            return found
        approximations |= found
        subjects |= trial.world.subjects
        telling = _telling(trial)
        reasons[Reason("its result is poison or open", False)] += int(trial.alive.sum()) - telling
        defined += telling
    if defined < (MIN_INPUTS if signature.parameters else 1):
        [(reason, _)] = reasons.most_common(1)
        return Undecided(f"too few inputs are left: on most, {reason.text}")
    return Passed(defined, frozenset(subjects), ", ".join(sorted(approximations)))


def _telling(trial: Trial) -> int:
    """On how many inputs a wrong output could show."""
    signature, heap = trial.subject.function.signature, trial.run.heap
    has_result = any(trial.subject.module.layout.leaves(signature.result))
    return int((trial.alive & ~(is_vacuous(trial) & has_result & (not heap.has_effects))).sum())


def _trials(subject: Subject) -> Generator[Trial]:
    """A small round first. It shows how long the function runs, and whether its threads race."""
    lanes, parameters = subject.target.lanes, subject.function.signature.parameters
    intrinsics = [name[1:] for name in subject.needs if name.startswith("@llvm.")]
    platform = subject.platform

    def plan(threads: int, lanes: int, limit: int, seed: int, **flags: bool) -> Plan:
        size = platform.block_size(subject.function.signature, subject.module, lanes)
        lanes = min(lanes, prod(size))
        return Plan(Shape(max(1, threads // lanes), lanes, size), limit, seed, **flags)

    if not all(map(operation_named, intrinsics)):  # A family's op runs in one whole warp.
        for seed in range(8):
            yield Trial(subject, plan(lanes, lanes, STEP_LIMITS[1], seed, is_tame=seed == 7))
        return

    is_uniform = subject.is_kernel or any(map(platform.is_uniform, parameters))
    is_alike = subject.is_kernel and not any(".id." in x or ".sreg." in x for x in intrinsics)
    widths = [lanes, 1] if is_uniform else [lanes]
    while widths:
        width = widths.pop(0)
        threads = (
            _THREADS // 4 if width == 1 else _THREADS * (1 + 3 * (is_uniform and not is_alike))
        )
        for limit in STEP_LIMITS:
            trial = _within_memory(
                subject,
                plan(threads, width, limit, 0, is_sparse=not subject.is_kernel and width > 1),
            )
            yield trial
            dropped = trial.run.threads.dropped
            if trial.alive.mean() >= 1 / 8 or TOO_LONG not in dropped:
                break
        if width > 1 and (trial.run.threads.are_coupled or RACE in dropped) and not is_uniform:
            widths.append(1)
        if trial.alive.mean() < 1 / 8:
            yield _within_memory(subject, trial.plan._replace(seed=1, is_tame=True))
        if (
            not trial.alive.any()
            or (is_alike and width > 1)
            or not (parameters or len(trial.run.heap.pages) > 64)
        ):
            continue
        # More inputs cost little, if each takes few steps and little memory.
        cost = (
            int(trial.run.threads.steps.max())
            + len(trial.run.heap.pages) // trial.plan.shape.threads // 8
        )
        more = min(_MAX_THREADS, _WORK // cost) // (8 if width == 1 else 1)
        if (
            (bits := _argument_bits(subject)) <= _EXHAUSTIVE_BITS
            and more == _MAX_THREADS
            and not is_uniform
        ):
            for first in range(0, 2**bits, more):
                yield Trial(
                    subject, plan(min(more, 2**bits), width, limit, 2)._replace(first=first)
                )
        if more > threads and (
            bits > _EXHAUSTIVE_BITS
            or is_uniform
            or more < _MAX_THREADS
            or len(trial.run.heap.pages) > 64
        ):
            yield _within_memory(
                subject, plan(more, width, limit, 2, is_sparse=trial.plan.is_sparse)
            )


def _within_memory(subject: Subject, plan: Plan) -> Trial:
    """With fewer threads, if it must be."""
    while True:
        try:
            return Trial(subject, plan)
        except LimitError:
            shape = plan.shape
            if shape.threads <= MIN_INPUTS:
                raise
            blocks = shape.blocks // 4
            plan = plan._replace(
                shape=replace(shape, blocks=blocks) if blocks else Shape(MIN_INPUTS, 1, shape.size),
                is_sparse=False,
            )


def _argument_bits(subject: Subject) -> int:
    parameters, layout = subject.function.signature.parameters, subject.module.layout
    types = [leaf for x in parameters for leaf, _ in layout.leaves(x.type)]
    return sum(64 if isinstance(element_of(x), Pointer) else x.bits for x in types)


def _allowance(trial: Trial) -> int:
    """The steps after which the output is taken not to return."""
    return 100_000 + 100 * int(trial.run.threads.steps[trial.alive].max())


def _differs(trial: Trial, difference: Difference) -> Differs:
    thread, place, expected, actual = difference
    return Differs(place, expected, actual, notation.inputs(trial, thread), trial.plan)


def _rerun(trial: Trial, module: Module) -> Differs | Undecided | set[str]:
    run = trial.rerun(module, _allowance(trial) // 10)
    for reason, threads in run.threads.dropped.items():
        if not reason.is_undefined and reason is not TOO_LONG:
            return Undecided(f"in the output, {reason.text}")
        return _differs(trial, Difference(notation.simplest(trial, threads), reason.text, "", ""))
    found = compare(trial, trial.world.entry.result, trial.run.result, run.result, run.heap.pages)
    return _differs(trial, found.first) if found else set()


def _call(trial: Trial, code: Code) -> Differs | set[str]:
    """Returns the approximate instructions that must be off for it to pass."""
    subject, signature = trial.subject, trial.world.entry
    type, expected = extended(signature.result, trial.run.result, signature.returning)
    arguments = [
        Argument(
            x.attributes.get("byval") or x.attributes["byref"],
            trial.contents[x.name],
            x.attributes,
            True,
        )
        if x.name in trial.contents
        else Argument(x.type, value, x.attributes)
        for x, value in zip(signature.parameters, trial.arguments, strict=True)
    ]
    attributes = {**subject.assumed, **signature.attributes}
    call = Call(
        bare(subject.name),
        signature,
        subject.module.layout,
        arguments,
        type,
        trial.alive,
        subject.is_kernel,
        attributes,
    )
    symbols = _by_bare_name(trial.symbols.addresses, trial.symbols.hidden)
    first, wrong = None, trial.alive
    for error in (0, 1, -1):
        launch = Launch(
            trial.plan.shape, trial.run.heap.initial(), symbols, _allowance(trial), error
        )
        try:
            result = code.call(call, launch)
        except UndefinedError as trap:
            thread = (
                trap.thread
                if trap.thread is not None and trap.thread < len(wrong)
                else int(wrong.argmax())
            )
            return _differs(trial, first or Difference(thread, str(trap), "", ""))
        found = compare(trial, type, expected, result, launch.memory.pages)
        if not found or not (wrong := wrong & found.threads).any():
            return launch.approximations if error else set()
        first = (
            found.first
            if wrong[found.first.thread] and (first is None or not wrong[first.thread])
            else first or found.first
        )
        if not launch.approximations:
            break
    assert first is not None
    return _differs(trial, first)
