"""The matrix cores of RDNA3, RDNA4 and CDNA5. The manuals' "Wave Matrix Multiply Accumulate"."""

from collections.abc import Callable, Iterator

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.matrix import Element, product_of
from difftest.backends.amdgpu.families.matrix_semantics import (
    Core,
    Numbers,
    constant_scales,
    draw_scales,
    grid,
    scaled,
)
from difftest.backends.amdgpu.families.types import UINT, vec
from difftest.backends.amdgpu.families.wmma import Gfx11Wmma, RdnaMatrixOp
from difftest.backends.amdgpu.families.wmma_gfx1250 import WAVE, Addend, FixedFormats, Gfx1250Wmma
from difftest.backends.amdgpu.families.wmma_scale import MixedWmma, ScaledWmma, ScaleFormat
from difftest.backends.amdgpu.interpreter.handlers import (
    GfxMachine,
    Operands,
    bits,
    instruction,
    number,
    word,
)
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.numerics.fragments import RDNA3
from difftest.backends.amdgpu.numerics.packed import split
from difftest.backends.amdgpu.numerics.small_floats import FORMATS
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import View
from difftest.numerics.formats import Floats
from difftest.numerics.layout import Dwords, Ints

_ADDENDS: dict[Addend, Callable[[Numbers], Numbers]] = {
    Addend.PLAIN: np.positive,
    Addend.NEG: np.negative,
    Addend.ABS: np.abs,
    Addend.NEG_ABS: lambda c: -np.abs(c),
}
_SCALES = {ScaleFormat.E8M0: "ue8m0", ScaleFormat.E5M3: "e5m3", ScaleFormat.E4M3: "ue4m3"}
_ONE = 0x7F
"""In E8M0."""


@computes(RdnaMatrixOp)
@computes(FixedFormats)
def _wmma(op: RdnaMatrixOp | FixedFormats) -> Semantics:
    high = isinstance(op, Gfx11Wmma) and op.high
    addend = op.c if isinstance(op, Gfx1250Wmma) else Addend.PLAIN
    takes_halves = isinstance(op, Gfx11Wmma) and op.product.d.bits == 16
    others = np.uint32(_other_half(high) * takes_halves)

    def core_on(target: GfxTarget) -> Core:
        return Core(op.product, target, op.a_signed, op.b_signed, high)

    def apply(values: Values, machine: GfxMachine) -> Values:
        core = core_on(machine.hardware)
        if machine.hardware.isa in RDNA3 and any(
            (values[x][16:] != values[x][:-16]).any() for x in "ab"
        ):
            raise UndefinedError("each 16 lanes must hold the same A and B")
        a, b, c = (core.numbers(name, values[name]) for name in "abc")
        if op.product.is_sparse:
            a = core.expand(a, values["index"])
        d = core.multiply(a, b, _ADDENDS[addend](c), clamp=op.clamp)
        if op.product.is_sparse:
            return {"d": _over(values["c"], d)}
        return {"d": d | values["c"] & others if takes_halves else d}

    return Semantics(
        lambda rng, machine, special: core_on(machine.hardware).draw(rng, special),
        apply,
        is_warp_wide=True,
        free=frozenset("abc"),
        view_inputs=lambda values, machine: core_on(machine.hardware).view_inputs(values),
        view_results=lambda values, machine: core_on(machine.hardware).view_results(values),
        undefined=0 if isinstance(op, Gfx11Wmma) and op.is_tied else int(others),
    )


def _other_half(high: object) -> int:
    return 0xFFFF if high else 0xFFFF0000


def _over(old: Dwords, new: Dwords) -> Dwords:
    """Where D is narrower than the C that it replaces, the last registers stay as they were."""
    return np.hstack([new, old[:, new.shape[1] :]])


@computes
def _mixed_wmma(op: MixedWmma) -> Semantics:
    scaling, words = {}, 0
    if isinstance(op, ScaledWmma):
        scaling = {
            "a_scale": (_SCALES[op.a_scale], op.a_row, op.product.m),
            "b_scale": (_SCALES[op.b_scale], op.b_row, op.product.n),
        }
        words = op.product.k // op.block // 4

    def scales(values: Values) -> Iterator[tuple[str, str, Ints]]:
        for name, (type, row, lines) in scaling.items():
            yield name, type, _scales(values[name], row, lines)

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        values = Core(op.product, machine.hardware).draw(rng, special, is_scaled=bool(scaling))
        return values | {name: draw_scales(rng, x[0], WAVE, words) for name, x in scaling.items()}

    def apply(values: Values, machine: GfxMachine) -> Values:
        core = Core(op.product, machine.hardware)
        a, b, c = (core.numbers(name, values[name]) for name in "abc")
        if scaling:
            a, b = scaled(a, b, *(FORMATS[type].decode(x) for _, type, x in scales(values)))
        return {"d": core.multiply(a, b, _ADDENDS[op.c](c))}

    def view_inputs(values: Values, machine: GfxMachine) -> Iterator[View]:
        yield from Core(op.product, machine.hardware).view_inputs(values)
        yield from (grid(*view, "a column for each block along k") for view in scales(values))

    return Semantics(
        draw,
        apply,
        is_warp_wide=True,
        free=frozenset([*"abc", *scaling]),
        view_inputs=view_inputs,
        view_results=lambda values, machine: Core(op.product, machine.hardware).view_results(
            values
        ),
        constants={name: constant_scales(words) for name in scaling},
    )


