"""What the instructions of the families compute.

They may share arithmetic and layouts with the references, but never the wiring of operands.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Protocol

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.errors import UnsupportedError
from difftest.machine.semantics import Machine, load_semantics
from difftest.model.operands import Scalar
from difftest.numerics.layout import Dwords

GfxMachine = Machine[GfxTarget]


class UnspecifiedError(UnsupportedError):
    """The manual does not say what an instruction does. The message names the feature."""


class Operands(Protocol):
    """What an instruction sees of the wave."""

    @property
    def target(self) -> GfxTarget: ...

    @property
    def clamps_overflow(self) -> bool: ...

    def read(self, index: int, type: Scalar) -> Dwords:
        """Operand `index`, where 0 is the destination as it was before.

        An SGPR is the same in every lane, a constant is expanded as the hardware does for `type`,
        and `-v0`, `|v0|` and `v0.h` are applied. Modifiers after the operands are not.
        """
        ...


Handler = Callable[[Statement, Operands], Dwords]
"""From an instruction to the new value of its destination, in all lanes."""

_HANDLERS: list[tuple[re.Pattern[str], Handler]] = []


def instruction(mnemonics: str) -> Callable[[Handler], Handler]:
    """Register what the instructions that match this expression compute."""

    def register(handler: Handler) -> Handler:
        _HANDLERS.append((re.compile(mnemonics), handler))
        return handler

    return register


@cache
def handler_for(mnemonic: str) -> Handler | None:
    load_semantics(AMDGPU)
    return next((handler for pattern, handler in _HANDLERS if pattern.fullmatch(mnemonic)), None)


def number(statement: Statement, name: str) -> int:
    """The modifier `cbsz:2`, which is zero if it is absent."""
    return int(word(statement, name) or "0", 0)


def bits(statement: Statement, name: str, default: int = 0) -> list[int]:
    """The modifier `neg_lo:[1,0,0]`, padded to four."""
    given = [int(digit) for digit in re.findall(r"\d", word(statement, name) or "")]
    return given + [default] * (4 - len(given))


def word(statement: Statement, name: str) -> str | None:
    """What follows the colon of a modifier."""
    values = (x.partition(":")[2] for x in statement.modifiers if x.startswith(f"{name}:"))
    return next(values, None)
