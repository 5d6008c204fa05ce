"""One warp's share of a wgmma: 16 rows of A and D, and all of B."""

from functools import cache

from difftest.backends.nvptx.families.wgmma import THREADS, M, Wgmma
from difftest.backends.nvptx.numerics.fragments import tiled
from difftest.backends.nvptx.numerics.products import WGMMA
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.backends.nvptx.tensor_cores.arithmetic import Accumulator, Factor, multiply_add
from difftest.backends.nvptx.tensor_cores.descriptors import SharedMatrix, Tile
from difftest.machine.memory import Memory
from difftest.numerics.layout import Fragment, Ints

WARPS = THREADS // WARP_SIZE
ROWS = M // WARPS
QUEUE = "wgmma"


@cache
def fragment(op: Wgmma, matrix: str) -> Fragment:
    """Of "a" or "d". PTX ISA, "Register Fragments": they continue those of `mma`."""
    if matrix == "a":
        return tiled(ROWS, op.k, 32 // op.a.bits, op.a.bits)
    return tiled(ROWS, op.n, 2, op.d.bits)


def tile_of_a(op: Wgmma, warp: int) -> Tile:
    first = warp % WARPS * ROWS
    return Tile(range(first, first + ROWS), op.k, op.a.bits, op.a.bits, op.trans_a)


def tile_of_b(op: Wgmma, *, is_sparse: bool = False) -> Tile:
    return Tile(range(op.n), op.k << is_sparse, op.b.bits, op.b.bits, op.trans_b)


def multiply(
    op: Wgmma, memory: Memory, warp: int, a: int | Ints, b: int, c: Ints, kept: Ints | None = None
) -> Ints:
    """D, from a descriptor or the codes of A, and a descriptor of B.

    If `kept` gives the true columns of a sparse A, `op` is the dense one that has half its K.
    """
    with memory.sync.asynchronously(QUEUE):
        if isinstance(a, int):
            a = SharedMatrix.of_wgmma(a).read(memory, tile_of_a(op, warp))
        columns = SharedMatrix.of_wgmma(b).read(memory, tile_of_b(op, is_sparse=kept is not None))
    factors = Factor(a, op.a, op.neg_a), Factor(columns, op.b, op.neg_b)
    return multiply_add(*factors, Accumulator(c, op.d, op.satfinite), WGMMA, kept=kept)
