"""The assembler of a back end, which is the third opinion on what is legal."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from difftest.model.code import Module
from difftest.model.target import Part
from difftest.toolchain.clang import Clang
from difftest.toolchain.llc import Llc
from difftest.toolchain.outcome import Outcome
from difftest.toolchain.programs import Programs
from difftest.toolchain.tool import Tool


@dataclass(frozen=True)
class Assembler(Tool, Part, ABC):
    @classmethod
    @abstractmethod
    def find(
        cls, programs: Programs, named: str | None, llc: Llc | None, clang: Clang | None
    ) -> Assembler | None:
        """The one that the user named, or else the best to go with these tools."""

    @abstractmethod
    def arch_for(self, target: Any) -> str | None:
        """What it calls the architecture of a target, unless it cannot assemble for that."""

    @abstractmethod
    def assemble(
        self, modules: Iterable[Module], thorough: Iterable[Module], target: Any, timeout: float
    ) -> dict[Module, Outcome]:
        """Check every module against its target, and generate code for the `thorough` ones."""

    @abstractmethod
    def assemble_file(self, text: str, triple: str, target: Any, timeout: float) -> Outcome:
        """A whole file, as a compiler wrote it."""

    def for_model(self) -> Assembler:
        """The same, set up for the assembly that the model writes."""
        return self

    def for_programs(self) -> Assembler:
        """The same, set up to check the many files of generated programs quickly."""
        return self

    def cause(self, message: str) -> str:
        """The part of a refusal that does not quote the input."""
        return message
