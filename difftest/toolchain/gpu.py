"""A GPU, as one more tool."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from difftest.model.target import Part, Target
from difftest.toolchain.assembler import Assembler
from difftest.toolchain.tool import Tool


@dataclass(frozen=True)
class Gpu(Tool, Part, ABC):
    """`path` is its name, and `version` that of its driver."""

    @classmethod
    @abstractmethod
    def find(cls, assembler: Assembler | None) -> Gpu:
        """The first one. Raises `DifftestError` unless there is one that `assembler` serves."""

    @property
    @abstractmethod
    def arch(self) -> object:
        """Its architecture, with all the features that it has."""

    @abstractmethod
    def runs(self, target: Target) -> bool: ...
