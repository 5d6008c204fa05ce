"""Dense mma on integers and single bits."""

import re
from functools import partial

import numpy as np

from difftest.executor.layout import Ints, from_registers, signed, to_registers
from difftest.executor.reference import Reference, Scenario, reference
from difftest.executor.warp import TrapError, UnsupportedError, Warp, instruction, operands
from difftest.model.assembly import Statement, Term
from difftest.model.nvptx.matrix import B1, S32, BitOp, Type
from difftest.model.nvptx.mma import Mma
from difftest.model.target import WARP_SIZE

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1
ACCUMULATOR_RUN = 2


@reference.register
def _integer_mma(op: Mma) -> Reference | None:
    return partial(_draw, op) if op.d is S32 else None


def _draw(op: Mma, rng: np.random.Generator) -> Scenario:
    def matrix(name: str, type: Type) -> Ints:
        low = -(2 ** (type.bits - 1)) if type.startswith("s") else 0
        return rng.integers(low, low + 2**type.bits, op.shape.of(name))

    a, b, c = matrix("a", op.a), matrix("b", op.b), matrix("c", S32)
    # Half of C lies at the ends of its range, where .satfinite makes a difference.
    c = np.choose(rng.integers(0, 4, c.shape), [c, c >> 16, INT32_MIN + c % 4, INT32_MAX - c % 4])
    # On single bits, AND is multiplication, and XOR is a(1 - b) + (1 - a)b.
    d = c + (a @ (1 - b) + (1 - a) @ b if op.bitop is BitOp.XOR else a @ b)
    if op.satfinite:
        d = d.clip(INT32_MIN, INT32_MAX)
    inputs = [
        to_registers(a, op.a.bits, 32 // op.a.bits),
        to_registers(b.T, op.b.bits, 32 // op.b.bits),
        to_registers(c, 32, ACCUMULATOR_RUN),
    ]
    return Scenario(np.concatenate(inputs), to_registers(d, 32, ACCUMULATOR_RUN))


@instruction("mma")
def mma(warp: Warp, statement: Statement) -> None:
    modifiers = statement.modifiers
    types = [Type(modifier) for modifier in modifiers if modifier in list(Type)]
    if S32 not in types or any(modifier.startswith("sp") for modifier in modifiers):
        raise UnsupportedError("sparse and floating-point mma")
    shape = re.search(r"\.m(8|16)n(8)k(\d+)\.", statement.mnemonic)
    layouts = [modifier for modifier in modifiers if modifier in ("row", "col")]
    if not shape or layouts != ["row", "col"] or types[::3] != [S32, S32]:
        raise TrapError(f"there is no {statement.mnemonic}")
    m, n, k = map(int, shape.groups())

    def matrix(term: Term, rows: int, columns: int, type: Type, run: int | None = None) -> Ints:
        count, rest = divmod(rows * columns * type.bits, 32 * WARP_SIZE)
        if rest or 32 % type.bits:
            raise TrapError(f"there is no {statement.mnemonic}")
        registers = warp.read_vector(term, count)
        elements = from_registers(registers, rows, columns, type.bits, run or 32 // type.bits)
        return signed(elements, type.bits) if type.startswith("s") else elements

    d, a, b, c = operands(statement, 4)
    rows, columns = matrix(a, m, k, types[1])[:, None], matrix(b, n, k, types[2])[None, :]
    if (types[1] is B1) != ("popc" in modifiers and ("xor" in modifiers or "and" in modifiers)):
        raise TrapError(f"there is no {statement.mnemonic}")
    terms = rows ^ columns if "xor" in modifiers else rows * columns
    total = terms.sum(axis=-1) + matrix(c, m, n, S32, ACCUMULATOR_RUN)
    if "satfinite" in modifiers:
        total = total.clip(INT32_MIN, INT32_MAX)
    warp.write_vector(d, to_registers(total, 32, ACCUMULATOR_RUN))
