"""The IR's own memory accesses: how each is written, and which instruction it becomes."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.cache_qualifier import (
    MMIO,
    VOLATILE_LOCAL,
    WIDE,
    Access,
    Opcode,
    Operation,
    ScopedAccess,
    Semantics,
    data,
)
from difftest.backends.nvptx.families.consistency import (
    CLUSTERS,
    ORDERED,
    Demand,
    Effect,
    Ordering,
    Role,
    Scope,
    SyncScope,
    semantics_of,
    state_space,
)
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Need, Requirement
from difftest.model.operands import DOUBLE, FLOAT, Address, Operand, Register, Space
from difftest.model.spelling import OLDEST_LLVM

MASKED_LANE = 1
"""The one element that a masked access leaves out. A load gives zero for it."""


class Kind(StrEnum):
    LOAD = "load"
    STORE = "store"
    INVARIANT_LOAD = "invariant_load"
    ADD = "add"
    XCHG = "xchg"
    AND = "and"
    MAX = "max"
    FADD = "fadd"
    NAND = "nand"
    CMPXCHG = "cmpxchg"
    MASKED_LOAD = "masked_load"
    MASKED_MERGING_LOAD = "masked_merging_load"
    """The lanes that are masked off come from its last argument, and are not poison."""
    MASKED_STORE = "masked_store"
    MEMCPY = "memcpy"
    """With hints on both pointers."""
    MEMCPY_SOURCE = "memcpy_source"
    MEMCPY_DESTINATION = "memcpy_destination"

    @property
    def is_copy(self) -> bool:
        return self.startswith("memcpy")

    @property
    def is_masked(self) -> bool:
        return self.startswith("masked")

    @property
    def unhinted(self) -> Kind:
        return Kind.MEMCPY if self.is_copy else self

    @property
    def operation(self) -> Operation | None:
        """PTX has no atomic nand, which therefore becomes a loop around a compare-and-swap."""
        renamed = {Kind.XCHG: Operation.EXCH, Kind.NAND: Operation.CAS, Kind.CMPXCHG: Operation.CAS}
        return Operation.__members__.get(self.name) or renamed.get(self)


_RELAXED = (Ordering.MONOTONIC, Ordering.UNORDERED)
_ORDERINGS = {
    Kind.LOAD: (None, *_RELAXED, Ordering.ACQUIRE, Ordering.SEQ_CST),
    Kind.STORE: (None, *_RELAXED, Ordering.RELEASE, Ordering.SEQ_CST),
}


class MemoryAccess(NamedTuple):
    """It goes through the pointer `p`. A copy writes to `p`, and reads from `q`."""

    kind: Kind
    space: Space
    bits: int
    ordering: Ordering | None = None
    volatile: bool = False
    scope: SyncScope = SyncScope.SYSTEM
    failure: Ordering = Ordering.MONOTONIC

    def mistake(self) -> str | None:
        kind = self.kind
        orderings = list(Ordering)[:-1] if kind.operation else _ORDERINGS.get(kind, [None])
        if self.ordering not in orderings:
            return f"a {kind} cannot have this ordering"
        if self.volatile and (kind.is_masked or kind is Kind.INVARIANT_LOAD):
            return f"a {kind} cannot be volatile"
        if self.ordering and self.space in (Space.CONST, Space.LOCAL):
            return f"{self.space} memory has no atomic accesses"
        if self.space is Space.CONST and not kind.endswith("load"):
            return "const memory cannot be written"
        if (
            (self.ordering and self.bits > 64)
            or (kind.operation and self.bits < 32)
            or (kind.is_masked and self.bits <= 64)
        ):
            return f"a {kind} of this width is not modelled"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"a {self.kind}", ANYWHERE)
        if self.space is Space.CLUSTER:
            yield Requirement(".shared::cluster", CLUSTERS)

    @property
    def name(self) -> str:
        """Its instruction or intrinsic."""
        if self.kind.operation:
            return "cmpxchg" if self.kind is Kind.CMPXCHG else "atomicrmw"
        verb = self.kind.rpartition("_")[2]
        return "llvm.memcpy" if self.kind.is_copy else "llvm.masked." * self.kind.is_masked + verb

    @property
    def first_release(self) -> int:
        """LLVM 21 added .shared::cluster's address space. 22 changed masked accesses' arguments."""
        if self.kind.is_masked:
            return 22
        return 21 if self.space is Space.CLUSTER else OLDEST_LLVM

    @property
    def role(self) -> Role:
        if self.kind.operation:
            return Role.UPDATE
        if self.kind.is_copy:
            return Role.COPY
        return Role.READ if self.kind.endswith("load") else Role.WRITE

    @property
    def demand(self) -> Demand:
        """A cmpxchg that fails is a load, with the second of its orderings."""
        success = self.ordering.effects if self.ordering else frozenset()
        effects = success | self.failure.effects
        unused = {Role.READ: {Effect.RELEASE}, Role.WRITE: {Effect.ACQUIRE}}.get(self.role, set())
        return Demand(
            self.role,
            self.scope.ptx if self.ordering else Scope.THREAD,
            effects - unused,
            self.space,
            self.bits,
            self.volatile,
            always_acquires=self.kind is not Kind.CMPXCHG
            or Effect.ACQUIRE in success & self.failure.effects,
            has_ordering=bool(self.ordering),
        )

    def thresholds(self) -> Iterator[Need]:
        if self.ordering:
            yield from (ORDERED, CLUSTERS)
        if self.volatile and self.ordering:
            yield MMIO
        if self.volatile and self.space is Space.LOCAL:
            yield VOLATILE_LOCAL

    @property
    def hinted_pointers(self) -> tuple[str, ...]:
        return {Kind.MEMCPY: ("p", "q"), Kind.MEMCPY_SOURCE: ("q",)}.get(self.kind, ("p",))

    def number(self, pointer: str) -> int:
        """Its place among the operands, or a call's arguments."""
        return int(pointer == "q" or self.kind.endswith("store"))

    @property
    def data_number(self) -> int | None:
        """The place of an operand that is no pointer."""
        if self.kind in (Kind.LOAD, Kind.INVARIANT_LOAD):
            return None
        return 2 if self.kind.is_copy else 1 - self.number("p")

    @property
    def operand_count(self) -> int:
        if self.kind.is_copy or self.kind.is_masked or self.kind is Kind.CMPXCHG:
            return 4 if self.kind.is_copy else 3
        return 1 if self.data_number is None else 2

    def operands(self) -> Iterator[Operand]:
        if self.kind is Kind.FADD:
            type = FLOAT if self.bits == 32 else DOUBLE
            yield from (Register("d", type, True), Address("p", self.space), Register("b", type))
            return
        if not self.kind.is_copy and not self.kind.endswith("store"):
            yield data("d", self.bits, is_result=True)
        yield Address("p", self.space, holds_data=self.kind is not Kind.INVARIANT_LOAD)
        if self.kind.is_copy:
            yield Address("q", self.space)
        elif not self.kind.endswith("load"):
            yield data("b", self.bits)
        if self.kind is Kind.CMPXCHG:
            yield data("c", self.bits)

    def lines(self, hints: str | None) -> tuple[str, ...]:
        """The IR, with `hints` as its metadata. A vector is put together or taken apart."""
        lanes = range(self.bits // 32 if self.bits > 64 and not self.kind.is_copy else 0)
        type = f"<{len(lanes)} x i32>" if lanes else f"i{self.bits}"
        access = self._text(type) + (f", !mem.cache_hint {hints}" if hints else "")
        if self.kind is Kind.CMPXCHG:
            return f"%pair = {access}", f"%d = extractvalue {{ {type}, i1 }} %pair, 0"
        if self.kind.is_copy or self.kind.endswith("store"):
            steps = ["poison", *(f"%b.{i}" for i in lanes[:-1]), "%b"]
            inserts = (
                f"{steps[i + 1]} = insertelement {type} {steps[i]}, i32 %b{i}, i64 {i}"
                for i in lanes
            )
            return *inserts, access
        sources = dict.fromkeys(lanes, "%d")
        if self.kind is Kind.MASKED_LOAD:
            sources[MASKED_LANE] = "zeroinitializer"
        extracts = (f"%d{i} = extractelement {type} {x}, i64 {i}" for i, x in sources.items())
        return f"%d = {access}", *extracts

    def _text(self, type: str) -> str:
        pointer, align = self.space.pointer.llvm, f"align {self.bits // 8}"
        volatile = " volatile" * self.volatile
        atomic = " atomic" * bool(self.ordering)
        ordering = f"{self.scope.llvm} {self.ordering}" * bool(self.ordering)
        lanes, space = self.bits // 32, f"p{self.space.number}"
        mask = f"<{lanes} x i1> <{', '.join(f'i1 {int(i != MASKED_LANE)}' for i in range(lanes))}>"
        match self.kind.unhinted:
            case Kind.LOAD:
                return f"load{atomic}{volatile} {type}, {pointer} %p{ordering}, {align}"
            case Kind.INVARIANT_LOAD:
                return f"load {type}, {pointer} %p, {align}, !invariant.load !{{}}"
            case Kind.STORE:
                return f"store{atomic}{volatile} {type} %b, {pointer} %p{ordering}, {align}"
            case Kind.CMPXCHG:
                arguments = f"{pointer} %p, {type} %b, {type} %c"
                return f"cmpxchg{volatile} {arguments}{ordering} {self.failure}"
            case Kind.MASKED_LOAD | Kind.MASKED_MERGING_LOAD:
                rest = "poison" if self.kind is Kind.MASKED_LOAD else "zeroinitializer"
                arguments = f"{pointer} {align} %p, {mask}, {type} {rest}"
                return f"call {type} @llvm.masked.load.v{lanes}i32.{space}({arguments})"
            case Kind.MASKED_STORE:
                arguments = f"{type} %b, {pointer} {align} %p, {mask}"
                return f"call void @llvm.masked.store.v{lanes}i32.{space}({arguments})"
            case Kind.MEMCPY:
                pointers = f"{pointer} {align} %p, {pointer} {align} %q"
                rest = f"i64 {self.bits // 8}, i1 {int(self.volatile)}"
                return f"call void @llvm.memcpy.{space}.{space}.i64({pointers}, {rest})"
            case Kind.FADD:
                type = (FLOAT if self.bits == 32 else DOUBLE).llvm
        return f"atomicrmw{volatile} {self.kind} {pointer} %p, {type} %b{ordering}"

    def pointer_of(self, instruction: Access) -> str:
        return "q" if self.kind.is_copy and instruction.opcode is Opcode.LD else "p"

    def may_drop(self, *, is_prefetch: bool) -> bool:
        """A volatile access may lose hints even where its instruction is not `.volatile`."""
        return self.volatile and not is_prefetch

    @property
    def _is_loop(self) -> bool:
        """PTX ISA, "atom": in global memory, adding f32 flushes subnormals, and fadd keeps them."""
        may_be_global = self.space in (Space.GLOBAL, Space.GENERIC)
        return self.kind is Kind.NAND or (
            self.kind is Kind.FADD and self.bits == 32 and may_be_global
        )

    def instruction(self, pointer: str, target: PtxTarget) -> Access:
        """The first instruction that goes through `pointer`, without qualifiers."""
        if operation := Operation.CAS if self._is_loop else self.kind.operation:
            opcode = Opcode.ATOM
        else:
            opcode = Opcode.LD if pointer == "q" or self.kind.endswith("load") else Opcode.ST
        bits = self.bits
        if bits > 64 and not (bits == 256 and self.space is Space.GLOBAL and target in WIDE):
            bits = 32 if self.kind is Kind.MASKED_STORE else 128
        return ScopedAccess(
            scope=max(self.scope.ptx.on(target), Scope.CTA),
            opcode=opcode,
            operation=operation,
            space=self.space,
            bits=min(self.bits, 64) if self.kind.is_copy else bits,
            semantics=self._semantics(opcode, target),
        )

    def _semantics(self, opcode: Opcode, target: PtxTarget) -> Semantics:
        """As llc chooses them. Fences give it the effects that these semantics lack."""
        effects = self.demand.effects
        if opcode is Opcode.ATOM:
            if target not in ORDERED:
                return Semantics.WEAK
            if self._is_loop:
                return Semantics.RELAXED
            return Semantics.ACQUIRE if Effect.SC in effects else Semantics(semantics_of(effects))
        if effects and target in ORDERED:
            return Semantics.ACQUIRE if opcode is Opcode.LD else Semantics.RELEASE
        if self.ordering and target in ORDERED and not self.volatile:
            return Semantics.RELAXED
        if self.ordering and self.space is Space.GLOBAL and target in MMIO:
            return Semantics.MMIO
        if self.space is Space.CONST:
            return Semantics.WEAK
        if self.space is Space.LOCAL and target not in VOLATILE_LOCAL:
            return Semantics.WEAK
        if self.ordering or self.volatile:
            return Semantics.VOLATILE
        is_invariant = self.kind is Kind.INVARIANT_LOAD and self.space is Space.GLOBAL
        return Semantics.NC if is_invariant else Semantics.WEAK


def read_access(statement: Statement) -> Access | None:
    """What an emitted instruction without qualifiers is, if it accesses memory."""
    if statement.opcode not in list(Opcode) or not statement.bits:
        return None
    modifiers = statement.modifiers
    lanes = next((int(m[1]) for m in modifiers if m in ("v2", "v4", "v8")), 1)
    operation = next((Operation(m) for m in modifiers if m in list(Operation)), Operation.ADD)
    return Access(
        opcode=Opcode(statement.opcode),
        operation=operation if statement.opcode == Opcode.ATOM else None,
        space=state_space(statement),
        bits=statement.bits * lanes,
        semantics=next((s for s in Semantics if s in modifiers), Semantics.WEAK),
    )
