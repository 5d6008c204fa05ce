"""PTX ISA, "Floating-Point Instructions", with those of half and of mixed precision."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.machine.errors import TrapError
from difftest.model.operands import Rounding
from difftest.numerics import ieee
from difftest.numerics.formats import Floats
from difftest.numerics.ieee import Float
from difftest.numerics.integers import ones
from difftest.numerics.layout import Words

_TYPE = r"(f64|(f32|b?f16)(x2)?|f32\.b?f16)"
_OPTIONS = r"((r[nzmp]|ftz|sat|relu|NaN|xorsign|abs)\.)*"
_APPROXIMATE = r"(approx|full)\.(ftz\.)?"

Compute = Callable[..., Words]
"""From the type, the modifiers and the bits of the sources."""


def _rounding(modifiers: tuple[str, ...]) -> Rounding:
    return next((x for x in Rounding if x in modifiers), Rounding.NEAREST)


def _rounded(method: Callable[..., Words]) -> Compute:
    return lambda type, modifiers, *sources: method(
        type, *map(type.decode, sources), _rounding(modifiers)
    )


def _extreme(is_max: bool, type: Float, modifiers: tuple[str, ...], *sources: Words) -> Words:
    propagating, ignoring = (
        (ieee.maximum, ieee.maximum_number) if is_max else (ieee.minimum, ieee.minimum_number)
    )
    numbers = [abs(x) if "abs" in modifiers else x for x in map(type.decode, sources)]
    result = type.encode(reduce(propagating if "NaN" in modifiers else ignoring, numbers))
    if "xorsign" in modifiers:
        found: Words = result | (sources[0] ^ sources[1]) & type.sign * ~type.is_nan(result).astype(
            np.uint64
        )
        return found
    return result


_EXACT: dict[str, tuple[range, Compute]] = {
    "add": (range(2, 3), _rounded(Float.add)),
    "sub": (range(2, 3), _rounded(lambda type, x, y, mode: type.add(x, -y, mode))),
    "mul": (range(2, 3), _rounded(Float.multiply)),
    "fma": (range(3, 4), _rounded(Float.fma)),
    "mad": (range(3, 4), _rounded(Float.fma)),
    "div": (range(2, 3), _rounded(Float.divide)),
    "rcp": (range(1, 2), _rounded(lambda type, x, mode: type.divide(np.ones_like(x), x, mode))),
    "sqrt": (range(1, 2), _rounded(Float.root)),
    "min": (range(2, 4), partial(_extreme, False)),
    "max": (range(2, 4), partial(_extreme, True)),
    # The ISA leaves the bits of a NaN open. It keeps its payload here, as in LLVM IR.
    "neg": (range(1, 2), lambda type, modifiers, a: a ^ type.sign),
    "abs": (range(1, 2), lambda type, modifiers, a: a & type.sign - 1),
    "copysign": (range(2, 3), lambda type, modifiers, a, b: a & type.sign | b & type.sign - 1),
}
"""Each with the numbers of sources that it may have."""
_APPROXIMATIONS: dict[str, Callable[..., Floats]] = {
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}


def _approximate(
    warp: Warp, statement: Statement, type: Float, modifiers: tuple[str, ...], *sources: Words
) -> Words:
    numbers = [*map(type.decode, sources)]
    if (
        statement.opcode == "div" and "approx" in modifiers
    ):  # It multiplies by a flushed reciprocal.
        numbers[1] = np.where(abs(numbers[1]) > 2.0**126, numbers[1] * np.inf, numbers[1])
    result = type.encode(_APPROXIMATIONS[statement.opcode](*numbers))
    return warp.launch.approximate(statement.mnemonic, type, result)


def _interpret(counts: range, compute: Compute | None, warp: Warp, statement: Statement) -> None:
    modifiers, (destination, *terms) = statement.modifiers, statement.operands or ("",)
    if len(terms) not in counts:
        raise TrapError(f"{statement.mnemonic} takes {counts[0] + 1} operands")
    type, *narrow = (
        ieee.BY_NAME[x] for m in modifiers if (x := m.removesuffix("x2")) in ieee.BY_NAME
    )
    sources = [*map(warp.read, terms)]
    for source in narrow:  # In mixed precision, all but the last source are narrow.
        sources[:-1] = (type.convert(x & ones(16), source) for x in sources[:-1])
    compute = compute or partial(_approximate, warp, statement)

    def element(shift: int) -> Words:
        flush = type.flush if "ftz" in modifiers else np.asarray
        result = flush(
            compute(type, modifiers, *(flush(x >> shift & ones(type.bits)) for x in sources))
        )
        if "sat" in modifiers or "relu" in modifiers:
            x = type.decode(result)
            high = np.minimum(x, 1) if "sat" in modifiers else x
            result = type.encode(np.where((x > 0) | (np.isnan(x) & ("relu" in modifiers)), high, 0))
        return result << shift

    shifts = range(0, type.bits * (1 + modifiers[-1].endswith("x2")), type.bits)
    warp.write(destination, reduce(np.bitwise_or, map(element, shifts)), shifts.stop)


for _opcode, _row in _EXACT.items():
    instruction(_opcode, _OPTIONS + _TYPE)(partial(_interpret, *_row))
for _opcode in _APPROXIMATIONS:
    _counts = range(2, 3) if _opcode == "div" else range(1, 2)
    instruction(_opcode, _APPROXIMATE + _TYPE)(partial(_interpret, _counts, None))

_CLASSES = {"notanumber": 0x3, "infinite": 0x204, "subnormal": 0x90, "normal": 0x168}
_CLASSES |= {"number": 0x3FC, "finite": 0x1F8}
"""As bits of `Float.classes`. A zero counts as normal."""


@instruction("testp", rf"({'|'.join(_CLASSES)})\.f(32|64)")
def testp(warp: Warp, statement: Statement) -> None:
    (test, type), (destination, source) = statement.modifiers, operands(statement, 2)
    warp.write(destination, ieee.BY_NAME[type].classes(warp.read(source)) & _CLASSES[test] != 0, 1)
