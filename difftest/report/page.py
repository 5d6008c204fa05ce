"""One HTML page that needs no other file, and runs no script."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import jinja2
from msgspec.structs import replace

from difftest.model.catalog import families
from difftest.model.function import GROUP
from difftest.report import phrases
from difftest.report.issue import Issue
from difftest.report.merge import in_order
from difftest.report.result import COUNTED, Counts, Result, Run

STATES = {
    "faulty": ("\N{MULTIPLICATION X}", "a case shows a new finding"),
    "known": ("k", "only known faults show"),
    "agrees": ("\N{CHECK MARK}", "the tools agree with the model"),
    "disputed": ("?", "the assembler disputes the model"),
    "unsupported": ("\N{EN DASH}", "no case got a verdict"),
}
"""A sign as well as a colour, for those who cannot tell the colours apart."""


class Square(NamedTuple):
    """A family on one architecture."""

    state: str
    details: str


class Table(NamedTuple):
    architectures: list[str]
    rows: dict[str, dict[str, Square]]


class Rule(NamedTuple):
    name: str
    kept: int
    broken: int


def render(result: Result) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("difftest.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["number"] = "{:,}".format
    groups = {"new": result.new, "flaky": result.harmless, "known": result.known}
    page = templates.get_template("page.html.j2").render(
        result=result,
        phrases=phrases,
        issues={status: [Issue.of(x, result) for x in group] for status, group in groups.items()},
        runs=_runs(result),
        date=max((run.date for run in result.runs), default=""),
        is_clean=result.checked and not (result.new or result.problems(is_merged=True)),
        states=STATES,
        tables=_tables(result),
        rules={
            family: _rules(result, family) for family in result.map if not family.startswith(GROUP)
        },
        reached=_reached(result),
        absent=[name for name in families() if result.map and name not in result.map],
    )
    return phrases.printable(page)


def _reached(result: Result) -> dict[str, tuple[list[str], list[str]]]:
    """By architecture, the instructions that generated programs had, and the others."""
    found = {}
    for arch in sorted(result.reached, key=lambda x: [y.zfill(8) for y in re.split(r"(\d\w*)", x)]):
        counts = result.reached[arch]
        found[arch] = [x for x in counts if counts[x]], [x for x in counts if not counts[x]]
    return found


def _runs(result: Result) -> Counter[tuple[str, str, str]]:
    """How many runs each command had on each day and set of tools."""
    runs = result.runs or [Run("run", result.toolchain, seed=result.seed)]
    return Counter(
        (
            run.date,
            run.command + ("" if run.seed is None else f" --seed {run.seed}"),
            ", ".join(f"{name} {tool}" for name, tool in run.toolchain.items()),
        )
        for run in runs
    )


def _tables(result: Result) -> list[Table]:
    """One for each back end, which is told by how the names of its targets start."""
    cells = {(name, target): x for name, row in result.map.items() for target, x in row.items()}
    for finding in result.findings:  # A retested case is not counted, but it has failed.
        for target in finding.targets:
            cell = finding.family, target
            if f"@{target}/" in f"{finding.case}/" and finding.family in result.map:
                counts = cells.get(cell, Counts())
                cells[cell] = replace(counts, failed=counts.failed or 1)
    alarming = {
        (family, target)
        for finding in result.new
        for family in finding.families or result.map
        for target in finding.targets
    }
    by_stem: dict[str, list[str]] = {}
    for target in in_order(target for _, target in cells):
        by_stem.setdefault(re.split(r"\d", target)[0], []).append(target)
    tables = []
    for targets in by_stem.values():
        rows = {x: {t: cells[x, t] for t in targets if (x, t) in cells} for x in result.map}
        squares = {
            family: _squares(row, {t for x, t in alarming if x == family})
            for family, row in rows.items()
            if row
        }
        tables.append(Table(list(dict.fromkeys(map(_architecture, targets))), squares))
    return tables


def _architecture(target: str) -> str:
    return target.partition("+")[0]


def _squares(row: Mapping[str, Counts], alarming: Collection[str]) -> dict[str, Square]:
    by_architecture: dict[str, dict[str, Counts]] = {}
    for target, counts in row.items():
        by_architecture.setdefault(_architecture(target), {})[target] = counts
    return {
        architecture: Square(_state(targets, alarming), "\n".join(map(_detail, targets.items())))
        for architecture, targets in by_architecture.items()
    }


def _state(cells: Mapping[str, Counts], alarming: Collection[str]) -> str:
    """`alarming` are the targets that have a new finding."""
    counts = sum(cells.values(), Counts())
    worst_first = {
        "faulty": any(x.failed and target in alarming for target, x in cells.items()),
        "known": counts.failed,
        "agrees": counts.passed,
        "disputed": counts.disputed,
    }
    return next((state for state, count in worst_first.items() if count), "unsupported")


def _detail(cell: tuple[str, Counts]) -> str:
    target, counts = cell
    parts = [f"{count:,} {name}" for name in COUNTED if (count := getattr(counts, name))]
    return f"{target}: {', '.join(parts)}"


def _rules(result: Result, family: str) -> list[Rule]:
    checked = sum(result.map[family].values(), Counts()).checked
    broken = result.broken.get(family, {})
    return [Rule(name, max(0, checked - count), count) for name, count in broken.items()]
