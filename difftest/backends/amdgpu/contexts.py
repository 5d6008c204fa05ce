"""The contexts that an op can have without undefined behaviour."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, cycle, product
from random import Random
from zlib import crc32

from difftest.backends.amdgpu.evaluation import REVERSIBLE
from difftest.backends.amdgpu.families.ordered import Ordered
from difftest.backends.amdgpu.harness import ARGUMENT_WORDS
from difftest.backends.amdgpu.interpreter.wave import words_in
from difftest.backends.amdgpu.op import gfx_op
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.executor import Choices
from difftest.machine.semantics import semantics
from difftest.model.context import PLAIN, Bits, Context, Flow, Origin, Source, constant
from difftest.model.op import Op
from difftest.model.operands import Register, Space

_NEGATIONS = (Source.NEGATED_F16, Source.NEGATED_F32)
_REARRANGEMENTS = (Source.SWAPPED, Source.ABSOLUTE_F16, Source.ABSOLUTE_F32)
_CONSTANTS = (Source.ONE, Source.SUBNORMAL, Source.ZERO, Source.HIGHEST, Source.LOWEST)
_SHIFTS = (Source.ASHR, Source.LSHR, Source.SHL)
_COMBINATIONS = 8
_SELECTIONS = 48
_LITERAL = 0x4039B241_3EC43AB9

Sources = tuple[tuple[str, Source], ...]


def has_choices(op: Op) -> bool:
    """An atomic op has a context of its own: the accesses that it is to order."""
    if isinstance(op, Ordered):
        return False
    return bool(op.signature().inputs) or gfx_op(op).is_wave_wide


@lru_cache(maxsize=4096)
def choices(op: Op) -> Choices:
    inputs, meaning = op.signature().inputs, semantics(op)
    fits_registers = sum(words_in(x.type) for x in inputs) <= ARGUMENT_WORDS

    def is_defined(source: Source, register: Register) -> bool:
        type = register.type
        if source is Source.ARGUMENT:  # Each byte of a vector would take a register.
            return fits_registers and (type.length == 1 or type.bits // type.length >= 16)
        if type.space:
            is_steered = bool(meaning and (source.space or source is Source.UNIFORM))
            return is_steered or source is Source.LOAD
        if register.name in gfx_op(op).bounded:
            return source.keeps_value or source is Source.UNIFORM
        is_free = meaning is None or register.name in meaning.free
        return is_free or source.keeps_value or source in (*REVERSIBLE, Source.UNIFORM)

    sources: dict[str, list[Origin]] = {
        x.name: [s for s in Source if s.suits(x) and is_defined(s, x)] for x in inputs
    }
    for name, values in (*_own_constants(op).items(), *_edges(op).items()):
        sources[name] += [x for x in values if x not in sources[name]]
    return Choices(sources, list(Flow)[1:] if gfx_op(op).is_wave_wide else [])


def _own_constants(op: Op) -> dict[str, list[Origin]]:
    return _as_origins(op, meaning.constants) if (meaning := semantics(op)) else {}


def _edges(op: Op) -> dict[str, list[Origin]]:
    return _as_origins(op, meaning.edges) if (meaning := semantics(op)) else {}


def _as_origins(op: Op, listed: Mapping[str, Sequence[int]]) -> dict[str, list[Origin]]:
    types = {x.name: x.type for x in op.signature().inputs}
    return {name: [constant(bits, types[name]) for bits in listed[name]] for name in listed}


def fixed_contexts(op: Op, target: GfxTarget) -> Iterator[Context]:
    """At most seven for a sweep, besides those for pointers and for its semantics' constants.

    The op's id and the target pick among equals.
    """
    possible, pick = choices(op), crc32(f"{op} {target}".encode())

    def in_turn(sources: Sequence[Source], first: int) -> Sources:
        """Neighbours get different ones, lest two mistakes cancel in a product."""
        turns = cycle([*sources[first % len(sources) :], *sources[: first % len(sources)]])
        pairs = zip(possible.sources.items(), turns, strict=False)
        return tuple((name, source) for (name, allowed), source in pairs if source in allowed)

    narrow = [x for x in op.signature().inputs if x.type.bits == x.type.float_bits != 32]
    own = {x.name: Source.NEGATED for x in narrow}
    negated = [tuple((dict(in_turn(_NEGATIONS, 0)) | own).items()), in_turn(_NEGATIONS, 1)]
    uniform, constants = in_turn([Source.UNIFORM], 0), in_turn(_CONSTANTS, pick)
    # With all of its operands constant an op would be folded. The last is often the accumulator.
    listed = _own_constants(op)
    constants = tuple(x for x in constants[1:] or constants if x[0] not in listed)
    contexts = [Context(sources) for sources in negated]
    if possible.flows:
        contexts += [Context(flow=Flow.ONE_ARM)] * bool(op.signature().results)
        contexts += [Context(uniform, flow=Flow.BETWEEN), Context(constants[-1:], flow=Flow.LOOP)]
    else:
        contexts += map(Context, (uniform, constants, in_turn(_REARRANGEMENTS, pick)))
    contexts.append(Context(in_turn([Source.UPPER], 0)))
    contexts += [Context(in_turn([x], 0)) for x in Source if x.space]
    contexts.append(Context(probed=any(x.holds_data for x in op.signature().addresses)))
    # A literal that is narrower than a word may be extended in the wrong way.
    short = (x.name for x in op.signature().inputs if x.type.bits < 32)
    negative = [(x, Source.LOWEST) for x in short if Source.LOWEST in possible.sources[x]]
    contexts.append(Context(tuple(negative[-1:])))
    # Operands that have the same constants share them out.
    for i, (name, values) in enumerate(listed.items()):
        contexts += [Context(((name, x),)) for x in values[(pick + i) % len(listed) :: len(listed)]]
    yield from (context for context in dict.fromkeys(contexts) if context != PLAIN)


def address_contexts(op: Op) -> list[Context]:
    """Those for an offset. A uniform address in global memory has an encoding of its own."""
    names = [x.name for x in op.signature().addresses if x.space is not Space.SHARED]
    uniform = tuple((x, Source.UNIFORM) for x in names)
    return [*dict.fromkeys([PLAIN, Context(uniform)])] if op.signature().addresses else []


def split_contexts(op: Op) -> Iterator[Context]:
    """llc splits a wide overload into words, which must come from the right part of a register."""
    wide = (x.name for x in op.signature().inputs if x.type.bits > 32 and op.is_alike_on_all_types)
    allowed = choices(op).sources
    if sources := tuple((x, Source.UPPER) for x in wide if Source.UPPER in allowed.get(x, ())):
        yield Context(sources)


def folding_contexts(op: Op) -> Iterator[Context]:
    """Those in which a compiler knows enough of the operands to simplify the op.

    Each edge comes alone in its place, and among other constants. So do operands with known bits.
    """
    edges, possible = _edges(op), choices(op).sources
    shifts = {name: [x for x in _SHIFTS if x in possible[name]] for name in edges}
    found: list[dict[str, Origin]] = [
        {name: x} for name in edges for x in (*edges[name], *shifts[name])
    ]
    types = {x.name: x.type for x in op.signature().inputs}
    found += [{b: Source.SAME} for a, b in combinations(edges, 2) if types[a] == types[b]]
    rng = Random(crc32(str(op).encode()))

    def some(options: Mapping[str, Sequence[Origin]], most: int) -> list[dict[str, Origin]]:
        every = [dict(zip(options, x, strict=True)) for x in product(*options.values())]
        return every if len(every) <= most else rng.sample(every, most)

    found += some(edges, _COMBINATIONS)
    for name in edges:
        others = {x: edges[x] for x in edges if x != name}
        found += some(others, _COMBINATIONS // 2)
        # If the others select a field of this one, a fold turns on all of them together.
        is_field = all(x != edges[name] for x in others.values()) and name == min(edges)
        found += some({name: shifts[name]} | others, _SELECTIONS if is_field else 2)
    unique = dict.fromkeys(tuple(sorted(x.items())) for x in found if x)
    return map(Context, unique)


def literal_contexts(op: Op) -> Iterator[Context]:
    """Each operand in turn as a constant whose bytes all differ, so a selector has a choice."""
    if semantics(op) is None:
        return
    sources = choices(op).sources
    for x in op.signature().inputs:
        if 16 <= x.type.bits <= 64 and Source.ONE in sources[x.name]:
            yield Context(((x.name, Bits(_LITERAL % 2**x.type.bits)),))
