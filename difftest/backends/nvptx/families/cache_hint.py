"""`!mem.cache_hint` on the IR's memory accesses. LangRef, "'mem.cache_hint' Metadata".

A hint becomes a qualifier of each instruction that can take it, and is dropped from the rest.
Which can is for `cache_qualifier.py` to say. One family varies the access, and one the metadata.
"""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, ClassVar

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.annotated import Annotated, Lowered, Qualifiers
from difftest.backends.nvptx.families.cache_qualifier import (
    SPACES,
    WIDTHS,
    Access,
    L1Priority,
    Opcode,
)
from difftest.backends.nvptx.families.consistency import Demand, Ordering, SyncScope
from difftest.backends.nvptx.families.memory_access import Kind, MemoryAccess, read_access
from difftest.backends.nvptx.families.prefetch import Priority
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Need, Requirement, Violation
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import Operand, Space
from difftest.model.spelling import Snippet

SECTION = "Cache Eviction Priority Hints"
VERIFIED, LOWERED = 23, 24
"""The first releases whose verifier, and whose back end, know the metadata."""


class Key(StrEnum):
    L1 = "l1_eviction"
    L2 = "l2_eviction"
    PREFETCH = "l2_prefetch_size"
    POLICY = "l2_cache_hint"

    def request(self, value: str) -> dict[str, Any]:
        """The axis of `Access` that this hint sets."""
        match self:
            case Key.L1:
                return {"l1": L1Priority(value)}
            case Key.L2:
                return {"l2": Priority(value)}
            case Key.PREFETCH:
                return {"prefetch": int(value.removesuffix("B"))}
            case Key.POLICY:
                return {"policy": True}

    def pair(self, value: str) -> list[str]:
        return [f'!"nvvm.{self}"', f"i64 {value}" if self is Key.POLICY else f'!"{value}"']


VALUES = {
    Key.L1: tuple(map(str, L1Priority)),
    Key.L2: ("last", "first", "normal"),
    Key.PREFETCH: ("128B", "64B", "256B"),
    Key.POLICY: (str(2**60 + 1), "0", "-1"),
}
Hints = Mapping[Key, str]
_OTHER_HINTS: Hints = {Key.L1: "no_allocate", Key.POLICY: "7"}
"""For the second pointer of a copy. They differ from the first's, so that a mix-up shows."""


def node(*entries: str) -> str:
    return f"!{{{', '.join(entries)}}}"


def _pairs(hints: Hints) -> list[str]:
    return [entry for key, value in hints.items() for entry in key.pair(value)]


@dataclass(frozen=True, kw_only=True)
class HintedAccess(Annotated):
    qualifier: ClassVar = re.compile(r"L[12]::.*")
    qualifier_with_operand: ClassVar = "L2::cache_hint"

    access: Kind = axis(*Kind)

    @property
    @abstractmethod
    def ir(self) -> MemoryAccess:
        """The access without its hints."""

    @property
    @abstractmethod
    def hints(self) -> Hints:
        """Those that the back end is to understand."""

    @property
    def hints_by_pointer(self) -> dict[str, Hints]:
        return dict(zip(self.ir.hinted_pointers, (self.hints, _OTHER_HINTS), strict=False))

    @property
    def entries(self) -> list[str]:
        """Operand numbers, each followed by its node of hints."""
        numbered = {self.ir.number(p): hints for p, hints in self.hints_by_pointer.items()}
        return [x for n in sorted(numbered) for x in (f"i32 {n}", node(*_pairs(numbered[n])))]

    def requirements(self) -> Iterator[Requirement]:
        return self.ir.requirements()

    def operands(self) -> Iterator[Operand]:
        return self.ir.operands()

    @property
    def demand(self) -> Demand:
        return self.ir.demand

    def control(self) -> Annotated:
        ir = self.ir
        return PlainAccess(
            access=ir.kind.unhinted,
            space=ir.space,
            bits=ir.bits,
            ordering=ir.ordering,
            volatile=ir.volatile,
        )

    def thresholds(self) -> Iterator[Need]:
        for key, value in self.hints.items():
            yield from Access(opcode=Opcode.LD, bits=self.ir.bits, **key.request(value)).needs()

    def qualifiers(self, statement: Statement, target: PtxTarget) -> Qualifiers:
        emitted = read_access(statement)
        pointer = emitted and self.ir.pointer_of(emitted)
        if not emitted or pointer not in self.hints_by_pointer:
            return Qualifiers()
        hints = self.hints_by_pointer[pointer]
        possible, forbidden = _sort(emitted, hints, target)
        required = self._required(pointer, target).qualifiers
        return Qualifiers(
            frozenset(required) & frozenset(possible),
            frozenset(possible),
            forbidden,
            int(hints.get(Key.POLICY, 0)),
        )

    def lowered(self, target: PtxTarget) -> tuple[Lowered, ...]:
        return tuple(
            Lowered(pointer, op, int(hints[Key.POLICY]) if op.policy else None)
            for pointer, hints in self.hints_by_pointer.items()
            for op in [self._required(pointer, target)]
        )

    def dropped(self, target: PtxTarget) -> Iterator[str]:
        for pointer, hints in self.hints_by_pointer.items():
            _, forbidden = _sort(self.ir.instruction(pointer, target), hints, target)
            yield from (f".{qualifier}: {why}" for qualifier, why in forbidden.items())

    def _required(self, pointer: str, target: PtxTarget) -> Access:
        """The instruction with the qualifiers that it must get. Normal priority is the default."""
        access = self.ir.instruction(pointer, target)
        for key, value in self.hints_by_pointer[pointer].items():
            hinted = replace(access, **key.request(value))
            may_drop = value == "normal" or self.ir.may_drop(is_prefetch=key is Key.PREFETCH)
            if not may_drop and not hinted.violations(target):
                access = hinted
        return access


