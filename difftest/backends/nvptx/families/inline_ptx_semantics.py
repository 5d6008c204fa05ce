"""What the inline PTX of `inline_ptx.py` computes."""

import numpy as np

from difftest.backends.nvptx.families.inline_ptx import CONSTANT, GUARD, InlinePtx, Last
from difftest.backends.nvptx.interpreter.lanes import LANES, PtxMachine, uniform
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Semantics, Values, computes


@computes
def _reference(op: InlinePtx) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        values = {
            x.name: rng.integers(2**x.type.bits, size=WARP_SIZE, dtype=np.uint64)
            for x in op.signature().inputs
        }
        if op.guarded:
            values[GUARD.name] = uniform(1) if op.writes else values[GUARD.name] % np.uint64(2)
        return values

    def apply(values: Values, machine: PtxMachine) -> Values:
        read = [values[x.name] for x in op.read.registers]
        last = read[-1] if read and op.last is Last.REGISTER else uniform(CONSTANT)
        last = LANES if op.last is Last.LANE else last
        if op.guarded and op.writes and not values[GUARD.name].all():
            raise UndefinedError("a result of inline PTX is not written")
        change = np.where(values[GUARD.name], last, 0) if op.guarded else last
        written = {x.name: a ^ last for x, a in zip(op.written.registers, read, strict=False)}
        return written | {x.name: values[y.name] ^ change for x, y in op.signature().updates}

    return Semantics(draw, apply)
