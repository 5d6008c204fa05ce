"""NVPTX's sweep: each op on the targets at the edges of its availability."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from zlib import crc32

from difftest.campaign.planning.entries import Entry, Shard, ends
from difftest.campaign.scope import Scope, judges_illegal_cases
from difftest.campaign.setup import Setup
from difftest.model.annotated import Annotated
from difftest.model.availability import Need, edges, meets
from difftest.model.case import Language, Program, Route
from difftest.model.context import Context
from difftest.model.dialect import Via
from difftest.model.family import Family
from difftest.model.op import Op
from difftest.model.sampling import covering, sample
from difftest.model.subjects import expressible_ops, followers, is_released
from difftest.model.target import RANK, AnyTarget, Target
from difftest.model.variants import TWIN_OFFSET, mlir_programs

Needs = tuple[Need, ...]
_MANY_REGISTERS = 64
"""An op with more is slow to compile, so its smaller kin stand for it on most targets."""
_SHARES = 8
"""Orderings and scopes are many, so each is tried on one of this many parts of the targets."""


def _traits(op: Op) -> Iterable[Hashable]:
    return op.traits() if isinstance(op, Annotated) else (op,)


def _computes_on_floats(op: Op) -> bool:
    """llc chooses the instructions for ordinary IR, and they may differ just on special values."""
    return isinstance(op, Annotated) and any(r.type.float_bits for r in op.signature().inputs)


def _share(op: Op, targets: list[Target], thresholds: Needs) -> list[Target]:
    """For an op with an ordering: its part of the targets, and one on each side of a threshold."""
    if not (isinstance(op, Annotated) and op == op.control() and op.demand.has_ordering):
        return targets
    chosen = {*targets[crc32(str(op).encode()) % _SHARES :: _SHARES]}
    for threshold in thresholds:
        chosen.update([t for t in targets if t in threshold][:1])
        chosen.update([t for t in targets if t not in threshold][-1:])
    return [target for target in targets if target in chosen]


class NvptxPlanner:
    def __init__(
        self,
        setup: Setup,
        scope: Scope,
        targets: Sequence[AnyTarget],
        language: Language,
        exhaustive: bool,
    ) -> None:
        self.targets = [target for target in targets if isinstance(target, Target)]
        self.route = Route(language)
        self.release = setup.release(language)
        self.exhaustive = exhaustive
        self.with_illegal = judges_illegal_cases(setup, language)
        self.with_contexts = any(oracle.executes for oracle in setup.oracles)
        self.has_passes = bool(setup.toolchain.llc and setup.toolchain.llc.has_passes)
        self.followers = cache(partial(followers, scope.families, self.release))
        self.split = cache(self._split)

    def _split(self, needs: Needs, thresholds: Needs) -> tuple[list[Target], list[Target]]:
        """The targets to try that meet these needs, and those that do not."""
        chosen: Sequence[Target] = self.targets
        if not self.exhaustive:
            sets = [needs, *((*needs, threshold) for threshold in thresholds)]
            chosen = sorted({t for x in sets for t in edges(x, self.targets)}, key=RANK.__getitem__)
        return [t for t in chosen if meets(t, needs)], [t for t in chosen if not meets(t, needs)]

    def entries(self, family: Family, shard: Shard) -> Iterator[tuple[Target, Entry]]:
        if self.route.entry is Language.MLIR:
            entries = self._in_mlir(family)
            yield from ((t, entry) for t, entry in entries if shard.holds(entry.program.op))
            return
        released, absent = [], []
        for op in expressible_ops(family, self.route.entry, self.release):
            if op.violations():
                outer = ends(self.split(op.needs(), ())[0]) if self.with_illegal else []
                entry = Entry(Program(op), self.route, thorough=True)
                yield from ((target, entry) for target in outer if shard.holds(op))
            elif self.exhaustive or is_released(op, self.route.entry, self.release):
                released.append(op)
            else:
                absent.append(op)
        if not self.exhaustive:
            released = list(covering(released, _traits))
        central = {*(released if self.exhaustive else sample(released, Op.needs))}
        for op in filter(shard.holds, released):
            yield from self._well_formed(op, is_central=op in central)
        # One case each is enough to say that the compiler lacks them, or to find that it does not.
        for op in filter(shard.holds, sample(absent, Op.needs)):
            fitting, unfit = self.split(op.needs(), ())
            yield (fitting or unfit)[-1], Entry(Program(op), self.route, thorough=True)

    def _well_formed(self, op: Op, *, is_central: bool) -> Iterator[tuple[Target, Entry]]:
        thresholds = tuple(op.thresholds()) if isinstance(op, Annotated) else ()
        fitting, unfit = self.split(op.needs(), thresholds)
        plain = Entry(Program(op), self.route)
        outer = ends(fitting)
        yield from ((target, plain._replace(thorough=is_central)) for target in outer)
        if is_central and (self.exhaustive or len(op.signature().slots) <= _MANY_REGISTERS):
            if not self.exhaustive:
                fitting, unfit = (_share(op, x, thresholds) for x in (fitting, unfit))
            yield from ((target, plain) for target in fitting if target not in outer)
            yield from ((target, plain) for target in unfit if self.with_illegal)
            if op.signature().addresses:
                twin = Entry(Program(op, TWIN_OFFSET), self.route)
                yield from ((target, twin) for target in outer)
        if self.route.entry is Language.LLVM:
            routes = [self.route._replace(opt=0)]
            routes += [self.route._replace(short=True)] if op.signature().can_be_short else []
            yield from ((t, Entry(Program(op), route)) for t in outer[-1:] for route in routes)
            if self.with_contexts and _computes_on_floats(op):
                special = Entry(Program(op, seed=1), self.route)
                yield from ((target, special) for target in outer[-1:])
            if is_central and self.with_contexts:
                yield from ((t, entry) for t in outer[-1:] for entry in self._in_contexts(op, t))

    def _in_contexts(self, op: Op, target: Target) -> Iterator[Entry]:
        from difftest.executor.contexts import fixed_contexts  # Only now is NumPy needed.

        route = self.route._replace(passes=self.has_passes)
        contexts = list(fixed_contexts(op))
        if contexts and (steps := self.followers(op.pipeline_step, target)):
            pick = crc32(str(op).encode())
            then = tuple(ops[pick % len(ops)] for ops in steps[: 1 + pick % len(steps)])
            contexts = [c for c in contexts if not c.probed] + [Context(probed=True, then=then)]
        # An odd seed draws special values.
        return (Entry(Program(op, seed=i % 2, context=x), route) for i, x in enumerate(contexts, 1))

    def _in_mlir(self, family: Family) -> Iterator[tuple[Target, Entry]]:
        """MLIR's output does not depend on the target, and llc's gates are swept from IR."""
        ops = expressible_ops(family, Language.MLIR, self.release)
        for program, via in mlir_programs(ops, self.release):
            if program.violations and not self.with_illegal:
                continue
            fitting, unfit = self.split(program.op.needs(), ())
            targets = fitting if self.exhaustive and not program.violations else fitting[-1:]
            if via is Via.VERIFY:  # MLIR has no rule about PTX versions.
                by_arch = {target.arch: target for target in unfit + fitting}
                targets = list(by_arch.values()) if self.with_illegal else []
            entry = Entry(program, self.route._replace(via=via), thorough=True)
            yield from ((target, entry) for target in targets)
