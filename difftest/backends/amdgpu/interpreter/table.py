"""The table of instructions that compute one value from others, in each lane or in each wave."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.backends.amdgpu.families.types import BFLOAT, DOUBLE, FLOAT, HALF, INT, LONG, SHORT
from difftest.backends.amdgpu.interpreter.wave import DEFAULT_MODE, MODE, Wave
from difftest.backends.amdgpu.targets import Isa
from difftest.model.operands import Rounding, Scalar
from difftest.numerics import ieee
from difftest.numerics.integers import saturate, signed, wrap
from difftest.numerics.layout import Words

ROUNDINGS = Rounding.NEAREST, Rounding.UP, Rounding.DOWN, Rounding.ZERO
"""By their numbers in MODE."""
_SCALARS = {"f16": HALF, "bf16": BFLOAT, "f32": FLOAT, "f64": DOUBLE}


class Kind(NamedTuple):
    """The type of an operand, as at the end of a mnemonic."""

    name: str
    bits: int
    is_signed: bool
    format: ieee.Float | None
    scalar: Scalar
    """What a constant is expanded to."""

    @staticmethod
    @cache
    def named(name: str) -> Kind:
        bits = int(name.lstrip("bfiu"))
        scalar = _SCALARS.get(name, {16: SHORT, 64: LONG}.get(bits, INT))
        return Kind(name, bits, name[0] == "i", ieee.BY_NAME.get(name), scalar)


class Unit:
    """What a row sees besides its operands. Each ISA manual, "Mode register"."""

    def __init__(
        self,
        kind: Kind,
        isa: Isa,
        mode: int = DEFAULT_MODE,
        approximate: Callable[[ieee.Float, Words], Words] = lambda type, result: result,
    ) -> None:
        self._isa, self._mode, self._approximate = isa, mode, approximate
        self.bits, self.is_signed = kind.bits, kind.is_signed
        self.type: ieee.Float = kind.format or ieee.SINGLE

    @classmethod
    def of(cls, wave: Wave, mnemonic: str, kind: Kind) -> Unit:
        mode = int(wave.special(MODE)[0])
        return cls(kind, wave.target.isa, mode, partial(wave.launch.approximate, mnemonic))

    @property
    def has_mode_bits(self) -> bool:
        """Whether IEEE and DX10_CLAMP exist. Without them, both are as if set."""
        return self._isa not in (Isa.RDNA4, Isa.CDNA5)

    @property
    def is_ieee(self) -> bool:
        return self.has_mode_bits and bool(self._mode & 0x200)

    @property
    def clamps_nan(self) -> bool:
        return not self.has_mode_bits or bool(self._mode & 0x100)

    def rounding_of(self, type: ieee.Float) -> Rounding:
        return (
            Rounding.NEAREST
            if type is ieee.BFLOAT
            else ROUNDINGS[self._mode >> 2 * (type is not ieee.SINGLE) & 3]
        )

    @property
    def rounding(self) -> Rounding:
        return self.rounding_of(self.type)

    def flushes(self, type: ieee.Float, *, is_result: bool) -> bool:
        return (
            type is not ieee.BFLOAT
            and not self._mode >> 4 + 2 * (type is not ieee.SINGLE) + is_result & 1
        )

    def approximate(self, result: Words) -> Words:
        return self._approximate(self.type, result)


Compute = Callable[..., NDArray[Any]]
"""`compute(unit, *sources)`. An integer comes as a number, and a float as its bits. An integer
result may lie beyond its type: it is then cut, or clamped."""


class Row(NamedTuple):
    kind: Kind
    """The one in its mnemonic."""
    result: Kind
    sources: tuple[Kind, ...]
    compute: Compute
    denormals: str
    """What becomes of them: "mode" decides, or they are always "flushed" or "kept"."""
    accumulates: bool
    """Whether the destination is also the last source."""
    rectifies: bool
    """Whether CLAMP makes a negative result zero, instead of saturating it."""
    halves: Kind | None
    """Their kind, if the result is a pair of floats."""

    def apply(
        self,
        unit: Unit,
        sources: Sequence[Words],
        *,
        clamps: bool = False,
        shape: Callable[[Kind, Words], Words] | None = None,
    ) -> Words:
        """From the bits of its sources to those of its result.

        `clamps` is the output modifier of an integer, and `shape` applies those of a float.
        """
        operands = [self._operand(unit, *pair) for pair in zip(sources, self.sources, strict=True)]
        result, kind = self.compute(unit, *operands), self.result
        if kind.format:
            result = shape(kind, result) if shape else result
            return self._flushed(unit, result, kind.format, is_result=True)
        if self.halves and shape:
            low, high = (shape(self.halves, wrap(result >> np.uint64(x), 16)) for x in (0, 16))
            return np.asarray(low | high << np.uint64(16))
        if not clamps or self.sources[0].format:
            return wrap(result, kind.bits)
        if kind.bits == 64:
            result = self.compute(unit, *(x.astype(object) for x in operands))
        result = np.maximum(result, 0) if self.rectifies else result
        return saturate(result, kind.bits, kind.is_signed)

    def _operand(self, unit: Unit, bits: Words, kind: Kind) -> NDArray[Any]:
        if kind.format:
            return self._flushed(unit, bits, kind.format, is_result=False)
        is_wide = any(x.bits == 64 and not (x.is_signed or x.format) for x in self.sources)
        numbers = signed(bits, kind.bits) if kind.is_signed else bits
        return numbers.view(np.uint64 if is_wide else np.int64)

    def _flushed(self, unit: Unit, bits: Words, type: ieee.Float, *, is_result: bool) -> Words:
        is_asked = self.denormals == "mode" and unit.flushes(type, is_result=is_result)
        return type.flush(bits) if is_asked or self.denormals == "flushed" else bits


ROWS: dict[str, Row] = {}


def rows(
    names: str,
    kinds: str,
    compute: Compute,
    types: str = "",
    *,
    denormals: str = "mode",
    accumulates: bool = False,
    rectifies: bool = False,
    halves: str = "",
) -> None:
    """Add `v_NAME_KIND` for each of the names and each of the kinds.

    `types` lists those of the result and the sources, with T for the kind. By default all are that.
    """
    half = Kind.named(halves) if halves else None
    for kind in kinds.split():
        listed = types.replace("T", kind).split() or [kind] * len(signature(compute).parameters)
        result, *sources = map(Kind.named, listed)
        own = (
            Kind.named(kind)
            if kind[-1].isdigit() and kind[:-2] in ("b", "u", "i", "f", "bf")
            else result
        )
        for name in names.split():
            ROWS[f"v_{name}_{kind}"] = Row(
                own, result, (*sources,), compute, denormals, accumulates, rectifies, half
            )
