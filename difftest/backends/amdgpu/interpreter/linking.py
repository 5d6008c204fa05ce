"""Giving the code and the data of a file their addresses. AMDGPUUsage, "Relocation Records"."""

from __future__ import annotations

import re
from codecs import escape_decode
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.assembly import LABEL, Statement
from difftest.backends.amdgpu.interpreter.terms import integer
from difftest.backends.amdgpu.sections import SYMBOL, File, Function, Variable
from difftest.machine.errors import LimitError, TrapError, UnsupportedError
from difftest.machine.launch import Launch
from difftest.machine.memory import home_of, window
from difftest.machine.pages import MAX_PAGES, PAGE
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes

RETURN_ADDRESS = 0x1D_0000_0000
"""That of the function which the run starts with."""

_CODE = 0x1E_0000_0000
_SIZES = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}
_REFERENCE = re.compile(
    rf"\(?({SYMBOL})\)?(?:@(?:(rel|gotpcrel|abs)(?:32|64)?)(?:@(lo|hi))?)?((?:[-+]\d{{1,20}})*)"
)
_DISTANCE = re.compile(rf"\(?({SYMBOL})-({SYMBOL})\)?(&4294967295|>>32)?")
_SYMBOLIC = re.compile(r"@|\.L")


class Line(NamedTuple):
    statement: Statement
    address: int
    is_symbolic: bool


class Linker:
    """It places each symbol on first use, unless the launch has.

    Only distances from `s_getpc` matter, so an instruction takes one word, and its symbol more.
    """

    def __init__(self, file: File, launch: Launch) -> None:
        self.file, self._memory = file, launch.memory
        self.lines: list[Line] = []
        """Those of the functions that have been placed. Each ends with an empty one."""
        self.labels: dict[str, int] = {}
        self._entries: dict[int, int] = {}
        self._addresses = {
            x: start for name, start in launch.symbols.items() for x in (name, f".L{name}")
        }
        self._defined: set[str] = set()

    def entry(self, function: Function) -> int:
        """The number of its first line."""
        if function.name not in self.labels:
            self.labels[function.name] = len(self.lines)
            address = self.lines[-1].address + 256 if self.lines else _CODE
            for statement in (*function.statements, Statement("")):
                text = " ".join(statement.operands)
                is_symbolic = bool(_SYMBOLIC.search(text)) and "branch" not in statement.mnemonic
                self._entries.setdefault(address, len(self.lines))
                if statement.mnemonic == LABEL:
                    self.labels[text] = len(self.lines)
                self.lines.append(
                    Line(statement, address, is_symbolic and statement.mnemonic != LABEL)
                )
                literal = is_symbolic * (8 if statement.mnemonic.endswith("64") else 4)
                address += 0 if statement.mnemonic == LABEL else 4 + literal
        return self.labels[function.name]

    def line_at(self, address: int) -> int:
        if address in self._entries:
            return self._entries[address]
        names = [name for name, start in self._addresses.items() if start == address]
        if not names:
            raise TrapError(f"it jumps to {address:#x}, where no code is")
        for name in (x for x in names if x in self.file.functions):
            return self.entry(self.file.functions[name])
        raise UnsupportedError(f"the body of {names[0]}")

    def resolved(self, line: Line) -> Statement:
        """With numbers for its symbols."""
        operands = (
            self._operand(x, line.address + 4) if _SYMBOLIC.search(x) else x
            for x in line.statement.operands
        )
        return line.statement._replace(operands=(*operands,))

    def _operand(self, text: str, place: int) -> str:
        if (distance := _DISTANCE.fullmatch(text)) and {
            distance[1],
            distance[2],
        } <= self.labels.keys():
            goal, start = (self.lines[self.labels[x]].address for x in distance.groups()[:2])
            return f"lit64({goal - start >> 32 * (distance[3] == '>>32'):#x})"
        if not (match := _REFERENCE.fullmatch(text)):
            raise UnsupportedError(f"the operand {text}")
        name, kind, half, addend = match.groups()
        value = self.address(name.strip('"'))
        if kind == "gotpcrel":
            value = self._slot(name, value)
        value += _sum(addend) - place * (kind in ("rel", "gotpcrel"))
        return f"lit64({(value >> 32 * (half == 'hi')) % 2 ** (32 if half else 64):#x})"

    def _slot(self, name: str, value: int) -> int:
        """That of the global offset table which holds a symbol's address."""
        if (key := f"{name}@got") not in self._addresses:
            self._addresses[key] = self._memory.reserve(Space.GLOBAL, 8, PAGE)
            self._memory.define(self._addresses[key], np.array([value], "<u8").view(np.uint8))
        return self._addresses[key]

    def address(self, name: str) -> int:
        """In its own segment."""
        name, offset = self.file.aliases.get(name, (name, 0))
        if name not in self.file.variables and name not in self.file.functions:
            name = next(
                (x for x in (f".L{name}",) if x in self.file.variables or x in self.file.functions),
                name,
            )
        variable = self.file.variables.get(name)
        if name not in self._addresses:
            space = Space.SHARED if variable and variable.is_in_lds else Space.GLOBAL
            size = len(self.content(variable, is_linked=False)) if variable else 1
            self._addresses[name] = self._memory.reserve(space, size, 4096)
        start = self._addresses[name]
        if variable and name not in self._defined:
            self._defined.add(name)
            self._memory.define(start, self.content(variable))
        return start - window(home_of(start)) + offset

    def content(self, variable: Variable, *, is_linked: bool = True) -> Bytes:
        data = bytearray()
        for line in variable.directives:
            word, rest = (*line.split(maxsplit=1), "")[:2]
            numbers = [integer(x.strip()) for x in rest.split(",")]
            if word in _SIZES:
                for text in rest.split(","):
                    data += (self._datum(text.strip(), is_linked) % 256 ** _SIZES[word]).to_bytes(
                        _SIZES[word], "little"
                    )
            elif word in (".ascii", ".asciz") and re.fullmatch(
                r'"([^\\]|\\([0-3][0-7][0-7]|[bfnrt"\\]))*"', rest
            ):
                data += escape_decode(rest[1:-1].encode(errors="replace"))[0] + b"\0" * (
                    word == ".asciz"
                )
            elif word in (".zero", ".space") and numbers[0] is not None:
                if numbers[0] > MAX_PAGES * PAGE:
                    raise LimitError(f"room for a variable of {numbers[0]:,} bytes")
                data += bytes([([*numbers, 0][1] or 0) & 0xFF]) * numbers[0]
            else:
                raise UnsupportedError(f"the directive {word}")
        return np.frombuffer(bytes(data), np.uint8)

    def _datum(self, text: str, is_linked: bool) -> int:
        if (number := integer(text)) is not None or not is_linked:
            return number or 0
        if not (match := _REFERENCE.fullmatch(text)) or match[2]:
            raise UnsupportedError(f"the initializer {text}")
        return self.address(match[1].strip('"')) + _sum(match[4])


def _sum(addends: str) -> int:
    return sum(map(int, re.findall(r"[-+]\d+", addends)))
