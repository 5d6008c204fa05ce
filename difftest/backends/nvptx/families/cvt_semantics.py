"""cvt, wherever it does more than cut or extend an integer."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.cvt import Convert, Number, Round
from difftest.backends.nvptx.families.cvt_narrow import (
    HALF_PAIRS,
    RANDOM_BITS,
    SCALE,
    SCALED,
    Narrow,
    PackedConvert,
    Packing,
    Widen,
)
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.interpreter.modifiers import Modifiers
from difftest.backends.nvptx.interpreter.scalar import put_extended
from difftest.backends.nvptx.interpreter.warp import Warp, elements, instruction, operands
from difftest.backends.nvptx.numerics.boundaries import boundaries, draw_sources
from difftest.backends.nvptx.numerics.conversions import FIXED_POINT, Conversion
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid
from difftest.numerics.formats import FLOATS, Floats
from difftest.numerics.layout import Ints, Words
from difftest.numerics.scalars import ScalarType

_SCALES = (0x7F, 0x00, 0xFE, 0x80, 0xFF)
"""In ue8m0: one, the ends of the range, two and NaN."""


def _split(word: Words, length: int, stride: int) -> list[Words]:
    """The elements of a register, from the highest down."""
    mask = np.uint64(2**stride - 1)
    return [word >> np.uint64(stride * i) & mask for i in reversed(range(length))]


def _join(parts: Iterable[Words], stride: int) -> Words:
    return reduce(lambda word, part: word << np.uint64(stride) | part, parts)


def _random_width(to: Packing) -> int:
    """How many random bits an element takes: as many as it discards, or a quarter of all."""
    return FLOATS["f32"].mantissa - FLOATS[to.element].mantissa if to.length == 2 else 8


def _chances(to: Packing, rbits: Words) -> list[Floats]:
    shares = _split(rbits, to.length, 32 // to.length)
    if to is Packing.E2M1X4:  # The first two take the upper byte of each half.
        shares = [shares[i] for i in (0, 2, 1, 3)]
    return [share % 2 ** _random_width(to) / 2 ** _random_width(to) for share in shares]


def _convert_all(
    op: PackedConvert, sources: Sequence[Words], scale: Words | None, rbits: Words | None
) -> Words:
    convert = Conversion(
        op.to.element, op.of.element, op.round, relu=op.relu, satfinite=op.satfinite
    )
    scales = [None] * len(sources) if scale is None else _split(scale, 2, 8)
    chances = [None] * len(sources) if rbits is None else _chances(op.to, rbits)
    parts = zip(sources, scales, chances, strict=True)
    return _join((convert(x, scale=s, chance=c) for x, s, c in parts), op.to.stride)


# The reference.


def _grid(values: Values, name: str, element: str, length: int, stride: int) -> Grid:
    def assign(codes: Ints) -> None:
        values[name] = _join(codes.T.astype(np.uint64), stride)

    codes = np.stack(_split(values[name], length, stride), axis=1).view(np.int64)
    note = "a row for each lane" + ", in 64ths" * (element == FIXED_POINT)
    return Grid(name, "s8" if element == FIXED_POINT else element, codes, note, [name], assign)


def _viewer(
    names: Iterable[str], element: str, length: int, stride: int
) -> Callable[[Values, PtxMachine], list[Grid]]:
    return lambda values, machine: [_grid(values, x, element, length, stride) for x in names]


@computes
def _scalar(op: Convert) -> Semantics:
    convert = Conversion(op.to, op.of, op.round, op.ftz, op.sat)
    # Within one type, the result changes in kind where it would as an integer.
    like = Number.S32 if op.to is op.of and op.of.is_float else op.to
    return Semantics(
        lambda rng, machine, special: {"a": draw_sources(rng, like, op.of, special)},
        lambda values, machine: {"d": convert(values["a"])},
        is_lanewise=True,
        free=frozenset("a"),
        edges={"a": boundaries(like, op.of)},
        has_open_nans=op.to is op.of,
        view_inputs=_viewer("a" * op.of.is_float, op.of, 1, op.of.bits),
        view_results=_viewer("d", op.to, 1, op.to.bits),
    )


@computes
def _packed(op: PackedConvert) -> Semantics:
    to, of, inputs = op.to, op.of, op.signature().inputs
    names = [register.name for register in inputs if register not in (RANDOM_BITS, SCALE)]
    random_mask = (2 ** _random_width(to) - 1) * 0x1_0001 if to in HALF_PAIRS else 2**32 - 1

    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        def register() -> Words:
            parts = (draw_sources(rng, to.element, of.element, special) for _ in range(of.length))
            return _join(parts, of.stride)

        values = {name: register() for name in names}
        if op.scaled:
            factors = rng.choice(_SCALES if special else range(0x7C, 0x83), (2, WARP_SIZE))
            values[SCALE.name] = _join(factors.astype(np.uint64), 8)
        if RANDOM_BITS in inputs:
            bits = rng.bit_generator.random_raw(WARP_SIZE)
            values[RANDOM_BITS.name] = bits & np.uint64(random_mask)
        return values

    def apply(values: Values, machine: PtxMachine) -> Values:
        sources = [x for name in names for x in _split(values[name], of.length, of.stride)]
        extras = values.get(SCALE.name), values.get(RANDOM_BITS.name)
        return {"d": _convert_all(op, sources, *extras)}

    edges = _in_registers(boundaries(to.element, of.element), of.length, of.stride)
    # The ISA wants the bits that pad a 6-bit element, or the random bits of an f16, to be zero.
    padded = names if of.element in ("e2m3", "e3m2") else [RANDOM_BITS.name] * (to == "f16x2")
    return Semantics(
        draw,
        apply,
        is_lanewise=True,
        free=frozenset(register.name for register in inputs).difference(padded),
        edges={
            **dict.fromkeys(names, edges),
            SCALE.name: _in_registers(_SCALES, 2, 8),
            RANDOM_BITS.name: (0, random_mask),
        },
        view_inputs=_viewer(names, of.element, of.length, of.stride),
        view_results=_viewer("d", to.element, to.length, to.stride),
    )


def _in_registers(codes: Sequence[int], length: int, stride: int) -> list[int]:
    """As few registers as hold every code."""
    starts = range(0, len(codes), length)
    return [sum(codes[(at + i) % len(codes)] << stride * i for i in range(length)) for at in starts]


# The interpreter.

_NUMBER = "|".join(Number)
_ROUND = "|".join(Round)


@instruction("cvt", rf"(?=.*(f|sat))(({_ROUND}|ftz|sat)\.)*({_NUMBER})\.({_NUMBER})")
def scalar(warp: Warp, statement: Statement) -> None:
    modifiers = Modifiers(statement.mnemonic)
    to, of, round = modifiers.one(Number), modifiers.one(Number), modifiers.optional(Round)
    ftz, sat = modifiers.flag("ftz"), modifiers.flag("sat")
    if {to, of} == {Number.F16, Number.BF16}:  # ptxas needs no rounding here, and Triton has none.
        round = round or Round.NEAREST
    modifiers.finish(Convert(to=to, of=of, round=round, ftz=ftz, sat=sat))
    destination, source = operands(statement, 2)
    converted = Conversion(to, of, round, ftz, sat)(warp.read(source))
    put_extended(warp, destination, converted, ScalarType.parse(to))


@instruction("cvt", r".*(relu|satfinite|tf32|x[24]).*")
def packed(warp: Warp, statement: Statement) -> None:
    modifiers = Modifiers(statement.mnemonic)
    to, of = modifiers.one(Packing), modifiers.one(Packing)
    op = (Widen if of.stride <= 8 else Narrow)(
        to=to,
        of=of,
        round=modifiers.optional(Round),
        relu=modifiers.flag("relu"),
        satfinite=modifiers.flag("satfinite"),
        scaled=modifiers.flag(SCALED),
    )
    modifiers.finish(op)
    is_random, is_pair = op.round is Round.STOCHASTIC, (to.length, of.length) == (2, 1)
    destination, *terms = operands(statement, 2 + is_pair + is_random + op.scaled)
    scale = warp.read(terms.pop()) if op.scaled else None
    rbits = warp.read(terms.pop()) if is_random else None
    registers = elements(terms[0], 4) if to.length == 4 else terms
    words = (warp.read(register) for register in registers)
    sources = [element for word in words for element in _split(word, of.length, of.stride)]
    warp.write(destination, _convert_all(op, sources, scale, rbits), to.register.bits)
