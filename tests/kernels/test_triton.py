"""Real kernels work on GPUs, so if they give NumPy's results here, the machine fits those."""

import numpy as np
import pytest
from support import faulty, thorough

import difftest

ARCHES = ("sm_80", "sm_90a", "sm_100a", "gfx942", "gfx1100")
EVERYWHERE = """matmul ragged_matmul softmax layer_norm cross_entropy activations attention
transpose statistics locked_sum dot_of_bytes dot_of_bfloat dot_of_floats exact_dot_of_floats
conversions functions dropout shuffles atomics""".split()
WITH_TMA = [
    *(
        (name, arch)
        for name in ("tma_matmul", "matmul_with_own_maps", "tma_reduction")
        for arch in ARCHES[1:3]
    ),
    ("tma_gather", "sm_100a"),
    ("specialized_matmul", "sm_100a"),
]
IN_CI = {("matmul", "sm_80"), ("tma_matmul", "sm_90a"), ("matmul", "gfx942")}
KERNELS = [
    pytest.param(*pair, marks=() if pair in IN_CI else thorough)
    for pair in [*((name, arch) for name in EVERYWHERE for arch in ARCHES), *WITH_TMA]
]


@pytest.mark.parametrize(("name", "arch"), KERNELS)
def test_a_kernel_gives_numpys_result_and_is_verified(examples, llvm22, name, arch):
    kernel, expected, tolerance = examples[name](arch)
    arrays = kernel.launch(llvm=llvm22)
    for number, array in expected.items():
        np.testing.assert_allclose(arrays[number].astype(float), array, tolerance, tolerance)
    verification = kernel.verify(llvm=llvm22)
    if name == "layer_norm" and arch.startswith("sm"):
        # A recorded fault of div.full by a constant. Wrong code would be reported in its place.
        assert verification.message.endswith("says 'Expected a non-register operand.'")
    else:
        assert (verification.result, verification.message) == ("passed", "")


@pytest.mark.parametrize(
    ("name", "arch", "deleted"),
    [
        ("softmax", "sm_80", r"bar\.sync"),
        *(
            pytest.param(*row, marks=thorough)
            for row in [
                ("matmul", "sm_80", r"cp\.async\.wait_group"),
                ("matmul", "sm_80", r"cp\.async\.commit_group"),
                ("matmul", "sm_90a", r"bar\.sync"),
                ("tma_matmul", "sm_90a", r"@!complete bra"),
                ("tma_reduction", "sm_90a", r"cp\.async\.bulk\.wait_group"),
                ("tma_matmul", "sm_90a", r"@%p\d+ mbarrier\.arrive\.expect_tx"),
                ("specialized_matmul", "sm_100a", r"@!complete bra"),
            ]
        ),
    ],
)
def test_a_deleted_barrier_or_wait_is_caught(examples, llc, tmp_path, name, arch, deleted):
    after = f"output = re.sub(r'{deleted}.*', '', output)"
    wrapper, kernel = faulty(tmp_path, llc, after=after, mark="define"), examples[name](arch).kernel
    with pytest.raises(difftest.DifftestError, match=r"data race|deadlock"):
        kernel.launch(llc=wrapper)
    assert kernel.verify(llc=wrapper).result == "failed"


@thorough
def test_a_wait_that_the_source_lacks_is_no_finding(examples, llvm22):
    kernel = examples["matmul"]("sm_90a").kernel
    ir = kernel.ir.replace("wgmma.wait_group.sync.aligned 0;", "")
    verification = kernel._replace(ir=ir).verify(llvm=llvm22)
    assert verification.result == "undecided"
    assert "asm wgmma.mma_async" in verification.message
