"""Moving lines into and out of the caches: prefetch, prefetchu, applypriority and discard."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.generations import ANYWHERE, HOPPER
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.dialect import INLINE, MlirOp, syntax_for, unit
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import I64, VARIABLE_SPACES, Address, Immediate, Operand, Space
from difftest.model.spelling import Intrinsic, dots
from difftest.model.words import either

PRIORITIES = since("sm_80", ptx=74)
LINE_BYTES = 128


class Priority(StrEnum):
    """How soon a line is evicted."""

    NORMAL = "normal"
    LAST = "last"
    FIRST = "first"

    @property
    def modifier(self) -> str:
        return f"L2::evict_{self}"


class Cache(StrEnum):
    L1 = "L1"
    L2 = "L2"
    UNIFORM = "uniform"
    TENSORMAP = "tensormap"
    SECTOR = "sector"
    """32 bytes of L1, from an address that must be valid."""


_SPACES = {
    Cache.L1: (Space.GENERIC, Space.GLOBAL, Space.LOCAL),
    Cache.L2: (Space.GENERIC, Space.GLOBAL, Space.LOCAL),
    Cache.UNIFORM: (Space.GENERIC,),
    Cache.TENSORMAP: (Space.GENERIC, Space.CONST, Space.PARAM),
    Cache.SECTOR: (Space.GENERIC, Space.GLOBAL),
}


@family("prefetch", groups=["prefetch"], section="prefetch, prefetchu")
class Prefetch(PtxOp):
    """Bring the line that holds an address into a cache."""

    to: Cache = axis(*Cache)
    space: Space = option(*VARIABLE_SPACES, Space.PARAM)
    evict: Priority | None = option(None, *Priority)

    @rule
    def state_space(self) -> str | None:
        """Data comes from global or local memory, and a tensor map from const or param."""
        if self.space not in _SPACES[self.to]:
            return f"a prefetch to {self.to} reads {either(_SPACES[self.to])}, not {self.space}"
        return None

    @rule
    def priority(self) -> str | None:
        """Only a prefetch from global memory to L2 takes one: normal or last."""
        if self.evict and (self.to, self.space) != (Cache.L2, Space.GLOBAL):
            return f"a prefetch from {self.space} to {self.to} takes no priority"
        return "a prefetch cannot evict first" if self.evict is Priority.FIRST else None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("prefetch", ANYWHERE)
        if self.evict:
            yield Requirement("an eviction priority", PRIORITIES)
        if self.to is Cache.TENSORMAP:
            yield Requirement(".tensormap", HOPPER)
        if self.to is Cache.SECTOR:
            yield Requirement(".L1::32B", since("sm_90", ptx=94))

    def mnemonic(self, target: PtxTarget) -> str:
        return self._mnemonic

    @property
    def _mnemonic(self) -> str:
        opcode = "prefetchu" if self.to is Cache.UNIFORM else "prefetch"
        level = {Cache.UNIFORM: "L1", Cache.SECTOR: "L1::32B.valid_addr"}.get(self.to, self.to)
        if self.evict:
            level += f"::evict_{self.evict}"
        return dots(opcode, self.space.modifier, level)

    def operands(self) -> Iterator[Operand]:
        yield Address("p", self.space, holds_data=False)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.to is Cache.TENSORMAP:
            return Intrinsic("llvm.nvvm.prefetch.tensormap", self.space, since=22)
        return Intrinsic(_named_like(self._mnemonic), since=None if self.to is Cache.SECTOR else 21)

    def mlir(self, llvm: int) -> MlirOp | None:
        """A tensor map in param space is given by a generic pointer, and so is another op."""
        if self.to is Cache.SECTOR or self.space is Space.PARAM:
            return None
        pointer, is_map = self.signature().bases, self.to is Cache.TENSORMAP
        if is_map and llvm < 22:
            operands = {"p": pointer, "predicate": ()}
            syntax = "{p}|, predicate = {predicate}| : {p:type}|, {predicate:type}"
            old = MlirOp("nvvm.prefetch.tensormap", operands, syntax=syntax, offered=INLINE)
            return None if self.evict else old
        level = "L1" if self.to is Cache.UNIFORM else not is_map and self.to
        spell = "#nvvm.{}<{}>".format if llvm >= 24 else "#nvvm<{} {}>".format
        attributes = {
            "cacheLevel": spell("prefetch_cache_level", level) if level else None,
            "evictPriority": self.evict and spell("cache_eviction_priority", f"evict_{self.evict}"),
            "tensormap": unit(is_map),
            "uniform": unit(self.to is Cache.UNIFORM),
        }
        head = "level = {cacheLevel:bare}| uniform {uniform}|tensormap {tensormap}|, "
        priority = "evict_priority = {evictPriority:bare}"
        if llvm <= 21:
            syntax = f"{head}|{{p}}|, {priority}| : {{p:type}}"
            return MlirOp("nvvm.prefetch", {"p": pointer}, attributes, syntax=syntax, since=21)
        tail = "{p}|, predicate = {predicate}| : {p:type}|, {predicate:type}"
        return MlirOp(
            "nvvm.prefetch",
            {"p": pointer, "predicate": ()},
            attributes,
            syntax=syntax_for(llvm, f"{head}|{priority}, |{tail}"),
            can_guard=is_map,
        )


def _named_like(mnemonic: str) -> str:
    return "llvm.nvvm." + mnemonic.replace("::", ".").replace("_", ".")


@dataclass(frozen=True, kw_only=True)
class LineOp(PtxOp):
    """An op on one line of L2."""

    space: Space = option(*VARIABLE_SPACES)
    size: int = option(LINE_BYTES, 64, 256)

    @rule
    def state_space(self) -> str | None:
        """The line is in global memory."""
        if self.space not in (Space.GENERIC, Space.GLOBAL):
            return f"{self.family.name} cannot reach {self.space} memory"
        return None

    @rule
    def line_size(self) -> str | None:
        """The size is 128."""
        if self.size != LINE_BYTES:
            return f"{self.family.name} takes a size of {LINE_BYTES}, not {self.size}"
        return None

    @property
    def _level(self) -> str:
        return "L2"

    @property
    def _mnemonic(self) -> str:
        return dots(self.family.name, self.space.modifier, self._level)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.family.name, PRIORITIES)

    def mnemonic(self, target: PtxTarget) -> str:
        return self._mnemonic

    def operands(self) -> Iterator[Operand]:
        yield Address("p", self.space, holds_data=False)
        yield Immediate("size", self.size, range(LINE_BYTES, LINE_BYTES + 1), I64)

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(_named_like(self._mnemonic), since=21)


@family("discard", groups=["prefetch"], section="discard")
class Discard(LineOp):
    """Let L2 drop a line without writing it back."""


@family("applypriority", groups=["prefetch"], section="applypriority")
class ApplyPriority(LineOp):
    """Return a line of L2 to the normal eviction priority."""

    evict: Priority = option(*Priority)

    @rule
    def priority(self) -> str | None:
        """The priority is normal."""
        return only_normal(self.evict)

    @property
    def _level(self) -> str:
        return self.evict.modifier


def only_normal(priority: Priority) -> str | None:
    if priority is not Priority.NORMAL:
        return f"applypriority can apply evict_normal, not evict_{priority}"
    return None
