"""Kernels in Triton for which it uses wgmma and tcgen05 in all the ways that it has."""

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from kernels.compiling import Descriptor, compiled
from kernels.programs import Example, example, normal, product, whole

_SCALED_TYPES = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m1": ml_dtypes.float4_e2m1fn,
}


@triton.jit
def _tile(matrix, rows, columns, HEIGHT: tl.constexpr, WIDTH: tl.constexpr, BY_ROW: tl.constexpr):
    if BY_ROW:
        return tl.load(matrix + rows[:, None] * WIDTH + columns[None, :])
    return tl.load(matrix + rows[:, None] + columns[None, :] * HEIGHT)


@triton.jit
def _dot(a, b, c, k, SHAPE: tl.constexpr, ORDERS: tl.constexpr):
    rows, columns = tl.arange(0, SHAPE[0]), tl.arange(0, SHAPE[1])
    places = c + rows[:, None] * SHAPE[1] + columns[None, :]
    total = tl.load(places)
    for start in range(0, k, SHAPE[2]):
        i = start + tl.arange(0, SHAPE[2])
        x = _tile(a, rows, i, SHAPE[0], SHAPE[3], ORDERS[0])
        y = _tile(b, i, columns, SHAPE[3], SHAPE[1], ORDERS[1])
        total = tl.dot(x, y, total, out_dtype=total.dtype)
    tl.store(places, total)


@example
def dot(arch, type="float16", tile=(128, 64, 32), orders="rr", into=None, **options):
    """`orders` says of A and of B whether it is stored by row or by column."""
    (m, n, _), k = tile, 3 * tile[2]
    into = into or ("int32" if type == "int8" else "float32")
    a, b, c = whole(m, k, type=type), whole(k, n, type=type), whole(n, m, type=into).T.copy()
    stored = (x if order == "r" else x.T.copy() for x, order in zip((a, b), orders, strict=True))
    by_row = tuple(order == "r" for order in orders)
    kernel = compiled(_dot, arch, 1, *stored, c, k, SHAPE=(*tile, k), ORDERS=by_row, **options)
    return Example(kernel, {2: product(a, b) + c})


@triton.jit
def _chain(a, b, c, out, M: tl.constexpr, N: tl.constexpr):
    rows, i = tl.arange(0, M), tl.arange(0, N)
    x, y = _tile(a, rows, i, M, N, True), _tile(b, i, i, N, N, False)
    between = tl.where(tl.dot(x, y) > 0, 1.0, -2.0).to(x.dtype)
    tl.store(out + rows[:, None] * N + i[None, :], tl.dot(between, _tile(c, i, i, N, N, False)))


@example
def chain(arch, type="float16", m=128, n=64, **options):
    """The second product takes its A from registers or from tensor memory."""
    a, b = whole(m, n, type=type), whole(n, n, type=type)
    c, out = b[::-1].copy(), np.zeros((m, n), np.float32)
    kernel = compiled(_chain, arch, 1, a, b, c, out, M=m, N=n, **options)
    return Example(kernel, {3: product(np.where(product(a, b.T) > 0, 1, -2), c.T)})


@triton.jit
def _flash(q, k, v, out, n, BM: tl.constexpr, BN: tl.constexpr, SPLITS: tl.constexpr):
    queries, peak = q.load([0, 0]), tl.full((BM,), -float("inf"), tl.float32)
    weight, total = tl.zeros_like(peak), tl.zeros_like(queries).to(tl.float32)
    for start in tl.range(0, n, BN, warp_specialize=SPLITS):
        scores = tl.dot(queries, k.load([start, 0]).T) * 0.125
        higher = tl.maximum(peak, tl.max(scores, 1))
        powers, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        peak, weight = higher, weight * decay + tl.sum(powers, 1)
        total = tl.dot(powers.to(tl.float16), v.load([start, 0]), total * decay[:, None])
    out.store([0, 0], (total / weight[:, None]).to(tl.float16))


@example
def tma_attention(arch, m=128, n=64, d=64, is_specialized=False, **options):
    q = normal(m, d, type=np.float16)
    k, v = (normal(3 * n, d, type=np.float16, seed=seed) for seed in (1, 2))
    tensors = (Descriptor(x, (rows, d)) for x, rows in ((q, m), (k, n), (v, n), (0 * q, m)))
    kernel = compiled(
        _flash, arch, 1, *tensors, 3 * n, BM=m, BN=n, SPLITS=is_specialized, **options
    )
    powers = np.exp2(product(q, k.T) / 8)
    return Example(kernel, {3: powers @ v / powers.sum(axis=1, keepdims=True)}, 2e-3)


