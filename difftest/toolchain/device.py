"""A real GPU, which is a further opinion on the interpreter and on the assembler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from difftest.model.target import Part, Target
from difftest.toolchain.assembler import Assembler
from difftest.toolchain.tool import Tool

OPTIMIZER = "the optimizer of {}"
"""What is blamed in place of a pass, if the GPU gives the right result without it."""


class UnfitError(Exception):
    """The GPU cannot be given the same start as the reference, or its results cannot be read."""


def not_run(error: UnfitError) -> str:
    return f"it was not run on the GPU: {error}"


@dataclass(frozen=True)
class Device(Tool, Part, ABC):
    """Its `path` is its name, and its `version` is that of its driver."""

    optimizes: bool
    """Whether the assembler may, when it makes code for the GPU."""

    @classmethod
    @abstractmethod
    def find(cls, assembler: Assembler | None, timeout: float) -> Device:
        """Raises `DifftestError` if there is none that works."""

    @property
    @abstractmethod
    def arch(self) -> Any: ...

    @abstractmethod
    def runs(self, target: Target) -> bool:
        """Whether it can run code that was written for the target."""

    @abstractmethod
    def is_exactly(self, target: Target) -> bool:
        """Whether the target is its own generation."""

    def require(self, target: Target) -> None:
        if not self.runs(target):
            raise UnfitError(f"the code is for {target.arch}, and the GPU is an {self.arch}")
