"""`verify` and `run` on CUDA, OpenCL C and MLIR."""

import numpy as np
import pytest
from support import faulty, llvm_tool, need

import difftest
from difftest import DifftestError

CUDA = """\
extern "C" __global__ void f(const int *in, int *out) {
  __shared__ int held[32];
  held[threadIdx.x % 32] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = held[31 - threadIdx.x % 32] ^ 12345;
}
"""
OPENCL = "int f(int a) { return a ^ 12345; }\n"
MLIR = """\
func.func @host() { return }
gpu.module @device [#nvvm.target<chip = "sm_80", features = "+ptx71">] {
  gpu.func @f(%m: memref<1024xi32>) kernel {
    %i = gpu.thread_id x
    %old = memref.load %m[%i] : memref<1024xi32>
    %mask = arith.constant 12345 : i32
    %new = arith.xori %old, %mask : i32
    memref.store %new, %m[%i] : memref<1024xi32>
    gpu.return
  }
}
"""


@pytest.fixture(autouse=True)
def front_ends(llvm22, mlir_translate):
    need(llvm_tool("clang"), "clang 22")


def written(folder, name, text):
    (path := folder / name).write_text(text)
    return path


@pytest.mark.parametrize(
    ("name", "text", "target"),
    [("a.cu", CUDA, "sm_70"), ("a.cl", OPENCL, "gfx1200"), ("a.mlir", MLIR, "sm_80")],
    ids=["cuda", "opencl", "mlir"],
)
def test_right_code_passes_and_wrong_code_does_not(name, text, target, llvm22, tmp_path):
    path = written(tmp_path, name, text)
    [right] = difftest.verify(path, functions="f", llvm=llvm22)
    assert right.result == "passed"
    assert f"-mcpu={target}" in right.command
    change = "output = output.replace('12345', '12344').replace('0x3039', '0x3038')"
    llc = faulty(tmp_path, llvm_tool("llc"), after=change, mark="@f(")
    [wrong] = difftest.verify(path, functions="f", llvm=llvm22, llc=llc)
    assert wrong.result == "failed"


def test_a_kernel_that_only_an_annotation_marks_is_given_global_memory(llvm19, tmp_path):
    need(llvm_tool("clang", 19), "clang 19")
    [found] = difftest.verify(written(tmp_path, "a.cu", CUDA), llvm=llvm19)
    assert found.result == "passed"


def test_a_cuda_kernel_runs_on_arrays(llvm22, tmp_path):
    data = np.arange(32, dtype=np.int32)
    path = written(tmp_path, "a.cu", CUDA)
    launched = difftest.launch(path, [data, np.zeros_like(data)], block=32, llvm=llvm22)
    assert (launched.arrays[1] == data[::-1] ^ 12345).all()


@pytest.mark.parametrize(
    ("name", "text", "target", "message"),
    [
        ("a.cu", "\nint f( {", None, r"a\.cu:2:\d+: expected"),
        ("a.mlir", "llvm.func @f( nvvm.x", None, r"a\.mlir:1:\d+: expected"),
        ("a.mlir", "func.func @f() { return }", None, "names no target"),
        ("a.cu", CUDA, "gfx942", "compiled for NVPTX, not gfx942"),
    ],
    ids=["cuda", "mlir", "no-target", "other-back-end"],
)
def test_bad_input(name, text, target, message, llvm22, tmp_path):
    with pytest.raises(DifftestError, match=message):
        difftest.verify(written(tmp_path, name, text), target=target, llvm=llvm22)
