"""MLIR's scalar and vector types, and how their values lie in memory."""

from __future__ import annotations

import re
from math import prod
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from difftest.numerics.layout import Bytes

Numbers = NDArray[Any]

_DTYPES: dict[str, Any] = {
    "i4": ml_dtypes.int4,
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
}


class Type(NamedTuple):
    element: str
    shape: tuple[int, ...] = ()
    """A scalar has none."""

    @classmethod
    def of(cls, text: str) -> Type:
        """From `f16` or `4x2xf16`."""
        *sizes, element = text.split("x")
        return cls(element, (*map(int, sizes),))

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(_DTYPES[self.element])
        return dtype

    @property
    def bits(self) -> int:
        """Those of an element."""
        return int(re.findall(r"\d+", self.element)[0])

    @property
    def length(self) -> int:
        """How many elements it has."""
        return prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.element[0] != "i"

    def __str__(self) -> str:
        sizes = "".join(f"{size}x" for size in self.shape)
        return f"vector<{sizes}{self.element}>" if self.shape else self.element

    def cast(self, numbers: Any) -> Numbers:
        return np.asarray(numbers).astype(self.dtype)

    def codes(self, values: Numbers) -> Numbers:
        """The bits of each element."""
        codes = values.view(f"u{values.itemsize}")
        masked: Numbers = codes & np.array(2**self.bits - 1, codes.dtype)
        return masked

    def draw(self, rng: np.random.Generator, count: int) -> Numbers:
        """Any bits but those of a NaN or an infinity, as [count, *shape]."""
        noise = rng.bytes(count * self.length * self.dtype.itemsize)
        values = self.codes(np.frombuffer(noise, self.dtype)).view(self.dtype)
        values[~np.isfinite(values.astype(np.float64))] = 1
        return values.reshape(count, *self.shape)

    def pack(self, values: Numbers) -> Bytes:
        """As in a memref. Elements lie bit after bit, and LLVM pads a row to a power of two."""
        length, size = self._row
        data = np.ascontiguousarray(values).reshape(-1, length, 1).view(np.uint8)
        bits = np.unpackbits(data, axis=2, count=self.bits, bitorder="little")
        rows = np.packbits(bits.reshape(len(bits), -1), axis=1, bitorder="little")
        return np.pad(rows, ((0, 0), (0, size - rows.shape[1]))).ravel()

    def unpack(self, data: Bytes) -> Numbers:
        """The inverse of `pack`."""
        length, size = self._row
        bits = np.unpackbits(data.reshape(-1, size), 1, length * self.bits, "little")
        elements = np.packbits(bits.reshape(-1, self.bits), axis=1, bitorder="little")
        return elements.view(self.dtype).reshape(-1, *self.shape)

    @property
    def _row(self) -> tuple[int, int]:
        """Its elements, and the bytes that it takes up."""
        length = self.shape[-1] if self.shape else 1
        return length, 1 << ((length * self.bits - 1) // 8).bit_length()


I8, I32, F32 = Type("i8"), Type("i32"), Type("f32")


def vector(count: int, element: str) -> Type:
    """One element is a scalar."""
    return Type(element, (count,) if count > 1 else ())
