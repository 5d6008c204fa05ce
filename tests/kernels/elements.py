"""The same arithmetic, reductions and atomics in each of Triton's types."""

import math
from functools import partial

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from kernels.compiling import compiled
from kernels.programs import EXAMPLES, Example, example, normal, whole
from triton.language.extra import libdevice as f

INTEGERS = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64
FLOATS = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
FP8 = [getattr(ml_dtypes, f"float8_{x}") for x in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")]


def for_each(*types):
    def register(function):
        for type in types:
            EXAMPLES[f"{function.__name__}_{np.dtype(type).name}"] = partial(function, type)

    return register


@triton.jit
def _store_rows(out, rows):
    for n in tl.static_range(len(rows)):
        tl.store(out + n * rows[n].numel + tl.arange(0, rows[n].numel), rows[n].ravel())


def in_rows(function, arch, inputs, rows, type, tolerance=0, **options):
    out = np.zeros(np.shape(rows), type)
    kernel = compiled(function, arch, 1, *inputs, out, num_warps=2, **options)
    return Example(kernel, {len(inputs): np.array(rows)}, tolerance)


@triton.jit
def _integers(x, y, out):
    a, b = tl.load(x + tl.arange(0, 512)), tl.load(y + tl.arange(0, 512))
    _store_rows(out, (a + b, a * b - a, a // b, a % b, a // 7, a << b % 4, a >> b % 4, ~a ^ a & b))
    _store_rows(out + 4096, (tl.minimum(a, b), tl.maximum(a, b), tl.abs(a), tl.where(a < b, b, -a)))


@for_each(*INTEGERS)
def arithmetic_in(type, arch):
    limits, rng = np.iinfo(type), np.random.default_rng(0)
    a, b = rng.integers(limits.min, limits.max, 512, type), rng.integers(1, 100, 512, type)
    quotients = [(a - np.fmod(a, x)) // x for x in (b, 7)]
    rows = a + b, a * b - a, quotients[0], np.fmod(a, b), quotients[1], a << b % 4, a >> b % 4
    rows += ~a ^ a & b, np.minimum(a, b), np.maximum(a, b), abs(a), np.where(a < b, b, -a)
    return in_rows(_integers, arch, (a, b), rows, type)


@triton.jit
def _floats(x, y, out):
    a, b = tl.load(x + tl.arange(0, 512)), tl.load(y + tl.arange(0, 512))
    nan: tl.constexpr = tl.PropagateNan.ALL
    _store_rows(out, (a + b, a * b - a, a / b, a % b, tl.abs(a), tl.where(a < b, b, -a)))
    _store_rows(out + 3072, (tl.minimum(a, b), tl.maximum(a, b, nan), tl.clamp(a, 0, 1)))


@for_each(*FLOATS)
def arithmetic_in(type, arch):  # noqa: F811
    a, b = whole(512, type=float) * 0.75, 2.0 ** (whole(2, 256, type=int).ravel() // 2)
    rows = a + b, a * b - a, a / b, np.fmod(a, b), abs(a), np.where(a < b, b, -a)
    rows += np.minimum(a, b), np.maximum(a, b), a.clip(0, 1)
    return in_rows(_floats, arch, (a.astype(type), b.astype(type)), rows, type)


@triton.jit
def _casts(x, out):
    a = tl.load(x + tl.arange(0, 512))
    _store_rows(out, (a.to(tl.float16), a.to(tl.bfloat16), a.to(tl.float32), a.to(tl.int8)))
    _store_rows(out + 2048, (a.to(tl.int16), a.to(tl.uint32), a.to(tl.int64), a.to(tl.int1)))


@for_each(np.uint8, np.int16, np.int64, *FLOATS)
def casts_from(type, arch):
    a = abs(whole(512, type=float) * 2.5).astype(type)
    exact = a.astype(float)
    return in_rows(_casts, arch, [a], [*[exact] * 3, *[np.trunc(exact)] * 4, exact != 0], float)


@triton.jit
def _round_trips(x, like, out):
    a = tl.load(x + tl.arange(0, 512))
    narrow: tl.constexpr = like.dtype.element_ty
    half, brain = a.to(tl.float16).to(narrow), a.to(tl.bfloat16).to(narrow)
    cut = a.to(tl.float16, "rtz"), a.to(tl.bfloat16, "rtz")
    _store_rows(out, (a.to(narrow).to(tl.float32), half.to(tl.float16), brain.to(tl.bfloat16)))
    _store_rows(out + 1536, cut)


@for_each(*FP8)
def round_trips_through(type, arch):
    a = normal(512, type=ml_dtypes.bfloat16).astype(np.float32)
    a[abs(a) < 2**-5] = 0
    rounded = a.astype(type).astype(float)
    return in_rows(_round_trips, arch, (a, a.astype(type)), [*[rounded] * 3, a, a], np.float32)


@triton.jit
def _reductions(x, out):
    a = tl.load(x + tl.arange(0, 1024).reshape(32, 32))
    _store_rows(out, (tl.sum(a, 0), tl.sum(a, 1), tl.max(a, 0), tl.min(a, 1), tl.argmax(a, 0)))
    row = tl.load(x + tl.arange(0, 256))
    _store_rows(out + 160, (tl.argmin(a, 1), tl.max(tl.cumsum(a, 1), 1), tl.topk(row, 32)))
    _store_rows(out + 256, (tl.max(row).broadcast_to(32), tl.sum(row).broadcast_to(32)))


@for_each(np.int8, np.int16, np.int64, *FLOATS)
def reductions_in(type, arch):
    a = whole(32, 32, type=int)
    row = a.ravel()[:256]
    rows = a.sum(0), a.sum(1), a.max(0), a.min(1), a.argmax(0), a.argmin(1), a.cumsum(1).max(1)
    rows += np.sort(row)[:-33:-1], np.full(32, row.max()), np.full(32, row.sum())
    return in_rows(_reductions, arch, [a.astype(type)], rows, float)


@triton.jit
def _updates(x, out):
    i = tl.arange(0, 256)
    a = tl.load(x + tl.program_id(0) * 256 + i)
    tl.atomic_add(out + i, a, scope="sys")
    tl.atomic_add(out + 256 + i % 8, a, i < 32, sem="relaxed")
    if a.dtype.primitive_bitwidth > 16:
        tl.atomic_max(out + 512 + i, a, sem="acquire")
        tl.atomic_min(out + 768 + i, a, sem="release")
    if a.dtype.is_int():
        tl.atomic_cas(out + 1024 + i, 0 * a, 0 * a + 3)


@for_each(np.int32, np.int64, *FLOATS)
def atomics_in(type, arch):
    x, rows = whole(2, 256, type=int), np.zeros((5, 256))
    rows[0], rows[1, :8] = x.sum(0), x[:, :32].reshape(-1, 8).sum(0)
    if np.dtype(type).itemsize > 2:
        rows[2], rows[3], rows[4] = (
            x.max(0).clip(0),
            x.min(0).clip(None, 0),
            3 * np.issubdtype(type, np.integer),
        )
    return Example(compiled(_updates, arch, 2, x.astype(type), np.zeros((5, 256), type)), {1: rows})


@triton.jit
def _library(x, out):
    a = tl.load(x + tl.arange(0, 128))
    b = tl.abs(a) + 1
    _store_rows(out, (f.exp(a), f.expm1(a), f.log(b), f.log10(b), f.sin(a * 99), f.tan(a)))
    _store_rows(out + 768, (f.sinh(a), f.tanh(a), f.asinh(a), f.acos(a / b), f.atan2(a, b)))
    _store_rows(out + 1408, (f.erf(a), f.erfc(a), f.lgamma(b), f.hypot(a, b), f.pow(b, a)))
    _store_rows(out + 2048, (f.round(a), f.nearbyint(a), f.ceil(a), f.copysign(b, a), f.ilogb(b)))
    _store_rows(
        out + 2688, (f.sqrt(b), f.rsqrt(b), f.fmod(b, a), f.isinf(a), tl.exp2(a), tl.log(b))
    )


@for_each(np.float32, np.float64)
def library_in(type, arch):
    a = normal(128, type=type)
    b = abs(a) + 1
    rows = np.exp(a), np.expm1(a), np.log(b), np.log10(b), np.sin(a * 99), np.tan(a)
    rows += np.sinh(a), np.tanh(a), np.arcsinh(a), np.arccos(a / b), np.arctan2(a, b)
    rows += (*(np.vectorize(g)(x) for g, x in [(math.erf, a), (math.erfc, a), (math.lgamma, b)]),)
    rows += np.hypot(a, b), b**a, np.round(a), np.rint(a), np.ceil(a), np.copysign(b, a)
    rows += np.floor(np.log2(b)), np.sqrt(b), b**-0.5, np.fmod(b, a), np.isinf(a), 2**a, np.log(b)
    return in_rows(_library, arch, [a], rows, type, 100 * np.finfo(type).eps)


@triton.jit
def _soft_sums(x, out):
    a = tl.load(x + tl.arange(0, 1024).reshape(16, 64))
    gelu = a * (1 + f.tanh(0.8 * a)) / 2
    _store_rows(out, (tl.sum(tl.log(1 + f.exp(a)), 1), tl.max(gelu, 1), tl.sum(tl.erf(a), 1)))


@example
def sums_of_approximations(arch):
    a = normal(16, 64)
    rows = np.log1p(np.exp(a)).sum(1), (a * (1 + np.tanh(0.8 * a)) / 2).max(1)
    rows += (np.vectorize(math.erf)(a).sum(1),)
    return in_rows(_soft_sums, arch, [a], rows, np.float32, 1e-5)


@triton.jit(noinline=True)
def _steps_to_one(n):
    steps = 0
    while n != 1:
        n, steps = tl.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1
    return steps


@triton.jit
def _recur(scale, sum, next_scale, next_sum):
    return scale * next_scale, sum * next_scale + next_sum


@triton.jit
def _assorted(x, out):
    i = tl.arange(0, 512)
    a = tl.load(x + i, volatile=True)
    tl.assume(tl.num_programs(0) > 0)
    even, odd = tl.split(a.reshape(256, 2))
    bits = a.to(tl.int32)
    gaussian = tl.randn(7, i)
    doubled = tl.inline_asm_elementwise("v_add_f32 $0, $1, $1", "=v,v", [a], tl.float32, True, 1)
    _store_rows(
        out, (tl.interleave(odd, even), tl.associative_scan((0 * a + 0.5, a), 0, _recur)[1])
    )
    _store_rows(out + 1024, (a + _steps_to_one(tl.num_programs(0) + 5), tl.umulhi(i, 1 << 30)))
    _store_rows(
        out + 2048, (tl.abs(gaussian) < 6, tl.rand(7, i) < 1, doubled, tl.sort(bits, 0, True))
    )


@example
def assorted(arch):
    a = whole(512, type=np.float32)
    recurrence = np.frompyfunc(lambda x, y: x / 2 + y, 2, 1).accumulate(a.astype(object))
    rows = a.reshape(256, 2)[:, ::-1].ravel(), recurrence.astype(float), a + 8, np.arange(512) // 4
    rows += np.ones(512), np.ones(512), 2 * a, np.sort(a)[::-1]
    return in_rows(_assorted, arch, [a], rows, np.float32, 1e-5)
