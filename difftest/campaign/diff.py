"""What `diff` runs on each build: the model's sweep, and then a probe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from difftest.campaign import versions
from difftest.campaign.flags import DiffFlags
from difftest.campaign.recorder import ToolchainRun
from difftest.campaign.reporting import STDOUT
from difftest.diff import report
from difftest.diff.comparison import Comparison, Side, compare
from difftest.engine.run import CaseSource, run
from difftest.engine.scope import Scope, usable_targets
from difftest.engine.setup import FRONT_ENDS, Setup
from difftest.errors import DifftestError
from difftest.files import require_writable, write_atomically
from difftest.generate.probe import Probing
from difftest.generate.sweep import Sweep
from difftest.model.catalog import select_families
from difftest.model.probe import SCHEME
from difftest.model.route import Language
from difftest.model.target import Backend, Target, select_any_targets
from difftest.model.vocabulary import Vocabulary
from difftest.model.words import listing
from difftest.probe.intrinsics import Catalog, Unlisted, read_catalog, select
from difftest.probe.plan import ProbePlan
from difftest.probe.table import CallTable
from difftest.probe.verdicts import UNLISTED
from difftest.report import terminal
from difftest.report.merge import merge
from difftest.report.record import run_of, tools_of
from difftest.report.result import Finding, Result, to_json
from difftest.toolchain.discovery import find_toolchain
from difftest.toolchain.workers import available_cores


@dataclass
class Build:
    setup: Setup
    catalog: Catalog | None
    directory: Path
    jobs: int
    probed: Catalog | None = None
    """The intrinsics that it was probed for. If it cannot list its own, those of the other."""
    results: list[Result] = field(default_factory=list)
    table: CallTable = field(default_factory=CallTable)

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

    def run(self, source: CaseSource) -> None:
        terminal.announce(source.setup)
        tally = terminal.follow(run(source, jobs=self.jobs)).tally
        if not self.catalog:  # It was asked for the intrinsics of the other build.
            tally.errors.pop(UNLISTED, None)
        part = ToolchainRun(tally, run_of(source.command, source.setup), None, self.directory)
        part.write_reproducers()
        self.results.append(part.result())
        self.table = tally.table

    def shows(self, finding: Finding) -> bool | None:
        catalog = self.probed if finding.case.startswith(SCHEME) else None
        setup = replace(self.setup, catalog=catalog)
        return versions.shows(setup, versions.case_of(finding), finding.kind, finding.stage)

    def side(self) -> Side:
        result = merge(self.results)
        tools = tools_of(self.setup)
        findings = [*result.new, *result.known]
        checked = [x for x, row in result.map.items() if any(c.checked for c in row.values())]
        modelled = [name for name in checked if "." not in name]
        facts = tools, self.catalog, self.table, findings, result.checked
        return Side(*facts, modelled, result.errors, self.shows)


def diff(old_place: str, new_place: str, flags: DiffFlags) -> int:
    is_whole = not flags["families"] and not flags["globs"]
    families = select_families(flags["families"] or ["all"] * is_whole)
    wanted = select_any_targets(flags)
    outputs = {"--json": flags["json"], "--markdown": flags["markdown"]}
    _check_outputs(outputs, flags["out"])
    old, new = builds = Build.find(old_place, "old", flags), Build.find(new_place, "new", flags)
    targets = _common_targets(builds, wanted)
    declarations = {**(old.catalog or {}), **(new.catalog or {})}
    if flags["globs"] and not declarations:
        raise DifftestError("neither build can list its intrinsics; compare them by --family")
    names = {*select(declarations, flags["globs"] or ["*"] * (is_whole and bool(declarations)))}

    arch = None if targets[0].is_modelled else targets[0].arch
    if arch:
        vocabulary = Vocabulary(Backend.of(targets[0]), new.setup.release(Language.LLVM), {})
        names |= vocabulary.of_families(families) & declarations.keys()
    elif families:
        languages = [x for x in old.setup.languages() if x in new.setup.languages()]
        # A back end that the new build has lost must not drop out of the comparison.
        backends = {*map(Backend.of, targets)}
        lost = [x for x in _common_targets([old], wanted) if Backend.of(x) not in backends]
        for build in builds:
            scope = Scope(families, [*targets, *lost], languages)
            build.run(Sweep(build.setup.for_languages(scope.languages), scope))
            names |= declarations.keys() & {*build.results[-1].covered}
    if names:
        plan = ProbePlan.of([declarations[name] for name in sorted(names)], targets)
        names = {*plan.names}
        for build in builds:
            setup = build.setup.for_languages([Language.LLVM])
            build.probed = build.catalog or declarations
            build.run(Probing(replace(setup, catalog=build.probed), plan))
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
    if arch:
        notes.append(f"{arch} has no model, so its intrinsics were only probed")
    elif others := merge(new.results).unmodelled:
        notes.append(f"the new build also has {listing(others)}, which the model lacks")
    new_side = new.side()
    comparison = compare(old.side(), new_side, names, notes)
    _write(comparison, flags)
    if not (comparison.checked or comparison.added or comparison.removed):
        raise DifftestError("nothing could be checked on either build; widen the selection")
    fails = comparison.has_new_findings or (flags["fail_on_change"] and comparison.has_changes)
    if not fails:
        if comparison.errors:
            raise DifftestError(f"the comparison is incomplete: {comparison.errors[0]}")
        for pattern in flags["families"]:
            own = select_families([pattern])
            is_probed = arch and vocabulary.of_families(own) & {*new.results[-1].covered}
            if not (is_probed or any(family.name in new_side.families for family in own)):
                raise DifftestError(f"--family {pattern} could not be checked on either build")
    return int(fails)


def _check_outputs(outputs: Mapping[str, Path | None], out: Path) -> None:
    paths = [path for path in outputs.values() if path]
    if len({*paths}) < len(paths):
        raise DifftestError(f"{' and '.join(outputs)} both name {paths[0]}; change one")
    for path in (*paths, out / "new" / "lit.cfg.py"):
        if path != STDOUT:
            require_writable(path)


def _common_targets(builds: Sequence[Build], targets: Sequence[Target]) -> Sequence[Target]:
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
