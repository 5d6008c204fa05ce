"""What `check` and `fuzz` do around their campaign."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import difftest
from difftest.campaign.events import Event
from difftest.campaign.findings import Tally
from difftest.campaign.planning import Shard
from difftest.campaign.pool import available_cores
from difftest.campaign.retest import Earlier
from difftest.campaign.scope import Scope, usable_targets
from difftest.campaign.setup import Setup
from difftest.cli import reporting
from difftest.cli.options import TargetFilter, ToolFlags, named_tools, read_table, toolchain_of
from difftest.cli.reporting import CampaignFlags
from difftest.errors import DifftestError
from difftest.model.case import Language
from difftest.model.catalog import select_families
from difftest.model.words import some
from difftest.oracles import Oracle
from difftest.report import earlier, terminal
from difftest.report.baseline import Baseline
from difftest.report.checkpoint import read_checkpoint
from difftest.report.folder import CHECKPOINT, RESULT, claim, read_or_set_aside
from difftest.report.record import tools_of
from difftest.report.recorder import Leg, Recorder
from difftest.report.result import Run, read_result
from difftest.report.versions import compare_versions, name_versions

Campaign = Callable[[Leg, Sequence[Earlier]], Iterable[Event]]


def setups_of(flags: ToolFlags, oracles: Iterable[str]) -> list[Setup]:
    """One for each --llvm."""
    places = tuple(dict.fromkeys(flags["llvm"]))
    if len(places) > 1 and flags["llc"]:
        raise DifftestError("--llc would stand in for every --llvm; leave it out, or name one")
    setups = []
    for index in range(len(places) or 1):
        one = flags.copy()
        one["llvm"] = places[index : index + 1]
        setups.append(Setup(toolchain_of(one), frozenset(map(Oracle, oracles))))
    return setups


@dataclass(frozen=True)
class Job:
    """A command line that has been checked."""

    command: str
    flags: CampaignFlags
    shard: Shard
    baseline: Baseline
    setups: Sequence[Setup]
    scopes: Sequence[Scope]

    @classmethod
    def prepare(
        cls,
        command: str,
        flags: CampaignFlags,
        *,
        without_compiler: bool = False,
        builtins: Path | None = None,
    ) -> Job:
        """Check all input, the cheapest first. `without_compiler` falls back on the model's PTX."""
        shard, table = reporting.parse_shard(flags["shard"]), read_table(builtins)
        families = select_families(flags["families"] or ["all"])
        targets = TargetFilter.of(flags).targets()
        baseline = reporting.check_flags(
            flags, flags["out"] / RESULT, inputs=[builtins, *named_tools(flags)]
        )
        setups, scopes = [], []
        for setup in setups_of(flags, flags["oracles"]):
            languages = [Language(name) for name in flags["languages"]]
            if without_compiler and not languages and not setup.toolchain.llc:
                languages = [Language.PTX]
            named = flags["families"], [Language(name) for name in flags["languages"]]
            scope = Scope(families, targets, setup.languages(languages), table, *named)
            scopes.append(scope)
            setups.append(setup.for_languages(scope.languages))
            usable_targets(setup, scope.targets, scope.languages[0])
        return cls(command, flags, shard, baseline, setups, scopes)

    @property
    def workers(self) -> int:
        return self.flags["jobs"] or available_cores()

    def run(
        self,
        campaign: Campaign,
        *,
        settings: object,
        seed: int | None = None,
        retests_folder: bool = False,
    ) -> int:
        """Run the campaign on each toolchain, and report. Returns the exit status.

        `settings` are the command's own options, as far as they decide which cases it runs.
        """
        out, key = self.flags["out"], self._key(settings)
        with claim(out, key) as folder:
            if folder != out:
                terminal.say(f"{out} is shared with another run; this one writes to {folder}")
            last = read_or_set_aside(folder / RESULT, read_result, terminal.say)
            recorder = Recorder(folder, key, self._legs(folder, key, seed), self.baseline)
            recorder.begin(last)
            suspects = earlier.in_baseline(self.baseline, self.shard)
            if retests_folder:
                suspects = earlier.in_folder(out, last) + suspects
            try:
                for leg in recorder.legs:
                    events = recorder.watch(leg, campaign(leg, suspects))
                    terminal.follow(events, self.baseline.accepted)
                result = recorder.finish(compare_versions(recorder.result(), recorder.legs))
            except DifftestError:
                if any(leg.findings for leg in recorder.legs):  # The disk may not have them.
                    reporting.show(recorder.result(), self.flags)
                raise
            reporting.show(result, self.flags)
            reporting.write_reports(result, self.flags)
            recorder.forget()
        return reporting.exit_status(result)

    def _legs(self, folder: Path, key: str, seed: int | None) -> list[Leg]:
        """Each with an empty tally, or with that of the checkpoint."""
        path = folder / CHECKPOINT
        checkpoint = read_or_set_aside(path, read_checkpoint, terminal.say)
        if checkpoint and checkpoint.key != key:
            terminal.say(
                f"the unfinished run in {folder} had other options or tools; starting anew"
            )
            checkpoint = None
        seed = checkpoint.seed if checkpoint else seed
        shard = f"{self.shard.number}/{self.shard.of}"
        legs = []
        versions = name_versions(self.setups)
        for setup, scope, version in zip(self.setups, self.scopes, versions, strict=True):
            run = Run(self.command, tools_of(setup), shard, seed, finished=False)
            directory = folder / f"llvm-{version}" if version and len(versions) > 1 else folder
            legs.append(Leg(Tally(setup), scope, run, version, directory))
        if checkpoint:
            for leg, saved in zip(legs, checkpoint.tallies, strict=False):
                leg.tally, leg.seconds = saved.restore(leg.tally.setup), saved.seconds
            done = some(sum(leg.tally.cases for leg in legs), "case")
            terminal.say(f"carrying on after {done}; to start anew, delete {path}")
        return legs

    def _key(self, settings: object) -> str:
        """The same for two runs only if one can finish what the other began."""
        facts: list[object] = [self.command, self.shard, settings]
        files = sorted(Path(difftest.__file__).parent.glob("*/**/*.py"))
        for setup, scope in zip(self.setups, self.scopes, strict=True):
            facts += [scope, setup.oracles, sorted(setup.requested), setup.toolchain.timeout]
            for tool in setup.toolchain.tools.values():
                facts += [tool.path, tool.version]
                files += map(Path, filter(None, (tool.path, getattr(tool, "library", None))))
        for file in files:  # Last night's build has the version of tonight's.
            with suppress(OSError):
                facts += [file.stat().st_size, file.stat().st_mtime_ns]
        return sha256(repr(facts).encode()).hexdigest()
