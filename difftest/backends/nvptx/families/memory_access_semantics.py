"""ld, st and atom, with the cache hints that become their qualifiers. A hint changes no result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from difftest.backends.nvptx.families.cache_hint import HintedAccess
from difftest.backends.nvptx.families.cache_qualifier import Access, Opcode, Operation
from difftest.backends.nvptx.families.memory_access import MASKED_LANE, Kind
from difftest.backends.nvptx.interpreter import atomics
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Semantics, Values, computes
from difftest.model.operands import Signature, Space
from difftest.numerics.layout import Words
from difftest.numerics.noise import noise, numbers
from difftest.numerics.scalars import OPERATIONS, ScalarType

_ATOMICS: Mapping[Kind, tuple[str, Callable[..., Words]]] = {
    Kind.ADD: ("u", OPERATIONS["add"]),
    Kind.XCHG: ("b", OPERATIONS["exch"]),
    Kind.AND: ("b", OPERATIONS["and"]),
    Kind.MAX: ("s", OPERATIONS["max"]),
    Kind.FADD: ("f", OPERATIONS["add"]),
    Kind.NAND: ("b", lambda _, old, b: ~(old & b)),
    Kind.CMPXCHG: ("b", atomics.compare_and_swap),
}


@dataclass(frozen=True)
class _Reference:
    """Each lane accesses a cell of its own."""

    kind: Kind
    space: Space
    bits: int
    signature: Signature
    is_ir: bool

    @property
    def type(self) -> ScalarType:
        """That of one register."""
        kind = _ATOMICS[self.kind][0] if self.kind in _ATOMICS else "b"
        return ScalarType(kind, self.bits if self.bits <= 64 else 32)

    def semantics(self) -> Semantics:
        data = {r.name for r in self.signature.inputs if r not in self.signature.bases}
        # LangRef, "Behavior of Floating-Point NaN values".
        picks_any_nan = self.is_ir and self.type.is_float
        return Semantics(self.draw, self.apply, free=frozenset(data), picks_any_nan=picks_any_nan)

    def draw(self, rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        def sample(count: int) -> Words:
            return numbers(rng, self.type, count, special)

        size, values = self.bits // 8, {}
        for register in self.signature.inputs:
            if register in self.signature.bases:
                cells = sample(2 * WARP_SIZE * self.bits // self.type.bits)
                content = cells.astype(f"<u{self.type.bits // 8}")
                start = machine.memory.allocate(self.space, content, size)
                places = rng.permutation(2 * WARP_SIZE)[:WARP_SIZE].astype(np.uint64)
                values[register.name] = start + size * places
            elif register.name == "policy":
                values[register.name] = noise(rng, 8 * WARP_SIZE).view(np.uint64)
            else:
                values[register.name] = sample(WARP_SIZE)
        # Special values seldom meet by chance, and a comparison never holds by chance.
        if self.kind is Kind.CMPXCHG or (special and self.kind in _ATOMICS):
            held = machine.memory.load_words(self.space, values["p"], size)
            values["b"] = np.where(rng.integers(2, size=WARP_SIZE), held, values["b"])
        return values

    def apply(self, values: Values, machine: PtxMachine) -> Values:
        p, size = values["p"], self.bits // 8
        sources = [values[r.name] for r in self.signature.inputs if r.name[0] in "bc"]
        if self.kind in _ATOMICS:
            operation = _ATOMICS[self.kind][1]
            old = atomics.update(
                machine.memory,
                self.space,
                p,
                self.type,
                operation,
                *sources,
                keeps_subnormals=self.is_ir,
            )
            return {"d": old}
        if self.kind.is_copy:
            machine.memory.store(self.space, p, machine.memory.load(self.space, values["q"], size))
            return {}

        _require_alignment(p, size)
        step, results = self.type.bits // 8, {}
        for i in range(size // step):
            is_on = not (self.kind.is_masked and i == MASKED_LANE)
            if self.signature.results:
                loaded = (
                    machine.memory.load_words(self.space, p + i * step, step) if is_on else 0 * p
                )
                results[self.signature.results[i].name] = loaded
            elif is_on:
                machine.memory.store_words(self.space, p + i * step, sources[i], step)
        return results


@computes
def _hinted(op: HintedAccess) -> Semantics:
    return _Reference(op.ir.kind, op.ir.space, op.ir.bits, op.signature(), is_ir=True).semantics()


@computes
def _qualified(op: Access) -> Semantics:
    if op.operation:
        renamed = {Operation.EXCH: Kind.XCHG, Operation.CAS: Kind.CMPXCHG}
        kind = renamed.get(op.operation) or Kind(op.operation)
    else:
        kind = Kind.LOAD if op.opcode is Opcode.LD else Kind.STORE
    return _Reference(kind, op.space, op.bits, op.signature(), is_ir=False).semantics()


def _require_alignment(addresses: Words, size: int) -> None:
    if (addresses % size).any():
        raise UndefinedError(f"an access of {size} bytes is misaligned")
