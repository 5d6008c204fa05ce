"""The reference for dense mma, on which those of the other products build."""

from collections.abc import Mapping
from functools import partial
from math import prod

import numpy as np

from difftest.backends.nvptx.families.matrix import Product
from difftest.backends.nvptx.families.matrix_semantics import Scales, multiply
from difftest.backends.nvptx.families.mma import Mma
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.interpreter.wiring import (
    from_values,
    inputs_except,
    to_values,
    view_values,
)
from difftest.backends.nvptx.numerics.fragments import fragment
from difftest.backends.nvptx.targets import Arch
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid
from difftest.numerics.formats import FORMATS
from difftest.numerics.layout import Ints
from difftest.numerics.samples import draw_codes

_TERMS_AT_ONCE = 2**17
"""A batch is cut into parts of about this many multiplications, which stay in the cache."""


@computes
def _dense(op: Mma) -> Semantics:
    return dense_semantics(op)


def dense_semantics(op: Product) -> Semantics:
    return Semantics(
        partial(draw_product, op),
        partial(apply_product, op),
        is_warp_wide=True,
        free=inputs_except(op),
        view_inputs=partial(view_matrices, op, "abc"),
        view_results=partial(view_matrices, op, "d"),
        apply_batch=partial(_apply_batch, op),
    )


def draw_product(
    op: Product, rng: np.random.Generator, machine: PtxMachine, special: bool
) -> Values:
    """The registers of A, B and C."""
    values: Values = {}
    for name, type in (("a", op.a), ("b", op.b), ("c", op.c)):
        held = fragment(op, name)
        values |= to_values(name, held, draw_codes(rng, FORMATS[type], held.shape, special))
    return values


def apply_product(
    op: Product,
    values: Values,
    machine: PtxMachine,
    *,
    kept: Ints | None = None,
    scales: Scales | None = None,
) -> Values:
    """The registers of D."""
    a, b, c = (from_values(values, name, fragment(op, name)) for name in "abc")
    return to_values(
        "d", fragment(op, "d"), multiply(op, a, b, c, machine.hardware, kept=kept, scales=scales)
    )


def _apply_batch(op: Product, stacks: Mapping[str, Ints], arch: Arch) -> Ints:
    d = np.empty(stacks["c"].shape, np.int64)
    step = max(1, _TERMS_AT_ONCE // prod(op.shape.sizes.values()))
    for start in range(0, len(d), step):
        a, b, c = (stacks[name][start : start + step] for name in "abc")
        d[start : start + step] = multiply(op, a, b, c, arch)
    return d


def view_matrices(op: Product, names: str, values: Values, machine: PtxMachine) -> list[Grid]:
    return [view_values(values, name, fragment(op, name), getattr(op, name)) for name in names]
