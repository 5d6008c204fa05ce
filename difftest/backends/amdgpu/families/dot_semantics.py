"""Dot products within a lane. The manuals' "VOP3P Instructions" and "Packed Math"."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.families.dot import Dot
from difftest.backends.amdgpu.families.types import BFLOAT, FLOAT, HALF, SHORT, UINT, vec
from difftest.backends.amdgpu.interpreter.handlers import (
    GfxMachine,
    Operands,
    UnspecifiedError,
    bits,
    instruction,
)
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.numerics.packed import (
    assign_elements,
    is_inline,
    is_modified,
    join,
    read_half,
    split,
    write_half,
)
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.machine.errors import OpenResultError, UndefinedError
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid, View
from difftest.numerics.formats import FLOATS, FloatFormat, Floats, Format, IntegerFormat
from difftest.numerics.layout import Dwords, Ints

_RDNA3_ON = on(Isa.RDNA3, Isa.RDNA35, Isa.RDNA4, Isa.CDNA5)
_RDNA4_ON = on(Isa.RDNA4, Isa.CDNA5)
_WITHOUT_OPSEL = on(Isa.CDNA3, Isa.CDNA4)
_TYPES = {"f16": HALF, "bf16": BFLOAT, "s16": SHORT, "u16": SHORT, "f32": FLOAT}


class Product(NamedTuple):
    """The arithmetic of one instruction. Its types are named as in `Grid`."""

    a: str
    b: str
    total: str

    @classmethod
    def of(cls, name: str, a_signed: object = False, b_signed: object = False) -> Product:
        """From a name such as `dot4_i32_iu8`."""
        total, *factors = name.partition("dot")[2].split("_")[1:]
        return cls(_type(factors[0], a_signed), _type(factors[-1], b_signed), _type(total))

    @property
    def is_float(self) -> bool:
        return self.total in FLOATS

    @property
    def width(self) -> int:
        """That of a multiplicand's elements."""
        return _format(self.a).bits

    def heeds_clamp(self, target: GfxTarget) -> bool:
        """The manuals' "Output Clamping" lists the instructions that ignore it."""
        if self.is_float:
            return target not in _RDNA3_ON
        return self.width != 8 or target not in _RDNA4_ON

    def __call__(self, a: Dwords, b: Dwords, c: Dwords, clamp: bool) -> Dwords:
        total = _format(self.total)
        with np.errstate(invalid="ignore"):
            products = _elements(a, self.a) * _elements(b, self.b)
        terms = np.hstack([products, _elements(c, self.total)[:, :1]])
        if isinstance(total, IntegerFormat):
            return join(total.encode(terms.sum(1, keepdims=True), saturate=clamp), total.bits)
        exact = _exact_sum(terms.astype(np.float64), total)
        return join(total.encode(exact.clip(0, 1) + 0.0 if clamp else exact)[:, None], total.bits)


def _type(name: str, is_signed: object = False) -> str:
    name = name.replace("iu", "i" if is_signed else "u").replace("i", "s")
    return {"fp8": "e4m3", "bf8": "e5m2"}.get(name, name)


def _format(type: str) -> Format:
    return FLOATS.get(type) or IntegerFormat(int(type[1:]), type[0] == "s")


def _elements(words: Dwords, type: str) -> Ints | Floats:
    format = _format(type)
    values = format.decode(split(words, format.bits))
    if isinstance(format, FloatFormat) and format.bits > 8:
        _refuse_subnormals(values.astype(np.float64), format)
    return values


def _refuse_subnormals(values: Floats, format: FloatFormat) -> None:
    if ((values != 0) & (abs(values) < 2.0**format.min_exponent)).any():
        raise OpenResultError("a dot product may flush subnormal numbers")


def _exact_sum(terms: Floats, format: FloatFormat) -> Floats:
    """Of each lane's terms, if no order of adding them rounds."""
    finite = np.where(np.isfinite(terms), terms, 0)
    bound = abs(finite).sum(1, keepdims=True)
    ulp = np.ldexp(1.0, format.exponents(bound) - format.mantissa)
    with np.errstate(invalid="ignore"):
        total: Floats = reduce(np.add, terms.T)  # Unlike `sum`, this keeps the sign of zero.
    if (finite % ulp).any() or (bound > format.max).any() or np.isnan(total).any():
        raise OpenResultError("the rounding and the NaNs of a dot product are not specified")
    _refuse_subnormals(np.append(terms, total), format)
    return total


