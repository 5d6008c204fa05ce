"""Sparse metadata, and the reference for mma.sp. PTX ISA, "Sparse matrix storage"."""

from functools import partial
from itertools import combinations, permutations

import numpy as np
from numpy.typing import NDArray

from difftest.backends.nvptx.families.matrix import TF32
from difftest.backends.nvptx.families.mma_semantics import (
    apply_product,
    draw_product,
    view_matrices,
)
from difftest.backends.nvptx.families.mma_sp import MmaSp, SparseProduct
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.interpreter.wiring import inputs_except, to_values
from difftest.backends.nvptx.numerics.fragments import fragment
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.errors import DifftestError
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid
from difftest.numerics.layout import Ints, Words, pack, unpack

FIELD_BITS = 4
"""A field describes one chunk of a row: it names the two quarters of it that are stored."""


@computes
def _sparse(op: MmaSp) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        return draw_product(op, rng, machine, special) | {"metadata": draw_metadata(op, rng)}

    def apply(values: Values, machine: PtxMachine) -> Values:
        kept = kept_columns(op, values["metadata"], op.selector)
        return apply_product(op, values, machine, kept=kept)

    return Semantics(
        draw,
        apply,
        is_warp_wide=True,
        free=inputs_except(op, "metadata"),
        view_inputs=partial(view_sparse, op),
        view_results=partial(view_matrices, op, "d"),
    )


def draw_metadata(op: SparseProduct, rng: np.random.Generator) -> Words:
    """Valid in every lane, so that a wrong selector gives a wrong result."""
    fields = rng.choice(_valid_fields(op), WARP_SIZE * 32 // FIELD_BITS)
    return pack(fields, FIELD_BITS, 32)


def kept_columns(op: SparseProduct, metadata: Words, selector: int) -> Ints:
    """The column of A that each stored element belongs in, as [row, stored column]."""
    if selector not in op.selectors:
        raise UndefinedError(f"{op.shape} on {op.a} has no sparsity selector {selector}")
    fields = unpack(metadata[:, None], 32, FIELD_BITS)[_places(op, selector)]
    for field in sorted({*fields.ravel().tolist()} - {*_valid_fields(op)}):
        raise UndefinedError(f"{field:#06b} is not valid metadata for {op.opcode} on {op.a}")
    return _columns(op, fields)


def view_sparse(op: SparseProduct, values: Values, machine: PtxMachine) -> list[Grid]:
    """A with its zeros put back, what is stored of it, B and C."""
    stored, b, c = view_matrices(op, "abc", values, machine)
    dense = np.zeros(op.shape.of("a"), np.int64)
    np.put_along_axis(dense, kept_columns(op, values["metadata"], op.selector), stored.codes, 1)

    def assign(matrix: Ints) -> None:
        fields = unpack(values["metadata"][:, None], 32, FIELD_BITS)
        chosen = _fields_for(op, stored.format.decode(matrix) != 0)
        fields[_places(op, op.selector)] = chosen
        values["metadata"] = pack(fields, FIELD_BITS, 32)[:, 0]
        values.update(
            to_values("a", fragment(op, "a"), np.take_along_axis(matrix, _columns(op, chosen), 1))
        )

    return [
        Grid("a", op.a, dense, "dense", ["metadata"], assign),
        stored._replace(name="a_stored", assign=None),
        b,
        c,
    ]


def _fields_for(op: SparseProduct, is_needed: NDArray[np.bool]) -> Ints:
    """For each chunk of a dense A, the first field that keeps all the elements that it needs."""
    valid = np.array(_valid_fields(op))
    kept = _columns(op, valid[:, None])
    width = 2 * kept.shape[1]
    is_dropped = (kept[..., None] != np.arange(width)).all(axis=1)
    fits = ~(is_needed.reshape(len(is_needed), -1, 1, width) & is_dropped).any(axis=-1)
    for row, chunk in np.argwhere(~fits.any(axis=-1)):
        place = f"a[{row}, {chunk * width}:{(chunk + 1) * width}]"
        unit = "pairs of elements" if width == 8 else "elements"
        raise DifftestError(f"{place} is not sparse; half of its {unit} must be zero")
    fields: Ints = valid[fits.argmax(axis=-1)]
    return fields


def _columns(op: SparseProduct, fields: Ints) -> Ints:
    return columns_in(fields, fragment(op, "a").bits)


def columns_in(fields: Ints, bits: int) -> Ints:
    """Those that the fields along the last axis keep, of elements that take up so many bits."""
    *rows, chunks = fields.shape
    quarters = 4 * np.arange(chunks)[:, None] + np.stack([fields & 3, fields >> 2], axis=-1)
    match bits:
        case 32:  # An element is two quarters.
            columns = quarters[..., 0] // 2
        case 4:  # A quarter is two elements.
            columns = 2 * quarters[..., None] + np.arange(2)
        case _:
            columns = quarters
    kept: Ints = columns.reshape(*rows, -1)
    return kept


def _valid_fields(op: SparseProduct) -> list[int]:
    if op.a is TF32:
        return [0b0100, 0b1110]
    pairs = (combinations if op.ordered else permutations)(range(4), 2)
    return [first | second << 2 for first, second in pairs]


def _places(op: SparseProduct, selector: int) -> tuple[Ints, Ints]:
    """The lane of the field of each [row, chunk], and its position there.

    The ISA has only figures for this: see docs/nvptx.md.
    """
    lanes = 4 // len(op.selectors)
    row, chunk = np.indices((16, 4 * lanes))
    is_lower = row // 8
    if fragment(op, "a").bits >= 16:  # A lane has four chunks of each of two rows.
        thread, position = chunk // 4, 4 * is_lower + chunk % 4
    else:  # A lane has eight chunks of one row.
        thread, position = 2 * (chunk // 8) + is_lower, chunk % 8
    return 4 * (row % 8) + lanes * selector + thread, position
