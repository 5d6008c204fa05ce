"""Instructions that each thread issues for itself, such as the asynchronous copies.

The active lanes perform one in lane order. Neighbours with the same operands are taken together,
so that a copy which all of them repeat is worked out once.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import TypeVar

import numpy as np

from difftest.backends.nvptx.assembly import Bracketed, Location, Statement, Term
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, uniform
from difftest.backends.nvptx.interpreter.warp import Warp, elements
from difftest.backends.nvptx.targets import Arch
from difftest.machine.errors import TrapError
from difftest.machine.memory import Memory
from difftest.machine.semantics import Semantics, Values
from difftest.model.op import Op
from difftest.numerics.layout import Words

K = TypeVar("K")
Inputs = dict[str, int]
"""One thread's registers, by their names in the op's signature."""


def _runs(registers: Mapping[K, Words]) -> Iterator[tuple[dict[K, int], int]]:
    rows = zip(*(register.tolist() for register in registers.values()), strict=True)
    for row, repeats in groupby(rows):
        yield dict(zip(registers, row, strict=True)), len(list(repeats))


def per_thread(
    op: Op,
    draw: Callable[[np.random.Generator, PtxMachine, bool], Mapping[str, int | Words]],
    perform: Callable[[Inputs, int, Memory, Arch], None],
    free: Iterable[str] = (),
    issuers: int | None = None,
) -> Semantics:
    """The semantics of an op without results, from `perform(inputs, times, memory, arch)`.

    `draw` may give one value for all lanes, and leave out the `free` inputs.
    """
    masks = {r.name: np.uint64(2**r.type.bits - 1) for r in op.signature().inputs}
    free = frozenset(free) & masks.keys()

    def draw_all(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        values: dict[str, int | Words] = {name: rng.bit_generator.random_raw() for name in masks}
        values |= draw(rng, machine, special)
        return {
            name: (uniform(value) if isinstance(value, int) else value) & masks[name]
            for name, value in values.items()
            if name in masks
        }

    def apply(values: Values, machine: PtxMachine) -> Values:
        active = slice(None) if machine.running is None else machine.running
        for inputs, times in _runs({x: values[x][active] & mask for x, mask in masks.items()}):
            perform(inputs, times, machine.memory, machine.hardware)
        return {}

    return Semantics(draw_all, apply, is_per_thread=True, issuers=issuers, free=frozenset(free))


class Operands:
    """One thread's operands, to be taken from left to right."""

    def __init__(self, mnemonic: str, terms: Iterable[Term], values: Mapping[Term, int]) -> None:
        self._mnemonic = mnemonic
        self._terms = deque(terms)
        self._values = values

    def __len__(self) -> int:
        return len(self._terms)

    def scalar(self, bits: int) -> int:
        term = self._take("a scalar", str, int)
        return self._values[term] % (1 << bits)

    def vector(self, length: int, bits: int) -> tuple[int, ...]:
        terms = elements(self._take("a vector", tuple), length)
        return tuple(self._values[term] % (1 << bits) for term in terms)

    def address(self) -> int:
        return self._values[self._take("an address", Location)]

    def brackets(self) -> "Operands":
        term = self._take("a place in a tensor", Bracketed)
        assert isinstance(term, Bracketed)
        return Operands(self._mnemonic, term.parts, self._values)

    def finish(self) -> None:
        if self._terms:
            raise TrapError(f"{self._mnemonic} has too many operands")

    def _take(self, noun: str, *types: type) -> Term:
        if not self._terms or not isinstance(self._terms[0], types):
            raise TrapError(f"{self._mnemonic} lacks {noun}")
        return self._terms.popleft()


def threads(warp: Warp, statement: Statement) -> Iterator[tuple[Operands, int]]:
    """The operands of each run of active lanes, and its length. The caller must take them all."""
    registers = {term: warp.read(term)[warp.active] for term in _leaves(statement.operands)}
    if not registers:
        raise TrapError(f"{statement.mnemonic} lacks its operands")
    for values, times in _runs(registers):
        operands = Operands(statement.mnemonic, statement.operands, values)
        yield operands, times
        operands.finish()


def _leaves(terms: Iterable[Term]) -> Iterator[Term]:
    for term in terms:
        if isinstance(term, Bracketed):
            yield from _leaves(term.parts)
        elif isinstance(term, tuple) and not isinstance(term, Location):
            yield from term
        else:
            yield term
