"""The text and the constraints of inline assembly. LangRef, "Inline Assembler Expressions"."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from difftest.ir.tokens import bare
from difftest.machine.errors import UnsupportedError

_PLACEHOLDER = re.compile(r"\$(?:(\$)|(\d+)|\{(\d+)(?::r)?\}|\{:uid\})")


class Template(NamedTuple):
    text: str
    codes: list[str]
    """The constraint of each output, and then of each input, as in `v` or `0`."""
    outputs: int

    @classmethod
    def parse(cls, assembly: str) -> Template:
        text, constraints = (bare(f"@{x}") for x in re.findall(r'"[^"]*"', assembly))
        codes = [x for x in constraints.split(",") if x and not x.startswith("~")]
        return cls(text, [x.lstrip("=&") for x in codes], sum(x.startswith("=") for x in codes))

    def filled(self, names: Sequence[str]) -> str:
        """With a name for each constraint."""

        def substitute(match: re.Match[str]) -> str:
            number = match[2] or match[3]
            if number and int(number) >= len(names):
                raise UnsupportedError(f"the operand ${number} of inline assembly")
            return names[int(number)] if number else match[1] or "0"

        return _PLACEHOLDER.sub(substitute, self.text)
