"""PTX ISA, "Special Registers". Each block is one warp."""

import numpy as np

from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.launch import GRID, Shape
from difftest.numerics.layout import Words


def special_register(name: str, shape: Shape) -> Words | int | None:
    stem, _, letter = name.partition(".")
    if letter in ("x", "y", "z"):
        axis = "xyz".index(letter)
        ids = {"%tid": shape.thread_id(axis), "%ctaid": shape.block_id(axis)}
        return ids.get(stem, {"%ntid": shape.size[axis], "%nctaid": GRID[axis]}.get(stem))
    itself = np.uint64(1) << shape.lane
    registers: dict[str, Words | int] = {
        "%laneid": shape.lane,
        "WARP_SZ": WARP_SIZE,
        "%warpid": 0,
        "%lanemask_eq": itself,
        "%lanemask_lt": itself - 1,
        "%lanemask_le": 2 * itself - 1,
        "%lanemask_ge": 2**WARP_SIZE - itself,
        "%lanemask_gt": 2**WARP_SIZE - 2 * itself,
    }
    return registers.get(name)
