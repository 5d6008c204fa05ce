"""AMDGPU's sweep: every builtin on every target, and its variants on the outermost ones."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import cycle, product

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.families.ordered import Ordered
from difftest.backends.amdgpu.orderings import orderings
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.generate.planner import Entry, Planner, ends
from difftest.model.availability import meets
from difftest.model.case import Program
from difftest.model.op import Family, Op
from difftest.model.route import Language, Via
from difftest.model.sampling import Shard
from difftest.model.subjects import builtin_flaws, is_expressible, is_released
from difftest.model.variants import central, mlir_programs, varied

Entries = Iterator[tuple[GfxTarget, Entry]]

_OFFSETS = (128, 128, -128, -128, 2**11, 2**12, 2**16, 2**16, 2**23, -(2**23) - 16)
"""Within the fields that instructions have for one, and just beyond each."""


class GfxPlanner(Planner):
    backend = AMDGPU
    targets: Sequence[GfxTarget]

    @cached_property
    def typical(self) -> Sequence[GfxTarget]:
        typical = [target for target in self.targets if target.arch.is_typical]
        return self.targets if self.exhaustive else typical or self.targets

    def entries(self, family: Family, shard: Shard) -> Entries:
        ops = self.scope.ops(family, self.route.entry, self.release)
        if not family.cls.is_modelled:
            entries = self._unmodelled(ops)
        elif issubclass(family.cls, Ordered) and self.route.entry is Language.LLVM:
            entries = orderings(ops, self.typical, exhaustive=self.exhaustive)
        else:
            entries = self._in_mlir(ops) if self.route.entry is Language.MLIR else self._all(ops)
        for target, entry in entries:
            is_legal = not (entry.program.violations or entry.program.op.violations(target))
            if (is_legal or self.with_illegal) and shard.holds(entry.program.op):
                yield target, entry

    def _all(self, ops: Sequence[Op]) -> Entries:
        legal = [op for op in ops if not op.violations()]
        language, llvm = self.route.entry, self.release
        simplest = {*central(legal, language, llvm)}
        chosen = legal if self.exhaustive else varied(legal, language, llvm)
        for op in [*chosen, *(op for op in ops if op.violations())]:
            plain, fitting = Entry(Program(op), self.route), self._fitting(op)
            if not (self.exhaustive or is_released(op, language, llvm)):
                # One case is enough to say that the compiler lacks it, or to find that it does not.
                yield from ((t, plain) for t in (fitting or self.targets)[-1:] if op in simplest)
            elif op in simplest:
                yield from self._central(op, fitting)
            else:
                yield from ((t, plain) for t in (fitting if self.exhaustive else ends(fitting)))
                if self.route.entry is Language.LLVM:
                    yield from ((t, entry) for t in fitting[-1:] for entry in self._variants(op))

    def _unmodelled(self, ops: Sequence[Op]) -> Entries:
        simplest = {*central(ops, self.route.entry, self.release)}
        for op in ops:
            targets = self.targets if op in simplest else self.typical
            yield from ((target, Entry(Program(op), self.route)) for target in targets)

    def _fitting(self, op: Op) -> list[GfxTarget]:
        return [target for target in self.typical if meets(target, op.needs())]

    def _central(self, op: Op, fitting: Sequence[GfxTarget]) -> Entries:
        """clang gates each processor on its own. The back end treats a generation alike."""
        program, route = Program(op), self.route
        everywhere = self.typical if route.entry is Language.LLVM else self.targets
        yield from ((target, Entry(program, route)) for target in everywhere)
        others = [Entry(program, route._replace(opt=0))]
        if route.entry is Language.AMDGCN:
            return
        if route.entry is Language.CLANG:
            others += [Entry(Program(op, flaw=x), route) for x in builtin_flaws(op, self.release)]
        # An op without an intrinsic reaches the other paths of llc only from clang.
        if route.entry is Language.LLVM or not is_expressible(op, Language.LLVM, self.release):
            for other in (route._replace(gisel=True), route._replace(object=True)):
                yield from ((target, Entry(program, other)) for target in fitting)
            # GlobalISel has gates of its own.
            unfit = [target for target in self.typical if target not in fitting]
            yield from ((t, Entry(program, route._replace(gisel=True))) for t in unfit[:1])
        if route.entry is Language.LLVM and self.with_contexts:
            yield from ((t, entry) for t in ends(fitting) for entry in self._in_contexts(op, t))
            yield from self._folded(op, ends(fitting))
            yield from self._displaced(op, ends(fitting))
        yield from ((target, entry) for target in fitting[-1:] for entry in others)

    def _variants(self, op: Op) -> Iterator[Entry]:
        """What an op gets from IR, if it differs from the simplest only in its immediates."""
        yield Entry(Program(op), self.route._replace(gisel=True))
        if self.with_contexts and not op.violations():
            from difftest.backends.amdgpu.contexts import literal_contexts, split_contexts

            yield from (Entry(Program(op, context=x), self.route) for x in literal_contexts(op))
            for context, gisel in product(split_contexts(op), (False, True)):
                yield Entry(Program(op, context=context), self.route._replace(gisel=gisel))

    def _in_contexts(self, op: Op, target: GfxTarget) -> Iterator[Entry]:
        from difftest.backends.amdgpu.contexts import fixed_contexts  # Only now is NumPy needed.

        # opt exposes some faults of llc, and hides others by making the IR canonical.
        routes = [
            self.route._replace(gisel=gisel, passes=passes)
            for gisel in (False, True)
            for passes in sorted({False, self.has_passes})
        ]
        for i, context in enumerate(fixed_contexts(op, target)):
            yield from (Entry(Program(op, seed=i, context=context), route) for route in routes)

    def _folded(self, op: Op, targets: Sequence[GfxTarget]) -> Entries:
        """opt and llc each have folds of their own. Targets and selectors take turns."""
        from difftest.backends.amdgpu.contexts import folding_contexts

        for i, (context, target) in enumerate(zip(folding_contexts(op), cycle(targets))):
            program = Program(op, seed=2 * i + 1, context=context)  # An odd one is special.
            yield target, Entry(program, self.route)
            if self.has_passes:
                yield target, Entry(program, self.route._replace(passes=True))
            if i % 3 == 0:
                yield target, Entry(program, self.route._replace(gisel=True))

    def _displaced(self, op: Op, targets: Sequence[GfxTarget]) -> Entries:
        """With a constant added to its addresses. The selectors take turns."""
        from difftest.backends.amdgpu.contexts import address_contexts

        for target, context in product(targets, address_contexts(op)):
            for offset, gisel in zip(_OFFSETS, cycle((False, True))):
                program = Program(op, offset, context=context)
                yield target, Entry(program, self.route._replace(gisel=gisel))

    def _in_mlir(self, ops: Sequence[Op]) -> Entries:
        """MLIR's output does not depend on the target, and llc's gates are swept from IR."""
        for program, via in mlir_programs(ops, self.release):
            if via is Via.TRANSLATE:
                entry = Entry(program, self.route)
                yield from ((target, entry) for target in self._fitting(program.op)[-1:])
