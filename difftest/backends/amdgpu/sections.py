"""What a file of AMDGCN holds: code, data, and the descriptors of its kernels."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

from difftest.backends.amdgpu.assembly import INLINE, Statement, parse_statement

SYMBOL = r'(?:"[^"]*"|[\w.$]+)'
_LINE = re.compile(r'(?:[^;"\n]|"(?:[^"\\\n]|\\.)*")*')
_LABEL = re.compile(rf"({SYMBOL}):")
_ALIAS = re.compile(rf"(?:\.set ({SYMBOL}),|({SYMBOL}) =) ({SYMBOL})(?:\+(\d{{1,12}}))?")
_COMMON = re.compile(rf"\.(comm|lcomm|amdgpu_lds)\s+({SYMBOL}), ?(\d{{1,12}})(?:, ?(\d{{1,9}}))?")


@dataclass
class Variable:
    align: int
    directives: list[str] = field(default_factory=list)
    is_in_lds: bool = False


@dataclass
class Function:
    """Its lines are instructions and labels."""

    name: str
    lines: list[str] = field(default_factory=list)
    registers: dict[int, int] = field(default_factory=dict)
    """The values that `.AMDGPU.config` gives them before it starts."""
    inline: set[int] = field(default_factory=set)
    """The numbers of the lines that come from inline assembly."""

    @cached_property
    def statements(self) -> list[Statement]:
        return [*map(parse_statement, self.lines)]

    @property
    def listing(self) -> str:
        return "\n".join(
            "\t" * (not line.endswith(":")) + line + INLINE * (at in self.inline)
            for at, line in enumerate(self.lines)
        )


class File:
    def __init__(self, text: str) -> None:
        self.functions: dict[str, Function] = {}
        self.variables: dict[str, Variable] = {}
        self.aliases: dict[str, tuple[str, int]] = {}
        self.descriptors: dict[str, dict[str, int]] = {}
        """The `.amdhsa_` settings of each kernel, without that prefix."""
        self._is_text, self._align = True, 1
        self._current: Function | Variable | dict[str, int] | None = None
        self._config: list[str] = []
        self._is_inline = False
        for line in text.partition(".amdgpu_metadata")[0].split("\n"):
            if code := _LINE.match(line)[0].strip():  # type: ignore[index]
                self._read(code)
            elif "#ASM" in line:
                self._is_inline = "#ASMSTART" in line

    def _read(self, line: str) -> None:
        word, rest = (*line.split(maxsplit=1), "")[:2]
        current = self._current
        if label := _LABEL.fullmatch(line):
            self._begin(label[1].strip('"'), line)
        elif word in (".text", ".data", ".bss", ".section"):
            self._is_text = word == ".text" or rest.strip('"').startswith(".text")
        elif word == ".p2align" and (power := re.match(r"\d\d?", rest)):
            self._align = 1 << int(power[0])
        elif word == ".amdhsa_kernel":
            self._current = self.descriptors.setdefault(rest.strip('"'), {})
        elif word.startswith(".amdhsa_") and isinstance(current, dict):
            # An expression is that of a flag which depends on the callees.
            current[word.removeprefix(".amdhsa_")] = (
                int(rest) if re.fullmatch("[0-9]{1,12}", rest) else 1
            )
        elif word in (".size", ".end_amdhsa_kernel"):
            self._current, self._align = None, 1
        elif common := _COMMON.fullmatch(line):
            variable = Variable(
                int(common[4] or 1), [f".zero {common[3]}"], common[1] == "amdgpu_lds"
            )
            self.variables[common[2].strip('"')] = variable
        elif alias := _ALIAS.fullmatch(line):
            self.aliases[(alias[1] or alias[2]).strip('"')] = (
                alias[3].strip('"'),
                int(alias[4] or 0),
            )
        elif isinstance(current, Variable):
            current.directives.append(line)
        elif isinstance(current, Function) and not word.startswith("."):
            self._add(current, line)
        elif word == ".long":
            self._config.append(rest)

    def _add(self, function: Function, line: str) -> None:
        if self._is_inline:
            function.inline.add(len(function.lines))
        function.lines.append(line)

    def _begin(self, name: str, line: str) -> None:
        if name.endswith("$local"):
            self.aliases[name] = name.removesuffix("$local").removeprefix(".L"), 0
        elif not self._is_text:
            self._current = self.variables[name] = Variable(self._align)
        elif isinstance(self._current, Function):
            self._add(self._current, line)
        elif not name.startswith(".Lfunc_end"):
            pairs = zip(self._config[::2], self._config[1::2], strict=False)
            registers = {int(x): int(y) for x, y in pairs if re.fullmatch("[0-9]{2,20}", x + y)}
            self._current = self.functions[name] = Function(name, registers=registers)
            self._config = []
