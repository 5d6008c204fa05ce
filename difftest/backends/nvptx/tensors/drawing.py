"""A tensor in memory and a box in it, such that any other operand reaches other data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from difftest.backends.nvptx.families.tma import Mode, Override
from difftest.backends.nvptx.tensors import limits
from difftest.backends.nvptx.tensors.box import (
    MAP_HOMES,
    MAX_OVERRIDE_SIZE,
    OVERRIDE_BYTES,
    Request,
    column_alignment,
)
from difftest.backends.nvptx.tensors.choosing import Choose
from difftest.backends.nvptx.tensors.copies import LINE_BYTES
from difftest.backends.nvptx.tensors.map import TensorMap, is_wide
from difftest.machine.memory import Memory
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes
from difftest.numerics.noise import noise

T = TypeVar("T")


def chooser(rng: np.random.Generator) -> Choose:
    def choose(options: Sequence[T], /) -> T:
        return options[rng.bit_generator.random_raw() % len(options)]

    return choose


def draw_request(
    rng: np.random.Generator,
    memory: Memory,
    map: TensorMap,
    mode: Mode,
    *,
    override: Override | None,
    is_store: bool,
    overhangs: bool,
    fill: Callable[[int], Bytes],
) -> Request:
    """Allocate a roomy map and its tensor, whose bytes come from `fill`.

    Part of the box is in the tensor. If it `overhangs`, a tile may start before the tensor does.
    """
    choose = chooser(rng)
    content = fill(map.tensor_bytes + -map.tensor_bytes % 16)
    if override:
        content = np.pad(content, (0, max(0, OVERRIDE_BYTES - len(content))))
    address = memory.allocate(Space.GLOBAL, content, LINE_BYTES)
    request = Request(0, map.rank, mode, *_start(choose, map, mode, is_store, overhangs))
    stored = replace(map, global_address=address)
    if override:
        # What the instruction overrides is wrong in the map.
        decoy = memory.allocate(Space.GLOBAL, noise(rng, 32), LINE_BYTES)
        stored, request = replace(map, global_address=decoy), request._replace(address=address)
    if override is Override.EXTENT:
        stored, sizes = _fit_to_sizes(choose, stored)
        strides = tuple(2 * stride for stride in map.global_stride)
        stored = replace(stored, global_dim=(1,) * map.rank, global_stride=strides)
        request = request._replace(
            coordinates=[0] * map.rank,
            sizes=sizes,
            lower_strides=[stride // 16 for stride in map.global_stride],
        )
    return request._replace(map=memory.allocate_map(Space.GENERIC, stored, home=choose(MAP_HOMES)))


def _start(
    choose: Choose, map: TensorMap, mode: Mode, is_store: bool, overhangs: bool
) -> tuple[list[int], list[int]]:
    """The coordinates and the im2col offsets."""
    sizes, step = map.global_dim, column_alignment(map)
    # A row is cut short only if there are others, for a reduction needs many elements to show.
    least = map.box_dim[0] // 2 if map.rank > 1 else map.box_dim[0]
    places = [range(0, sizes[0] - max(least, 1) + 1, step), *(range(size) for size in sizes[1:])]
    offsets = []
    if mode.is_four_rows:
        places += places[1:] * 3
    elif mode is Mode.TILE and overhangs and not is_store:
        i = choose(range(1, map.rank)) if map.rank > 1 else 0
        stride = map.element_stride[i] if i else step
        places[i] = range(0, -map.box_dim[i], -stride)[-2:]
    elif mode is not Mode.TILE:
        if not is_store:
            offsets = _distinct(choose, [range(3)] * (2 if is_wide(mode) else map.rank - 2))
        shifts = [*(offsets[1:] if is_wide(mode) else offsets), 0, 0, 0]
        for i in range(1, 1 + len(map.lower_corner)):
            bound, shift = map.bounds(i), shifts[i - 1]
            places[i] = range(max(bound.start, -shift), min(bound.stop, sizes[i] - shift))
    return [x % 2**32 for x in _distinct(choose, places)], offsets


def _fit_to_sizes(choose: Choose, map: TensorMap) -> tuple[TensorMap, list[int]]:
    """Overriding sizes that all differ, and a box that just covers them, so that each shows."""
    step = limits.granularity(map)
    inner = range(step, min(map.box_dim[0], MAX_OVERRIDE_SIZE) + 1, step)
    outer = [range(2, map.rank + 2)] * (map.rank - 1)
    sizes = _distinct(choose, [inner[-1 - len(inner) // 4 :], *outer])
    box = (map.box_dim[0], *sizes[1:])
    return replace(map, box_dim=box, element_stride=(1,) * map.rank), sizes


def _distinct(choose: Choose, places: Sequence[range]) -> list[int]:
    """A number from each range, all different where there is room. The narrowest goes first."""
    chosen: dict[int, int] = {}
    for i in sorted(range(len(places)), key=lambda i: len(places[i])):
        chosen[i] = choose([x for x in places[i] if x not in chosen.values()] or places[i])
    return [chosen[i] for i in range(len(places))]
