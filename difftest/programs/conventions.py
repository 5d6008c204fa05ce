"""What a program, and its way through the tools, need to know of a back end."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import ClassVar, NamedTuple

from difftest.ir.platform import Platform
from difftest.ir.types import Layout, layout_of
from difftest.model.target import Backend, Part, Target


class Conventions(Part, ABC):
    kernel: ClassVar[str]
    """The calling convention of kernels."""
    kernel_copy: ClassVar[tuple[str, int]]
    """The attribute and the address space of a kernel's argument that is passed in memory."""
    callers: ClassVar[Sequence[str]]
    """Those of other functions."""
    thread_id: ClassVar[str]
    stack: ClassVar[int]
    """The address space of allocas."""
    has_uniform_arguments: ClassVar[bool]
    scopes: ClassVar[Sequence[str]]
    """Those of atomics."""
    attributes: ClassVar[Sequence[str]]
    """Those of functions that change which instructions may be selected."""
    landmarks: ClassVar[Sequence[str]]
    """Targets between which the choice of instructions differs, the simplest first."""
    share: ClassVar[int]
    """Of the programs that `fuzz` draws, against that of the other back ends."""
    varied: ClassVar[Mapping[str, int]]
    """By family, the percentage of batches that take llc's other way: that of `llc_options`."""
    fallback: ClassVar[Sequence[str]]
    """The options that let llc go back to its usual way where the other gives up."""
    passes: ClassVar[Mapping[str, str]]
    """By family, its own passes on IR."""
    lacks: ClassVar[Mapping[str, str]]
    """What it has never supported: a regular expression for the IR, and the reason."""

    @staticmethod
    @abstractmethod
    def instructions(listing: str) -> list[str]:
        """The names of those in the text of a function, without what only tells their encoding."""

    @staticmethod
    @abstractmethod
    def repertoire() -> set[str]:
        """The names of all that the interpreter has for ordinary code."""

    @classmethod
    def lack_in(cls, text: str) -> str | None:
        """Why the back end is not asked to compile this IR, if it is not."""
        found = _lacks(cls).search(text)
        return (
            [*cls.lacks.values()][int(found.lastgroup[1:])] if found and found.lastgroup else None
        )


@cache
def _lacks(conventions: type[Conventions]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<_{i}>{x})" for i, x in enumerate(conventions.lacks)))


class Setting(NamedTuple):
    """What a program is written for."""

    target: Target
    llvm: int

    @property
    def backend(self) -> Backend:
        return Backend.of(self.target)

    @property
    def conventions(self) -> type[Conventions]:
        return Conventions.of(self.backend)

    @property
    def pointers(self) -> str:
        return Platform.of(self.backend).pointers

    @property
    def layout(self) -> Layout:
        return layout_of(f"{self.pointers}-i64:64")
