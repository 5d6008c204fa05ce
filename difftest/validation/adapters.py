"""Callers for functions whose signature no ABI covers.

None says how a vector of odd integers is passed. The caller has arrays of the elements instead.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count

from difftest.ir.module import Module
from difftest.ir.platform import Platform
from difftest.ir.syntax import Signature
from difftest.ir.tokens import bare
from difftest.ir.types import VOID, Array, Struct, Type, Vector, members
from difftest.machine.errors import UnsupportedError


def _plain(type: Type, platform: type[Platform]) -> Type:
    match type:
        case Vector(length, element) if not platform.has_abi_for(element.bits):
            return Array(length, element)
        case Array(length, element):
            return Array(length, _plain(element, platform))
        case Struct(fields, is_packed):
            return Struct(tuple(_plain(x, platform) for x in fields), is_packed)
    return type


def _parts(type: Type) -> Sequence[Type]:
    if isinstance(type, Vector):
        return (type.element,) * type.length
    assert isinstance(type, Array | Struct)
    return members(type)


def _convert(value: str, old: Type, new: Type, lines: list[str], numbers: Iterator[int]) -> str:
    """Add the lines that move each element to its place in the other type."""
    if old == new:
        return value
    result = "poison"
    for i, (before, after) in enumerate(zip(_parts(old), _parts(new), strict=True)):
        part, whole = f"%adapter.{next(numbers)}", f"%adapter.{next(numbers)}"
        verb, place = ("element", f"i32 {i}") if isinstance(old, Vector) else ("value", i)
        lines.append(f"{part} = extract{verb} {old} {value}, {place}")
        part = _convert(part, before, after, lines, numbers)
        verb, place = ("element", f"i32 {i}") if isinstance(new, Vector) else ("value", i)
        lines.append(f"{whole} = insert{verb} {new} {result}, {after} {part}, {place}")
        result = whole
    return result


def _caller(name: str, signature: Signature, head: str, platform: type[Platform]) -> str:
    lines: list[str] = []
    numbers, parameters, arguments = count(), [], []
    for x in signature.parameters:
        own = f"%v{x.name[1:]}" if x.name[1:].isdecimal() else x.name
        start, plain = x.text.removesuffix(x.name), _plain(x.type, platform)
        inreg = "inreg " * ("inreg" in x.attributes)
        parameters.append(f"{start}{own}" if plain == x.type else f"{plain} {inreg}{own}")
        arguments.append(start + _convert(own, plain, x.type, lines, numbers))
    convention = "".join(re.findall(r" (?:amdgpu_gfx|\w*cc)\b", head.partition("@")[0]))
    result, plain = signature.result, _plain(signature.result, platform)
    call = f"{signature.name}({', '.join(arguments)})"
    if result == VOID:
        lines += [f"call{convention} void {call}", "ret void"]
    else:
        lines.append(f"%adapter.result = call{convention} {result} {call}")
        lines.append(f"ret {plain} {_convert('%adapter.result', result, plain, lines, numbers)}")
    attributes = "".join(re.findall(r" #\d+", head.rpartition(")")[2]))
    returned = "void" if result == VOID else plain
    start = f"define {returned} {name}({', '.join(parameters)}){attributes} {{"
    return "\n".join([start, *lines, "}"])


def with_adapters(
    module: Module, names: Sequence[str], platform: type[Platform]
) -> tuple[Module, dict[str, str]]:
    """Also returns, for each of the names, the function to call in its place."""
    entries = {name: name for name in names}
    callers: list[str] = []
    for name in filter(module.has_body, names):
        with suppress(UnsupportedError):
            signature = module.signature(name)
            types = signature.result, *(x.type for x in signature.parameters)
            if any(_plain(x, platform) != x for x in types) and platform.can_be_called(
                signature, module
            ):
                entries[name] = f"@call_{re.sub(r'[^A-Za-z0-9_]', '_', bare(name))}_{len(callers)}"
                callers.append(
                    _caller(
                        entries[name], signature, module.entities[name].partition("\n")[0], platform
                    )
                )
    return Module("\n".join([module.text, *callers, ""])) if callers else module, entries
