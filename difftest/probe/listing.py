"""Telling an intrinsic's own instructions from those that only move its operands about."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

from difftest.model.code import Module
from difftest.model.probe import words_of
from difftest.model.target import Backend, Part
from difftest.probe.flow import Arrival, Trace
from difftest.probe.frame import Signature


class Line(NamedTuple):
    mnemonic: str
    operands: str

    @property
    def words(self) -> list[str]:
        return re.split(r"[._:]+", self.mnemonic.lower())

    def __str__(self) -> str:
        return f"{self.mnemonic} {self.operands}".rstrip()


@dataclass(frozen=True)
class Listing(Part, ABC):
    """The code of one call."""

    frame: ClassVar[re.Pattern[str]]
    """Matches the mnemonics that enter and leave the function."""
    glue: ClassVar[re.Pattern[str]]
    """Likewise those that only move operands about."""
    whole_warp: ClassVar[re.Pattern[str]]
    """Those that all lanes must run together."""
    cross_lane: ClassVar[re.Pattern[str]]
    """Those that read other lanes."""
    least_likeness: ClassVar[float]
    """The share of an intrinsic's name that is in an instruction which it is named after."""
    topic_words: ClassVar[int]
    """How many words of a mnemonic make its opcode."""

    name: str
    lines: tuple[Line, ...]
    arrival: Arrival

    @staticmethod
    @lru_cache(maxsize=4096)  # Most targets get the same text.
    def read(name: str, function: str, arrival: Arrival) -> Listing:
        """`name` is the intrinsic's."""
        own = Listing.of(Backend.for_intrinsic(name))
        parts = ((*x.split(), "") for x in own.statements(function) if re.match(r"\s*[a-z@]", x))
        lines = tuple(Line(first, " ".join(rest).strip()) for first, *rest in parts)
        return own(name, lines, arrival)

    @staticmethod
    @abstractmethod
    def statements(function: str) -> list[str]: ...

    @staticmethod
    @abstractmethod
    def arrival_of(signature: Signature, target: Any, llvm: int) -> Arrival: ...

    @abstractmethod
    def follow(self, before: Sequence[Line], main: Line) -> Trace: ...

    @staticmethod
    @abstractmethod
    def alone(line: Line, code: Module, target: Any) -> Module:
        """One line of `code` in a module for another target. The rest was chosen for its own."""

    @property
    def arguments_read(self) -> set[int] | None:
        """The arguments that it makes use of, if its code shows that."""
        return None

    @cached_property
    def trace(self) -> Trace:
        main = self.main
        return self.follow(self.lines[: self.lines.index(main)], main) if main else Trace()

    @property
    def summary(self) -> str:
        """The main instruction, without what changes with the allocation of registers."""
        return self.trace.text

    def is_named_after(self, line: Line) -> bool:
        return self._likeness(line) >= self.least_likeness

    def naming(self, line: Line) -> tuple[list[str], str]:
        """The words of the intrinsic's name, and the text in which to look for them."""
        words = [piece for word in words_of(self.name) for piece in word.lower().split("_")]
        return words, line.mnemonic.lower()

    @property
    def body(self) -> list[Line]:
        return [line for line in self.lines if not self.frame.match(line.mnemonic)]

    @cached_property
    def work(self) -> list[Line]:
        """What is not glue, or is glue that the intrinsic is named after."""
        return [x for x in self.body if not self.glue.match(x.mnemonic) or self._is_named(x)]

    @cached_property
    def main(self) -> Line | None:
        """The instruction that is most like the intrinsic's name."""
        lines = self.work or [line for line in self.body if re.match(r"([sv]_)?mov", line.mnemonic)]
        return max(lines, key=self._likeness, default=None)

    @cached_property
    def is_direct(self) -> bool:
        """Whether the intrinsic is one instruction, and is named after it."""
        return len(self.work) == 1 and self.is_named_after(self.work[0])

    def _likeness(self, line: Line) -> float:
        words, text = self.naming(line)
        return sum(word in text for word in words) / len(words) if words else 0

    def _is_named(self, line: Line) -> bool:
        return self._likeness(line) == 1
