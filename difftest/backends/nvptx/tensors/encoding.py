"""A tensor map for a user's array, as `cuTensorMapEncodeTiled` would make it."""

from math import prod

from difftest.backends.nvptx.tensors.limits import mistake
from difftest.backends.nvptx.tensors.map import Elemtype, Fill, Swizzle, TensorMap, size_of
from difftest.errors import DifftestError
from difftest.machine.request import Tensor

_TYPES = {
    "float16": Elemtype.F16,
    "bfloat16": Elemtype.BF16,
    "float32": Elemtype.F32,
    "float64": Elemtype.F64,
    "int32": Elemtype.S32,
    "int64": Elemtype.S64,
}
_BY_SIZE = {1: Elemtype.U8, 2: Elemtype.U16, 4: Elemtype.U32, 8: Elemtype.U64}
_SWIZZLES = {size_of(mode): mode for mode in Swizzle}


def encode(tensor: Tensor, address: int) -> TensorMap:
    array = tensor.array
    if len(tensor.box) != array.ndim:
        raise DifftestError(f"the box needs a size for each of the array's {array.ndim} axes")
    if tensor.swizzle not in _SWIZZLES:
        raise DifftestError(f"swizzle must be 0, 32, 64, 96 or 128 (got {tensor.swizzle!r})")
    if not (type := _TYPES.get(array.dtype.name, _BY_SIZE.get(array.itemsize))):
        raise DifftestError(f"a tensor map cannot have elements of {array.dtype}")
    sizes = array.shape[::-1]
    map = TensorMap(
        global_address=address,
        rank=array.ndim,
        elemtype=type,
        global_dim=sizes,
        global_stride=(*(array.itemsize * prod(sizes[:i]) for i in range(1, array.ndim)),),
        box_dim=(*tensor.box[::-1],),
        swizzle_mode=_SWIZZLES[tensor.swizzle],
        fill_mode=Fill.NAN if tensor.fills_with_nan else Fill.ZERO,
    )
    if why := mistake(map, is_store=False):
        raise DifftestError(f"the tensor map is not valid: {why}")
    return map
