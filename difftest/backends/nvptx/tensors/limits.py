"""Which tensor maps are valid. The driver API's `cuTensorMapEncode` functions, and PTX ISA,
"Restriction on Tensor Copy instructions".
"""

from collections.abc import Iterator, Sequence

from difftest.backends.nvptx.families.tma import Mode, Reduction
from difftest.backends.nvptx.tensors.map import (
    MAX_RANK,
    UNSET,
    Atomicity,
    Elemtype,
    Fill,
    Interleave,
    Swizzle,
    TensorMap,
    is_wide,
    size_of,
)

PADDED_BOX = 128
"""The elements in a row of the box, if their type is padded."""
ELEMENT_STRIDES = range(1, 9)
PIXEL_BITS = {3: 16, 4: 8, 5: 5}
"""The width of a corner or an offset of im2col, by rank."""

_WORDS = (Elemtype.U32, Elemtype.S32, Elemtype.U64, Elemtype.S64)
_HALVES = (Elemtype.F16, Elemtype.BF16)


def elemtypes(is_store: bool, reduction: Reduction | None = None) -> Sequence[Elemtype]:
    match reduction:
        case None:
            return [t for t in Elemtype if not (is_store and t is Elemtype.B4_PADDED)]
        case Reduction.ADD:
            return (*_WORDS[:3], Elemtype.F32, Elemtype.F32_FTZ, *_HALVES)
        case Reduction.MIN | Reduction.MAX:
            return (*_WORDS, *_HALVES)
        case Reduction.INC | Reduction.DEC:
            return (Elemtype.U32,)
    return _WORDS


def interleaves(elemtype: Elemtype, rank: int, mode: Mode) -> Sequence[Interleave]:
    is_possible = rank >= 3 and not is_wide(mode) and elemtype is not Elemtype.B6_PADDED
    return list(Interleave) if is_possible else [Interleave.NONE]


def swizzles(elemtype: Elemtype, interleave: Interleave, mode: Mode) -> Sequence[Swizzle]:
    barred: set[Swizzle] = set()
    if interleave is Interleave.B32:
        barred |= {*Swizzle} - {Swizzle.B32}
    if elemtype.is_padded:
        barred |= {Swizzle.B32, Swizzle.B64, Swizzle.B96}
    if is_wide(mode):
        barred |= {Swizzle.NONE, Swizzle.B32}
    if interleave is not Interleave.NONE or mode is Mode.IM2COL_W_128:
        barred |= {Swizzle.B96}
    return [swizzle for swizzle in Swizzle if swizzle not in barred]


def atomicities(
    elemtype: Elemtype, swizzle: Swizzle, mode: Mode, is_store: bool
) -> Sequence[Atomicity]:
    if swizzle is not Swizzle.B128:
        return [Atomicity.B16]
    barred: set[Atomicity] = set()
    if is_store or is_wide(mode) or elemtype.is_padded:
        barred |= {Atomicity.B32_FLIPPED}
    if is_wide(mode) or (elemtype.is_padded and not is_store):
        barred |= {Atomicity.B64}
    return [atomicity for atomicity in Atomicity if atomicity not in barred]


def fills(elemtype: Elemtype) -> Sequence[Fill]:
    return list(Fill) if elemtype.is_float else [Fill.ZERO]


def mistake(map: TensorMap, is_store: bool, reduction: Reduction | None = None) -> str | None:
    """Why a copy cannot use `map`, if it cannot."""
    for name, values, allowed in _limits(map, is_store, reduction):
        for value in values:
            if value not in allowed:
                return f"its {name} {'is not set' if value == UNSET else f'cannot be {value}'}"
    return None


def _limits(
    map: TensorMap, is_store: bool, reduction: Reduction | None
) -> Iterator[tuple[str, Sequence[object], Sequence[object]]]:
    """Each limit may assume that those before it are met."""
    type, mode, rank = map.elemtype, map.mode, map.rank
    interleave, swizzle = map.interleave_layout, map.swizzle_mode
    yield "rank", [rank], mode.dims
    yield "elemtype", [type], elemtypes(is_store, reduction)
    yield "interleave_layout", [interleave], interleaves(type, rank, mode)
    yield "swizzle_mode", [swizzle], swizzles(type, interleave, mode)
    if swizzle is not Swizzle.NONE:
        yield "atomicity", [map.swizzle_atomicity], atomicities(type, swizzle, mode, is_store)
    yield "fill_mode", [map.fill_mode], fills(type)
    yield "global_address", [map.global_address], range(0, 2**64, map.alignment)
    yield "global_dim", _first(rank, map.global_dim), range(1, 2**32 + 1)
    yield "global_dim", map.global_dim[:1], range(0, 2**32 + 1, granularity(map))
    yield "global_stride", _first(rank - 1, map.global_stride), range(0, 2**40, map.alignment)
    yield "element_stride", _first(rank, map.element_stride), ELEMENT_STRIDES
    yield "box_dim", _first(rank if mode is Mode.TILE else 1, map.box_dim), range(1, 257)
    if interleave is Interleave.NONE or type.is_padded:
        yield "box_dim", map.box_dim[:1], row_lengths(type, swizzle)
    if mode is Mode.TILE:
        return
    spatial, half = (1, 2**15) if is_wide(mode) else (rank - 2, 2 ** (PIXEL_BITS[rank] - 1))
    if mode is not Mode.IM2COL_W_128:
        yield "pixels per column", _first(2, map.box_dim)[1:], range(1, 1025)
    yield "lower corner", _first(spatial, map.lower_corner), range(0 if is_store else -half, half)
    yield "upper corner", _first(spatial, map.upper_corner), range(-half, 1 if is_store else half)
    yield "bounding box's size", [len(map.bounds(1 + i)) for i in range(spatial)], range(1, 2**33)


def granularity(map: TensorMap) -> int:
    """What the size of dimension 0 is a multiple of."""
    return PADDED_BOX if map.elemtype.is_padded else map.unit.elements


def row_lengths(elemtype: Elemtype, swizzle: Swizzle) -> range:
    """How many elements a row of the box may have, without interleaving."""
    if elemtype.is_padded:
        return range(PADDED_BOX, PADDED_BOX + 1)
    step = 16 // elemtype.unit.shared_bytes * elemtype.unit.elements
    return range(step, (size_of(swizzle) // 16 * step or 256) + 1, step)


def _first(count: int, values: Sequence[int]) -> Sequence[int]:
    return [*values, *[UNSET] * MAX_RANK][:count]
