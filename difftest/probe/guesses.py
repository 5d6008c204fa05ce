"""The calls that are made of an intrinsic."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, zip_longest

from difftest.model.probe import Call, words_of
from difftest.probe import frame, overloads
from difftest.probe.intrinsics.declaration import Declaration, Parameter
from difftest.probe.prober import Prober

EDGES = (1, 4, 16, 128, 0, 2, 5, 65536, -1)
"""For an immediate with no declared range. Those that are most often valid lead."""
MAX_VALUES = 16
OPERAND, IMMEDIATE, TYPE = "operand", "immediate", "type"
_HALVES = {"f32": "f16", "i32": "i16", "v4f32": "v4f16"}


@lru_cache(maxsize=1024)
def first_calls(declaration: Declaration) -> list[Call]:
    """Each immediate is the least that it may be."""
    call = Call(declaration.name)
    for number, parameter in enumerate(declaration.parameters):
        if parameter.allowed and 0 not in parameter.allowed:
            call = declaration.with_constant(call, number, parameter.allowed[0])
    channels = int("store" in words_of(declaration.name))
    if declaration.family == "image" and declaration.parameters[channels].is_immediate:
        call = declaration.with_constant(call, channels, 1)  # An empty mask leaves nothing to do.
    if not declaration.overloads:
        return [call]
    return [call._replace(types=types) for types in overloads.plausible(declaration)]


def declared_variants(declaration: Declaration, call: Call) -> list[Call]:
    """With one immediate changed to another value that LLVM declares to be valid."""
    return _others(
        call,
        (
            declaration.with_constant(call, number, value)
            for number, parameter in enumerate(declaration.parameters)
            if (allowed := parameter.allowed)
            for value in (allowed if allowed.stop - allowed.start <= MAX_VALUES else _ends(allowed))
        ),
    )


def _ends(values: range) -> list[int]:
    return [values[0], values[1], values[-1]]


def guessed_variants(declaration: Declaration, call: Call) -> list[Call]:
    """With one type or immediate changed, to something that may well be invalid."""
    types = [
        [call.with_type(slot, type) for type in overloads.choices(declaration, slot)]
        for slot in range(len(call.types))
    ]
    immediates = [
        [declaration.with_constant(call, number, value) for value in _edges(parameter)]
        for number, parameter in enumerate(declaration.parameters)
        if parameter.is_immediate and not parameter.allowed
    ]
    return _others(call, filter(None, chain(*zip_longest(*types, *immediates))))


def narrowed(call: Call) -> Call:
    """With 16 bits for each overloaded scalar. AMDGPU then packs an image's coordinates."""
    kept = int("atomic" in words_of(call.name))  # No atomic on an image has 16 bits of data.
    halves = (_HALVES.get(type, type) for type in call.types[kept:])
    return call._replace(types=(*call.types[:kept], *halves))


def has_plain_types(declaration: Declaration, call: Call) -> bool:
    """Whether each is the first guess or its half. llc takes a coordinate of any type at all."""
    return any(narrowed(x).types == narrowed(call).types for x in first_calls(declaration))


def _edges(parameter: Parameter) -> list[int]:
    bits = int(parameter.type[1:]) if parameter.type[1:].isdigit() else 32
    return [value for value in EDGES if value < 2**bits]


def constant_variants(declaration: Declaration, call: Call) -> list[Call]:
    """With one operand made a constant. Of many of one type, only the first and the last."""
    types = frame.operand_types(declaration, call)
    numbers = [n for n in frame.variables(declaration) if not types[n].startswith("ptr")]
    if len(numbers) > 4:
        numbers = [n for n in numbers if types[n - 1 : n + 2] != [types[n]] * 3]
    return _others(call, (declaration.with_constant(call, number, 1) for number in numbers))


def route_variants(declaration: Declaration, call: Call) -> list[Call]:
    if not Prober.of(declaration.backend).has_scalar_registers:
        return []
    divergent = [call._replace(divergent=True)] if frame.variables(declaration) else []
    routes = [*divergent, call._replace(gisel=True)]
    if declaration.family in Prober.of(declaration.backend).imaging:
        routes += map(narrowed, [call, *routes])  # Each route has its own way to pack.
    return _others(call, iter(routes))


def _others(call: Call, variants: Iterator[Call]) -> list[Call]:
    return [variant for variant in dict.fromkeys(variants) if variant != call]


def guessed_part(declaration: Declaration, call: Call) -> str:
    """What about the call LLVM does not declare to be valid, or its route if that is all."""
    plain = first_calls(declaration)
    changed = [declaration.parameters[n] for n, _ in {*call.constants} ^ {*plain[0].constants}]
    if any(not parameter.is_immediate for parameter in changed):
        return OPERAND
    if any(not parameter.allowed for parameter in changed):
        return IMMEDIATE
    if all(call.types != other.types for other in plain):
        return TYPE
    return "gisel" if call.gisel else "divergent" * call.divergent
