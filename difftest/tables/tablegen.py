"""The tokens and values of TableGen."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from difftest.tables.prototypes import MalformedError

MAX_DEPTH = 50
_TOKEN = re.compile(
    r"(?P<skip>\s+|//[^\n]*|/\*.*?(?:\*/|\Z)|\#(?:ifn?def|define|else|endif)\b[^\n]*)"
    r'|"(?:\\[^\n]|[^"\\\n])*+"?|\[\{.*?(?:\}\]|\Z)|[!$]?\w+|.',
    re.S | re.A,
)
_STRING = re.compile(r'"(?:\\.|[^"\\])*+"')
_WORD = re.compile(r"[!$]?\w+|\?", re.A)
_CLOSERS = {"[": "]", "<": ">", "(": ")", "{": "}"}
KEYWORDS = {"def", "class", "let", "in", "include", "defvar", "defm", "multiclass", "foreach"}


class Token(NamedTuple):
    text: str
    at: int


class Kind(Enum):
    STRING = auto()
    NAME = auto()
    LIST = auto()
    COMPUTED = auto()


class Value(NamedTuple):
    kind: Kind
    text: str
    """Of a string, what it holds. Of anything else, its tokens."""
    at: int


class Tokens:
    """They are read as they are needed, so a mistake is found without reading on."""

    def __init__(self, text: str, start: int) -> None:
        matches = (match for match in _TOKEN.finditer(text) if not match["skip"])
        self._rest: Iterator[Token] = (Token(x[0], start + x.start()) for x in matches)
        self.end = start
        """Where the last one that was taken ends."""
        self.next = next(self._rest, Token("", start))

    def pop(self) -> Token:
        token, self.end = self.next, self.next.at + len(self.next.text)
        self.next = next(self._rest, None) or Token("", self.end)
        return token

    def skip(self, text: str) -> bool:
        return self.next.text == text and bool(self.pop())

    def expect(self, text: str, expected: str = "") -> None:
        if not self.skip(text):
            raise MalformedError(self.next.at, expected or text)

    def word(self, expected: str) -> Token:
        if self.next.text in KEYWORDS or not _WORD.fullmatch(self.next.text):
            raise MalformedError(self.next.at, expected)
        return self.pop()

    def value(self) -> Value:
        value = self._operand()
        while self.next.text in ("#", "."):
            self.pop()
            value = Value(Kind.COMPUTED, self._operand().text, value.at)
        return value

    def _operand(self) -> Value:
        text, at = self.next
        if text.startswith('"'):
            parts = []
            while self.next.text.startswith('"'):
                if not _STRING.fullmatch(self.next.text):
                    raise MalformedError(self.next.at, "a string in double quotes")
                parts.append(self.pop().text[1:-1])
            return Value(Kind.STRING, "".join(parts), at + 1)
        if text in ("[", "(", "{"):
            return Value(Kind.LIST if text == "[" else Kind.COMPUTED, self._group(), at)
        if text.startswith("[{"):
            return Value(Kind.COMPUTED, self.pop().text, at)
        self.skip("-")
        value = Value(Kind.NAME, self.word("a value").text, at)
        while self.next.text in ("<", "(", "["):
            value = Value(Kind.COMPUTED, value.text + self._group(), at)
        return value

    def type(self) -> None:
        self.word("a type")
        if self.next.text == "<":
            self._group()

    def _group(self) -> str:
        """From a bracket to its partner."""
        parts = [self.pop().text]
        closers = [_CLOSERS[parts[0]]]
        while closers:
            text, at = self.next
            if text == closers[-1]:
                closers.pop()
            elif text in _CLOSERS:
                closers.append(_CLOSERS[text])
            elif text in ("", ";", "]", ">", ")", "}") or text in KEYWORDS:
                raise MalformedError(at, closers[-1])
            if len(closers) > MAX_DEPTH:
                raise MalformedError(at, f"at most {MAX_DEPTH} levels of brackets")
            parts.append(self.pop().text)
        return "".join(parts)
