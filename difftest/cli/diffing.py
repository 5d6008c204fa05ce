"""What `diff` runs on each build: the model's sweep, and then a probe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import click

from difftest.campaign.pool import available_cores
from difftest.campaign.scope import Scope, usable_targets
from difftest.campaign.setup import FRONT_ENDS, Setup
from difftest.campaign.sweep import sweep
from difftest.cli import probing
from difftest.cli.options import TargetFilter
from difftest.cli.reporting import STDOUT
from difftest.diff import report
from difftest.diff.comparison import Comparison, Side, compare
from difftest.errors import DifftestError
from difftest.files import require_writable, write_atomically
from difftest.model.case import Language
from difftest.model.catalog import select_families
from difftest.model.target import AnyTarget, Backend
from difftest.probe import campaign, document
from difftest.probe.call import SCHEME, Probe
from difftest.probe.examiner import Examiner, Facts
from difftest.probe.intrinsics import Catalog, Unlisted, read_catalog, select
from difftest.probe.plan import Plan
from difftest.probe.verdicts import UNLISTED
from difftest.report import terminal, versions
from difftest.report.merge import merge
from difftest.report.record import tools_of
from difftest.report.recorder import Leg
from difftest.report.result import Finding, Result, Run, to_json
from difftest.toolchain.discovery import find_toolchain

if TYPE_CHECKING:
    from difftest.cli.diff import DiffFlags


@dataclass
class Build:
    setup: Setup
    catalog: Catalog | None
    directory: Path
    jobs: int
    results: list[Result] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)
    examiner: Examiner | None = None

    @classmethod
    def find(cls, place: str, name: str, flags: DiffFlags) -> Build:
        toolchain = find_toolchain(place, ptxas=flags["ptxas"], timeout=flags["timeout"])
        assert toolchain.llc is not None
        try:
            catalog = read_catalog(toolchain.llc)
        except Unlisted:
            catalog = None
        jobs = flags["jobs"] or available_cores()
        return cls(Setup(toolchain), catalog, flags["out"] / name, jobs)

    def check(self, scope: Scope) -> None:
        setup = self.setup.for_languages(scope.languages)
        tally = terminal.follow(sweep(setup, scope, jobs=self.jobs)).tally
        leg = Leg(tally, scope, Run("check", tools_of(setup)), None, self.directory)
        leg.write_reproducers()
        self.results.append(leg.result())

    def probe(self, plan: Plan, borrowed: Catalog) -> None:
        """A build that cannot list its intrinsics is asked for those of the other."""
        self.examiner = Examiner(
            self.setup.for_languages([Language.LLVM]), self.catalog or borrowed
        )
        inquiry = probing.investigate(self.examiner, plan, self.jobs)
        if not self.catalog:
            inquiry.facts.errors.pop(UNLISTED, None)
        run = Run("probe", tools_of(self.examiner.setup))
        self.results.append(document.record(inquiry, run, probing.keep(inquiry, self.directory)))
        self.facts = inquiry.facts

    def shows(self, finding: Finding) -> bool | None:
        if not finding.case.startswith(SCHEME):
            return versions.shows(self.setup, finding)
        assert self.examiner is not None
        return campaign.shows(self.examiner, Probe.parse(finding.case), finding.kind)

    def side(self) -> Side:
        result = merge(self.results)
        tools = tools_of(self.setup)
        findings = [*result.new, *result.known]
        checked = [x for x, row in result.map.items() if any(c.checked for c in row.values())]
        modelled = [name for name in checked if "." not in name]
        facts = tools, self.catalog, self.facts, findings, result.checked
        return Side(*facts, modelled, result.errors, self.shows)


def diff(old_place: str, new_place: str, flags: DiffFlags) -> int:
    is_whole = not flags["families"] and not flags["globs"]
    families = select_families(flags["families"] or ["all"] * is_whole)
    wanted = TargetFilter.of(flags).targets()
    outputs = {"--json": flags["json"], "--markdown": flags["markdown"]}
    _check_outputs(outputs, flags["out"])
    old, new = builds = Build.find(old_place, "old", flags), Build.find(new_place, "new", flags)
    targets = _common_targets(builds, wanted)
    declarations = {**(old.catalog or {}), **(new.catalog or {})}
    if flags["globs"] and not declarations:
        raise DifftestError("neither build can list its intrinsics; compare them by --family")
    names = {*select(declarations, flags["globs"] or ["*"] * (is_whole and bool(declarations)))}

    if families:
        languages = [x for x in old.setup.languages() if x in new.setup.languages()]
        # A back end that the new build has lost must not drop out of the comparison.
        backends = {*map(Backend.of, targets)}
        lost = [x for x in _common_targets([old], wanted) if Backend.of(x) not in backends]
        for build in builds:
            build.check(Scope(families, [*targets, *lost], languages))
            names |= declarations.keys() & {*build.results[-1].covered}
    if names:
        plan = Plan.of([declarations[name] for name in sorted(names)], targets)
        names = {*plan.names}
        for build in builds:
            build.probe(plan, declarations)
    notes = [
        f"the {build.directory.name} build cannot list its intrinsics, so none is shown as added "
        "or removed"
        for build in builds
        if build.catalog is None
    ]
    notes += [
        f"the new build has no {name} that works, so no case entered there"
        for name in FRONT_ENDS.values()
        if name in old.setup.toolchain.tools and name not in new.setup.toolchain.tools
    ]
    new_side = new.side()
    comparison = compare(old.side(), new_side, names, notes)
    _write(comparison, flags)
    if not (comparison.checked or comparison.added or comparison.removed):
        raise DifftestError("nothing could be checked on either build; widen the selection")
    if not comparison.has_new_findings:
        if comparison.errors:
            raise DifftestError(f"the comparison is incomplete: {comparison.errors[0]}")
        for pattern in flags["families"]:
            if not any(family.name in new_side.families for family in select_families([pattern])):
                raise DifftestError(f"--family {pattern} could not be checked on either build")
    return int(comparison.has_new_findings)


def _check_outputs(outputs: Mapping[str, Path | None], out: Path) -> None:
    paths = [path for path in outputs.values() if path]
    if len({*paths}) < len(paths):
        raise DifftestError(f"{' and '.join(outputs)} both name {paths[0]}; change one")
    for path in (*paths, out / "new" / "lit.cfg.py"):
        if path != STDOUT:
            require_writable(path)


def _common_targets(builds: Sequence[Build], targets: Sequence[AnyTarget]) -> Sequence[AnyTarget]:
    for build in builds:
        targets = usable_targets(build.setup, targets, Language.LLVM)
    return targets


def _write(comparison: Comparison, flags: DiffFlags) -> None:
    is_taken = STDOUT in (flags["json"], flags["markdown"])
    click.echo(report.render(comparison, report.TEXT), nl=False, err=is_taken)
    for path, text in (
        (flags["json"], to_json(comparison)),
        (flags["markdown"], report.render(comparison, report.MARKDOWN)),
    ):
        if path == STDOUT:
            click.echo(text, nl=False)
        elif path:
            write_atomically(path, text)
