"""A tensor map as a record, and a box as a matrix."""

from dataclasses import asdict

import numpy as np

from difftest.backends.nvptx.tensors import copies
from difftest.backends.nvptx.tensors.box import Box
from difftest.backends.nvptx.tensors.map import UNSET, TensorMap
from difftest.machine.memory import Memory
from difftest.machine.views import Grid, Record
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes, unpack


def view_map(map: TensorMap, *, only: str | None = None) -> Record:
    """A dimension that the map was not encoded with is None."""
    fields = {
        name: tuple(None if x == UNSET else x for x in value) if type(value) is tuple else value
        for name, value in asdict(map).items()
    }
    return Record("tensor_map", {only: fields[only]} if only else fields)


def view_tensor(memory: Memory, box: Box) -> Grid:
    size = box.map.unit.global_bytes
    units = np.zeros((*box.addresses.shape, size), np.uint8)
    units[box.is_inside] = memory.load(Space.GLOBAL, box.addresses[box.is_inside], size, align=1)
    grid = _grid("tensor", box, units, "where the box lies in global memory")
    per_unit = grid.codes.shape[1] // units.shape[1]
    return grid._replace(is_absent=~box.is_inside.repeat(per_unit, axis=1))


def view_box(memory: Memory, box: Box, start: int, *, is_store: bool) -> Grid:
    units = copies.staged(memory, box, start, is_store=is_store)
    return _grid("box", box, units, "in shared memory, without swizzle or padding")


def _grid(name: str, box: Box, units: Bytes, note: str) -> Grid:
    elemtype = box.map.elemtype
    bits = 8 * elemtype.unit.global_bytes // elemtype.unit.elements
    type = f"b{bits}" if bits < 8 else elemtype.partition(".")[0]
    return Grid(name, type, unpack(units.reshape(len(units), -1), 8, bits), note)
