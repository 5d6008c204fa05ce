"""The table of what each opcode and intrinsic means, and what a row of it can see."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from difftest.ir.heap import Heap
from difftest.ir.inputs import Inputs
from difftest.ir.module import Module
from difftest.ir.platform import Platform
from difftest.ir.syntax import Attributes, Instruction, Signature
from difftest.ir.threads import Threads
from difftest.ir.types import Leaf, Pointer, Scalar, Type, element_of
from difftest.ir.values import Datum, Value, splat
from difftest.model.operands import Rounding, Space
from difftest.model.target import Backend, Target

Operation = Callable[..., Datum]
"""`operation(step, *operands)`. It works on all threads, and affects only the active ones."""
F = TypeVar("F", bound=Operation)

_OPERATIONS: dict[str, Operation] = {}
_OVERLOAD = re.compile(r"\.(?:(?:v\d+)?(?:b?f|i|p)\d+|(?:a\d+|s_|sl_)\w+)$")


@dataclass
class World:
    """What all functions of a run share."""

    module: Module
    platform: type[Platform]
    target: Target
    llvm: int
    entry: Signature
    threads: Threads
    heap: Heap
    inputs: Inputs | None
    """None if it runs what a pass made of a function, on the inputs of the original."""
    subjects: set[str] = field(default_factory=set)
    """The intrinsics that have run."""
    roundings: dict[str, Rounding] = field(default_factory=dict)
    """For the float types whose mode the code has changed from the nearest, the present one."""
    clamps_overflow: bool = False
    """Whether the code has set a mode in which conversions saturate."""
    is_lenient: bool = False
    """Whether the results of approximate intrinsics carry their errors."""
    approximations: set[str] = field(default_factory=set)
    """Those that have run without."""
    options: Sequence[str] = ()
    """Those of the tool under test, which may give an intrinsic its meaning."""
    is_concrete: bool = False
    """Whether even poison is taken to be some value, so that there is one plain run."""
    jitter: int = 0
    """If it is 1 or 2, each result is moved to that side of what is allowed, and then is fixed."""


@dataclass(frozen=True)
class Modes:
    """What a function's attributes say of floats."""

    flags: frozenset[str] = frozenset()
    """The fast-math flags that hold for all its instructions."""
    flushed: frozenset[str] = frozenset()
    """The types whose subnormals may be taken for zero."""
    zeroed: frozenset[str] = frozenset()
    """Those of them whose subnormal operands must be taken for zero."""


@dataclass(slots=True)
class Step:
    """One run of an instruction."""

    world: World
    instruction: Instruction
    type: Type
    """That of the result."""
    types: tuple[Type, ...]
    """Those of the operands, without a callee."""
    words: frozenset[str] = frozenset()
    modes: Modes = Modes()
    varargs: Value | None = None

    @property
    def threads(self) -> Threads:
        return self.world.threads

    @property
    def heap(self) -> Heap:
        return self.world.heap

    @property
    def attributes(self) -> Attributes:
        return self.instruction.attributes

    @property
    def element(self) -> Any:
        """That of the first operand."""
        return element_of(self.types[0])

    @property
    def width(self) -> int:
        return element_of(self.types[0]).bits

    def space(self, index: int) -> Space:
        """Where that operand points."""
        pointer = element_of(self.types[index])
        assert isinstance(pointer, Pointer)
        return self.world.platform.space(pointer)

    def constant(self, type: Leaf, number: int) -> Value:
        return splat(type, self.threads.count, number)

    def apply(self, name: str, type: Leaf | Scalar, *operands: Value) -> Value:
        """Another operation, on operands of one type, with this one's flags."""
        inner = replace(self, type=type, types=(type,) * len(operands))
        result = _OPERATIONS[name](inner, *operands)
        assert isinstance(result, Value)
        return result


def defines(*names: str) -> Callable[[F], F]:
    """Register the meaning of opcodes, or of intrinsics by their names without overloads.

    A name with `@` is that of a function which the compiler provides.
    """

    def register(operation: F) -> F:
        _OPERATIONS.update(dict.fromkeys(names, operation))
        return operation

    return register


def inline_assembly_of(backend: Backend) -> str:
    """The name under which it is defined."""
    return f"asm of {backend.name}"


@cache
def stem(intrinsic: str) -> str:
    """Its name without the types that it is overloaded on, as far as that is a defined one."""
    while intrinsic not in _OPERATIONS and (match := _OVERLOAD.search(intrinsic)):
        intrinsic = intrinsic[: match.start()]
    return intrinsic


def operation_named(name: str) -> Operation | None:
    return _OPERATIONS.get(stem(name))
