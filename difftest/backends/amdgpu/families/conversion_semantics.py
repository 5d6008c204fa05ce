"""The reference for the conversions to and from small floats."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from difftest.backends.amdgpu.families.conversion import Conversion, Element
from difftest.backends.amdgpu.families.cvt_down import Narrow
from difftest.backends.amdgpu.families.cvt_up import Widen, WidenBlock
from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.numerics.conversions import (
    Converter,
    block_scale,
    float_scale,
    interleave,
)
from difftest.backends.amdgpu.numerics.packed import assign_elements, insert, join, split
from difftest.backends.amdgpu.numerics.small_floats import FORMATS, format_name
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid, View
from difftest.numerics.formats import FloatFormat, Floats, Format
from difftest.numerics.layout import Dwords, Ints

Rng = np.random.Generator


@computes
def _widen(op: Widen) -> Semantics:
    def draw(rng: Rng, machine: GfxMachine, special: bool) -> Values:
        values = _noise(op, rng, machine.hardware) | {"a": _small(op, rng, machine, special)}
        return values | ({"scale": _float_scales(rng, machine.hardware)} if op.scaled else {})

    def apply(values: Values, machine: GfxMachine) -> Values:
        first = op.src_sel * op.count
        codes = split(values["a"], op.src.bits)[:, first : first + op.count]
        factor = float_scale(values["scale"]) if op.scaled else 1.0
        result = _converter(op, machine.hardware).nearest(codes, factor)
        return {"d": _placed(op, result, values, op.dst_sel)}

    return _semantics(op, draw, apply)


@computes
def _widen_block(op: WidenBlock) -> Semantics:
    def draw(rng: Rng, machine: GfxMachine, special: bool) -> Values:
        scales = join(_exponents(rng, machine.hardware).repeat(4, axis=1), 8)
        return {"a": _small(op, rng, machine, special), "scale": scales}

    def apply(values: Values, machine: GfxMachine) -> Values:
        factor = block_scale(values["scale"], op.scale_sel, op.src.bits)
        return {
            "d": _converter(op, machine.hardware).nearest(split(values["a"], op.src.bits), factor)
        }

    return _semantics(op, draw, apply)


@computes
def _narrow(op: Narrow) -> Semantics:
    def noise(values: Values, converter: Converter) -> Ints | None:
        return converter.noise(values["seed"], op.count, is_scaled=op.scaled)

    def draw(rng: Rng, machine: GfxMachine, special: bool) -> Values:
        values, converter = _noise(op, rng, machine.hardware), _converter(op, machine.hardware)
        src, dst, _ = converter
        if op.scaled:
            values["scale"] = _float_scales(rng, machine.hardware)
        factor = float_scale(values["scale"]) if op.scaled else 1.0
        shape = machine.hardware.wave, op.count
        if not op.stochastic:
            codes = src.encode(_roundable(rng, dst, shape, special) * factor)
        elif (added := noise(values, converter)) is None:
            codes = src.encode(dst.decode(_codes(rng, dst, shape, special)) * factor)
        else:
            codes = _before_noise(rng, converter, added)
        parts = {"a": codes[:, ::2], "b": codes[:, 1::2]} if op.has_two_sources else {"a": codes}
        return values | {name: join(part, src.bits) for name, part in parts.items()}

    def apply(values: Values, machine: GfxMachine) -> Values:
        converter = Converter.of(op.src, op.dst, machine.hardware.isa, machine.clamps_overflow)
        codes = split(values["a"], op.src.bits)[:, : op.count]
        if op.has_two_sources:
            codes = interleave(codes, split(values["b"], op.src.bits))
        factor = 1 / float_scale(values["scale"]) if op.scaled else 1.0
        if op.stochastic:
            result = converter.stochastic(codes, noise(values, converter), factor)
        else:
            result = converter.nearest(codes, factor)
        return {"d": _placed(op, result, values, op.dst_sel)}

    return _semantics(op, draw, apply)


def _converter(op: Conversion, target: GfxTarget) -> Converter:
    return Converter.of(op.src, op.dst, target.isa)


def _placed(op: Conversion, result: Dwords, values: Values, place: int) -> Dwords:
    if "old" not in values:
        return result
    return insert(values["old"], result, op.count * op.dst.bits, place)


def _noise(op: Conversion, rng: Rng, target: GfxTarget) -> Values:
    """For the inputs whose every bit pattern is as good as another."""
    names = [x.name for x in op.signature().inputs if x.name in ("old", "seed")]
    return {name: rng.integers(1 << 32, size=(target.wave, 1), dtype=np.uint32) for name in names}


def _small(op: Conversion, rng: Rng, machine: GfxMachine, special: bool) -> Dwords:
    """The source of a widening, with what is not selected."""
    (source,) = (x for x in op.signature().inputs if x.name == "a")
    shape = machine.hardware.wave, source.type.bits // op.src.bits
    return join(_codes(rng, _converter(op, machine.hardware).src, shape, special), op.src.bits)


def _codes(rng: Rng, format: FloatFormat, shape: tuple[int, int], special: bool) -> Ints:
    """Of numbers that stay within f16 when they are scaled. Only with `special` is any zero."""
    values = format.decode(codes := rng.integers(1 << format.bits, size=shape))
    is_fit = (abs(values) <= 2**11) & (abs(values) >= 2**-11)
    codes = np.where(is_fit, codes, format.encode(np.array(1.5)))
    if special:
        ends = format.encode(np.array([0, max(format.min, 2**-11), min(format.max, 2**11)]))
        codes = np.where(rng.integers(2, size=shape), rng.choice(ends, shape), codes)
    return codes


def _roundable(rng: Rng, format: FloatFormat, shape: tuple[int, int], special: bool) -> Floats:
    """Numbers of the format, moved towards zero by quarters of a step. So some are ties."""
    values = format.decode(_codes(rng, format, shape, special))
    step = np.ldexp(np.sign(values), format.exponents(values) - format.mantissa)
    values -= step * rng.integers(4, size=shape) / 4
    if special and format.bits < 8:  # These saturate.
        values *= rng.choice([1, 4], shape)
    return values


def _before_noise(rng: Rng, converter: Converter, noise: Ints) -> Ints:
    """The manuals' text truncates the sum. Their pseudo-code rounds it, and drops its carry.

    They agree on sums that lie just above a number that is not a power of two.
    """
    src, dst, _ = converter
    steps = rng.integers(1, 1 << dst.mantissa, noise.shape) / (1 << dst.mantissa)
    signs = rng.choice([1, -1] if dst.is_signed else [1], noise.shape)
    values = np.ldexp(signs * (1 + steps), rng.integers(-4, 5, noise.shape))
    excess = rng.integers(1 << src.mantissa - dst.mantissa - 1, size=noise.shape)
    return src.encode(values) + excess - noise


_BLOCK_SCALES = (0, 0x7E7E_7E7E)
"""An inline constant and a literal. Only where all bytes agree does the manual give a result."""


def _exponents(rng: Rng, target: GfxTarget) -> Ints:
    return 127 + rng.integers(-2, 3, (target.wave, 1))


def _float_scales(rng: Rng, target: GfxTarget) -> Dwords:
    return join(_exponents(rng, target) << 23, 32)


class _Elements(Grid):
    """Of a type that PTX may have no name for."""

    @property
    def format(self) -> Format:
        return FORMATS[self.type]


def _semantics(
    op: Conversion,
    draw: Callable[[Rng, GfxMachine, bool], Values],
    apply: Callable[[Values, GfxMachine], Values],
) -> Semantics:
    signature = op.signature()
    sizes = {x.name: x.type.bits for x in signature.slots}

    def view(values: Values, target: GfxTarget, types: Mapping[str, Element]) -> Iterator[View]:
        for name, element in types.items():
            if name in sizes:
                codes = split(values[name], element.bits)[:, : sizes[name] // element.bits]
                type = format_name(element, target.isa)
                assign = partial(assign_elements, values, name, element.bits)
                yield _Elements(name, type, codes, "a row for each lane", [name], assign)

    inputs = {"a": op.src, "b": op.src, "old": op.dst}
    if not op.is_wave_wide:
        inputs["scale"] = Element.F32
    return Semantics(
        draw,
        apply,
        is_warp_wide=op.is_wave_wide,
        free=frozenset(x.name for x in signature.inputs),
        view_inputs=lambda values, machine: view(values, machine.hardware, inputs),
        view_results=lambda values, machine: view(values, machine.hardware, {"d": op.dst}),
        constants={"scale": _BLOCK_SCALES} if op.is_wave_wide else {},
    )
