"""The reference for an op that is one row: its formula, on each lane."""

from functools import cache

import numpy as np

from difftest.backends.nvptx.families.integers import SELECTOR, RowOp
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.semantics import Semantics, Tolerances, Values, computes
from difftest.model.operands import Immediate, Register
from difftest.numerics.integers import ones
from difftest.numerics.layout import Words

_COUNTS = (0, 1, 8, 31, 32, 33, 63, 64, 65, 256, 2**31, 2**32 - 1)
_SELECTORS = (0x3210, 0x7654, 0x5140, 0x0123, 0x8880, 0xFFF7, 0xBA98, 0x9C35, 0xABCD_6E02)
_MIXED = 0x81F2_63D4_C536_A778
"""Its bytes all differ, and have both signs."""


def _edges(register: Register) -> tuple[int, ...]:
    if register == SELECTOR:
        return _SELECTORS
    if register.name in "mn":
        return _COUNTS
    width = register.type.bits
    sign = 1 << width - 1
    words = 0, 1, -1, sign, sign - 1, 2, 1 << 23, _MIXED, ~_MIXED >> 8
    return tuple(dict.fromkeys(word & ones(width) for word in words))


def _drawn(rng: np.random.Generator, register: Register) -> Words:
    """Half of the lanes have an edge."""
    words = rng.bit_generator.random_raw(WARP_SIZE) & ones(register.type.bits)
    words = words % 72 if register.name in "mn" else words
    edges = np.resize(np.array(_edges(register), np.uint64), WARP_SIZE // 2)
    return rng.permutation(np.append(edges, words[len(edges) :]))


@computes
@cache
def _of_row(op: RowOp) -> Semantics:
    row, inputs = op.row, op.signature().inputs
    formula = np.frompyfunc(row.formula, len(row.sources), 1)

    def apply(values: Values, machine: PtxMachine) -> Values:
        sources = (x.value if isinstance(x, Immediate) else values[x.name] for x in row.sources)
        return {"d": (formula(*sources) & ones(row.result.bits)).astype(np.uint64)}

    def tolerances(values: Values, results: Values, machine: PtxMachine) -> Tolerances:
        if row.open_at is None:
            return {}
        return {"d": np.where(values["a"] == row.open_at, np.inf, 0)}

    edges = {x.name: _edges(x) for x in inputs}
    return Semantics(
        lambda rng, machine, special: {x.name: _drawn(rng, x) for x in inputs},
        apply,
        is_lanewise=True,
        free=frozenset(edges),
        # Each operand goes through its edges in another order, so that unlike ones meet.
        edges={x: own[3 * i :] + own[: 3 * i] for i, (x, own) in enumerate(edges.items())},
        tolerances=tolerances,
        constants=edges if len(inputs) > 1 else {},
    )
