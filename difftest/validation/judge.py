"""Does the compiler's output refine a function? It is tried on rounds of inputs until one tells."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from difftest.ir.arguments import used_parameters
from difftest.ir.module import Module
from difftest.ir.threads import TOO_LONG, Reason
from difftest.ir.tokens import bare
from difftest.ir.trial import Plan, Subject, Trial, initial_image
from difftest.machine.errors import OpenResultError, UndefinedError, UnsupportedError
from difftest.machine.launch import Launch, Shape
from difftest.model.code import UnreadableError
from difftest.numerics.integers import Flags
from difftest.validation import notation
from difftest.validation.code import Argument, Code, call_of, extended
from difftest.validation.refinement import Difference, compare, compare_images, is_vacuous
from difftest.validation.rounds import MIN_INPUTS, Rounds, like, trials

Output = Code | Module
_FEW_WAVES = 3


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
    is_rare: bool = False
    """Whether so few inputs did that another such round might not."""
    launch: tuple[str, ...] = ()
    """The options that give the grid and the arguments, if the user has."""

    @property
    def is_endless(self) -> bool:
        return "not return" in self.place

    def rounds(self, *, is_hasty: bool) -> Rounds:
        """Those that are likely to show it again."""
        if not self.plan:
            return trials
        return like(self.plan._replace(is_hasty=is_hasty and self.is_endless), is_rare=self.is_rare)


class Undecided(NamedTuple):
    reason: str


Verdict = Passed | Differs | Undecided


@np.errstate(all="ignore")
def judge(subject: Subject, output: Output, rounds: Rounds = trials) -> Verdict:
    try:
        if subject.module.is_variable(subject.name):
            return _judge_variable(subject, output)
        return _judge_function(subject, output, rounds)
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
            symbols.for_linker(),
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


def _judge_function(subject: Subject, output: Output, rounds: Rounds) -> Verdict:
    signature = subject.function.signature
    if signature.is_variadic:
        raise UnsupportedError("variadic arguments to pass; call it from another function")
    reasons: Counter[Reason] = Counter()
    defined, subjects, approximations = 0, set(), set()
    for trial in rounds(subject):
        reasons.update({why: int(x.sum()) for why, x in trial.run.threads.dropped.items()})
        if not trial.alive.any():
            continue
        found = _compare(trial, output)
        if isinstance(found, Differs) and (approximate := trial.world.approximations):
            trial = Trial(subject, trial.plan._replace(is_lenient=True))
            found = _compare(trial, output) if trial.alive.any() else set()
            approximations |= approximate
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


def _compare(trial: Trial, output: Output) -> Differs | Undecided | set[str]:
    return _rerun(trial, output) if isinstance(output, Module) else _call(trial, output)


def _telling(trial: Trial) -> int:
    """On how many inputs a wrong output could show."""
    signature, heap = trial.subject.function.signature, trial.run.heap
    has_result = any(trial.subject.module.layout.leaves(signature.result))
    return int((trial.alive & ~(is_vacuous(trial) & has_result & (not heap.has_effects))).sum())


def _allowance(trial: Trial) -> int:
    """The steps after which the output is taken not to return. One operation may become a loop."""
    least = 2_000 if trial.plan.is_hasty else 100_000
    return least + 100 * int(trial.run.threads.steps[trial.alive].max())


def _differs(trial: Trial, difference: Difference, wrong: Flags) -> Differs:
    thread, place, expected, actual = difference
    # It may depend on the paths that the other lanes take, so one wave is like one input.
    waves = wrong.reshape(-1, trial.plan.shape.lanes).any(axis=1)
    is_rare = int(wrong.sum()) < MIN_INPUTS or int(waves.sum()) < min(_FEW_WAVES, waves.size)
    return Differs(place, expected, actual, notation.inputs(trial, thread), trial.plan, is_rare)


def _rerun(trial: Trial, module: Module) -> Differs | Undecided | set[str]:
    run = trial.rerun(module, _allowance(trial) // 10)
    for reason, threads in run.threads.dropped.items():
        if not reason.is_undefined and reason is not TOO_LONG:
            return Undecided(f"in the output, {reason.text}")
        first = Difference(notation.simplest(trial, threads), reason.text, "", "")
        return _differs(trial, first, threads)
    found = compare(trial, trial.world.entry.result, trial.run.result, run.result, run.heap.pages)
    return _differs(trial, found.first, found.threads) if found else set()


def _call(trial: Trial, code: Code) -> Differs | Undecided | set[str]:
    """Returns the approximate instructions that must be off for it to pass."""
    subject, signature = trial.subject, trial.world.entry
    type, expected = extended(signature.result, trial.run.result, signature.returning)
    used = used_parameters(subject)
    arguments = [
        Argument(
            x.attributes.get("byval") or x.attributes["byref"],
            trial.contents[x.name],
            x.attributes,
            True,
        )
        if x.name in trial.contents
        else Argument(x.type, value, x.attributes, is_used=x.name in used)
        for x, value in zip(signature.parameters, trial.arguments, strict=True)
    ]
    call = call_of(subject, trial.symbols, arguments, type, trial.alive)
    symbols = trial.symbols.for_linker()
    first, wrong = None, trial.alive
    for error in (0, 1, -1):
        launch = Launch(
            trial.plan.shape, trial.run.heap.initial(), symbols, _allowance(trial), error
        )
        try:
            result = code.call(call, launch)
        except OpenResultError as doubt:
            return Undecided(f"in the output, {doubt}")
        except UndefinedError as trap:
            thread = (
                trap.thread
                if trap.thread is not None and trap.thread < len(wrong)
                else int(wrong.argmax())
            )
            return _differs(trial, first or Difference(thread, str(trap), "", ""), wrong)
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
    return _differs(trial, first, wrong)
