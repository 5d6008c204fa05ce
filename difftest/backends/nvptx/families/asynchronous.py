"""What the bulk and the tensor forms of the asynchronous copies share."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.generations import RUBIN
from difftest.backends.nvptx.families.prefetch import Priority, only_normal
from difftest.backends.nvptx.op import PtxOp
from difftest.model.availability import Requirement
from difftest.model.op import PipelineStep, option, rule
from difftest.model.operands import (
    I16,
    I32,
    I64,
    Address,
    Argument,
    Immediate,
    Register,
    Scalar,
    Space,
    flag,
)
from difftest.model.spelling import Intrinsic

POLICY = Register("policy", I64)
MBARRIER = Address("mbar", Space.SHARED, holds_data=False)
MASK_SYNTAX = "| multicast_mask = {mask}|"
HINT_SYNTAX = "| l2_cache_hint = {policy}|"
COMPLETE_TX = "mbarrier::complete_tx::bytes"
SHARED_SPACES = {Space.CLUSTER: "shared::cluster", Space.SHARED: "shared::cta"}


class Report(StrEnum):
    """The pattern that marks data as invalid. `ff` is sought in each element."""

    F32 = "80000000"
    F16 = "8000"
    F8 = "80"
    F4 = "8"
    ONES = "ff"

    @property
    def modifier(self) -> str:
        unit = "element" if self is Report.ONES else "16bytes"
        return f"mbarrier::report::validity::per_{unit}::{self}"


def given(register: Register, is_used: object) -> Argument:
    """The argument for an optional operand. A flag tells the intrinsic to ignore the zero."""
    return register if is_used else Immediate("", 0, range(1), register.type)


def pointer(address: Address, llvm: int) -> Register:
    return address._replace(space=address.space.in_llvm(llvm)).base


@dataclass(frozen=True, kw_only=True)
class Asynchronous(PtxOp):
    modifier_lists: ClassVar = (frozenset({"global", "shared", "shared::cluster"}),)
    implied_modifiers: ClassVar = frozenset({"tile", "cta_group::1"})
    tests_short_pointers: ClassVar = True
    folds_offsets_since: ClassVar = 21

    def _intrinsic(
        self, name: str, *arguments: Argument, since: int, overload: Scalar | None = None
    ) -> Intrinsic:
        return Intrinsic(f"llvm.nvvm.{name}", overload, since, arguments)


@dataclass(frozen=True, kw_only=True)
class Hinted(Asynchronous):
    cache_hint: bool = option(False, True)

    @property
    def hint_modifier(self) -> str | None:
        return "L2::cache_hint" if self.cache_hint else None

    @property
    def hint_operands(self) -> list[Register]:
        return [POLICY] if self.cache_hint else []

    @property
    def policy(self) -> Argument:
        return given(POLICY, self.cache_hint)

    @property
    def hint_flag(self) -> Immediate:
        return flag("cache_hint", self.cache_hint)


@dataclass(frozen=True, kw_only=True)
class Load(Hinted):
    """A copy from global to shared memory, which signals an mbarrier."""

    pipeline_step: ClassVar = PipelineStep.FETCH

    dst: Space = option(Space.CLUSTER, Space.SHARED)
    multicast: int | None = option(None, 16, 32)
    report: Report | None = option(None, *Report)

    @rule
    def multicast_destination(self) -> str | None:
        """Only a copy to the cluster can be multicast."""
        if self.multicast and self.dst is not Space.CLUSTER:
            return "a copy to shared::cta cannot be multicast"
        return None

    def load_requirements(self) -> Iterator[Requirement]:
        if self.dst is Space.SHARED:
            yield Requirement("a copy to shared::cta", since("sm_90", ptx=86))
        if self.multicast == 32:
            yield Requirement("a multicast mask of 32 bits", RUBIN)
        if self.report:
            yield Requirement("a validity report", RUBIN)

    @property
    def destination(self) -> Address:
        return Address("dst", self.dst)

    @property
    def direction(self) -> str:
        return f"{SHARED_SPACES[self.dst]}.global"

    @property
    def completion(self) -> tuple[str | None, ...]:
        multicast = {None: None, 16: "multicast::cluster", 32: "multicast::cluster::32b"}
        return COMPLETE_TX, self.report and self.report.modifier, multicast[self.multicast]

    @property
    def mask(self) -> Register:
        return Register("mask", I32 if self.multicast == 32 else I16)

    @property
    def mask_operands(self) -> list[Register]:
        return [self.mask] if self.multicast else []

    @property
    def report_flag(self) -> Immediate:
        return choice("report", self.report, (None, *Report))


def choice(name: str, value: object, values: tuple[object, ...]) -> Immediate:
    """An argument that picks one of `values`. Any other is numbered just out of range."""
    return Immediate(name, (*values, value).index(value), range(len(values)))


@dataclass(frozen=True, kw_only=True)
class L2Prefetch(Hinted):
    evict: Priority | None = option(None, *Priority)

    @rule
    def priority(self) -> str | None:
        """The priority is normal or last. Normal has no modifier."""
        return "a prefetch cannot evict first" if self.evict is Priority.FIRST else None

    @rule
    def priority_or_hint(self) -> str | None:
        """It takes a priority or a cache hint, but not both."""
        if self.cache_hint and self.evict:
            return "a prefetch cannot take both a priority and a cache hint"
        return None

    def priority_requirements(self) -> Iterator[Requirement]:
        if self.priority_modifier:
            yield Requirement("an eviction priority", RUBIN)

    @property
    def priority_modifier(self) -> str | None:
        return None if self.evict in (None, Priority.NORMAL) else self.evict.modifier

    @property
    def last_arguments(self) -> tuple[Argument, ...]:
        if self.evict:
            return (choice("evict", self.evict, (Priority.NORMAL, Priority.LAST)),)
        return self.policy, self.hint_flag


@dataclass(frozen=True, kw_only=True)
class PriorityChange(Asynchronous):
    evict: Priority = option(*Priority)

    @rule
    def priority(self) -> str | None:
        """The priority is normal."""
        return only_normal(self.evict)

    @property
    def priority_flag(self) -> Immediate:
        return Immediate("evict", list(Priority).index(self.evict), range(1))
