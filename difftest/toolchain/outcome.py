"""What a tool made of one case, and getting that for each case of a batch."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from itertools import accumulate
from typing import NamedTuple, TypeVar

from difftest.files import MIB
from difftest.model.code import Module
from difftest.toolchain.passes import excerpt
from difftest.toolchain.process import MAX_OUTPUT, Run

T = TypeVar("T")


class Status(Enum):
    ACCEPTED = auto()
    REFUSED = auto()
    INVALID_OUTPUT = auto()
    """The tool found fault with its own output."""
    UNKNOWN_NAME = auto()
    """The tool has no such intrinsic or op."""
    UNSUPPORTED = auto()
    """It cannot take the case, for a reason that was to be expected."""
    UNEXPECTED = auto()
    """It cannot take the case, though it should be able to."""
    MISTARGETED = auto()
    """It wrote code for another target than the one asked for."""
    CRASHED = auto()
    TIMED_OUT = auto()


class Outcome(NamedTuple):
    status: Status
    message: str = ""
    """Why it was not accepted; or, if it was, a warning."""
    ir: str = ""
    """What mlir-translate or clang wrote."""
    code: Module | None = None
    """What llc wrote."""
    is_fatal: bool = False
    """Whether a refusal is an abort or an internal error, and not a diagnostic for a user."""
    log: str = ""
    """What a tool printed as it crashed."""


ACCEPTED = Outcome(Status.ACCEPTED)
Attempt = Callable[[Sequence[T]], dict[T, Outcome] | Outcome]


class Unit(NamedTuple):
    """The source of one function. Unless it is `alone`, it can share a module with others."""

    name: str
    text: str
    alone: bool = False
    has_hung: bool = False
    """What has hung once is likely to on every target, and need not be waited out in full."""


def breakdown(run: Run) -> Outcome:
    """The outcome of a run that ended neither in output nor in a refusal."""
    if run.status is None:
        return Outcome(Status.TIMED_OUT, "no answer in time")
    if report := run.sanitizer_report:
        return Outcome(Status.CRASHED, report)
    if run.signal == "SIGXFSZ":
        return Outcome(Status.CRASHED, f"over {MAX_OUTPUT // MIB} MiB of output")
    # llvm_unreachable prints its message on the line before.
    stderr = re.sub(r"(?m)^(.+)\n(UNREACHABLE executed.*)", r"\2 \1", run.stderr)
    reason = re.search(
        r"LLVM ERROR: .*|error in backend: .*|Assertion .*|UNREACHABLE executed.*", stderr
    )
    ending = run.signal or f"exit status {run.status}"
    message = f"{ending}: {reason[0]}" if reason else ending
    return Outcome(Status.CRASHED, message, log=excerpt(run.stderr))


def allowance(timeout: float, count: int) -> float:
    """Seconds for a batch: starting is most of a tool's time, so more cases add little."""
    return timeout * (1 + (count - 1) / 200)


def blame_lines(
    head: str, parts: Sequence[str], errors: Iterable[tuple[str, str]]
) -> dict[int, str]:
    """The first of the errors, each a line and a message, in each part of a file after its head."""
    starts = list(accumulate((part.count("\n") + 1 for part in (head, *parts)), initial=1))
    blamed: dict[int, str] = {}
    for line, message in errors:
        if 0 <= (index := bisect_right(starts, int(line or 0)) - 2) < len(parts):
            blamed.setdefault(index, message)
    return blamed


def settle(units: Iterable[T], attempt: Attempt[T]) -> dict[T, Outcome]:
    """Find each unit's outcome in few runs, without blaming one for its neighbour.

    `attempt` runs a batch. It returns the outcomes that the run has settled, at least one, or
    else the failure of the whole, which is then narrowed down.
    """
    settled: dict[T, Outcome] = {}
    batch = list(dict.fromkeys(units))
    while batch:
        result = attempt(batch)
        settled |= result if isinstance(result, dict) else _narrow(batch, result, attempt)
        batch = [unit for unit in batch if unit not in settled]
    return settled


def _narrow(batch: Sequence[T], failure: Outcome, attempt: Attempt[T]) -> dict[T, Outcome]:
    if len(batch) == 1:
        return {batch[0]: failure}
    parts = [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    if failure.status is Status.TIMED_OUT:
        parts = [[unit] for unit in batch]  # Halving would wait out the hang at each step.
    outcomes = {unit: x for part in parts for unit, x in settle(part, attempt).items()}
    if failure.status is Status.TIMED_OUT and is_unexplained(failure, outcomes.values()):
        # A large batch may just have been slow. Two functions are not.
        again = attempt(batch[:2])
        failure = ACCEPTED if isinstance(again, dict) else again
    return outcomes | ({batch[0]: failure} if is_unexplained(failure, outcomes.values()) else {})


def is_unexplained(failure: Outcome, parts: Iterable[Outcome]) -> bool:
    """Whether a module failed though all of its parts are accepted.

    Its first unit then bears the failure, and the campaign finds out which others it takes.
    """
    is_failure = failure.status is not Status.ACCEPTED
    return is_failure and all(part.status is Status.ACCEPTED for part in parts)
