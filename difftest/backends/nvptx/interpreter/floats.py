"""PTX ISA, "Floating-Point Instructions", with those of half and of mixed precision."""

from functools import reduce

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.backends.nvptx.numerics.floats import APPROXIMATED, EXACT, Operation
from difftest.machine.errors import TrapError
from difftest.model.operands import Rounding
from difftest.numerics import ieee
from difftest.numerics.integers import ones
from difftest.numerics.layout import Words

_TYPE = r"(f64|(f32|b?f16)(x2)?|f32\.b?f16)"
_OPTIONS = r"((r[nzmp]|ftz|sat|relu|oob|NaN|xorsign|abs)\.)*"
_APPROXIMATE = r"(approx|full)\.(ftz\.)?"
_FLAGS = ("approx", "full", "ftz", "sat", "relu", "NaN", "xorsign", "abs")
_SOURCES = {
    **dict.fromkeys(["add", "sub", "mul", "div", "copysign"], (2,)),
    **dict.fromkeys(["fma", "mad"], (3,)),
    **dict.fromkeys(["min", "max"], (2, 3)),
}
"""How many an instruction may have, if not one."""


def _interpret(warp: Warp, statement: Statement) -> None:
    modifiers, (destination, *terms) = statement.modifiers, statement.operands or ("",)
    if len(terms) not in (counts := _SOURCES.get(statement.opcode, (1,))):
        raise TrapError(f"{statement.mnemonic} takes {counts[0] + 1} operands")
    type, *narrow = (
        ieee.BY_NAME[x] for m in modifiers if (x := m.removesuffix("x2")) in ieee.BY_NAME
    )
    rounding = next((x for x in Rounding if x in modifiers), Rounding.NEAREST)
    flags = {flag.lower(): flag in modifiers for flag in _FLAGS}
    operation = Operation(statement.opcode, type, rounding, **flags)
    sources = [*map(warp.read, terms)]
    for source in narrow:  # In mixed precision, all but the last source are narrow.
        sources[:-1] = (type.convert(x & ones(16), source) for x in sources[:-1])

    def element(shift: int) -> Words:
        result = operation(*(x >> shift & ones(type.bits) for x in sources))
        if operation.approx or operation.full:
            error = warp.launch.approximate(statement.mnemonic, type, result) - result
            result = result + (error << 32 * operation.is_gross)
        return result << shift

    shifts = range(0, type.bits * (1 + modifiers[-1].endswith("x2")), type.bits)
    warp.write(destination, reduce(np.bitwise_or, map(element, shifts)), shifts.stop)


for _opcode in EXACT:
    instruction(_opcode, _OPTIONS + _TYPE)(_interpret)
for _opcode in APPROXIMATED:
    instruction(_opcode, _APPROXIMATE + _TYPE)(_interpret)

_CLASSES = {"notanumber": 0x3, "infinite": 0x204, "subnormal": 0x90, "normal": 0x168}
_CLASSES |= {"number": 0x3FC, "finite": 0x1F8}
"""As bits of `Float.classes`. A zero counts as normal."""


@instruction("testp", rf"({'|'.join(_CLASSES)})\.f(32|64)")
def testp(warp: Warp, statement: Statement) -> None:
    (test, type), (destination, source) = statement.modifiers, operands(statement, 2)
    warp.write(destination, ieee.BY_NAME[type].classes(warp.read(source)) & _CLASSES[test] != 0, 1)
