"""Picking one of the values that LangRef allows, other than the reference's usual one."""

import numpy as np

from difftest.ir.types import Leaf, Real, Type, element_of
from difftest.ir.values import Value

_ODD = np.uint64(0x9E37_79B9_7F4A_7C15)


def jittered(value: Value, type: Type | None, side: int) -> Value:
    """A float moves within its tolerance, and other open bits change. The sides 1 and 2 go
    opposite ways. Equal values stay equal, so that what is uniform stays so."""
    bits = value.bits
    if value.open is not None and value.origin is None:
        element = element_of(type) if isinstance(type, Leaf) else None
        flipped = bits ^ value.open & (value.open // 3 * side | 1)
        if isinstance(element, Real) and value.slack is not None:
            format, is_up = element.format, (bits * _ODD >> 63 == 1) == (side == 1)
            share = 1 - (bits * _ODD >> 60 & 7) / 16  # Or the low bits might all stay.
            numbers = format.decode(bits)
            moved = format.encode(
                numbers + np.where(is_up, share, -share) * np.copysign(value.slack, numbers)
            )
            neighbour = np.where(is_up | (numbers == 0), bits + 1, bits - 1)
            moved = np.where(moved == bits, neighbour, moved)
            is_inexact = (value.open != 0) & (value.slack > 0) & np.isfinite(numbers)
            flipped = np.where(np.isinf(value.slack), flipped, np.where(is_inexact, moved, bits))
        bits = flipped
    if value.poison is not None and value.origin is None:
        bits = bits ^ value.poison.astype(np.uint64).astype(bits.dtype)
    return Value(bits, origin=value.origin, ticket=value.ticket)
