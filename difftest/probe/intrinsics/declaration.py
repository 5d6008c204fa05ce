"""What an LLVM says about one of its intrinsics."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from difftest.model.probe import Call, family_of, words_of
from difftest.model.target import Backend

DERIVED = "?"
"""Stands for a type that is computed from an overloaded one, such as its element type."""


class Sort(StrEnum):
    """A class of types that an overload may admit. The value is one of its members."""

    INTEGERS = "<4 x i32>"
    FLOATS = "<4 x float>"
    POINTER = "ptr"
    INTEGER = "i32"
    FLOAT = "float"


class Parameter(NamedTuple):
    type: str
    """As IR writes it, with $0 for the first overloaded type."""
    is_immediate: bool = False
    allowed: range | None = None
    """The values that an immediate is declared to have."""

    @classmethod
    def immediate(cls, type: str, bounds: Sequence[int] | None) -> Parameter:
        """`bounds` are half open, and may be written signed or unsigned."""
        if type == "i1" or not bounds:
            return cls(type, True, range(2) if type == "i1" else None)
        low, high = bounds
        wrap = 2 ** int(type[1:]) if high <= low and type[1:].isdigit() else 0
        return cls(type, True, range(low, high + wrap))


class Declaration(NamedTuple):
    name: str
    result: str
    parameters: tuple[Parameter, ...]
    overloads: tuple[frozenset[Sort], ...] = ()
    is_convergent: bool = False

    @property
    def backend(self) -> Backend:
        return Backend.for_intrinsic(self.name)

    @property
    def family(self) -> str:
        return family_of(self.name)

    @property
    def signature(self) -> str:
        def text(parameter: Parameter) -> str:
            type, is_immediate, allowed = parameter
            bounds = f" {allowed[0]}..{allowed[-1]}" if allowed and type != "i1" else ""
            return f"{type}{' immarg' * is_immediate}{bounds}"

        return f"{self.result} ({', '.join(map(text, self.parameters))})"

    @property
    def obstacle(self) -> str | None:
        """Why no call of it can stand alone in a function, if none can."""
        types = " ".join([self.result, *(parameter.type for parameter in self.parameters)])
        if special := re.search(r"metadata|token|label", types):
            return f"it has an operand or a result of type {special[0]}"
        if "internal" in words_of(self.name):
            return "LLVM keeps it for its own passes"
        if "..." in types:
            return "it is variadic"
        if DERIVED in types or not all(self.overloads):
            return "it has a type that is derived from another"
        return None

    def fits(self, call: Call) -> bool:
        has_arguments = all(n < len(self.parameters) for n, _ in call.constants)
        return has_arguments and len(call.types) == len(self.overloads)

    def with_constant(self, call: Call, number: int, value: int) -> Call:
        constants = dict(call.constants) | {number: value}
        if value == 0 and self.parameters[number].is_immediate:
            del constants[number]
        return call._replace(constants=tuple(sorted(constants.items())))