def _sort(
    access: Access, hints: Hints, target: PtxTarget
) -> tuple[list[str], dict[str, Violation]]:
    """The qualifiers of these hints that `access` can take, and why it cannot take the others."""
    possible, forbidden = [], {}
    for key, value in hints.items():
        hinted = replace(access, **key.request(value))
        [qualifier] = hinted.qualifiers
        if broken := [v for v in hinted.violations(target) if v not in access.violations(target)]:
            forbidden[qualifier] = broken[0]
        else:
            possible.append(qualifier)
    return possible, forbidden


@dataclass(frozen=True, kw_only=True)
class AnyAccess(HintedAccess):
    space: Space = option(*SPACES)
    bits: int = option(*WIDTHS)
    ordering: Ordering | None = option(None, *Ordering)
    volatile: bool = option(False, True)

    @rule
    def form(self) -> str | None:
        """The access is one that IR can express and PTX can carry out."""
        return self.ir.mistake()

    @property
    def ir(self) -> MemoryAccess:
        return MemoryAccess(self.access, self.space, self.bits, self.ordering, self.volatile)


@family("access", section="ld, st and atom")
class PlainAccess(AnyAccess):
    """Every kind of access without hints, with each ordering and scope."""

    access: Kind = axis(*dict.fromkeys(kind.unhinted for kind in Kind))
    scope: SyncScope = option(*SyncScope)
    failure: Ordering = option(Ordering.MONOTONIC, Ordering.ACQUIRE, Ordering.SEQ_CST)

    @rule
    def atomic_scope(self) -> str | None:
        """Only an atomic access has a scope."""
        is_stray = not self.ordering and self.scope is not SyncScope.SYSTEM
        return "an access without an ordering has no scope" if is_stray else None

    @rule
    def failure_ordering(self) -> str | None:
        """Only a cmpxchg has an ordering for failure."""
        is_stray = self.access is not Kind.CMPXCHG and self.failure is not Ordering.MONOTONIC
        return f"a {self.access} cannot fail" if is_stray else None

    @property
    def ir(self) -> MemoryAccess:
        return super().ir._replace(scope=self.scope, failure=self.failure)

    def control(self) -> Annotated:
        return self

    def thresholds(self) -> Iterator[Need]:
        return self.ir.thresholds()

    def traits(self) -> Iterable[Hashable]:
        """Other scopes and failures meet each ordering, and then each form of the access."""
        if (self.scope, self.failure) == (SyncScope.SYSTEM, Ordering.MONOTONIC):
            return super().traits()
        rest = ((self.ordering, self.failure), (self.space, self.volatile), self.bits)
        return ((self.access, self.scope, x) for x in rest)

    @property
    def hints(self) -> Hints:
        return {}

    @property
    def hints_by_pointer(self) -> dict[str, Hints]:
        return {pointer: {} for pointer in self.ir.hinted_pointers}

    def snippet(self, llvm: int) -> Snippet | None:
        if self.violations():
            return None
        return Snippet(self.ir.name, self.ir.lines(None), self.ir.first_release)


