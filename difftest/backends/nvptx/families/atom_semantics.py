"""An atom with a scope. One warp cannot tell one scope from another."""

import numpy as np

from difftest.backends.nvptx.families.atom import ScopedAtom
from difftest.backends.nvptx.interpreter import atomics
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, allocate_cells
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.semantics import Semantics, Values, computes
from difftest.model.operands import Space
from difftest.numerics.integers import to_bytes
from difftest.numerics.noise import numbers
from difftest.numerics.scalars import OPERATIONS, ScalarType


@computes
def _atom(op: ScopedAtom) -> Semantics:
    type, operation = ScalarType.parse(op.type), OPERATIONS.get(op.op, atomics.compare_and_swap)
    sources = [register.name for register in op.signature().inputs[1:]]

    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        old = numbers(rng, type, WARP_SIZE, special)
        values = {name: numbers(rng, type, WARP_SIZE, special) for name in sources}
        values["b"] = np.where(rng.integers(3, size=WARP_SIZE), values["b"], old)
        home = Space.SHARED if rng.integers(2) else Space.GLOBAL
        cells = to_bytes(old, type.bits // 8)
        return values | {"p": allocate_cells(rng, machine.memory, op.space, cells, home)}

    def apply(values: Values, machine: PtxMachine) -> Values:
        own = (values[name] for name in sources)
        return {"d": atomics.update(machine.memory, op.space, values["p"], type, operation, *own)}

    edges = {} if type.is_float else {"b": (0, 1, int(type.sign), int(type.mask))}
    return Semantics(draw, apply, free=frozenset(sources), edges=edges)
