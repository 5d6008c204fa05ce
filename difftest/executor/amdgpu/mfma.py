"""CDNA's matrix cores. The manuals' "Matrix Arithmetic Instructions"."""

from collections.abc import Iterator

import numpy as np

from difftest.executor.amdgpu.matrix import Core, constant_scales, draw_scales, grid, scaled
from difftest.executor.amdgpu.meaning import (
    Dwords,
    Operands,
    Semantics,
    Values,
    bits,
    instruction,
    number,
    semantics,
)
from difftest.executor.amdgpu.packed import is_inline, split
from difftest.executor.amdgpu.terms import term
from difftest.executor.formats import FLOATS
from difftest.executor.layout import Ints
from difftest.executor.memory import UndefinedError
from difftest.executor.views import View
from difftest.model.amdgcn import Statement
from difftest.model.amdgpu.matrix import MIXED, Element, product_of
from difftest.model.amdgpu.mfma import DENSE, WAVE, Mfma, Smfmac, dense_mnemonic
from difftest.model.amdgpu.mfma_scale import MixedMfma, ScaledMfma
from difftest.model.amdgpu.op import Bank
from difftest.model.amdgpu.types import FLOAT, UINT
from difftest.model.gfx import GfxTarget, Isa

_SCALE = "ue8m0"
_QUARTERS = ("0123", "0101", "2323", "1230", "0000", "1111", "2222", "3333")
"""For each value of BLGP, the quarter of the wave from which each quarter gets its B."""
_PRODUCTS = {
    dense_mnemonic(form, isa): opcode.product
    for form, opcode in DENSE.items()
    for isa in opcode.generations
}


@semantics.register
def _mfma(op: Mfma) -> Semantics:
    def apply(values: Values, target: GfxTarget) -> Values:
        core = Core(op.product, target)
        a, b, c = (core.numbers(name, values[name]) for name in "abc")
        if op.negates(target):
            a, b, c = (-x if op.blgp >> i & 1 else x for i, x in enumerate((a, b, c)))
        else:
            quarters = np.split(values["b"], 4)
            b = core.numbers("b", np.vstack([quarters[int(i)] for i in _QUARTERS[op.blgp]]))
        sharers = 2**op.cbsz
        return {"d": core.multiply(a[op.abid :: sharers].repeat(sharers, 0), b, c)}

    return Semantics(
        lambda rng, target, special: Core(op.product, target).draw(rng, special),
        apply,
        frozenset("abc"),
        lambda values, target: Core(op.product, target).view_inputs(values),
        lambda values, target: Core(op.product, target).view_results(values),
    )


@instruction("|".join(_PRODUCTS))
def _dense(statement: Statement, operands: Operands) -> Dwords:
    """The manuals' "Broadcasting values" gives both permutations lane by lane."""
    core = Core(_PRODUCTS[statement.mnemonic], operands.target)
    words = {name: core.read(operands, i, name) for i, name in enumerate("abc", 1)}
    lane = np.arange(WAVE)
    if core.product.a is not Element.F64:
        words["a"] = words["a"][_broadcast(statement, core.product.blocks)]
    if core.product.a is not Element.F64 or operands.target.isa is Isa.CDNA2:
        halves, quarters = (lane % 32 + x for x in (0, 32)), (lane % 16 + 16 * x for x in range(4))
        patterns = [lane, *halves, (lane + 16) % WAVE, *quarters]
        words["b"] = words["b"][patterns[number(statement, "blgp")]]
    signs = dict(zip("abc", bits(statement, "neg"), strict=False))
    a, b, c = (core.numbers(name, words[name]) * (-1) ** signs[name] for name in "abc")
    return core.multiply(a, b, c, clamp="clamp" in statement.modifiers)


def _broadcast(statement: Statement, blocks: int) -> Ints:
    """The lane from which each gets its A."""
    sharers, source = 2 ** number(statement, "cbsz"), number(statement, "abid")
    if not source < sharers <= blocks:
        raise UndefinedError(f"{statement.mnemonic} broadcasts beyond its blocks")
    size, lane = WAVE // blocks, np.arange(WAVE)
    first: Ints = lane - lane % (size * sharers)
    return first + size * int(source) + lane % size


