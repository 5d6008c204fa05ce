"""Reading the macro calls of a table such as `BuiltinsAMDGPU.def`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from difftest.tables.entries import NAME, Entry, Mistake, parse_gate
from difftest.tables.prototypes import (
    MAX_TYPE_LENGTH,
    MalformedError,
    parse_prototype,
)
from difftest.tables.records import Record

_TOKEN = re.compile(
    r'(?P<skip>\s+|//[^\n]*|/\*.*?(?:\*/|\Z)|\#(?:\\\r?\n|[^\n])*)|"[^"\n]*"?|\w+|.', re.S | re.A
)
_STRINGS = {"BUILTIN": 2, "TARGET_BUILTIN": 3}


class _Token(NamedTuple):
    text: str
    at: int


def read(text: str, start: int) -> Iterator[Record | Mistake]:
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


def _entry(tokens: list[_Token]) -> Record:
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

    def expression() -> str:
        """A gate that other macros put together."""
        take(",", "a comma")
        text = ""
        while rest[-1].text != ")" or text.count("(") > text.count(")"):
            text += take(r"[\w(),]+", f") to end {macro.text}").text
        return text

    take(r"\(", f"( after {macro.text}")
    name = take(NAME, "a name that starts with __")
    type, attributes = string(), string()
    is_gated = macro.text != "BUILTIN"
    is_computed = is_gated and rest[-1].text == "," and rest[-2].text.isidentifier()
    arguments = (type.text, expression()) if is_computed else ()
    features = string() if is_gated and not is_computed else _Token("", 0)
    take(r"\)", f") to end {macro.text}")
    if len(type.text) > MAX_TYPE_LENGTH:
        raise MalformedError(type.at, f"a type string of at most {MAX_TYPE_LENGTH} characters")
    try:
        parse_prototype(type.text)
    except MalformedError as error:
        raise MalformedError(type.at + error.at, f"{error.expected} in the type string") from None
    gate = None if is_computed else parse_gate(features.text, features.at)
    return Record(Entry(name.text, type.text, attributes.text, gate), 0, arguments)
