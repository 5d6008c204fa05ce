"""On a new processor, the assembler may refuse a line that llc puts into every function.

That is one fault. It would hide all others, unless the line is kept from the assembler.
"""

import re
from collections.abc import Iterable
from functools import cache

from difftest.model.route import Route
from difftest.model.target import Target
from difftest.toolchain.assembler import Assembler
from difftest.toolchain.llc import Llc
from difftest.toolchain.outcome import Status, Unit

EMPTY_FUNCTION = "define void @{}() {{\n  ret void\n}}\n"


@cache
def refused_lines(
    llc: Llc, assembler: Assembler | None, target: Target, timeout: float
) -> dict[str, str]:
    """Those of an empty function, with what the assembler says of each."""
    found: dict[str, str] = {}
    if target.is_modelled or not assembler:
        return found
    unit = Unit("test_empty", EMPTY_FUNCTION.format("test_empty"))
    code = llc.compile([unit], target, Route(), timeout)[unit.name].code
    while code:
        outcome = assembler.assemble([code], (), target, timeout)[code]
        line = outcome.message.rpartition(": ")[2]
        if outcome.status is not Status.REFUSED or not line or not has_line(code.function, line):
            break
        found[line] = outcome.message
        code = code._replace(function=without_lines(code.function, [line]))
    return found


def has_line(text: str, line: str) -> bool:
    return without_lines(text, [line]) != text


def without_lines(text: str, lines: Iterable[str]) -> str:
    for line in lines:
        text = re.sub(rf"(?m)^[ \t]*{re.escape(line)}[ \t]*$", "", text)
    return text
