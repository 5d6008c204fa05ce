"""Which of a run's toolchains have each finding."""

from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from difftest.campaign.recorder import ToolchainRun
from difftest.engine.judge import judge_alone
from difftest.engine.setup import Setup
from difftest.model.function import FunctionCase
from difftest.model.probe import AnyCase, needs_catalog, parse_id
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

    def has(own: Sequence[ToolchainRun], finding: Finding) -> bool | None:
        if any(finding.id in part.tally.findings for part in own):
            return True
        case = case_of(finding, cases.get(finding.id))
        setups = (part.tally.setup for part in own)
        setup = next((x for x in setups if (x.catalog is not None) == needs_catalog(case)), None)
        return shows(setup, case, finding.kind, finding.stage) if setup else None

    def compared(finding: Finding) -> Finding:
        by_version = groupby(parts, lambda part: part.version)
        versions = {version: has([*own], finding) for version, own in by_version if version}
        return replace(finding, versions=versions)

    return replace(result, findings=[compared(finding) for finding in result.findings])


def case_of(finding: Finding, case: AnyCase | None = None) -> AnyCase:
    """The `case` is needed if its id does not hold it, as that of a function does not."""
    return case if isinstance(case, FunctionCase) else parse_id(finding.case)


def shows(setup: Setup, case: AnyCase, kind: str, stage: str) -> bool | None:
    """Whether a toolchain has the fault that another showed. None if it cannot say."""
    return judge_alone(setup, case).shows(kind, stage)
