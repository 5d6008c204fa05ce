"""`check`: every op on the targets where a wrong gate would show."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple
from zlib import crc32

from difftest.campaign.confirm import confirm
from difftest.campaign.events import Event, Finished, Found, Progressed, Started
from difftest.campaign.findings import Tally
from difftest.campaign.judge import Batch
from difftest.campaign.pool import Pool
from difftest.campaign.scope import Scope, judges_illegal_cases, usable_targets
from difftest.campaign.setup import Setup
from difftest.model.availability import Availability, edges, meets
from difftest.model.case import Case, Program, Route
from difftest.model.op import Op
from difftest.model.subjects import expressible_ops
from difftest.model.target import RANK, Target
from difftest.model.words import some
from difftest.render.names import TWIN_OFFSET

BATCH_SIZE = 500


class Shard(NamedTuple):
    """One of `of` disjoint parts of a sweep, counted from 1."""

    number: int = 1
    of: int = 1

    def holds(self, op: Op) -> bool:
        return self.of == 1 or crc32(str(op).encode()) % self.of == self.number - 1


class _Entry(NamedTuple):
    program: Program
    route: Route
    thorough: bool


Plan = dict[Target, list[_Entry]]


def sweep(
    setup: Setup, scope: Scope, *, exhaustive: bool = False, shard: Shard = Shard(), jobs: int = 1
) -> Iterator[Event]:
    work = plan(setup, scope, exhaustive=exhaustive, shard=shard)
    total = sum(map(len, work.values()))
    yield Started(setup, f"checking {some(len(work), 'target')}")
    tally = Tally(setup)
    with Pool(setup, jobs) as pool:
        for batch, judgements in pool.map(_batches(work)):
            for case, judgement in zip(batch.cases, judgements, strict=True):
                if finding := tally.add(case, judgement):
                    yield Found(finding)
            yield Progressed(tally, tally.counts.total() / total)
    confirm(tally)
    yield Finished(tally)


def plan(setup: Setup, scope: Scope, *, exhaustive: bool = False, shard: Shard = Shard()) -> Plan:
    work: Plan = {}
    for language in scope.languages:
        targets = usable_targets(setup, scope.targets, language)
        planner = _Planner(
            targets, Route(language), exhaustive, judges_illegal_cases(setup, language)
        )
        for family in scope.families:
            for op in expressible_ops(family, language, setup.release(language)):
                for target, entry in planner.entries(op) if shard.holds(op) else ():
                    work.setdefault(target, []).append(entry)
    return dict(sorted(work.items(), key=lambda item: RANK[item[0]]))


class _Planner:
    def __init__(
        self, targets: Sequence[Target], route: Route, exhaustive: bool, with_illegal: bool
    ) -> None:
        self.targets = targets
        self.route = route
        self.exhaustive = exhaustive
        self.with_illegal = with_illegal
        self.split = cache(self._split)

    def _split(self, needs: tuple[Availability, ...]) -> tuple[list[Target], list[Target]]:
        """The targets to try that meet these needs, and those that do not."""
        chosen = self.targets if self.exhaustive else edges(needs, self.targets)
        return [t for t in chosen if meets(t, needs)], [t for t in chosen if not meets(t, needs)]

    def entries(self, op: Op) -> Iterator[tuple[Target, _Entry]]:
        fitting, unfit = self.split(op.needs())
        plain = _Entry(Program(op), self.route, thorough=False)
        thorough = plain._replace(thorough=True)
        # What does not depend on the target is tried on the oldest and the newest.
        ends = list(dict.fromkeys(fitting[:1] + fitting[-1:]))
        if op.violations():
            yield from ((target, thorough) for target in ends if self.with_illegal)
            return
        yield from ((target, thorough if target in ends else plain) for target in fitting)
        yield from ((target, plain) for target in unfit if self.with_illegal)
        if op.signature().address:
            twin = plain._replace(program=Program(op, TWIN_OFFSET))
            yield from ((target, twin) for target in ends)


def _batches(work: Plan) -> Iterator[Batch]:
    for target, entries in work.items():
        for start in range(0, len(entries), BATCH_SIZE):
            part = entries[start : start + BATCH_SIZE]
            cases = [Case(program, target, route) for program, route, _ in part]
            yield Batch(cases, {c for c, entry in zip(cases, part, strict=True) if entry.thorough})
