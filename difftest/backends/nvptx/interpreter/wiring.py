"""The two ways to a matrix in registers: the reference's by name, the interpreter's by operand."""

import numpy as np

from difftest.backends.nvptx.assembly import Term
from difftest.backends.nvptx.interpreter.warp import Warp
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Values
from difftest.machine.views import Grid
from difftest.model.op import Op
from difftest.numerics.layout import Fragment, Ints, Words


def from_values(values: Values, name: str, fragment: Fragment) -> Ints:
    return fragment.collect(np.stack([values[f"{name}{i}"] for i in range(fragment.count)]))


def to_values(name: str, fragment: Fragment, matrix: Ints) -> Values:
    return {f"{name}{i}": register for i, register in enumerate(fragment.spread(matrix))}


def view_values(values: Values, name: str, fragment: Fragment, type: str, note: str = "") -> Grid:
    def assign(matrix: Ints) -> None:
        values.update(to_values(name, fragment, matrix))

    registers = [f"{name}{i}" for i in range(fragment.count)]
    return Grid(name, type, from_values(values, name, fragment), note, registers, assign)


def read_matrix(warp: Warp, term: Term, fragment: Fragment) -> Ints:
    return fragment.collect(warp.read_vector(term, fragment.count))


def write_matrix(warp: Warp, term: Term, fragment: Fragment, matrix: Ints) -> None:
    warp.write_vector(term, fragment.spread(matrix), fragment.width)


def inputs_except(op: Op, *prefixes: str) -> frozenset[str]:
    """The names of its inputs, less those that start with one of `prefixes`."""
    return frozenset(r.name for r in op.signature().inputs if not r.name.startswith(prefixes))


def agreed(register: Words, what: str) -> int:
    """The value of an operand on which all lanes must agree."""
    if (register != register[0]).any():
        raise UndefinedError(f"the lanes disagree on {what}")
    return int(register[0])
