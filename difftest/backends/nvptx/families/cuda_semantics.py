"""A builtin for a type of C computes what the instruction does on a type of that sign and width."""

from dataclasses import replace

import numpy as np

from difftest.backends.nvptx.families.atom import ScopedAtom
from difftest.backends.nvptx.families.cuda import CudaAtom, SyncThreads
from difftest.backends.nvptx.families.ordering import BARRIER
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, uniform
from difftest.machine.semantics import Semantics, Values, computes, semantics
from difftest.model.op import Op
from difftest.numerics.integers import wrap


def _meaning(op: Op) -> Semantics:
    meaning = semantics(op)
    assert meaning is not None
    return meaning


@computes
def _atom(op: CudaAtom) -> Semantics:
    if op.op != "sub":
        type = f"b{op.scalar.bits}" if op.op == "cas" else op.ptx_type
        return _meaning(ScopedAtom(op=op.operation, type=type, scope=op.scope))
    addition = _meaning(replace(op, op="add"))

    def apply(values: Values, machine: PtxMachine) -> Values:
        return addition.apply(values | {"b": wrap(-values["b"], op.scalar.bits)}, machine)

    return replace(addition, apply=apply)


@computes
def _syncthreads(op: SyncThreads) -> Semantics:
    general, first = _meaning(op.general), {BARRIER.name: uniform(0)}

    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        return {
            name: x for name, x in general.draw(rng, machine, special).items() if name not in first
        }

    return replace(general, draw=draw, apply=lambda values, x: general.apply(values | first, x))
