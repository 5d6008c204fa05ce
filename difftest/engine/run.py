"""The one loop that every command runs. They differ only in where their cases come from."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from difftest.engine.confirm import confirm
from difftest.engine.diagnosis import diagnose
from difftest.engine.events import Event, Finished, Found, Started
from difftest.engine.findings import Tally
from difftest.engine.retest import Earlier, retest
from difftest.engine.setup import Setup
from difftest.model.probe import AnyCase


@dataclass
class CaseSource(ABC):
    """Its fields decide which cases it has, so a run carries on only where they are the same."""

    command: ClassVar[str]
    setup: Setup = field(repr=False)
    seed: int | None = field(default=None, init=False, repr=False)
    """That of its random choices. A run that carries on takes that of its checkpoint."""

    @property
    @abstractmethod
    def activity(self) -> str:
        """What it is about to do, in a few words."""

    @abstractmethod
    def explore(self, tally: Tally, jobs: int, start: float) -> Iterator[Event]:
        """Have its cases judged and counted, from where `tally` has got to, and make those that
        fail smaller. By `time.monotonic`, the run began at `start`.
        """

    def holds(self, case: AnyCase) -> bool:
        """Whether an earlier finding with this case is for this run to look at again."""
        return False

    def conclude(self, tally: Tally) -> None:
        """Confirm the findings, and add what only the whole run shows."""
        confirm(tally)


def run(
    source: CaseSource,
    tally: Tally | None = None,
    *,
    jobs: int = 1,
    earlier: Sequence[Earlier] = (),
    seconds_spent: float = 0,
) -> Iterator[Event]:
    """Given the `tally` of the same run, cut short, it goes on from there."""
    start, tally = time.monotonic() - seconds_spent, tally or Tally(source.setup)
    yield Started(source.activity)
    yield from map(Found, retest(tally, [one for one in earlier if source.holds(one.case)]))
    yield from source.explore(tally, jobs, start)
    source.conclude(tally)
    for finding in (*tally.findings.values(), *tally.flaky.values()):
        finding.diagnosed = diagnose(tally.setup, finding.case, finding.complaint, finding.pipeline)
    yield Finished(tally)
