"""isspacep, mapa and getctarank.

How an address names a CTA is unpublished. Here the top three bits of an address in shared::cluster
are the rank, and the CTA that runs has the rank 0.
"""

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.spaces import RANK, GetRank, InCluster, IsSpace, MapAddress
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.interpreter.scalar import elementwise
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands, space_of
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.memory import WINDOW_BYTES, WINDOWS, window
from difftest.machine.semantics import Semantics, Tolerances, Values, computes
from difftest.model.operands import Space
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Words
from difftest.numerics.noise import noise
from difftest.numerics.scalars import ScalarType

_RANKS = 8
_CTA_BYTES = WINDOW_BYTES // _RANKS


def _is_in(space: Space, addresses: Words) -> Flags:
    """The window of the parameters lies within that of global memory."""
    size = {Space.GLOBAL: WINDOWS[Space.PARAM] + WINDOW_BYTES, Space.SHARED: _CTA_BYTES}
    is_in: Flags = addresses - np.uint64(window(space)) < size.get(space, WINDOW_BYTES)
    return is_in


def _rank(addresses: Words) -> Words:
    return np.asarray(addresses // _CTA_BYTES % _RANKS)


def _moved(addresses: Words, ranks: Words) -> Words:
    return np.asarray(addresses + (ranks % _RANKS - _rank(addresses)) * np.uint64(_CTA_BYTES))


def _draw_addresses(
    rng: np.random.Generator, machine: PtxMachine, space: Space, home: Space
) -> Words:
    start = machine.memory.allocate(space, noise(rng, WARP_SIZE), home=home)
    return np.uint64(start) + rng.permutation(WARP_SIZE).astype(np.uint64)


def _draw_ranks(rng: np.random.Generator) -> Words:
    return rng.integers(_RANKS, size=WARP_SIZE, dtype=np.uint64)


@computes
def _is_space(op: IsSpace) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        """A pointer that is cast from a state space needs all lanes to be in that one."""
        homes = (x for x in WINDOWS if x is not Space.TENSOR)
        kinds = {x: _draw_addresses(rng, machine, Space.GENERIC, x) for x in homes}
        if special:
            return {"a": kinds[Space.SHARED if rng.integers(2) else Space.GLOBAL]}
        remote = _moved(kinds[Space.SHARED], _draw_ranks(rng))
        return {"a": np.choose(np.arange(WARP_SIZE) % (len(kinds) + 1), [*kinds.values(), remote])}

    def apply(values: Values, machine: PtxMachine) -> Values:
        return {"d": _is_in(op.space, values["a"]).astype(np.uint64)}

    def tolerances(values: Values, results: Values, machine: PtxMachine) -> Tolerances:
        """The ISA does not say which window null lies in, and no memory is near it here."""
        return {"d": np.where(values["a"] + WINDOW_BYTES < 2 * WINDOW_BYTES, np.inf, 0)}

    return Semantics(draw, apply, is_lanewise=True, tolerances=tolerances)


@computes
def _in_cluster(op: InCluster) -> Semantics:
    space, is_generic = op.address.type.space, op.space is Space.GENERIC
    assert space is not None

    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        own = _draw_addresses(rng, machine, space, Space.SHARED)
        if isinstance(op, GetRank):
            return {"a": own if special else _moved(own, _draw_ranks(rng))}
        return {"a": own, RANK.name: _draw_ranks(rng)}

    def apply(values: Values, machine: PtxMachine) -> Values:
        a = values["a"]
        return {"d": _moved(a, values[RANK.name]) if isinstance(op, MapAddress) else _rank(a)}

    def tolerances(values: Values, results: Values, machine: PtxMachine) -> Tolerances:
        a = values["a"]
        is_shared = _is_in(Space.CLUSTER, a) if is_generic else a < WINDOW_BYTES
        return {"d": np.where(is_shared & (values.get(RANK.name, 0) < _RANKS), 0, np.inf)}

    edges = {RANK.name: (0, 1, _RANKS - 1)} if isinstance(op, MapAddress) else {}
    return Semantics(draw, apply, is_lanewise=True, edges=edges, tolerances=tolerances)


@instruction("isspacep", "global|shared|shared::cluster|local|const|param(::entry)?")
def isspacep(warp: Warp, statement: Statement) -> None:
    destination, source = operands(statement, 2)
    warp.write(destination, _is_in(space_of(statement), warp.read(source)).astype(np.uint64), 1)


@elementwise("mapa", r"(shared::cluster\.u32|(shared::cluster\.)?u64)")
def mapa(type: ScalarType, a: Words, b: Words) -> Words:
    return _moved(a, b)


@instruction("getctarank", r"(shared::cluster\.u32|(shared::cluster\.)?u64)")
def getctarank(warp: Warp, statement: Statement) -> None:
    destination, source = operands(statement, 2)
    warp.write(destination, _rank(warp.read(source)), 32)
