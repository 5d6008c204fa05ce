"""Which of a run's toolchains have each finding."""

from collections.abc import Sequence

from msgspec.structs import replace

from difftest.campaign.recorder import ToolchainRun
from difftest.engine.judge import judge_alone
from difftest.engine.setup import Setup
from difftest.model.function import FunctionCase
from difftest.model.probe import AnyCase, parse_id
from difftest.report.result import Finding, Result


def name_versions(setups: Sequence[Setup]) -> list[str | None]:
    """What to call each LLVM: its version, and its place in the list if another has the same."""
    versions = [setup.toolchain.llc.version if setup.toolchain.llc else None for setup in setups]
    return [
        f"{version}-{number}" if version and versions.count(version) > 1 else version
        for number, version in enumerate(versions, 1)
    ]


def compare_versions(result: Result, parts: Sequence[ToolchainRun]) -> Result:
    """Try each finding's smallest case on the toolchains that did not come across it."""
    cases = {id: x.case for part in parts for id, x in part.tally.findings.items()}

    def compared(finding: Finding) -> Finding:
        versions = {
            part.version: finding.id in part.tally.findings
            or shows(part.tally.setup, finding, cases.get(finding.id))
            for part in parts
            if part.version
        }
        return replace(finding, versions=versions)

    return replace(result, findings=[compared(finding) for finding in result.findings])


def shows(setup: Setup, finding: Finding, case: AnyCase | None = None) -> bool | None:
    """Whether a toolchain has the fault that another showed. None if it cannot say.

    The `case` is needed if its id does not hold it, as that of a function does not.
    """
    judgement = judge_alone(
        setup, case if isinstance(case, FunctionCase) else parse_id(finding.case)
    )
    # Not by id: a fault has its name only in the releases that it is recorded for.
    if any((x.kind, x.stage) == (finding.kind, finding.stage) for x in judgement.complaints):
        return True
    return False if judgement.clears(finding.kind) else None
