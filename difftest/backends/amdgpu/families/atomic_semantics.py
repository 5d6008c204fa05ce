"""What atomic accesses return, and what they leave in memory. Each lane has a place of its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from difftest.backends.amdgpu.families.access import Access, Form
from difftest.backends.amdgpu.families.atomic import Atomic, AtomicNumber
from difftest.backends.amdgpu.families.memory_semantics import accessing, scattered, space_of
from difftest.backends.amdgpu.families.ordered import NEIGHBOURHOOD
from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.wave import joined, parted
from difftest.backends.amdgpu.numerics.samples import edges_of
from difftest.backends.amdgpu.op import GfxOp
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Semantics, Values, computes
from difftest.model.operands import Space
from difftest.numerics.layout import Words
from difftest.numerics.noise import numbers
from difftest.numerics.scalars import OPERATIONS, ScalarType

Rng = np.random.Generator


def _updating(
    op: GfxOp,
    size: int,
    content: Callable[[Rng, int], Words],
    data: Callable[[Rng, Words, bool], Values],
    update: Callable[[Words, Values], Words],
) -> Semantics:
    """`content(rng, lanes)` fills memory, and `data(rng, old, special)` draws the other inputs."""
    pointer = op.signature().inputs[0]
    space = space_of(pointer)

    def draw(rng: Rng, machine: GfxMachine, special: bool) -> Values:
        machine.memory.reserve(Space.SHARED, NEIGHBOURHOOD.stop, 1)
        p, old = scattered(rng, machine, pointer, size), content(rng, machine.hardware.wave)
        machine.memory.store_words(space, joined(p), old, size)
        return {"p": p} | data(rng, old, special)

    def apply(values: Values, machine: GfxMachine) -> Values:
        addresses = joined(values["p"])
        if len(np.unique(addresses)) < len(addresses):
            raise UndefinedError("the order of the lanes that meet at an address is open")
        old = machine.memory.load_words(space, addresses, size)
        machine.memory.store_words(space, addresses, update(old, values), size)
        return {x.name: parted(old, size // 4) for x in op.signature().results}

    return accessing(op, draw, apply)


def _on_floats(op: GfxOp, verb: str, name: str) -> Semantics:
    """Ordinary numbers, on which the generations and the memories agree."""
    type, count = ScalarType.parse(name.removeprefix("v2")), 1 + name.startswith("v2")
    size, places = type.bits * count // 8, range(0, type.bits * count, type.bits)

    def content(rng: Rng, lanes: int) -> Words:
        words: Words = np.sum([numbers(rng, type, lanes, False) << at for at in places], axis=0)
        return words

    def update(old: Words, values: Values) -> Words:
        pairs = ((at, old >> at, joined(values["a"]) >> at) for at in places)
        parts = [OPERATIONS[verb](type, x & type.mask, y & type.mask) << at for at, x, y in pairs]
        words: Words = np.sum(parts, axis=0)
        return words

    def data(rng: Rng, old: Words, special: bool) -> Values:
        return {"a": parted(content(rng, len(old)), size // 4)}

    return _updating(op, size, content, data, update)


@computes
def _atomic(op: Atomic) -> Semantics:
    _, operation, type = op.parts
    return _on_floats(op, operation.removeprefix("f"), type)


@computes
def _atomic_number(op: AtomicNumber) -> Semantics:
    edges = {"a": edges_of(op.signature().inputs[1].type)}
    return replace(_on_floats(op, op.operation, "f32"), free=frozenset(edges), edges=edges)


@computes
def _access(op: Access) -> Semantics:
    names = [x.name for x in op.signature().inputs[1:]]

    def content(rng: Rng, lanes: int) -> Words:
        return rng.integers(2**32, size=lanes, dtype=np.uint64)

    def data(rng: Rng, old: Words, special: bool) -> Values:
        """The new value, and for cmpxchg one that half of the lanes will find."""
        expected = old ^ rng.integers(2, size=len(old), dtype=np.uint64)
        words = parted(content(rng, len(old)) | expected << 32, 1 + (op.form is Form.CMPXCHG))
        return dict(zip(names, np.hsplit(words, len(names) or 1), strict=False))

    def update(old: Words, values: Values) -> Words:
        if op.form is Form.LOAD:
            return old
        new, *expected = np.hstack([values[x] for x in names]).astype(np.uint64).T
        if op.form is Form.CMPXCHG:
            return np.where(old == expected[0], new, old)
        words: Words = new if op.form is Form.STORE else old + new
        return words

    return _updating(op, 4, content, data, update)
