"""Which elements of a tensor an instruction reaches. PTX ISA, "Tensor Access Modes"."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.backends.nvptx.families.tma import Mode, Reduction
from difftest.backends.nvptx.targets import Arch
from difftest.backends.nvptx.tensors import limits
from difftest.backends.nvptx.tensors.map import Interleave, TensorMap, is_wide
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory
from difftest.model.operands import Space
from difftest.numerics.layout import Words

OVERRIDE_BYTES = 128 * 1024
"""How much must be allocated behind an overriding address."""
MAX_OVERRIDE_SIZE = 255
MAP_HOMES = (Space.GLOBAL, Space.CONST, Space.PARAM)
_MAX_BOX_BYTES = 2**20
"""More than any shared memory holds."""
_SEGMENTS, _SEGMENT = 4, 32
"""The 128 pixels of im2col::w::128. A halo follows each segment."""

Row = tuple[int, ...]
"""A coordinate in each dimension but the innermost."""


class Request(NamedTuple):
    """What a tensor instruction says of its box. Registers are given as unsigned numbers."""

    map: int
    dim: int
    mode: Mode
    coordinates: Sequence[int]
    offsets: Sequence[int] = ()
    """Those of im2col; in its wide modes, the halo and the offset."""
    address: int | None = None
    """This and the rest override the map's fields."""
    sizes: Sequence[int] = ()
    lower_strides: Sequence[int] = ()
    upper_strides: int = 0


class Box(NamedTuple):
    """The units that are copied, as [row, column] in their order in shared memory."""

    map: TensorMap
    addresses: Words
    is_inside: NDArray[np.bool]


def locate(
    memory: Memory,
    request: Request,
    arch: Arch,
    *,
    is_store: bool = False,
    reduction: Reduction | None = None,
) -> Box:
    map = _override(memory, memory.load_map(Space.GENERIC, request.map, MAP_HOMES), request)
    if mistake := limits.mistake(map, is_store, reduction):
        raise UndefinedError(f"the tensor map is invalid: {mistake}")
    mode = Mode.TILE if request.mode.is_four_rows else request.mode
    if (map.rank, map.mode) != (request.dim, mode):
        raise UndefinedError(
            f"the tensor map is for {map.rank}d {map.mode}, not {request.dim}d {mode}"
        )
    start = [(x ^ 2**31) - 2**31 for x in request.coordinates]
    may_be_negative = not is_store or (request.mode is Mode.SCATTER4 and arch.sm == 107)
    if min(start) < 0 and not may_be_negative:
        raise UndefinedError(f"a store cannot start at the coordinate {min(start)}")
    return box_at(map, request.mode, start, request.offsets)


