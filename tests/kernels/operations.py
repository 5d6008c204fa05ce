"""Triton's operations, a few to a kernel, for the instructions that it emits for each."""

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from kernels.compiling import Descriptor, compiled
from kernels.programs import Example, example, normal, product, whole
from triton.language.extra import libdevice


@triton.jit
def _dot(a, b, c, SIZE: tl.constexpr, PRECISION: tl.constexpr):
    i = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(c + i, tl.dot(tl.load(a + i), tl.load(b + i), input_precision=PRECISION))


def _product_of(type, arch, precision=None, result=np.float32):
    a, b = whole(32, 32, type=type), whole(1024, type=type).reshape(32, 32)
    c = np.zeros((32, 32), result)
    return Example(
        compiled(_dot, arch, 1, a, b, c, SIZE=32, PRECISION=precision), {2: product(a, b)}
    )


@example
def dot_of_bytes(arch):
    return _product_of(np.int8, arch, result=np.int32)


@example
def dot_of_bfloat(arch):
    return _product_of(ml_dtypes.bfloat16, arch)


@example
def dot_of_floats(arch):
    return _product_of(np.float32, arch)


@example
def exact_dot_of_floats(arch):
    return _product_of(np.float32, arch, "ieee")


@triton.jit
def _conversions(x, narrow, small, wide, integers, flags):
    i = tl.arange(0, 512)
    v = tl.load(x + i, eviction_policy="evict_last")
    brief = v.to(tl.bfloat16)
    tl.store(narrow + i, brief * brief + brief, cache_modifier=".cs")
    tl.store(small + i, v.to(tl.float8e5))
    tl.store(wide + i, tl.sqrt(tl.abs(v.to(tl.float8e5).to(tl.float32).to(tl.float64))))
    tl.store(integers + i, tl.clamp(v * 9, -20, 20).to(tl.int8) // 3 + tl.floor(v).to(tl.int8))
    tl.store(flags + i, tl.load(x + i, cache_modifier=".cg") > 0)


@example
def conversions(arch):
    x = whole(512, type=np.float32) / 2
    types = ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, np.float64, np.int8, np.bool
    integers = np.trunc(np.trunc(x * 9) / 3) + np.floor(x)
    expected = x * x + x, x, np.sqrt(abs(x), dtype=float), integers, x > 0
    kernel = compiled(_conversions, arch, 1, x, *(np.zeros(512, type) for type in types))
    return Example(kernel, dict(enumerate(expected, 1)), 1e-12)


@triton.jit
def _functions(x, y):
    i = tl.arange(0, 128)
    v = tl.load(x + i)
    size = tl.abs(v) + 1
    total = libdevice.asin(v / size) + libdevice.pow(size, v) + libdevice.log1p(size) + tl.cos(v)
    tl.store(y + i, total + tl.log2(size) + v % 0.75 + tl.div_rn(v, size) + tl.fma(v, v, size))


@example
def functions(arch):
    x = normal(128)
    size = abs(x) + 1
    total = np.arcsin(x / size) + size**x + np.log1p(size) + np.cos(x) + np.log2(size)
    expected = total + np.fmod(x, 0.75) + x / size + x * x + size
    return Example(compiled(_functions, arch, 1, x, 0 * x), {1: expected}, 1e-5)


@triton.jit
def _dropout(x, y, seed):
    i = tl.arange(0, 256)
    tl.store(y + i, tl.where(tl.randint(seed, i) % 3 == 0, 0, tl.load(x + i)))


def _philox(key, counters):
    """The first word of 4x32-10, from Salmon and others, "Parallel random numbers"."""
    c, k, word = [counters.astype(np.uint64), *np.zeros((3, 1), np.uint64)], [key, 0], 2**32
    for _ in range(10):
        (a, b), (d, e) = divmod(c[2] * 0xCD9E8D57, word), divmod(c[0] * 0xD2511F53, word)
        c = [a ^ c[1] ^ k[0], b, d ^ c[3] ^ k[1], e]
        k = [(k[0] + 0x9E3779B9) % word, (k[1] + 0xBB67AE85) % word]
    return c[0]


@example
def dropout(arch):
    x = normal(256)
    expected = np.where(_philox(123, np.arange(256)) % 3 == 0, 0, x)
    return Example(compiled(_dropout, arch, 1, x, 0 * x, 123), {1: expected})


@triton.jit
def _shuffles(x, order, gathered, flipped, columns, rows):
    i, j = tl.arange(0, 16), tl.arange(0, 64)
    places = i[:, None] * 64 + j[None, :]
    tile = tl.load(x + places)
    tl.store(gathered + places, tl.gather(tile, tl.load(order + places), 1))
    tl.store(flipped + places, tl.flip(tile, 0) + tl.cumsum(tile, 0, reverse=True))
    tl.store(columns + j, tl.xor_sum(tile, 0) + tl.min(tile, 0))
    tl.store(rows + i, tl.sum(tile.to(tl.int64) << 33, 1))


@example
def shuffles(arch):
    x = whole(16, 64, type=np.int32)
    order = x.argsort(axis=1).astype(np.int32)
    expected = np.sort(x), x[::-1] + x[::-1].cumsum(axis=0)[::-1]
    expected += np.bitwise_xor.reduce(x) + x.min(axis=0), x.sum(axis=1) << 33
    outputs = 0 * x, 0 * x, 0 * x[0], np.zeros(16, np.int64)
    return Example(compiled(_shuffles, arch, 1, x, order, *outputs), dict(enumerate(expected, 2)))


@triton.jit
def _atomics(x, halves, floats, peaks, tickets):
    i = tl.arange(0, 512)
    v = tl.load(x + tl.program_id(0) * 512 + i)
    tl.atomic_add(halves + i, v.to(tl.float16), sem="relaxed")
    tl.atomic_add(floats + i, v, v > 0)
    tl.atomic_max(peaks + i % 4, v)
    tl.atomic_or(tickets + 1, 1 << tl.atomic_add(tickets, 1))


@example
def atomics(arch):
    x = whole(3, 512, type=np.float32) - np.arange(512, dtype=np.float32) % 4 * 2
    outputs = (
        np.zeros(512, np.float16),
        0 * x[0],
        np.full(4, -99, np.float32),
        np.zeros(2, np.int32),
    )
    expected = x.sum(axis=0), x.clip(0).sum(axis=0), x.reshape(-1, 4).max(axis=0), [3, 7]
    return Example(compiled(_atomics, arch, 3, x, *outputs), dict(enumerate(expected, 1)))


@triton.jit
def _add_tiles(x, y):
    y.atomic_add([0, 0], x.load([tl.program_id(0), 0, 0]).reshape(16, 64))


@example
def tma_reduction(arch):
    x, y = whole(3, 16, 64, type=np.float32), np.ones((16, 64), np.float32)
    kernel = compiled(_add_tiles, arch, 3, Descriptor(x, (1, 16, 64)), Descriptor(y, (16, 64)))
    return Example(kernel, {1: 1 + x.sum(axis=0)})


@triton.jit
def _move_rows(x, y, rows):
    i = tl.load(rows + tl.arange(0, 32))
    y.scatter(x.gather(i, 0), 31 - tl.arange(0, 32), 0)


@example
def tma_gather(arch):
    x, rows = normal(50, 64, type=np.float16), np.arange(32, dtype=np.int32) * 7 % 50
    tensors = Descriptor(x, (1, 64)), Descriptor(0 * x[:32], (1, 64))
    return Example(compiled(_move_rows, arch, 1, *tensors, rows), {1: x[rows][::-1]})
