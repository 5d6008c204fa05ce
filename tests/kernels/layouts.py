"""Kernels in Gluon, Triton's lower dialect, which can ask for each way into tensor memory."""

import triton.experimental.gluon.language as gl
from kernels.compiling import compiled
from kernels.programs import Example, example, normal
from triton.experimental import gluon
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier


@gluon.jit
def _places(array, tensor, SHAPE: gl.constexpr):
    """Those of the elements that each thread holds, if it accesses `tensor` in that shape."""
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(
        tensor.dtype, tensor.shape, tensor.layout, gl.num_warps(), SHAPE
    )
    rows = gl.arange(0, tensor.shape[0], gl.SliceLayout(1, layout))
    columns = gl.arange(0, tensor.shape[1], gl.SliceLayout(0, layout))
    return array + rows[:, None] * tensor.shape[1] + columns[None, :]


@gluon.jit
def _round_trip(x, y, STORE: gl.constexpr, LOAD: gl.constexpr, SWIZZLE: gl.constexpr):
    type: gl.constexpr = x.dtype.element_ty
    cells: gl.constexpr = blackwell.TensorMemoryLayout((128, 64), 32 // type.primitive_bitwidth)
    tensor = blackwell.allocate_tensor_memory(type, (128, 64), cells)
    if STORE == "copy":
        lines: gl.constexpr = gl.NVMMASharedLayout(SWIZZLE, 32, rank=2)
        values = gl.load(_places(x, tensor, "32x32b"))
        shared = gl.allocate_shared_memory(type, (128, 64), lines, values)
        done = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
        mbarrier.init(done, count=1)
        blackwell.fence_async_shared()
        blackwell.tcgen05_copy(shared, tensor)
        blackwell.tcgen05_commit(done)
        mbarrier.wait(done, phase=0)
    else:
        tensor.store(gl.load(_places(x, tensor, STORE)))
    places = _places(y, tensor, LOAD)
    gl.store(places, tensor.load(places.type.layout))


@example
def round_trip(arch, store="32x32b", load="32x32b", type="float32", swizzle=0):
    x = normal(128, 64, type=type)
    kernel = compiled(_round_trip, arch, 1, x, 0 * x, STORE=store, LOAD=load, SWIZZLE=swizzle)
    return Example(kernel, {1: x})
