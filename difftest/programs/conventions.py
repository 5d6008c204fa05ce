"""What a program, and its way through the tools, need to know of a back end."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

from difftest.ir.platform import Platform
from difftest.ir.types import Layout, layout_of
from difftest.model.target import Backend, Part, Target
from difftest.toolchain.assembler import Assembler

WIDE = r"\bi(?:6[5-9]|[7-9]\d|\d{3,})\b"


class Lack(NamedTuple):
    """What a back end has never supported."""

    reason: str
    pattern: str
    """A regular expression for the IR."""


def calls(names: str, result: str = "", subject: str = "") -> str:
    """A pattern for calls of these intrinsics, on these types or on vectors of them."""
    callee = rf"@llvm\.(?:{'|'.join(names.split())})\b"
    return f"{result}>? " * bool(result) + callee + rf"\S*\((?:<\d+ x )?{subject}" * bool(subject)


def strict(names: str, result: str = "") -> str:
    return calls(" ".join(f"experimental.constrained.{x}" for x in names.split()), result)


class WholeWarp(NamedTuple):
    """How the inactive lanes are made to take part in a computation."""

    fill: str
    """The intrinsic that gives them a value."""
    copy: str
    """The one that the result must go through."""
    families: Collection[str]
    """Those whose ops may come between."""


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
    atomic_hints: ClassVar[Sequence[str]]
    """The metadata that lets an atomicrmw be one instruction, and not a loop."""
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
    lacks: ClassVar[Sequence[Lack]]
    member_masks: ClassVar[Mapping[str, str]] = {}
    """For an operand that names the lanes that take part, the family that gives the active ones."""
    ids: ClassVar[Sequence[str]] = ()
    """The intrinsics that give a thread's place in its launch, or a size of that launch."""
    launch_bounds: ClassVar[Sequence[str]] = ()
    """The attributes that limit a kernel's blocks, with {} for the sizes along their axes."""
    space_tests: ClassVar[Sequence[str]] = ()
    """The intrinsics that tell whether a generic pointer points into some address space."""
    first_lane: ClassVar[str] = ""
    """An intrinsic that makes a value of any type uniform."""
    usual_exchanges: ClassVar[Sequence[str]] = ()
    """Families that work across lanes, once for each further share of the programs."""
    folded_exchange: ClassVar[str] = ""
    """The id of an op across lanes that can become a part of the instruction that uses it."""
    folding: ClassVar[tuple[str, ...]] = ()
    """The architectures, among the landmarks, between which those instructions differ most."""
    whole_warp: ClassVar[WholeWarp | None] = None

    @staticmethod
    @abstractmethod
    def instructions(listing: str) -> list[str]:
        """The names of those in the text of a function, without what only tells their encoding."""

    @staticmethod
    @abstractmethod
    def unreached(reached: Collection[str], target: Any, assembler: Assembler | None) -> set[str]:
        """The target's other instructions, of those that the interpreter has for ordinary code."""

    @staticmethod
    def own_program(builder: Any) -> str | None:
        """One of a kind that no other back end has, if the builder's target has any."""
        return None

    @classmethod
    def lack_in(cls, text: str) -> Lack | None:
        """Why the back end is not asked to compile this IR, if it is not."""
        return next((x for x in cls.lacks if _compiled(x.pattern).search(text)), None)


_compiled = cache(re.compile)


class Setting(NamedTuple):
    """What a program is written for."""

    target: Target
    llvm: int
    newer: int | None = None
    """The release of llc, if `llvm` is an older one that reads the IR for it."""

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
