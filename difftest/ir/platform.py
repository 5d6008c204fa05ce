"""What the reference needs to know of a back end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.errors import DifftestError
from difftest.ir.module import Module
from difftest.ir.syntax import Instruction, Parameter, Signature
from difftest.ir.types import Layout, Pointer, Type
from difftest.ir.values import Datum, Value
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import Shape, Size
from difftest.machine.memory import Descriptor
from difftest.machine.request import Tensor
from difftest.model.operands import Space
from difftest.model.target import Part
from difftest.numerics.layout import Bytes


class BlockLimits(NamedTuple):
    """The blocks that a kernel may be launched with."""

    threads: range
    required: Size | None = None
    is_stated: bool = False
    """Whether the kernel itself names the largest number of threads."""


class Platform(Part, ABC):
    """Its file also defines the back end's intrinsics for ids, barriers and the like."""

    spaces: ClassVar[Mapping[int, Space]]
    """Where each address space points."""
    pointers: ClassVar[str]
    """The part of its data layout that gives their sizes."""
    constant_spaces: ClassVar[frozenset[int]]
    narrow_null: ClassVar[int | None]
    """What a generic null becomes in shared or local memory, if that is defined."""
    names_shared_variables: ClassVar[bool]
    """If not, the compiler gives them addresses of its own choice."""
    has_fencing_barriers: ClassVar[bool]
    """If not, a barrier orders only the accesses that a fence has followed."""

    @classmethod
    def space(cls, type: Pointer) -> Space:
        if type.space not in cls.spaces:
            raise UnsupportedError(f"address space {type.space}")
        return cls.spaces[type.space]

    @staticmethod
    def described(type: Pointer, base: Value, target: Any, rng: np.random.Generator) -> Value:
        """An argument that is more than an address, and leads to the global memory at `base`."""
        raise UnsupportedError(f"address space {type.space}")

    @staticmethod
    def own_operation(name: str, instruction: Instruction) -> Callable[..., Datum] | None:
        """What an ordinary opcode or intrinsic means, if a pointer is more than an address."""
        return None

    @staticmethod
    @abstractmethod
    def is_kernel(signature: Signature, module: Module) -> bool: ...

    @classmethod
    def can_be_called(cls, signature: Signature, module: Module) -> bool:
        return not cls.is_kernel(signature, module)

    @staticmethod
    @abstractmethod
    def has_abi_for(bits: int) -> bool:
        """Whether it is settled how a vector of such elements is passed to a function."""

    @staticmethod
    def is_uniform(parameter: Parameter) -> bool:
        """Whether the threads that call a function together must agree on the argument."""
        return False

    @staticmethod
    def has_uniform_result(signature: Signature) -> bool:
        """Whether they get one result for all, and so must agree on that."""
        return False

    @classmethod
    def block_size(cls, signature: Signature, module: Module, lanes: int) -> Size:
        """The one that is nearest to `lanes` threads, among those that the function allows."""
        threads, required, _ = cls.block_limits(signature, module)
        return required or (max(threads.start, min(threads.stop - 1, lanes), 1), 1, 1)

    @staticmethod
    @abstractmethod
    def block_limits(signature: Signature, module: Module) -> BlockLimits: ...

    @staticmethod
    def has_prompt_loads(module: Module) -> bool:
        """See `Sync.has_prompt_loads`."""
        return False

    @staticmethod
    def is_grid_constant(number: int, signature: Signature, module: Module) -> bool:
        """Whether that `byval` parameter of a kernel is used where the launch has put it."""
        return False

    @staticmethod
    def tensor_map(tensor: Tensor, address: int) -> Descriptor:
        """That of an array at this address. Raises `DifftestError` if there can be none."""
        raise DifftestError("only NVPTX has tensor maps; pass the array itself")

    @staticmethod
    def largest_launches(signature: Signature, module: Module, needs: Sequence[str]) -> list[Shape]:
        """Those in which the ids among `needs` are at their limits, so that a wrong range shows."""
        return []

    @staticmethod
    @abstractmethod
    def vararg_alignment(type: Type, layout: Layout) -> int: ...

    @staticmethod
    @abstractmethod
    def hardware(target: Any) -> object:
        """What a family's `Semantics` gets as that of its `Machine`."""

    @staticmethod
    @abstractmethod
    def to_register(data: Bytes) -> NDArray[Any]:
        """From [lane, byte] to a register, as a family's `Semantics` takes it."""

    @staticmethod
    def from_register(register: NDArray[Any]) -> Bytes:
        return np.ascontiguousarray(register).reshape(len(register), -1).view(np.uint8)
