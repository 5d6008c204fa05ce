"""The workers of a run, which judge batches of a family's cases and of generated programs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from difftest.engine.judge import Batch, Judge
from difftest.engine.scope import Scope
from difftest.engine.setup import Setup
from difftest.model.route import Language
from difftest.oracles.judgement import Judgement
from difftest.toolchain.workers import Workers

if TYPE_CHECKING:
    from difftest.engine.functions import Judged, ProgramJudge
    from difftest.validation.screening import ProgramBatch


@dataclass(frozen=True)
class _Judges:
    of_cases: Judge
    of_programs: ProgramJudge | None

    def __call__(self, batch: Any) -> Any:
        if isinstance(batch, Batch):
            return self.of_cases.judge(batch)
        assert self.of_programs is not None
        return self.of_programs(batch)


class Pool(Workers[Any, Any]):
    def __init__(
        self, setup: Setup, scope: Scope, jobs: int, of_programs: ProgramJudge | None = None
    ) -> None:
        self.judge = Judge(setup)
        if Language.LLVM in scope.languages:  # Each worker inherits the answer.
            release = setup.release(Language.LLVM)
            ops = (op for x in scope.families for op in scope.ops(x, Language.LLVM, release))
            self.judge.pipeline.ask_about(ops)
        super().__init__(_Judges(self.judge, of_programs), jobs)

    def cases(
        self, batches: Iterable[Batch], deadline: float | None = None
    ) -> Iterator[tuple[Batch, list[Judgement]]]:
        return self.map(batches, deadline)

    def programs(
        self, batches: Iterable[ProgramBatch], deadline: float | None = None
    ) -> Iterator[tuple[ProgramBatch, list[Judged]]]:
        return self.map(batches, deadline)
