"""The side that runs: a test for each shard, which sends its results home in its report."""

from __future__ import annotations

import shlex
import subprocess
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import pytest

from difftest.render.testfile import CONFIG
from difftest.report.result import Result

PREFIX = "difftest::"
COMMANDS = ("check", "fuzz", "probe")
_RESERVED = {
    "--shard": "use --difftest-shards",
    "--out": "use --difftest-out",
    **dict.fromkeys(["--json", "--junit", "--update-baseline"], "give it to `difftest report`"),
}


class ShardReport(TypedDict):
    """Hosts need not share a disk, so this travels as the attribute `difftest` of a report."""

    result: str
    files: dict[str, str]
    """The reproducers and their lit configurations, by their paths on the worker."""


def out_of(config: pytest.Config) -> Path:
    return config.invocation_params.dir / str(config.getoption("difftest_out"))


class Sharder:
    def __init__(self, config: pytest.Config) -> None:
        self.count: int = config.getoption("difftest_shards")
        if not 1 <= self.count <= 10_000:
            raise pytest.UsageError(f"--difftest-shards takes 1 to 10000 (got {self.count})")
        self.commands: dict[str, list[str]] = {}
        for number, words in enumerate(map(_parse, config.getoption("difftest")), 1):
            self.commands[f"{words[0]}{number}" if words[0] in self.commands else words[0]] = words
        if config.args_source is not pytest.Config.ArgsSource.ARGS:
            config.args = []  # Other tests run only if they are named.

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            report.result += self.tests(collector)
        return report

    def tests(self, session: pytest.Session) -> Iterator[ShardTest]:
        for label, words in self.commands.items():
            for shard in (f"{number}/{self.count}" for number in range(1, self.count + 1)):
                name = f"{label}[{shard.replace('/', '-of-')}]"
                details = {"nodeid": PREFIX + name, "words": words, "shard": shard}
                yield ShardTest.from_parent(session, name=name, **details)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, ShardTest) and report.when == "call":
            vars(report)["difftest"] = item.payload
        return report


def _parse(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise pytest.UsageError(f"--difftest: {error} in {command!r}") from error
    if not words or words[0] not in COMMANDS:
        raise pytest.UsageError(f"--difftest starts with {', '.join(COMMANDS)} (got {command!r})")
    for word in words:
        if (flag := word.partition("=")[0]) in _RESERVED:
            raise pytest.UsageError(f"--difftest cannot take {flag}; {_RESERVED[flag]}")
    return words


class ShardTest(pytest.Item):
    """It runs the command as a program, so that it is the same work, with the same checkpoints."""

    def __init__(self, *, words: Sequence[str], shard: str, **node: Any) -> None:
        super().__init__(**node)
        self.words, self.shard = words, shard
        self.payload: ShardReport | None = None

    def runtest(self) -> None:
        out = out_of(self.config) / ".shards" / self.name.replace("[", "-").rstrip("]")
        command, *options = self.words
        argv = [command, "-j1", *options, f"--shard={self.shard}", f"--out={out}", "--json=-"]
        run = subprocess.run(
            [sys.executable, "-m", "difftest", *argv],
            cwd=self.config.invocation_params.dir,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        self.add_report_section("call", "difftest", run.stderr)
        try:
            result = msgspec.json.decode(run.stdout, type=Result)
        except msgspec.DecodeError:
            result = None
        reason = "".join(run.stderr.splitlines()[-1:])
        if result is None:
            pytest.fail(f"{reason} (exit status {run.returncode})", pytrace=False)
        self.payload = ShardReport(result=run.stdout, files=_files(result))
        if result.new:
            pytest.fail("\n".join(f"{x.id}: {x.summary}" for x in result.new), pytrace=False)
        if result.errors:
            pytest.fail("\n".join(result.errors), pytrace=False)
        if not result.checked:
            pytest.skip(reason)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"difftest {shlex.join(self.words)} --shard {self.shard}"


def _files(result: Result) -> dict[str, str]:
    files = {}
    for path in (Path(x.repro) for x in (*result.findings, *result.flaky) if x.repro):
        for file in (path, path.with_name(CONFIG)):
            with suppress(FileNotFoundError):
                files[str(file)] = file.read_text(encoding="utf-8")
    return files
