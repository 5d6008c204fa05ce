"""The functions and the variables that a file of PTX declares."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

from difftest.backends.nvptx.assembly import Statement, parse_body

_NOISE = re.compile(r"//.*|^\s*\.(?:loc|file)\s.*|^\s*\.section\s[^{]*\{[^}]*\}", re.M)
_HEAD = re.compile(
    r"\.(?P<kind>func|entry)\s+(?:\.attribute\S*\s*)?(?:\((?P<result>[^)]*)\)\s*)?"
    r"(?P<name>[\w$%]+)\s*(?:\((?P<parameters>[^)]*)\))?[^;{]*(?P<end>[;{])"
)
_BRACE = re.compile("[{}]")
_DECLARATION = re.compile(
    r"(?P<extern>\.extern\s+)?\.(?P<space>global|shared|const|local|param)\s+"
    r"(?P<traits>(?:\.\S+\s+(?:\d+\s+)?)+)(?P<name>[\w$%]+)"
    r"(?P<shape>(?:\[\d{0,12}\])*)(?:\s*=\s*(?P<initializer>[^;]+))?"
)
_REGISTERS = re.compile(r"\.reg\s+\.(?:pred|[a-z]+(\d{1,3})(x2)?)\s+([^;]+);")
_ALIAS = re.compile(r"^\.alias ([\w$]+), ([\w$]+);", re.M)


class Declaration(NamedTuple):
    name: str
    space: str
    bits: int
    """Those of an element."""
    length: int | None
    align: int
    initializer: str
    is_external: bool
    text: str

    @property
    def size(self) -> int:
        return (self.length or 0) * self.bits // 8


def declarations(text: str) -> Iterator[Declaration]:
    for match in _DECLARATION.finditer(text):
        if not (type := re.search(r"\.(?:[bfsu]|bf)(8|16|32|64|128)\b", match["traits"])):
            continue
        bits, shape = int(type[1]), match["shape"]
        count = None if "[]" in shape else prod(map(int, re.findall(r"\d+", shape)))
        # After `.ptr`, an alignment is that of what it points to.
        align = re.search(r"\.align (\d{1,9})", match["traits"].partition(".ptr")[0])
        yield Declaration(
            *(
                match["name"],
                match["space"],
                bits,
                count,
                int(align[1]) or 1 if align else bits // 8,
            ),
            *(match["initializer"] or "", bool(match["extern"]), match[0]),
        )


@dataclass(frozen=True)
class Function:
    name: str
    results: tuple[Declaration, ...]
    parameters: tuple[Declaration, ...]
    text: str

    @property
    def body(self) -> str:
        return self.text.partition("{")[2]

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        return (*parse_body(self.text),)

    @cached_property
    def variables(self) -> dict[str, Declaration]:
        """Nested blocks declare a name again for each call. The largest stands for them all."""
        directives = "\n".join(re.findall(r"(?:^|(?<=[;{]))\s*(\.[^;]*;)", self.body))
        return {x.name: x for x in sorted(declarations(directives), key=lambda x: x.size)}

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The bytes of its parameters and results, and of those that it passes."""
        declared = *self.results, *self.parameters, *self.variables.values()
        return {x.name: x.size for x in declared if x.space == "param" and x.length is not None}

    @cached_property
    def widths(self) -> dict[str, int]:
        """The bits of the declared registers. `%r<9>` is entered as `%r`."""
        return {
            name.strip().partition("<")[0]: int(bits or 1) * (2 if is_pair else 1)
            for bits, is_pair, names in _REGISTERS.findall(self.body)
            for name in names.split(",")
        }


class File:
    def __init__(self, text: str) -> None:
        text, outside, at = _NOISE.sub("", text), [], 0
        self.functions: dict[str, Function] = {}
        while head := _HEAD.search(text, at):
            outside.append(text[at : head.start()])
            at = head.end() if head["end"] == ";" else _end_of_block(text, head.end())
            if head["end"] == "{":
                results, parameters = (
                    (*declarations(head[x] or ""),) for x in ("result", "parameters")
                )
                self.functions[head["name"]] = Function(
                    head["name"], results, parameters, text[head.start() : at]
                )
        rest = "\n".join([*outside, text[at:]])
        self.variables = {x.name: x for x in declarations(rest)}
        self.functions |= {
            x: self.functions[y] for x, y in _ALIAS.findall(rest) if y in self.functions
        }


def _end_of_block(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return brace.end()
    return len(text)
