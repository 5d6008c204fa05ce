"""NVPTX's sweep: each op on the targets at the edges of its availability."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any
from zlib import crc32

from difftest.backends.nvptx.availability import edges, frontier
from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.families.annotated import Annotated
from difftest.backends.nvptx.op import ptx_op
from difftest.backends.nvptx.targets import PtxTarget
from difftest.generate.planner import Entry, Planner, ends
from difftest.model.availability import Need, meets
from difftest.model.case import Program
from difftest.model.context import Context
from difftest.model.op import Family, Op
from difftest.model.route import Language, Via
from difftest.model.sampling import Shard, covering, sample
from difftest.model.subjects import (
    arguments,
    builtin,
    builtin_flaws,
    builtin_widenings,
    followers,
    immediates,
    is_released,
)
from difftest.model.target import rank
from difftest.model.variants import TWIN_OFFSET, central, mlir_programs

Needs = tuple[Need, ...]
_MANY_REGISTERS = 64
"""An op with more is slow to compile, so its smaller kin stand for it on most targets."""
_SHARES = 8
"""Where like ops are many, each is tried on one of this many parts of the targets."""
_CUDA_SHARES = 32


def _traits(op: Op) -> Iterable[Hashable]:
    return op.traits() if isinstance(op, Annotated) else (op,)


def _computes_on_floats(op: Op) -> bool:
    """llc chooses the instructions for ordinary IR, and they may differ just on special values."""
    return isinstance(op, Annotated) and any(r.type.float_bits for r in op.signature().inputs)


def _call_shape(llvm: int, op: Op) -> Iterable[Hashable]:
    """clang checks calls by their prototypes, so one can stand for all that are alike. But each
    constant is marked on its own.
    """
    called = builtin(op, llvm)
    passed = arguments(op, called)
    return [called.name if immediates(op, called) else len(passed)]


def _share(op: Op, targets: list[PtxTarget], thresholds: Needs) -> list[PtxTarget]:
    """For one of many like ops: its part of the targets, and those next to a gate or threshold."""
    has_ordering = isinstance(op, Annotated) and op == op.control() and op.demand.has_ordering
    if not (has_ordering or ptx_op(op).shares_targets):
        return targets
    chosen = {*targets[crc32(str(op).encode()) % _SHARES :: _SHARES]}
    if not has_ordering:
        chosen.update({tuple(x.rule for x in op.violations(t)): t for t in targets}.values())
    for threshold in thresholds:
        chosen.update([t for t in targets if t in threshold][:1])
        chosen.update([t for t in targets if t not in threshold][-1:])
    return [target for target in targets if target in chosen]


class PtxPlanner(Planner):
    backend = NVPTX
    targets: Sequence[PtxTarget]

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.followers = cache(partial(followers, self.scope.families, self.release))
        self.split, self.frontier = cache(self._split), cache(frontier)
        if self.route.entry is Language.CLANG:
            self.targets = [x for x in self.targets if NVPTX.is_known_to_clang(x, self.release)]

    def _split(self, needs: Needs, thresholds: Needs) -> tuple[list[PtxTarget], list[PtxTarget]]:
        """The targets to try that meet these needs, and those that do not."""
        chosen: Sequence[PtxTarget] = self.targets
        if not self.exhaustive:
            sets = [needs, *((*needs, threshold) for threshold in thresholds)]
            chosen = sorted({t for x in sets for t in edges(x, self.targets)}, key=rank)
        return [t for t in chosen if meets(t, needs)], [t for t in chosen if not meets(t, needs)]

    def entries(self, family: Family, shard: Shard) -> Iterator[tuple[PtxTarget, Entry]]:
        if self.route.entry is Language.MLIR:
            entries = self._in_mlir(family)
            yield from ((t, entry) for t, entry in entries if shard.holds(entry.program.op))
            return
        if self.route.entry is Language.CLANG:
            entries = self._in_cuda(family)
            yield from ((t, entry) for t, entry in entries if shard.holds(entry.program.op))
            return
        released, absent = [], []
        for op in self.scope.ops(family, self.route.entry, self.release):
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
        chosen = {*(released if self.exhaustive else sample(released, Op.needs))}
        for op in filter(shard.holds, released):
            yield from self._well_formed(op, is_central=op in chosen)
        # One case each is enough to say that the compiler lacks them, or to find that it does not.
        for op in filter(shard.holds, sample(absent, Op.needs)):
            fitting, unfit = self.split(op.needs(), ())
            yield (fitting or unfit)[-1], Entry(Program(op), self.route, thorough=True)

    def _well_formed(self, op: Op, *, is_central: bool) -> Iterator[tuple[PtxTarget, Entry]]:
        thresholds = tuple(op.thresholds())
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

    def _in_contexts(self, op: Op, target: PtxTarget) -> Iterator[Entry]:
        from difftest.backends.nvptx.contexts import fixed_contexts  # Only now is NumPy needed.

        route = self.route._replace(passes=self.has_passes)
        contexts = list(fixed_contexts(op))
        if contexts and (steps := self.followers(op.pipeline_step, target)):
            pick = crc32(str(op).encode())
            then = tuple(ops[pick % len(ops)] for ops in steps[: 1 + pick % len(steps)])
            contexts = [c for c in contexts if not c.probed] + [Context(probed=True, then=then)]
        # An odd seed draws special values.
        return (Entry(Program(op, seed=i % 2, context=x), route) for i, x in enumerate(contexts, 1))

    def _in_cuda(self, family: Family) -> Iterator[tuple[PtxTarget, Entry]]:
        """clang has a gate for each builtin, whatever its immediates."""
        llvm, route = self.release, self.route
        ops = self.scope.ops(family, Language.CLANG, llvm)
        if not (self.scope.table or (self.scope.selection and self.scope.selection.builtins)):
            ops = [op for op in ops if is_released(op, Language.CLANG, llvm)]
        simplest = {*central((op for op in ops if not op.violations()), Language.CLANG, llvm)}
        flawed = {*covering(filter(simplest.__contains__, ops), partial(_call_shape, llvm))}
        for op in ops:
            fitting, unfit = self.split(op.needs(), ())
            plain, home = Entry(Program(op), route), fitting[:1]
            if op.violations():
                yield from ((target, plain) for target in home if self.with_illegal)
                continue
            yield from ((target, plain._replace(thorough=True)) for target in home)
            if op not in simplest and not self.exhaustive:
                continue
            if not op.is_modelled:  # Its gate is unknown.
                yield from ((target, plain) for target in fitting[1:])
                continue
            others = [*fitting[1:], *unfit * self.with_illegal]
            yield from ((target, plain) for target in self._at_gate(op, others))
            entries = [Entry(Program(op, seed=1), route._replace(opt=0))]
            if self.exhaustive or op in flawed:
                flaws = builtin_widenings(op, llvm) + builtin_flaws(op, llvm) * self.with_illegal
                entries += [Entry(Program(op, flaw=flaw), route) for flaw in flaws]
            yield from ((target, entry) for target in home for entry in entries)

    def _at_gate(self, op: Op, targets: list[PtxTarget]) -> list[PtxTarget]:
        """The newest, those next to the other verdict, and its part of the rest."""
        if self.exhaustive:
            return targets
        newest = [x for x in targets if meets(x, op.needs())][-1:]
        chosen = {*newest, *targets[crc32(str(op).encode()) % _CUDA_SHARES :: _CUDA_SHARES]}
        return [x for x in targets if x in chosen or x in self.frontier(op.needs())]

    def _in_mlir(self, family: Family) -> Iterator[tuple[PtxTarget, Entry]]:
        """MLIR's output does not depend on the target, and llc's gates are swept from IR."""
        ops = self.scope.ops(family, Language.MLIR, self.release)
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
