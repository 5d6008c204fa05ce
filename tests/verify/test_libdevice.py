"""NVIDIA's libdevice runs on GPUs every day, so it judges the reference and the interpreter."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import llvm_tool, need, run, thorough

import difftest
from difftest.backends.nvptx.declarations import File
from difftest.backends.nvptx.interpreter.warp import Warp
from difftest.backends.nvptx.targets import Arch
from difftest.machine.launch import Launch, Shape
from difftest.model.operands import Space

SHAPE = Shape.of(32, 32)
# CUDA Programming Guide, "Mathematical Functions": the most that the function for f32 and that for
# f64 may differ from the correctly rounded result, in ulp. The range of magnitudes is this test's.
ERRORS = {
    "sin": (2, 2, 1e-6, 1e30),
    "cos": (2, 2, 1e-6, 1e30),
    "tan": (4, 2, 1e-6, 1e30),
    "asin": (2, 2, 1e-3, 1),
    "atan": (2, 2, 1e-3, 1e3),
    "exp": (2, 1, 1e-3, 80),
    "expm1": (1, 1, 1e-6, 80),
    "log": (1, 1, 1e-30, 1e30),
    "log1p": (1, 1, 1e-6, 1e6),
    "sinh": (3, 2, 1e-3, 80),
    "tanh": (2, 1, 1e-3, 20),
    "erf": (2, 2, 1e-3, 6),
    "cbrt": (1, 1, 1e-30, 1e30),
}
POSITIVE = ("log", "log1p", "cbrt")


@pytest.fixture(scope="module")
def libdevice():
    found = (x for site in sys.path for x in Path(site).glob("nvidia/*/nvvm/libdevice/*.bc"))
    return need(next(found, None), "libdevice")


@pytest.fixture(scope="module")
def compiled(libdevice):
    llc = need(llvm_tool("llc"), "llc 22")
    flags = ["-mtriple=nvptx64-nvidia-cuda", "-mcpu=sm_90", "-o", "-"]
    return File(run(llc, *flags, libdevice, check=True).stdout)


def test_functions_of_each_kind_pass(libdevice, llvm22):
    names = ["__nv_tanf", "__nv_log", "__nv_byte_perm", "__nv_fsub_rd", "__nv_half2float"]
    found = difftest.verify(libdevice, target="sm_90", functions=names, llvm=llvm22)
    assert [x.result for x in found] == ["passed"] * len(names)


@thorough
def test_all_functions_pass(libdevice, llvm22):
    found = Counter(x.result for x in difftest.verify(libdevice, target="sm_90", llvm=llvm22))
    assert list(found) == ["passed"]


def interpreted(file, name, numbers):
    size, threads = numbers.itemsize, SHAPE.numbers
    warp = Warp(Launch(SHAPE, memory := SHAPE.memory()), Arch(90), file)
    result, argument = warp.push(size, size), warp.push(size, size)
    memory.store(Space.LOCAL, argument, numbers[:, None].view(np.uint8), threads=threads)
    warp.call(file.functions[name], [result, argument])
    return memory.load(Space.LOCAL, result, size, threads=threads).view(numbers.dtype).ravel()


@thorough
@pytest.mark.parametrize("type", [np.float32, np.float64])
@pytest.mark.parametrize("name", ERRORS)
def test_the_interpreted_ptx_is_as_accurate_as_nvidia_says(name, type, compiled):
    import mpmath

    single, double, low, high = ERRORS[name]
    rng, is_single = np.random.default_rng(0), type is np.float32
    sizes = np.exp(rng.uniform(np.log(low), np.log(high), SHAPE.threads))
    numbers = (sizes * (1 if name in POSITIVE else rng.choice([1, -1], len(sizes)))).astype(type)
    with mpmath.workprec(200):
        exact = [getattr(mpmath, name)(mpmath.mpf(x)) for x in numbers.tolist()]
    with mpmath.workprec(np.finfo(type).nmant + 1):
        rounded = np.array([float(+x) for x in exact], type)
    found = interpreted(compiled, f"__nv_{name}{'f' * is_single}", numbers)
    codes = f"i{numbers.itemsize}"
    assert abs(found.view(codes) - rounded.view(codes)).max() <= (single if is_single else double)
