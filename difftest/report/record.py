"""From a campaign's tally to the plain data of its result."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path

from difftest.engine import findings as live
from difftest.engine.setup import Setup
from difftest.model.case import Case
from difftest.model.catalog import family_named
from difftest.model.context import PLAIN
from difftest.model.faults import Kind, Stage
from difftest.model.function import GROUP, FunctionCase
from difftest.model.kernel import KernelOp
from difftest.model.probe import AnyCase, Probe
from difftest.model.route import Language
from difftest.model.target import Backend, rank
from difftest.oracles.evidence import Complaint
from difftest.oracles.judgement import Result as Ending
from difftest.render.printer import Printer
from difftest.report.result import COUNTED, Counts, Finding, Fix, Result, Run, Tool, Totals, ranked
from difftest.toolchain.build import revision_of


def tools_of(setup: Setup) -> dict[str, Tool]:
    return {
        name: Tool(tool.path, tool.version, revision_of(tool.path))
        for name, tool in setup.toolchain.tools.items()
    }


def run_of(
    command: str,
    setup: Setup,
    shard: str = "1/1",
    seed: int | None = None,
    *,
    finished: bool = True,
) -> Run:
    return Run(command, tools_of(setup), shard, seed, finished, date.today().isoformat())


def record(
    tally: live.Tally, run: Run, reproducers: Mapping[str, Path], version: str | None = None
) -> Result:
    """`version` is what to call the LLVM under test."""

    def plain(findings: Mapping[str, live.Finding]) -> list[Finding]:
        return ranked(
            _finding(tally.setup, finding, reproducers.get(id), version)
            for id, finding in findings.items()
        )

    cells: dict[str, dict[str, Counts]] = {}
    for family, target in sorted(tally.map, key=lambda cell: (cell[0], rank(cell[1]))):
        cells.setdefault(family, {})[str(target)] = Counts(*_counted(tally.map[family, target]))
    modelled = [
        x for x in cells if "." not in x and x.partition("-")[0] != GROUP
    ]  # Probes have a dot.
    broken = {name: {rule.name: 0 for rule in family_named(name).rules} for name in modelled}
    for (family, rule), count in sorted(tally.broken.items()):
        broken[family][rule] = count
    return Result(
        toolchain=run.toolchain,
        oracles=[oracle.value for oracle in tally.setup.oracles],
        seed=run.seed,
        counts=Totals(tally.cases, *_counted(tally.counts)),
        executed=tally.executed,
        covered=sorted(tally.covered),
        executed_subjects=sorted(tally.executed_subjects),
        gaps=dict(sorted(tally.gaps.items())),
        errors=dict(sorted(tally.errors.items())),
        disputes=dict(sorted(tally.disputes.items())),
        findings=plain(tally.findings),
        fixed=[
            Fix(id, [str(case) for case in cases])
            for id, cases in sorted(tally.fixed.items())
            if id not in tally.findings and id not in tally.flaky  # It showed on another case.
        ],
        flaky=plain({id: x for id, x in tally.flaky.items() if id not in tally.findings}),
        runs=[run],
        map=cells,
        broken=broken,
        reached={arch: dict(sorted(x.items())) for arch, x in tally.reached.items() if x},
        unmodelled=_unmodelled(tally),
    )


def _unmodelled(tally: live.Tally) -> list[str]:
    """A run on one architecture has left out nothing that was asked for."""
    llc, archs = tally.setup.toolchain.llc, {target.arch: target for _, target in tally.map}
    backends = {*map(Backend.of, archs.values())} if len(archs) > 1 else ()
    return (
        sorted(str(x.arch) for backend in backends for x in llc.unmodelled(backend)) if llc else []
    )


def _counted(counts: Mapping[Ending, int]) -> list[int]:
    return [counts.get(Ending(name), 0) for name in COUNTED]


def _finding(
    setup: Setup, finding: live.Finding, reproducer: Path | None, version: str | None
) -> Finding:
    case, complaint, diagnosis = finding.case, finding.complaint, finding.diagnosis
    operations = complaint.witness.operations if complaint.witness else ()
    return Finding(
        id=finding.id,
        kind=complaint.kind.value,
        status="known" if finding.known else "new",
        stage=complaint.stage.value,
        family=case.family,
        summary=live.describe(setup, case, complaint),
        subjects=sorted({*operations} or {*finding.subjects, setup.subject(case)}),
        targets=[str(target) for target in sorted(finding.targets, key=rank)],
        count=finding.count,
        case=str(case),
        repro=str(reproducer) if reproducer else None,
        expected=diagnosis.expected or _expected(case, complaint, setup.release(Language.LLVM)),
        actual=diagnosis.actual,
        input=[*diagnosis.inputs],
        pass_=diagnosis.first_pass,
        output=diagnosis.output or complaint.code,
        log=diagnosis.log,
        detail=complaint.detail,
        families=sorted({case.family, *(family for family, _ in finding.cells)}),
        places=sorted(finding.places),
        tools={name: tool.version for name, tool in setup.toolchain.tools.items()},
        versions={version: True} if version else {},
        seen=str(finding.seen) if finding.seen else "",
        limit="" if finding.limit is None else str(finding.limit),
    )


def _expected(case: AnyCase, complaint: Complaint, release: int) -> str:
    kind = complaint.kind
    if isinstance(case, FunctionCase) or complaint.stage is Stage.ASSEMBLER:
        return ""
    if isinstance(case, Probe) and case.call.usage:
        return "The passes should leave the op as it is written." * (kind is Kind.WRONG_CODE)
    if complaint.wanted:
        return f"The input should compile to {complaint.wanted}."
    if isinstance(case, Probe):
        return "The intrinsic should be declared convergent." if kind is Kind.DIVERGENCE else ""
    if violations := case.violations:
        return f"The input should be refused with an error, since {violations[0].message}."
    if isinstance(case.op, KernelOp):
        return f"The kernel should compile, and do what is documented for {case.op.name}."
    instruction = case.op.mnemonic(case.target)
    if kind is Kind.DIVERGENCE:
        return f"All lanes should run {instruction} together, as they do in the input."
    if kind is Kind.WRONG_CODE:
        return _right_code(case, complaint, release)
    return f"The input is legal on {case.target}, and should compile to {instruction}."


def _right_code(case: Case, complaint: Complaint, release: int) -> str:
    """The op's instruction may be in the output, and be the very one that is wrong."""
    mnemonic = case.op.mnemonic(case.target)
    if case.op.is_ordinary_ir:
        return "" if complaint.code else f"The output should do all that {mnemonic} does."
    line = dict(Printer.of(case.op.backend).describe(case, release)).get("lowers to")
    if case.program.context != PLAIN or not line:
        return f"The result should be that of {mnemonic} on the operands that the input gives it."
    return f"The input should compile to `{line}`, in any registers."
