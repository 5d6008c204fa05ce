"""Which kernels of MLIR's higher dialects `check` tries."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from random import Random

from difftest.engine.scope import Scope
from difftest.generate.routes import landmarks
from difftest.model.case import Case, Program
from difftest.model.kernel import KernelOp
from difftest.model.op import Family
from difftest.model.route import Language, Route
from difftest.model.sampling import covering
from difftest.model.target import Backend, Target

Form = tuple[KernelOp, Target]

_PER_OP, _POOL = 16, 300
_ROUTES = (*[Route(Language.MLIR)] * 3, Route(Language.MLIR, passes=True))


def kernel_cases(
    family: Family, scope: Scope, targets: Sequence[Target], llvm: int, *, exhaustive: bool
) -> Iterator[Case]:
    """For each MLIR op: its simplest form, then each value of each axis and each target.

    An exhaustive sweep has each pair of those, and any other a few.
    """
    targets = [x for x in targets if Backend.of(x) is family.backend]
    usual, random = landmarks(targets), Random(family.name)
    by_name: dict[str, list[Form]] = {}
    homes: dict[object, list[Target]] = {}
    for op in family.ops:
        assert isinstance(op, KernelOp)
        if scope.selects(op, Language.MLIR, llvm):
            needs = op.needs()
            if needs not in homes:
                homes[needs] = _having(op, usual) or _having(op, targets)[-1:]
            for target in homes[needs]:
                by_name.setdefault(op.name, []).append((op, target))

    for forms in by_name.values():
        # One form stands for an op that the release lacks.
        offered = [(op, target) for op, target in forms if op.since(target) <= llvm] or forms[:1]
        order = [offered[0], *random.sample(offered, len(offered))]
        chosen = covering(order, _pairs) if exhaustive else _spread(order)
        for number, (op, target) in enumerate(chosen):
            yield Case(Program(op), target, _ROUTES[number % len(_ROUTES)])


def _traits(form: Form) -> list[object]:
    return [*vars(form[0]).items(), form[1]]


def _pairs(form: Form) -> set[object]:
    return {*combinations(_traits(form), 2)}


def _spread(forms: Sequence[Form]) -> list[Form]:
    """Each trait, and then the forms that add the most pairs."""
    chosen = [*covering(forms, _traits)]
    seen = {pair for form in chosen for pair in _pairs(form)}
    pool = {form: _pairs(form) for form in forms[:_POOL]}
    while len(chosen) < _PER_OP:
        best = max(pool, key=lambda form: len(pool[form] - seen))
        if pool[best] <= seen:
            break
        chosen.append(best)
        seen |= pool[best]
    return chosen


def _having(op: KernelOp, targets: Sequence[Target]) -> list[Target]:
    return [target for target in targets if not op.violations(target)]
