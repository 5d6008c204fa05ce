"""What `verify` has found: as plain data, as reproducers, and for the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import indent
from typing import NamedTuple

from difftest.engine.functions import diagnosis_of
from difftest.ir.module import Module
from difftest.model.function import FUNCTION_SCHEME, GROUP
from difftest.model.words import some
from difftest.oracles.evidence import Diagnosis
from difftest.report import phrases
from difftest.report.reproducer import for_function
from difftest.report.result import Counts, Finding, Result, Run, Totals, ranked
from difftest.validation.judge import Passed, Undecided
from difftest.validation.reports import Report
from difftest.validation.tools import Tools
from difftest.validation.verification import Ending

_MAX_LISTED = 5
_MAX_LINES = 40


class Cause(NamedTuple):
    """The functions that fail alike, with the smallest reproducer among them."""

    endings: list[Ending]
    report: Report
    diagnosis: Diagnosis


def by_cause(endings: Sequence[Ending], tools: Tools) -> dict[str, Cause]:
    groups: dict[str, list[tuple[Ending, Report]]] = {}
    for ending in endings:
        for report in ending.reports:
            groups.setdefault(report.id, []).append((ending, report))
    causes = {}
    for id, group in groups.items():
        group.sort(key=lambda pair: len(pair[1].reduced))
        report = group[0][1]
        diagnosis = diagnosis_of(tools, report.command, report.reduced, report.complaint)
        causes[id] = Cause([ending for ending, _ in group], report, diagnosis)
    return causes


def cases(endings: Sequence[Ending]) -> list[Ending]:
    """The variables of a module count as one case, which fares as the worst of them."""
    found: dict[object, Ending] = {}
    for x in sorted(endings, key=lambda x: (bool(x.reports), isinstance(x.verdict, Undecided))):
        found[x.file, x.command, x.is_variable or x.name] = x
    return [*found.values()]


def reproducer(cause: Cause, run: Run) -> str:
    _, report, diagnosis = cause
    tools = ", ".join(f"{name} {x.version}" for name, x in run.toolchain.items())
    notes = [report.summary, f"Seen with {tools}."]
    return for_function(report.case(GROUP), report.complaint, diagnosis, notes)


def record(
    endings: Sequence[Ending],
    causes: Mapping[str, Cause],
    run: Run,
    reproducers: Mapping[str, Path],
) -> Result:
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
        findings=ranked(_finding(id, x, run, reproducers.get(id)) for id, x in causes.items()),
        runs=[run],
        map={GROUP: cells},
    )


def _needs_hardware(verdict: Passed) -> str:
    return f"only hardware can tell: the result depends on the error of {verdict.needs_hardware}"


def _undecided(ending: Ending) -> str:
    assert isinstance(ending.verdict, Undecided)
    return f"{ending.name} in {ending.file} is undecided: {ending.verdict.reason}"


def _finding(id: str, cause: Cause, run: Run, repro: Path | None) -> Finding:
    group, report, diagnosis = cause
    fault = report.fault
    return Finding(
        id=id,
        kind=fault.kind,
        status="known" if report.known else "new",
        stage=fault.stage,
        family=GROUP,
        summary=report.summary,
        subjects=sorted({x.name for x in group}),
        targets=sorted({x.target for x in group}),
        count=len(group),
        case=FUNCTION_SCHEME + id,
        repro=str(repro.absolute()) if repro else None,
        expected=diagnosis.expected,
        actual=diagnosis.actual,
        input=[*diagnosis.inputs],
        output=diagnosis.output,
        log=diagnosis.log,
        detail=report.detail,
        tools={name: tool.version for name, tool in run.toolchain.items()},
        pass_=diagnosis.first_pass,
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


def _cause_lines(cause: Cause, repro: Path | None) -> Iterator[str]:
    group, report, diagnosis = cause
    yield f"FAILED {_places(group)}: {report.fault.kind}"
    facts, known = phrases.facts(diagnosis), report.known.name if report.known else ""
    rows = [("command", str(report.command)), *facts, ("known", known), ("repro", str(repro or ""))]
    yield indent("\n".join([report.summary, *phrases.table([x for x in rows if x[1]])]), "  ")
    function = Module(report.reduced).entities.get(report.name, "").split("\n")
    shown = function[:_MAX_LINES] + ["  ..."] * (len(function) > _MAX_LINES)
    yield indent("\n".join(["", *(line[:200] for line in shown), ""]), "    ")


def summary(
    endings: Sequence[Ending],
    causes: Mapping[str, Cause],
    result: Result,
    reproducers: Mapping[str, Path],
) -> str:
    lines = [x for y in result.findings for x in _cause_lines(causes[y.id], reproducers.get(y.id))]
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
