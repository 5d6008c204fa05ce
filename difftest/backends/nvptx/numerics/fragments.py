"""Where the matrices of each product lie in registers."""

import zlib
from functools import cache

import numpy as np

from difftest.backends.nvptx.families.matrix import E2M1, F32, Layout, Product, Shape, Type
from difftest.backends.nvptx.families.mma import Kind, KindedProduct, Mma
from difftest.backends.nvptx.families.mma_sp import SparseProduct
from difftest.backends.nvptx.families.wmma import WmmaMma, warp_bits
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.numerics.layout import Fragment, Ints


@cache
def coordinates(rows: int, columns: int, run: int) -> tuple[Ints, Ints]:
    """The row and the column of each element of each lane, as two arrays [lane, element].

    The matrix is cut into tiles of 8 rows, taken downwards and then across. In a tile each four
    lanes have a row, and each of them `run` neighbours in it.
    """
    lane = np.arange(WARP_SIZE)[:, None]
    tile, position = np.divmod(np.arange(rows * columns // WARP_SIZE)[None, :], run)
    across, down = np.divmod(tile, rows // 8)
    return 8 * down + lane // 4, (4 * across + lane % 4) * run + position


@cache
def fragment(op: Product, matrix: str) -> Fragment:
    """Matrix "a", "b", "c" or "d" of `op`. A sparse A has only the columns that are stored."""
    type: Type = getattr(op, matrix)
    if isinstance(op, WmmaMma):
        return wmma_fragment(op.shape, matrix, type, op.alayout if matrix == "a" else op.blayout)
    if isinstance(op, Mma) and op.is_quad_pair:
        return Fragment.of(_quad_pairs(op, matrix), type.bits)

    rows, columns = op.shape.of(matrix)
    if matrix in "cd":
        return tiled(rows, columns, run=2, bits=type.bits)
    is_padded = isinstance(op, KindedProduct) and op.kind in (Kind.F8F6F4, Kind.MXF8F6F4)
    bits = 8 if is_padded else type.bits
    # e2m1 lies in the middle of its byte, and the six-bit types at the bottom.
    shift = 2 if is_padded and type is E2M1 else 0
    if matrix == "a" and isinstance(op, SparseProduct):
        columns //= 2
    return tiled(rows, columns, max(1, 32 // bits), bits, shift, transposed=matrix == "b")


@cache
def tiled(
    rows: int, columns: int, run: int, bits: int, shift: int = 0, *, transposed: bool = False
) -> Fragment:
    axes = coordinates(columns, rows, run)[::-1] if transposed else coordinates(rows, columns, run)
    return Fragment.of(axes, bits, shift)


def _quad_pairs(op: Mma, matrix: str) -> tuple[Ints, Ints, Ints]:
    """The product, row and column. PTX ISA, "Matrix Fragments for mma.m8n8k4 with .f16"."""
    lane, i = np.indices((WARP_SIZE, 4 if matrix in "ab" else 8))
    product, thread, high = lane % 16 // 4, lane % 4, lane // 16 * 4
    if matrix == "a":
        row, column = (thread + high, i) if op.alayout is Layout.ROW else (i + high, thread)
    elif matrix == "b":
        row, column = (thread, i + high) if op.blayout is Layout.ROW else (i, thread + high)
    elif getattr(op, matrix) is F32:
        row, column = (lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)
    else:
        row, column = thread + high, i
    return product, row, column


@cache
def wmma_fragment(shape: Shape, matrix: str, type: Type, layout: Layout) -> Fragment:
    """A layout of our own, since the ISA keeps the real ones secret.

    It is a shuffle, seeded by all that must agree between the instructions that pass a fragment
    on. So a disagreement in any of that garbles the matrix, as it might on a GPU.
    """
    role = f"{matrix}.{layout}" if matrix in "ab" else "accumulator"
    rng = np.random.default_rng(zlib.crc32(f"{shape}.{role}.{type}".encode()))
    rows, columns = shape.of(matrix)
    # Multiplicands of f16 have more room than elements, and are repeated to fill it.
    elements = rng.permutation(warp_bits(shape, matrix, type) // type.bits) % (rows * columns)
    return Fragment.of(np.divmod(elements.reshape(WARP_SIZE, -1), columns), type.bits)
