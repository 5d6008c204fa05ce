"""Running the cases of earlier findings again, to tell which are still there."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from difftest.engine.findings import Finding, Tally
from difftest.engine.judge import judge_alone
from difftest.engine.setup import Setup
from difftest.model.faults import Kind, Stage
from difftest.model.probe import AnyCase
from difftest.model.target import Backend

PASSES = 3
"""How often in a row a case must pass before its finding counts as fixed."""


class Earlier(NamedTuple):
    """A finding of another run. Its kind and stage are empty if nobody kept them."""

    id: str
    case: AnyCase
    kind: str = ""
    stage: str = ""
    is_open: bool = True
    """Whether it would be news that it passes."""

    @property
    def may_need_assembler(self) -> bool:
        return self.kind in ("", Kind.BAD_OUTPUT) or self.stage in ("", Stage.ASSEMBLER)


def retest(tally: Tally, earlier: Sequence[Earlier]) -> list[Finding]:
    """Note which recur, are flaky or are fixed. Returns those that recur."""
    by_id: dict[str, dict[AnyCase, Earlier]] = {}
    for one in earlier:
        by_id.setdefault(one.id, {}).setdefault(one.case, one)
    before = {*tally.findings}
    for id, records in by_id.items():
        if id in tally.findings or id in tally.fixed:
            continue
        judgements = {case: judge_alone(tally.setup, case) for case in records}
        for case, judgement in judgements.items():
            for complaint in judgement.complaints:
                tally.note(case, complaint)
        if id not in tally.findings and any(one.is_open for one in records.values()):
            _settle(tally, id, records.values())
    return [finding for id, finding in tally.findings.items() if id not in before]


def _settle(tally: Tally, id: str, records: Iterable[Earlier]) -> None:
    """It did not recur. It is fixed only if its cases keep passing, and before every oracle."""
    setup = replace(tally.setup, requested=frozenset())
    cases = []
    for one in records:
        if doubt := _doubt(tally, setup, one):
            if id not in tally.flaky:
                tally.gaps[f"whether {id} is fixed: {doubt}"] = 1
            return
        cases.append(one.case)
    tally.fixed[id] = cases


def _doubt(tally: Tally, setup: Setup, one: Earlier) -> str | None:
    if one.may_need_assembler and not setup.toolchain.assembler(Backend.of(one.case.target)):
        return "there is no assembler"
    for passes in range(PASSES):
        judgement = judge_alone(setup, one.case)
        if judgement.complaint:
            finding = Tally(setup).note(one.case, judgement.complaint)
            if finding.id == one.id and (passes or setup.oracles == tally.setup.oracles):
                tally.flaky[one.id] = finding
            return f"its case fails as {finding.id}"
        if not judgement.clears(one.kind):
            return judgement.reason
    return None