@semantics.register
def _smfmac(op: Smfmac) -> Semantics:
    chosen = 0 if op.cbsz % 4 else op.abid

    def apply(values: Values, target: GfxTarget) -> Values:
        core = Core(op.product, target)
        places = core.indices(values["index"], chosen)
        if (places[..., 0::2] >= places[..., 1::2]).any():
            raise UndefinedError("the two indices of a group must rise")
        a, b, c = (core.numbers(name, values[name]) for name in "abc")
        return {"d": core.multiply(core.expand(a, values["index"], chosen), b, c)}

    return Semantics(
        lambda rng, target, special: Core(op.product, target).draw(rng, special),
        apply,
        frozenset("abc"),
        lambda values, target: Core(op.product, target).view_inputs(values, chosen),
        lambda values, target: Core(op.product, target).view_results(values),
    )


@instruction(r"v_smfmac_\w+")
def _sparse(statement: Statement, operands: Operands) -> Dwords:
    core = Core(product_of(statement.mnemonic, is_sparse=True), operands.target)
    c, a, b = (core.numbers(name, core.read(operands, i, name)) for i, name in enumerate("cab"))
    chosen = number(statement, "abid") if number(statement, "cbsz") & 3 == 0 else 0
    a = core.expand(a, operands.read(3, UINT), chosen)
    return core.multiply(a, b, c, clamp="clamp" in statement.modifiers)


@semantics.register
def _mixed_mfma(op: MixedMfma) -> Semantics:
    """Two scales of zero are how the intrinsic spells `UnscaledMfma`."""
    places = {"a_scale": op.a_byte, "b_scale": op.b_byte} if isinstance(op, ScaledMfma) else {}

    def scales(values: Values) -> dict[str, Ints]:
        return {name: _scales(values[name], byte, op.product.m) for name, byte in places.items()}

    def draw(rng: np.random.Generator, target: GfxTarget, special: bool) -> Values:
        values = Core(op.product, target).draw(rng, special, is_scaled=bool(places))
        return values | {name: draw_scales(rng, _SCALE, WAVE, 1) for name in places}

    def apply(values: Values, target: GfxTarget) -> Values:
        core = Core(op.product, target)
        a, b, c = (core.numbers(name, values[name]) for name in "abc")
        if any(values[name].any() for name in places):
            a, b = scaled(a, b, *map(FLOATS[_SCALE].decode, scales(values).values()))
        return {"d": core.multiply(a, b, c)}

    def view_inputs(values: Values, target: GfxTarget) -> Iterator[View]:
        yield from Core(op.product, target).view_inputs(values)
        for name, codes in scales(values).items():
            yield grid(name, _SCALE, codes, "a column for each 32 along k")

    return Semantics(
        draw,
        apply,
        frozenset([*"abc", *places]),
        view_inputs,
        lambda values, target: Core(op.product, target).view_results(values),
        constants=dict.fromkeys(places, constant_scales(1)),
    )


def _scales(words: Dwords, byte: int, lines: int) -> Ints:
    """As [row of A or column of B, block along k]."""
    return split(words, 8)[:, byte].reshape(-1, lines).T


@instruction(r"v_mfma_\w+_f8f6f4")
def _mixed(statement: Statement, operands: Operands) -> Dwords:
    codes = number(statement, "cbsz"), number(statement, "blgp")
    if max(codes) >= len(MIXED):
        raise UndefinedError(f"{statement.mnemonic} has a reserved format")
    product = product_of(statement.mnemonic)._replace(a=MIXED[codes[0]], b=MIXED[codes[1]])
    core = Core(product, operands.target)
    a, b, c = (core.numbers(name, core.read(operands, i, name)) for i, name in enumerate("abc", 1))

    def scale(source: int) -> Ints:
        """The CDNA4 manual's "MFMA with Block Exponent Scaling"."""
        operand = statement.operands[4 + source]
        byte = 2 * bits(statement, "op_sel_hi")[source] + bits(statement, "op_sel")[source]
        words = operands.read(4 + source, FLOAT)
        if is_inline(operand):  # Only its exponent counts.
            words, byte = words >> np.uint32(23), 0
        elif term(operand).bank is not Bank.VECTOR:
            raise UndefinedError(f"a scale of {statement.mnemonic} is no VGPR or inline constant")
        return _scales(words, byte, product.m)

    if "_scale_" in statement.mnemonic:
        a, b = scaled(a, b, FLOATS[_SCALE].decode(scale(0)), FLOATS[_SCALE].decode(scale(1)))
    return core.multiply(a, b, c)
