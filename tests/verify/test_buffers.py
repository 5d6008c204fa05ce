"""Accesses through AMDGPU's buffer descriptors are compared on both sides of a buffer's end."""

import re

import numpy as np
import pytest
from support import faulty, llvm_tool, thorough

import difftest
from difftest.backends.amdgpu.numerics.descriptors import Descriptor
from difftest.backends.amdgpu.targets import Isa
from difftest.model.case import Case

FUNCTION = """
target triple = "amdgcn-amd-amdhsa"
define i32 @f(ptr addrspace(1) inreg align 16 %p, i32 inreg %a, i32 inreg %b) {{
  %r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(
    ptr addrspace(1) %p, i16 0, i64 24, i32 159744)
  %m = and i32 %a, 28
  %o = add i32 %m, 8
  %fat = addrspacecast ptr addrspace(8) %r to ptr addrspace(7)
  %q = getelementptr i8, ptr addrspace(7) %fat, i32 %o
  %v = {}
  ret i32 %v
}}
"""
CALL = "call i32 @llvm.amdgcn.raw.ptr.buffer.{}ptr addrspace(8) %r, i32 %o, i32 0, i32 0)"
ARGUMENT = """
target triple = "amdgcn-amd-amdhsa"
define <2 x i16> @f(ptr addrspace(7) inreg %p) {
  %q = getelementptr i8, ptr addrspace(7) %p, i32 12
  %v = load <2 x i16>, ptr addrspace(7) %q
  ret <2 x i16> %v
}
"""


def lanes(numbers):
    return np.array(numbers, np.uint64)


def changing(old, new, directory, **more):
    return faulty(
        directory, llvm_tool("llc"), after=f"output = re.sub({old!r}, {new!r}, output)", **more
    )


@pytest.mark.parametrize(
    ("isa", "index", "offsets", "inside"),
    [
        (Isa.CDNA3, None, [12, 16, 20], [True, False, False]),
        (Isa.RDNA3, None, [4, 8, 12], [True, True, False]),  # The SGPR's offset counts here.
        (Isa.CDNA3, [15, 16, 0], [0, 0, 400], [True, False, True]),
    ],
)
def test_the_range_is_that_of_the_manual(isa, index, offsets, inside):
    descriptor = lanes([[0x1000] * 3, [8 << 16] * 3, [16] * 3, [3 << 28] * 3])
    found = Descriptor.of(isa, descriptor).reach(
        index and lanes(index), lanes(offsets), lanes([4] * 3), 4
    )
    assert found.is_inside.tolist() == inside
    assert found.addresses[0] == 0x1004 + offsets[0] + 8 * (index or [0])[0]


def test_cdna5_counts_bytes_in_a_field_that_spans_two_words():
    records, stride = 2**32 + 0x85, 16 | 2 << 14  # The stride is scaled by eight.
    number = 0x1000 | records << 57 | stride << 108
    descriptor = Descriptor.of(
        Isa.CDNA5, lanes([[number >> 32 * i & 2**32 - 1] * 2 for i in range(4)])
    )
    found = descriptor.reach(lanes([2**25, 2**25]), lanes([0x7D, 0x7E]), lanes([4, 4]), 4)
    assert found.is_inside.tolist() == [True, False]
    assert found.addresses[0] == 0x1000 + 2**32 + 0x81


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("gfx-buffer:verb=load,form=struct,type=v4i32@gfx1100", "idxen offen", "idxen"),
        (
            "gfx-buffer:verb=store,form=raw.ptr,type=i16@gfx1250",
            "buffer_store_b16",
            "buffer_store_b8",
        ),
        ("gfx-buffer-atomic:update=smin.i32,form=raw,returns=no@gfx900", "smin v", "umin v"),
        ("gfx-buffer-atomic:update=fmax.f32,form=raw@gfx1200", "max_num", "min_num"),
        ("gfx-buffer-format:verb=load,form=raw,numbering=gfx11@gfx1100", "32_32_F", "32_32_32_F"),
        ("gfx-buffer-lds:form=raw,size=1@gfx942", "load_ubyte", "load_ushort"),
        ("gfx-buffer-scalar:type=i32@gfx900", " offen", " offen offset:4"),
        ("gfx-buffer-resource@gfx900", "0xffff", "0xfff"),
    ],
)
def test_a_planted_change_gives_a_wrong_result(case, old, new, llvm22, tmp_path):
    first = Case.parse(case).op.signature().inputs[0].name
    in_context = Case.parse(f"{case}/with={first}.load")  # Only the executor judges that.
    assert difftest.judge(in_context, llvm=llvm22).result == "passed"
    verdict = difftest.judge(in_context, llc=changing(old, new, tmp_path))
    assert re.search(r"\(lane \d+|byte \w+ of \w+ memory", verdict.message)


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        pytest.param(FUNCTION.format(CALL.format("load(")), ", 24", ", 28", marks=thorough),
        pytest.param(
            FUNCTION.format(CALL.format("atomic.smin(i32 %b, ")), "smin", "umin", marks=thorough
        ),
        pytest.param(
            FUNCTION.format("load i32, ptr addrspace(7) %q"), ", 24", ", 28", marks=thorough
        ),
        (ARGUMENT, "offset:12", "offset:8"),
    ],
    ids=["load", "atomic", "fat pointer", "argument"],
)
def test_a_planted_change_is_caught_in_a_function(text, old, new, llvm22, tmp_path):
    tools = llvm_tool("llc"), changing(old, new, tmp_path, mark="@f")
    found = [difftest.verify(text, target="gfx942", llc=x) for x in tools]
    assert [x.result for [x] in found] == ["passed", "failed"]


def test_a_load_beyond_the_end_gives_zero(llvm22):
    [found] = difftest.verify(FUNCTION.format(CALL.format("load(")), target="gfx942", llvm=llvm22)
    assert found.result == "passed"
