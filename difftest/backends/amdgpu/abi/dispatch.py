"""What the runtime tells a kernel of its grid: bytes, with a mask of those that are set."""

import struct

import numpy as np

from difftest.machine.launch import Shape
from difftest.numerics.layout import Bytes


def packet(shape: Shape) -> tuple[Bytes, Bytes]:
    """HSA's kernel dispatch packet: the size of a work-group, and of the grid in work-items."""
    items = (size * count for size, count in zip(shape.size, shape.grid, strict=True))
    return _record(64, {4: struct.pack("<4H", *shape.size, 0), 12: struct.pack("<3I", *items)})


def hidden_arguments(shape: Shape) -> tuple[Bytes, Bytes]:
    """Those of code object 5: block counts, group sizes and remainders; offsets and dimensions."""
    sizes = struct.pack("<3I6H", *shape.grid, *shape.size, 0, 0, 0)
    return _record(256, {0: sizes, 40: struct.pack("<3QH", 0, 0, 0, 3)})


def _record(size: int, fields: dict[int, bytes]) -> tuple[Bytes, Bytes]:
    content, known = np.zeros((2, size), np.uint8)
    for at, field in fields.items():
        content[at : at + len(field)], known[at : at + len(field)] = [*field], 0xFF
    return content, known
