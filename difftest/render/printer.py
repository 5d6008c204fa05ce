"""The text that only a back end can write: its assembly, and the accesses around an atomic op."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from difftest.model.case import Case, Program
from difftest.model.code import Module
from difftest.model.op import Op
from difftest.model.route import Language
from difftest.model.target import Part


class Printer(Part, ABC):
    @staticmethod
    @abstractmethod
    def module(program: Program, target: Any) -> Module:
        """The model's own assembly, for the assembler to judge and the interpreter to run."""

    @staticmethod
    @abstractmethod
    def describe(case: Case, release: int) -> Iterator[tuple[str, str]]:
        """What `explain` says of its code, as labels and texts."""

    @staticmethod
    def surround(op: Op, language: Language, lines: Sequence[str]) -> list[str]:
        """The lines of ordinary IR or its builtin, with the accesses that it is to order."""
        return list(lines)
