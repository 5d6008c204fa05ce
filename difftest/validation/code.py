"""A file of a back end's assembly, as something that can be called."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from difftest.ir.encoding import pack
from difftest.ir.symbols import Symbols
from difftest.ir.syntax import Attributes, Signature
from difftest.ir.tokens import bare
from difftest.ir.trial import Subject
from difftest.ir.types import Integer, Layout, Type
from difftest.ir.values import Datum, Value, leaves
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import Launch
from difftest.machine.memory import home_of
from difftest.model.operands import Space
from difftest.model.target import Part
from difftest.numerics.integers import Bits, Flags, ones, signed, wrap
from difftest.numerics.layout import Bytes


class Argument(NamedTuple):
    """For one that is passed in memory, these are the type and the value of the content."""

    type: Type
    value: Datum
    attributes: Attributes
    is_in_memory: bool = False
    is_used: bool = True
    address: int | None = None
    """If a launch has put it in the parameter space already, its address there."""

    def pieces(self, layout: Layout) -> list[tuple[int, Bytes]]:
        """Its bytes in memory, by their offsets, without the padding."""
        pairs = zip(layout.leaves(self.type), leaves(self.value), strict=True)
        return [(offset, pack(x.bits, leaf)) for (leaf, offset), x in pairs]


class Call(NamedTuple):
    name: str
    signature: Signature
    layout: Layout
    arguments: Sequence[Argument]
    result: Type
    """That of the signature, or a wider integer if the callee must extend it."""
    threads: Flags
    """Those that make the call."""
    is_kernel: bool
    attributes: Attributes
    """The function's, and those that the tools' flags give it."""
    has_dynamic_memory: bool = False
    """Whether it uses shared memory of which only the launch knows the size."""


def call_of(
    subject: Subject, symbols: Symbols, arguments: Sequence[Argument], result: Type, threads: Flags
) -> Call:
    module, signature = subject.module, subject.function.signature
    shared = [x for x in symbols.hidden if home_of(symbols.addresses[x]) is Space.SHARED]
    if shared and not subject.is_kernel:
        raise UnsupportedError("a kernel, which would give the shared variables their places")
    return Call(
        bare(subject.name),
        signature,
        module.layout,
        arguments,
        result,
        threads,
        subject.is_kernel,
        {**subject.assumed, **signature.attributes},
        any(module.variable(x).initializer is None for x in shared),
    )


class Data(NamedTuple):
    content: Bytes
    align: int


class Code(Part, ABC):
    """Its methods raise `UnsupportedError` or `UnreadableError` if they cannot tell what the code
    does, and `UndefinedError` if it does what it must not."""

    is_lockstep: ClassVar[bool]
    """Whether the lanes of a warp run each instruction together."""

    @abstractmethod
    def __init__(self, text: str, target: Any, triple: str, llvm: int) -> None: ...

    @abstractmethod
    def call(self, call: Call, launch: Launch) -> Datum:
        """Pass the arguments as the ABI says, run the function, and return its result."""

    @abstractmethod
    def data(self, name: str, launch: Launch) -> Data | None:
        """What a variable starts with, if the file defines it."""

    @abstractmethod
    def listing(self, name: str) -> str:
        """The text of a function or a variable."""


def widened(bits: Bits, width: int, room: int, attributes: Attributes) -> Bits:
    """A number in a larger register. The bits that the ABI leaves open hold noise."""
    if width >= room or "zeroext" in attributes:
        return wrap(bits, room)
    if "signext" in attributes:
        return wrap(signed(bits, width), room)
    threads = np.arange(1, bits.shape[-1] + 1, dtype=np.uint64)
    noise = wrap(threads * np.uint64(0x9E37_79B9_7F4A_7C15) >> np.uint64(13), room - width)
    result: Bits = wrap(bits, room) | wrap(noise, room) << width & ones(room)
    return result


def extended(type: Type, datum: Datum, attributes: Attributes) -> tuple[Type, Datum]:
    """A result as a caller may take it: both back ends extend a short integer to 32 bits."""
    is_extended = "zeroext" in attributes or "signext" in attributes
    if not (
        is_extended and isinstance(type, Integer) and type.bits < 32 and isinstance(datum, Value)
    ):
        return type, datum
    open = None if datum.open is None else np.where(datum.open, np.uint64(ones(32)), datum.open)
    return Integer(32), Value(widened(datum.bits, type.bits, 32, attributes), datum.poison, open)
