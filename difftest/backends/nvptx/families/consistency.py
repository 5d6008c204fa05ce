"""How strong an access or a fence is, and how strong the IR wants it.

PTX ISA, "Memory Consistency Model". It starts at sm_70. Before that, an atom and a volatile access
are taken to be relaxed, and membar to be fence.sc, as they are from then on.
"""

from __future__ import annotations

from enum import IntEnum, StrEnum
from typing import NamedTuple

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.operands import Space

ORDERED = since("sm_70", ptx=60)
CLUSTERS = since("sm_90", ptx=78)
PRIVATE_SPACES = (Space.PARAM, Space.LOCAL, Space.CONST)
"""No other thread can change these, or see a change."""


class Scope(IntEnum):
    """PTX ISA, "Scope". A weak access has only its own thread."""

    THREAD = 0
    CTA = 1
    CLUSTER = 2
    GPU = 3
    SYS = 4

    def __str__(self) -> str:
        return self.name.lower()

    @property
    def level(self) -> str:
        """As membar spells it."""
        return "gl" if self is Scope.GPU else str(self)

    def on(self, target: PtxTarget, space: Space = Space.GENERIC) -> Scope:
        """The narrowest scope that has all the threads of this one that can reach `space`.

        PTX ISA, "State spaces": shared memory ends at the cluster. Before sm_90, that is one CTA.
        """
        scope = min(self, Scope.CLUSTER) if space in (Space.SHARED, Space.CLUSTER) else self
        return Scope.CTA if scope is Scope.CLUSTER and target not in CLUSTERS else scope


class SyncScope(StrEnum):
    """The IR's names for the scopes."""

    SYSTEM = "system"
    DEVICE = "device"
    CLUSTER = "cluster"
    BLOCK = "block"
    SINGLETHREAD = "singlethread"

    @property
    def ptx(self) -> Scope:
        return Scope(Scope.SYS - list(SyncScope).index(self))

    @property
    def llvm(self) -> str:
        """What comes before an instruction's ordering."""
        return "" if self is SyncScope.SYSTEM else f' syncscope("{self}")'


class Effect(StrEnum):
    """One of the ways in which an instruction orders the accesses around it."""

    SC = "sc"
    RELEASE = "release"
    ACQUIRE = "acquire"


EFFECTS = {
    "sc": frozenset(Effect),
    "acq_rel": frozenset({Effect.RELEASE, Effect.ACQUIRE}),
    "release": frozenset({Effect.RELEASE}),
    "acquire": frozenset({Effect.ACQUIRE}),
    "relaxed": frozenset[Effect](),
}
"""Those of each of PTX's semantics, from the strongest down."""


def semantics_of(effects: frozenset[Effect]) -> str:
    """The strongest semantics that these effects add up to."""
    return next(name for name, needed in EFFECTS.items() if needed <= effects)


class Ordering(StrEnum):
    MONOTONIC = "monotonic"
    ACQUIRE = "acquire"
    RELEASE = "release"
    ACQ_REL = "acq_rel"
    SEQ_CST = "seq_cst"
    UNORDERED = "unordered"

    @property
    def effects(self) -> frozenset[Effect]:
        return EFFECTS.get("sc" if self is Ordering.SEQ_CST else self, EFFECTS["relaxed"])


class Role(StrEnum):
    """What an instruction of the IR does to memory."""

    READ = "read"
    WRITE = "write"
    UPDATE = "update"
    COPY = "copy"
    FENCE = "fence"

    @property
    def opcodes(self) -> tuple[str, ...]:
        """Those that can do it. The load before a compare-and-swap loop is only a first guess."""
        return {
            Role.READ: ("ld", "atom"),
            Role.WRITE: ("st", "atom", "red"),
            Role.UPDATE: ("atom", "red"),
            Role.COPY: ("ld", "st"),
            Role.FENCE: ("fence", "membar"),
        }[self]


class Demand(NamedTuple):
    """The least that the code for an instruction of the IR must guarantee."""

    role: Role
    scope: Scope
    """The threads that see it as atomic, and that its effects hold for."""
    effects: frozenset[Effect] = frozenset()
    space: Space = Space.GENERIC
    bits: int = 0
    volatile: bool = False
    always_acquires: bool = True
    """A cmpxchg may have to acquire on just one of its two outcomes."""
    has_ordering: bool = True

    @property
    def is_atomic(self) -> bool:
        """Program order alone gives a single thread all that it can ask for."""
        return self.scope is not Scope.THREAD

    def stays_volatile(self, space: Space) -> bool:
        """Whether it must be .volatile or .mmio. No atom can be, nor .acquire or .release."""
        has_form = not self.effects and self.role is not Role.UPDATE
        return self.volatile and has_form and space not in PRIVATE_SPACES


class Strength(NamedTuple):
    """What one instruction guarantees by itself."""

    scope: Scope = Scope.THREAD
    effects: frozenset[Effect] = frozenset()
    volatile: bool = False


_SCOPES = {name: scope for scope in Scope for name in (str(scope), scope.level)}


def strength_of(statement: Statement) -> Strength:
    """With the defaults that the ISA gives for "ld", "st", "atom", "red" and "membar/fence"."""
    opcode, modifiers = statement.opcode, set(statement.modifiers)
    scope = next((_SCOPES[m] for m in modifiers if m in _SCOPES), Scope.THREAD)
    effects = next((EFFECTS[m] for m in modifiers if m in EFFECTS), None)
    if opcode in Role.FENCE.opcodes:
        if modifiers - {*_SCOPES, *EFFECTS}:  # It is restricted to a proxy, a space or an op.
            return Strength()
        default = EFFECTS["sc" if opcode == "membar" else "acq_rel"]
        return Strength(scope, default if effects is None else effects)
    if opcode in Role.UPDATE.opcodes:
        return Strength(scope or Scope.GPU, effects or frozenset())
    if "volatile" in modifiers:  # PTX ISA, "volatile Operation".
        return Strength(Scope.SYS, volatile=True)
    return Strength() if effects is None else Strength(scope, effects, "mmio" in modifiers)


def state_space(statement: Statement) -> Space:
    names = {"param" if m.startswith("param") else m for m in statement.modifiers}
    return next((space for space in Space if space.modifier in names), Space.GENERIC)
