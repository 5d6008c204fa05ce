"""`replay`: one case again, in the real programs."""

from collections.abc import Iterator
from dataclasses import dataclass

from difftest.engine.events import Event
from difftest.engine.findings import Tally
from difftest.engine.judge import judge_alone
from difftest.engine.run import CaseSource
from difftest.engine.scope import usable_targets
from difftest.model.case import Case
from difftest.model.probe import AnyCase
from difftest.model.subjects import require_expressible


@dataclass
class Replay(CaseSource):
    command = "replay"
    case: AnyCase

    def __post_init__(self) -> None:
        [language] = self.setup.languages([self.case.route.entry])
        self.setup = self.setup.for_languages([language])
        usable_targets(self.setup, [self.case.target], language)
        if isinstance(self.case, Case):
            self.setup = self.setup.in_programs()
            require_expressible(self.case, self.setup.release(language))

    @property
    def activity(self) -> str:
        return f"replaying {self.case}"

    def explore(self, tally: Tally, jobs: int, start: float) -> Iterator[Event]:
        tally.add(self.case, judge_alone(self.setup, self.case))
        yield from ()

    def conclude(self, tally: Tally) -> None:
        """There is nothing more to confirm."""
