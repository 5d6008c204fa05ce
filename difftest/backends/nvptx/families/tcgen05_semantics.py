"""tcgen05, as uninterpreted functions. Tensor memory and the descriptors are not modelled."""

from collections.abc import Iterator
from copy import copy

import numpy as np

from difftest.backends.nvptx.assembly import Location, Statement, Term, parse_mnemonic
from difftest.backends.nvptx.families.tcgen05 import COLUMNS, Alloc, Tcgen05
from difftest.backends.nvptx.families.tcgen05_mma import Multiplication
from difftest.backends.nvptx.interpreter import history
from difftest.backends.nvptx.interpreter.lanes import LANES, PtxMachine, uniform
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, space_of
from difftest.backends.nvptx.interpreter.wiring import agreed, inputs_except
from difftest.backends.nvptx.targets import PTX_TARGETS, WARP_SIZE
from difftest.machine.memory import WINDOW_BYTES, Memory, window
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Record
from difftest.model.operands import Address, Immediate, Predicate, Space, flatten
from difftest.numerics.layout import Words
from difftest.numerics.noise import noise

_COLUMN_COUNTS = (32, 64, 128, 256, 512)
_WORD = np.uint64(WINDOW_BYTES - 1)
_TACIT = {*Multiplication.implied_modifiers, Space.SHARED.modifier, Space.CLUSTER.modifier}
"""Defaults, and state spaces, which count as a part of the address."""


def _digest(memory: Memory, modifiers: tuple[str, ...], operands: Iterator[Words]) -> Words:
    twin = copy(memory)
    history.issue(twin, LANES >= 0, (m for m in modifiers if m not in _TACIT), operands)
    return twin.history


def _result(digest: Words, index: int) -> Words:
    return (digest * (2 * (LANES + np.uint64(WARP_SIZE * index)) + np.uint64(1))) >> np.uint64(32)


def _place(space: Space, address: Words) -> Words:
    """One number for an address, in whichever state space it is given."""
    return address if space is Space.GENERIC else (address & _WORD) + np.uint64(window(space))


def _announce(memory: Memory, space: Space, dst: Words, digest: Words) -> None:
    """An allocation does have an effect on ordinary memory: it writes its address there."""
    memory.require(space, agreed(dst, "the destination"), 4, 4, [Space.SHARED])
    memory.store_words(space, dst[:1], _result(digest, 0)[:1], 4)


# The reference.


@computes
def _tcgen05(op: Tcgen05) -> Semantics:
    signature, (_, modifiers) = op.signature(), parse_mnemonic(op.mnemonic(PTX_TARGETS[-1]))
    shared = [address for address in signature.addresses if address.space is not Space.TENSOR]

    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        values = {}
        for register in signature.inputs:
            bits = rng.bit_generator.random_raw(WARP_SIZE) >> np.uint64(64 - register.type.bits)
            values[register.name] = uniform(int(bits[0])) if register.type.space else bits
        for predicate in signature.predicates:
            values[predicate.name] *= rng.integers(2, size=WARP_SIZE, dtype=np.uint64)
        for name, space, *_ in shared:
            values[name] = uniform(machine.memory.allocate(space, noise(rng, 8), home=Space.SHARED))
        if COLUMNS in signature.inputs:
            values[COLUMNS.name] = uniform(int(rng.choice(_COLUMN_COUNTS)))
        return values

    def given(values: Values) -> Iterator[Words]:
        for operand in signature.operands:
            match operand:
                case Address(name, space):
                    yield _place(space, values[name])
                case Predicate(name):
                    yield (values[name] != 0).astype(np.uint64)
                case Immediate(_, value):
                    yield uniform(value) & _WORD
                case _:
                    yield from (values[x.name] for x in flatten([operand]) if x.name in values)

    def apply(values: Values, machine: PtxMachine) -> Values:
        digest = _digest(machine.memory, modifiers, given(values))
        if isinstance(op, Alloc):
            _announce(machine.memory, op.space, values["dst"], digest)
        if not signature.results:
            machine.memory.history = digest
        return {r.name: _result(digest, i) for i, r in enumerate(signature.results)}

    def view(values: Values, machine: PtxMachine) -> list[Record]:
        fields = {"semantics": "abstract", "history of lane 0": hex(machine.memory.history[0])}
        return [] if isinstance(op, Alloc) else [Record("tensor memory", fields)]

    return Semantics(
        draw,
        apply,
        is_warp_wide="aligned" in modifiers,
        free=inputs_except(op, COLUMNS.name, *(address.name for address in shared)),
        edges={COLUMNS.name: _COLUMN_COUNTS},
        view_results=view,
    )


# The interpreter.


def _leaves(terms: tuple[Term, ...]) -> Iterator[Term]:
    for term in terms:
        yield from term if isinstance(term, tuple) and not isinstance(term, Location) else [term]


@instruction("tcgen05")
def tcgen05(warp: Warp, statement: Statement) -> None:
    verb, terms, memory = statement.modifiers[0], statement.operands, warp.memory
    space = space_of(statement) if verb in ("alloc", "commit") else Space.TENSOR
    written = (verb == "ld") + ("red" in statement.modifiers)

    def read(term: Term) -> Words:
        if isinstance(term, Location):
            return _place(space, warp.read(term))
        return warp.read(term) & _WORD if isinstance(term, int) else warp.read(term)

    digest = _digest(memory, statement.modifiers, map(read, _leaves(terms[written:])))
    if verb == "alloc":
        _announce(memory, space, warp.read(terms[0]), digest)
    if not written:
        memory.history = np.where(warp.active, digest, memory.history)
    for i, register in enumerate(_leaves(terms[:written])):
        warp.write(register, _result(digest, i), 32)
