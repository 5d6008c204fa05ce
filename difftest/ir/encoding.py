"""Values as the bytes that they have in memory, with what is known of each byte."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.ir.types import FLOATS, Leaf, Pointer, Real, Vector, element_of
from difftest.ir.values import Value, all_bits, if_any, spoil
from difftest.numerics.integers import Bits, from_bytes, ones, regroup, to_bytes, wrap
from difftest.numerics.layout import Bytes

Image = dict[str, NDArray[Any]]
"""The contents of some planes of memory, as [thread, byte]."""
KNOWN, WRITTEN, POISON, DEAD, DRAWN = 1, 2, 4, 8, 16
"""The bits of the plane `state`."""
DETAILS = {"open": np.uint8, "origin": np.int32, "slack": np.float64, "part": np.uint8}
"""Planes for the fields of a `Value`. `part` says which byte of which float has that slack."""
PARTS = {
    name: 8 * i + 8 + np.arange(x.bits // 8, dtype=np.uint8)
    for i, (name, x) in enumerate(FLOATS.items())
}


def pack(bits: Bits, type: Leaf) -> Bytes:
    """As [thread, byte]."""
    width = element_of(type).bits
    if not isinstance(type, Vector):
        return to_bytes(bits, -(-width // 8))
    if width % 8:
        return regroup(bits, width, 8).T.astype(np.uint8)
    return to_bytes(bits.T, width // 8).reshape(bits.shape[1], type.bits // 8)


def unpack(data: Bytes, type: Leaf) -> Bits:
    """Bytes beyond the type's are ignored."""
    width, data = element_of(type).bits, data[:, : -(-type.bits // 8)]
    if not isinstance(type, Vector):
        return wrap(from_bytes(data), width) if width % 8 else from_bytes(data)
    if width % 8:
        return regroup(data.T.astype(np.uint64), 8, width)[: type.length]
    return from_bytes(data.reshape(len(data), type.length, width // 8)).T


def encode(value: Value, type: Leaf) -> Image:
    element = element_of(type)
    image: Image = {"data": (data := pack(value.bits, type))}
    if (poison := all_bits(value.poison, element.bits)) is not None:
        image["state"] = (pack(poison, type) != 0) * np.uint8(POISON)
    if value.open is not None or type.bits % 8:
        open = np.zeros_like(data) if value.open is None else pack(value.open, type).copy()
        open[:, -1] |= 0xFF & ~ones(type.bits % 8 or 8)  # LangRef leaves the padding open.
        image["open"] = open

    def for_bytes(array: Bits) -> Bits:
        return np.repeat(np.atleast_2d(array).T, element.bits // 8, axis=1)

    if value.origin is not None and element.bits % 8 == 0:
        image["origin"] = for_bytes(value.origin)
    if value.slack is not None and value.open is not None and isinstance(element, Real):
        image["slack"] = for_bytes(value.slack)
        image["part"] = np.resize(PARTS[element.name], data.shape)
    return image


def decode(image: Image, type: Leaf) -> Value:
    element, data = element_of(type), image["data"]
    value = Value(unpack(data, type))
    if (state := if_any(image.get("state"))) is not None:
        value.poison = np.asarray(unpack((state != 0) * np.uint8(0xFF), type) != 0, bool)
    if (open := if_any(image.get("open"))) is not None:
        value.open = if_any(unpack(open, type))
    if type.bits % 8:
        # LangRef, "load": the result is undefined unless the same type was stored.
        is_alien = data[:, -1] >> type.bits % 8 != 0
        return spoil(value, is_alien)
    if element.bits % 8:
        return value

    def by_element(name: str) -> Bits:
        """As [byte, element, thread]."""
        array = image[name].reshape(len(data), -1, element.bits // 8).T
        return array if isinstance(type, Vector) else array[:, 0]

    if "origin" in image and (isinstance(element, Pointer) or value.open is not None):
        origins = by_element("origin")
        value.origin = origins[0] * (origins == origins[0]).all(axis=0) * (element.bits >= 32)
    if "part" in image and isinstance(element, Real) and value.open is not None:
        slacks, parts = by_element("slack"), by_element("part")
        is_whole = ((PARTS[element.name] == parts.T).T & (slacks == slacks[0])).all(axis=0)
        value.slack = np.where(is_whole, slacks[0], np.inf)
    return value
