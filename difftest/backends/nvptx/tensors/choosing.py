"""Small valid tensor maps, built from a series of choices. NumPy or Hypothesis makes them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from difftest.backends.nvptx.families.tma import Mode, Reduction
from difftest.backends.nvptx.tensors import limits
from difftest.backends.nvptx.tensors.map import (
    Atomicity,
    Interleave,
    Swizzle,
    TensorMap,
    is_wide,
    size_of,
)

T = TypeVar("T")


class Choose(Protocol):
    def __call__(self, options: Sequence[T], /) -> T:
        """One of the options, of which the first is the simplest."""


def choose_map(
    choose: Choose,
    dim: int,
    mode: Mode,
    *,
    is_store: bool = False,
    reduction: Reduction | None = None,
    for_hopper: bool = False,
    roomy: bool = False,
) -> TensorMap:
    """A map at address 0.

    If it is `roomy`, its rows are long, and a box can start at coordinates that all differ.
    """
    map = _choose_format(choose, dim, mode, is_store, reduction, for_hopper)
    map = _choose_box(choose, map, mode, roomy)
    map = _choose_tensor(choose, map, roomy)
    return map if map.mode is Mode.TILE else _choose_corners(choose, map, is_store)


def _choose_format(
    choose: Choose,
    dim: int,
    mode: Mode,
    is_store: bool,
    reduction: Reduction | None,
    for_hopper: bool,
) -> TensorMap:
    types = limits.elemtypes(is_store, reduction)
    type = choose([t for t in types if t.unit.elements == 1 or not for_hopper])
    # No source says what a slice of sub-byte channels is.
    layouts = limits.interleaves(type, dim, mode) if type.unit.elements == 1 else [Interleave.NONE]
    interleave = choose(layouts)
    # Only two architectures have 96B swizzling, and the driver cannot encode it for a tile.
    swizzle = choose([s for s in limits.swizzles(type, interleave, mode) if s is not Swizzle.B96])
    atomicities = limits.atomicities(type, swizzle, mode, is_store)
    return TensorMap(
        rank=dim,
        mode=Mode.TILE if mode.is_four_rows else mode,
        elemtype=type,
        interleave_layout=interleave,
        swizzle_mode=swizzle,
        swizzle_atomicity=Atomicity.B16 if for_hopper else choose(atomicities),
        fill_mode=choose(limits.fills(type)),
        global_dim=(),
        box_dim=(),
    )


def _choose_box(choose: Choose, map: TensorMap, mode: Mode, roomy: bool) -> TensorMap:
    # Most strides are 1, or little of a box would lie in so small a tensor.
    steps = [choose([1, 1, 1, 1, 2, 2, *limits.ELEMENT_STRIDES]) for _ in range(map.rank)]
    if map.interleave_layout is Interleave.NONE:
        lengths = limits.row_lengths(map.elemtype, map.swizzle_mode)
        steps[0] = 1
        lengths = lengths[::-1] if size_of(map.swizzle_mode) else lengths[:8]
    else:
        lengths = range(1, 9)
    inner = choose(sorted(lengths)[len(lengths) // 2 :] if roomy else lengths)
    if mode.is_four_rows:
        outer = [1]
    elif mode is Mode.TILE:
        outer = [choose(range(1, (12 // map.rank + 1) * step + 1)) for step in steps[1:]]
    else:
        outer = [choose(range(1, 33))]
    return replace(map, box_dim=(inner, *outer), element_stride=tuple(steps))


def _choose_tensor(choose: Choose, map: TensorMap, roomy: bool) -> TensorMap:
    step, unit = limits.granularity(map), map.unit
    sizes = [choose(range(map.box_dim[0] if roomy else step, 2 * map.box_dim[0] + 1, step))]
    least = map.rank + (3 if map.rank == 2 else 1) if roomy else 1
    spread = 2 if roomy and map.rank > 3 else 6
    sizes += [choose(range(least, least + spread)) for _ in range(map.rank - 1)]
    stride = sizes[0] // unit.elements * unit.global_bytes
    strides: list[int] = []
    for size in sizes[1:]:
        stride += -stride % map.alignment + choose([0, 1]) * (strides or [map.alignment])[-1]
        strides.append(stride)
        stride *= size
    return replace(map, global_dim=tuple(sizes), global_stride=tuple(strides))


def _choose_corners(choose: Choose, map: TensorMap, is_store: bool) -> TensorMap:
    """The bounding box keeps at least half of the tensor. That of a store is within it."""
    lower, upper = [], []
    for size in map.global_dim[1 : 2 if is_wide(map.mode) else -1]:
        insets = [*range(size // 4 + 1), *([] if is_store else [-1, -2])]
        lower.append(choose(insets))
        upper.append(-choose(insets))
    return replace(map, lower_corner=tuple(lower), upper_corner=tuple(upper))
