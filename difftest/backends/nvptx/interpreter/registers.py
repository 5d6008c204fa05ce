"""A warp's registers, and which of their bits are undefined."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.interpreter.lanes import LANES, flags, uniform
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.numerics.layout import Words


class Content(NamedTuple):
    """A value in two worlds: registers start as zeros in one, and as ones in the other.

    The bits in which the two differ are undefined. So an unwritten register may be copied, packed
    and masked off, as llc does for phis and for vectors with poison elements.
    """

    value: Words
    twin: Words | None = None
    """None if there is no difference."""

    @property
    def other(self) -> Words:
        return self.value if self.twin is None else self.twin


UNWRITTEN = Content(uniform(0), uniform(-1))


def compute(function: Callable[..., Words], *sources: Content) -> Content:
    value = function(*[source.value for source in sources])
    if all(source.twin is None for source in sources):
        return Content(value)
    twin = function(*[source.other for source in sources])
    return Content(value, None if np.array_equal(value, twin) else twin)


def merge(lanes: int, new: Content, old: Content) -> Content:
    """`new` in these lanes, and `old` in the others."""

    def select(a: Words, b: Words) -> Words:
        return np.where(flags(lanes), a, b)

    return compute(select, new, old)


_ITSELF = np.uint64(1) << LANES
_SPECIAL = {
    "%laneid": LANES,
    "%tid.x": LANES,
    "%ntid.x": uniform(WARP_SIZE),
    "WARP_SZ": uniform(WARP_SIZE),
    "%warpid": uniform(0),
    **dict.fromkeys(["%tid.y", "%tid.z", "%ctaid.x", "%ctaid.y", "%ctaid.z"], uniform(0)),
    **dict.fromkeys(["%ntid.y", "%ntid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z"], uniform(1)),
    "%lanemask_eq": _ITSELF,
    "%lanemask_lt": _ITSELF - 1,
    "%lanemask_le": 2 * _ITSELF - 1,
    "%lanemask_ge": 2**WARP_SIZE - _ITSELF,
    "%lanemask_gt": 2**WARP_SIZE - 2 * _ITSELF,
}
"""The grid is one block of one warp."""


@lru_cache(maxsize=4096)
def constant(term: str | int) -> Words | None:
    """The bits of a literal or of a special register, if `term` is one."""
    if isinstance(term, int):
        return uniform(term)
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", term):
        return uniform(int(term[2:], 16))
    if re.fullmatch(r"-?(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+)U?", term):
        return uniform(int(term.removesuffix("U"), 0))
    return _SPECIAL.get(term)
