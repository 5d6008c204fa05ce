"""The cache qualifiers of ld, st and atom. PTX ISA, "ld", "st" and "atom".

No intrinsic spells these ops. They are what `cache_hint.py` lowers to, and as a family of their
own they let ptxas judge which instruction can take which qualifier.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.consistency import CLUSTERS, ORDERED, Scope
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.families.prefetch import Priority
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    I8,
    I16,
    I32,
    I64,
    VARIABLE_SPACES,
    Address,
    Operand,
    Register,
    Space,
    vector,
)
from difftest.model.spelling import dots

WIDTHS = (32, 8, 16, 64, 128, 256)
INTEGERS = {type.bits: type for type in (I8, I16, I32, I64)}
SPACES = (Space.GLOBAL, *(space for space in VARIABLE_SPACES if space is not Space.GLOBAL))
WIDE = since("sm_100", ptx=88)
MMIO = since("sm_70", ptx=82)
VOLATILE_LOCAL = since("sm_60", ptx=91)


class Opcode(StrEnum):
    LD = "ld"
    ST = "st"
    ATOM = "atom"


class Semantics(StrEnum):
    WEAK = "weak"
    NC = "nc"
    VOLATILE = "volatile"
    MMIO = "mmio"
    RELAXED = "relaxed"
    ACQUIRE = "acquire"
    RELEASE = "release"
    ACQ_REL = "acq_rel"


class L1Priority(StrEnum):
    FIRST = "first"
    LAST = "last"
    UNCHANGED = "unchanged"
    NO_ALLOCATE = "no_allocate"
    NORMAL = "normal"

    @property
    def modifier(self) -> str:
        return f"L1::{'' if self is L1Priority.NO_ALLOCATE else 'evict_'}{self}"


class Operation(StrEnum):
    ADD = "add"
    EXCH = "exch"
    AND = "and"
    MAX = "max"
    FADD = "fadd"
    CAS = "cas"

    @property
    def type_letter(self) -> str:
        return {Operation.ADD: "u", Operation.MAX: "s", Operation.FADD: "f"}.get(self, "b")


_PLAIN = (Semantics.WEAK, Semantics.VOLATILE, Semantics.MMIO, Semantics.RELAXED)
_SEMANTICS = {
    Opcode.LD: (*_PLAIN, Semantics.ACQUIRE, Semantics.NC),
    Opcode.ST: (*_PLAIN, Semantics.RELEASE),
    Opcode.ATOM: (Semantics.WEAK, *list(Semantics)[4:]),
}


@family("cache-qualifier", groups=["cache-hint"], section="Cache Eviction Priority Hints")
class Access(PtxOp):
    """A load, a store or an atomic operation, with the qualifiers that steer the caches."""

    opcode: Opcode = axis(*Opcode)
    operation: Operation | None = option(None, *Operation)
    space: Space = option(*SPACES)
    bits: int = option(*WIDTHS)
    semantics: Semantics = option(*Semantics)
    l1: L1Priority | None = option(None, *L1Priority)
    l2: Priority | None = option(None, *Priority)
    prefetch: int | None = option(None, 64, 128, 256, 32)
    policy: bool = option(False, True)

    @rule
    def form(self) -> str | None:
        """The instruction exists without its qualifiers."""
        is_atomic = self.opcode is Opcode.ATOM
        if is_atomic != bool(self.operation):
            return "atom needs an operation, and nothing else takes one"
        if self.semantics not in _SEMANTICS[self.opcode]:
            return f"{self.opcode} cannot be .{self.semantics}"
        if self.space not in self._spaces:
            return f"this {self.opcode} cannot reach {self.space} memory"
        if is_atomic and self.bits not in (32, 64):
            return "these atomic operations have 32 or 64 bits"
        if self.bits > 64 and self.semantics is Semantics.MMIO:
            return ".mmio takes no vector"
        return None

    @property
    def _spaces(self) -> tuple[Space, ...]:
        if self.semantics is Semantics.NC:
            return (Space.GLOBAL,)
        if self.semantics is Semantics.MMIO or self.bits == 256:
            return Space.GLOBAL, Space.GENERIC
        coherent = (Space.GLOBAL, Space.GENERIC, Space.SHARED, Space.CLUSTER)
        if self.operation or self.semantics not in (Semantics.WEAK, Semantics.VOLATILE):
            return coherent
        is_weak_load = (self.opcode, self.semantics) == (Opcode.LD, Semantics.WEAK)
        return (*coherent, Space.LOCAL, *([Space.CONST] if is_weak_load else []))

    @rule
    def state_space(self) -> str | None:
        """Only an access to global memory takes a qualifier."""
        if self.space not in (Space.GLOBAL, Space.GENERIC) and self.qualifiers:
            return f"{self.space} memory takes no {self._kind(self.qualifiers[0])}"
        return None

    @rule
    def volatility(self) -> str | None:
        """A volatile access takes only a prefetch size, and .mmio nothing."""
        if self.semantics in (Semantics.VOLATILE, Semantics.MMIO):
            for qualifier in self.qualifiers:
                if self.semantics is Semantics.MMIO or not qualifier.endswith("B"):
                    return f".{self.semantics} takes no {self._kind(qualifier)}"
        return None

    @rule
    def atomic_qualifier(self) -> str | None:
        """atom takes only a policy, and a compare-and-swap not even that."""
        if self.operation and (self.l1 or self.l2):
            return f"atom takes no {'L1' if self.l1 else 'L2'} priority"
        return "cas takes no policy" if self.operation is Operation.CAS and self.policy else None

    @rule
    def l2_width(self) -> str | None:
        """An L2 priority needs an access of 256 bits."""
        if self.l2 and self.bits != 256 and not self.operation:
            return f"an L2 priority needs 256 bits, not {self.bits}"
        return None

    @rule
    def prefetch_size(self) -> str | None:
        """Only a load prefetches: 64, 128 or 256 bytes."""
        if self.prefetch and self.opcode is not Opcode.LD:
            return f"{self.opcode} takes no prefetch size"
        return "a prefetch has at least 64 bytes" if self.prefetch == 32 else None

    @staticmethod
    def _kind(qualifier: str) -> str:
        if qualifier.endswith("B"):
            return "prefetch size"
        return "policy" if qualifier.endswith("hint") else f"{qualifier[:2]} priority"

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.opcode, ANYWHERE)
        if self.semantics is Semantics.MMIO:
            yield Requirement(".mmio", MMIO)
        elif self._is_ordered:
            yield Requirement(f".{self.semantics}", ORDERED)
        if self.l1:
            yield Requirement("an L1 priority", since("sm_70", ptx=74))
        if self.prefetch:
            arch = "sm_80" if self.prefetch == 256 else "sm_75"
            yield Requirement(f".L2::{self.prefetch}B", since(arch, ptx=74))
        if self.policy:
            yield Requirement(".L2::cache_hint", since("sm_80", ptx=74))
        if self.space is Space.CLUSTER:
            yield Requirement(".shared::cluster", CLUSTERS)
        if self.bits == 256:
            yield Requirement("an access of 256 bits", WIDE)
        if (self.space, self.semantics) == (Space.LOCAL, Semantics.VOLATILE):
            yield Requirement(".volatile on local memory", VOLATILE_LOCAL)

    @property
    def _is_ordered(self) -> bool:
        return self.semantics not in (Semantics.WEAK, Semantics.NC, Semantics.VOLATILE)

    @property
    def _scope(self) -> Scope:
        return Scope.SYS

    @property
    def qualifiers(self) -> list[str]:
        modifiers = (
            self.l1 and self.l1.modifier,
            self.l2 and self.l2.modifier,
            "L2::cache_hint" if self.policy else None,
            f"L2::{self.prefetch}B" if self.prefetch else None,
        )
        return [modifier for modifier in modifiers if modifier]

    def mnemonic(self, target: PtxTarget) -> str:
        before = {Semantics.WEAK: None, Semantics.NC: None, Semantics.MMIO: "mmio.relaxed"}
        letter = self.operation.type_letter if self.operation else "b"
        return dots(
            *(self.opcode, before.get(self.semantics, self.semantics)),
            (self._is_ordered or bool(self.operation)) and self._scope,
            *(self.space.modifier, self.semantics is Semantics.NC and "nc"),
            *(self.operation and self.operation.removeprefix("f"), *self.qualifiers),
            f"{letter}{self.bits}" if self.bits <= 64 else f"v{self.bits // 32}.b32",
        )

    def operands(self) -> Iterator[Operand]:
        if self.opcode is not Opcode.ST:
            yield data("d", self.bits, is_result=True)
        yield Address("p", self.space)
        if self.opcode is not Opcode.LD:
            yield data("b", self.bits)
        if self.operation is Operation.CAS:
            yield data("c", self.bits)
        if self.policy:
            yield Register("policy", I64)


@dataclass(frozen=True, kw_only=True)
class ScopedAccess(Access):
    """No qualifier depends on the scope, so that is no axis of the family."""

    scope: Scope

    @property
    def _scope(self) -> Scope:
        return Scope.SYS if self.semantics is Semantics.MMIO else self.scope


def data(name: str, bits: int, *, is_result: bool = False) -> Operand:
    if bits in INTEGERS:
        return Register(name, INTEGERS[bits], is_result)
    return vector(name, bits // 32, I32, is_result=is_result)
