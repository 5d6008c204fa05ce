"""Which cases a sweep holds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from difftest.engine.scope import Scope, judges_illegal_cases, usable_targets
from difftest.engine.setup import Setup
from difftest.model.case import Program
from difftest.model.kernel import KernelOp
from difftest.model.op import Family
from difftest.model.route import Language, Route
from difftest.model.sampling import Shard
from difftest.model.target import Backend, Part, Target, rank
from difftest.oracles import Oracle

Plan = dict[Target, list["Entry"]]
T = TypeVar("T")


class Entry(NamedTuple):
    program: Program
    route: Route
    thorough: bool = False


def ends(targets: Sequence[T]) -> list[T]:
    """The oldest and the newest: where what does not depend on the target is tried."""
    return list(dict.fromkeys([*targets[:1], *targets[-1:]]))


class Planner(Part, ABC):
    """Of one back end, in one language."""

    def __init__(
        self,
        setup: Setup,
        scope: Scope,
        targets: Sequence[Any],
        language: Language,
        exhaustive: bool,
    ) -> None:
        self.scope, self.targets, self.exhaustive = scope, targets, exhaustive
        self.route = Route(language)
        self.release = setup.release(language)
        self.with_illegal = judges_illegal_cases(setup, language)
        self.with_contexts = any(oracle.executes for oracle in setup.oracles)
        self.has_passes = bool(setup.toolchain.llc and setup.toolchain.llc.has_passes)

    @abstractmethod
    def entries(self, family: Family, shard: Shard) -> Iterator[tuple[Target, Entry]]: ...

    def kernels(self, family: Family, shard: Shard) -> Iterator[tuple[Target, Entry]]:
        """The entries of a family of one of MLIR's higher dialects."""
        if self.route.entry is not Language.MLIR or not self.with_contexts:
            return
        from difftest.generate.kernels import kernel_cases  # It is slow to import.

        cases = kernel_cases(
            family, self.scope, self.targets, self.release, exhaustive=self.exhaustive
        )
        for number, case in enumerate(cases):
            if shard.holds(case.op):
                yield case.target, Entry(case.program, case.route, number % 4 == 0)


def plan(setup: Setup, scope: Scope, *, exhaustive: bool = False, shard: Shard = Shard()) -> Plan:
    work: Plan = {}
    for language in scope.languages:
        usable = usable_targets(setup, scope.targets, language)
        planners = {
            backend: Planner.of(backend)(setup, scope, targets, language, exhaustive)
            for backend in scope.backends
            if (targets := [target for target in usable if Backend.of(target) is backend])
        }
        for family in (family for family in scope.families if family.backend in planners):
            own = planners[family.backend]
            entries = own.kernels if issubclass(family.cls, KernelOp) else own.entries
            for target, entry in entries(family, shard):
                if setup.oracles != [Oracle.CONVERGENCE] or entry.program.context.has_branches:
                    work.setdefault(target, []).append(entry)
    return dict(sorted(work.items(), key=lambda item: rank(item[0])))
