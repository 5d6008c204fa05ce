"""A barrier in shared memory, which counts arrivals and the bytes of copies."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.consistency import CLUSTERS
from difftest.backends.nvptx.families.generations import HOPPER
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    I32,
    I64,
    Address,
    Immediate,
    Operand,
    Predicate,
    Register,
    Space,
    Symbol,
)
from difftest.model.spelling import Builtin, Intrinsic, dots

COUNT = Register("count", I32)
STATE = Register("state", I64)
PARITY = Register("parity", I32)
TIME_LIMIT = Register("limit", I32)
_AMPERE = since("sm_80", ptx=70)


@dataclass(frozen=True, kw_only=True)
class OnMbarrier(PtxOp):
    builtins: ClassVar = {19: "*_init *_inval *_arrive *_noinc *_drop *Complete *_wait *_shared"}
    folds_offsets_since: ClassVar = 21
    shares_targets: ClassVar = True

    space: Space = option(Space.SHARED, Space.GENERIC, Space.CLUSTER)

    @property
    def address(self) -> Address:
        return Address("mbar", self.space, holds_data=False)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("mbarrier", _AMPERE)
        if self.space is Space.CLUSTER:
            yield Requirement("an mbarrier in shared::cluster", HOPPER)

    def builtin(self, llvm: int) -> Builtin | None:
        called = super().builtin(llvm)
        return called and called._replace(pointees={self.address.name: "longlong"})

    def _unscoped(self, name: str) -> Intrinsic | None:
        """The first intrinsics, whose names have no scope."""
        name = dots(name.replace("_", "."), self.space.modifier)
        return None if self.space is Space.CLUSTER else self.nvvm(name)

    def _scoped(self, name: str, scope: str) -> Intrinsic | None:
        space = "cta" if self.space is Space.SHARED else "cluster"
        name = f"{name.replace('_', '.')}.scope.{scope}.space.{space}"
        return None if self.space is Space.GENERIC else self.nvvm(name, 22)


@dataclass(frozen=True, kw_only=True)
class Ordered(OnMbarrier):
    scope: str = option("cta", "cluster")
    relaxed: bool = option(False, True)

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.scope == "cluster":
            yield Requirement("the scope cluster", HOPPER)
        if self.relaxed:
            yield Requirement(".relaxed", since("sm_90", ptx=86))

    @property
    def has_defaults(self) -> bool:
        return self.scope == "cta" and not self.relaxed

    def _ending(self, effect: str) -> str:
        order = not self.has_defaults and f"{'relaxed' if self.relaxed else effect}.{self.scope}"
        return dots(order, self.space.modifier, "b64")


class Change(StrEnum):
    INIT = "init"
    INVALIDATE = "inval"
    EXPECT = "expect_tx"
    COMPLETE = "complete_tx"
    TRACK_COPIES = "track"
    """cp.async.mbarrier.arrive, which first adds the arrival that it makes."""
    ARRIVE_AFTER_COPIES = "noinc"


@family("mbarrier", groups=["mbarriers"], section="mbarrier")
class Mbarrier(OnMbarrier):
    """Set an mbarrier up, end it, or tell it of copies."""

    action: Change = axis(*Change)
    scope: str = option("cta", "cluster")

    @property
    def counts_bytes(self) -> bool:
        return self.action in (Change.EXPECT, Change.COMPLETE)

    @rule
    def reach(self) -> str | None:
        """Only the count of bytes can be changed from another CTA."""
        if not self.counts_bytes and self.space is Space.CLUSTER:
            return f"{self._head} cannot reach shared::cluster"
        if not self.counts_bytes and self.scope == "cluster":
            return f"{self._head} has no scope"
        return None

    @property
    def _head(self) -> str:
        if self.action in (Change.TRACK_COPIES, Change.ARRIVE_AFTER_COPIES):
            noinc = self.action is Change.ARRIVE_AFTER_COPIES and "noinc"
            return dots("cp.async.mbarrier.arrive", noinc)
        return f"mbarrier.{self.action}"

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.counts_bytes:
            yield Requirement(self._head, HOPPER)

    def mnemonic(self, target: PtxTarget) -> str:
        order = (self.counts_bytes or self.scope == "cluster") and f"relaxed.{self.scope}"
        return dots(self._head, order, self.space.modifier, "b64")

    def operands(self) -> list[Operand]:
        has_count = self.counts_bytes or self.action is Change.INIT
        return [self.address, COUNT] if has_count else [self.address]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.counts_bytes:
            return self._scoped(self._head, self.scope)
        if self.violations():
            return None
        if self.action is Change.INIT and llvm >= 24:
            passed = self.address.base, COUNT, Immediate("layout", 0, range(1))
            return Intrinsic("llvm.nvvm.mbarrier.init", self.space, arguments=passed)
        return self._unscoped(self._head)


class Arrival(StrEnum):
    ONE = "one"
    COUNT = "count"
    EXPECT = "expect_tx"
    NO_COMPLETE = "noComplete"


@family("mbarrier-arrive", groups=["mbarriers"], section="mbarrier.arrive")
class Arrive(Ordered):
    """Arrive at an mbarrier. A thread that drops out is not expected in later phases."""

    form: Arrival = axis(*Arrival)
    drop: bool = option(False, True)

    @rule
    def no_complete(self) -> str | None:
        """With .noComplete it releases, within its own CTA."""
        if self.form is not Arrival.NO_COMPLETE:
            return None
        if self.space is Space.CLUSTER:
            return ".noComplete cannot reach shared::cluster"
        return None if self.has_defaults else ".noComplete takes only .release.cta"

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.form is Arrival.COUNT:
            yield Requirement("a count without .noComplete", CLUSTERS)
        if self.form is Arrival.EXPECT:
            yield Requirement(".expect_tx", HOPPER)

    @property
    def _head(self) -> str:
        is_named = self.form in (Arrival.EXPECT, Arrival.NO_COMPLETE)
        return dots("mbarrier", "arrive_drop" if self.drop else "arrive", is_named and self.form)

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(self._head, self._ending("release"))

    def operands(self) -> Iterator[Operand]:
        yield Symbol("_") if self.space is Space.CLUSTER else STATE._replace(is_result=True)
        yield self.address
        if self.form is not Arrival.ONE:
            yield COUNT

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.form in (Arrival.COUNT, Arrival.EXPECT):
            return self._scoped(dots(self._head, self.relaxed and "relaxed"), self.scope)
        return self._unscoped(self._head) if self.has_defaults else None


@family("mbarrier-wait", groups=["mbarriers"], section="mbarrier.test_wait / mbarrier.try_wait")
class TestPhase(Ordered):
    """Tell whether a phase of an mbarrier is complete."""

    form: str = axis("test", "try")
    parity: bool = option(False, True)
    limited: bool = option(False, True)
    unscoped: bool = option(False, True)
    """Whether to take the older of two intrinsics for the same instruction."""

    @rule
    def state_space(self) -> str | None:
        """The mbarrier is in the CTA's own memory."""
        return "a wait cannot reach shared::cluster" if self.space is Space.CLUSTER else None

    @rule
    def time_limit(self) -> str | None:
        """Only try_wait takes a time limit."""
        return "test_wait takes no time limit" if self.limited and self.form == "test" else None

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.parity:
            yield Requirement(".parity", since("sm_80", ptx=71))
        if self.form == "try":
            yield Requirement("try_wait", CLUSTERS)

    @property
    def _head(self) -> str:
        return dots(f"mbarrier.{self.form}_wait", self.parity and "parity")

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(self._head, self._ending("acquire"))

    def operands(self) -> Iterator[Operand]:
        yield from (Predicate("d", is_result=True), self.address, PARITY if self.parity else STATE)
        if self.limited:
            yield TIME_LIMIT

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.violations():
            return None
        if self.unscoped:
            is_plain = self._head == "mbarrier.test_wait" and self.has_defaults
            return self._unscoped(self._head) if is_plain else None
        name = dots(self._head, self.limited and "tl", self.relaxed and "relaxed")
        return self._scoped(name, self.scope)


@family("mbarrier-pending", groups=["mbarriers"], section="mbarrier.pending_count")
class PendingCount(PtxOp):
    """Tell how many arrivals were pending before the one that gave a state."""

    builtins: ClassVar = {19: "*"}

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("mbarrier", _AMPERE)

    def mnemonic(self, target: PtxTarget) -> str:
        return "mbarrier.pending_count.b64"

    def operands(self) -> list[Operand]:
        return [Register("d", I32, is_result=True), STATE]

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self.nvvm("mbarrier.pending.count")
