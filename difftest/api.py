"""The functions that `difftest` exports, for use in a user's own tests."""

from functools import cache
from os import PathLike
from typing import NamedTuple

from difftest.engine.findings import describe
from difftest.engine.judge import Judge
from difftest.engine.setup import Setup
from difftest.model.case import Case
from difftest.model.spelling import DEFAULT_LLVM, require_supported
from difftest.model.subjects import require_expressible
from difftest.oracles.identity import finding_id, recognize
from difftest.oracles.judgement import Result
from difftest.render.source import source as render
from difftest.toolchain.discovery import find_toolchain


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
    """The case as a module in its entry language: LLVM IR, MLIR, OpenCL C or assembly."""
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
        case = judgement.culprit or case
        id, is_known = (
            finding_id(setup.toolchain, case, complaint),
            bool(recognize(setup.toolchain, case, complaint)),
        )
        return Verdict(result.value, describe(setup, case, complaint), id, is_known)
    if result is Result.VOID:
        return Verdict(Result.UNSUPPORTED.value, "the compiler has no name for this op")
    return Verdict(
        result.value, "" if result is Result.PASSED else judgement.dispute or judgement.reason
    )


@cache
def _judge_with(llvm: str | None, llc: str | None) -> Judge:
    return Judge(Setup(find_toolchain(llvm, llc)))
