"""Running the cases of earlier findings again, to tell which are still there."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from difftest.campaign.confirm import in_programs
from difftest.campaign.findings import Finding, Tally
from difftest.campaign.judge import Judge
from difftest.campaign.judgement import Judgement, Result, unsupported
from difftest.campaign.scope import Scope
from difftest.campaign.setup import Setup
from difftest.errors import DifftestError
from difftest.model.case import Case
from difftest.model.faults import Kind, Stage
from difftest.model.subjects import require_expressible

PASSES = 3
"""How often in a row a case must pass before its finding counts as fixed."""


class Earlier(NamedTuple):
    """A finding of another run. Its kind and stage are empty if nobody kept them."""

    id: str
    case: Case
    kind: str = ""
    stage: str = ""
    is_open: bool = True
    """Whether it would be news that it passes."""

    @property
    def may_need_assembler(self) -> bool:
        return self.kind in ("", Kind.BAD_OUTPUT) or self.stage in ("", Stage.ASSEMBLER)


def is_within(case: Case, scope: Scope) -> bool:
    return (
        case.op.family in scope.families
        and case.target in scope.targets
        and case.route.entry in scope.languages
    )


def retest(tally: Tally, scope: Scope, earlier: Sequence[Earlier]) -> list[Finding]:
    """Note which of those in scope recur, are flaky or are fixed. Returns those that recur."""
    by_id: dict[str, dict[Case, Earlier]] = {}
    for one in earlier:
        if is_within(one.case, scope):
            by_id.setdefault(one.id, {}).setdefault(one.case, one)
    before = {*tally.findings}
    setup = in_programs(tally.setup)
    for id, records in by_id.items():
        if id in tally.findings or id in tally.fixed:
            continue
        judgements = {case: judge_alone(setup, case) for case in records}
        for case, judgement in judgements.items():
            if judgement.complaint:
                tally.note(case, judgement.complaint)
        if id not in tally.findings and any(one.is_open for one in records.values()):
            _settle(tally, id, records.values())
    return [finding for id, finding in tally.findings.items() if id not in before]


def judge_alone(setup: Setup, case: Case) -> Judgement:
    """One case, which these tools may be unable to take."""
    try:
        [language] = setup.languages([case.route.entry])
        require_expressible(case, setup.release(language))
    except DifftestError as error:
        return unsupported(str(error))
    judgement = Judge(setup).judge_one(case)
    # To remove an intrinsic that should never have been is to fix it.
    return Judgement(Result.PASSED) if judgement.result is Result.VOID else judgement


def _settle(tally: Tally, id: str, records: Iterable[Earlier]) -> None:
    """It did not recur. It is fixed only if its cases keep passing, and before every oracle."""
    setup = replace(in_programs(tally.setup), requested=frozenset())
    cases = []
    for one in records:
        if doubt := _doubt(tally, setup, one):
            if id not in tally.flaky:
                tally.gaps[f"whether {id} is fixed: {doubt}"] = 1
            return
        cases.append(one.case)
    tally.fixed[id] = cases


def _doubt(tally: Tally, setup: Setup, one: Earlier) -> str | None:
    if one.may_need_assembler and not setup.toolchain.assembler(one.case.op.backend):
        return "there is no assembler"
    for passes in range(PASSES):
        result, complaint, gaps, dispute, _, error, _ = judge_alone(setup, one.case)
        if complaint:
            finding = Tally(setup).note(one.case, complaint)
            if finding.id == one.id and (passes or setup.oracles == tally.setup.oracles):
                tally.flaky[one.id] = finding
            return f"its case fails as {finding.id}"
        if result is not Result.PASSED:
            return error or dispute or "; ".join(gaps)
    return None
