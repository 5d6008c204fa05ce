"""From a parcel of intrinsics to plain facts about them. This is what a worker runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from difftest.campaign.judgement import Result
from difftest.campaign.setup import Setup
from difftest.model.faults import Kind, Stage
from difftest.model.target import RANK, AnyTarget
from difftest.oracles import Oracle
from difftest.probe import suspicions
from difftest.probe.bench import Bench, Trial
from difftest.probe.call import Call, Probe
from difftest.probe.columns import column_name, columns_of
from difftest.probe.intrinsics import Catalog
from difftest.probe.plan import Parcel
from difftest.probe.survey import Survey
from difftest.probe.suspicions import Suspicion
from difftest.probe.verdicts import Complaint, Judge, Verdict

ORACLES = {
    Oracle.VERDICT: (Kind.ACCEPTS_ILLEGAL, Kind.REJECTS_LEGAL),
    Oracle.TEXT: (Kind.WRONG_CODE,),
    Oracle.ASSEMBLE: (Kind.ACCEPTS_ILLEGAL, Kind.BAD_OUTPUT),
    Oracle.CONVERGENCE: (Kind.DIVERGENCE,),
}
"""What each may find. A crash or a hang is a finding whichever are chosen."""


class Cell(NamedTuple):
    """A call in one column."""

    first: AnyTarget | None
    """The oldest target that llc compiles it for."""
    instruction: str = ""
    fault: Kind | None = None


@dataclass
class Facts:
    """They add up, parcel by parcel."""

    rows: dict[Call, dict[str, Cell]] = field(default_factory=dict)
    forms: dict[Probe, str | None] = field(default_factory=dict)
    """The instruction of each variant that has no row, or None if llc refuses it."""
    counts: Counter[tuple[str, AnyTarget, Result]] = field(default_factory=Counter)
    """By intrinsic."""
    gaps: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    complaints: list[Complaint] = field(default_factory=list)
    suspicions: list[Suspicion] = field(default_factory=list)
    fingerprints: list[tuple[str, Probe]] = field(default_factory=list)
    uncalled: dict[str, str] = field(default_factory=dict)
    """Why no call of an intrinsic compiled for any target."""

    def add(self, other: Facts) -> None:
        self.rows |= other.rows
        self.forms |= other.forms
        self.counts += other.counts
        self.gaps += other.gaps
        self.errors += other.errors
        self.complaints += other.complaints
        self.suspicions += other.suspicions
        self.fingerprints += other.fingerprints
        self.uncalled |= other.uncalled

    def count(self, probe: Probe, verdict: Verdict) -> None:
        self.counts[probe.call.name, probe.target, verdict.result] += 1
        self.gaps.update(filter(None, [verdict.gap]))
        self.errors.update(filter(None, [verdict.error]))
        self.complaints += verdict.complaints


@dataclass(frozen=True)
class Examiner:
    setup: Setup
    catalog: Catalog

    @property
    def oracles(self) -> list[Oracle]:
        return [oracle for oracle in self.setup.oracles if oracle in ORACLES]

    def examine(self, parcel: Parcel) -> Facts:
        bench = Bench(self.setup.toolchain, self.catalog)
        survey = Survey(bench, parcel.columns, parcel.strides)
        survey.run([self.catalog[name] for name in parcel.names])
        wanted = {target for column in parcel.columns for target in column.targets}
        trials = [trial for trial in bench.trials.values() if trial.probe.target in wanted]
        verdicts = {probe: self._kept(x) for probe, x in Judge(bench).judge(trials).items()}

        facts, cells = Facts(), {call: dict[str, list[Trial]]() for call in survey.rows}
        for trial in sorted(trials, key=lambda trial: RANK[trial.probe.target]):
            call, target = trial.probe
            facts.count(trial.probe, verdicts[trial.probe])
            if call in cells:
                cells[call].setdefault(column_name(target), []).append(trial)
            elif not trial.is_unattempted:
                facts.forms[trial.probe] = trial.listing.summary if trial.code else None
        for call, row in cells.items():
            facts.rows[call] = {name: _cell(cell, verdicts) for name, cell in row.items()}
        by_name: dict[str, list[Trial]] = {name: [] for name in parcel.names}
        for trial in bench.trials.values():
            by_name[trial.probe.call.name].append(trial)
        for name, own in by_name.items():
            self._reflect(facts, survey.bases[name][0], own, wanted)
        return facts

    def _reflect(
        self, facts: Facts, base: Call, trials: Sequence[Trial], wanted: Collection[AnyTarget]
    ) -> None:
        declaration = self.catalog[base.name]
        if not any(trial.code for trial in trials):
            messages = Counter(x.compiled.message for x in trials if x.probe.call == base)
            reason = max(messages, key=messages.__getitem__) or "it does not have the intrinsic"
            facts.uncalled[base.name] = f"llc compiles no call of it ({reason})"
        trials = [trial for trial in trials if trial.probe.target in wanted]
        facts.suspicions += suspicions.suspect(declaration, base, trials)
        for trial in [x for x in trials if x.probe.call == base and x.works and x.listing.main][:1]:
            facts.fingerprints.append((suspicions.fingerprint(declaration, trial), trial.probe))

    def retry(self, probe: Probe) -> Verdict:
        """One probe alone, in the real programs."""
        declaration = self.catalog.get(probe.call.name)
        if not declaration or declaration.obstacle or not probe.call.fits(declaration):
            return Verdict(Result.UNSUPPORTED, gap=f"llc has no {probe.call}")
        real = Bench(self.setup.toolchain.as_programs(), self.catalog)
        [trial] = real.compile([probe])
        real.assemble([trial], thorough=True)
        if not trial.code and not trial.is_unattempted:
            real.trials = self._elsewhere(probe.call, trial) | real.trials
        return self._kept(Judge(real).judge([trial], thorough=True)[probe])

    def _elsewhere(self, call: Call, refused: Trial) -> dict[Probe, Trial]:
        """What a refused call becomes on other targets: one trial for each instruction."""
        if refused.is_broken:
            return {}
        bench = Bench(self.setup.toolchain, self.catalog)
        targets = [*filter(bench.llc.supports, self.catalog[call.name].backend.targets)]
        probes = [Probe(call, x.targets[end]) for end in (0, -1) for x in columns_of(targets)]
        found: dict[str, Trial] = {}
        for trial in reversed(bench.compile(probes)):
            if (main := trial.listing.main) and main.mnemonic not in found:
                bench.assemble([trial])
                found |= {main.mnemonic: trial} if trial.works else {}
        return {trial.probe: trial for trial in found.values()}

    def _kept(self, verdict: Verdict) -> Verdict:
        kinds = {Kind.CRASH, Kind.TIMEOUT, *(kind for x in self.oracles for kind in ORACLES[x])}
        kept = tuple(complaint for complaint in verdict.complaints if complaint.kind in kinds)
        if verdict.complaints and not kept:
            return Verdict(Result.UNSUPPORTED, gap="no chosen oracle applies")
        return verdict._replace(complaints=kept)

    def with_all_oracles(self) -> Examiner:
        return replace(self, setup=replace(self.setup, requested=frozenset()))


def _cell(trials: Sequence[Trial], verdicts: Mapping[Probe, Verdict]) -> Cell:
    complaints = (x for trial in trials for x in verdicts[trial.probe].complaints)
    fault = next((x.kind for x in complaints if x.stage is not Stage.OPT), None)
    compiled = next((trial for trial in trials if trial.code), None)
    if not compiled:
        return Cell(None, fault=fault)
    return Cell(compiled.probe.target, compiled.listing.summary, fault)
