"""ld, st and atom, with the cache hints that become their qualifiers. A hint changes no result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from difftest.backends.nvptx.assembly import Statement, Term
from difftest.backends.nvptx.families.cache_hint import HintedAccess
from difftest.backends.nvptx.families.cache_qualifier import Access, Opcode, Operation
from difftest.backends.nvptx.families.memory_access import MASKED_LANE, Kind
from difftest.backends.nvptx.interpreter import atomics
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, flags
from difftest.backends.nvptx.interpreter.registers import Content, compute
from difftest.backends.nvptx.interpreter.scalar import put_extended, type_of
from difftest.backends.nvptx.interpreter.warp import (
    SINK,
    Warp,
    elements,
    instruction,
    operands,
    space_of,
)
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import window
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


# The reference.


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


# The interpreter.

_SPACE = "global|shared|shared::cluster|local|const"
_ORDER = "weak|volatile|mmio|relaxed|acquire|release|acq_rel|cta|cluster|gpu|sys"
_CACHE = r"nc|ca|cg|cs|lu|cv|wb|wt|L[12]::\w+"
_QUALIFIER = f"{_SPACE}|{_ORDER}|{_CACHE}"
_DATA = r"(v[248]\.)?([bsu](8|16|32|64)|f32|f64)"
_ATOMIC = rf"(({_QUALIFIER})\.)*({'|'.join(OPERATIONS)}|cas)\.(({_QUALIFIER}|noftz)\.)*"
_ATOMIC += "([bsuf](16|32|64)|bf16)"


def _operands(warp: Warp, statement: Statement, count: int) -> tuple[Term, ...]:
    """All but the cache policy."""
    found = operands(statement, count + ("L2::cache_hint" in statement.modifiers))
    for policy in found[count:]:
        warp.read(policy)
    return found[:count]


def _pieces(
    warp: Warp, statement: Statement, location: Term, data: Term
) -> list[tuple[Term, Words]]:
    """Each register that is transferred, with its address in the active lanes."""
    size, addresses = type_of(statement).bits // 8, warp.read(location)[flags(warp.active)]
    count = next((int(m[1]) for m in statement.modifiers if m in ("v2", "v4", "v8")), 1)
    if count == 1:
        return [(data, addresses)]
    _require_alignment(addresses, size * count)
    return [(x, addresses + i * size) for i, x in enumerate(elements(data, count)) if x != SINK]


def _spread(warp: Warp, values: Words) -> Content:
    """A register with these values in the active lanes."""
    register = np.zeros(WARP_SIZE, np.uint64)
    register[flags(warp.active)] = values
    return Content(register)


@instruction("ld", rf"(({_QUALIFIER}|param(::func|::entry)?)\.)*{_DATA}")
@instruction("ldu", rf"(global\.)?{_DATA}")
def ld(warp: Warp, statement: Statement) -> None:
    type, space = type_of(statement), space_of(statement)
    destination, location = _operands(warp, statement, 2)
    for register, addresses in _pieces(warp, statement, location, destination):
        loaded = warp.memory.load_words(space, addresses, type.bits // 8)
        put_extended(warp, register, _spread(warp, loaded), type)


@instruction("st", rf"(({_QUALIFIER})\.)*{_DATA}")
def st(warp: Warp, statement: Statement) -> None:
    bits, space = type_of(statement).bits, space_of(statement)
    location, source = _operands(warp, statement, 2)
    for register, addresses in _pieces(warp, statement, location, source):
        values = warp.read(register, bits)[flags(warp.active)]
        warp.memory.store_words(space, addresses, values, bits // 8)


@instruction("atom", _ATOMIC)
@instruction("red", _ATOMIC)
def atom(warp: Warp, statement: Statement) -> None:
    type, active = type_of(statement), flags(warp.active)
    name = next((modifier for modifier in statement.modifiers if modifier in OPERATIONS), None)
    if statement.opcode == "red":
        statement = statement._replace(operands=(SINK, *statement.operands))
    destination, location, *sources = _operands(warp, statement, 3 if name else 4)
    old = atomics.update(
        warp.memory,
        space_of(statement),
        warp.read(location)[active],
        type,
        OPERATIONS[name] if name else atomics.compare_and_swap,
        *(warp.read(source, type.bits)[active] for source in sources),
    )
    warp.put(destination, _spread(warp, old), type.bits)


@instruction("cvta", rf"(to\.)?({_SPACE}|param)\.u(32|64)")
def cvta(warp: Warp, statement: Statement) -> None:
    destination, source = operands(statement, 2)
    move = np.subtract if "to" in statement.modifiers else np.add
    moved = compute(move, warp.peek(source), warp.peek(window(space_of(statement))))
    warp.put(destination, moved, type_of(statement).bits)


@instruction("fence")
@instruction("membar")
@instruction("bar", r"warp\.sync")
@instruction("bar", r"(cta\.)?sync", warp_wide=True)
@instruction("barrier", r"(cta\.)?sync(\.aligned)?")
def order(warp: Warp, statement: Statement) -> None:
    """There is one warp, and each of its accesses is seen at once."""
