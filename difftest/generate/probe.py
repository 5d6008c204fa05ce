"""`probe`: calls of any intrinsic, on the targets where the compiler's answer may change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from difftest.engine.events import Event, Found, Progressed
from difftest.engine.findings import Tally
from difftest.engine.run import CaseSource
from difftest.model.probe import AnyCase, Probe
from difftest.model.target import backends
from difftest.model.words import some
from difftest.probe.judge import ProbeJudge
from difftest.probe.plan import ProbePlan
from difftest.toolchain.workers import Workers


@dataclass
class Probing(CaseSource):
    command = "probe"
    plan: ProbePlan

    @property
    def names(self) -> Sequence[str]:
        return self.plan.names

    @property
    def activity(self) -> str:
        names, columns, _ = self.plan
        return f"probing {some(len(names), 'intrinsic')} on {some(len(columns), 'target')}"

    def holds(self, case: AnyCase) -> bool:
        is_named = isinstance(case, Probe) and case.call.name in self.plan.names
        return is_named and any(case.target in column.targets for column in self.plan.columns)

    def explore(self, tally: Tally, jobs: int, start: float) -> Iterator[Event]:
        catalog, table = self.setup.catalog, tally.table
        assert catalog is not None
        obstacles = {name: catalog[name].obstacle for name in self.plan.names if name in catalog}
        table.uncalled |= {name: why for name, why in obstacles.items() if why}
        table.columns = {
            backend.intrinsic_prefix: [x.name for x in self.plan.columns if x.backend is backend]
            for backend in backends()
        }
        batches = list(self.plan.batches([name for name, why in obstacles.items() if not why]))
        judge = ProbeJudge(self.setup.toolchain, catalog, self.setup.oracles)
        with Workers(judge.judge, jobs) as workers:
            for _, (judgements, part) in workers.map(batches[table.done :]):
                found = [x for probe in judgements for x in tally.add(probe, judgements[probe])]
                table.add(part)
                yield from map(Found, found)
                yield Progressed(tally, table.done / len(batches))

    def conclude(self, tally: Tally) -> None:
        super().conclude(tally)
        for finding in tally.findings.values():  # Nothing was tried of other intrinsics.
            finding.limit = finding.seen or None
        if tally.table.uncalled and not tally.cases:
            name, why = min(tally.table.uncalled.items())
            tally.gaps[f"there is no call of {name}, as {why}"] = 1
