"""The side that waits: it merges the shards into one output folder, and outlives dead workers."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import pytest

from difftest.errors import DifftestError
from difftest.files import require_writable, write_atomically
from difftest.pytest_plugin.shards import PREFIX, Sharder, ShardReport, out_of
from difftest.render.directory import write_files
from difftest.render.testfile import CONFIG
from difftest.report import terminal
from difftest.report.folder import RESULT, claim, read_or_set_aside
from difftest.report.merge import merge
from difftest.report.result import Result, read_result, to_json


class Gatherer:
    def __init__(self, config: pytest.Config, sharder: Sharder) -> None:
        self.folder = out_of(config)
        self.results: dict[str, Result] = {}
        self.files: dict[str, str] = {}
        self.sharder = sharder
        self.selected: set[str] = set()
        self.ended: set[str] = set()
        self.has_lost_worker = False
        self.merged: Result | None = None
        self.problem: str | None = None
        if not config.getoption("collectonly"):
            held = ExitStack()
            config.add_cleanup(held.close)
            try:
                require_writable(self.folder / RESULT)
                self.folder = held.enter_context(claim(self.folder, "pytest"))
                read_or_set_aside(self.folder / RESULT, read_result, terminal.say)
            except DifftestError as error:
                raise pytest.UsageError(str(error)) from error

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            self.ended.add(report.nodeid)
        payload: ShardReport | None = getattr(report, "difftest", None)
        if payload:
            self.results[report.nodeid] = msgspec.json.decode(payload["result"], type=Result)
            self.files |= payload["files"]
            self.merged = merge([result for _, result in sorted(self.results.items())])
            try:
                self._save(self.merged)
                self.problem = None
            except DifftestError as error:
                self.problem = str(error)  # The next shard tries again, with all that there is.

    def _save(self, result: Result) -> None:
        files = {}
        for finding in (*result.findings, *result.flaky):
            if finding.repro in self.files:
                there = Path(finding.repro)
                directory = Path(there.parent.name * there.parent.name.startswith("llvm-"))
                for name in (there.name, CONFIG):
                    if text := self.files.get(str(there.with_name(name))):
                        files[str(directory / name)] = text
                finding.repro = str(self.folder / directory / there.name)
        write_files(self.folder, files)
        write_atomically(self.folder / RESULT, to_json(result))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Iterable[str]) -> None:
        self.selected.update(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        self.has_lost_worker |= bool(error)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any) -> None:
        if crashitem.startswith(PREFIX):
            report.outcome = "rerun"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Run here whatever shards the dead workers have left."""
        try:
            result = yield
        except Exception:
            # xdist gives up if it cannot reconnect to a dead host. Other tests are then lost.
            if (
                not (self.has_lost_worker and self.selected)
                or session.shouldstop
                or session.config.args
            ):
                raise
            result = True
        for test in self.sharder.tests(session) if self.has_lost_worker else ():
            if test.nodeid in self.selected and test.nodeid not in self.ended:
                session.ihook.pytest_runtest_protocol(item=test, nextitem=None)
        return result

    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        return ("rerun", "R", "RERUN") if report.outcome == "rerun" else None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.merged and not self.merged.checked:
            self.problem = self.problem or "nothing could be checked"
        if self.problem and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.merged:
            terminalreporter.section("difftest")
            terminalreporter.line(terminal.summary(self.merged, is_merged=True))
            terminalreporter.line(self.problem or f"The result is in {self.folder}.")
