"""Functions, instructions and constants. Names keep their sigil, and any quotes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

from difftest.ir.types import VOID, Type
from difftest.machine.flow import Flow

Attributes = Mapping[str, Any]
"""Each with its argument: a type for `byval`, a pair for `range`, a number for `align`, or text."""
NO_ATTRIBUTES: Attributes = MappingProxyType({})


@dataclass(frozen=True, eq=False, slots=True)
class Name:
    """`%x` or `@g`"""

    type: Type
    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Literal:
    """A scalar. Of another type, it is that value in each element."""

    type: Type
    bits: int


@dataclass(frozen=True, eq=False, slots=True)
class Undefined:
    type: Type
    is_poison: bool


@dataclass(frozen=True, eq=False, slots=True)
class Elements:
    """A constant vector, array or struct."""

    type: Type
    items: tuple[Operand, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Metadata:
    """As an argument of a call. It is also how inline assembly is held."""

    text: str
    type: Type = VOID


@dataclass(eq=False, slots=True)
class Instruction:
    """Without a name, it may also be a constant expression."""

    opcode: str
    type: Type = VOID
    operands: tuple[Operand, ...] = ()
    """A call's first one is the callee."""
    words: frozenset[str] = frozenset()
    """Its flags, its predicate, its ordering, and the operation of an `atomicrmw`."""
    subject: Type = VOID
    """What an `alloca` holds, or a `getelementptr` steps over."""
    numbers: tuple[int, ...] = ()
    """The indices into an aggregate; or how many arguments a call has before its variadic ones."""
    labels: tuple[str, ...] = ()
    """Where it may branch to, or where the operands of a `phi` come from."""
    attributes: Attributes = field(default_factory=dict)
    """Those of its result, its `align`, and its metadata by names such as `!range`."""
    passing: tuple[Attributes, ...] = ()
    """Those of each argument."""
    bundles: tuple[tuple[str, int], ...] = ()
    """The tag and the length of each bundle of an `llvm.assume`, whose operands come last."""
    name: str = ""
    text: str = ""

    @property
    def callee(self) -> str:
        """The name of the function that it calls directly, if it does."""
        first = self.operands[0] if self.opcode == "call" else None
        return first.name if isinstance(first, Name) and first.name[0] == "@" else ""


Operand = Name | Literal | Undefined | Elements | Metadata | Instruction


@dataclass(frozen=True, slots=True)
class Parameter:
    type: Type
    name: str
    attributes: Attributes
    text: str


@dataclass(frozen=True, eq=False)
class Signature:
    name: str
    result: Type
    parameters: tuple[Parameter, ...]
    is_variadic: bool
    returning: Attributes
    """Those of the result, with the linkage and the calling convention."""
    attributes: Attributes
    """Those of the function."""


@dataclass(frozen=True, slots=True)
class Block:
    label: str
    instructions: tuple[Instruction, ...]
    """The last is its terminator."""


@dataclass(frozen=True, eq=False)
class Function:
    signature: Signature
    blocks: tuple[Block, ...]

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The place of each label."""
        return {block.label: i for i, block in enumerate(self.blocks)}

    @cached_property
    def flow(self) -> Flow:
        ends = (block.instructions[-1] for block in self.blocks)
        exit = [len(self.blocks)]
        return Flow(
            [
                exit if x.opcode == "ret" else [*map(self.numbers.__getitem__, x.labels)]
                for x in ends
            ]
        )

    @property
    def instructions(self) -> Iterator[Instruction]:
        return (x for block in self.blocks for x in block.instructions)


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    type: Type
    space: int
    initializer: Operand | None
    attributes: Attributes
    """With its linkage, and `constant` if it is that."""
