"""The functions that `difftest` exports, for use in a user's own tests."""

from functools import cache
from os import PathLike
from typing import NamedTuple

from difftest.campaign.findings import describe, finding_id, recognize
from difftest.campaign.judge import Judge
from difftest.campaign.judgement import Result
from difftest.campaign.setup import Setup
from difftest.model.case import Case
from difftest.model.spelling import DEFAULT_LLVM, require_supported
from difftest.model.subjects import require_expressible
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
    bench = _bench(*(None if place is None else str(place) for place in (llvm, llc)))
    setup = bench.setup
    [language] = setup.languages([case.route.entry])
    require_expressible(case, setup.release(language))
    result, complaint, gaps, dispute, _, error, culprit = bench.judge_one(case)
    if complaint:
        case = culprit or case
        id, is_known = finding_id(setup, case, complaint), bool(recognize(setup, case, complaint))
        return Verdict(result.value, describe(setup, case, complaint), id, is_known)
    if result is Result.VOID:
        return Verdict(Result.UNSUPPORTED.value, "the compiler has no name for this op")
    reason = dispute or error or "; ".join(gaps)
    return Verdict(result.value, "" if result is Result.PASSED else reason)


@cache
def _bench(llvm: str | None, llc: str | None) -> Judge:
    return Judge(Setup(find_toolchain(llvm, llc)))
