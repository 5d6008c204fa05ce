"""Progress on stderr, and the summary of a run."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from difftest.engine.events import Event, Finished, Found, Progressed, Started
from difftest.engine.setup import Setup
from difftest.model.function import FUNCTION_SCHEME
from difftest.model.words import some
from difftest.oracles import Oracle
from difftest.report import phrases
from difftest.report.result import Finding, Result

LOG_SECONDS = 15
"""Between lines of progress, when stderr is a log and not a terminal."""
_MODEL_CHECKS: dict[str, str] = {
    Oracle.ASSEMBLE: "through the assembler",
    Oracle.EXECUTE: "in the interpreter, against the reference result",
    Oracle.CONVERGENCE: "with a watch on convergence",
}


def follow(events: Iterable[Event], accepted: Collection[str] = ()) -> Finished:
    """Show a campaign's progress until it ends. `accepted` are the ids in the baseline."""
    with progress() as show:
        for event in events:
            match event:
                case Started(setup, activity):
                    announce(setup, activity)
                case Progressed(tally, fraction):
                    show(fraction, f"{tally.cases:,} cases, {some(len(tally.findings), 'finding')}")
                case Found(finding):
                    status = "known" if finding.id in accepted else finding.status
                    say(f"found {finding.id} ({status})")
                case Finished():
                    return event
    raise AssertionError("a campaign ends with Finished")


def announce(setup: Setup, activity: str) -> None:
    say(*_tools(setup), f"{activity} ...")


def progress() -> AbstractContextManager[Callable[[float, str], None]]:
    return _bar() if sys.stderr.isatty() else _log()


def summary(result: Result, *, is_merged: bool = False) -> str:
    """Only of a merged result is it worth saying that it lacks shards."""
    lines = []
    groups = {"KNOWN": result.known, "FLAKY": result.harmless, "NEW": result.new}
    for status, findings in groups.items():
        for finding in findings:
            lines += [*_finding(status, finding, phrases.remark(finding, result)), ""]
    for fix in result.fixed:
        rows = [("case", case) for case in fix.cases] + [("link", fix.link)]
        lines += [f"FIXED {fix.id}", *_labelled(rows), ""]
    for title, reasons in (
        ("Not checked", result.gaps),
        ("Disputed by the assembler", result.disputes),
        ("Should have been checked, and was not", result.errors),
    ):
        if reasons:
            lines += [f"{title}:", *(f"{n:>9,}  {why}" for why, n in sorted(reasons.items())), ""]
    lines += [f"Incomplete: {note}." for note in result.omissions if is_merged]
    lines.append(phrases.totals(result))
    if "llc" not in result.toolchain and result.oracles and {*result.oracles} <= {*_MODEL_CHECKS}:
        places = " and ".join(_MODEL_CHECKS[oracle] for oracle in result.oracles)
        lines.append(
            f"No compiler was tested: this only ran the model's own instructions {places}."
        )
    return phrases.printable("\n".join(lines))


def _finding(status: str, finding: Finding, remark: str) -> list[str]:
    repro = Path(finding.repro or "")
    if repro.is_relative_to(Path.cwd()):
        repro = repro.relative_to(Path.cwd())
    rows = [
        ("case", "" if finding.case.startswith(FUNCTION_SCHEME) else finding.case),
        ("input", "; ".join(finding.input)),
        ("pass", finding.pass_ or ""),
        ("repro", str(repro) if finding.repro else ""),
        ("LLVM", phrases.versions(finding) if len(finding.versions) > 1 else ""),
        ("note", remark),
        ("link", finding.link),
        ("why", finding.reason if finding.reason != finding.summary else ""),
    ]
    heading = f"{status} {finding.id}: {finding.kind}, {phrases.extent(finding)}"
    return [heading, f"  {finding.summary}", *_labelled(rows)]


def _labelled(rows: Iterable[tuple[str, str]]) -> list[str]:
    return [f"  {f'{label}:':<7}{' '.join(text.splitlines())}" for label, text in rows if text]


def _tools(setup: Setup) -> list[str]:
    tools = setup.toolchain.tools
    return [
        f"{name:<15} {f'{tools[name].version:<8} {tools[name].path}' if name in tools else 'none'}"
        for name in dict.fromkeys(["llc", "mlir-translate", "ptxas", *tools])
    ] + [f"{'oracles':<15} {', '.join(setup.oracles)}"]


def say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr, flush=True)


@contextmanager
def _log() -> Iterator[Callable[[float, str], None]]:
    last = time.monotonic()

    def show(fraction: float, text: str) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_SECONDS:
            last = time.monotonic()
            say(f"{fraction:4.0%} {text}")

    yield show


@contextmanager
def _bar() -> Iterator[Callable[[float, str], None]]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda fraction, text: bar.update(task, completed=fraction, description=text)
