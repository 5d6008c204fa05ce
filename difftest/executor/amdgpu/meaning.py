"""The two opinions on what an op computes: the reference's, and its instruction's.

They may share arithmetic and layouts, but never the wiring of operands and modifiers.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, singledispatch
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from difftest.executor.views import View
from difftest.executor.warp import UnsupportedError
from difftest.model.amdgcn import Statement
from difftest.model.gfx import GfxTarget
from difftest.model.op import Op
from difftest.model.operands import Scalar

Dwords = NDArray[np.uint32]
"""A value as [lane, word], the lowest bits first. What is narrower than a word is zero-extended."""
Values = dict[str, Dwords]
"""By their names in the op's signature."""
Viewer = Callable[[Values, GfxTarget], Iterable[View]]


class UnspecifiedError(UnsupportedError):
    """The manual does not say what an instruction does. The message names the feature."""


@dataclass(frozen=True)
class Semantics:
    """`apply` knows nothing of `draw`, so an op can be fed constants and modified operands."""

    draw: Callable[[np.random.Generator, GfxTarget, bool], Values]
    """`draw(rng, target, special)` gives valid inputs, on which a wrong operand or modifier shows.
    With `special` they include the ends of ranges."""
    apply: Callable[[Values, GfxTarget], Values]
    """The results for any inputs. It raises `UndefinedError` where the ISA gives none."""
    free: frozenset[str] = frozenset()
    """The inputs that may hold any bits."""
    view_inputs: Viewer = lambda values, target: ()
    view_results: Viewer = lambda values, target: ()
    """For `difftest run`: its inputs as matrices; and its results, given all its values."""
    undefined: int = 0
    """The bits of each word of a result that may come out either way."""
    constants: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For the inputs where the instruction reads a constant or an SGPR in another way than a VGPR
    with the same bits, the values on which that shows."""


@singledispatch
def semantics(op: Op) -> Semantics | None:
    """What a legal `op` computes, if the executor covers it."""
    return None


class Operands(Protocol):
    """What an instruction sees of the wave."""

    @property
    def target(self) -> GfxTarget: ...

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
