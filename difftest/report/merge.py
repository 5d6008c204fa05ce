"""Many results as one: the shards of a run, its toolchains, or a series of nights."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, reduce
from operator import or_
from typing import Any

from msgspec.structs import astuple, replace

from difftest.errors import DifftestError
from difftest.model.extent import Extent
from difftest.model.probe import Probe, parse_id
from difftest.model.target import all_targets
from difftest.report.result import Counts, Finding, Result, Totals, ranked


def merge(results: Sequence[Result]) -> Result:
    """Counts add up, and findings of one id become one. What any result has is not fixed."""
    findings = _unite(finding for result in results for finding in result.findings)
    flaky = _unite(x for result in results for x in result.flaky if x.id not in findings)
    fixed = {fix.id: fix for result in results for fix in result.fixed}
    cells: dict[str, dict[str, Counts]] = {}
    for result in results:
        for family, row in result.map.items():
            sums = cells.setdefault(family, {})
            sums |= {target: sums.get(target, Counts()) + counts for target, counts in row.items()}
    seeds = {result.seed for result in results}
    return Result(
        toolchain={name: tool for result in results for name, tool in result.toolchain.items()},
        oracles=list({oracle: None for result in results for oracle in result.oracles}),
        seed=seeds.pop() if len(seeds) == 1 else None,
        counts=Totals(*map(sum, zip(*(astuple(result.counts) for result in results), strict=True))),
        executed=sum(result.executed for result in results),
        covered=sorted({subject for result in results for subject in result.covered}),
        gaps=_sum(result.gaps for result in results),
        errors=_sum(result.errors for result in results),
        disputes=_sum(result.disputes for result in results),
        executed_subjects=sorted({name for x in results for name in x.executed_subjects}),
        unmodelled=sorted({name for x in results for name in x.unmodelled}),
        findings=ranked(findings.values()),
        fixed=[fix for id, fix in sorted(fixed.items()) if id not in findings | flaky],
        flaky=list(flaky.values()),
        runs=[run for result in results for run in result.runs],
        map={name: {t: row[t] for t in in_order(row)} for name, row in sorted(cells.items())},
        broken={name: _sum(x.broken.get(name, {}) for x in results) for name in sorted(cells)},
        reached={
            arch: _sum(x.reached.get(arch, {}) for x in results)
            for arch in dict.fromkeys(arch for x in results for arch in x.reached)
        },
    )


def merge_history(results: Sequence[Result]) -> Result:
    """Oldest first. A finding ends where a later run saw its case pass. Copies count once."""
    distinct: dict[str, Result] = {}
    for result in results:
        # A copy of a folder differs in the paths of its reproducers.
        findings = [replace(finding, repro=None) for finding in result.findings + result.flaky]
        runs = [replace(run, date="") for run in result.runs]
        key = repr(replace(result, findings=findings, flaky=[], runs=runs))
        distinct.pop(key, None)
        distinct[key] = result
    passing: set[tuple[str, str]] = set()
    current = []
    for result in reversed(distinct.values()):
        findings, flaky = (
            [finding for finding in group if (finding.id, finding.case) not in passing]
            for group in (result.findings, result.flaky)
        )
        current.append(replace(result, findings=findings, flaky=flaky))
        passing |= {(fix.id, case) for fix in result.fixed for case in fix.cases}
    return merge(current[::-1])


def in_order(targets: Iterable[str]) -> list[str]:
    """Simplest first, and then those that this release does not know."""
    ranks = _ranks()
    return sorted(set(targets), key=lambda target: (ranks.get(target, len(ranks)), target))


@cache
def _ranks() -> dict[str, int]:
    return {str(target): rank for target, rank in all_targets().items()}


def _sum(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for one in counts:
        total.update(one)
    return dict(sorted(total.items()))


def _unite(findings: Iterable[Finding]) -> dict[str, Finding]:
    by_id: dict[str, list[Finding]] = {}
    for finding in findings:
        by_id.setdefault(finding.id, []).append(finding)
    return {id: _one(group) for id, group in sorted(by_id.items())}


def _one(group: Sequence[Finding]) -> Finding:
    """The smallest case speaks for all, and the last to be seen gives the status."""
    versions: dict[str, bool | None] = {}
    for finding in group:
        for version, has_it in finding.versions.items():
            answers = {has_it, versions.get(version)} - {None}
            versions[version] = any(answers) if answers else None
    limits = [Extent.parse(finding.limit) for finding in group if finding.limit]
    return replace(
        min(reversed(group), key=_size),
        status=group[-1].status,
        link=group[-1].link,
        reason=group[-1].reason,
        subjects=sorted({subject for finding in group for subject in finding.subjects}),
        targets=in_order(target for finding in group for target in finding.targets),
        families=sorted({family for finding in group for family in finding.families}),
        places=sorted({place for finding in group for place in finding.places}),
        count=sum(finding.count for finding in group),
        versions=versions,
        seen=_seen(group),
        limit=str(reduce(or_, limits)) if limits else "",
    )


def _seen(group: Sequence[Finding]) -> str:
    seen = Extent()
    for finding in group:
        traits = Extent.parse(finding.seen).values
        seen.add((name, value) for name, values in traits.items() for value in values)
    return str(seen) if seen else ""


def _size(finding: Finding) -> tuple[Any, ...]:
    with suppress(DifftestError):
        case = parse_id(finding.case)
        return isinstance(case, Probe), case.rank
    return 2, len(finding.case), finding.case
