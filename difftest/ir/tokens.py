"""Reading the types, constants and attributes in one line of IR, as LLVM prints them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from difftest.ir.syntax import Elements, Instruction, Literal, Metadata, Name, Operand, Undefined
from difftest.ir.types import (
    FLOATS,
    I8,
    VOID,
    Array,
    Integer,
    Layout,
    Real,
    Struct,
    Type,
    Vector,
    element_of,
)
from difftest.machine.errors import LimitError, UnsupportedError
from difftest.numerics import ieee
from difftest.numerics.integers import ones

MAX_NESTING = 64
MAX_BITS = 2**16
"""Of an integer or a vector."""
NAME = r'(?:"[^"]*"|[-\w.$\\]+)'
CASTS = frozenset(
    "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr "
    "bitcast addrspacecast".split()
)

T = TypeVar("T")
_TOKEN = re.compile(rf'[%@!#$]{NAME}|c?"[^"]*"|[-+\w.]+|\S')
_COMMENT = re.compile(r'("[^"]*")|/\*.*?\*/')
_NUMBER = re.compile(r"-?[0-9]{1,20000}")
_INTEGER_TYPE = re.compile(r"i[1-9]\d*")
_NAN = re.compile(r"([-+])(inf|qnan|nan|snan)")
_OPENERS = {"(": ")", "[": "]", "{": "}"}
_TYPE_WORDS = {*FLOATS, "ptr", "void", "<", "[", "{", "metadata", "label", "token", "target"}
_TYPE_WORDS |= {"fp128", "x86_fp80", "ppc_fp128"}
_USUAL_TYPES: dict[str, Type] = {name: Real(name) for name in FLOATS}
_USUAL_TYPES |= {f"i{bits}": Integer(bits) for bits in (1, 8, 16, 32, 64)}
_VALUE_WORDS = {"true", "false", "null", "undef", "poison", "zeroinitializer", "splat", "none"}
_EXPRESSIONS = {*CASTS, "getelementptr", "add", "sub", "mul", "shl", "xor"}
_TYPED_ATTRIBUTES = {"byval", "byref", "sret", "elementtype", "inalloca", "preallocated"}


class Scope(Protocol):
    """What a line needs to know of its module."""

    layout: Layout

    def definition(self, name: str) -> str:
        """What follows the `=` for a named type, an attribute group or a metadata node."""
        ...


class Tokens:
    def __init__(self, text: str, scope: Scope, depth: int = 0) -> None:
        self.scope = scope
        self._text, self._depth = _COMMENT.sub(r"\1", text) if "/*" in text else text, depth
        self._tokens = [*_TOKEN.findall(self._text), ""]
        self.at = 0
        self.next: str = self._tokens[0]
        """Empty at the end."""

    def go_to(self, at: int) -> None:
        self.at, self.next = at, self._tokens[at]

    def take(self) -> str:
        if not (token := self.next):
            raise self.lost()
        self.at += 1
        self.next = self._tokens[self.at]
        return token

    def accept(self, *tokens: str) -> bool:
        """Take these, if they come next."""
        if self.next != tokens[0] or (*self._tokens[self.at : self.at + len(tokens)],) != tokens:
            return False
        self.go_to(self.at + len(tokens))
        return True

    def expect(self, *tokens: str) -> None:
        if tokens and not self.accept(*tokens):
            raise self.lost()

    def number(self) -> int:
        if not _NUMBER.fullmatch(self.next):
            raise self.lost()
        digits = self.take()
        number = 0
        for at in range(digits[0] == "-", len(digits), 4000):  # Python limits what it converts.
            number = number * 10 ** len(digits[at : at + 4000]) + int(digits[at : at + 4000])
        return -number if digits[0] == "-" else number

    def since(self, start: int) -> str:
        """The text from that token to here."""
        if start == self.at:
            return ""
        return self._text[self._spans[start][0] : self._spans[self.at - 1][1]]

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return [match.span() for match in _TOKEN.finditer(self._text)]

    def lost(self) -> UnsupportedError:
        return UnsupportedError(f"the syntax of `{self._text.strip()[:80]}`")

    def listed(self, read: Callable[[], T], end: str) -> tuple[T, ...]:
        items: list[T] = []
        while not self.accept(end):
            if items:
                self.expect(",")
            items.append(read())
        return (*items,)

    def group(self) -> str:
        """Skip a pair of brackets, and return what is in them."""
        closers, start = [_OPENERS.get(self.take())], self.at
        while not (len(closers) == 1 and self.next == closers[0]):
            if (token := self.take()) in _OPENERS:
                closers.append(_OPENERS[token])
            elif token == closers[-1]:
                closers.pop()
        text = self.since(start)
        self.take()
        return text

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise LimitError(f"room for types and constants that nest over {MAX_NESTING} deep")
        yield
        self._depth -= 1

    @property
    def has_type(self) -> bool:
        token = self.next
        return token in _TYPE_WORDS or token[:1] == "%" or bool(_INTEGER_TYPE.fullmatch(token))

    def type(self) -> Type:
        token = self.take()
        if usual := _USUAL_TYPES.get(token):
            return usual
        if token == "ptr":
            return self.scope.layout.pointer(self.space())
        if token in ("void", "token"):
            return VOID
        if _INTEGER_TYPE.fullmatch(token):
            return _within_limit(Integer(int(token[1:10])))
        with self._nested():
            return self._derived_type(token)

    def _derived_type(self, token: str) -> Type:
        if token[0] == "%":
            return Tokens(self.scope.definition(token), self.scope, self._depth).type()
        if token == "type":
            return VOID if self.accept("opaque") else self.type()
        if token == "{" or (token == "<" and self.accept("{")):
            struct = Struct(self.listed(self.type, "}"), is_packed=token == "<")
            self.expect(*">" * struct.is_packed)
            return struct
        if token not in "[<" or not self.next.isdecimal():
            raise UnsupportedError(f"the type {self.next if token == '<' else token}")
        length = self.number()
        self.expect("x")
        element = self.type()
        self.expect("]" if token == "[" else ">")
        if token == "[":
            return Array(length, element)
        return _within_limit(Vector(length, element_of(element)))

    def space(self) -> int:
        if not self.accept("addrspace", "("):
            return 0
        number = self.number()
        self.expect(")")
        return number

    def operand(self) -> Operand:
        """A value with its type in front."""
        if self.accept("metadata"):
            start = self.at
            while self.next not in (",", ")"):
                self.group() if self.next in _OPENERS else self.take()
            return Metadata(self.since(start))
        return self.value(self.type())

    def value(self, type: Type) -> Operand:
        token = self.take()
        if token[0] in "%@":
            return Name(type, token)
        if token in ("undef", "poison"):
            return Undefined(type, is_poison=token == "poison")
        if token in ("zeroinitializer", "null", "none", "false", "true"):
            return Literal(type, int(token == "true"))
        if token.startswith('c"'):
            return Elements(type, tuple(Literal(I8, byte) for byte in unescape(token[2:-1])))
        if token in _EXPRESSIONS or token in ("splat", "<", "[", "{"):
            with self._nested():
                return self._compound(token, type)
        self.go_to(self.at - 1)
        if isinstance(type, Real):
            return Literal(type, self._float(type.format))
        if not isinstance(type, Integer):
            raise UnsupportedError(f"the constant {token}")
        return Literal(type, self.number() & ones(type.bits))

    def _compound(self, token: str, type: Type) -> Operand:
        if token in _EXPRESSIONS:
            return self._expression(token, type)
        if token == "splat" and isinstance(type, Vector) and self.accept("("):
            return Elements(type, self.listed(self.operand, ")") * type.length)
        is_packed = token == "<" and self.accept("{")
        items = self.listed(self.operand, "}" if is_packed else _OPENERS.get(token, ">"))
        self.expect(*">" * is_packed)
        return Elements(type, items)

    def _expression(self, opcode: str, type: Type) -> Instruction:
        words = frozenset(self.attributes())
        self.expect("(")
        if opcode in CASTS:
            operand = self.operand()
            self.expect("to")
            self.listed(self.type, ")")
            return Instruction(opcode, type, (operand,), words)
        subject = VOID if opcode != "getelementptr" else self.type()
        self.accept(",")
        return Instruction(opcode, type, self.listed(self.operand, ")"), words, subject)

    @np.errstate(all="ignore")
    def _float(self, format: ieee.Float) -> int:
        """Up to LLVM 22, a float in hex is the double of the same value."""
        token = self.take()
        if special := _NAN.fullmatch(token):
            payload = self.group() if self.next == "(" else "0"
            if not re.fullmatch("0|0x[0-9a-fA-F]+", payload):
                raise self.lost()
            bits = format.infinity | format.quiet * (special[2] in ("nan", "qnan"))
            return bits | format.sign * (special[1] == "-") | int(payload, 16) & format.fraction
        if exact := re.fullmatch(r"(?:0x[HR]|f0x)([0-9A-F]+)", token):
            return int(exact[1], 16) & ones(format.bits)
        if re.fullmatch(r"[-+]?[0-9]+\.[0-9]*(e[-+]?[0-9]+)?", token):
            return int(format.encode(np.array([float(token)]))[0])
        if not re.fullmatch(r"0x[0-9A-F]{1,16}", token):
            raise self.lost()
        double = np.array([int(token, 16)], np.uint64)
        is_signaling = bool(ieee.DOUBLE.is_signaling(double)[0])
        return int(format.convert(double, ieee.DOUBLE)[0]) ^ format.quiet * is_signaling

    def attributes(self) -> dict[str, Any]:
        """Words, up to the next type, value or punctuation."""
        found: dict[str, Any] = {}
        while self._has_attribute:
            word = self.take()
            if word[0] == "#":
                group = self.scope.definition(word).strip("{}")
                with self._nested():
                    found |= Tokens(group, self.scope, self._depth).attributes()
            elif word[0] == '"':
                found[word[1:-1]] = self.take()[1:-1] if self.accept("=") else ""
            elif word[0] == "!":
                found[word] = self._node()
            else:
                found[word] = self._argument(word)
        return found

    @property
    def _has_attribute(self) -> bool:
        token = self.next
        if not token[:1].isalpha() or token in _USUAL_TYPES:
            return token[:1] in ("#", '"', "!")
        is_value = token in _VALUE_WORDS or token in _EXPRESSIONS or token.startswith(('c"', "f0x"))
        return not is_value and not self.has_type

    def _node(self) -> str:
        """Metadata, by its number or written in place."""
        token = self.take()
        return f"!{{{self.group()}}}" if token == "!" else token

    def _argument(self, word: str) -> object:
        if self.accept("="):
            return self.take()
        if word in ("align", "cc") and self.next != "(":
            return self.number()
        if self.next != "(" or word in ("inbounds", "nuw", "nusw", "nsw"):
            return ""
        if word in _TYPED_ATTRIBUTES:
            self.take()
            return self.listed(self.type, ")")[0]
        if word == "range":
            self.take()
            self.type()
            return self.listed(self.number, ")")
        text = self.group()
        return int(text) if re.fullmatch("[0-9]{1,20}", text) else text


def _within_limit(type: Integer | Vector) -> Type:
    if not 0 < type.bits <= MAX_BITS:
        raise LimitError(f"room for a value of over {MAX_BITS} bits")
    return type


def unescape(text: str) -> bytes:
    """The bytes of a string, or of a name in quotes."""
    data = text.encode(errors="surrogateescape")
    escapes = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")
    return escapes.sub(lambda x: x[1] if x[1] == b"\\" else bytes.fromhex(x[1].decode()), data)


def bare(name: str) -> str:
    """A name without its sigil and its quotes."""
    return unescape(name[1:].strip('"')).decode(errors="surrogateescape")
