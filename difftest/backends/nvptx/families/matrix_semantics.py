"""D = A * B + C on whole matrices of codes: the arithmetic of every product."""

from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.families.matrix import F64, S32, BitOp, DenseProduct, Product
from difftest.backends.nvptx.families.mma import Mma
from difftest.backends.nvptx.families.mma_sp import MmaSp
from difftest.backends.nvptx.numerics.fragments import fragment
from difftest.backends.nvptx.numerics.products import Numbers, datapath
from difftest.backends.nvptx.targets import Arch
from difftest.model.operands import Rounding
from difftest.numerics import fma
from difftest.numerics.formats import FLOATS, INTEGERS, Floats
from difftest.numerics.layout import Ints

VOLTA = 70


class Scales(NamedTuple):
    """A factor for each [row of A, block], and one for each [column of B, block]."""

    a: Numbers
    b: Numbers


def multiply(
    op: Product,
    a: Ints,
    b: Ints,
    c: Ints,
    arch: Arch,
    *,
    kept: Ints | None = None,
    scales: Scales | None = None,
) -> Ints:
    """D. If A is sparse, `kept` gives the true column of each element that is stored."""
    # Both become [row of D, column of D, k]. A zero that A omits meets nothing, not even a NaN.
    rows = a[..., :, None, :]
    columns = b.mT[..., None, :, :] if kept is None else b[kept].mT
    saturate = isinstance(op, DenseProduct | MmaSp) and op.satfinite
    if op.d is S32:
        return INTEGERS[op.d].encode(_integers(op, rows, columns, c), saturate=saturate)
    d = _floats(op, rows, columns, c, arch, scales)
    # The ISA has dropped .satfinite on floats. CUDA's guide says that it turns NaN into +0.
    return FLOATS[op.d].encode(np.where(saturate & np.isnan(d), 0, d), saturate=saturate)


def _integers(op: Product, rows: Ints, columns: Ints, c: Ints) -> Ints:
    x, y = INTEGERS[op.a].decode(rows), INTEGERS[op.b].decode(columns)
    # On single bits, AND is multiplication.
    terms = x ^ y if isinstance(op, DenseProduct) and op.bitop is BitOp.XOR else x * y
    total: Ints = terms.sum(axis=-1) + INTEGERS[op.c].decode(c)
    return total


def _floats(
    op: Product, rows: Ints, columns: Ints, c: Ints, arch: Arch, scales: Scales | None
) -> Floats:
    x, y = Numbers.decode(rows, FLOATS[op.a]), Numbers.decode(columns, FLOATS[op.b])
    z = Numbers.decode(c, FLOATS[op.c])
    if isinstance(op, DenseProduct) and op.a is F64:
        return fma.dot(x.values, y.values, z.values, op.round or Rounding.NEAREST)
    sm = VOLTA if isinstance(op, Mma) and op.is_quad_pair else arch.sm
    factors = (scales.a._replace(values=scales.a.values[:, None]), scales.b) if scales else ()
    return datapath(sm, fragment(op, "a").bits).dot(x, y, z, FLOATS[op.d], *factors)
