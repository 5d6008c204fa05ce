"""CDNA's matrix cores. The manuals' "Matrix Arithmetic Instructions"."""

from collections.abc import Iterator

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.matrix import MIXED, Element, product_of
from difftest.backends.amdgpu.families.matrix_semantics import (
    Core,
    constant_scales,
    draw_scales,
    grid,
    scaled,
)
from difftest.backends.amdgpu.families.mfma import DENSE, WAVE, Mfma, Smfmac, dense_mnemonic
from difftest.backends.amdgpu.families.mfma_scale import MixedMfma, ScaledMfma
from difftest.backends.amdgpu.families.types import FLOAT, UINT
from difftest.backends.amdgpu.interpreter.handlers import (
    GfxMachine,
    Operands,
    bits,
    instruction,
    number,
)
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.numerics.packed import is_inline, split
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import Isa
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import View
from difftest.numerics.formats import FLOATS
from difftest.numerics.layout import Dwords, Ints

_SCALE = "ue8m0"
_QUARTERS = ("0123", "0101", "2323", "1230", "0000", "1111", "2222", "3333")
"""For each value of BLGP, the quarter of the wave from which each quarter gets its B."""
_PRODUCTS = {
    dense_mnemonic(form, isa): opcode.product
    for form, opcode in DENSE.items()
    for isa in opcode.generations
}


@computes
def _mfma(op: Mfma) -> Semantics:
    def apply(values: Values, machine: GfxMachine) -> Values:
        core = Core(op.product, machine.hardware)
        a, b, c = (core.numbers(name, values[name]) for name in "abc")
        if op.negates(machine.hardware):
            a, b, c = (-x if op.blgp >> i & 1 else x for i, x in enumerate((a, b, c)))
        else:
            quarters = np.split(values["b"], 4)
            b = core.numbers("b", np.vstack([quarters[int(i)] for i in _QUARTERS[op.blgp]]))
        sharers = 2**op.cbsz
        return {"d": core.multiply(a[op.abid :: sharers].repeat(sharers, 0), b, c)}

    return Semantics(
        lambda rng, machine, special: Core(op.product, machine.hardware).draw(rng, special),
        apply,
        is_warp_wide=True,
        free=frozenset("abc"),
        view_inputs=lambda values, machine: Core(op.product, machine.hardware).view_inputs(values),
        view_results=lambda values, machine: Core(op.product, machine.hardware).view_results(
            values
        ),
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


@computes
def _smfmac(op: Smfmac) -> Semantics:
    chosen = 0 if op.cbsz % 4 else op.abid

    def apply(values: Values, machine: GfxMachine) -> Values:
        core = Core(op.product, machine.hardware)
        places = core.indices(values["index"], chosen)
        if (places[..., 0::2] >= places[..., 1::2]).any():
            raise UndefinedError("the two indices of a group must rise")
        a, b, c = (core.numbers(name, values[name]) for name in "abc")
        return {"d": core.multiply(core.expand(a, values["index"], chosen), b, c)}

    return Semantics(
        lambda rng, machine, special: Core(op.product, machine.hardware).draw(rng, special),
        apply,
        is_warp_wide=True,
        free=frozenset("abc"),
        view_inputs=lambda values, machine: Core(op.product, machine.hardware).view_inputs(
            values, chosen
        ),
        view_results=lambda values, machine: Core(op.product, machine.hardware).view_results(
            values
        ),
    )


@instruction(r"v_smfmac_\w+")
def _sparse(statement: Statement, operands: Operands) -> Dwords:
    core = Core(product_of(statement.mnemonic, is_sparse=True), operands.target)
    c, a, b = (core.numbers(name, core.read(operands, i, name)) for i, name in enumerate("cab"))
    chosen = number(statement, "abid") if number(statement, "cbsz") & 3 == 0 else 0
    a = core.expand(a, operands.read(3, UINT), chosen)
    return core.multiply(a, b, c, clamp="clamp" in statement.modifiers)


@computes
def _mixed_mfma(op: MixedMfma) -> Semantics:
    """Two scales of zero are how the intrinsic spells `UnscaledMfma`."""
    places = {"a_scale": op.a_byte, "b_scale": op.b_byte} if isinstance(op, ScaledMfma) else {}

    def scales(values: Values) -> dict[str, Ints]:
        return {name: _scales(values[name], byte, op.product.m) for name, byte in places.items()}

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        values = Core(op.product, machine.hardware).draw(rng, special, is_scaled=bool(places))
        return values | {name: draw_scales(rng, _SCALE, WAVE, 1) for name in places}

    def apply(values: Values, machine: GfxMachine) -> Values:
        core = Core(op.product, machine.hardware)
        a, b, c = (core.numbers(name, values[name]) for name in "abc")
        if any(values[name].any() for name in places):
            a, b = scaled(a, b, *map(FLOATS[_SCALE].decode, scales(values).values()))
        return {"d": core.multiply(a, b, c)}

    def view_inputs(values: Values, machine: GfxMachine) -> Iterator[View]:
        yield from Core(op.product, machine.hardware).view_inputs(values)
        for name, codes in scales(values).items():
            yield grid(name, _SCALE, codes, "a column for each 32 along k")

    return Semantics(
        draw,
        apply,
        is_warp_wide=True,
        free=frozenset([*"abc", *places]),
        is_ambiguous=lambda values: bool(places) and not any(values[x].any() for x in places),
        view_inputs=view_inputs,
        view_results=lambda values, machine: Core(op.product, machine.hardware).view_results(
            values
        ),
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
