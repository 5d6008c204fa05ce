"""`check`: every op on the targets where a wrong gate would show."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from difftest.engine.events import Event, Found, Progressed
from difftest.engine.findings import Tally
from difftest.engine.judge import Batch
from difftest.engine.pool import Pool
from difftest.engine.run import CaseSource
from difftest.engine.scope import Scope
from difftest.generate.comparison import check_table
from difftest.generate.coverage import account
from difftest.generate.limits import find_limits
from difftest.generate.planner import Plan, plan
from difftest.model.case import Case
from difftest.model.probe import AnyCase
from difftest.model.route import Language
from difftest.model.sampling import Shard
from difftest.model.words import some

if TYPE_CHECKING:
    from difftest.generate.programs import Programs

BATCH_SIZE = 500


@dataclass
class Sweep(CaseSource):
    command = "check"
    scope: Scope
    shard: Shard = Shard()
    exhaustive: bool = False

    @cached_property
    def work(self) -> Plan:
        return plan(self.setup, self.scope, exhaustive=self.exhaustive, shard=self.shard)

    @cached_property
    def programs(self) -> Programs | None:
        if not self.scope.programs:
            return None
        from difftest.generate.programs import Programs  # It is slow to import.

        return Programs.of(self.setup, self.scope)

    @property
    def activity(self) -> str:
        targets = {*self.work, *(self.programs.landmarks if self.programs else ())}
        return f"checking {some(len(targets), 'target')}"

    def holds(self, case: AnyCase) -> bool:
        return self.scope.holds(case)

    def explore(self, tally: Tally, jobs: int, start: float) -> Iterator[Event]:
        programs, modelled = self.programs, sum(map(len, self.work.values()))
        enumeration = programs and programs.enumeration(self.shard)
        total = modelled + (enumeration.size if enumeration else 0)
        if table := self.scope.table:
            tally.gaps |= table.gaps(with_listed=Language.CLANG in self.scope.languages)
        with Pool(self.setup, self.scope, jobs, programs.judge if programs else None) as pool:
            for batch, judgements in pool.cases(_batches(self.work, skip=tally.counts.total())):
                yield from map(Found, tally.add_all(batch.cases, judgements))
                yield Progressed(tally, tally.counts.total() / total)
            rest = enumeration.batches(skip=tally.counts.total() - modelled) if enumeration else ()
            for own, judged in pool.programs(rest):
                yield from map(Found, tally.add_programs(own, judged))
                yield Progressed(tally, tally.counts.total() / total)

    def conclude(self, tally: Tally) -> None:
        super().conclude(tally)
        find_limits(tally, self.scope)
        if self.programs:
            self.programs.conclude(tally)
        account(tally, self.scope, is_sample=self.shard.of > 1, has_programs=bool(self.programs))
        check_table(tally, self.scope, self.shard)


def _batches(work: Plan, skip: int) -> Iterator[Batch]:
    for target, entries in work.items():
        for start in range(skip, len(entries), BATCH_SIZE):
            part = entries[start : start + BATCH_SIZE]
            cases = [Case(program, target, route) for program, route, _ in part]
            yield Batch(cases, {c for c, entry in zip(cases, part, strict=True) if entry.thorough})
        skip = max(0, skip - len(entries))