def box_at(map: TensorMap, mode: Mode, start: Sequence[int], offsets: Sequence[int] = ()) -> Box:
    """The box of a valid map."""
    columns = np.array(_columns(map, start[0]))
    rows = np.array(_rows(map, mode, start[1:], offsets), np.int64)
    sizes, strides = map.global_dim[1 : map.rank], map.global_stride[: map.rank - 1]
    row_is_inside = ((rows >= 0) & (rows < sizes)).all(axis=1, keepdims=True)
    column_is_inside = (columns >= 0) & (columns < map.global_dim[0] // map.unit.elements)
    distances = (rows @ np.array(strides, np.int64))[:, None] + columns * map.unit.global_bytes
    addresses = distances.view(np.uint64) + np.uint64(map.global_address)
    return Box(map, addresses, np.logical_and(row_is_inside, column_is_inside))


def _override(memory: Memory, map: TensorMap, request: Request) -> TensorMap:
    """PTX ISA, "Overriding tensor property value"."""
    if request.address is not None:
        memory.require(Space.GLOBAL, request.address, OVERRIDE_BYTES, 16)
        map = replace(map, global_address=request.address)
    if not request.sizes:
        return map
    if any(request.coordinates):
        raise UndefinedError("with overridden dimensions, the coordinates must be zero")
    if max(request.sizes) > MAX_OVERRIDE_SIZE:
        raise UndefinedError(f"an overriding dimension has 8 bits, but is {max(request.sizes)}")
    if request.upper_strides >> 4 * len(request.lower_strides):
        raise UndefinedError("the unused bits of the upper strides must be zero")
    strides = (
        16 * (lower + ((request.upper_strides >> 4 * i & 0xF) << 32))
        for i, lower in enumerate(request.lower_strides)
    )
    return replace(map, global_dim=tuple(request.sizes), global_stride=tuple(strides))


def column_alignment(map: TensorMap) -> int:
    """What the first coordinate is a multiple of, if the box is to start on 16 bytes."""
    if map.interleave_layout is not Interleave.NONE:
        return 1
    return limits.row_lengths(map.elemtype, map.swizzle_mode)[0]


def _columns(map: TensorMap, first: int) -> range:
    """In units."""
    # The ISA's examples of im2col start at any channel.
    if first % (column_alignment(map) if map.mode is Mode.TILE else limits.granularity(map)):
        raise UndefinedError(f"a box that starts at the coordinate {first} is misaligned")
    step = 1 if map.interleave_layout is Interleave.NONE else map.element_stride[0]
    return range(first // map.unit.elements, (first + map.box_dim[0]) // map.unit.elements, step)


def _rows(map: TensorMap, mode: Mode, start: Sequence[int], offsets: Sequence[int]) -> list[Row]:
    if mode.is_four_rows:
        if map.box_dim[1] != 1:
            raise UndefinedError(f"{mode} needs a box of one row, not {map.box_dim[1]}")
        return [(row,) for row in start]
    if mode is Mode.TILE:
        axes = [range(x, x + map.box_dim[i], map.element_stride[i]) for i, x in enumerate(start, 1)]
        if 16 * prod(len(axis) for axis in axes) > _MAX_BOX_BYTES:
            raise UndefinedError("the box is larger than shared memory")
        return [row[::-1] for row in product(*axes[::-1])]
    if is_wide(mode):
        return _wide_rows(map, start, *offsets)
    if any(offset >> limits.PIXEL_BITS[map.rank] for offset in offsets):
        raise UndefinedError(f"the im2col offset {max(offsets)} is out of range")
    bounds = [map.bounds(i) for i in range(1, map.rank - 1)]
    if any(x not in bound for x, bound in zip(start, bounds, strict=False)):
        raise UndefinedError("the filter's base is outside the bounding box")
    return list(islice(_pixels(map, start, bounds, offsets), map.box_dim[1]))


def _wide_rows(map: TensorMap, start: Sequence[int], halo: int = 0, offset: int = 0) -> list[Row]:
    if offset >= 32 or halo >= (512 if map.mode is Mode.IM2COL_W else 32):
        raise UndefinedError(f"the halo {halo} or the offset {offset} is out of range")
    if start[0] >= map.bounds(1).stop:
        raise UndefinedError("the first pixel is to the right of the bounding box")
    bounds = [map.bounds(1), *(range(x, x + 1) for x in start[1:-1])]
    pixels = _pixels(map, start, bounds, [offset])
    if map.mode is Mode.IM2COL_W:
        return list(islice(pixels, map.box_dim[1] + halo))
    line = list(islice(pixels, _SEGMENTS * _SEGMENT + halo))
    return [row for i in range(_SEGMENTS) for row in line[i * _SEGMENT :][: _SEGMENT + halo]]


def _pixels(
    map: TensorMap, start: Sequence[int], bounds: Sequence[range], offsets: Sequence[int]
) -> Iterator[Row]:
    """Walk through the bounding box like an odometer, W fastest, and on into the next images."""
    shifts = [*offsets, *[0] * (len(start) - len(offsets))]
    base = list(start)
    while True:
        yield tuple(x + shift for x, shift in zip(base, shifts, strict=True))
        for i, bound in enumerate(bounds):
            base[i] += map.element_stride[1 + i]
            if base[i] < bound.stop:
                break
            base[i] = bound.start
        else:
            base[-1] += 1
