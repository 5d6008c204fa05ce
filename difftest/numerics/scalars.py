"""PTX's fundamental types, and the operations that atomics and reductions have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.numerics.formats import FLOATS, Floats
from difftest.numerics.layout import Words


@dataclass(frozen=True)
class ScalarType:
    kind: str
    """The letters of its name: b, u, s, f, bf or pred."""
    bits: int
    flushes: bool = False
    """Whether subnormals count as zero."""

    @staticmethod
    @cache
    def parse(name: str, *, flushes: bool = False) -> ScalarType:
        kind = name.rstrip("0123456789")
        return ScalarType(kind, int(name.removeprefix(kind) or 1), flushes)

    @property
    def is_float(self) -> bool:
        return self.kind in ("f", "bf")

    @property
    def is_signed(self) -> bool:
        return self.kind == "s"

    @cached_property
    def mask(self) -> np.uint64:
        return np.uint64(2**self.bits - 1)

    @cached_property
    def sign(self) -> np.uint64:
        return np.uint64(1 << self.bits - 1)

    def extend(self, words: Words) -> Words:
        """Its bits of each word, extended to 64."""
        if self.bits >= 64:
            return words
        if not self.is_signed:
            return words & self.mask
        return (words & self.mask ^ self.sign) - self.sign

    def decode(self, words: Words) -> NDArray[Any]:
        """The numbers that the words stand for."""
        if self.is_float:
            return self._flush(FLOATS[str(self)].decode(words.view(np.int64)))
        return self.extend(words).view(np.int64) if self.is_signed else self.extend(words)

    def encode(self, values: Floats) -> Words:
        """Round to the nearest float."""
        format = FLOATS[str(self)]
        rounded = self._flush(format.round(values)) if self.flushes else values
        return format.encode(rounded).view(np.uint64)

    def _flush(self, values: Floats) -> Floats:
        if not self.flushes:
            return values
        is_subnormal = np.abs(values) < 2.0 ** FLOATS[str(self)].min_exponent
        return np.where(is_subnormal, np.copysign(0.0, values), values)

    def __str__(self) -> str:
        return f"{self.kind}{self.bits}"


def add(type: ScalarType, a: Words, b: Words) -> Words:
    if not type.is_float:
        return a + b
    # A sum that is rounded to f64 first still rounds to the same f32, f16 or bf16.
    with np.errstate(invalid="ignore", over="ignore"):
        return type.encode(type.decode(a) + type.decode(b))


def minimum(type: ScalarType, a: Words, b: Words) -> Words:
    return _select(type, a, b, np.less)


def maximum(type: ScalarType, a: Words, b: Words) -> Words:
    return _select(type, a, b, np.greater)


def _select(type: ScalarType, a: Words, b: Words, beats: np.ufunc) -> Words:
    """Among floats a NaN loses, and -0 is less than +0."""
    x, y = type.decode(a), type.decode(b)
    if not type.is_float:
        return np.where(beats(x, y), a, b)
    wins = beats(x, y) | np.isnan(y) | (x == y) & beats(np.copysign(1, x), np.copysign(1, y))
    return type.encode(np.where(wins, x, y))


Operation = Callable[[ScalarType, Words, Words], Words]
OPERATIONS: Mapping[str, Operation] = {
    "add": add,
    "min": minimum,
    "max": maximum,
    "inc": lambda _, old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda _, old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "and": lambda _, a, b: a & b,
    "or": lambda _, a, b: a | b,
    "xor": lambda _, a, b: a ^ b,
    "exch": lambda _, old, new: new,
}
"""By their names in PTX. The first operand is the one in memory. PTX ISA, "atom"."""
