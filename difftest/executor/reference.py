"""The reference: what an op computes, worked out from its axes alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch

import numpy as np

from difftest.executor.layout import Ints, Words
from difftest.executor.memory import Memory
from difftest.executor.views import View
from difftest.model.op import Op
from difftest.model.target import Arch

Values = dict[str, Words]
"""Registers by their names in the op's signature, each as [lane]. An address is the one that the
instruction accesses, in the state space of its operand."""
Viewer = Callable[[Values, Memory, Arch], Iterable[View]]


@dataclass(frozen=True)
class Semantics:
    """`apply` knows nothing of `draw`, so ops can be fed constants or each other's results."""

    draw: Callable[[np.random.Generator, Memory, bool], Values]
    """`draw(rng, memory, special)` gives valid inputs, on which a wrong operand or modifier shows,
    and allocates what they point to. With `special` they include NaN, infinities, subnormals and
    the ends of ranges."""
    apply: Callable[[Values, Memory, Arch], Values]
    """`apply(values, memory, arch)` gives the results for any inputs, and updates the memory. It
    raises `UndefinedError` where the ISA leaves the behaviour undefined."""
    is_warp_wide: bool = False
    """Whether all lanes must run it together. If not, each performs it, in lane order."""
    is_asynchronous: bool = False
    """Whether a GPU completes it later, in the asynchronous proxy. Here it completes at once."""
    is_abstract: bool = False
    """Whether the bits that it leaves behind are unpublished, or indeterminate."""
    free: frozenset[str] = frozenset()
    """The inputs that may hold any bits without undefined behaviour."""
    picks_any_nan: bool = False
    """Whether a compiler that knows an input to be a NaN may choose the bits of the result."""
    edges: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For some inputs, the valid bits on which a compiler that folds the op is likeliest to err."""
    link: Callable[[Values, Op, Values, Memory], None] = lambda own, neighbour, theirs, memory: None
    """`link(own, neighbour, theirs, memory)` changes what was drawn for it and for the op next to
    it in a chain, so that the two work on the same memory."""
    view_inputs: Viewer = lambda values, memory, arch: ()
    """Its inputs as a reader wants them, from the registers and the memory before it runs."""
    view_results: Viewer = lambda values, memory, arch: ()
    """Its results likewise, from all of its registers and the memory afterwards."""
    apply_batch: Callable[[Mapping[str, Ints], Arch], Ints] | None = None
    """If it only maps matrices to a matrix: from a stack of each input's codes, the result's."""


@singledispatch
def semantics(op: Op) -> Semantics | None:
    """What a legal `op` computes, if the executor covers it."""
    return None
