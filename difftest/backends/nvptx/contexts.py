"""The contexts that an op can have without undefined behaviour."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from zlib import crc32

import numpy as np

from difftest.machine.executor import Choices
from difftest.machine.memory import Memory
from difftest.machine.semantics import Machine, Semantics, semantics
from difftest.model.context import Context, Flow, Origin, Source, Use, constant, named_inputs
from difftest.model.op import Op
from difftest.model.operands import Register, Signature, Space


@lru_cache(maxsize=4096)
def choices(op: Op) -> Choices:
    if (meaning := semantics(op)) is None:
        return Choices({}, [])
    homes = frozenset((name, home) for name, found in _homes(op, meaning).items() for home in found)
    is_query = op.signature().results and not op.signature().inputs  # It is soon moved or merged.
    flows = list(Flow)[1:] if meaning.is_warp_wide or is_query else []
    flows = [flow for flow in flows if meaning.can_repeat or flow is not Flow.LOOP]
    sources = _sources(op.signature(), meaning.free, homes)
    if meaning.picks_any_nan:
        sources = {x: [s for s in sources[x] if s is not Source.NAN] for x in sources}
    edges, constants = _origins(op, meaning.edges), _origins(op, meaning.constants)
    origins = {x: [*sources[x], *edges.get(x, ()), *constants.get(x, ())] for x in sources}
    return Choices({name: [*dict.fromkeys(found)] for name, found in origins.items()}, flows)


def _origins(op: Op, listed: Mapping[str, Sequence[int]]) -> dict[str, list[Origin]]:
    registers = (register for register in op.signature().inputs if register.name in listed)
    return {r.name: [constant(bits, r.type) for bits in listed[r.name]] for r in registers}


@cache
def _sources(
    signature: Signature, free: frozenset[str], homes: frozenset[tuple[str, Space]]
) -> dict[str, list[Source]]:
    def is_defined(source: Source, register: Register) -> bool:
        if source.space in (Space.GLOBAL, Space.SHARED):
            return (register.name, source.space) in homes
        return source.keeps_value or register.name in free

    return {
        name: [s for s in Source if all(s.suits(r) and is_defined(s, r) for r in registers)]
        for name, registers in named_inputs(signature).items()
    }


def _homes(op: Op, meaning: Semantics) -> dict[str, set[Space]]:
    """The state spaces that each generic address is at times drawn in."""
    names = [x.name for x in op.signature().inputs if x.type.space is Space.GENERIC]
    found: dict[str, set[Space]] = {name: set() for name in names}
    for seed in range(3 if names else 0):
        memory = Memory()
        values = meaning.draw(np.random.default_rng(seed), Machine(None, memory), False)
        for name in names:
            if len(homes := memory.homes(Space.GENERIC, values[name])) == 1:
                found[name] |= homes
    return found


def fixed_contexts(op: Op) -> Iterator[Context]:
    """A few for a sweep. The op's id picks the sources, so that a family tries them all."""
    possible, signature = choices(op), op.signature()
    picks = {
        name: sources[crc32(f"{op} {name}".encode()) % len(sources)]
        for name in dict.fromkeys(operand.name for operand in signature.operands)
        if (sources := possible.sources.get(name))
    }
    if picks:
        yield Context(tuple(picks.items()), Use.LAST if len(signature.results) > 1 else Use.ALL)
    if possible.sources and any(address.holds_data for address in signature.addresses):
        yield Context(probed=True)
    for flow in possible.flows:
        if signature.results or flow is not Flow.ONE_ARM:
            # The less code there is around the op, the sooner a compiler will copy it.
            yield Context(use=Use.FIRST if len(signature.results) > 1 else Use.ALL, flow=flow)
    if meaning := semantics(op):
        yield from _on_constants(_origins(op, meaning.edges))
        for name, values in _origins(op, meaning.constants).items():
            yield from (Context(((name, value),)) for value in values)


def _on_constants(edges: Mapping[str, list[Origin]]) -> Iterator[Context]:
    """Only an op whose inputs are all constant is folded. Inputs with the same edges share them."""
    kin = {name: [x for x in edges if edges[x] == edges[name]] for name in edges}
    shares = {x: edges[x][kin[x].index(x) :: len(kin[x])] for x in edges}
    for i in range(max(map(len, shares.values()), default=0)):
        yield Context(tuple((name, share[i % len(share)]) for name, share in shares.items()))