@triton.jit
def _persistent(a, b, c, m, k, BM: tl.constexpr, BN: tl.constexpr, SPLITS: tl.constexpr):
    for row in tl.range(0, m, BM, flatten=True, warp_specialize=SPLITS):
        total = tl.zeros((BM, BN), tl.float32)
        for i in range(0, k, 64):
            total = tl.dot(a.load([row, i]), b.load([0, i]).T, total)
        c.store([row, 0], total.to(tl.float16))


@example
def persistent_matmul(arch, type="float16", rows=128, n=64, is_specialized=False, **options):
    m, k = 3 * rows, 128
    a, b, c = whole(m, k, type=type), whole(n, k, type=type), np.zeros((m, n), np.float16)
    tensors = Descriptor(a, (rows, 64)), Descriptor(b, (n, 64)), Descriptor(c, (rows, n))
    kernel = compiled(
        _persistent, arch, 1, *tensors, m, k, BM=rows, BN=n, SPLITS=is_specialized, **options
    )
    return Example(kernel, {2: product(a, b.T)})


@triton.jit
def _factors(scales, start, ROWS: tl.constexpr, COUNT: tl.constexpr, IS_TILED: tl.constexpr):
    first = scales + start * ROWS * COUNT
    if IS_TILED:  # In the order of tensor memory, so that tcgen05.cp can copy them.
        rows, i = tl.arange(0, ROWS // 128), tl.arange(0, 128 * COUNT)
        tiles = _tile(first, rows, i, 0, 128 * COUNT, True)
        tiles = tiles.reshape(ROWS // 128, COUNT // 4, 32, 4, 4)
        return tiles.trans(0, 3, 2, 1, 4).reshape(ROWS, COUNT)
    return _tile(first, tl.arange(0, ROWS), tl.arange(0, COUNT), ROWS, COUNT, True)


@triton.jit
def _scaled(a, b, sa, sb, c, steps, SIZES: tl.constexpr, TYPES: tl.constexpr, TILED: tl.constexpr):
    rows, columns = tl.arange(0, SIZES[0]), tl.arange(0, SIZES[1])
    total = tl.zeros_like(rows[:, None] + columns[None, :]).to(tl.float32)
    for step in tl.range(steps, num_stages=3):
        x = _tile(a, rows, step * SIZES[2] + tl.arange(0, SIZES[2]), 0, 3 * SIZES[2], True)
        y = _tile(b, step * SIZES[3] + tl.arange(0, SIZES[3]), columns, 3 * SIZES[3], 0, False)
        of_x = _factors(sa, step, SIZES[0], SIZES[4], TILED)
        of_y = _factors(sb, step, SIZES[1], SIZES[4], TILED)
        total = tl.dot_scaled(x, of_x, TYPES[0], y, of_y, TYPES[1], total)
    tl.store(c + rows[:, None] * SIZES[1] + columns[None, :], total)


def _scaled_matrix(type, rows, k, block, is_tiled, seed):
    """Its values, its bytes, and its scale factors for each of three steps."""
    rng = np.random.default_rng(seed)
    elements = rng.integers(-4, 5, (rows, 3 * k)).astype(_SCALED_TYPES[type])
    factors = 2.0 ** rng.integers(-2, 3, (rows, 3 * k // block))
    data = elements.view(np.uint8)
    if type == "e2m1":
        data = data[:, ::2] | data[:, 1::2] << 4
    codes = factors.astype(ml_dtypes.float8_e4m3fn if block == 16 else ml_dtypes.float8_e8m0fnu)
    steps = (codes if block == 16 else codes.view(np.uint8)).reshape(rows, 3, -1).swapaxes(0, 1)
    if is_tiled:
        steps = steps.reshape(3, rows // 128, 4, 32, -1, 4).swapaxes(2, 4)
    return elements.astype(float) * factors.repeat(block, axis=1), data, steps.copy()


@example
def scaled_dot(arch, types=("e4m3", "e4m3"), tile=(128, 128, 128), block=32, tiled=False, **more):
    m, n, k = tile
    a, x, of_x = _scaled_matrix(types[0], m, k, block, tiled, seed=0)
    b, y, of_y = _scaled_matrix(types[1], n, k, block, tiled, seed=1)
    sizes, c = (m, n, x.shape[1] // 3, y.shape[1] // 3, k // block), np.zeros((m, n), np.float32)
    kernel = compiled(
        _scaled,
        arch,
        1,
        x,
        y,
        of_x,
        of_y,
        c,
        3,
        SIZES=tuple(map(tl.constexpr, sizes)),
        TYPES=tuple(map(tl.constexpr, types)),
        TILED=tiled,
        **more,
    )
    return Example(kernel, {4: a @ b.T})
