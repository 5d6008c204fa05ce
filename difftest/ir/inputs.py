"""Drawing the inputs of a function: its arguments, and the memory that it reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from difftest.ir.module import Module
from difftest.ir.objects import CONSTANT, SHARED, SLOTS, Objects
from difftest.ir.platform import Platform
from difftest.ir.samples import Samples
from difftest.ir.syntax import NO_ATTRIBUTES, Attributes, Elements, Literal, Operand, Parameter
from difftest.ir.types import Integer, Leaf, Pointer, Vector, element_of
from difftest.ir.values import Datum, Value, build, each, rearrange, where
from difftest.machine.launch import Shape
from difftest.machine.memory import window
from difftest.model.operands import Space
from difftest.model.target import Backend, Target
from difftest.numerics.integers import Bits, ones, wrap
from difftest.numerics.layout import Ints

_LOADED = SLOTS - 1
"""The slot of the buffer that pointers in memory lead to. Arguments have the others."""
_GLOBAL = Pointer(1, 64)
_IN_MEMORY = ("byval", "byref", "sret")


class Inputs:
    def __init__(
        self,
        samples: Samples,
        shape: Shape,
        objects: Objects,
        target: Target,
        *,
        is_kernel: bool,
        homes: Sequence[Space] = (),
        alignment: int = 1,
    ) -> None:
        self.samples, self.rng = samples, samples.rng
        self._shape, self._objects = shape, objects
        self._target, self._is_kernel = target, is_kernel
        self._platform = Platform.of(Backend.of(target))
        self._homes = dict.fromkeys(homes, 0.4) or {Space.SHARED: 0.1}
        """How often a generic argument points there."""
        best = min(max(256, alignment), 4096)
        self._alignments = [best] if samples.is_tame else [1, 2, 4, 4, 8, 8, 16, *[best] * 9]
        self._slots = 0
        self._earlier: dict[Leaf, Value] = {}
        """By type, the last argument that a later one may be like."""
        self._aliasable: dict[tuple[Space, bool], tuple[Value, Pointer]] = {}

    def arguments(self, parameters: Sequence[Parameter]) -> list[Datum]:
        return [*map(self._argument, parameters)]

    def is_uniform(self, parameter: Parameter) -> bool:
        return self._is_kernel or self._platform.is_uniform(parameter)

    def _argument(self, parameter: Parameter) -> Datum:
        is_uniform = self.is_uniform(parameter)
        shape, attributes = self._shape, parameter.attributes
        rows = shape.numbers[:: shape.lanes] if is_uniform else shape.numbers

        def leaf(type: Leaf) -> Value:
            if isinstance(element_of(type), Pointer):
                value = self._elements(
                    type, lambda x: self._pointer(x, rows, attributes, is_uniform)
                )
            else:
                value = self._related(type, self.content(type, rows, attributes), rows, attributes)
            return value[..., shape.block] if is_uniform else value

        return build(parameter.type, leaf)

    def _related(self, type: Leaf, value: Value, rows: Ints, attributes: Attributes) -> Value:
        """At times it is the last argument of its type, or next to that."""
        earlier, self._earlier[type] = self._earlier.get(type), value
        if earlier is None or earlier.bits.shape != value.bits.shape or "range" in attributes:
            return value
        step = wrap(self.rng.choice([0, 0, 1, -1], len(rows)), width := element_of(type).bits)
        near = earlier.bits + step & ones(width)
        return Value(np.where(self.samples.chance(0.1, len(rows)), near, value.bits))

    @staticmethod
    def _elements(type: Leaf, draw: Callable[[Any], Value]) -> Value:
        if not isinstance(type, Vector):
            value: Value = draw(type)
            return value
        return rearrange(lambda *x: np.stack(x), *(draw(type.element) for _ in range(type.length)))

    def content(self, type: Leaf, rows: Ints, attributes: Attributes = NO_ATTRIBUTES) -> Value:
        """A value for each of these threads, within the `range` of the attributes."""
        element = element_of(type)
        if isinstance(element, Pointer):
            return self._elements(type, lambda x: self._loaded_pointer(x, rows, attributes))
        bits = self.samples.numbers(
            element, rows, type.length if isinstance(type, Vector) else None
        )
        if "range" in attributes and isinstance(element, Integer):
            bits = _into_range(bits, element.bits, *attributes["range"][:2])
        return Value(bits)

    def _home(self, type: Pointer) -> Space:
        space = self._platform.space(type)
        return Space.GLOBAL if space is Space.GENERIC else space

    def _in_buffer(self, type: Pointer, home: Space, slot: int, rows: Ints, offsets: Ints) -> Value:
        origins, middles = self._objects.buffers(home, slot, self._shape.lane[rows])
        addresses = (
            middles + offsets.view(np.uint64) - np.uint64(window(self._platform.space(type)))
        )
        return Value(addresses, origin=origins)

    def _loaded_pointer(self, type: Pointer, rows: Ints, attributes: Attributes) -> Value:
        reach = 2**24 if self._home(type) is Space.GLOBAL else 2**8
        offsets = 256 * self.rng.integers(-reach, reach, len(rows))
        value = self._in_buffer(type, self._home(type), _LOADED, rows, offsets)
        if self._shape.lanes > 1 and value.origin is not None:
            self._objects.mark(value.origin, SHARED)  # Other threads may load the same pointer.
        return self._at_times_null(type, value, 0.15, attributes)

    def _pointer(
        self, type: Pointer, rows: Ints, attributes: Attributes, is_uniform: bool
    ) -> Value:
        if type.space not in self._platform.spaces:
            promises = {**attributes, "nonnull": "", "align": 256}
            base = self._pointer(_GLOBAL, rows, promises, is_uniform)
            return self._platform.described(type, base, self._target, self.rng)
        count, home, slot = len(rows), self._home(type), self._slots % _LOADED
        self._slots += 1
        # Most are well aligned. The others show code that counts on more than it was promised.
        least = max(attributes.get("align", 1), 16 * any(x in attributes for x in _IN_MEMORY))
        units = np.maximum(least, self.rng.choice(self._alignments, count))
        value = self._in_buffer(type, home, slot, rows, units * self.rng.integers(-16, 16, count))
        is_constant = type.space in self._platform.constant_spaces
        is_alone = is_constant or any(x in attributes for x in ("noalias", *_IN_MEMORY))
        if self._platform.space(type) is Space.GENERIC and not self._is_kernel:
            for other, chance in self._homes.items() if least < 16 or not is_alone else ():
                elsewhere = self._in_buffer(type, other, slot, rows, units * 4)
                value = where(self.samples.chance(chance, count), elsewhere, value)
        assert value.origin is not None
        self._objects.mark(value.origin, SHARED * is_uniform | CONSTANT * is_constant)
        if not is_alone:
            value = self._overlapping(type, value, least, (home, is_uniform))
        return self._at_times_null(type, value, 0.03, attributes)

    def _overlapping(
        self, type: Pointer, value: Value, least: int, key: tuple[Space, bool]
    ) -> Value:
        """At times it points close to an earlier argument."""
        count = len(value.bits)
        if key in self._aliasable:
            other, other_type = self._aliasable[key]
            units = np.maximum(least, self.rng.choice([1, 4, 4, 8, 16, 16, 64], count))
            near = other.bits + (units * self.rng.integers(-2, 3, count)).view(np.uint64)
            fits = type == other_type or near < window(Space.PARAM)
            near &= np.uint64(-least % 2**64)
            overlaps = self.samples.chance(0.35, count) & fits
            value = where(overlaps, Value(near, origin=other.origin), value)
        self._aliasable[key] = value, type
        return value

    def _at_times_null(
        self, type: Pointer, value: Value, chance: float, attributes: Attributes
    ) -> Value:
        promises = ("nonnull", "dereferenceable", *_IN_MEMORY)
        may_be_null = self._home(type) is Space.GLOBAL and not self.samples.is_tame
        if not may_be_null or any(x in attributes for x in promises):
            return value
        is_null = self.samples.chance(chance, len(value.bits))
        return rearrange(lambda array: array * ~is_null, value)

    def with_poison(self, parameter: Parameter, argument: Datum) -> Datum:
        """Only IR can tell poison from other values."""
        shape, is_uniform = self._shape, self.is_uniform(parameter)

        def spoiled(value: Value) -> Value:
            poison = self.samples.chance(0.03, shape.blocks if is_uniform else shape.threads)
            poison = poison[shape.block] if is_uniform else poison
            return Value(value.bits, np.broadcast_to(poison, value.bits.shape), origin=value.origin)

        is_strict = any(
            x in parameter.attributes for x in ("noundef", "dereferenceable", *_IN_MEMORY)
        )
        return argument if is_strict else each(spoiled, argument)


def _into_range(bits: Bits, width: int, low: int, high: int) -> Bits:
    """Those that are inside stay, and the ends of the type become the ends of the range."""
    mask = ones(width)
    low, size = low & mask, (high - low & mask) or 1
    is_inside = bits - low & mask < size
    folded = np.where(bits >> width - 1, size - 1 - (~bits & mask) % size, bits % size)
    return np.where(is_inside, bits, folded + low & mask)


def constants_of(module: Module, names: Sequence[str]) -> set[tuple[int, int]]:
    """The width and the bits of each literal in the functions among these."""

    def literals(operands: Sequence[Operand]) -> Iterator[Literal]:
        for operand in operands:
            if isinstance(operand, Elements):
                yield from literals(operand.items[:16])
            elif isinstance(operand, Literal) and operand.bits:
                yield operand

    functions = map(module.function, filter(module.has_body, names))
    operands = [
        x for function in functions for step in function.instructions for x in step.operands
    ]
    return {(element_of(x.type).bits, x.bits) for x in literals(operands)}
