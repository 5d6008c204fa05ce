"""What the lanewise ops compute, and what the manuals leave open of that.

Most are the arithmetic of one instruction's row, applied to the arguments of the call in order.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.families.division import Scale
from difftest.backends.amdgpu.families.integer import AddAndBound, TruthTable
from difftest.backends.amdgpu.families.lanewise import Lanewise
from difftest.backends.amdgpu.interpreter import division, graphics
from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.table import ROWS, Kind, Unit
from difftest.backends.amdgpu.interpreter.wave import joined, parted, words_in
from difftest.backends.amdgpu.numerics.samples import edges_of, format_of, sample
from difftest.backends.amdgpu.targets import Isa
from difftest.machine.semantics import Semantics, Tolerances, Values, computes
from difftest.model.op import Op
from difftest.numerics import ieee, integers
from difftest.numerics.formats import Floats
from difftest.numerics.ieee import SINGLE
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Dwords, Words

Formula = Callable[..., Words]
"""`formula(isa, *sources)`, from bits to bits."""

_EITHER_ZERO = 5e-324
"""The tolerance that leaves open only the sign of a zero."""
_WIDE_COUNT = on(Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2, Isa.RDNA1, Isa.RDNA2)
"""Their manuals give v_alignbyte five bits of its count, and the later ones two."""


def _row(form: str, isa: Isa, *sources: Words, clamps: bool = False) -> Words:
    row = ROWS[f"v_{form}"]
    read = [integers.wrap(x, kind.bits) for x, kind in zip(sources, row.sources, strict=True)]
    return row.apply(Unit(row.kind, isa), read, clamps=clamps)


def _on_halves(formula: Formula, isa: Isa, *sources: Words) -> Words:
    low, high = (formula(isa, *(x >> at for x in sources)) for at in (0, 16))
    word: Words = low | high << 16
    return word


def _whole_product(sign: str, isa: Isa, a: Words, b: Words) -> Words:
    low, high = (_row(f"{name}_{sign}32_{sign}24", isa, a, b) for name in ("mul", "mul_hi"))
    product: Words = low | high << 32
    return product


def _clamped_root(type: ieee.Float, isa: Isa, a: Words) -> Words:
    root = _row(f"rsq_{type.name}", isa, a)
    return np.where(np.isinf(type.decode(root)), root - 1, root)


def _formula(op: Lanewise) -> Formula:
    form = op.form
    match form.split("_"):
        case ["rsq", "clamp", type]:
            return partial(_clamped_root, ieee.BY_NAME[type])
        case ["cmp", "class", type]:
            return lambda isa, a, b: np.sign(ieee.BY_NAME[type].classes(a) & b)
        case ["div", "fmas", type]:
            return lambda isa, a, b, c, scaled: division.fuse(
                Unit(Kind.named(type), isa), a, b, c, scaled != 0
            )
        case ["div", "fast", _]:
            return lambda isa, a, b: SINGLE.divide(SINGLE.decode(a), SINGLE.decode(b))
        case ["mul", "u64" | "i64" as type, _]:
            return partial(_whole_product, type[0])
    if isinstance(op, TruthTable):
        bits = op.function.result.bits
        return lambda isa, *x: integers.wrap(integers.truth_table(op.table, *x), bits)
    clamps = isinstance(op, AddAndBound) and op.clamp
    formula = partial(_row, form.removeprefix("pk_"), clamps=clamps)
    return partial(_on_halves, formula) if form.startswith("pk_") else formula


def _compute(op: Lanewise, machine: GfxMachine, sources: Sequence[Dwords]) -> Dwords:
    if "qsad" in op.form:
        return graphics.sliding_differences(op.form, *sources)
    if op.form.startswith("perm_pk16"):
        return graphics.look_up(*sources)
    bits = _formula(op)(machine.hardware.isa, *map(joined, sources))
    return parted(bits, words_in(op.function.result))


def _error(op: Lanewise, sources: Sequence[Words], result: Words) -> Floats:
    """An approximation is exact where it gives a zero, an infinity or a NaN."""
    type = format_of(op.function.result)
    assert type is not None
    value = type.decode(result)
    if op.form.startswith(("sin", "cos")):  # The manuals state none, so this is the least.
        is_ordinary = np.isfinite(value) & (type.decode(sources[0]) != 0)
        return np.where(is_ordinary, 2.0**-type.format.mantissa, 0)
    is_ordinary = np.isfinite(value) & (value != 0)
    return op.function.ulps * np.where(is_ordinary, type.format.ulp(value), 0)


def _is_tiny(type: ieee.Float, bits: Words) -> Flags:
    """Whether it is subnormal, or may have been before it was rounded."""
    size = bits & type.sign - 1
    flags: Flags = (size != 0) & (size <= type.fraction + 1)
    return flags


def _meets_denormals(op: Op, registers: Values) -> Flags:
    found = np.zeros(len(registers["d"]), bool)
    for x in (*op.signature().inputs, *op.signature().results):
        if type := format_of(x.type):
            for at in range(0, x.type.bits, type.bits):
                found |= _is_tiny(type, joined(registers[x.name]) >> at)
    return found


def _tolerances(op: Lanewise, values: Values, results: Values, machine: GfxMachine) -> Tolerances:
    inputs, result = op.signature().inputs, joined(results["d"])
    sources, type = [joined(values[x.name]) for x in inputs], format_of(inputs[0].type)
    error = _error(op, sources, result) if op.function.ulps else np.zeros(len(result))
    # As LangRef has it for other operations, a mode that flushes need not. A class has no mode.
    is_open = _meets_denormals(op, values | results) & (
        machine.may_flush and "class" not in op.form
    )
    match op.form.split("_"), type:
        case ["med3", _], ieee.Float() as type:
            # LangRef lets a signaling NaN pass for a quiet one, and the pseudo-code's `==` cannot
            # tell zeros apart.
            is_open |= np.any([*map(type.is_signaling, sources)], axis=0)
            zeros = (np.any([x == zero for x in sources], axis=0) for zero in (0, type.sign))
            error = _EITHER_ZERO * (np.logical_and(*zeros) & (type.decode(result) == 0))
        case ["fma", "legacy", _], ieee.Float() as type:
            # After a zero factor, RDNA3's manual gives the addend, and RDNA2's adds +0 to it.
            a, b, c = sources
            has_zero = (type.decode(a) == 0) | (type.decode(b) == 0)
            error = _EITHER_ZERO * (has_zero & (c == type.sign))
        case ["div", "fast", _], ieee.Float() as type:
            # LLVM promises nothing of denormals, and its error may reach beyond the normal range.
            size = abs(type.decode(result))
            is_open |= _meets_denormals(op, values | results) | (size + error > type.format.max)
        case ["rsq", "clamp", _], ieee.Float() as type:
            is_open |= type.is_nan(result)  # LLVM does not say how a NaN is clamped.
        case ["alignbyte", _], _ if machine.hardware in _WIDE_COUNT:
            is_open |= sources[2] % 32 > 3
    return {"d": np.where(is_open, np.inf, error)}


def _semantics(
    op: Op,
    apply: Callable[[Values, GfxMachine], Values],
    tolerances: Callable[[Values, Values, GfxMachine], Tolerances],
) -> Semantics:
    inputs = op.signature().inputs
    selectors = op.function.selectors if isinstance(op, Lanewise) else {}
    edges = {x.name: selectors.get(x.name) or edges_of(x.type) for x in inputs}

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        lanes = machine.hardware.wave
        return {
            x.name: sample(rng, x.type, lanes, edges[x.name] if special else selectors.get(x.name))
            for x in inputs
        }

    quiet = np.errstate(all="ignore")
    return Semantics(
        draw,
        quiet(apply),
        is_lanewise=True,
        free=frozenset(edges),
        edges={name: values for name, values in edges.items() if values},
        has_open_nans=True,
        tolerances=quiet(tolerances),
    )


@computes
def _lanewise(op: Lanewise) -> Semantics | None:
    if not op.function.where.members:
        return None  # No manual describes it.

    def apply(values: Values, machine: GfxMachine) -> Values:
        return {"d": _compute(op, machine, [values[x.name] for x in op.signature().inputs])}

    return _semantics(op, apply, partial(_tolerances, op))


@computes
def _scale(op: Scale) -> Semantics:
    type = ieee.BY_NAME[op.type]

    def apply(values: Values, machine: GfxMachine) -> Values:
        above, below = joined(values["a"]), joined(values["b"])
        bits, flags = division.scale(type, above if op.side == "numerator" else below, below, above)
        return {"d": parted(bits, type.bits // 32), "scaled": flags.astype(np.uint32)[:, None]}

    return _semantics(op, apply, lambda *_: {})
