"""What the floating-point instructions compute, on the bits of one element.

PTX ISA, "Floating-Point Instructions" and "Half Precision Floating-Point Instructions".
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from difftest.model.operands import Rounding
from difftest.numerics import ieee
from difftest.numerics.formats import Floats
from difftest.numerics.ieee import Float
from difftest.numerics.layout import Words

UPPER_WORD = np.uint64(0xFFFF_FFFF << 32)
LARGEST_DIVISOR = 2.0**126
"""Beyond it, `div.approx` multiplies by a reciprocal that is flushed to zero."""


class Operation(NamedTuple):
    """An opcode with its modifiers."""

    opcode: str
    type: Float
    rounding: Rounding = Rounding.NEAREST
    approx: bool = False
    full: bool = False
    ftz: bool = False
    sat: bool = False
    relu: bool = False
    nan: bool = False
    xorsign: bool = False
    abs: bool = False

    @property
    def is_gross(self) -> bool:
        """Whether it reads and writes only the upper word of an f64."""
        return self.approx and self.ftz and self.type is ieee.DOUBLE

    def __call__(self, *sources: Words) -> Words:
        return self.clamped(self.flushed(self.rounded(*map(self.flushed, sources))))

    def flushed(self, bits: Words) -> Words:
        return self.type.flush(bits) if self.ftz else bits

    @np.errstate(all="ignore")
    def rounded(self, *sources: Words) -> Words:
        """An approximation gives the correctly rounded result."""
        if self.is_gross:
            result = _approximate(self, sources[0] & UPPER_WORD)
            return np.where(self.type.is_nan(result), result, result + 2**31) & UPPER_WORD
        compute = _approximate if self.approx or self.full else EXACT[self.opcode]
        return compute(self, *sources)

    @np.errstate(all="ignore")
    def clamped(self, bits: Words) -> Words:
        if not (self.sat or self.relu):
            return bits
        x = self.type.decode(bits)
        high = np.minimum(x, 1) if self.sat else x
        return self.type.encode(np.where((x > 0) | (np.isnan(x) & self.relu), high, 0))


def _ieee(method: Callable[..., Words]) -> Callable[..., Words]:
    return lambda it, *sources: method(it.type, *map(it.type.decode, sources), it.rounding)


def _extreme(
    propagating: Callable[..., Floats],
    ignoring: Callable[..., Floats],
    it: Operation,
    *sources: Words,
) -> Words:
    numbers = [abs(x) if it.abs else x for x in map(it.type.decode, sources)]
    result = it.type.encode(reduce(propagating if it.nan else ignoring, numbers))
    if not it.xorsign:
        return result
    sign = (sources[0] ^ sources[1]) & it.type.sign
    return np.where(it.type.is_nan(result), result, result | sign)


def _approximate(it: Operation, *sources: Words) -> Words:
    numbers = [*map(it.type.decode, sources)]
    if it.opcode == "div" and it.approx:
        numbers[1] = np.where(abs(numbers[1]) > LARGEST_DIVISOR, numbers[1] * np.inf, numbers[1])
    return it.type.encode(APPROXIMATED[it.opcode](*numbers))


EXACT: Mapping[str, Callable[..., Words]] = {
    "add": _ieee(Float.add),
    "sub": _ieee(lambda type, x, y, mode: type.add(x, -y, mode)),
    "mul": _ieee(Float.multiply),
    "fma": _ieee(Float.fma),
    "mad": _ieee(Float.fma),
    "div": _ieee(Float.divide),
    "rcp": _ieee(lambda type, x, mode: type.divide(np.ones_like(x), x, mode)),
    "sqrt": _ieee(Float.root),
    "min": partial(_extreme, ieee.minimum, ieee.minimum_number),
    "max": partial(_extreme, ieee.maximum, ieee.maximum_number),
    # The ISA leaves the bits of a NaN open. It keeps its payload here, as in LLVM IR.
    "neg": lambda it, a: a ^ it.type.sign,
    "abs": lambda it, a: a & it.type.sign - 1,
    "copysign": lambda it, a, b: a & it.type.sign | b & it.type.sign - 1,
}
APPROXIMATED: Mapping[str, Callable[..., Floats]] = {
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}
