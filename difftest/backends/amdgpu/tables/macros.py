"""Reading the macro calls of a `BuiltinsAMDGPU.def`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from difftest.backends.amdgpu.tables.entries import NAME, Entry, Mistake, parse_gate
from difftest.backends.amdgpu.tables.prototypes import (
    MAX_TYPE_LENGTH,
    MalformedError,
    parse_prototype,
)

_TOKEN = re.compile(
    r'(?P<skip>\s+|//[^\n]*|/\*.*?(?:\*/|\Z)|\#(?:\\\r?\n|[^\n])*)|"[^"\n]*"?|\w+|.', re.S | re.A
)
_STRINGS = {"BUILTIN": 2, "TARGET_BUILTIN": 3}


class _Token(NamedTuple):
    text: str
    at: int


def read(text: str, start: int) -> Iterator[Entry | Mistake]:
    """What lies between entries is ignored, unless it is a builtin under some other macro."""
    tokens = [_Token(m[0], start + m.start()) for m in _TOKEN.finditer(text) if not m["skip"]]
    heads = [i for i, token in enumerate(tokens) if token.text in _STRINGS]
    for i, token in enumerate(tokens[2:]):
        is_named = NAME.fullmatch(token.text) and tokens[i + 1].text == "("
        if is_named and tokens[i].text not in _STRINGS:
            yield Mistake(tokens[i].at, "BUILTIN or TARGET_BUILTIN", range(tokens[i].at, token.at))
    for first, last in zip(heads, [*heads[1:], len(tokens)], strict=False):
        end = tokens[last - 1].at + len(tokens[last - 1].text)
        try:
            yield _entry([*tokens[first:last], _Token("", end)])
        except MalformedError as error:
            yield Mistake(error.at, error.expected, range(tokens[first].at, end))


def _entry(tokens: list[_Token]) -> Entry:
    macro, *rest = tokens
    rest.reverse()

    def take(pattern: str | re.Pattern[str], expected: str) -> _Token:
        if not re.fullmatch(pattern, rest[-1].text):
            raise MalformedError(rest[-1].at, expected)
        return rest.pop()

    def string() -> _Token:
        take(",", f"a comma and a string: {macro.text} takes {_STRINGS[macro.text]}")
        parts = [take('".*"', "a string in double quotes")]
        while rest[-1].text.startswith('"'):
            parts.append(take('".*"', "a string in double quotes"))
        return _Token("".join(part.text[1:-1] for part in parts), parts[0].at + 1)

    take(r"\(", f"( after {macro.text}")
    name = take(NAME, "a name that starts with __builtin_")
    type, attributes, *features = [string() for _ in range(_STRINGS[macro.text])]
    take(r"\)", f") to end {macro.text}")
    if len(type.text) > MAX_TYPE_LENGTH:
        raise MalformedError(type.at, f"a type string of at most {MAX_TYPE_LENGTH} characters")
    try:
        parse_prototype(type.text)
    except MalformedError as error:
        raise MalformedError(type.at + error.at, f"{error.expected} in the type string") from None
    gate = parse_gate(features[0].text, features[0].at) if features else ""
    return Entry(name.text, type.text, attributes.text, gate)
