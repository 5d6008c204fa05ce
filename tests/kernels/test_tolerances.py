"""Launches whose results LangRef leaves open in part."""

import numpy as np
import pytest
from kernels.sources import AMDGPU, kernel
from support import faulty

BUTTERFLY = """
    %x = load float, ptr addrspace(1) %own
    %square = fmul contract float %x, %x
    %y = fadd contract float %square, %x
    %z = call float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %y, i32 1, i32 31)
    %sum = fsub float %y, %z
    store float %sum, ptr addrspace(1) %own"""


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("fma.rn", "fma.rn", "passed"),
        ("sub.rn", "add.rn", "failed"),
        (", 1, 31", ", 2, 31", "failed"),
    ],
)
def test_a_tolerance_is_estimated_through_a_shuffle(verify, llc, tmp_path, old, new, result):
    after = f"assert {old!r} in output; output = output.replace({old!r}, {new!r})"
    wrapper, x = (
        faulty(tmp_path, llc, after=after, mark="fmul"),
        np.random.default_rng(0).random(128),
    )
    found = verify(kernel(BUTTERFLY), args=[x.astype(np.float32)], llc=wrapper)
    assert found.result == result
    assert "miscompiles" in found.message or result == "passed"


@pytest.mark.parametrize("type", [np.float32, np.int32])
@pytest.mark.parametrize("use", ["mul i32 %bits, 123456789", "shl i32 %bits, 30"])
def test_the_low_bits_of_an_approximation_make_no_finding(verify, type, use):
    body = f"""
        %x = load float, ptr addrspace(1) %own
        %y = call float @llvm.exp.f32(float %x)
        %bits = bitcast float %y to i32
        %hash = {use}
        store i32 %hash, ptr addrspace(1) %own"""
    x = np.random.default_rng(0).uniform(-3, 3, 128).astype(np.float32).view(type)
    assert verify(kernel(body, AMDGPU), AMDGPU, args=[x]).result == "undecided"
