"""Which argument of a call each byte of an instruction's operands comes from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

NAME = re.compile(r"\barg\d+(?:\[\d+:\])?|\b_\b")
"""In a traced instruction: an argument, its bytes from some offset on, or none."""


class Piece(NamedTuple):
    argument: int
    offset: int | None
    """Which of its bytes. None for anything that was computed from it."""

    def __str__(self) -> str:
        return f"arg{self.argument}" + f"[{self.offset}:]" * bool(self.offset)


Byte = frozenset[Piece] | int
"""A constant, or the pieces that were merged into it."""
Value = tuple[Byte, ...]
Arrival = tuple[tuple[str, Value], ...]
"""Where a function finds its arguments: registers or parameters, with what each holds."""

NOISE = Piece(-1, 0)
"""Bits that belong to no argument, such as the upper half of a 16-bit argument's register."""
UNKNOWN: Byte = frozenset({NOISE})


def bytes_of(argument: int, size: int, start: int = 0) -> Value:
    return tuple(frozenset({Piece(argument, start + i)}) for i in range(size))


def pieces(byte: Byte) -> frozenset[Piece]:
    return frozenset() if isinstance(byte, int) else byte - {NOISE}


def arguments_in(values: Iterable[Value]) -> set[int]:
    return {piece.argument for value in values for byte in value for piece in pieces(byte)}


def computed(sources: Iterable[Value]) -> Byte:
    """Any byte of the result of an instruction that does more than move its sources."""
    return frozenset(Piece(argument, None) for argument in arguments_in(sources)) or UNKNOWN


def _runs(value: Value) -> Iterator[tuple[int, frozenset[Piece]]]:
    """The bytes that do not just continue the one before, with their places."""
    expected: Set[Piece] | None = None
    for place, own in enumerate(map(pieces, value)):
        if own != expected or (not own and place % 4 == 0):
            yield place, own
        expected = {x._replace(offset=None if x.offset is None else x.offset + 1) for x in own}


def spell(value: Value) -> str:
    """As in `[arg1|arg2, arg3]`, where two arguments share the first word. `_` is none of them."""
    words: dict[int, list[str]] = {}
    for place, own in _runs(value):
        words.setdefault(place // 4, []).append("&".join(sorted(map(str, own))) or "_")
    texts = ["|".join(names).removesuffix("|_") for names in words.values()]
    return f"[{', '.join(texts)}]" if texts[1:] and {*texts} != {"_"} else texts[0]


class Trace(NamedTuple):
    """An instruction, with the arguments in place of the registers that hold them."""

    text: str = ""
    operands: tuple[Value, ...] = ()
    """The registers and constants that it reads."""
    followed: frozenset[int] = frozenset()
    """The arguments for which it is known where the function finds them."""

    @property
    def order(self) -> list[int]:
        """The arguments, by where each first appears."""
        return [*dict.fromkeys(piece.argument for piece in self._starts)]

    @property
    def repeated(self) -> list[int]:
        return sorted({x.argument for x, n in Counter(self._starts).items() if n > 1})

    @property
    def homeless(self) -> list[int]:
        """The arguments that have no byte to themselves. What is computed may keep them apart."""
        shared = (byte for value in self.operands for byte in value if not isinstance(byte, int))
        owners = {x.argument for own in shared for x in own if len(own) == 1 or x.offset is None}
        return sorted(self.followed - owners)

    @property
    def has_vacancy(self) -> bool:
        """Whether an operand holds no argument, or one that another holds too."""
        return bool(self.repeated) or not all(arguments_in([value]) for value in self.operands)

    @property
    def _starts(self) -> list[Piece]:
        runs = (own for value in self.operands for _, own in _runs(value))
        return [piece for own in runs for piece in sorted(own, key=str)]
