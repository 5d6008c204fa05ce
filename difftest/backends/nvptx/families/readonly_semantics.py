"""ldu and ld.global.nc. The interpreter runs both as ld."""

import numpy as np

from difftest.backends.nvptx.families.readonly import ReadOnlyLoad
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, allocate_cells, uniform
from difftest.backends.nvptx.interpreter.wiring import agreed
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.semantics import Semantics, Values, computes
from difftest.model.operands import Space
from difftest.numerics.integers import from_bytes
from difftest.numerics.noise import noise


@computes
def _load(op: ReadOnlyLoad) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        cells = noise(rng, WARP_SIZE * op.size).reshape(WARP_SIZE, -1)
        p = allocate_cells(rng, machine.memory, Space.GLOBAL, cells)
        return {"p": uniform(int(p[0])) if op.form == "ldu" else p}

    def apply(values: Values, machine: PtxMachine) -> Values:
        p = values["p"]
        if op.form == "ldu":
            agreed(p, "the address")
        parts = np.split(machine.memory.load(Space.GLOBAL, p, op.size), op.length, axis=1)
        named = zip(op.signature().results, parts, strict=True)
        return {x.name: from_bytes(part) for x, part in named}

    return Semantics(draw, apply)
