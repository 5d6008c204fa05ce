"""Putting a user's arguments into memory, as the parameters of a function ask."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.errors import DifftestError
from difftest.ir.encoding import unpack
from difftest.ir.objects import CONSTANT, SHARED, Objects
from difftest.ir.syntax import Name, Parameter
from difftest.ir.trial import Subject
from difftest.ir.types import I8, Array, Integer, Layout, Pointer, Real, Type
from difftest.ir.values import Datum, Value, build
from difftest.machine.memory import MAP_BYTES, READ, Memory
from difftest.machine.pages import PAGE
from difftest.machine.request import Given, Tensor, array_of
from difftest.model.operands import Space
from difftest.model.words import some
from difftest.numerics.layout import Bytes, Ints

_ALIGNMENT = 256
"""That of an allocation by CUDA or HIP."""


class Buffer(NamedTuple):
    """Memory that is compared after a launch."""

    name: str
    start: int
    cells: Ints
    like: NDArray[Any]
    """It has the type and the shape of the elements."""
    has_numbers: bool = False
    """If not, the elements are mere bytes."""

    def read(self, memory: Memory) -> NDArray[Any]:
        data = memory.pages.data[self.cells].view(self.like.dtype.newbyteorder("<"))
        return data.reshape(self.like.shape)


class Bound(NamedTuple):
    """The argument of one parameter."""

    data: Bytes
    origin: int = 0
    """The object that it points to."""
    held: tuple[Type, Bytes] | None = None
    """If it is passed in memory, what that holds."""
    buffer: Buffer | None = None


def value_of(data: Bytes, type: Type, layout: Layout, threads: int) -> Datum:
    """The same in every thread."""
    offsets = (offset for _, offset in layout.leaves(type))
    rows = np.tile(data, (threads, 1))
    return build(type, lambda leaf: Value(unpack(rows[:, next(offsets) :], leaf)))


def used_parameters(subject: Subject) -> set[str]:
    operands = (x for step in subject.function.instructions for x in step.operands)
    return {x.name for x in operands if isinstance(x, Name)}


def _bytes_of(array: NDArray[Any]) -> Bytes:
    """In C's order, whatever the array's strides are."""
    return np.frombuffer(array.astype(array.dtype.newbyteorder("<")).tobytes(), np.uint8)


class Binder:
    def __init__(self, subject: Subject, memory: Memory, objects: Objects) -> None:
        self._subject, self._memory, self._objects = subject, memory, objects
        self._buffers: dict[int, tuple[Buffer, int]] = {}
        """With its origin, by the identity of its array. An array that is passed twice is one."""

    def bind(self, arguments: Sequence[Given]) -> Iterator[Bound]:
        """Parameters at the end that the function never uses may be left out."""
        subject, used = self._subject, used_parameters(self._subject)
        parameters = subject.function.signature.parameters
        if arguments[len(parameters) :] or any(
            x.name in used for x in parameters[len(arguments) :]
        ):
            raise DifftestError(
                f"{subject.name} takes {some(len(parameters), 'argument')}, not {len(arguments)}: "
                + ", ".join(f"{x.type} {x.name}" for x in parameters)
            )
        for number, parameter in enumerate(parameters):
            try:
                yield self._bind(number, parameter, next(iter(arguments[number:]), None))
            except DifftestError as error:
                own = f"{parameter.type} {parameter.name}"
                raise DifftestError(
                    f"argument {number} of {subject.name}, {own}: {error}"
                ) from None

    def allocate(
        self, name: str, array: NDArray[Any], space: Space = Space.GLOBAL
    ) -> tuple[Buffer, int]:
        """Returns its origin too. A load may be widened, so it can be read to a page's end."""
        memory, data = self._memory, _bytes_of(array)
        padded = np.pad(data, (0, -len(data) % PAGE or PAGE * (not len(data))))
        start = memory.allocate(Space.GENERIC, padded, _ALIGNMENT, home=space)
        [cells] = memory.locate(Space.GENERIC, np.array([start], np.uint64), len(padded), READ)
        memory.pages.plane("rights")[cells[len(data) :]] = READ
        origin = self._objects.add(start, len(data), SHARED | CONSTANT * (space is Space.PARAM))
        return Buffer(name, start, cells[: len(data)], array), origin

    def _bind(self, number: int, parameter: Parameter, given: Given | None) -> Bound:
        subject, type, layout = self._subject, parameter.type, self._subject.module.layout
        held = parameter.attributes.get("byval", parameter.attributes.get("byref"))
        if given is None:
            given = np.zeros(layout.size(held or type), np.uint8) if held else 0
        array = array_of(given)
        if array is None and not held:
            assert isinstance(given, int | float)
            return Bound(_number(given, type, layout.size(type)))
        if not isinstance(type, Pointer):
            return Bound(_content(given, type, layout))
        if subject.platform.spaces.get(type.space) not in (Space.GENERIC, Space.GLOBAL):
            raise DifftestError("an array lies in global memory, where this cannot point")
        buffer = None
        if array is not None and (isinstance(given, Tensor) or not held):
            if id(array) not in self._buffers:
                new, origin = self.allocate(f"argument {number}", array)
                has_numbers = np.can_cast(array.dtype, np.float64)
                self._buffers[id(array)] = new._replace(has_numbers=has_numbers), origin
            buffer, origin = self._buffers[id(array)]
            if not isinstance(given, Tensor):
                return Bound(_number(buffer.start, type, 8), origin, buffer=buffer)
            given = self._memory.encode_map(subject.platform.tensor_map(given, buffer.start))
        content = _content(given, held or Array(MAP_BYTES, I8), layout)
        is_in_place = subject.platform.is_grid_constant(
            number, subject.function.signature, subject.module
        )
        own, origin = self.allocate("", content, Space.PARAM if is_in_place else Space.GLOBAL)
        return Bound(_number(own.start, type, 8), origin, held and (held, content), buffer)


def _content(given: Given, type: Type, layout: Layout) -> Bytes:
    if isinstance(type, Integer | Real) and array_of(given) is not None:
        raise DifftestError("pass a number, and not an array")
    if isinstance(given, int | float):
        return _number(given, type, layout.size(type))
    sizes = (layout.size(type), layout.stored_size(type))
    if isinstance(given, Tensor) or given.nbytes not in sizes:
        raise DifftestError(f"pass an array of {some(sizes[0], 'byte')}")
    return _bytes_of(given)


@np.errstate(all="ignore")
def _number(given: int | float, type: Type, size: int) -> Bytes:
    if isinstance(type, Real):
        bits = int(type.format.encode(np.array([float(Decimal(given))]))[0])
    elif not isinstance(type, Integer | Pointer):
        if given:
            raise DifftestError(f"pass an array of {some(size, 'byte')}")
        bits = 0
    elif isinstance(type, Pointer) and given and given < 2**36:
        raise DifftestError(f"pass an array, or 0 for null (got {given})")
    elif isinstance(given, float) and not (isfinite(given) and given.is_integer()):
        raise DifftestError(f"pass a whole number (got {given})")
    elif not -(2 ** (type.bits - 1)) <= given < 2**type.bits:
        raise DifftestError(f"{given} does not fit in {some(type.bits, 'bit')}")
    else:
        bits = int(given) % 2**type.bits
    return np.frombuffer(bits.to_bytes(size, "little"), np.uint8)
