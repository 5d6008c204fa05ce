"""D = A * B + C on codes, for the products whose operands lie in memory."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.families.matrix import S32, Type
from difftest.backends.nvptx.numerics.products import Datapath, Numbers
from difftest.numerics.formats import FLOATS, INTEGERS
from difftest.numerics.layout import Ints

ROW_BITS = 256
"""What is stored of a row of A, in every shape."""


class Factor(NamedTuple):
    codes: Ints
    """As [..., row, k]. The rows of B are its columns in D."""
    type: Type
    is_negated: bool = False

    @property
    def signed_codes(self) -> Ints:
        return self.codes ^ self.is_negated << self.type.bits - 1


class Accumulator(NamedTuple):
    codes: Ints
    type: Type
    saturates: bool = False
    scale: int = 0
    """It is first divided by this power of two."""


def multiply_add(
    a: Factor,
    b: Factor,
    c: Accumulator,
    datapaths: Mapping[int, Datapath],
    *,
    kept: Ints | None = None,
    scales: Sequence[Numbers] = (),
) -> Ints:
    """If A is sparse, `kept` gives the true column of each element that is stored.

    The `scales` broadcast to [..., row of D, column of D, block].
    """
    rows, columns = a.signed_codes[..., :, None, :], b.signed_codes[..., None, :, :]
    if kept is not None:
        columns = np.take_along_axis(columns, kept[..., :, None, :], axis=-1)
    if c.type is S32:
        products = INTEGERS[a.type].decode(rows) * INTEGERS[b.type].decode(columns)
        total = products.sum(axis=-1) + INTEGERS[S32].decode(c.codes)
        return INTEGERS[S32].encode(total, saturate=c.saturates)
    format = FLOATS[c.type]
    x, y = Numbers.decode(rows, FLOATS[a.type]), Numbers.decode(columns, FLOATS[b.type])
    z = Numbers(np.ldexp(format.decode(c.codes), -c.scale), format)
    return format.encode(datapaths[ROW_BITS // rows.shape[-1]].dot(x, y, z, format, *scales))
