"""Values that an intrinsic or an MLIR op has in place of the instruction's own registers."""

from collections.abc import Iterable
from dataclasses import dataclass

from difftest.model.operands import Register, Scalar


@dataclass(frozen=True)
class Bundle:
    """Registers as the elements of one vector."""

    name: str
    members: tuple[Register, ...]

    @property
    def type(self) -> Scalar:
        count, element = len(self.members), self.members[0].type
        llvm, mlir = f"<{count} x {element.llvm}>", f"vector<{count}x{element.mlir}>"
        return Scalar(count * element.bits, llvm, mlir)


@dataclass(frozen=True)
class Array(Bundle):
    """Registers that a builtin reads or writes through a pointer."""

    element: str
    """Their type in C, which need only have their size."""

    @property
    def is_result(self) -> bool:
        return self.members[0].is_result


@dataclass(frozen=True)
class Recast:
    """A register in another type. A wider one adds zeros, and an i1 says that it is not zero."""

    register: Register
    type: Scalar

    @property
    def name(self) -> str:
        return f"{self.register.name}.cast"

    @property
    def members(self) -> tuple[Register, ...]:
        return (self.register,)


Adapter = Bundle | Recast


def adapters(values: Iterable[object]) -> list[Adapter]:
    return [value for value in values if isinstance(value, Adapter)]


def recast(register: Register, type: Scalar) -> Register | Recast:
    return register if register.type == type else Recast(register, type)
