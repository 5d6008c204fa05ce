"""The reference: what an op computes, worked out from its axes alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache, singledispatch
from pkgutil import iter_modules
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from difftest.machine.memory import Memory
from difftest.machine.views import View
from difftest.model.catalog import SEMANTICS
from difftest.model.op import Op
from difftest.model.target import Backend
from difftest.numerics.formats import Floats
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Ints

Hardware = TypeVar("Hardware")
Values = dict[str, NDArray[Any]]
"""Registers by their names in the op's signature, with the lane as the first index. An address is
the one that the instruction accesses, in the state space of its operand."""


@dataclass(frozen=True)
class Machine(Generic[Hardware]):
    """All that an op can see besides its operands."""

    hardware: Hardware
    """As much of the target as results depend on."""
    memory: Memory
    running: Flags | None = None
    """The lanes that run the op, unless all do. The registers of the others hold anything."""
    may_flush: bool = False
    """Whether the function that the op is in lets subnormals of some type be taken for zero."""
    warp: int = 0
    """The number of the warp in its block."""
    clamps_overflow: bool = False
    """Whether the code has set a mode in which conversions saturate."""

    def active(self, lanes: int) -> Flags:
        return np.ones(lanes, bool) if self.running is None else self.running

    def copy(self) -> "Machine[Hardware]":
        return replace(self, memory=self.memory.copy())


Viewer = Callable[[Values, Machine[Any]], Iterable[View]]
Tolerances = Mapping[str, Floats]
"""For results by name, as [lane] or [lane, element]: how far each number may be from the one that
`apply` gives. Zero fixes its bits. Infinity allows any bits, and suits an integer as well."""
Unknown = Mapping[str, Flags]
"""For each input by name, the lanes in which nothing is known of it. All inactive lanes are."""


@dataclass(frozen=True)
class Semantics:
    """`apply` knows nothing of `draw`, so ops can be fed constants or each other's results."""

    draw: Callable[[np.random.Generator, Machine[Any], bool], Values]
    """`draw(rng, machine, special)` gives valid inputs, on which a wrong operand or modifier shows,
    and allocates what they point to. With `special` they include NaN, infinities, subnormals and
    the ends of ranges."""
    apply: Callable[[Values, Machine[Any]], Values]
    """`apply(values, machine)` gives the results for any inputs, and updates the memory. It
    raises `UndefinedError` where the ISA leaves the behaviour undefined."""
    _: KW_ONLY
    is_warp_wide: bool = False
    """Whether all lanes must run it together. If not, each performs it, in lane order."""
    issuers: int | None = None
    """If a thread issues it for its whole block: how many lanes run it in a case of its own."""
    can_repeat: bool = True
    """Whether it may run twice on the same inputs."""
    is_lanewise: bool = False
    """Whether a lane's results follow from its own registers alone. `apply` and `tolerances` must
    then take any number of lanes and any bits, and never raise."""
    is_per_thread: bool = False
    """Whether each thread performs it on its own. `apply` must then take any number of lanes."""
    open_lanes: Callable[[Values, Machine[Any], Unknown], Flags] | None = None
    """For an op that works across lanes, under any mask and without memory: `open_lanes(values,
    machine, unknown)` gives the lanes whose results may be anything, because the ISA says so or
    because they come from an unknown input. `apply` must then take any bits in those."""
    uniform: frozenset[str] = frozenset()
    """Those of such an op's inputs on which the active lanes must agree, or no result is known."""
    free: frozenset[str] = frozenset()
    """The inputs that may hold any bits without undefined behaviour."""
    picks_any_nan: bool = False
    """Whether a compiler that knows an input to be a NaN may choose the bits of the result."""
    edges: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For some inputs, the valid bits on which a compiler that folds the op is likeliest to err."""
    constants: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For some inputs, bits to try as the only constant: those on which a compiler may simplify
    the op, or which the instruction reads in another way than from a vector register."""
    is_ambiguous: Callable[[Values], bool] = lambda values: False
    """Whether these inputs spell another op if the compiler knows them. It is sure to only if
    those in `constants` are literals."""
    undefined: int = 0
    """The bits of each word of a result that may come out either way."""
    has_open_nans: bool = False
    """Whether any NaN will do for a result that is one. In a function of IR, that is always so."""
    tolerances: Callable[[Values, Values, Machine[Any]], Tolerances] = lambda *_: {}
    """`tolerances(values, results, machine)`, if they are approximate or at times open."""
    link: Callable[[Values, Op, Values, Memory], None] = lambda own, neighbour, theirs, memory: None
    """`link(own, neighbour, theirs, memory)` changes what was drawn for it and for the op next to
    it in a chain, so that the two work on the same memory."""
    view_inputs: Viewer = lambda values, machine: ()
    """Its inputs as a reader wants them, from the registers and the memory before it runs."""
    view_results: Viewer = lambda values, machine: ()
    """Its results likewise, from all of its registers and the memory afterwards."""
    apply_batch: Callable[[Mapping[str, Ints], Any], Ints] | None = None
    """If it only maps matrices to a matrix: from a stack of each input's codes, the result's."""

    def open_in(self, values: Values, machine: Machine[Any], unknown: Unknown, lanes: int) -> Flags:
        """The lanes of one warp whose results may be anything. `unknown` may leave inputs out."""
        if self.open_lanes is None:
            return np.zeros(lanes, bool)
        active = machine.active(lanes)
        unknown = {name: ~active | unknown.get(name, False) for name in values}
        for name in self.uniform:
            held = values[name][active]
            if unknown[name][active].any() or (held != held[0]).any():
                return np.ones(lanes, bool)
        return self.open_lanes(values, machine, unknown)


@singledispatch
def _semantics(op: Op) -> Semantics | None:
    return None


computes = _semantics.register
"""Marks the function that gives the `Semantics` of the ops of its argument's type."""


def semantics(op: Op) -> Semantics | None:
    """What a legal `op` computes, if the executor covers it."""
    load_semantics(op.backend)
    return _semantics(op)


@cache
def load_semantics(backend: Backend) -> None:
    """A file of semantics or of instructions adds its own just by being there."""
    for folder, ending in (("families", SEMANTICS), ("interpreter", "")):
        for file in iter_modules(backend.load(folder).__path__):
            if file.name.endswith(ending):
                backend.load(f"{folder}.{file.name}")
