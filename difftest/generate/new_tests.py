"""The tests that a patch adds, each checked as `verify` would."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from difftest.engine.events import Event, Found, Progressed
from difftest.engine.findings import Finding, Tally
from difftest.engine.functions import judgement_of, tools_for
from difftest.engine.run import CaseSource
from difftest.errors import DifftestError
from difftest.generate.routes import landmarks
from difftest.model.function import GROUP, FunctionCase
from difftest.model.sampling import Shard
from difftest.model.target import Backend, Target
from difftest.model.words import some
from difftest.oracles.judgement import Judgement, Result, unsupported
from difftest.patch.tests import NewTest
from difftest.toolchain.workers import Workers
from difftest.validation.cases import Batch, Wishes, batches_of
from difftest.validation.commands import from_run_lines, has_run_lines, triple_of
from difftest.validation.judge import Passed, Undecided
from difftest.validation.tools import Tools
from difftest.validation.verification import Ending, Verifier

UNDECIDED = "a new test is undecided: "
"""How the gaps start that this leaves. Such a test does not fail the run."""


@dataclass
class NewTests(CaseSource):
    command = "verify"
    tests: Sequence[NewTest]
    targets: Sequence[Target]
    """Where to try a function that comes without its file's RUN lines."""
    shard: Shard = Shard()

    @property
    def activity(self) -> str:
        return f"verifying the new tests of {some(len({x.path for x in self.tests}), 'file')}"

    def explore(self, tally: Tally, jobs: int, start: float) -> Iterator[Event]:
        if not (tools := tools_for(self.setup)):
            tally.errors["the new tests need an LLVM with its library or with opt"] = 1
            return
        batches: list[Batch] = []
        for test in (test for test in self.tests if self.shard.holds(test.path)):
            try:
                batches += self._batches(test, tools)
            except DifftestError as error:
                tally.gaps[UNDECIDED + str(error)] = 1
        total, done = sum(len(batch.names) for batch in batches), 0
        with Workers(Verifier(self.setup.toolchain, tools), jobs if total > 16 else 1) as workers:
            for _, endings in workers.map(batches):
                done += len(endings)
                if done > tally.cases:  # A run that carries on has counted the others.
                    yield from (Found(x) for ending in endings for x in _count(tally, ending))
                    yield Progressed(tally, done / total)

    def _batches(self, test: NewTest, tools: Tools) -> list[Batch]:
        wishes = Wishes(functions=test.functions)
        if not test.is_file:
            own = [x for x in self.targets if Backend.of(x) is test.backend]
            if not own:
                raise DifftestError(f"{test.path} is not for these targets, going by its path")
            wishes = replace(wishes, target=landmarks(own)[-1])
        elif has_run_lines(test.text) and not from_run_lines(test.text, triple_of(test.text)):
            raise DifftestError(f"no RUN line of {test.path} has opt or llc compile it for a GPU")
        batches = batches_of(test.text, test.path, wishes, tools)
        return [batch._replace(is_wished=False) for batch in batches]


def _count(tally: Tally, ending: Ending) -> list[Finding]:
    verdict, backend = ending.verdict, ending.command.backend
    target = backend.target_for(ending.command.cpu, ending.command.features) or backend.targets[0]
    case, before = FunctionCase(GROUP, target), len(tally.findings)
    if isinstance(verdict, Undecided):
        tally.add(case, unsupported(f"{UNDECIDED}{ending.name} in {ending.file}: {verdict.reason}"))
    elif isinstance(verdict, Passed):
        tally.add(case, Judgement(Result.PASSED, gaps=ending.gaps, was_executed=True))
        tally.executed_subjects |= verdict.subjects
    for report in ending.reports[:1]:
        tally.add(case, judgement_of(report, GROUP))
    for report in ending.reports:
        tally.note(report.case(GROUP), report.complaint).places.add(
            f"{ending.name} in {ending.file}"
        )
    return [*tally.findings.values()][before:]
