"""A fence changes no value. Only the text shows what it orders."""

from difftest.executor.reference import Semantics, semantics
from difftest.model.nvptx.fence import Fence


@semantics.register
def _fence(op: Fence) -> Semantics:
    return Semantics(lambda rng, memory, special: {}, lambda values, memory, arch: {})
