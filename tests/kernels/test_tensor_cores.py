"""Triton's kernels work on GPUs, so they confirm the layouts and descriptors that they use."""

import re
from importlib import import_module

import numpy as np
import pytest
from support import faulty, thorough

import difftest

HOPPER, BLACKWELL = BOTH = "sm_90a", "sm_100a"
pytestmark = thorough

DOTS = [
    *({"orders": orders} for orders in ("rr", "rc", "cr", "cc")),
    {"type": "bfloat16", "tile": (64, 128, 64), "orders": "cr"},
    {"type": "bfloat16", "tile": (256, 32, 16), "num_warps": 8, "num_stages": 1},
    {"tile": (64, 256, 16), "orders": "rc", "num_warps": 8},
    {"tile": (128, 16, 16), "into": "float16"},
    {"type": "float32", "tile": (64, 32, 16), "orders": "cr"},
    {"type": "float32", "tile": (128, 64, 32), "orders": "rc", "num_warps": 8},
    {"type": "float8_e4m3fn", "tile": (128, 32, 64), "orders": "cr"},
    {"type": "float8_e5m2", "tile": (64, 64, 128), "orders": "rc", "num_stages": 2},
]
IN_BOTH = [
    *(("dot", options) for options in DOTS),
    ("chain", {"m": 64, "n": 32}),
    ("chain", {"type": "bfloat16", "num_warps": 8}),
    ("chain", {"type": "float32", "n": 32}),
    ("chain", {"type": "float8_e5m2"}),
    ("tma_attention", {"m": 64, "n": 32, "d": 32}),
    ("tma_attention", {"num_warps": 8}),
    ("persistent_matmul", {"is_specialized": True}),
    ("persistent_matmul", {"type": "float8_e4m3fn", "rows": 64, "num_warps": 8}),
    ("scaled_dot", {"tile": (64, 32, 64)}),
]
E2M1 = "e2m1", "e2m1"
ON_BLACKWELL = [
    ("tma_attention", {"is_specialized": True}, "setmaxnreg"),
    ("chain", {}, r"kind::f16 \[[^]]*\], \["),
    ("scaled_dot", {}, "mxf8f6f4"),
    ("scaled_dot", {"tiled": True}, r"cp\S*warpx4"),
    ("scaled_dot", {"types": ("e5m2", "e2m1"), "tile": (128, 64, 128)}, "mxf8f6f4"),
    ("scaled_dot", {"types": ("e2m1", "e4m3"), "tile": (256, 32, 64), "num_warps": 8}, "mxf8f6f4"),
    ("scaled_dot", {"types": E2M1}, "mxf4.*2X"),
    ("scaled_dot", {"types": E2M1, "tile": (128, 256, 128), "block": 16, "tiled": True}, "4X"),
    *(("round_trip", {"store": x}, rf"st\S*{x}") for x in ("16x64b", "16x128b", "16x256b")),
    ("round_trip", {"load": "16x256b", "type": "float16"}, r"16x256b\S*pack"),
    *(("round_trip", {"store": "copy", "swizzle": x}, "128x256b") for x in (32, 64, 128)),
]
KERNELS = [
    *((HOPPER, *row, "wgmma") for row in IN_BOTH),
    (HOPPER, "dot", {"type": "int8", "tile": (128, 32, 64), "orders": "rc"}, r"s32\.s8\.s8"),
    *((BLACKWELL, *row, r"tcgen05\.mma") for row in IN_BOTH),
    *((BLACKWELL, *row) for row in ON_BLACKWELL),
]


@pytest.fixture(scope="module")
def examples(examples):
    for name in ("dots", "layouts"):
        import_module(f"kernels.{name}")
    return examples


def _id(value):
    return ",".join(map(str, value.values())) if isinstance(value, dict) else None


@pytest.mark.parametrize(("arch", "name", "options", "instruction"), KERNELS, ids=_id)
def test_a_kernel_gives_numpys_result(examples, llvm22, arch, name, options, instruction):
    kernel, expected, tolerance = examples[name](arch, **options)
    assert re.search(instruction, kernel.ir)
    arrays = kernel.launch(llvm=llvm22)
    for number, array in expected.items():
        np.testing.assert_allclose(arrays[number], array, tolerance, tolerance)
    assert kernel.verify(llvm=llvm22).result == "passed"


@pytest.mark.parametrize(
    ("arch", "name", "deleted", "message"),
    [
        (HOPPER, "matmul", r"wgmma\.wait_group\S* 1", "data race"),
        (HOPPER, "chain", r"wgmma\.wait_group", "read before the wait"),
        (HOPPER, "chain", r"wgmma\.commit_group", "read before the wait"),
        (HOPPER, "chain", r"wgmma\.fence", "must follow a wgmma.fence"),
        (BLACKWELL, "chain", r"tcgen05\.wait::st", "data race on .* tensor memory"),
        (BLACKWELL, "chain", r"tcgen05\.wait::ld", "data race on .* tensor memory"),
        (BLACKWELL, "chain", r"@!complete bra", "data race"),
        (BLACKWELL, "chain", r"@%p\d+ tcgen05\.commit", "deadlock"),
        (BLACKWELL, "chain", r"@%p\d+ tcgen05\.alloc", "tensor memory"),
    ],
)
def test_a_deleted_wait_is_caught(examples, llc, tmp_path, arch, name, deleted, message):
    after = f"output = re.sub(r'{deleted}.*', '', output)"
    wrapper, kernel = faulty(tmp_path, llc, after=after, mark="define"), examples[name](arch).kernel
    with pytest.raises(difftest.DifftestError, match=message):
        kernel.launch(llc=wrapper)
