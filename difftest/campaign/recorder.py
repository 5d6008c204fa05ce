"""Keeping a run on disk while it goes: its reproducers, its result and its checkpoint."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from difftest.engine.events import Event, Finished, Started
from difftest.engine.findings import Finding, Tally
from difftest.files import write_atomically
from difftest.model.probe import AnyCase
from difftest.model.route import Language
from difftest.oracles.evidence import Complaint, Diagnosis
from difftest.render.directory import own_config, write_files
from difftest.report import reproducer
from difftest.report.baseline import Baseline
from difftest.report.checkpoint import Checkpoint, SavedTally
from difftest.report.folder import CHECKPOINT, RESULT, mark_unfinished
from difftest.report.merge import merge
from difftest.report.record import record
from difftest.report.result import Result, Run, to_json

SAVE_SECONDS = 10
"""The most work that is lost with a run, beyond the batches under way."""


@dataclass
class ToolchainRun:
    """The part of a run that one source does on one toolchain."""

    tally: Tally
    run: Run
    version: str | None
    """What its LLVM is called in reports."""
    directory: Path
    """Where its reproducers go."""
    siblings: Sequence[ToolchainRun] = ()
    """Those that ran before it on the same toolchain. Their reproducers stay."""
    seconds: float = 0
    written: dict[str, tuple[AnyCase, Complaint, Diagnosis]] = field(default_factory=dict)

    @property
    def findings(self) -> dict[str, Finding]:
        return self.tally.flaky | self.tally.findings

    @property
    def unwritten(self) -> list[Finding]:
        return [
            x
            for id, x in self.findings.items()
            if self.written.get(id) != (x.case, x.complaint, x.diagnosis)
            and not any(id in other.written for other in self.siblings)
        ]

    def path(self, id: str, case: AnyCase) -> Path:
        return self.directory / reproducer.file_name(id, case)

    def write_reproducers(self) -> None:
        setup = self.tally.setup
        for id in self.written.keys() - self.findings.keys():  # Another finding has taken it in.
            self.path(id, self.written.pop(id)[0]).unlink(missing_ok=True)
        for finding in self.unwritten:
            path = self.path(finding.id, finding.case)
            files = {path.name: reproducer.for_finding(setup, finding)}
            if not self.written:
                files |= own_config(self.directory, setup.release(Language.LLVM))
            write_files(self.directory, files)
            if finding.id in self.written:  # A smaller case may be in another language.
                previous = self.path(finding.id, self.written[finding.id][0])
                if previous != path:
                    previous.unlink(missing_ok=True)
            self.written[finding.id] = finding.case, finding.complaint, finding.diagnosis

    def result(self) -> Result:
        paths = {id: self.path(id, case).absolute() for id, (case, *_) in self.written.items()}
        return record(self.tally, self.run, paths, self.version)


@dataclass(frozen=True)
class Recorder:
    command: str
    folder: Path
    key: str
    parts: Sequence[ToolchainRun]
    baseline: Baseline

    def begin(self, last: Result | None) -> None:
        """The folder's `last` result stays until there is news, for a new start to retest."""
        self._save_checkpoint()
        mark_unfinished(self.folder, last or self.result(), (part.run for part in self.parts))

    def watch(self, part: ToolchainRun, events: Iterable[Event]) -> Iterator[Event]:
        """The same events. By the time that one is passed on, its findings are on disk."""
        saved = time.monotonic()
        start = saved - part.seconds
        for event in events:
            now = time.monotonic()
            part.seconds = now - start
            is_due = isinstance(event, Finished) or part.unwritten or now - saved >= SAVE_SECONDS
            if is_due and not isinstance(event, Started):
                part.write_reproducers()
                self._save_checkpoint()
                self._save_result()
                saved = time.monotonic()
            yield event

    def result(self) -> Result:
        results = [part.result() for part in self.parts]
        return self.baseline.mark(merge(results) if len(results) > 1 else results[0])

    def finish(self, result: Result) -> Result:
        result = replace(result, runs=[replace(run, finished=True) for run in result.runs])
        write_atomically(self.folder / RESULT, to_json(result))
        return result

    def forget(self) -> None:
        """From now on the same command starts afresh."""
        (self.folder / CHECKPOINT).unlink(missing_ok=True)

    def _save_result(self) -> None:
        write_atomically(self.folder / RESULT, to_json(self.result()))

    def _save_checkpoint(self) -> None:
        seed = self.parts[0].run.seed
        tallies = [SavedTally.of(part.tally, part.seconds) for part in self.parts]
        checkpoint = Checkpoint(key=self.key, command=self.command, seed=seed, tallies=tallies)
        write_atomically(self.folder / CHECKPOINT, to_json(checkpoint))
