"""The operands of an instruction, named so that they can be traced through a compiler."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import cache
from typing import NamedTuple

SLOT_BYTES = 8


class Scalar(NamedTuple):
    """The type of one register, with its spellings in LLVM IR and in MLIR."""

    bits: int
    llvm: str
    mlir: str
    can_be_short: bool = False
    """Whether it is a pointer that llc keeps in 32 bits if asked to."""
    opencl: str | None = None
    """Its name in OpenCL C. Only AMDGPU's types have one."""

    @property
    def element(self) -> str:
        """The IR type of one of its elements."""
        return self.llvm.strip("<>").rpartition(" x ")[2]

    @property
    def length(self) -> int:
        return int(self.llvm[1:].partition(" ")[0]) if self.llvm[0] == "<" else 1

    @property
    def float_bits(self) -> int | None:
        """The width of the floats that it holds, if it does."""
        return {"half": 16, "bfloat": 16, "float": 32, "double": 64}.get(self.element)

    @property
    def mangled(self) -> str:
        """As in the name of an intrinsic that is overloaded on it."""
        if self.space:
            return f"p{self.space.number}"
        floats = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
        return f"v{self.length}" * (self.length > 1) + floats.get(self.element, self.element)

    @property
    def space(self) -> Space | None:
        """The state space that it points into, if it is a pointer."""
        return _POINTERS.get(self.llvm)

    @property
    def size(self) -> int:
        """Its bytes in memory, where a vector is padded to a power of two."""
        return 1 << ((self.bits + 7) // 8 - 1).bit_length()

    @property
    def is_short_by_release(self) -> bool:
        """LLVM 24 shortens a pointer to parameters if asked to, and earlier releases do not."""
        return self == Space.PARAM.pointer

    def times(self, length: int) -> Scalar:
        """A vector of it; or itself, for a length of 1."""
        llvm, mlir = f"<{length} x {self.llvm}>", f"vector<{length}x{self.mlir}>"
        return self if length == 1 else Scalar(length * self.bits, llvm, mlir)

    def width(self, short: bool) -> int:
        return 32 if short and self.can_be_short else self.bits


I1 = Scalar(1, "i1", "i1")
I8 = Scalar(8, "i8", "i8")
I16 = Scalar(16, "i16", "i16")
I32 = Scalar(32, "i32", "i32")
I64 = Scalar(64, "i64", "i64")
HALF2 = Scalar(32, "<2 x half>", "vector<2xf16>")
HALF = Scalar(16, "half", "f16")
BFLOAT = Scalar(16, "bfloat", "bf16")
BFLOAT2 = Scalar(32, "<2 x bfloat>", "vector<2xbf16>")
FLOAT = Scalar(32, "float", "f32")
DOUBLE = Scalar(64, "double", "f64")


class Space(StrEnum):
    """A PTX state space."""

    GENERIC = "generic"
    SHARED = "shared"
    GLOBAL = "global"
    CONST = "const"
    LOCAL = "local"
    CLUSTER = "cluster"
    """The shared memory of any CTA in the cluster."""
    PARAM = "param"
    TENSOR = "tensor"
    """Tensor memory, which tcgen05 reaches. Its addresses have 32 bits, and no generic form."""

    @property
    def number(self) -> int:
        """LLVM's address space."""
        return _ADDRESS_SPACES[self]

    def in_llvm(self, release: int) -> Space:
        """Before LLVM 21, shared::cluster had no address space of its own."""
        return Space.SHARED if self is Space.CLUSTER and release < 21 else self

    @property
    def modifier(self) -> str | None:
        return {Space.GENERIC: None, Space.CLUSTER: "shared::cluster"}.get(self, self)

    @property
    def pointer(self) -> Scalar:
        if self is Space.GENERIC:
            return Scalar(64, "ptr", "!llvm.ptr")
        if self is Space.TENSOR:
            return Scalar(32, f"ptr addrspace({self.number})", f"!llvm.ptr<{self.number}>")
        number, can_be_short = self.number, self not in (Space.GLOBAL, Space.PARAM)
        return Scalar(64, f"ptr addrspace({number})", f"!llvm.ptr<{number}>", can_be_short)


_ADDRESS_SPACES = {
    "generic": 0,
    "global": 1,
    "shared": 3,
    "const": 4,
    "local": 5,
    "tensor": 6,
    "cluster": 7,
    "param": 101,
}
_POINTERS = {space.pointer.llvm: space for space in Space}
VARIABLE_SPACES = tuple(space for space in Space if space not in (Space.PARAM, Space.TENSOR))
"""Those that a function can be given a pointer into."""


class Register(NamedTuple):
    name: str
    type: Scalar
    is_result: bool = False


class Immediate(NamedTuple):
    """A constant that is part of the instruction, or of the call."""

    name: str
    value: int
    allowed: range
    type: Scalar = I32


class Vector(NamedTuple):
    """Registers in braces. If `inline`, llc keeps it on the line of the operand before it."""

    name: str
    registers: tuple[Register, ...]
    inline: bool = False
    before: tuple[Register, ...] = ()
    """If the instruction updates it in place, the inputs that it starts out with."""


class Address(NamedTuple):
    """A pointer in brackets."""

    name: str
    space: Space
    holds_data: bool = True
    """Whether a program may load and store there too. It may not in an mbarrier, say."""
    type: Scalar | None = None
    """That of the pointer, if it is not PTX's."""

    @property
    def base(self) -> Register:
        return Register(self.name, self.type or self.space.pointer)


class Place(NamedTuple):
    """Several operands in one pair of brackets: a tensor map, and coordinates in its tensor."""

    name: str
    parts: tuple[Register | Vector, ...]


class Predicate(NamedTuple):
    """An operand that is true where `word` is not zero. A result's word is 0 or 1."""

    name: str
    is_result: bool = False

    @property
    def word(self) -> Register:
        return Register(self.name, I32, self.is_result)

    @property
    def register(self) -> Register:
        return Register(f"{self.name}_p", I1, self.is_result)


class Pair(NamedTuple):
    """Two results with a bar between them, as in `d|p`."""

    name: str
    parts: tuple[Register, Predicate]


class Symbol(NamedTuple):
    """An operand that is always spelled alike: a special register, or the sink `_`."""

    name: str


Operand = Register | Immediate | Vector | Address | Place | Predicate | Pair | Symbol
Argument = Register | Immediate


@cache
def vector(name: str, count: int, type: Scalar, *, is_result: bool = False) -> Vector:
    """`{name0, name1, ...}`"""
    return Vector(name, tuple(Register(f"{name}{i}", type, is_result) for i in range(count)))


def flag(name: str, is_set: object) -> Immediate:
    return Immediate(name, int(bool(is_set)), range(2), I1)


def flatten(operands: Iterable[Operand]) -> Iterator[Argument]:
    """Every register and immediate, from left to right."""
    for operand in operands:
        match operand:
            case Vector():
                yield from operand.registers + operand.before
            case Address():
                yield operand.base
            case Predicate():
                yield operand.word
            case Place() | Pair():
                yield from flatten(operand.parts)
            case Symbol():
                pass
            case _:
                yield operand


def lay_out(registers: Iterable[Register]) -> dict[Register, int]:
    """The offset of a slot for each, aligned to its size."""
    slots, end = {}, 0
    for register in registers:
        size = max(SLOT_BYTES, register.type.size)
        slots[register] = end + -end % size
        end = slots[register] + size
    return slots


class Signature:
    """An op's operands, sorted by role. Ops with the same operands share one, and its caches."""

    def __init__(self, operands: tuple[Operand, ...]) -> None:
        flat = list(flatten(operands))
        self.operands = operands
        self.results = tuple(x for x in flat if isinstance(x, Register) and x.is_result)
        self.arguments = tuple(x for x in flat if x not in self.results)
        self.inputs = tuple(x for x in self.arguments if isinstance(x, Register))
        self.immediates = tuple(x for x in self.arguments if isinstance(x, Immediate))
        self.addresses = tuple(x for x in operands if isinstance(x, Address))
        parts = (y for x in operands for y in (x.parts if isinstance(x, Pair) else [x]))
        self.predicates = tuple(x for x in parts if isinstance(x, Predicate))
        self.bases = tuple(address.base for address in self.addresses)
        """The pointers that a `Program` adds its offset to."""
        vectors = (x for x in operands if isinstance(x, Vector))
        self.updates = tuple(
            pair for x in vectors for pair in zip(x.registers, x.before, strict=False)
        )
        """Each result that is written in place, with the input that it replaces."""
        self.can_be_short = any(register.type.can_be_short for register in self.inputs)
        self.slots = lay_out(self.inputs + self.results)
        """Where a `Program` keeps each input and result, as an offset from its argument."""


signature_of = cache(Signature)


class Rounding(StrEnum):
    NEAREST = "rn"
    ZERO = "rz"
    DOWN = "rm"
    UP = "rp"
