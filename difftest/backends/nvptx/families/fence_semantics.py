"""A fence changes no value. Only the text shows what it orders."""

from difftest.backends.nvptx.families.fence import Fence
from difftest.machine.semantics import Semantics, computes


@computes
def _fence(op: Fence) -> Semantics:
    return Semantics(lambda rng, machine, special: {}, lambda values, machine: {})
