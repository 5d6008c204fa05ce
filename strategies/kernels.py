"""Cases that are whole kernels in MLIR. Only `fuzz` draws them."""

from collections.abc import Callable, Sequence
from functools import cache

from hypothesis import strategies as st

from difftest.errors import DifftestError
from difftest.model.availability import Need, meets
from difftest.model.case import SEEDS, Case, Program
from difftest.model.kernel import KernelOp
from difftest.model.op import Family, Op
from difftest.model.route import Language, Route
from difftest.model.target import Target
from difftest.strategies.building import TargetChooser, op_among, pick

_ROUTES = [
    *(Route(Language.MLIR, opt) for opt in (2, 0, 3)),
    *(Route(Language.MLIR, opt, passes=True) for opt in (2, 3)),
]


def build_kernels(
    family: Family,
    targets: Sequence[Target],
    llvm: int,
    admit: Callable[[Op], bool],
    choose_target: TargetChooser,
) -> st.SearchStrategy[Case]:
    """Legal ones that release `llvm` has."""

    @cache
    def meeting(needs: tuple[Need, ...]) -> list[Target]:
        return [x for x in targets if x in family.backend.targets and meets(x, needs)]

    @cache
    def homes(op: Op) -> list[Target]:
        assert isinstance(op, KernelOp)
        return [x for x in meeting(op.needs()) if op.since(x) <= llvm]

    if not (ops := [op for op in family.ops if admit(op) and homes(op)]):
        raise DifftestError(f"MLIR {llvm} has no {family.name} op for these targets; widen them")
    choices = op_among(ops)

    @st.composite
    def case(draw: st.DrawFn) -> Case:
        seed, route = draw(st.integers(SEEDS[0], SEEDS[-1])), draw(pick(_ROUTES))
        op = draw(choices)
        return Case(Program(op, seed=seed), draw(choose_target(homes(op))), route)

    return case()