@family("cache-hint", groups=["cache-hint"], section=SECTION)
class CacheHint(AnyAccess):
    """One hint, or all four, on every kind of access."""

    hint: Key | str = axis(*Key, "all")

    @property
    def hints(self) -> Hints:
        return {key: VALUES[key][0] for key in Key if self.hint in (key, "all")}

    def snippet(self, llvm: int) -> Snippet | None:
        if self.violations():
            return None
        name = f"nvvm.{self.hint}" if isinstance(self.hint, Key) else "mem.cache_hint"
        return Snippet(name, self.ir.lines(node(*self.entries)), LOWERED)


class Flaw(StrEnum):
    """What is odd about the metadata. See `_WARNED` and `_MALFORMED`."""

    UNKNOWN_KEY = "unknown_key"
    UNKNOWN_VALUE = "unknown_value"
    WRONG_TYPE = "wrong_type"
    NO_HINTS = "no_hints"
    HUGE_VALUE = "huge_value"
    NO_VALUE = "no_value"
    FLOAT_VALUE = "float_value"
    NODE_VALUE = "node_value"
    NULL_VALUE = "null_value"
    INTEGER_KEY = "integer_key"
    NULL_KEY = "null_key"
    REPEATED_KEY = "repeated_key"
    NO_NODE = "no_node"
    STRING_NODE = "string_node"
    NULL_NODE = "null_node"
    STRING_OPERAND = "string_operand"
    NULL_OPERAND = "null_operand"
    WIDE_OPERAND = "wide_operand"
    NEGATIVE_OPERAND = "negative_operand"
    MISSING_OPERAND = "missing_operand"
    DATA_OPERAND = "data_operand"
    REPEATED_OPERAND = "repeated_operand"
    FALLING_OPERANDS = "falling_operands"


_WARNED = (Flaw.UNKNOWN_KEY, Flaw.UNKNOWN_VALUE, Flaw.WRONG_TYPE, Flaw.NO_HINTS)
"""These are well-formed, but mean nothing to the back end."""

_MALFORMED = {
    "hint": {
        Flaw.NO_VALUE: "a key needs a value",
        Flaw.FLOAT_VALUE: "a value is a string or an integer, not a float",
        Flaw.NODE_VALUE: "a value is a string or an integer, not a node",
        Flaw.NULL_VALUE: "a value is a string or an integer, not null",
        Flaw.INTEGER_KEY: "a key is a string, not an integer",
        Flaw.NULL_KEY: "a key is a string, not null",
        Flaw.REPEATED_KEY: "a key may appear only once",
    },
    "node": {
        Flaw.NO_NODE: "an operand number needs a node of hints",
        Flaw.STRING_NODE: "hints are in a node, not a string",
        Flaw.NULL_NODE: "hints are in a node, not null",
    },
    "operand": {
        Flaw.STRING_OPERAND: "an operand number is an i32, not a string",
        Flaw.NULL_OPERAND: "an operand number is an i32, not null",
        Flaw.WIDE_OPERAND: "an operand number is an i32, not an i64",
        Flaw.NEGATIVE_OPERAND: "an operand number cannot be negative",
        Flaw.MISSING_OPERAND: "the instruction has no operand of that number",
        Flaw.DATA_OPERAND: "only a pointer operand takes hints",
        Flaw.REPEATED_OPERAND: "an operand may appear only once",
        Flaw.FALLING_OPERANDS: "operand numbers must rise",
    },
}
_NODE_KINDS = (Kind.STORE, Kind.LOAD, Kind.ADD, Kind.MASKED_LOAD, Kind.MASKED_STORE, Kind.MEMCPY)


