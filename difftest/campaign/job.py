"""Running a source of cases on each toolchain, into one output folder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path

import click

from difftest.campaign import earlier, reporting
from difftest.campaign.flags import RunFlags, ToolFlags
from difftest.campaign.recorder import Recorder, ToolchainRun
from difftest.campaign.substitutes import from_ir
from difftest.campaign.versions import compare_versions, name_versions
from difftest.engine.findings import Tally
from difftest.engine.run import CaseSource, run
from difftest.engine.scope import Scope, usable_targets
from difftest.engine.setup import Setup
from difftest.errors import DifftestError
from difftest.model.catalog import select_with_programs
from difftest.model.function import CORPUS
from difftest.model.route import Language
from difftest.model.sampling import Shard
from difftest.model.target import backends, select_any_targets
from difftest.model.words import some
from difftest.oracles import Oracle
from difftest.probe.intrinsics import read_catalog
from difftest.report import calls, terminal
from difftest.report.baseline import Baseline
from difftest.report.folder import CHECKPOINT, RESULT, claim, read_or_set_aside, take_checkpoint
from difftest.report.record import run_of
from difftest.report.result import Result, read_result
from difftest.tables.table import Table
from difftest.toolchain.discovery import find_llvm, find_toolchain
from difftest.toolchain.workers import available_cores


def places_of(flags: ToolFlags) -> Sequence[str | None]:
    """Each --llvm, or None for the default."""
    places = tuple(dict.fromkeys(flags["llvm"])) or (None,)
    if len(places) > 1 and flags["llc"]:
        raise DifftestError("--llc would stand in for every --llvm; leave it out, or name one")
    return places


def setups_of(flags: ToolFlags, oracles: Iterable[str]) -> list[Setup]:
    """One for each --llvm."""
    find = partial(find_toolchain, timeout=flags["timeout"], ptxas=flags["ptxas"])
    tools = flags["llc"], flags["mlir_translate"], flags["clang"]
    return [Setup(find(x, *tools), frozenset(map(Oracle, oracles))) for x in places_of(flags)]


def for_probing(setup: Setup, flags: ToolFlags) -> Setup:
    """With the intrinsics that its LLVM lists. A wrapper has those of the --llvm beside it."""
    setup = setup.for_languages(setup.languages([Language.LLVM]))
    llc = setup.toolchain.llc
    if flags["llc"] and flags["llvm"]:
        llc = find_llvm(flags["llvm"][0], flags["timeout"])
    assert llc is not None
    return replace(setup, catalog=read_catalog(llc))


@dataclass(frozen=True)
class Job:
    """A command line that has been checked."""

    command: str
    flags: RunFlags
    shard: Shard
    baseline: Baseline
    table: Table | None

    @classmethod
    def prepare(
        cls, command: str, flags: RunFlags, builtins: Path | None = None, patch: Path | None = None
    ) -> Job:
        shard = reporting.parse_shard(flags["shard"])
        table = Table.read(builtins) if builtins else None
        inputs = (
            builtins,
            patch,
            flags["llc"],
            flags["mlir_translate"],
            flags["clang"],
            flags["ptxas"],
        )
        baseline = reporting.check_flags(flags, flags["out"] / RESULT, inputs=inputs)
        return cls(command, flags, shard, baseline, table)

    def scopes(
        self, corpus: Sequence[Path] = (), *, without_compiler: bool = False
    ) -> list[tuple[Setup, Scope]]:
        """For each toolchain. `without_compiler` falls back on the model's own assembly."""
        flags, found = self.flags, []
        families, programs = select_with_programs(flags["families"] or ["all"] * (not corpus))
        targets, programs = select_any_targets(flags), [*programs, *[CORPUS] * bool(corpus)]
        named = [Language(name) for name in flags["languages"]]
        for setup in setups_of(flags, flags["oracles"]):
            is_alone = without_compiler and not named and not setup.toolchain.llc
            languages = setup.languages([backends()[0].assembly] if is_alone else named)
            scope = Scope(
                families, targets, languages, self.table, flags["families"], named, programs, corpus
            )
            scope = scope if scope.is_modelled else from_ir(setup, scope)
            usable_targets(setup, scope.targets, scope.languages[0])
            found.append((setup.for_languages(scope.languages), scope))
        return found

    def run(
        self,
        toolchains: Sequence[Sequence[CaseSource]],
        account: Callable[[Result], None] = lambda result: None,
        *,
        lists_gaps: bool = False,
    ) -> Result:
        """Run the sources of each toolchain, and write the reports.

        `account` adds to the result what they have missed between them.
        """
        sources = [source for own in toolchains for source in own]
        flags, key = self.flags, _key(sources, self.shard)
        out, jobs = flags["out"], flags["jobs"] or available_cores()
        with claim(out, key) as folder:
            if folder != out:
                terminal.say(f"{out} is shared with another run; this one writes to {folder}")
            last = read_or_set_aside(folder / RESULT, read_result, terminal.say)
            recorder = Recorder(
                self.command, folder, key, self._parts(toolchains, folder, key), self.baseline
            )
            recorder.begin(last)
            suspects = earlier.in_folder(out, last) if self.command == "fuzz" else []
            suspects += earlier.in_baseline(self.baseline, self.shard)
            try:
                table = None
                for source, part in zip(sources, recorder.parts, strict=True):
                    if not part.siblings:
                        terminal.announce(source.setup)
                    events = run(
                        source, part.tally, jobs=jobs, earlier=suspects, seconds_spent=part.seconds
                    )
                    terminal.follow(recorder.watch(part, events), self.baseline.accepted)
                    if source.setup.catalog is not None:
                        table = part.tally.table
                        text = calls.render(calls.extend(part.result(), table), table.columns)
                        click.echo(text, err=flags["json"] == reporting.STDOUT)
                result = compare_versions(recorder.result(), recorder.parts)
                account(result)
                result = recorder.finish(calls.extend(result, table) if table else result)
            except DifftestError:
                if any(part.findings for part in recorder.parts):  # The disk may not have them.
                    reporting.show(recorder.result(), flags)
                raise
            reporting.show(result, flags, lists_gaps=lists_gaps)
            reporting.write_reports(result, flags)
            recorder.forget()
        return result

    def _parts(
        self, toolchains: Sequence[Sequence[CaseSource]], folder: Path, key: str
    ) -> list[ToolchainRun]:
        """One for each source, with an empty tally or with that of the checkpoint."""
        checkpoint = take_checkpoint(folder, self.command, terminal.say)
        if checkpoint and checkpoint.key != key:
            terminal.say(
                f"the unfinished run in {folder} had other options or tools; starting anew"
            )
            checkpoint = None
        seed, parts = (checkpoint or toolchains[0][0]).seed, []
        shard = "/".join(map(str, self.shard))
        versions = name_versions([own[0].setup for own in toolchains])
        for sources, version in zip(toolchains, versions, strict=True):
            directory = folder / f"llvm-{version}" if version and len(versions) > 1 else folder
            own: list[ToolchainRun] = []
            for source in sources:
                source.seed = seed
                facts = run_of(source.command, source.setup, shard, seed, finished=False)
                own.append(ToolchainRun(Tally(source.setup), facts, version, directory, [*own]))
            parts += own
        if checkpoint:
            for part, saved in zip(parts, checkpoint.tallies, strict=False):
                part.tally, part.seconds = saved.restore(part.tally.setup), saved.seconds
            done = some(sum(part.tally.cases for part in parts), "case")
            terminal.say(f"carrying on after {done}; to start anew, delete {folder / CHECKPOINT}")
        return parts


def _key(sources: Sequence[CaseSource], shard: Shard) -> str:
    """The same for two runs only if one can finish what the other began."""
    facts: list[object] = [shard, sources]
    files = sorted(Path(__file__).parents[1].glob("*/**/*.py"))
    for setup in (source.setup for source in sources):
        facts += [setup.oracles, sorted(setup.requested), setup.toolchain.timeout]
        for tool in setup.toolchain.tools.values():
            facts += [tool.path, tool.version]
            files += map(Path, filter(None, (tool.path, getattr(tool, "library", None))))
    for file in files:  # Last night's build has the version of tonight's.
        with suppress(OSError):
            facts += [file.stat().st_size, file.stat().st_mtime_ns]
    return sha256(repr(facts).encode()).hexdigest()
