"""Progress on stderr, and the summary of a run."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from difftest.engine.events import Event, Finished, Found, Progressed, Started
from difftest.engine.setup import Setup
from difftest.known import fault_named, upstream_of
from difftest.model.function import FUNCTION_SCHEME
from difftest.model.words import listing, some
from difftest.report import phrases
from difftest.report.result import Finding, Result

LOG_SECONDS = 15
"""Between lines of progress, when stderr is a log and not a terminal."""
_FEW = 3
"""So many reasons for what was not checked are listed without being asked for."""


def follow(events: Iterable[Event], accepted: Collection[str] = ()) -> Finished:
    """Show a campaign's progress until it ends. `accepted` are the ids in the baseline."""
    with progress() as show:
        for event in events:
            match event:
                case Started(activity):
                    say(f"{activity} ...")
                case Progressed(tally, fraction):
                    show(fraction, f"{tally.cases:,} cases, {some(len(tally.findings), 'finding')}")
                case Found(finding) if not finding.known and finding.id not in accepted:
                    say(f"found {finding.id} (new)")
                case Finished():
                    return event
    raise AssertionError("a campaign ends with Finished")


def announce(setup: Setup) -> None:
    say(*_tools(setup))


def progress() -> AbstractContextManager[Callable[[float, str], None]]:
    return _bar() if sys.stderr.isatty() else _log()


def summary(
    result: Result, *, is_merged: bool = False, verbose: bool = False, lists_gaps: bool = False
) -> str:
    """Only of a merged result is it worth saying that it lacks shards."""
    lines = []
    groups = {"NEW": result.new, "FLAKY": result.harmless, "KNOWN": result.known * verbose}
    for status, findings in groups.items():
        for finding in findings:
            lines += [*_finding(status, finding, phrases.remark(finding, result)), ""]
    for fix in result.fixed:
        rows = [("case", case) for case in fix.cases] + [("link", fix.link)]
        lines += [f"FIXED {fix.id}", *_labelled(rows), ""]
    lines += _reasons("Should have been checked, and was not", result.errors)
    folded = []
    if result.known and not verbose:
        folded.append(f"Known faults: {listing((x.id for x in result.known), _FEW)}.")
    for title, reasons in (
        ("Not checked", result.gaps),
        ("Disputed by the assembler", result.disputes),
    ):
        if verbose or lists_gaps or len(reasons) <= _FEW:
            lines += _reasons(title, reasons)
        else:
            folded.append(f"{title}: {sum(reasons.values()):,}, for {len(reasons)} reasons.")
    lines += [*folded[:-1], f"{folded[-1]} --verbose shows more."] if folded else []
    lines += [f"Incomplete: {note}." for note in result.omissions if is_merged]
    lines += [*phrases.caveats(result), phrases.totals(result)]
    return phrases.printable("\n".join(lines))


def _reasons(title: str, counts: Mapping[str, int]) -> list[str]:
    rows = [f"{count:>9,}  {why}" for why, count in sorted(counts.items())]
    return [f"{title}:", *rows, ""] if rows else []


def _finding(status: str, finding: Finding, remark: str) -> list[str]:
    repro = Path(finding.repro or "")
    if repro.is_relative_to(Path.cwd()):
        repro = repro.relative_to(Path.cwd())
    record = fault_named(finding.id)
    rows = [
        ("case", "" if finding.case.startswith(FUNCTION_SCHEME) else finding.case),
        ("test", listing(finding.places, _FEW)),
        ("input", "; ".join(finding.input)),
        ("pass", finding.pass_ or ""),
        ("repro", str(repro) if finding.repro else ""),
        ("LLVM", phrases.versions(finding) if len(finding.versions) > 1 else ""),
        ("note", remark),
        ("link", finding.link or (upstream_of(record) if record else "")),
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
