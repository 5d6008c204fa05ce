"""The interpreter's `mma`: one opcode for dense, sparse and block-scaled products."""

from functools import cache
from typing import Any

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.matrix import BitOp, Layout, Product, Type
from difftest.backends.nvptx.families.matrix_semantics import Scales, multiply
from difftest.backends.nvptx.families.mma import Kind, Mma
from difftest.backends.nvptx.families.mma_block_scale import (
    MmaBlockScale,
    MmaSpBlockScale,
    ScaledProduct,
    ScaleType,
)
from difftest.backends.nvptx.families.mma_block_scale_semantics import select_scales
from difftest.backends.nvptx.families.mma_sp import MmaSp, SparseProduct
from difftest.backends.nvptx.families.mma_sp_semantics import kept_columns
from difftest.backends.nvptx.interpreter.modifiers import Modifiers
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.backends.nvptx.interpreter.wiring import read_matrix, write_matrix
from difftest.backends.nvptx.numerics.fragments import fragment
from difftest.machine.errors import TrapError
from difftest.model.operands import Rounding

_FAMILIES: dict[tuple[bool, bool], type[Product]] = {
    # Whether it is sparse, and whether it is scaled.
    (False, False): Mma,
    (True, False): MmaSp,
    (False, True): MmaBlockScale,
    (True, True): MmaSpBlockScale,
}


@instruction("mma")
def mma(warp: Warp, statement: Statement) -> None:
    op = _decode(statement.mnemonic)
    count = 4 + 2 * isinstance(op, SparseProduct) + 4 * isinstance(op, ScaledProduct)
    d, a, b, c, *rest = operands(statement, count)

    kept = scales = None
    if isinstance(op, SparseProduct):
        metadata, selector, *rest = rest
        if not isinstance(selector, int):
            raise TrapError(f"the sparsity selector must be a constant, not {selector}")
        kept = kept_columns(op, warp.read(metadata), selector)
    if isinstance(op, ScaledProduct):
        a_data, a_selector, b_data, b_selector = rest
        scales = Scales(
            select_scales(op, "a", warp.read(a_data), *warp.read_vector(a_selector, 2)),
            select_scales(op, "b", warp.read(b_data), *warp.read_vector(b_selector, 2)),
        )
    result = multiply(
        op,
        read_matrix(warp, a, fragment(op, "a")),
        read_matrix(warp, b, fragment(op, "b")),
        read_matrix(warp, c, fragment(op, "c")),
        warp.arch,
        kept=kept,
        scales=scales,
    )
    write_matrix(warp, d, fragment(op, "d"), result)


@cache
def _decode(mnemonic: str) -> Product:
    modifiers = Modifiers(mnemonic)
    modifiers.require("sync", "aligned")
    sparsity = modifiers.optional(["sp", "sp::ordered_metadata"])
    is_scaled = modifiers.flag("block_scale")
    family = _FAMILIES[sparsity is not None, is_scaled]

    axes: dict[str, Any] = {"shape": modifiers.one(family.family.axis("shape").values)}
    axes |= {matrix: modifiers.one(Type) for matrix in "dabc"}
    if sparsity:
        axes["ordered"] = sparsity != "sp"
    if is_scaled:
        axes["kind"] = modifiers.one(family.family.axis("kind").values, "kind::{}")
        axes["scale"] = modifiers.one(ScaleType)
        axes["scale_vec"] = modifiers.optional([1, 2, 4], "scale_vec::{}X")
    else:
        axes["kind"] = modifiers.optional([Kind.F8F6F4], "kind::{}")
        axes["satfinite"] = modifiers.flag("satfinite")
    if family is Mma:
        axes["alayout"], axes["blayout"] = modifiers.one(Layout), modifiers.one(Layout)
        axes["bitop"] = modifiers.optional(BitOp, "{}.popc")
        axes["round"] = modifiers.optional(Rounding)
    else:
        modifiers.require("row.col")
    return modifiers.finish(family(**axes))