@computes
def _dot(op: Dot) -> Semantics:
    product = Product.of(op.form, op.a_signed, op.b_signed)
    types = dict(zip("abcd", (*product, product.total), strict=True))
    counts = dict.fromkeys("ab", 32 // product.width) | dict.fromkeys("cd", 1)

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        pick = _floats if product.is_float else _integers
        return {x: pick(rng, types[x], (machine.hardware.wave, counts[x]), special) for x in "abc"}

    def apply(values: Values, machine: GfxMachine) -> Values:
        clamp = op.clamp and product.heeds_clamp(machine.hardware)
        return {"d": product(values["a"], values["b"], values["c"], clamp)}

    def view(values: Values, names: str) -> Iterator[View]:
        for name in names:
            codes = split(values[name], _format(types[name]).bits)[:, : counts[name]]
            assign = partial(assign_elements, values, name, _format(types[name]).bits)
            yield Grid(name, types[name], codes, "a row for each lane", [name], assign)

    return Semantics(
        draw,
        apply,
        free=frozenset("abc"),
        view_inputs=lambda values, machine: view(values, "abc"),
        view_results=lambda values, machine: view(values, "d"),
    )


def _floats(rng: np.random.Generator, type: str, shape: tuple[int, int], special: bool) -> Dwords:
    """Eighths, whose sums are exact even in bf16 and fall on either side of a clamp's bounds."""
    values = rng.integers(1, 8, shape) / 8
    if special:
        is_addend = shape[1] == 1
        values = np.where(rng.integers(4, size=shape), values, np.inf if is_addend else 0)
    return join(FLOATS[type].encode(values * rng.choice([-1, 1], shape)), FLOATS[type].bits)


def _integers(rng: np.random.Generator, type: str, shape: tuple[int, int], special: bool) -> Dwords:
    width = _format(type).bits
    codes = rng.integers(1 << width, size=shape)
    if special:
        half = 1 << width - 1
        ends = rng.choice([0, half - 1, half, 2 * half - 1], shape)
        codes = np.where(rng.integers(2, size=shape), ends, codes)
    return join(codes, width)


@instruction(r"v_dot[248]_[iuf]32_\w+")
def _packed(statement: Statement, operands: Operands) -> Dwords:
    """The encoding VOP3P, whose modifiers treat the halves of a source apart."""
    low, high = bits(statement, "neg_lo"), bits(statement, "neg_hi")
    has_signs = "_iu" in statement.mnemonic
    product = Product.of(statement.mnemonic, *low[:2])
    if has_signs:
        low[:2] = 0, 0
    _check_modifiers(statement, product, operands.target, low, high)
    a, b = (
        _halves(statement, operands, product, i) ^ np.uint32(low[i] << 15 | high[i] << 31)
        for i in range(2)
    )
    c = _addend(statement, operands, product, is_negated=low[2], is_absolute=high[2])
    return product(a, b, c, _clamps(statement, product, operands.target))


def _addend(
    statement: Statement, operands: Operands, product: Product, *, is_negated: int, is_absolute: int
) -> Dwords:
    """It has no halves. In the forms on fp8, NEG_HI takes its absolute value instead."""
    c = operands.read(3, _TYPES.get(product.total, UINT))
    if product.a == "bf16" and operands.target.isa is Isa.CDNA4:
        return c  # The manual's note on the instruction exempts it from NEG and ABS.
    if is_absolute and product.width != 8:
        raise UnspecifiedError(f"NEG_HI on the addend of {statement.mnemonic}")
    return c & ~np.uint32(is_absolute << 31) ^ np.uint32(is_negated << 31)


def _check_modifiers(
    statement: Statement, product: Product, target: GfxTarget, low: list[int], high: list[int]
) -> None:
    name = statement.mnemonic
    if not product.is_float and any(low + high):
        raise UndefinedError(f"{name} negates an integer, but NEG is for floats only")
    is_fp8 = product.is_float and product.width == 8
    if is_fp8 and any(low[:2] + high[:2]):
        raise UndefinedError(f"{name} can negate only its addend")
    first, second = bits(statement, "op_sel"), bits(statement, "op_sel_hi", 1)
    if first[2]:
        raise UndefinedError(f"{name} selects a half of its addend, which has 32 bits")
    if (any(first) or not all(second[:2])) and (is_fp8 or target in _WITHOUT_OPSEL):
        raise UndefinedError(f"{name} must not use OPSEL on {target.isa}")


def _halves(statement: Statement, operands: Operands, product: Product, source: int) -> Dwords:
    """A multiplicand, after OPSEL."""
    words = _factor(statement, operands, product, source)
    if product.width < 16 and is_inline(statement.operands[1 + source]):
        return words
    picks = [bits(statement, "op_sel")[source], bits(statement, "op_sel_hi", 1)[source]]
    return join(split(words, 16)[:, picks], 16)


def _factor(statement: Statement, operands: Operands, product: Product, source: int) -> Dwords:
    """From RDNA3 on, an inline float fills both halves: "Inline Constants with Packed Math"."""
    if product.width < 16:
        return operands.read(1 + source, UINT)
    element, isa = _TYPES[product.a], operands.target.isa
    is_selected = statement.mnemonic == "v_dot2_f32_f16" and isa is not Isa.RDNA4
    is_repeated = operands.target in _RDNA3_ON and not is_selected
    if is_repeated and is_inline(statement.operands[1 + source]):
        return operands.read(1 + source, element) * np.uint32(0x10001)
    return operands.read(1 + source, vec(2, element))


def _clamps(statement: Statement, product: Product, target: GfxTarget) -> bool:
    return "clamp" in statement.modifiers and product.heeds_clamp(target)


@instruction(r"v_(dual_)?dot[248](c|acc)_\w+")
def _in_place(statement: Statement, operands: Operands) -> Dwords:
    product = Product.of(statement.mnemonic)
    if any(map(is_modified, statement.operands)):  # Each half has a bit of its own for NEG.
        raise UnspecifiedError(f"a modified source of {statement.mnemonic}")
    a, b = (_factor(statement, operands, product, source) for source in range(2))
    return product(a, b, operands.read(0, UINT), _clamps(statement, product, operands.target))


@instruction(r"v_dot2_(f16_f16|bf16_bf16)")
def _narrow(statement: Statement, operands: Operands) -> Dwords:
    product = Product.of(statement.mnemonic)
    if operands.target.isa is Isa.RDNA4 and any(term(x).is_absolute for x in statement.operands):
        # "Input Operand Modifiers" denies ABS to DOT2, but may mean only the encoding VOP3P.
        raise UnspecifiedError(f"ABS in {statement.mnemonic} on RDNA4")
    a, b = (_factor(statement, operands, product, source) for source in range(2))
    c = read_half(statement, operands, 3, _TYPES[product.total])
    return write_half(statement, operands, product(a, b, c, clamp=False))