def _scales(words: Dwords, row: int, lines: int) -> Ints:
    """As [row of A or column of B, block along k]. With 32 rows there is no choice of lanes."""
    first = row * lines % WAVE
    return split(words[first : first + lines], 8)


@instruction(r"v_(wmma|swmmac)_\w+")
def _instruction(statement: Statement, operands: Operands) -> Dwords:
    core = _core(statement, operands.target)
    a, b = (_factor(statement, operands, core, source) for source in range(2))
    clamp = "clamp" in statement.modifiers
    if core.product.is_sparse:
        old, count = core.read(operands, 0, "c"), core.layout.indices.elements.shape[1]
        index = operands.read(3, vec(max(1, count // 16), UINT))
        a = core.expand(a, index, number(statement, "index_key"))
        return _over(old, core.multiply(a, b, core.numbers("c", old), clamp=clamp))
    if "_scale" in statement.mnemonic:
        a, b = scaled(a, b, *(_scale(statement, operands, core, source) for source in range(2)))
    c = core.numbers("c", core.read(operands, 3, "c"))
    c = abs(c) if bits(statement, "neg_hi")[2] else c
    d = core.multiply(a, b, -c if bits(statement, "neg_lo")[2] else c, clamp=clamp)
    if operands.target.isa in RDNA3 and core.product.d.bits == 16:
        return d | core.read(operands, 0, "d") & np.uint32(_other_half(core.high))
    return d


def _core(statement: Statement, target: GfxTarget) -> Core:
    product = product_of(statement.mnemonic, is_sparse="swmmac" in statement.mnemonic)
    if statement.mnemonic.endswith("f8f6f4"):
        a, b = (Element(_choice(statement, f"matrix_{x}_fmt", "fp8")) for x in "ab")
        product = product._replace(a=a, b=b)
    low, high = bits(statement, "neg_lo"), bits(statement, "neg_hi")
    if product.a.has_sign_bit and any(high + low[2:]):
        raise UndefinedError(f"{statement.mnemonic} negates an integer, but NEG is for floats only")
    return Core(product, target, bool(low[0]), bool(low[1]), bool(bits(statement, "op_sel")[2]))


def _choice(statement: Statement, name: str, default: str) -> str:
    """The last part of a modifier such as `matrix_a_fmt:MATRIX_FMT_BF8`."""
    return (word(statement, name) or default).rpartition("_")[2].lower()


def _factor(statement: Statement, operands: Operands, core: Core, source: int) -> Numbers:
    """On floats, NEG and NEG_HI flip the signs in the low and the high halves of each word."""
    name = "ab"[source]
    words, element = core.read(operands, 1 + source, name), getattr(core.product, name)
    low, high = bits(statement, "neg_lo")[source], bits(statement, "neg_hi")[source]
    if not element.has_sign_bit and (low or high):
        if element.bits != 16 or operands.target.isa is Isa.CDNA5:
            raise UndefinedError(f"{statement.mnemonic} cannot negate a multiplicand")
        words = words ^ np.uint32(low << 15 | high << 31)
    return core.numbers(name, words)


def _scale(statement: Statement, operands: Operands, core: Core, source: int) -> Floats:
    """The CDNA5 manual's "Matrix Scale Values"."""
    name, operand = "ab"[source], statement.operands[4 + source]
    words = operands.read(4 + source, vec(2 if "scale16" in statement.mnemonic else 1, UINT))
    row = int(_choice(statement, f"matrix_{name}_scale", "row0")[-1])
    codes = _scales(words, row, (core.product.m, core.product.n)[source])
    if operand == "0":
        codes = np.full_like(codes, _ONE)
    elif term(operand).bank is not Bank.VECTOR:  # Only the low byte of a scalar counts.
        codes = np.full_like(codes, codes[0, 0])
    format = ScaleFormat(_choice(statement, f"matrix_{name}_scale_fmt", ScaleFormat.E8M0))
    return FORMATS[_SCALES[format]].decode(codes)
