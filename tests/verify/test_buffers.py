"""Accesses through AMDGPU's buffer descriptors are compared on both sides of a buffer's end."""

import numpy as np
import pytest
from support import faulty, llvm_tool, thorough

import difftest
from difftest.backends.amdgpu.numerics.descriptors import reach
from difftest.backends.amdgpu.targets import Isa

FUNCTION = """
target triple = "amdgcn-amd-amdhsa"
define i32 @f(ptr addrspace(1) inreg align 16 %p, i32 inreg %a, i32 inreg %b) {{
  %r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(
    ptr addrspace(1) %p, i16 0, i64 24, i32 159744)
  %m = and i32 %a, 28
  %o = add i32 %m, 8
  %v = call i32 @llvm.amdgcn.raw.ptr.buffer.{}ptr addrspace(8) %r, i32 %o, i32 0, i32 0)
  ret i32 %v
}}
"""


@pytest.mark.parametrize(
    ("isa", "index", "offsets", "inside"),
    [
        (Isa.CDNA3, None, [12, 16, 20], [True, False, False]),
        (Isa.RDNA3, None, [4, 8, 12], [True, True, False]),  # The SGPR's offset counts here.
        (Isa.CDNA3, [15, 16, 0], [0, 0, 400], [True, False, True]),
    ],
)
def test_the_range_is_that_of_the_manual(isa, index, offsets, inside):
    def lanes(numbers):
        return np.array(numbers, np.uint64)

    descriptor = lanes([[0x1000] * 3, [8 << 16] * 3, [16] * 3, [3 << 28] * 3])
    found = reach(isa, descriptor, index and lanes(index), lanes(offsets), lanes([4] * 3), 4)
    assert found.is_inside.tolist() == inside
    assert found.addresses[0] == 0x1004 + offsets[0] + 8 * (index or [0])[0]


@thorough
@pytest.mark.parametrize(
    ("call", "old", "new"),
    [
        ("load(", ", 24", ", 28"),
        ("atomic.smin(i32 %b, ", "atomic_smin", "atomic_umin"),
    ],
)
def test_a_planted_change_is_caught(call, old, new, llvm22, tmp_path):
    change = f"output = output.replace({old!r}, {new!r})"
    tools = llvm_tool("llc"), faulty(tmp_path, llvm_tool("llc"), after=change, mark="@f")
    found = [difftest.verify(FUNCTION.format(call), target="gfx942", llc=x) for x in tools]
    assert [x.result for [x] in found] == ["passed", "failed"]


def test_a_load_beyond_the_end_gives_zero(llvm22):
    [found] = difftest.verify(FUNCTION.format("load("), target="gfx942", llvm=llvm22)
    assert found.result == "passed"
