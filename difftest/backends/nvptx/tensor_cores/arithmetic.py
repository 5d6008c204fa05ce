"""D = A * B + C on codes, for the products whose operands lie in memory."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.backends.nvptx.families.matrix import S32, Type
from difftest.backends.nvptx.numerics.products import Datapath, Numbers
from difftest.numerics.formats import FLOATS, FORMATS, INTEGERS
from difftest.numerics.layout import Ints

ROW_BITS = 256
"""What is stored of a row of A, in every shape."""


class Factor(NamedTuple):
    codes: Ints
    """As [..., row, k]. The rows of B are its columns in D."""
    type: Type
    is_negated: bool = False

    @property
    def values(self) -> NDArray[Any]:
        values = FORMATS[self.type].decode(self.codes)
        return -values if self.is_negated else values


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
    rows = a.values[..., :, None, :]
    if kept is None:
        columns = b.values[..., None, :, :]
    else:
        columns = b.values.mT[*np.indices(kept.shape, sparse=True)[:-2], kept].mT
    if c.type is S32:
        total = (rows * columns).sum(axis=-1) + INTEGERS[S32].decode(c.codes)
        return INTEGERS[S32].encode(total, saturate=c.saturates)
    format, datapath = FLOATS[c.type], datapaths[ROW_BITS // rows.shape[-1]]
    x, y = Numbers(rows, FLOATS[a.type]), Numbers(columns, FLOATS[b.type])
    z = Numbers(np.ldexp(format.decode(c.codes), -c.scale), format)
    return format.encode(datapath.dot(x, y, z, format, *scales))
