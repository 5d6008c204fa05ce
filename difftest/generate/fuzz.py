"""`fuzz`: rounds of random cases, judged in batches, until the budget is spent."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from hypothesis import strategies as st

from difftest.engine.events import Event, Found, Progressed
from difftest.engine.findings import Finding, Tally
from difftest.engine.judge import Batch, Judge
from difftest.engine.pool import Pool
from difftest.engine.run import CaseSource
from difftest.engine.scope import Scope, judges_illegal_cases, usable_targets
from difftest.engine.setup import Setup
from difftest.errors import DifftestError
from difftest.generate.coverage import account
from difftest.generate.limits import find_limits
from difftest.generate.programs import Programs
from difftest.generate.round import Round
from difftest.generate.steering import Steering
from difftest.known.record import ModelledFault
from difftest.machine.semantics import semantics
from difftest.model.case import Case
from difftest.model.faults import Kind
from difftest.model.kernel import KernelOp
from difftest.model.op import Family, Op
from difftest.model.probe import AnyCase
from difftest.model.route import Language
from difftest.model.sampling import Shard
from difftest.model.target import rank
from difftest.oracles import Oracle
from difftest.oracles.identity import finding_id
from difftest.oracles.judgement import Judgement
from difftest.strategies.building import Contexts, among, build_cases
from difftest.strategies.focus import Focus
from difftest.strategies.kernels import build_kernels

ROUND_SIZE = 500
MAX_ROUNDS = 8
"""So many rounds are judged together, once a run is long."""
PROGRAMS_PER_CASE = 2
"""So many generated programs take about as long as one case of a family."""
SHRINK_SECONDS = 30
GRACE = 6
"""In timeouts: how long the batch and the shrinking that are under way may overrun the budget."""


@dataclass(frozen=True)
class Budget:
    """The run ends at whichever limit it reaches first."""

    examples: int | None = None
    seconds: float | None = None

    def used(self, examples: int, seconds: float) -> float:
        limits = ((examples, self.examples), (seconds, self.seconds))
        return min(1, max(spent / limit for spent, limit in limits if limit))


@dataclass
class Fuzz(CaseSource):
    command = "fuzz"
    scope: Scope
    budget: Budget
    asked_seed: int | None = None
    shard: Shard = Shard()

    def __post_init__(self) -> None:
        self.seed = int.from_bytes(os.urandom(4)) if self.asked_seed is None else self.asked_seed
        self._focus = Focus()
        self._programs = Programs.of(self.setup, self.scope)
        self._strategies = {}
        if self.scope.families:
            self._strategies = _strategies(self.setup, self.scope, self.shard, self._focus)

    @property
    def activity(self) -> str:
        return f"fuzzing with --seed {self.seed}"

    def holds(self, case: AnyCase) -> bool:
        return self.scope.holds(case)

    def conclude(self, tally: Tally) -> None:
        super().conclude(tally)
        find_limits(tally, self.scope)
        if self._programs:
            self._programs.conclude(tally)
        account(tally, self.scope, is_sample=True, has_programs=bool(self._programs))

    def explore(self, tally: Tally, jobs: int, start: float) -> Iterator[Event]:
        setup, budget = self.setup, self.budget
        steering = Steering(setup, self._strategies)
        shrunk = {id for id, finding in tally.findings.items() if not finding.count}  # Retested.
        deadline = None
        if budget.seconds:
            deadline = (
                max(start + budget.seconds, time.monotonic()) + GRACE * setup.toolchain.timeout
            )

        def used() -> float:
            """However short the time, it is not up before there is something to report."""
            drawn = tally.counts.total()
            return budget.used(drawn, time.monotonic() - start) if drawn else 0

        def draw(name: str, count: int, judged: dict[Case, Judgement]) -> dict[Case, Round]:
            """The cases of a few rounds that keep to the same targets, and the round of each."""
            self._focus.move(name, steering.visits)
            rounds: dict[Case, Round] = {}
            for first in range(0, count, ROUND_SIZE):
                seed = f"{name}+{first}" if first else name
                strategy = among([self._strategies[family] for family in steering.families(seed)])
                round = Round(strategy, seed, min(ROUND_SIZE, count - first), judged)
                rounds |= dict.fromkeys(round.draw(), round)
                if used() == 1:
                    break
            return rounds

        def try_cases(pool: Pool, name: str, count: int) -> Iterator[Event]:
            judged: dict[Case, Judgement] = {}
            rounds = draw(name, count, judged)
            cases = steering.thin(list(rounds), name)
            for batch, judgements in pool.cases(_by_target(cases), deadline):
                judged.update(zip(batch.cases, judgements, strict=True))
                yield from map(Found, tally.add_all(batch.cases, judgements))
                yield Progressed(tally, used())
                if used() == 1:
                    break
            steering.learn(judged)
            for case, finding in _findings(judged, tally):
                if finding.id not in shrunk:
                    shrunk.add(finding.id)
                    _shrink(finding, rounds[case], self.scope, pool.judge, deadline or math.inf)
                    yield Progressed(tally, used())

        def try_programs(pool: Pool, programs: Programs, name: str, count: int) -> Iterator[Event]:
            done = []
            for batch, judged in pool.programs(programs.round(name, count), deadline):
                done.append((batch, judged))
                yield from map(Found, tally.add_programs(batch, judged))
                yield Progressed(tally, used())
                if used() == 1:
                    break
            programs.learn(done)

        with Pool(
            setup, self.scope, jobs, self._programs.judge if self._programs else None
        ) as pool:
            try:
                while (self._strategies or self._programs) and used() < 1:
                    name = f"{self.seed}/{self.shard.number}/{tally.counts.total()}"
                    cases, programs = self._sizes(tally.counts.total())
                    if cases:
                        yield from try_cases(pool, name, cases)
                    if self._programs and used() < 1:
                        yield from try_programs(pool, self._programs, name, programs)
            except TimeoutError:
                tally.gaps["the time ran out while a tool was busy"] += 1

    def _sizes(self, drawn: int) -> tuple[int, int]:
        """How many cases of families, and how many generated programs, to draw next.

        More make larger batches, but steer less often. So their number grows with the run.
        """
        cases, programs = bool(self._strategies), PROGRAMS_PER_CASE * bool(self._programs)
        size = ROUND_SIZE * (cases + programs)
        count = size * min(MAX_ROUNDS, 1 + drawn // (2 * size))
        count = min(count, (self.budget.examples or 2**63) - drawn)
        share = count * programs // (cases + programs)
        return count - share, share


def _strategies(
    setup: Setup, scope: Scope, shard: Shard, focus: Focus
) -> dict[Family, st.SearchStrategy[Case]]:
    """One for each family that has a case. The later ops of a chain may be of any."""
    language = scope.languages[0]
    only_executes = all(oracle.executes for oracle in setup.oracles)

    def is_worthwhile(op: Op) -> bool:
        return not only_executes or isinstance(op, KernelOp) or semantics(op) is not None

    def is_drawn(family: Family, op: Op) -> bool:
        is_selected = any(scope.selects(op, x, setup.release(x)) for x in scope.languages)
        return op.family is family and shard.holds(op) and is_selected and is_worthwhile(op)

    if not any(is_worthwhile(op) for family in scope.families for op in family.ops):
        raise DifftestError("the executor covers none of these families; leave out --family")
    contexts = Contexts.ALWAYS if setup.oracles == [Oracle.CONVERGENCE] else Contexts.SOME
    targets = usable_targets(setup, scope.targets, language)
    build = partial(
        build_cases,
        scope.families,
        targets,
        {language: setup.release(language) for language in scope.languages},
        legal=None if judges_illegal_cases(setup, language) else True,
        choose_target=focus.among,
        with_contexts=contexts if any(oracle.executes for oracle in setup.oracles) else None,
    )
    strategies, refusals = {}, []
    for family in scope.families:
        admit = partial(is_drawn, family)
        try:
            if not issubclass(family.cls, KernelOp):
                strategies[family] = build(admit=admit)
            elif Language.MLIR in scope.languages and Oracle.EXECUTE in setup.oracles:
                release = setup.release(Language.MLIR)
                strategies[family] = build_kernels(family, targets, release, admit, focus.among)
        except DifftestError as refusal:
            refusals.append(refusal)
    if not strategies:
        advice = "kernels in MLIR take --from mlir and the execute oracle; widen those"
        raise refusals[0] if refusals else DifftestError(advice)
    return strategies


def _by_target(cases: Sequence[Case]) -> Iterator[Batch]:
    for _, group in groupby(sorted(cases, key=lambda c: rank(c.target)), key=lambda c: c.target):
        alike = list(group)
        for first in range(0, len(alike), ROUND_SIZE):
            batch = alike[first : first + ROUND_SIZE]
            yield Batch(batch, set(batch))


def _findings(judged: Mapping[Case, Judgement], tally: Tally) -> list[tuple[Case, Finding]]:
    return [
        (case, tally.findings[finding_id(tally.setup.toolchain, case, judgement.complaint)])
        for case, judgement in judged.items()
        if judgement.complaint and not judgement.culprit
    ]


def _shrink(finding: Finding, round: Round, scope: Scope, judge: Judge, deadline: float) -> None:
    is_hang = finding.complaint.kind is Kind.TIMEOUT  # Each step would wait it out.
    if is_hang or time.monotonic() > deadline or _take_recorded_case(finding, scope, judge):
        return
    round.shrink(finding, judge, min(deadline, time.monotonic() + SHRINK_SECONDS))


def _take_recorded_case(finding: Finding, scope: Scope, judge: Judge) -> bool:
    """A known fault has been shrunk already, if its case is one that this run could draw."""
    if not isinstance(finding.known, ModelledFault) or not scope.holds(case := finding.known.case):
        return False
    complaint = judge.judge_one(case).complaint
    if not complaint or finding_id(judge.setup.toolchain, case, complaint) != finding.id:
        return False
    finding.simplify(case, complaint)
    return True
