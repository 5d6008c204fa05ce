"""Matrix products in each type, and with each setting, for which Triton picks other AMD code."""

from functools import partial

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from kernels.compiling import compiled
from kernels.programs import EXAMPLES, Example, example, matmul, normal, product, whole


@triton.jit
def _typed(a, b, c, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr):
    """B is stored by columns."""
    left = tl.make_block_ptr(a, (M, k), (k, 1), (0, 0), (M, K), (1, 0))
    right = tl.make_block_ptr(b, (k, N), (1, k), (0, 0), (K, N), (0, 1))
    total = tl.zeros((M, N), c.dtype.element_ty)
    for _ in range(0, k, K):
        x, y = tl.load(left), tl.load(right)
        total = tl.dot(x, y, total, PRECISION, out_dtype=c.dtype.element_ty)
        left, right = tl.advance(left, (0, K)), tl.advance(right, (K, 0))
    tl.store(c + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :], total)


def typed(left, right, result, arch, tile=(32, 32, 64), precision="ieee", **options):
    m, n, k = tile
    a, b = whole(m, 2 * k, type=left), whole(2 * k, n, type=right)
    arguments = a, b.T.copy(), np.zeros((m, n), result), 2 * k
    kernel = compiled(_typed, arch, 1, *arguments, M=m, N=n, K=k, PRECISION=precision, **options)
    return Example(kernel, {2: product(a, b)})


_HALF, _SINGLE, _BRAIN = np.float16, np.float32, ml_dtypes.bfloat16
_E4, _E5 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
_E4_AMD, _E5_AMD = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz
EXAMPLES |= {
    "product_into_half": partial(typed, _HALF, _HALF, _HALF),
    "product_of_bfloat": partial(typed, _BRAIN, _BRAIN, _SINGLE, tile=(64, 64, 32), kpack=2),
    "product_of_bytes": partial(typed, np.int8, np.int8, np.int32, tile=(64, 64, 64)),
    "product_of_tf32": partial(typed, _SINGLE, _SINGLE, _SINGLE, precision="tf32"),
    "product_of_split_floats": partial(typed, _SINGLE, _SINGLE, _SINGLE, precision="bf16x3"),
    "product_of_doubles": partial(typed, np.float64, np.float64, np.float64, tile=(32, 32, 16)),
    "product_of_e4m3": partial(typed, _E4, _E4, _SINGLE),
    "product_of_e5m2": partial(typed, _E5, _E5, _SINGLE, tile=(32, 32, 128)),
    "product_of_fnuz": partial(typed, _E4_AMD, _E4_AMD, _SINGLE),
    "product_of_few_rows": partial(typed, _HALF, _HALF, _SINGLE, tile=(4, 64, 64), num_warps=1),
    "product_of_few_bytes": partial(typed, np.int8, np.int8, np.int32, tile=(8, 8, 16)),
    "product_of_few_halves": partial(typed, _HALF, _HALF, _SINGLE, tile=(8, 8, 8)),
    "product_without_hints": partial(matmul, m=64, n=32, k=64, tile=(64, 32, 32), hints=False),
    "product_in_one_stage": partial(matmul, k=64, num_stages=1, matrix_instr_nonkdim=16),
    "product_in_three_stages": partial(matmul, k=128, num_stages=3, num_warps=2),
    "product_in_turns": partial(matmul, m=256, n=128, k=192, tile=(256, 128, 64), num_warps=8),
    "product_that_spills": partial(
        matmul, m=128, n=128, k=64, tile=(128, 128, 32), num_warps=2, waves_per_eu=4
    ),
}


@triton.jit
def _batched(a, b, c):
    i = tl.arange(0, 4)[:, None, None] * 256 + tl.arange(0, 256).reshape(1, 16, 16)
    tl.atomic_add(
        c + i, tl.dot(tl.load(a + tl.program_id(2) * 1024 + i), tl.load(b + i)).to(tl.float16)
    )


@example
def product_in_batches(arch):
    a, b = whole(2, 4, 16, 16), whole(4, 16, 16)
    return Example(compiled(_batched, arch, (1, 1, 2), a, b, 0 * b), {2: product(a, b).sum(axis=0)})


@triton.jit
def _scaled(a, a_scales, b, c):
    i, k = tl.arange(0, 32), tl.arange(0, 128)
    scales = i[:, None] * 4 + tl.arange(0, 4)[None, :]
    x = tl.load(a + i[:, None] * 64 + tl.arange(0, 64)[None, :])
    y = tl.load(b + k[:, None] * 32 + i[None, :])
    total = tl.dot_scaled(x, tl.load(a_scales + scales), "e2m1", y, None, "bf16")
    tl.store(c + i[:, None] * 32 + i[None, :], total)


@example
def product_with_scales(arch):
    a, b = whole(32, 128, type=ml_dtypes.float4_e2m1fn), whole(128, 32, type=_BRAIN)
    nibbles, powers = a.view(np.uint8), whole(32, 4, type=int) // 2
    scales, factors = (127 + powers).astype(np.uint8), np.repeat(2.0**powers, 32, axis=1)
    packed, c = nibbles[:, ::2] | nibbles[:, 1::2] << 4, np.zeros((32, 32), _SINGLE)
    expected = product(a.astype(float) * factors, b)
    return Example(compiled(_scaled, arch, 1, packed, scales, b, c), {3: expected})


@triton.jit
def _causal_gradient(q, k, v, upstream, out, n):
    """That of the queries, where the weights are exp(q k) for each key up to the query."""
    rows, d = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    queries, gradient = (
        tl.load(q + rows * 32 + d, rows < n),
        tl.load(upstream + rows * 32 + d, rows < n),
    )
    total = tl.zeros((32, 32), tl.float32)
    for start in range(0, tl.program_id(0) * 32 + 32, 16):
        columns = start + tl.arange(0, 16)
        keys = tl.load(k + columns[:, None] * 32 + d, columns[:, None] < n, 0.0)
        values = tl.load(v + columns[:, None] * 32 + d, columns[:, None] < n, 0.0)
        weights = tl.where(columns[None, :] <= rows, tl.exp(tl.dot(queries, keys.T) / 32), 0)
        total += tl.dot((weights * tl.dot(gradient, values.T)).to(tl.bfloat16), keys)
    tl.store(out + rows * 32 + d, total / 32, rows < n)


@example
def product_for_causal_attention(arch):
    q, k, v, upstream = (normal(50, 32, type=_BRAIN, seed=seed) for seed in range(4))
    weights = np.tril(np.exp(product(q, k.T) / 32)) * product(upstream, v.T)
    kernel = compiled(_causal_gradient, arch, 2, q, k, v, upstream, np.zeros((50, 32), _SINGLE), 50)
    return Example(kernel, {4: product(weights, k) / 32}, 3e-2)
