"""The functions that `difftest` exports, for use in a user's own tests."""

from collections.abc import Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from difftest.engine.findings import describe
from difftest.engine.judge import Judge
from difftest.engine.setup import Setup
from difftest.ir.tokens import bare
from difftest.machine.request import Given, Request, Sizes
from difftest.model.case import Case
from difftest.model.spelling import DEFAULT_LLVM, require_supported
from difftest.model.subjects import require_expressible
from difftest.model.target import Target
from difftest.oracles.identity import finding_id, recognize
from difftest.oracles.judgement import Result
from difftest.render.source import source as render
from difftest.toolchain.discovery import find_toolchain
from difftest.validation import front_ends
from difftest.validation.cases import SUFFIXES, Wishes, read_source
from difftest.validation.judge import Undecided
from difftest.validation.running import Launched, launch_source
from difftest.validation.verification import Ending, Verifier, verifier_for, verify_sources


class Verdict(NamedTuple):
    """How the tools fared on one case."""

    result: str
    """ "passed", "failed", "unsupported" or "disputed"."""
    message: str = ""
    """Why, unless it passed."""
    finding: str | None = None
    """If it failed, the id that `difftest check` reports it under."""
    is_known: bool = False


def source(case: Case, *, llvm_version: int = DEFAULT_LLVM) -> str:
    """The case as a module in its entry language: LLVM IR, MLIR, CUDA, OpenCL C or assembly."""
    require_expressible(case, require_supported(llvm_version))
    return render(case, llvm_version) + "\n"


def judge(
    case: Case,
    *,
    llvm: str | int | PathLike[str] | None = None,
    llc: str | PathLike[str] | None = None,
) -> Verdict:
    """Compile the case and ask every oracle. `llvm` and `llc` are as on the command line."""
    tester = _judge_with(*(None if place is None else str(place) for place in (llvm, llc)))
    setup = tester.setup
    [language] = setup.languages([case.route.entry])
    require_expressible(case, setup.release(language))
    judgement = tester.judge_one(case)
    result = judgement.result
    if complaint := judgement.complaint:
        culprit = judgement.culprit or case
        id, is_known = (
            finding_id(setup.toolchain, culprit, complaint),
            bool(recognize(setup.toolchain, culprit, complaint)),
        )
        return Verdict(result.value, describe(setup, culprit, complaint), id, is_known)
    if result is Result.VOID:
        return Verdict(Result.UNSUPPORTED.value, "the compiler has no name for this op")
    return Verdict(
        result.value, "" if result is Result.PASSED else judgement.dispute or judgement.reason
    )


@cache
def _judge_with(llvm: str | None, llc: str | None) -> Judge:
    return Judge(Setup(find_toolchain(llvm, llc)))


class Verification(NamedTuple):
    """How one function, or one variable, fared on one route."""

    name: str
    command: str
    result: str
    """ "passed", "failed" or "undecided"."""
    message: str = ""
    """Why, unless it passed."""
    input: tuple[str, ...] = ()
    """If its code is wrong, an input on which `reduced` shows that."""
    expected: str = ""
    actual: str = ""
    first_pass: str | None = None
    reduced: str = ""
    """If it failed, a small module that fails in the same way."""


def verify(
    ir: str | PathLike[str],
    *,
    target: Target | str | None = None,
    functions: Sequence[str] | str = (),
    passes: str = "",
    llc_args: Sequence[str] | str = (),
    llvm: str | int | PathLike[str] | None = None,
    llc: str | PathLike[str] | None = None,
    args: Sequence[Given] = (),
    grid: Sizes | None = None,
    block: Sizes | None = None,
    shared: int | None = None,
    seed: int = 0,
) -> list[Verification]:
    """Do what `difftest verify` does, and write nothing. `ir` is a module's text, or a path.

    With `args`, `grid`, `block`, `shared` or `seed`, it checks one launch, as `launch` takes it.
    """
    is_launch = len(args) or seed or any(x is not None for x in (grid, block, shared))
    request = Request.of(grid, block, shared, args, seed) if is_launch else None
    wishes = _wishes(target, functions, passes, llc_args, request)
    return [*map(_verification, verify_sources([_source(ir)], wishes, _verifier(llvm, llc)))]


def launch(
    ir: str | PathLike[str],
    args: Sequence[Given] = (),
    *,
    target: Target | str | None = None,
    function: str | None = None,
    grid: Sizes = 1,
    block: Sizes | None = None,
    shared: int | None = None,
    seed: int = 0,
    passes: str = "",
    llc_args: Sequence[str] | str = (),
    llvm: str | int | PathLike[str] | None = None,
    llc: str | PathLike[str] | None = None,
) -> Launched:
    """Do what `difftest run FILE` does: compile a kernel, and interpret the output.

    Each of `args` is a number, an array or a `Tensor`. The arrays themselves are not changed.
    Raises `DifftestError` if there is no result, as for a data race or a deadlock.
    """
    request = Request.of(grid, block, shared, args, seed)
    wishes = _wishes(target, function or (), passes, llc_args, request)
    return launch_source(*_source(ir), wishes, _verifier(llvm, llc))


def _source(ir: str | PathLike[str]) -> tuple[str, str]:
    is_text = isinstance(ir, str) and not ir.endswith(SUFFIXES + front_ends.SUFFIXES)
    return ("<string>", str(ir)) if is_text else (str(ir), read_source(Path(ir)))


def _wishes(
    target: Target | str | None,
    functions: Sequence[str] | str,
    passes: str,
    llc_args: Sequence[str] | str,
    request: Request | None,
) -> Wishes:
    names, arguments = ([x] if isinstance(x, str) else x for x in (functions, llc_args))
    parsed = None if target is None else Target.parse(str(target))
    return Wishes(parsed, passes, arguments, names, request)


def _verifier(*places: object) -> Verifier:
    return _verifier_with(*(None if place is None else str(place) for place in places))


_verifier_with = cache(verifier_for)


def _verification(ending: Ending) -> Verification:
    found = Verification(bare(ending.name), str(ending.command), "passed")
    if isinstance(ending.verdict, Undecided):
        return found._replace(result="undecided", message=ending.verdict.reason)
    for report in ending.reports[-1:]:
        found = found._replace(
            result="failed",
            message=report.summary,
            first_pass=report.first_pass,
            reduced=report.reduced,
        )
        if difference := report.fault.difference:
            return found._replace(
                input=(*difference.inputs,), expected=difference.expected, actual=difference.actual
            )
    return found
