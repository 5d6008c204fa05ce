"""The types of LLVM IR, and where a data layout puts their parts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from difftest.machine.errors import UnsupportedError
from difftest.numerics import ieee

FLOATS = {"half": ieee.HALF, "bfloat": ieee.BFLOAT, "float": ieee.SINGLE, "double": ieee.DOUBLE}


@dataclass(frozen=True, slots=True)
class Integer:
    bits: int

    def __str__(self) -> str:
        return f"i{self.bits}"


@dataclass(frozen=True, slots=True)
class Real:
    """A floating-point type."""

    name: str

    @property
    def format(self) -> ieee.Float:
        return FLOATS[self.name]

    @property
    def bits(self) -> int:
        return self.format.bits

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Pointer:
    space: int
    bits: int

    def __str__(self) -> str:
        return f"ptr addrspace({self.space})" if self.space else "ptr"


@dataclass(frozen=True, slots=True)
class Vector:
    length: int
    element: Scalar

    @property
    def bits(self) -> int:
        return self.length * self.element.bits

    def __str__(self) -> str:
        return f"<{self.length} x {self.element}>"


@dataclass(frozen=True, slots=True)
class Array:
    length: int
    element: Type

    def __str__(self) -> str:
        return f"[{self.length} x {self.element}]"


@dataclass(frozen=True, slots=True)
class Struct:
    fields: tuple[Type, ...]
    is_packed: bool = False

    def __str__(self) -> str:
        text = f"{{ {', '.join(map(str, self.fields))} }}"
        return f"<{text}>" if self.is_packed else text


Scalar = Integer | Real | Pointer
Leaf = Scalar | Vector
"""What a register holds."""
Type = Leaf | Array | Struct

VOID = Struct(())
I1, I8, I32, I64 = map(Integer, (1, 8, 32, 64))


def element_of(type: Type) -> Scalar:
    if isinstance(type, Array | Struct):
        raise UnsupportedError(f"this operation on {type}")
    return type.element if isinstance(type, Vector) else type


def like(type: Type, element: Scalar) -> Leaf:
    """A vector of the same length as `type`, if that is one."""
    return Vector(type.length, element) if isinstance(type, Vector) else element


def members(type: Array | Struct) -> tuple[Type, ...]:
    return type.fields if isinstance(type, Struct) else (type.element,) * type.length


def count_leaves(type: Type) -> int:
    if isinstance(type, Array):
        return type.length * count_leaves(type.element)
    return sum(map(count_leaves, type.fields)) if isinstance(type, Struct) else 1


class Layout:
    """LangRef, "Data Layout". Sizes and alignments are in bytes."""

    def __init__(self, text: str) -> None:
        self._pointers = {0: (64, 8, 64)}
        self._alignments = {"i": {1: 1, 8: 1, 16: 2, 32: 4, 64: 4}, "f": {}, "v": {}}
        for item in text.split("-"):
            if match := re.fullmatch(r"p[a-z]*(\d*)(?:\(\w+\))?((?::\d+){2,4})", item):
                bits, align, *rest = map(int, match[2][1:].split(":"))
                self._pointers[int(match[1] or 0)] = bits, align // 8, [*rest[1:], bits][0]
            elif match := re.fullmatch(r"([ifv])(\d+):(\d+)(:\d+)?", item):
                self._alignments[match[1]][int(match[2])] = int(match[3]) // 8
        self.align, self.size = cache(self._align), cache(self._size)
        self.offsets = cache(self._offsets)

    def pointer(self, space: int) -> Pointer:
        return Pointer(space, self._pointers.get(space, self._pointers[0])[0])

    def stored_size(self, type: Type) -> int:
        """The bytes that a store may change."""
        return self.size(type) if isinstance(type, Array | Struct) else -(-type.bits // 8)

    def leaves(self, type: Type, start: int = 0) -> Iterator[tuple[Leaf, int]]:
        """Each with its offset."""
        if not isinstance(type, Array | Struct):
            yield type, start
            return
        for member, offset in zip(members(type), self.offsets(type), strict=False):
            yield from self.leaves(member, start + offset)

    def _offsets(self, type: Array | Struct) -> list[int]:
        """Those of its members, and then the end of the last."""
        offsets, end = [], 0
        for member in members(type):
            is_packed = isinstance(type, Struct) and type.is_packed
            offsets.append(end if is_packed else aligned(end, self.align(member)))
            end = offsets[-1] + self.size(member)
        return [*offsets, end]

    def _size(self, type: Type) -> int:
        """With the padding that it has in an array."""
        if isinstance(type, Array):
            return type.length * self.size(type.element)
        end = self.offsets(type)[-1] if isinstance(type, Struct) else self.stored_size(type)
        return aligned(end, self.align(type))

    def _align(self, type: Type) -> int:
        match type:
            case Array(_, element):
                return self.align(element)
            case Struct(fields, is_packed):
                return 1 if is_packed else max(map(self.align, fields), default=1)
            case Pointer(space):
                return self._pointers.get(space, self._pointers[0])[1]
            case Integer(bits):
                listed = self._alignments["i"]
                return listed[min((x for x in listed if x >= bits), default=max(listed))]
        natural = 1 << (self.stored_size(type) - 1).bit_length()
        return self._alignments["v" if isinstance(type, Vector) else "f"].get(type.bits, natural)


def aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


layout_of = cache(Layout)
