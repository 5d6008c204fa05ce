"""Where and how the intrinsics of a back end are worth calling."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

from difftest.model.target import Part


class Prober(Part, ABC):
    scouts: ClassVar[str]
    """Targets that between them have nearly every instruction, with spaces between them."""
    spaces: ClassVar[Sequence[int]]
    """The address spaces to try for an overloaded pointer, the likeliest first."""
    batch_size: ClassVar[int]
    """How many intrinsics a worker takes at a time. It starts the assembler for each target."""
    has_scalar_registers: ClassVar[bool]
    """If so, a function takes its operands in those and returns its result; else it stores it."""
    imaging: ClassVar[Collection[str]]
    """The families of textures, surfaces and images. Their operands follow their arguments."""
    complete: ClassVar[Collection[str]]
    """The families whose instruction takes every argument, whatever the immediates say."""

    @staticmethod
    @abstractmethod
    def column_name(target: Any) -> str:
        """Targets of one name share a column of the table."""

    @staticmethod
    @abstractmethod
    def is_edge(target: Any) -> bool:
        """Whether it differs from its neighbours."""
