"""PTX text, parsed once into structures for the oracles and the interpreter."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from difftest.model.code import UnreadableError

_COMMENT = re.compile(r"//[^\n]*")
# Inline PTX may close a block of its own in the first column, but an instruction follows that.
_FUNCTION = re.compile(
    r"^\.visible \.(?:func|entry) (?:\([^)]*\) *)?([\w$]+)\([^)]*\)\s*\{$.*?^\}$(?=\s*\.|\Z)",
    re.M | re.S,
)
# A statement, or a label. The braces of a nested block lie between statements.
_ITEM = re.compile(r"([\s{}]*)(?:([\w$]+) ?:(?!:)|([^;]*);)")
_STATEMENT = re.compile(r"(?:@(\S+)\s+)?([a-z][\w.:]*)\s*(.*)", re.S)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,\s]+")
_UNREACHABLE = re.compile(
    r"[;:{}]\s*(?:ret|exit|bra\b[^;]*)(?:\.uni)?\s*;[\s{}]*"
    r"(?!ret\b|exit\b|bra\b|[\w$]+:(?!:))([@a-z][^;]*);"
)
_LOCATION = re.compile(r"\[\s*([%\w$]+)\s*(?:\+?\s*(-?\w+)\s*)?\]")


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


@dataclass(frozen=True)
class Bracketed:
    """`[map, {x, y}]`"""

    parts: tuple[Term, ...]


Term = str | int | Location | Bracketed | tuple[str | int, ...]
"""An operand: a name, a constant, a location, a place in a tensor, a vector, or a call's list."""

LABEL = ":"
"""The opcode of a label. Its one operand is the name."""
JUMP_TABLE = "branchtargets"
"""The one directive that is kept as a statement. The label before it is its name."""


class Statement(NamedTuple):
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Term, ...]
    guard: str | None = None

    @property
    def mnemonic(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    def __str__(self) -> str:
        guard = f"@{self.guard} " if self.guard else ""
        return f"{guard}{self.mnemonic} {', '.join(map(_text, self.operands))}".rstrip()

    @property
    def bits(self) -> int | None:
        """The width of its last modifier, if that is a scalar type."""
        match = re.fullmatch(r"[bfsu](8|16|32|64)", self.modifiers[-1] if self.modifiers else "")
        return int(match[1]) if match else None


def _text(term: Term) -> str:
    match term:
        case Location(base, offset):
            return f"[{base}+{offset}]" if offset else f"[{base}]"
        case Bracketed(parts):
            return f"[{', '.join(map(_text, parts))}]"
        case tuple():
            return f"{{{', '.join(map(_text, term))}}}"
    return str(term)


def parse_mnemonic(text: str) -> tuple[str, tuple[str, ...]]:
    """The opcode and the modifiers. `.shared::cta` is `.shared` spelled out."""
    opcode, *modifiers = text.replace(".shared::cta", ".shared").split(".")
    return opcode, tuple(modifiers)


def parse_body(function: str) -> list[Statement]:
    """The instructions and labels of a function."""
    body = function.partition("{")[2].rpartition("}")[0]
    scope: tuple[int, ...] = ()
    scoped = []
    for number, (braces, label, text) in enumerate(_ITEM.findall(body)):
        for brace in braces.strip():
            scope = (*scope, number) if brace == "{" else scope[:-1] if brace == "}" else scope
        if label:
            scoped.append((scope, Statement(LABEL, (), (label,))))
        elif text[:1] not in ("", ".") or text.startswith(f".{JUMP_TABLE}"):
            scoped.append((scope, _statement(text.strip(". \t\n"))))
    labels = {(scope, x.operands[0]) for scope, x in scoped if x.opcode == LABEL and scope}
    return [_with_own_label(statement, scope, labels) for scope, statement in scoped]


def _with_own_label(
    statement: Statement, scope: tuple[int, ...], labels: set[tuple[tuple[int, ...], Term]]
) -> Statement:
    """Nested blocks may use the same label, as each copy of some inline PTX does."""
    if scope and statement.opcode in (LABEL, "bra") and len(statement.operands) == 1:
        [name] = statement.operands
        for depth in range(len(scope), 0, -1):
            if (scope[:depth], name) in labels:
                return statement._replace(operands=(f"{name}${scope[depth - 1]}",))
    return statement


def first_unreachable(function: str) -> str | None:
    """An instruction that follows a return or a jump, with no label between."""
    dead = _UNREACHABLE.search(function)
    return dead and " ".join(dead[1].split())


@lru_cache(maxsize=4096)
def _statement(text: str) -> Statement:
    match = _STATEMENT.fullmatch(text)
    if not match:
        raise UnreadableError(text.partition(" ")[0])
    operands = tuple(map(_term, _OPERAND.findall(match[3])))
    return Statement(*parse_mnemonic(match[2]), operands, guard=match[1])


def _term(text: str) -> Term:
    if text.startswith(("{", "(")):
        return tuple(_atom(part.strip()) for part in text[1:-1].split(",") if part.strip())
    if text.startswith("[") and "," in text:
        return Bracketed(tuple(map(_term, _OPERAND.findall(text[1:-1]))))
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


def literal(text: str) -> int | None:
    """The bits of a constant, if `text` is one."""
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
        return int(text[2:], 16)
    is_integer = re.fullmatch(r"-?(0|[1-9][0-9]{0,40}|0[xX][0-9a-fA-F]+)U?", text)
    return int(text.removesuffix("U"), 0) if is_integer else None


def target_named_in(preamble: str) -> str | None:
    """The id of the target that a file is for."""
    match = re.search(r"\.version (\d+)\.(\d)\s+\.target (\w+)", preamble)
    return match and f"{match[3]}+ptx{match[1]}{match[2]}"
