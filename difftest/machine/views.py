"""An op's operands as the ISA speaks of them: whole matrices, and records of fields."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from difftest.numerics.formats import FORMATS, Format, IntegerFormat
from difftest.numerics.layout import Ints


class Grid(NamedTuple):
    """A matrix, or a stack of them."""

    name: str
    type: str
    """That of an element, by its name in PTX."""
    codes: Ints
    note: str = ""
    registers: Collection[str] = ()
    """Those that it stands for."""
    assign: Callable[[Ints], None] | None = None
    """Puts other codes into the registers or the memory that it was read from."""
    is_absent: NDArray[np.bool] | None = None
    """Where it has no element, as beyond the edge of a tensor."""

    @property
    def format(self) -> Format:
        """Untyped bits count as unsigned."""
        return FORMATS.get(self.type) or IntegerFormat(int(self.type[1:]), self.type[0] == "s")

    @property
    def value(self) -> NDArray[Any]:
        format = self.format
        values: NDArray[Any]
        if isinstance(format, IntegerFormat) and format.bits == 64:  # They fill a code.
            values = self.codes if format.is_signed else self.codes.astype(np.uint64)
        else:
            values = format.decode(self.codes)
        return values if self.is_absent is None else np.ma.MaskedArray(values, self.is_absent)


class Record(NamedTuple):
    name: str
    value: Mapping[str, object]


View = Grid | Record
