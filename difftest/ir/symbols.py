"""Where variables and functions lie, and the bytes that a variable starts with."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from difftest.ir.encoding import KNOWN, POISON, Image, encode
from difftest.ir.module import Module
from difftest.ir.objects import CONSTANT, HIDDEN, SHARED, Objects
from difftest.ir.platform import Platform
from difftest.ir.syntax import Elements, Literal, Operand, Undefined, Variable
from difftest.ir.tokens import bare
from difftest.ir.types import Array, Leaf, Pointer, Struct
from difftest.ir.values import Datum, Value, splat
from difftest.machine.errors import LimitError
from difftest.machine.launch import Shape
from difftest.machine.memory import READ, WRITE, Memory, window
from difftest.model.operands import Space
from difftest.numerics.integers import ones

MAX_VARIABLE_BYTES = 2**24
_ALIGNMENT = 4096
"""A pass may raise that of a variable."""
_SHARED_BYTES = 2**19
"""What is left free, if the compiler lays out shared memory."""
_FUNCTIONS = 0x1F_0000_0000


class Symbols:
    def __init__(
        self, memory: Memory, objects: Objects, platform: type[Platform], shared: int | None = None
    ) -> None:
        """Only a launch gives `shared`, the size of an external array that states none."""
        self._shared = shared
        self._dynamic: str | None = None
        self._memory, self._objects, self._platform = memory, objects, platform
        self.addresses: dict[str, int] = {}
        """They are generic."""
        self.origins: dict[str, int] = {}
        self.hidden: set[str] = set()
        if not platform.names_shared_variables:
            memory.reserve(Space.SHARED, _SHARED_BYTES, 1)

    def copy(self, memory: Memory, objects: Objects) -> Symbols:
        twin = Symbols(memory, objects, self._platform, self._shared)
        twin._dynamic = self._dynamic
        twin.addresses, twin.origins, twin.hidden = (
            {**self.addresses},
            {**self.origins},
            {*self.hidden},
        )
        return twin

    def place(self, module: Module, names: Iterable[str], *, hides_private: bool) -> list[Variable]:
        """Returns the variables among them. If it `hides_private`, passes may change those."""
        variables = []
        for name in names:
            if module.is_variable(name) and "alias" not in module.variable(name).attributes:
                variables.append(variable := module.variable(name))
                is_hidden = hides_private and not module.is_exported(name)
                if name not in self.addresses or is_hidden:
                    self._place_variable(variable, module, is_hidden)
            elif name[0] == "@" and not module.is_variable(name) and name not in self.addresses:
                self.addresses[name] = _FUNCTIONS + 256 * len(self.addresses)
                self.origins[name] = self._objects.add(self.addresses[name], 0, CONSTANT)
        return variables

    def _place_variable(self, variable: Variable, module: Module, is_hidden: bool) -> None:
        name, platform = variable.name, self._platform
        space = platform.space(module.layout.pointer(variable.space))
        space = Space.GLOBAL if space is Space.GENERIC else space
        size = module.layout.size(variable.type)
        if size > MAX_VARIABLE_BYTES:
            raise LimitError(f"room for a variable of over {MAX_VARIABLE_BYTES >> 20} MiB")
        is_dynamic, is_launched = not size and not variable.initializer, self._shared is not None
        size = size or is_dynamic * (Shape.shared if self._shared is None else self._shared)
        is_hidden |= space is Space.SHARED and not platform.names_shared_variables
        is_constant = (
            "constant" in variable.attributes or variable.space in platform.constant_spaces
        )
        self.hidden |= {name} if is_hidden else set()
        if is_dynamic and is_launched and space is Space.SHARED:
            first = self._dynamic = self._dynamic or name
            if first in self.addresses:  # All such arrays start at the same place.
                self.addresses[name], self.origins[name] = (
                    self.addresses[first],
                    self.origins[first],
                )
                return
        start = self.addresses[name] = self._memory.reserve(space, size, _ALIGNMENT)
        self.origins[name] = self._objects.add(
            start, size, SHARED | CONSTANT * is_constant | HIDDEN * is_hidden
        )
        # Outside a launch, the output may write only those pages that the reference has used.
        is_writable = is_hidden or (is_launched and not is_constant)
        self._memory.provide(start, size, READ | WRITE * is_writable)
        if "externally_initialized" in variable.attributes and not is_launched:
            # The host may have stored anything, so the output's initializer must not count.
            self._memory.define(start, np.zeros(0, np.uint8))

    def for_linker(self) -> dict[str, int]:
        """The addresses that emitted code must use, by the names that it has for them."""
        return {bare(x): address for x, address in self.addresses.items() if x not in self.hidden}

    def pointer(self, name: str, type: Pointer, threads: int) -> Value:
        value = splat(type, threads, self.addresses[name] - window(self._platform.space(type)))
        value.origin = np.full(threads, self.origins[name], np.int32)
        if name in self.hidden:
            value.open = np.full_like(value.bits, ones(type.bits))
        return value


def image_of(initializer: Operand, module: Module, evaluate: Callable[[Operand], Datum]) -> Image:
    """Its bytes. Padding is open."""
    layout = module.layout
    size = layout.size(initializer.type)
    image: Image = {"data": np.zeros(size, np.uint8), "open": np.full(size, 0xFF, np.uint8)}
    image |= {"state": np.full(size, KNOWN, np.uint8), "origin": np.zeros(size, np.int32)}

    def put(operand: Operand, at: int) -> None:
        type = operand.type
        span = slice(at, at + layout.stored_size(type))
        if isinstance(operand, Undefined):
            image["state"][span] = KNOWN | POISON * operand.is_poison
        elif isinstance(operand, Literal) and (
            isinstance(type, Array | Struct) or type.bits % 8 == 0
        ):
            data = operand.bits.to_bytes(span.stop - at, "little")
            image["data"][span], image["open"][span] = np.frombuffer(data, np.uint8), 0
        elif isinstance(type, Array | Struct):
            assert isinstance(operand, Elements)
            for item, offset in zip(operand.items, layout.offsets(type), strict=False):
                put(item, at + offset)
        else:
            _put_leaf(image, span, evaluate(operand), type)

    put(initializer, 0)
    return image


def _put_leaf(image: Image, span: slice, value: Datum, type: Leaf) -> None:
    assert isinstance(value, Value)
    image["open"][span] = 0
    for name, plane in encode(value[..., :1], type).items():
        image[name][span] |= plane[0]
