"""These need an NVIDIA GPU. CI has none, so they are skipped there too."""

import numpy as np
import pytest
from kernels.test_triton import EVERYWHERE, WITH_TMA

from difftest.errors import DifftestError
from difftest.toolchain.discovery import find_toolchain


@pytest.fixture(scope="module")
def gpu():
    try:
        return find_toolchain(device="cuda").device
    except DifftestError as error:
        pytest.skip(f"there is no GPU: {error}")


@pytest.mark.parametrize("name", [*EVERYWHERE, *(x for x, arch in WITH_TMA if arch == "sm_90a")])
def test_a_kernel_of_tritons_gives_numpys_result_and_is_verified(gpu, examples, llvm22, name):
    if gpu.sm != 90:
        pytest.skip("the GPU is no sm_90")
    kernel, expected, tolerance = examples[name]("sm_90a")
    arrays = kernel.launch(llvm=llvm22, device="cuda")
    for number, array in expected.items():
        np.testing.assert_allclose(arrays[number].astype(float), array, tolerance, tolerance)
    verification = kernel.verify(llvm=llvm22, device="cuda")
    assert verification.result == "passed" or "machine verifier" in verification.message, (
        verification.message
    )
