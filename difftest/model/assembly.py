"""PTX text, parsed once into structures for the oracles and the interpreter."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

_COMMENT = re.compile(r"//[^\n]*")
_FUNCTION = re.compile(
    r"^\.visible \.(?:func|entry) (?:\([^)]*\) *)?([\w$]+)\([^)]*\)\s*\{$.*?^\}$", re.M | re.S
)
_STATEMENT = re.compile(r"(?:@(\S+)\s+)?([a-z][\w.:]*)\s*(.*)", re.S)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^,\s]+")
_LOCATION = re.compile(r"\[\s*([%\w$]+)\s*(?:\+?\s*(-?\w+)\s*)?\]")


class UnreadableError(Exception):
    """The text uses syntax that is beyond this parser."""


class Module(NamedTuple):
    """One function, and all of its file that is outside any function."""

    preamble: str
    function: str

    @property
    def header(self) -> str | None:
        """The id of the target that the file names."""
        match = re.search(r"\.version (\d+)\.(\d)\s+\.target (\w+)", self.preamble)
        return match and f"{match[3]}+ptx{match[1]}{match[2]}"

    def __str__(self) -> str:
        return f"{self.preamble}\n\n{self.function}\n"


def split_module(text: str) -> tuple[str, dict[str, str]]:
    """A file's preamble, and its functions by name. Comments and blank lines are dropped."""
    text = "\n".join(filter(None, map(str.rstrip, _COMMENT.sub("", text).split("\n"))))
    functions = {}

    def lift(match: re.Match[str]) -> str:
        functions[match[1]] = match[0]
        return ""

    return _FUNCTION.sub(lift, text).strip(), functions


class Location(NamedTuple):
    """`[base+offset]`"""

    base: str
    offset: int = 0


Term = str | int | Location | tuple[str | int, ...]
"""An operand: a name, a constant, a location, or a vector."""


class Statement(NamedTuple):
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Term, ...]
    guard: str | None = None

    @property
    def mnemonic(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    @property
    def bits(self) -> int | None:
        """The width of its last modifier, if that is a scalar type."""
        match = re.fullmatch(r"[bfsu](8|16|32|64)", self.modifiers[-1] if self.modifiers else "")
        return int(match[1]) if match else None


def parse_mnemonic(text: str) -> tuple[str, tuple[str, ...]]:
    """The opcode and the modifiers. `.shared::cta` is `.shared` spelled out."""
    opcode, *modifiers = text.replace(".shared::cta", ".shared").split(".")
    return opcode, tuple(modifiers)


def parse_body(function: str) -> list[Statement]:
    """The instructions of a function without labels or nested blocks."""
    body = function.partition("{")[2].rpartition("}")[0]
    texts = (text.strip() for text in body.split(";"))
    return [_statement(text) for text in texts if text and not text.startswith(".")]


@lru_cache(maxsize=4096)
def _statement(text: str) -> Statement:
    match = _STATEMENT.fullmatch(text)
    if not match:
        raise UnreadableError(text.split()[0])
    operands = tuple(map(_term, _OPERAND.findall(match[3])))
    return Statement(*parse_mnemonic(match[2]), operands, guard=match[1])


def _term(text: str) -> Term:
    if text.startswith("{"):
        return tuple(_atom(part.strip()) for part in text[1:-1].split(","))
    if text.startswith("["):
        match = _LOCATION.fullmatch(text)
        offset = _atom(match[2] or "0") if match else None
        if not match or not isinstance(offset, int):
            raise UnreadableError(text)
        return Location(match[1], offset)
    return _atom(text)


def _atom(text: str) -> str | int:
    try:
        return int(text, 0)
    except ValueError:
        return text
