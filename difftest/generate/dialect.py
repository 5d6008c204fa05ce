"""The ops of MLIR's dialects: each from its definition, and through the passes that trust it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from difftest.engine.events import Event, Found, Progressed
from difftest.engine.findings import Tally
from difftest.engine.run import CaseSource
from difftest.engine.scope import Scope, usable_targets
from difftest.engine.setup import Setup
from difftest.model.catalog import groups
from difftest.model.probe import AnyCase, Probe
from difftest.model.route import Language
from difftest.model.sampling import Shard
from difftest.model.target import Backend, Target
from difftest.model.words import some
from difftest.probe.dialect.examples import examples_among
from difftest.probe.dialect.judge import Dialect, DialectJudge
from difftest.probe.intrinsics import select
from difftest.probe.judge import ORACLES
from difftest.toolchain.workers import Workers

BATCH_SIZE = 64
NO_DEFINITIONS = (
    "the {} ops are not probed from their definitions, as there are no .td files and llvm-tblgen "
    "beside mlir-translate (Debian has them in libmlir-N-dev)"
)


@dataclass
class DialectProbing(CaseSource):
    command = "probe"
    names: Sequence[str]
    targets: Sequence[Target]
    dialect: Dialect = field(repr=False)

    @property
    def activity(self) -> str:
        return f"probing {some(len(self.names), f'{self.dialect.backend.dialect} op')}"

    def holds(self, case: AnyCase) -> bool:
        return isinstance(case, Probe) and case.call.name in self.names

    def explore(self, tally: Tally, jobs: int, start: float) -> Iterator[Event]:
        if self.dialect.lacks_definitions:
            tally.gaps[NO_DEFINITIONS.format(self.dialect.backend.dialect)] = 1
        judge = DialectJudge(self.setup.toolchain, self.dialect, self.targets, self.setup.oracles)
        batches = [self.names[i : i + BATCH_SIZE] for i in range(0, len(self.names), BATCH_SIZE)]
        with Workers(judge.judge, jobs if batches[1:] else 1) as workers:
            for _, judgements in workers.map(batches[tally.table.done :]):
                found = [x for probe in judgements for x in tally.add(probe, judgements[probe])]
                tally.table.done += 1
                yield from map(Found, found)
                yield Progressed(tally, tally.table.done / len(batches))

    def conclude(self, tally: Tally) -> None:
        super().conclude(tally)
        for finding in tally.findings.values():  # Nothing was tried of other ops.
            finding.limit = finding.seen or None


def named_ops(
    setup: Setup, globs: Sequence[str], targets: Sequence[Target], shard: Shard
) -> list[DialectProbing]:
    """The probes of the ops that match a glob."""
    setup = setup.for_languages(setup.languages([Language.MLIR]))
    usable = _by_backend(setup, targets)
    dialects = [Dialect.whole(setup.toolchain, backend) for backend in usable]
    names = {*select((name for x in dialects for name in x.names), globs, "MLIR op")}
    return [
        DialectProbing(setup, [*filter(shard.holds, own)], usable[dialect.backend], dialect)
        for dialect in dialects
        if (own := [name for name in dialect.names if name in names])
    ]


def _by_backend(setup: Setup, targets: Sequence[Target]) -> dict[Backend, list[Target]]:
    found: dict[Backend, list[Target]] = {}
    for target in usable_targets(setup, targets, Language.MLIR):
        found.setdefault(Backend.of(target), []).append(target)
    return found


def beside_sweep(setup: Setup, scope: Scope, shard: Shard) -> Iterator[DialectProbing]:
    """The effects of the ops that a sweep spells. With all of a back end, its other ops too."""
    if Language.MLIR not in scope.languages or {*ORACLES}.isdisjoint(setup.oracles):
        return
    release = setup.release(Language.MLIR)
    for backend, targets in _by_backend(setup, scope.targets).items():
        families = [x for x in groups()[backend.folder] if x in scope.families]
        if families == groups()[backend.folder] and not (scope.selection or scope.table):
            dialect = Dialect.whole(setup.toolchain, backend)
        else:
            ops = (op for x in families for op in scope.ops(x, Language.MLIR, release))
            dialect = Dialect(backend, examples_among(ops, release))
        if names := [*filter(shard.holds, dialect.names)]:
            yield DialectProbing(setup, names, targets, dialect)
