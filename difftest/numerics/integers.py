"""Integers of any width. Up to 64 bits they lie in uint64, and beyond that they are Python's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[Any]
"""Unsigned numbers, with no bit set beyond their width."""
Flags = NDArray[np.bool]

_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


def ones(width: int) -> int:
    return (1 << width) - 1


def storage(width: int) -> type:
    return np.uint64 if width <= 64 else object


def full(shape: int | tuple[int, ...], number: int, width: int) -> Bits:
    return np.full(shape, number & ones(width), storage(width))


def wrap(numbers: NDArray[Any], width: int) -> Bits:
    """The low bits of numbers of any type and sign."""
    if numbers.dtype == object or width > 64:
        exact = numbers.astype(np.int8) if numbers.dtype == bool else numbers
        result: Bits = (exact.astype(object) & ones(width)).astype(storage(width), copy=False)
        return result
    return numbers.astype(np.uint64, copy=False) & np.uint64(ones(width))


def signed(bits: Bits, width: int) -> NDArray[Any]:
    """As two's complement. Bits beyond the width are ignored."""
    sign = 1 << width - 1
    if bits.dtype == object:
        return (bits & ones(width) ^ sign) - sign
    spare = 64 - width
    return (bits << np.uint64(spare)).view(np.int64) >> spare


def exact(bits: Bits, width: int, is_signed: bool) -> NDArray[Any]:
    """In a type that holds the sum or the product of two such numbers."""
    numbers = signed(bits, width) if is_signed else bits
    return numbers.astype(np.int64 if width - is_signed < 32 else object)


def limits(width: int, is_signed: bool) -> tuple[int, int]:
    low = -(1 << width - 1) * is_signed
    return low, low + ones(width)


def overflows(numbers: NDArray[Any], width: int, is_signed: bool) -> Flags:
    low, high = limits(width, is_signed)
    return np.asarray((numbers < low) | (numbers > high), bool)


def saturate(numbers: NDArray[Any], width: int, is_signed: bool) -> Bits:
    low, high = limits(width, is_signed)
    numbers = numbers.astype(object) if width >= 63 else numbers
    return wrap(np.minimum(np.maximum(numbers, low), high), width)


def truncating_divide(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """Of `exact` numbers. Dividing by zero gives the dividend."""
    quotient = abs(a) // np.where(b == 0, 1, abs(b))
    result: NDArray[Any] = np.where((a < 0) != (b < 0), -quotient, quotient)
    return result


def multiply_high(a: Bits, b: Bits, width: int, is_signed: bool) -> Bits:
    if width == 32 and not is_signed:
        result: Bits = a * b >> np.uint64(32)
        return result
    return wrap(exact(a, width, is_signed) * exact(b, width, is_signed) >> width, width)


def population(bits: Bits) -> NDArray[np.uint64]:
    counts: NDArray[np.uint64] = np.bitwise_count(bits).astype(np.uint64)
    return counts


def length(bits: Bits) -> NDArray[np.uint64]:
    """One more than the place of the highest bit that is set."""
    if bits.dtype == object:
        return np.vectorize(int.bit_length, [np.uint64])(bits)  # type: ignore[no-any-return]
    high = bits >> np.uint64(32)
    exponents = np.frexp(np.where(high, high, bits).astype(np.float64))[1]
    lengths: NDArray[np.uint64] = (exponents + 32 * (high != 0)).astype(np.uint64)
    return lengths


def trailing_zeros(bits: Bits, width: int) -> NDArray[np.uint64]:
    return population(~bits & bits - 1 & ones(width))


def truth_table(table: int, a: Bits, b: Bits, c: Bits) -> Bits:
    """Each bit is the one of `table` that those of `a`, `b` and `c` select, `a` as the highest."""
    result = a & 0
    for row in (row for row in range(8) if table >> row & 1):
        result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def to_bytes(bits: Bits, size: int) -> NDArray[np.uint8]:
    """With the bytes as a further axis, the lowest first."""
    if bits.dtype == object or size > 8:
        data = b"".join(x.to_bytes(size, "little") for x in bits.ravel().tolist())
        return np.frombuffer(data, np.uint8).reshape(*bits.shape, size)
    return np.ascontiguousarray(bits, "<u8")[..., None].view(np.uint8)[..., :size]


def from_bytes(data: NDArray[np.uint8]) -> Bits:
    *shape, size = data.shape
    if size in (1, 2, 4, 8):
        return np.ascontiguousarray(data).view(f"<u{size}")[..., 0].astype(np.uint64)
    numbers = [int.from_bytes(row.tobytes(), "little") for row in data.reshape(-1, size)]
    return np.array(numbers, storage(8 * size)).reshape(shape)


def swap_bytes(bits: Bits, width: int) -> Bits:
    return from_bytes(to_bytes(bits, width // 8)[..., ::-1])


def reverse(bits: Bits, width: int) -> Bits:
    size = -(-width // 8)
    return from_bytes(_REVERSED_BYTES[to_bytes(bits, size)[..., ::-1]]) >> 8 * size - width


def regroup(elements: Bits, width: int, new: int) -> Bits:
    """Join the elements along the first axis, the first lowest, and cut that into other ones.

    Zeros fill the last.
    """
    if width == new:
        return elements
    total = len(elements) * width
    kind = storage(max(total, new))
    shifts: Bits = np.arange(0, total, width).astype(kind)[:, None]
    whole = np.bitwise_or.reduce(elements.astype(kind) << shifts)
    return wrap(whole >> np.arange(0, total, new).astype(kind)[:, None], new)
