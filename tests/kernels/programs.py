"""Kernels in Triton. Each example compiles one, and says what NumPy makes of its inputs."""

import math
from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl
from kernels.compiling import Compiled, Descriptor, compiled
from triton.language.extra import libdevice

EXAMPLES = {}


class Example(NamedTuple):
    kernel: Compiled
    expected: dict
    """By the position of the argument."""
    tolerance: float = 0


def example(function):
    EXAMPLES[function.__name__] = function
    return function


def whole(*shape, type=np.float16):
    """Small whole numbers, of which products and sums are exact."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(type)


def normal(*shape, type=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(type)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@triton.jit
def _matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        i = start + tl.arange(0, BK)
        x = tl.load(a + rows * k + i[None, :], (rows < m) & (i[None, :] < k), 0.0)
        y = tl.load(b + i[:, None] * n + columns, (i[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(x, y, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@example
def matmul(arch, m=128, n=64, k=256, tile=(128, 64, 32), **options):
    a, b, c = whole(m, k), whole(k, n), np.zeros((m, n), np.float32)
    grid = triton.cdiv(m, tile[0]), triton.cdiv(n, tile[1])
    tiles = dict(zip(("BM", "BN", "BK"), tile, strict=True))
    kernel = compiled(_matmul, arch, grid, a, b, c, m, n, k, **tiles, **options)
    return Example(kernel, {2: product(a, b)})


@example
def ragged_matmul(arch):
    return matmul(arch, 70, 37, 45, (64, 32, 16))


@triton.jit
def _tiles(a, b, c, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPLITS: tl.constexpr):
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for i in tl.range(0, k, BK, warp_specialize=SPLITS):
        total = tl.dot(a.load([row, i]), b.load([i, column]), total)
    c.store([row, column], total)


@example
def tma_matmul(arch, is_specialized=False):
    a, b, c = whole(120, 328), whole(328, 96), np.zeros((120, 96), np.float32)
    tensors = Descriptor(a, (128, 64)), Descriptor(b, (64, 64)), Descriptor(c, (128, 64))
    kernel = compiled(
        _tiles, arch, (1, 2), *tensors, 328, BM=128, BN=64, BK=64, SPLITS=is_specialized
    )
    return Example(kernel, {2: product(a, b)})


@example
def specialized_matmul(arch):
    return tma_matmul(arch, is_specialized=True)


@triton.jit
def _own_maps(a, b, c, m, n, k):
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [64, 32])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [32, 32])
    _tiles(
        left, right, tl.make_tensor_descriptor(c, [m, n], [n, 1], [64, 32]), k, 64, 32, 32, False
    )


@example
def matmul_with_own_maps(arch):
    a, b, c = whole(128, 128), whole(128, 32), np.zeros((128, 32), np.float32)
    return Example(compiled(_own_maps, arch, (2, 1), a, b, c, 128, 32, 128), {2: product(a, b)})


@triton.jit
def _softmax(x, y, n, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + tl.program_id(0) * n + i, powers / tl.sum(powers), i < n)


@example
def softmax(arch):
    x = normal(3, 781)
    kernel = compiled(_softmax, arch, 3, x, np.zeros_like(x), 781, SIZE=1024)
    return Example(kernel, {1: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)}, 1e-5)


@triton.jit
def _layer_norm(x, weights, y, epsilon, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    row = tl.load(x + tl.program_id(0) * SIZE + i).to(tl.float32)
    centred = row - tl.sum(row) / SIZE
    scale = 1 / tl.sqrt(tl.sum(centred * centred) / SIZE + epsilon)
    tl.store(y + tl.program_id(0) * SIZE + i, centred * scale * tl.load(weights + i))


@example
def layer_norm(arch):
    x, weights = normal(2, 512, type=np.float16), normal(512)
    kernel = compiled(_layer_norm, arch, 2, x, weights, np.zeros_like(x), 1e-5, SIZE=512)
    centred = x - x.mean(axis=1, keepdims=True, dtype=float)
    return Example(kernel, {2: centred / centred.std(axis=1, keepdims=True) * weights}, 2e-3)


@triton.jit
def _cross_entropy(x, labels, losses, SIZE: tl.constexpr):
    start = x + tl.program_id(0) * SIZE
    row = tl.load(start + tl.arange(0, SIZE))
    total = tl.max(row) + tl.log(tl.sum(tl.exp(row - tl.max(row))))
    tl.store(losses + tl.program_id(0), total - tl.load(start + tl.load(labels + tl.program_id(0))))


@example
def cross_entropy(arch):
    x, labels = normal(6, 256), np.array([3, 255, 0, 17, 99, 4])
    kernel = compiled(_cross_entropy, arch, 6, x, labels, np.zeros(6, np.float32), SIZE=256)
    return Example(kernel, {2: np.log(np.exp(x).sum(axis=1)) - x[range(6), labels]}, 1e-5)


@triton.jit
def _activations(x, y, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    v = tl.load(x + i)
    tl.store(
        y + i, v * tl.sigmoid(v) + tl.erf(v) + libdevice.tanh(v) + tl.sin(v) + tl.rsqrt(v * v + 1)
    )


@example
def activations(arch):
    x = normal(256)
    expected = x / (1 + np.exp(-x)) + np.vectorize(math.erf)(x) + np.tanh(x) + np.sin(x)
    kernel = compiled(_activations, arch, 1, x, np.zeros_like(x), SIZE=256)
    return Example(kernel, {1: expected + (x * x + 1) ** -0.5}, 1e-5)


@triton.jit
def _attention(q, k, v, out, n, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    rows, d = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, D)[None, :]
    queries = tl.load(q + rows * D + d)
    peak, weight = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, n, BN):
        keys = (start + tl.arange(0, BN)[:, None]) * D + d
        scores = tl.dot(queries, tl.trans(tl.load(k + keys))) * 0.125
        higher = tl.maximum(peak, tl.max(scores, 1))
        powers, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        peak, weight = higher, weight * decay + tl.sum(powers, 1)
        total = tl.dot(powers.to(tl.float16), tl.load(v + keys), total * decay[:, None])
    tl.store(out + rows * D + d, total / weight[:, None])


@example
def attention(arch):
    q, k, v = (normal(128, 32, type=np.float16, seed=seed) for seed in range(3))
    kernel = compiled(_attention, arch, 1, q, k, v, np.zeros_like(q), 128, BM=128, BN=32, D=32)
    powers = np.exp2(product(q, k.T) / 8)
    return Example(kernel, {3: powers @ v / powers.sum(axis=1, keepdims=True)}, 2e-3)


@triton.jit
def _transpose(x, y, M: tl.constexpr, N: tl.constexpr):
    i, j = tl.arange(0, M), tl.arange(0, N)
    tl.store(y + j[:, None] * M + i[None, :], tl.trans(tl.load(x + i[:, None] * N + j[None, :])))


@example
def transpose(arch):
    x = normal(64, 32, type=np.float16)
    kernel = compiled(_transpose, arch, 1, x, np.zeros((32, 64), np.float16), M=64, N=32)
    return Example(kernel, {1: x.T})


@triton.jit
def _statistics(x, sums, ordered, total, counts, best, SIZE: tl.constexpr):
    i = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    row = tl.load(x + i)
    tl.store(sums + i, tl.cumsum(row))
    tl.store(ordered + i, tl.sort(row))
    tl.atomic_add(total, tl.sum(row))
    tl.atomic_add(counts + tl.arange(0, 16), tl.histogram(row.to(tl.int32) + 4, 16))
    tl.store(best + tl.program_id(0), tl.argmax(row, 0))


@example
def statistics(arch):
    x = whole(3, 256, type=np.float32)
    outputs = 0 * x, 0 * x, np.zeros(1, np.float32), np.zeros(16, np.int32), np.zeros(3, np.int32)
    counts = np.bincount(x.astype(int).ravel() + 4, minlength=16)
    expected = x.cumsum(axis=1), np.sort(x), [x.sum()], counts, x.argmax(axis=1)
    return Example(
        compiled(_statistics, arch, 3, x, *outputs, SIZE=256), dict(enumerate(expected, 1))
    )


@triton.jit
def _locked_sum(x, total, lock, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    row = tl.load(x + tl.program_id(0) * SIZE + i)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + row)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@example
def locked_sum(arch):
    x = whole(5, 256, type=np.int32)
    kernel = compiled(_locked_sum, arch, 5, x, 0 * x[0], np.zeros(1, np.int32), SIZE=256)
    return Example(kernel, {1: x.sum(axis=0)})
