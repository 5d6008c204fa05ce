"""Selecting scales, and the reference for products that have them. PTX ISA, "Block Scaling"."""

from functools import partial
from itertools import product

import numpy as np

from difftest.backends.nvptx.families.matrix_semantics import Scales
from difftest.backends.nvptx.families.mma import Kind
from difftest.backends.nvptx.families.mma_block_scale import ScaledProduct
from difftest.backends.nvptx.families.mma_semantics import (
    apply_product,
    draw_product,
    view_matrices,
)
from difftest.backends.nvptx.families.mma_sp import SparseProduct
from difftest.backends.nvptx.families.mma_sp_semantics import (
    draw_metadata,
    kept_columns,
    view_sparse,
)
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, uniform
from difftest.backends.nvptx.interpreter.wiring import agreed, inputs_except
from difftest.backends.nvptx.numerics.products import Numbers
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid
from difftest.numerics.formats import FLOATS
from difftest.numerics.layout import Ints, Words, pack, unpack
from difftest.numerics.samples import draw_codes

_DEFAULT_BLOCKS = {Kind.MXF8F6F4: 1, Kind.MXF4: 2}
_LANES = {"a": 2, "b": 1}
"""How many lanes of each quad give scales: one for every eight rows of A, or columns of B."""


@computes
def _scaled(op: ScaledProduct) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        values = draw_product(op, rng, machine, special) | _draw_scales(op, rng, special)
        if isinstance(op, SparseProduct):
            values["metadata"] = draw_metadata(op, rng)
        return values

    def apply(values: Values, machine: PtxMachine) -> Values:
        scales = Scales(
            select_scales(op, "a", values["scale_a"], values["byte_id_a"], values["thread_id_a"]),
            select_scales(op, "b", values["scale_b"], values["byte_id_b"], values["thread_id_b"]),
        )
        kept = None
        if isinstance(op, SparseProduct):
            kept = kept_columns(op, values["metadata"], op.selector)
        return apply_product(op, values, machine, kept=kept, scales=scales)

    def view_inputs(values: Values, machine: PtxMachine) -> list[Grid]:
        scales = [_view_scales(op, matrix, values) for matrix in "ab"]
        if isinstance(op, SparseProduct):
            return view_sparse(op, values, machine) + scales
        return view_matrices(op, "abc", values, machine) + scales

    return Semantics(
        draw,
        apply,
        is_warp_wide=True,
        free=inputs_except(op, "metadata", "byte_id", "thread_id"),
        view_inputs=view_inputs,
        view_results=partial(view_matrices, op, "d"),
    )


def select_scales(
    op: ScaledProduct, matrix: str, data: Words, byte_id: Words, thread_id: Words
) -> Numbers:
    """The scales of matrix "a" as [row, block], or of "b" as [column, block]."""
    codes = unpack(data[:, None], 32, 8)[_places(op, matrix, byte_id, thread_id)]
    return Numbers.decode(codes, FLOATS[op.scale])


def _view_scales(op: ScaledProduct, matrix: str, values: Values) -> Grid:
    """As the ISA has them: those of B are [block, column]."""
    name, note = f"scale_{matrix}", "by row and block" if matrix == "a" else "by block and column"
    lanes, bytes = _places(op, matrix, values[f"byte_id_{matrix}"], values[f"thread_id_{matrix}"])
    places = (lanes, bytes) if matrix == "a" else (lanes.T, bytes.T)
    codes = unpack(values[name][:, None], 32, 8)

    def assign(scales: Ints) -> None:
        codes[places] = scales
        values[name] = pack(codes, 8, 32)[:, 0]

    return Grid(name, op.scale, codes[places], note, [name], assign)


def _places(op: ScaledProduct, matrix: str, byte_id: Words, thread_id: Words) -> tuple[Ints, Ints]:
    """The lane and the byte of each scale that is selected."""
    byte, thread = agreed(byte_id, "a byte selector"), agreed(thread_id, "a thread selector")
    if (byte, thread) not in _selectors(op, matrix):
        raise UndefinedError(f"{{{byte}, {thread}}} selects no scales of {matrix.upper()}")
    line, block = np.indices((8 * _LANES[matrix], _blocks(op)))
    return 4 * (line % 8) + _LANES[matrix] * thread + line // 8, byte + block


def _blocks(op: ScaledProduct) -> int:
    return op.scale_vec or _DEFAULT_BLOCKS[op.kind]


def _selectors(op: ScaledProduct, matrix: str) -> list[tuple[int, int]]:
    """The valid pairs of a byte and a thread."""
    return list(product(range(0, 4, _blocks(op)), range(4 // _LANES[matrix])))


def _draw_scales(op: ScaledProduct, rng: np.random.Generator, special: bool) -> Values:
    choices = [(*a, *b) for a, b in product(_selectors(op, "a"), _selectors(op, "b"))]
    # Swapping two selectors shows only if they differ.
    variety = max(len({*choice}) for choice in choices)
    choices = [choice for choice in choices if len({*choice}) == variety]
    names = ("byte_id_a", "thread_id_a", "byte_id_b", "thread_id_b")
    values = dict(zip(names, map(uniform, choices[rng.integers(len(choices))]), strict=True))
    for name in ("scale_a", "scale_b"):
        values[name] = pack(draw_codes(rng, FLOATS[op.scale], (4 * WARP_SIZE,), special), 8, 32)
    return values
