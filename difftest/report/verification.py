"""What `verify` has found: as plain data, as reproducers, and for the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import indent

from difftest.ir.module import Module
from difftest.model.function import FUNCTION_SCHEME, GROUP
from difftest.model.words import some
from difftest.report import phrases
from difftest.report.reproducer import for_function
from difftest.report.result import Counts, Finding, Result, Run, Totals
from difftest.validation.judge import Passed, Undecided
from difftest.validation.reports import Report
from difftest.validation.verification import Ending

_MAX_LISTED = 5
_MAX_LINES = 40

Group = list[tuple[Ending, Report]]


def by_cause(endings: Sequence[Ending]) -> dict[str, Group]:
    """By id. The smallest reproducer comes first."""
    groups: dict[str, Group] = {}
    for ending in endings:
        for report in ending.reports:
            groups.setdefault(report.id, []).append((ending, report))
    return {id: sorted(group, key=lambda x: len(x[1].reduced)) for id, group in groups.items()}


def cases(endings: Sequence[Ending]) -> list[Ending]:
    """The variables of a module count as one case, which fares as the worst of them."""
    found: dict[object, Ending] = {}
    for x in sorted(endings, key=lambda x: (bool(x.reports), isinstance(x.verdict, Undecided))):
        found[x.file, x.command, x.is_variable or x.name] = x
    return [*found.values()]


def reproducer(report: Report, run: Run) -> str:
    tools = ", ".join(f"{name} {x.version}" for name, x in run.toolchain.items())
    notes = [report.summary, f"Seen with {tools}."]
    return for_function(report.case(GROUP), report.complaint, notes)


def record(endings: Sequence[Ending], run: Run, reproducers: Mapping[str, Path]) -> Result:
    cells: dict[str, Counts] = {}
    for x in cases(endings):
        own = Counts(
            isinstance(x.verdict, Passed), bool(x.reports), isinstance(x.verdict, Undecided)
        )
        cells[x.target] = cells.get(x.target, Counts()) + own
    total = sum(cells.values(), Counts())
    passed = [x.verdict for x in endings if isinstance(x.verdict, Passed)]
    gaps = Counter(gap for x in cases(endings) for gap in x.gaps)
    gaps.update(_needs_hardware(x) for x in passed if x.needs_hardware)
    return Result(
        toolchain=run.toolchain,
        oracles=["verdict", "assemble", "execute"],
        counts=Totals(len(cases(endings)), total.passed, total.failed, total.unsupported),
        executed=sum(
            isinstance(x.verdict, Passed) or any(y.fault.difference for y in x.reports)
            for x in cases(endings)
        ),
        covered=sorted({x.name for x in endings if not isinstance(x.verdict, Undecided)}),
        executed_subjects=sorted({name for x in passed for name in x.subjects}),
        gaps=dict(sorted(gaps.items())),
        errors=dict(
            sorted(
                Counter(_undecided(x) for x in endings if isinstance(x.verdict, Undecided)).items()
            )
        ),
        findings=[
            _finding(id, group, run, reproducers.get(id))
            for id, group in sorted(by_cause(endings).items())
        ],
        runs=[run],
        map={GROUP: cells},
    )


def _needs_hardware(verdict: Passed) -> str:
    return f"only hardware can tell: the result depends on the error of {verdict.needs_hardware}"


def _undecided(ending: Ending) -> str:
    assert isinstance(ending.verdict, Undecided)
    return f"{ending.name} in {ending.file} is undecided: {ending.verdict.reason}"


def _finding(id: str, group: Group, run: Run, repro: Path | None) -> Finding:
    report = group[0][1]
    fault, difference = report.fault, report.fault.difference
    return Finding(
        id=id,
        kind=fault.kind,
        status="known" if report.known else "new",
        stage=fault.stage,
        family=GROUP,
        summary=report.summary,
        subjects=sorted({x.name for x, _ in group}),
        targets=sorted({x.target for x, _ in group}),
        count=len(group),
        case=FUNCTION_SCHEME + id,
        repro=str(repro.absolute()) if repro else None,
        expected=difference.expected if difference else "",
        actual=difference.actual if difference else "",
        input=difference.inputs if difference else [],
        output=fault.listing,
        tools={name: tool.version for name, tool in run.toolchain.items()},
        pass_=report.first_pass,
    )


def _places(endings: Sequence[Ending]) -> str:
    """As in: @f, @g in a.ll."""
    files: dict[str, list[str]] = {}
    for file, name in [*dict.fromkeys((x.file, x.name) for x in endings)][:_MAX_LISTED]:
        files.setdefault(file, []).append(name)
    more = len({(x.file, x.name) for x in endings}) - _MAX_LISTED
    return "; ".join(
        f"{', '.join(names)} in {file}" for file, names in files.items()
    ) + f"; and {more:,} more" * (more > 0)


def _group_lines(id: str, group: Group, repro: Path | None) -> Iterator[str]:
    report = group[0][1]
    yield f"FAILED {_places([x for x, _ in group])}: {report.fault.kind}"
    facts, known = phrases.facts(report.witness), report.known.name if report.known else ""
    rows = [("command", str(report.command)), *facts, ("known", known), ("repro", str(repro or ""))]
    yield indent("\n".join([report.summary, *phrases.table([x for x in rows if x[1]])]), "  ")
    function = Module(report.reduced).entities.get(report.name, "").split("\n")
    shown = function[:_MAX_LINES] + ["  ..."] * (len(function) > _MAX_LINES)
    yield indent("\n".join(["", *(line[:200] for line in shown), ""]), "    ")


def summary(endings: Sequence[Ending], result: Result, reproducers: Mapping[str, Path]) -> str:
    lines = [
        x
        for id, group in by_cause(endings).items()
        for x in _group_lines(id, group, reproducers.get(id))
    ]
    reasons: dict[str, list[Ending]] = {}
    for x in endings:
        if isinstance(x.verdict, Undecided):
            reasons.setdefault(x.verdict.reason, []).append(x)
    lines += [f"UNDECIDED {_places(group)}\n  {reason}\n" for reason, group in reasons.items()]
    lines += [f"Note, for {some(count, 'case')}: {gap}." for gap, count in result.gaps.items()]
    counts, inputs = (
        result.counts,
        sum(x.verdict.inputs for x in endings if isinstance(x.verdict, Passed)),
    )
    passed = f"{counts.passed:,} passed" + f" on {some(inputs, 'input')}" * bool(counts.passed)
    others = f"{counts.failed:,} failed, {counts.unsupported:,} undecided"
    lines.append(f"{some(counts.cases, 'case')}: {passed}, {others}.")
    return phrases.printable("\n".join(lines))