@family("cache-hint-node", groups=["cache-hint"], section=SECTION)
class CacheHintNode(HintedAccess):
    """Every value of every key, and every way to get the metadata wrong, on global memory."""

    access: Kind = axis(*_NODE_KINDS)
    key: Key = axis(*Key)
    value: str = axis(*dict.fromkeys(value for values in VALUES.values() for value in values))
    flaw: Flaw | None = option(None, *Flaw)

    @rule
    def value_of_key(self) -> str | None:
        """The value is one of the key's, and its first if there is a flaw."""
        values = VALUES[self.key][: 1 if self.flaw else None]
        return None if self.value in values else "the value is not for this key or flaw"

    @rule
    def hint_pairs(self) -> str | None:
        """Hints are pairs of a string, used once, and a string or an integer."""
        return self._complaint("hint")

    @rule
    def hint_nodes(self) -> str | None:
        """Each operand number is followed by a node."""
        return self._complaint("node")

    @rule
    def operand_numbers(self) -> str | None:
        """They are i32s that name pointer operands, in rising order."""
        return self._complaint("operand")

    def _complaint(self, part: str) -> str | None:
        message = self.flaw and _MALFORMED[part].get(self.flaw)
        return message and f"on a {self.access}, {message}"

    @property
    def ir(self) -> MemoryAccess:
        if self.access is Kind.ADD:
            return MemoryAccess(self.access, Space.GLOBAL, 32, Ordering.MONOTONIC)
        return MemoryAccess(self.access, Space.GLOBAL, 32 if self.access.is_copy else 256)

    @property
    def hints(self) -> Hints:
        """An unknown key stands beside the hint, which still counts. Other flaws replace it."""
        return {self.key: self.value} if self.flaw in (None, Flaw.UNKNOWN_KEY) else {}

    @property
    def warnings(self) -> tuple[bool, ...]:
        if self.flaw is Flaw.HUGE_VALUE and self.key is Key.POLICY:
            return True, False
        return (self.flaw in (*_WARNED, Flaw.HUGE_VALUE),)

    def snippet(self, llvm: int) -> Snippet | None:
        entries = self._flawed_entries() if self.value_of_key() is None else None
        if entries is None:
            return None
        since = VERIFIED if self.violations() else LOWERED
        return Snippet(f"nvvm.{self.key}", self.ir.lines(node(*entries)), since)

    def _flawed_entries(self) -> list[str] | None:
        key, value = self.key.pair(self.value)
        pairs: dict[Flaw | None, list[str]] = {
            Flaw.UNKNOWN_KEY: ['!"nvvm.unknown"', value, key, value],
            Flaw.UNKNOWN_VALUE: [key, '!"unknown"'],
            Flaw.WRONG_TYPE: [key, '!"1"' if self.key is Key.POLICY else "i32 1"],
            Flaw.NO_HINTS: [],
            Flaw.HUGE_VALUE: [key, f"i128 {2**64}"],
            Flaw.NO_VALUE: [key],
            Flaw.FLOAT_VALUE: [key, "float 1.0"],
            Flaw.NODE_VALUE: [key, node()],
            Flaw.NULL_VALUE: [key, "null"],
            Flaw.INTEGER_KEY: ["i32 0", value],
            Flaw.NULL_KEY: ["null", value],
            Flaw.REPEATED_KEY: [key, value, key, value],
        }
        hints = node(*pairs.get(self.flaw, [key, value]))
        number, _, *rest = self.entries
        data = self.ir.data_number
        entries: dict[Flaw | None, list[str] | None] = {
            Flaw.NO_NODE: [number],
            Flaw.STRING_NODE: [number, key],
            Flaw.NULL_NODE: [number, "null"],
            Flaw.STRING_OPERAND: [key, hints],
            Flaw.NULL_OPERAND: ["null", hints],
            Flaw.WIDE_OPERAND: [number.replace("i32", "i64"), hints],
            Flaw.NEGATIVE_OPERAND: ["i32 -1", hints],
            Flaw.MISSING_OPERAND: [f"i32 {self.ir.operand_count}", hints],
            Flaw.DATA_OPERAND: None if data is None else [f"i32 {data}", hints],
            Flaw.REPEATED_OPERAND: [number, hints, number, hints],
            Flaw.FALLING_OPERANDS: [*rest, number, hints] if rest else None,
        }
        return entries.get(self.flaw, [number, hints, *rest])
