"""One round of `fuzz`: Hypothesis draws its cases, and shrinks those that fail.

Compilers are cheap only in batches, and a property sees one example at a time. So a round first
draws its cases with a property that only collects them. For each new finding the same seed runs
again, with the property "is not this finding", and Hypothesis shrinks the first case that is.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.errors import Flaky

from difftest.engine.findings import Finding
from difftest.engine.judge import Judge
from difftest.model.case import Case, Program
from difftest.oracles.identity import finding_id
from difftest.oracles.judgement import Judgement

_STEPS: tuple[Callable[[Program], Program], ...] = (
    lambda program: program._replace(seed=0),
    lambda program: program._replace(offset=max(-32, min(program.offset, 32))),
    lambda program: program._replace(offset=0),
)


class _Reproduced(Exception):
    pass


@dataclass(frozen=True)
class Round:
    strategy: st.SearchStrategy[Case]
    seed: str
    size: int
    judgements: dict[Case, Judgement]
    """Shared with the rounds that are judged together with it."""

    def draw(self) -> list[Case]:
        cases: dict[Case, None] = {}
        self._run(cases.setdefault)
        return list(cases)[: self.size]

    def shrink(self, finding: Finding, judge: Judge, deadline: float) -> None:
        def is_not_the_finding(case: Case) -> None:
            if case not in self.judgements:
                if time.monotonic() > deadline:
                    return
                self.judgements[case] = judge.judge_one(case)
            complaint = self.judgements[case].complaint
            if complaint and finding_id(judge.setup.toolchain, case, complaint) == finding.id:
                finding.simplify(case, complaint)
                raise _Reproduced

        with suppress(_Reproduced, Flaky):
            self._run(is_not_the_finding)
        # Hypothesis may stop in a far branch of a choice, or draw other cases the second time:
        # it mixes in constants from the modules that have been imported since.
        for step in _STEPS:
            assert isinstance(finding.case, Case)
            with suppress(_Reproduced):
                is_not_the_finding(replace(finding.case, program=step(finding.case.program)))

    def _run(self, property: Callable[[Case], object]) -> None:
        # Every setting that Hypothesis would change when CI is set is pinned here.
        @hypothesis.seed(self.seed)
        @hypothesis.settings(
            max_examples=self.size,
            phases=[Phase.generate, Phase.shrink],
            database=None,
            deadline=None,
            derandomize=False,
            print_blob=False,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        @hypothesis.given(self.strategy)
        def test(case: Case) -> None:
            property(case)

        test()
