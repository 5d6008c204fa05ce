"""`explain` takes the names that people know."""

import pytest
from nights import invoke


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ds_bpermute_b32", "i32 @llvm.amdgcn.ds.bpermute("),
        ("V_DOT2_U32_U16_e64", "@llvm.amdgcn.udot2("),
        ("cvt.rn.relu.bf16.f32", "@llvm.nvvm.f2bf16.rn.relu("),
        ("tcgen05.mma", "intrinsics, of tcgen05-mma"),
        ("nvvm.stmatrix", "The simplest is legal on sm_90"),
    ],
)
def test_a_mnemonic_a_stem_or_an_mlir_op(name, words):
    assert words in invoke("explain", name).stdout


def test_an_intrinsic_without_a_model(llvm22):
    outcome = invoke("explain", "nanosleep", "--llvm", llvm22, "--ptx=70")
    assert "llvm.nvvm.nanosleep has no model" in outcome.stdout
    assert "lowers to  nanosleep.u32 arg0" in outcome.stdout
    assert "refused    sm_60" in outcome.stdout


def test_without_an_llvm_that_can_list_it_says_so(embedded):
    outcome = invoke("explain", "nanosleep", "--llvm", embedded, "--ptx=70")
    assert (outcome.status, "no LLVM is at hand that can list" in outcome.stderr) == (2, True)
