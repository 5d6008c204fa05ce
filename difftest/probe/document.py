"""An inquiry as the result that every report is made from, with `probe`'s own keys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from difftest.campaign.judgement import Result as Ending
from difftest.model.extent import Extent
from difftest.model.faults import Kind
from difftest.model.target import RANK, AnyTarget, Target, dotted
from difftest.probe.call import Call
from difftest.probe.campaign import Inquiry
from difftest.probe.examiner import Cell
from difftest.probe.findings import Finding
from difftest.probe.intrinsics.declaration import family_of
from difftest.report import result
from difftest.report.result import COUNTED, Counts, Fix, Result, Run, Totals


class Row(Struct):
    call: str
    instructions: list[str]
    targets: dict[str, str]
    """By column, as the table has it."""


class Suspicion(Struct):
    reason: str
    case: str
    detail: str


class ProbeResult(Result, kw_only=True):
    table: list[Row]
    suspicions: list[Suspicion]
    uncalled: dict[str, str]


def mark(cell: Cell) -> str:
    if cell.fault in (Kind.CRASH, Kind.TIMEOUT):
        return "X"
    since = dotted(cell.first.ptx) if isinstance(cell.first, Target) else "+"
    return ("-" if cell.first is None else since) + "!" * bool(cell.fault)


def rows_of(inquiry: Inquiry) -> list[Row]:
    return [_row(call, cells) for call, cells in sorted(inquiry.facts.rows.items())]


def _row(call: Call, cells: Mapping[str, Cell]) -> Row:
    by_mnemonic = {x.instruction.partition(" ")[0]: x.instruction for x in cells.values()}
    marks = {name: mark(cell) for name, cell in cells.items()}
    return Row(str(call), list(filter(None, by_mnemonic.values())), marks)


def extend(plain: Result, inquiry: Inquiry) -> ProbeResult:
    suspicions = sorted(inquiry.facts.suspicions, key=lambda x: (x.doubt, x.probe.call))
    return ProbeResult(
        **asdict(plain),
        table=rows_of(inquiry),
        suspicions=[Suspicion(doubt.value, str(probe), why) for doubt, probe, why in suspicions],
        uncalled=dict(sorted(inquiry.facts.uncalled.items())),
    )


def record(
    inquiry: Inquiry, run: Run, reproducers: Mapping[str, Path], version: str | None = None
) -> Result:
    """`version` is what to call the LLVM under test."""

    def plain(findings: Sequence[Finding]) -> list[result.Finding]:
        return [_finding(x, run, reproducers.get(x.id), version) for x in findings]

    counts, gaps = _counts(inquiry), inquiry.facts.gaps.copy()
    errors = inquiry.facts.errors.copy()
    for finding in inquiry.stalls:
        gaps[f"{finding.id} did not recur in the real programs"] = count = len(finding.complaints)
        if count > 1:
            errors[f"{finding.id} timed out more than once; raise --timeout"] = count
    cells: dict[str, dict[str, Counts]] = {}
    for name, target, ending in sorted(counts, key=lambda key: (_family(key[0]), RANK[key[1]])):
        row, more = (
            cells.setdefault(_family(name), {}),
            {ending.value: counts[name, target, ending]},
        )
        row[str(target)] = row.get(str(target), Counts()) + Counts(**more)
    total = sum((cell for row in cells.values() for cell in row.values()), Counts())
    return Result(
        toolchain=run.toolchain,
        oracles=[oracle.value for oracle in inquiry.examiner.oracles],
        counts=Totals(counts.total(), *(getattr(total, name) for name in COUNTED)),
        covered=sorted({name for name, _, ending in counts if ending is not Ending.UNSUPPORTED}),
        gaps=dict(sorted(gaps.items())),
        errors=dict(sorted(errors.items())),
        disputes={finding.id: len(finding.complaints) for finding in inquiry.disputes},
        findings=plain(inquiry.findings),
        fixed=[Fix(id, [str(probe)]) for id, probe in sorted(inquiry.fixed.items())],
        flaky=plain(inquiry.flaky),
        runs=[run],
        map=cells,
    )


def _counts(inquiry: Inquiry) -> Counter[tuple[str, AnyTarget, Ending]]:
    """A case whose complaints did not hold up has neither failed nor passed."""
    counts = inquiry.facts.counts.copy()
    failures = (*inquiry.findings, *(x for x in inquiry.flaky if x not in inquiry.stalls))
    settled = {x.probe for finding in failures for x in finding.complaints}
    for ending, group in (
        (Ending.DISPUTED, inquiry.disputes),
        (Ending.UNSUPPORTED, inquiry.stalls),
    ):
        probes = {x.probe for finding in group for x in finding.complaints} - settled
        settled |= probes
        for call, target in probes:
            counts[call.name, target, Ending.FAILED] -= 1
            counts[call.name, target, ending] += 1
    return +counts


def _family(name: str) -> str:
    """With the back end's word, which tells it from a modelled family."""
    return f"{name.split('.')[1]}.{family_of(name)}"


def _finding(finding: Finding, run: Run, repro: Path | None, version: str | None) -> result.Finding:
    complaint, probes = finding.complaint, [x.probe for x in finding.complaints]
    names = "" if finding.record else str(Extent({"name": {x.call.name for x in probes}}))
    return result.Finding(
        id=finding.id,
        kind=complaint.kind.value,
        status="known" if finding.record else "new",
        stage=complaint.stage.value,
        family=_family(complaint.probe.call.name),
        summary=finding.summary,
        subjects=sorted({probe.call.name for probe in probes}),
        targets=[str(x) for x in sorted({probe.target for probe in probes}, key=RANK.__getitem__)],
        count=len(probes),
        case=str(complaint.probe),
        repro=str(repro) if repro else None,
        expected=_expected(finding),
        tools={name: tool.version for name, tool in run.toolchain.items()},
        versions={version: True} if version else {},
        seen=names,
        limit=names,
    )


def _expected(finding: Finding) -> str:
    if finding.complaint.wanted:
        return f"The input should compile to {finding.complaint.wanted}."
    if finding.complaint.kind is Kind.DIVERGENCE:
        return "The intrinsic is declared convergent."
    return "Code that the assembler takes, or else an error."
