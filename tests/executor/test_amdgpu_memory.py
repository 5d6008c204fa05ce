"""AMDGPU's transposing loads follow the manual, and a kernel's accesses to the LDS have bounds."""

import numpy as np
import pytest
from support import faulty, llvm_tool, thorough

import difftest
from difftest.backends.amdgpu.numerics.packed import join, split
from difftest.backends.amdgpu.numerics.transposes import transposed
from difftest.backends.amdgpu.targets import GfxTarget

KERNEL = """
target triple = "amdgcn-amd-amdhsa"
@tile = {}
define amdgpu_kernel void @f(ptr addrspace(1) noalias align 4 %in, ptr addrspace(1) noalias %out) {{
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %from = getelementptr i32, ptr addrspace(1) %in, i32 %id
  call void @llvm.amdgcn.global.load.lds(
    ptr addrspace(1) %from, ptr addrspace(3) @tile, i32 4, i32 0, i32 0)
  call void @llvm.amdgcn.s.barrier()
  %other = xor i32 %id, 63
  %place = getelementptr i32, ptr addrspace(3) @tile, i32 %other
  %word = load i32, ptr addrspace(3) %place
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store i32 %word, ptr addrspace(1) %to
  ret void
}}
"""
STATIC, DYNAMIC = "addrspace(3) global [64 x i32] poison", "external addrspace(3) global [0 x i32]"


@pytest.mark.parametrize(
    ("target", "element", "bits", "lane", "loaders"),
    [
        # CDNA5's figure: the lanes that load the lane's part of its row, from left to right.
        ("gfx1250", 16, 128, 9, range(8, 16)),
        ("gfx1250", 8, 64, 25, [20, 21, 22, 23, 28, 29, 30, 31]),
        ("gfx1250", 6, 96, 3, [0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15]),
        ("gfx1250", 4, 64, 3, [*range(8), *range(16, 24)]),
        ("gfx1200+wave64", 16, 128, 41, range(12, 16)),
        ("gfx950", 16, 64, 4, [1, 5, 9, 13]),  # Triton's example.
    ],
)
def test_a_transpose_is_that_of_the_figure(target, element, bits, lane, loaders):
    def gathered(code):
        def load(lanes):
            return join(code(*np.indices((lanes, bits // element))), element).view(np.uint8)

        return split(transposed(load, element, GfxTarget.parse(target)), element)[lane]

    low, high = gathered(lambda lane, _: lane % 16), gathered(lambda lane, _: lane // 16)
    assert (16 * high + low).tolist() == [*loaders]
    assert {*gathered(lambda _, place: place).tolist()} == {lane % (bits // element)}


@pytest.mark.parametrize("tile", [STATIC, DYNAMIC])
def test_a_kernel_can_load_to_the_lds(tile, llvm22):
    [found] = difftest.verify(KERNEL.format(tile), target="gfx942", llvm=llvm22)
    assert found.result == "passed"


@thorough
def test_a_kernel_stays_within_the_lds_that_it_asks_for(llvm22, tmp_path):
    change = (
        "output = output.replace('group_segment_fixed_size 256', 'group_segment_fixed_size 128')"
    )
    llc = faulty(tmp_path, llvm_tool("llc"), after=change, mark="@f")
    [found] = difftest.verify(KERNEL.format(STATIC), target="gfx942", llc=llc)
    assert found.result == "failed"
