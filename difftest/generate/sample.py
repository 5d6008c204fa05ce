"""As many of `check`'s generated programs as fit in a few seconds, for a patch to a back end.

They are not drawn at random, since a new seed finds faults that have nothing to do with the patch.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from difftest.engine.confirm import confirm
from difftest.engine.events import Event, Found, Progressed
from difftest.engine.findings import Tally
from difftest.engine.pool import Pool
from difftest.engine.run import CaseSource
from difftest.engine.scope import Scope
from difftest.generate.coverage import NO_PROGRAMS
from difftest.generate.programs import Programs
from difftest.model.sampling import Shard

SECONDS = 18


@dataclass
class Sample(CaseSource):
    command = "sample"
    scope: Scope
    operations: Collection[str]
    """The programs that have one of these come first."""
    shard: Shard = Shard()

    @property
    def activity(self) -> str:
        return f"trying generated programs for {SECONDS} s"

    def explore(self, tally: Tally, jobs: int, start: float) -> Iterator[Event]:
        if not (programs := Programs.of(self.setup, self.scope)):
            tally.gaps[f"generated programs: {NO_PROGRAMS}"] = 1
            return
        batches = programs.enumeration(self.shard).sample(
            self.operations, skip=tally.counts.total()
        )
        deadline = start + SECONDS
        with Pool(self.setup, self.scope, jobs, programs.judge) as pool, suppress(TimeoutError):
            for batch, judged in pool.programs(batches, deadline):
                yield from map(Found, tally.add_programs(batch, judged))
                yield Progressed(tally, min(1, (time.monotonic() - start) / SECONDS))
                if time.monotonic() > deadline:
                    break
        if not tally.cases:
            tally.gaps[f"generated programs: no batch was compiled in {SECONDS} s"] = 1

    def conclude(self, tally: Tally) -> None:
        confirm(tally, only_new=True)
