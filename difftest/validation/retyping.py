"""The same function on plainer types. A type that stays is one that the fault needs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from difftest.ir.module import Module
from difftest.ir.operations import stem
from difftest.ir.syntax import Literal
from difftest.ir.tokens import Tokens
from difftest.ir.types import FLOATS, Real
from difftest.programs.palette import FLOAT, decoded, literal

_VECTOR = re.compile(r"<\d+ x ([^<>]+)>")
_ELEMENTS = re.compile(r"<(\w+ [^<>x]*(?:0x[^<>]*)?)>")
_SPLAT = re.compile(r"splat \(\w+ ([^)]*)\)")
_SCALAR = re.compile(r"\b(?:i(?!1\b|32\b)\d+|half|bfloat|double)\b")
_MOVES = re.compile(r"element |shufflevector |vector\.|masked")
_HEX = re.compile(r"\b0x[HR]?[0-9A-F]+\b")


def retyped(text: str) -> Iterator[str]:
    text = re.sub(r"@(llvm\.(?!nvvm|amdgcn)[\w.]+)", lambda x: f"@{stem(x[1])}", text)
    if _VECTOR.search(text) and not _MOVES.search(text):
        yield from dict.fromkeys(_scalar(text, place) for place in range(4))
    for name in dict.fromkeys(_SCALAR.findall(text)):
        if re.search(rf"\b{name} @llvm\.amdgcn\.(ballot|[if]cmp)|ballot\S*\({name}\b", text):
            continue  # A mask must have a bit for each lane.
        if name not in FLOATS:
            yield re.sub(rf"\b{name}\b", "i32", text)
        elif "fptrunc.round" not in text:  # LLVM's verifier does not check that it narrows.
            yield _HEX.sub(partial(_as_float, name), re.sub(rf"\b{name}\b", "float", text))


def _scalar(text: str, place: int) -> str:
    """Of each constant, the element at that place."""

    def element(match: re.Match[str]) -> str:
        items = match[1].split(", ")
        return items[place % len(items)].partition(" ")[2]

    return _ELEMENTS.sub(element, _SPLAT.sub(r"\1", _VECTOR.sub(r"\1", text)))


def _as_float(type: str, match: re.Match[str]) -> str:
    constant = match[0]
    if constant[2] not in {"half": "H", "bfloat": "R"}.get(type, "0123456789ABCDEF"):
        return constant
    value = Tokens(constant, Module("")).value(Real(type))
    assert isinstance(value, Literal)
    return literal(FLOAT, decoded(Real(type), value.bits)).text
