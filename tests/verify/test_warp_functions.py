"""`verify` decides functions that use a warp's intrinsics, and sees faults planted in them."""

from pathlib import Path

import pytest
from support import faulty

import difftest

FUNCTIONS = Path(__file__).with_name("warps.ll")
TARGET = "sm_90+ptx80"
FAULTS = {
    "shfl's operands swapped": ("sum", r"(down\.b32\s+%r\d+), (\S+), (\S+),", r"\1, \3, \2,"),
    "redux.max made unsigned": ("sum", r"max\.s32", "max.u32"),
    "too small a range": ("ids", r"(%r\d+), %tid\.x;", r"\g<0> and.b32 \1, \1, 255;"),
}


@pytest.mark.parametrize("passes", ["", "default<O2>"])
def test_right_code_passes(passes, llvm22):
    results = difftest.verify(FUNCTIONS, target=TARGET, passes=passes, llvm=llvm22)
    assert [x for x in results if x.result != "passed"] == []


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_fails(fault, llvm22, tmp_path):
    function, old, new = FAULTS[fault]
    after = f"output = re.sub({old!r}, {new!r}, output)"
    llc = faulty(tmp_path, Path(llvm22) / "llc", after=after, mark="llvm.nvvm")
    [result] = difftest.verify(FUNCTIONS, target=TARGET, functions=function, llvm=llvm22, llc=llc)
    assert result.result == "failed"
