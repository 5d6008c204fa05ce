"""From a batch of intrinsics to a judgement on each call that was tried of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from difftest.model.faults import Kind, Stage
from difftest.model.probe import Call, Probe
from difftest.model.target import Target, rank
from difftest.oracles import Oracle
from difftest.oracles.identity import recognize
from difftest.oracles.judgement import Judgement, Result, unsupported
from difftest.probe import suspicions
from difftest.probe.columns import column_name, columns_of
from difftest.probe.compilations import Compiler, Trial
from difftest.probe.intrinsics import Catalog
from difftest.probe.plan import CallBatch
from difftest.probe.survey import Survey
from difftest.probe.table import CallTable, Cell
from difftest.probe.verdicts import PROLOGUE, Verdicts
from difftest.toolchain.discovery import Toolchain

ORACLES = {
    Oracle.VERDICT: (Kind.ACCEPTS_ILLEGAL, Kind.REJECTS_LEGAL),
    Oracle.TEXT: (Kind.WRONG_CODE,),
    Oracle.ASSEMBLE: (Kind.ACCEPTS_ILLEGAL, Kind.BAD_OUTPUT),
    Oracle.CONVERGENCE: (Kind.DIVERGENCE,),
}
"""What each may find. A crash or a hang is a finding whichever are chosen."""


@dataclass(frozen=True)
class ProbeJudge:
    toolchain: Toolchain
    catalog: Catalog
    oracles: Collection[Oracle]

    def judge(self, batch: CallBatch) -> tuple[dict[Probe, Judgement], CallTable]:
        compiler = Compiler(self.toolchain, self.catalog)
        survey = Survey(compiler, batch.columns, batch.strides)
        survey.run([self.catalog[name] for name in batch.names])
        wanted = {target for column in batch.columns for target in column.targets}
        trials = [trial for trial in compiler.trials.values() if trial.probe.target in wanted]
        verdicts = Verdicts(compiler).judge(trials)

        table, cells = CallTable(), {call: dict[str, list[Trial]]() for call in survey.rows}
        for trial in sorted(trials, key=lambda trial: rank(trial.probe.target)):
            call, target = trial.probe
            if call in cells:
                cells[call].setdefault(column_name(target), []).append(trial)
            elif not trial.is_unattempted:
                table.forms[str(trial.probe)] = trial.listing.summary if trial.code else None
        for call, row in cells.items():
            table.rows[str(call)] = {
                name: _cell(cell, verdicts, _kinds(self.oracles)) for name, cell in row.items()
            }
        by_name: dict[str, list[Trial]] = {name: [] for name in batch.names}
        for trial in compiler.trials.values():
            by_name[trial.probe.call.name].append(trial)
        for name, own in by_name.items():
            self._reflect(table, survey.bases[name][0], own, wanted)
        return {
            probe: kept(self.toolchain, self.oracles, probe, x) for probe, x in verdicts.items()
        }, table

    def _reflect(
        self, table: CallTable, base: Call, trials: Sequence[Trial], wanted: Collection[Target]
    ) -> None:
        declaration = self.catalog[base.name]
        if not any(trial.code for trial in trials):
            messages = Counter(x.compiled.message for x in trials if x.probe.call == base)
            reason = max(messages, key=messages.__getitem__) or "it does not have the intrinsic"
            table.uncalled[base.name] = f"llc compiles no call of it ({reason})"
        trials = [trial for trial in trials if trial.probe.target in wanted]
        found = suspicions.suspect(declaration, base, trials)
        table.suspicions += [(doubt, str(probe), detail) for doubt, probe, detail in found]
        for trial in [x for x in trials if x.probe.call == base and x.works and x.listing.main][:1]:
            table.fingerprints.append(
                (suspicions.fingerprint(declaration, trial), str(trial.probe))
            )

    def judge_one(self, probe: Probe) -> Judgement:
        """One probe alone, in the real programs."""
        declaration = self.catalog.get(probe.call.name)
        if not declaration or declaration.obstacle or not declaration.fits(probe.call):
            return unsupported(f"llc has no {probe.call}")
        real = Compiler(self.toolchain.as_programs(), self.catalog)
        [trial] = real.compile([probe])
        real.assemble([trial], thorough=True)
        if not trial.code and not trial.is_unattempted:
            real.trials = self._elsewhere(probe.call, trial) | real.trials
        return kept(
            self.toolchain, self.oracles, probe, Verdicts(real).judge([trial], thorough=True)[probe]
        )

    def _elsewhere(self, call: Call, refused: Trial) -> dict[Probe, Trial]:
        """What a refused call becomes on other targets: one trial for each instruction."""
        if refused.is_broken:
            return {}
        compiler = Compiler(self.toolchain, self.catalog)
        targets = [*filter(compiler.llc.supports, self.catalog[call.name].backend.targets)]
        probes = [Probe(call, x.targets[end]) for end in (0, -1) for x in columns_of(targets)]
        found: dict[str, Trial] = {}
        for trial in reversed(compiler.compile(probes)):
            if (main := trial.listing.main) and main.mnemonic not in found:
                compiler.assemble([trial])
                found |= {main.mnemonic: trial} if trial.works else {}
        return {trial.probe: trial for trial in found.values()}


def _kinds(oracles: Collection[Oracle]) -> set[Kind]:
    return {Kind.CRASH, Kind.TIMEOUT, *(kind for x in oracles for kind in ORACLES.get(x, ()))}


def kept(
    toolchain: Toolchain, oracles: Collection[Oracle], probe: Probe, judgement: Judgement
) -> Judgement:
    """Without the complaints that no chosen oracle makes, or that a dispute excuses."""
    if not judgement.complaint:
        return judgement
    chosen = [complaint for complaint in judgement.complaints if complaint.kind in _kinds(oracles)]
    records = {x: recognize(toolchain, probe, x) for x in chosen}
    disputes = {x: record.name for x, record in records.items() if record and record.is_dispute}
    dispute = next(iter(disputes.values()), None)
    if left := [complaint for complaint in chosen if complaint not in disputes]:
        return Judgement(Result.FAILED, left[0], dispute=dispute, others=(*left[1:],))
    if dispute:
        return Judgement(Result.DISPUTED, dispute=dispute)
    return unsupported("no chosen oracle applies")


def _cell(trials: Sequence[Trial], verdicts: Mapping[Probe, Judgement], kinds: set[Kind]) -> Cell:
    complaints = (
        x for trial in trials for x in verdicts[trial.probe].complaints if x.topic != PROLOGUE
    )
    fault = next((x.kind for x in complaints if x.kind in kinds and x.stage is not Stage.OPT), None)
    if compiled := next((trial for trial in trials if trial.code), None):
        return Cell(str(compiled.probe.target), compiled.listing.summary, fault)
    return Cell(None, fault=fault)
