"""Triton's kernels as LLVM IR, with the launch that Triton would give them. It needs no GPU."""

from typing import NamedTuple

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

import difftest

TARGETS = {
    "sm_80": (GPUTarget("cuda", 80, 32), "sm_80+ptx86"),
    "sm_90a": (GPUTarget("cuda", 90, 32), "sm_90a+ptx86"),
    "sm_100a": (GPUTarget("cuda", 100, 32), "sm_100a+ptx88"),
    "gfx90a": (GPUTarget("hip", "gfx90a", 64), "gfx90a"),
    "gfx942": (GPUTarget("hip", "gfx942", 64), "gfx942"),
    "gfx950": (GPUTarget("hip", "gfx950", 64), "gfx950"),
    "gfx1100": (GPUTarget("hip", "gfx1100", 32), "gfx1100+wave32"),
    "gfx1200": (GPUTarget("hip", "gfx1200", 32), "gfx1200+wave32"),
}
_NAMES = {
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2fnuz": "fp8e5b16",
    "bool": "i1",
}


class Descriptor(NamedTuple):
    """Triton's `TensorDescriptor`, made on the host."""

    array: np.ndarray
    block: tuple[int, ...]


class Compiled(NamedTuple):
    ir: str
    options: dict
    """For `difftest.launch` and `difftest.verify`."""
    places: list[int]
    """Where each of the Python function's arguments is among the kernel's."""

    def launch(self, **more):
        """The arrays afterwards, by the position of their arguments in Python."""
        arrays = difftest.launch(self.ir, **self.options | more).arrays
        return [arrays.get(place) for place in self.places]

    def verify(self, **more):
        [verification] = difftest.verify(self.ir, **self.options | more)
        return verification


def _element(dtype):
    stem = {"f": "fp", "i": "i", "u": "u"}.get(dtype.kind)
    return _NAMES.get(dtype.name) or f"{stem}{8 * dtype.itemsize}"


def _type(value):
    if isinstance(value, Descriptor):
        return f"tensordesc<{_element(value.array.dtype)}{[*value.block]}>"
    if isinstance(value, np.ndarray):
        return f"*{_element(value.dtype)}"
    return "fp32" if isinstance(value, float) else "i32"


def _hints(value):
    """Those that Triton's launcher would find."""
    if isinstance(value, np.ndarray):
        return [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    return [["tt.divisibility", 16]] if isinstance(value, int) and value % 16 == 0 else []


def _expanded(value, descriptors):
    if not isinstance(value, Descriptor):
        return [value]
    array, meta = value.array, next(descriptors)
    tensor = difftest.Tensor(array, meta["block_size"], (0, 32, 64, 128)[meta["swizzle"]])
    return [tensor, *array.shape, *(stride // array.itemsize for stride in array.strides)]


def compiled(function, arch, grid, *arguments, hints=True, **settings):
    """`settings` are the function's constants, and options such as `num_warps`."""
    constants = {name: x for name, x in settings.items() if name in function.arg_names}
    signature = dict(zip(function.arg_names, map(_type, arguments), strict=False))
    attributes = {(i,): _hints(x) for i, x in enumerate(arguments) if hints}
    source = (GluonASTSource if function.is_gluon() else ASTSource)(
        function, signature | dict.fromkeys(constants, "constexpr"), constants, attributes
    )
    gpu, target = TARGETS[arch]
    options = {name: x for name, x in settings.items() if name not in constants}
    kernel = triton.compile(source, target=gpu, options=options)
    meta, args, places = kernel.metadata, [], []
    descriptors = iter(getattr(meta, "tensordesc_meta", None) or ())
    for value in arguments:
        places.append(len(args))
        args += _expanded(value, descriptors)
    if scratch := getattr(meta, "global_scratch_size", 0):
        args.append(np.zeros(scratch * np.prod(grid), np.uint8))
    launch = {"grid": grid, "block": meta.num_warps * gpu.warp_size, "shared": meta.shared}
    return Compiled(kernel.asm["llir"], {"args": args, "target": target, **launch}, places)
