"""A tensor map as its 128 bytes. CUDA Driver API, "Tensor Map Object Management"."""

import numpy as np

from difftest.backends.nvptx.device.driver import DriverError
from difftest.backends.nvptx.families.tma import Mode
from difftest.backends.nvptx.gpu import CudaGpu
from difftest.backends.nvptx.tensors.map import (
    Atomicity,
    Elemtype,
    Fill,
    Interleave,
    Swizzle,
    TensorMap,
)
from difftest.machine.errors import UnsupportedError

# Hopper's choices, in the driver's order. PTX numbers the types otherwise.
_TYPES = "u8 u16 u32 s32 u64 s64 f16 f32 f64 bf16 f32.ftz tf32 tf32.ftz"
_ELEMTYPES = [Elemtype(name) for name in _TYPES.split()]
_SWIZZLES = [Swizzle.NONE, Swizzle.B32, Swizzle.B64, Swizzle.B128]
_NO_PROMOTION = 0


def encode(gpu: CudaGpu, map: TensorMap) -> bytes:
    if (
        map.elemtype not in _ELEMTYPES
        or map.swizzle_mode not in _SWIZZLES
        or map.swizzle_atomicity is not Atomicity.B16
        or map.mode not in (Mode.TILE, Mode.IM2COL)
    ):
        raise UnsupportedError("tensor maps that Hopper lacks")
    box: list[int | bytes] = [_array(map.box_dim, "<u4")]
    if map.mode is Mode.IM2COL:
        box = [_array(map.lower_corner, "<i4"), _array(map.upper_corner, "<i4"), *map.box_dim]
    try:
        return gpu.encode(
            f"cuTensorMapEncode{'Tiled' if map.mode is Mode.TILE else 'Im2col'}",
            _ELEMTYPES.index(map.elemtype),
            map.rank,
            map.global_address,
            _array(map.global_dim, "<u8"),
            _array(map.global_stride, "<u8"),
            *box,
            _array(map.element_stride, "<u4"),
            list(Interleave).index(map.interleave_layout),
            _SWIZZLES.index(map.swizzle_mode),
            _NO_PROMOTION,
            list(Fill).index(map.fill_mode),
        )
    except DriverError as error:
        raise DriverError(f"{error} for {map}") from None


def _array(values: tuple[int, ...], type: str) -> bytes:
    return np.array(values, type).tobytes()
