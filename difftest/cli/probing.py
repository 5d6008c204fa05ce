"""What `probe` does around its campaign, and `replay` for a probed call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click

from difftest.campaign.pool import available_cores
from difftest.campaign.scope import usable_targets
from difftest.campaign.setup import Setup
from difftest.cli import reporting
from difftest.cli.options import TargetFilter, ToolFlags, named_tools
from difftest.cli.reporting import CampaignFlags
from difftest.cli.running import setups_of
from difftest.errors import DifftestError
from difftest.files import write_atomically
from difftest.model.case import Language
from difftest.model.target import Backend
from difftest.model.words import either, some
from difftest.probe import campaign, document, reproducer, table
from difftest.probe.call import SCHEME, Probe
from difftest.probe.campaign import Inquiry
from difftest.probe.examiner import ORACLES, Examiner
from difftest.probe.intrinsics import matches, read_catalog, select
from difftest.probe.plan import Plan
from difftest.render.directory import own_config, write_files
from difftest.report import terminal
from difftest.report.baseline import Baseline
from difftest.report.folder import RESULT, claim, mark_unfinished, read_or_set_aside
from difftest.report.merge import merge
from difftest.report.record import tools_of
from difftest.report.result import Result, Run, Totals, read_result, to_json
from difftest.report.versions import name_versions
from difftest.toolchain.discovery import find_llvm


def examiners_of(flags: ToolFlags, oracles: Iterable[str]) -> list[Examiner]:
    """One for each --llvm. A program that --llc names is taken to have that LLVM's intrinsics."""
    if unfit := [oracle for oracle in oracles if oracle not in ORACLES]:
        raise DifftestError(f"the {unfit[0]} oracle needs a model; ask {either(ORACLES)}")
    examiners = []
    for setup in setups_of(flags, oracles):
        setup = setup.for_languages(setup.languages([Language.LLVM]))
        llc = setup.toolchain.llc
        if flags["llc"] and flags["llvm"]:
            llc = find_llvm(flags["llvm"][0], flags["timeout"])
        assert llc is not None
        examiners.append(Examiner(setup, read_catalog(llc)))
    return examiners


def probe(globs: Sequence[str], exhaustive: bool, flags: CampaignFlags) -> int:
    shard = reporting.parse_shard(flags["shard"])
    targets = TargetFilter.of(flags).targets()
    if {*flags["languages"]} - {Language.LLVM}:
        raise DifftestError("probe enters only in LLVM IR; leave out --from")
    baseline = reporting.check_flags(flags, flags["out"] / RESULT, inputs=named_tools(flags))
    examiners = examiners_of(flags, flags["oracles"])
    declarations = {name: x for examiner in examiners for name, x in examiner.catalog.items()}
    chosen = [declarations[name] for name in select(declarations, globs)]
    plans = [
        Plan.of(
            chosen, usable_targets(x.setup, targets, Language.LLVM), shard, exhaustive=exhaustive
        )
        for x in examiners
    ]
    versions = name_versions([examiner.setup for examiner in examiners])
    with claim(flags["out"], "probe") as folder:
        if folder != flags["out"]:
            terminal.say(f"{flags['out']} is shared with another run; this one writes to {folder}")
        last = read_or_set_aside(folder / RESULT, read_result, terminal.say)
        runs = [Run("probe", tools_of(x.setup), f"{shard.number}/{shard.of}") for x in examiners]
        mark_unfinished(
            folder, last or Result(toolchain={}, counts=Totals(), covered=[], findings=[]), runs
        )
        results = []
        for examiner, plan, version, run in zip(examiners, plans, versions, runs, strict=True):
            inquiry = investigate(examiner, plan, flags["jobs"])
            campaign.retest(inquiry, _earlier(baseline, plan))
            directory = folder / f"llvm-{version}" if len(versions) > 1 else folder
            results.append(document.record(inquiry, run, keep(inquiry, directory), version))
            text = table.render(document.extend(results[-1], inquiry), plan.columns)
            click.echo(text, err=flags["json"] == reporting.STDOUT)
        result = document.extend(baseline.mark(_merged(results, examiners, versions)), inquiry)
        result.errors |= dict.fromkeys(_unchecked(globs, result) if shard.of == 1 else (), 1)
        write_atomically(folder / RESULT, to_json(result))
    reporting.show(result, flags)
    reporting.write_reports(result, flags)
    if not plan.names:  # A shard may be empty.
        return 0
    if not inquiry.facts.counts and len(results) == 1:
        name, reason = next(iter(result.uncalled.items()))
        raise DifftestError(f"nothing could be checked: there is no call of {name}, as {reason}")
    return reporting.exit_status(result)


def _unchecked(globs: Iterable[str], result: Result) -> Iterator[str]:
    for glob in (x for x in globs if not any(matches(name, x) for name in result.covered)):
        yield f"{glob} could not be checked: no call of it got a verdict on these targets"


def investigate(examiner: Examiner, plan: Plan, jobs: int | None) -> Inquiry:
    extent = f"{some(len(plan.names), 'intrinsic')} on {some(len(plan.columns), 'target')}"
    terminal.announce(_as_used(examiner, {x.backend for x in plan.columns}), f"probing {extent}")
    with terminal.progress() as show:
        return campaign.investigate(examiner, plan, jobs or available_cores(), show)


def _as_used(examiner: Examiner, backends: set[Backend]) -> Setup:
    setup, tools = examiner.setup, examiner.setup.toolchain
    mc = tools.mc if Backend.AMDGPU in backends else None
    return Setup(replace(tools, mc=mc), frozenset(examiner.oracles) & frozenset(setup.oracles))


def keep(inquiry: Inquiry, directory: Path) -> dict[str, Path]:
    """Write the reproducers. Returns their paths by id."""
    findings = (*inquiry.findings, *inquiry.flaky)
    if files := {f"{x.id}.ll": reproducer.render(inquiry.examiner, x) for x in findings}:
        release = inquiry.examiner.setup.release(Language.LLVM)
        write_files(directory, files | own_config(directory, release))
    return {finding.id: (directory / f"{finding.id}.ll").absolute() for finding in findings}


def _earlier(baseline: Baseline, plan: Plan) -> dict[str, tuple[Probe, str]]:
    """The open findings of the baseline that are this run's to look at."""
    cases = {id: baseline.entries[id].case for id in sorted(baseline.accepted)}
    probes = {id: Probe.parse(case) for id, case in cases.items() if case.startswith(SCHEME)}
    targets = {target for column in plan.columns for target in column.targets}
    return {
        id: (x, baseline.entries[id].kind)
        for id, x in probes.items()
        if x.call.name in plan.names and x.target in targets
    }


def _merged(
    results: Sequence[Result], examiners: Sequence[Examiner], versions: Sequence[str | None]
) -> Result:
    """With each finding tried on the toolchains that did not come across it."""
    result = merge(results)
    for finding in result.findings:
        for examiner, version in zip(examiners, versions, strict=True):
            if version and version not in finding.versions:
                finding.versions[version] = campaign.shows(
                    examiner, Probe.parse(finding.case), finding.kind
                )
    return result


def replay(text: str, flags: ToolFlags, oracles: Iterable[str]) -> list[Result]:
    one = Probe.parse(text)
    results = []
    for examiner in examiners_of(flags, oracles):
        usable_targets(examiner.setup, [one.target], Language.LLVM)
        terminal.announce(_as_used(examiner, {Backend.of(one.target)}), f"replaying {one}")
        run = Run("replay", tools_of(examiner.setup))
        results.append(document.record(campaign.replay(examiner, one), run, {}))
    return results
