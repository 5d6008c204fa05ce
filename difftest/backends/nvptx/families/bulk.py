"""Asynchronous operations on a range of bytes. PTX ISA, "Bulk copy"."""

from collections.abc import Iterator
from enum import StrEnum

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.asynchronous import (
    COMPLETE_TX,
    HINT_SYNTAX,
    MASK_SYNTAX,
    MBARRIER,
    Asynchronous,
    Hinted,
    L2Prefetch,
    Load,
    PriorityChange,
    choice,
    given,
    pointer,
)
from difftest.backends.nvptx.families.generations import HOPPER, RUBIN
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.dialect import MlirOp, syntax_for, unit
from difftest.model.op import PipelineStep, axis, family, option, rule
from difftest.model.operands import I16, I32, Address, Immediate, Operand, Register, Space, flag
from difftest.model.spelling import OLDEST_LLVM, Intrinsic, dots

BULK = Requirement("cp.async.bulk", HOPPER)
SIZE = Register("size", I32)
GLOBAL_SOURCE = Address("src", Space.GLOBAL)
SHARED_SOURCE = Address("src", Space.SHARED)
MARGINS = (Register("left", I32), Register("right", I32))
BYTE_MASK = Register("mask", I16)
BOTH_TYPES = " : {dst:type}, {src:type}"


class Scope(StrEnum):
    CTA = "cta"
    CLUSTER = "cluster"
    GPU = "gpu"
    SYS = "sys"


@family("bulk-load", groups=["tma"], section="cp.async.bulk")
class BulkLoad(Load):
    """Copy bytes from global to shared memory."""

    relaxed: Scope | None = option(None, *Scope)
    ignore_oob: bool = option(False, True)

    @rule
    def ragged_edges(self) -> str | None:
        """.ignore_oob is for a copy to shared::cta, without a report."""
        if self.ignore_oob and self.dst is not Space.SHARED:
            return "a copy to shared::cluster cannot take .ignore_oob"
        return ".ignore_oob rules out a report" if self.ignore_oob and self.report else None

    def requirements(self) -> Iterator[Requirement]:
        yield BULK
        if self.ignore_oob:
            yield Requirement(".ignore_oob", since("sm_90", ptx=92))
        if self.relaxed:
            yield Requirement(".relaxed", since("sm_90a", "sm_100f", "sm_110f", ptx=93))
        yield from self.load_requirements()

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(
            *("cp.async.bulk", self.relaxed and f"relaxed.{self.relaxed}", self.direction),
            *(*self.completion, self.hint_modifier),
            *(self.ignore_oob and "ignore_oob", self.relaxed and "b128"),
        )

    def operands(self) -> list[Operand]:
        return [
            self.destination,
            GLOBAL_SOURCE,
            SIZE,
            *(MARGINS if self.ignore_oob else ()),
            MBARRIER,
            *self.mask_operands,
            *self.hint_operands,
        ]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        to_cluster = self.dst is Space.CLUSTER
        if self.ignore_oob if to_cluster else self.multicast:
            return None
        is_recent = self.relaxed or self.report or self.ignore_oob or self.multicast == 32
        if is_recent and llvm < 24:
            return None
        arguments = [pointer(self.destination, llvm), MBARRIER.base, GLOBAL_SOURCE.base, SIZE]
        if to_cluster:
            rest = [given(self.mask, self.multicast), self.policy]
            rest += [flag("multicast", self.multicast), self.hint_flag]
        elif llvm < 24:
            rest = [self.policy, self.hint_flag]
        else:
            rest = [*(given(margin, self.ignore_oob) for margin in MARGINS), self.policy]
            rest += [self.hint_flag, flag("ignore_oob", self.ignore_oob)]
        rest += [choice("scope", self.relaxed, (*Scope,))] if self.relaxed else []
        rest += [self.report_flag] if llvm >= 24 else []
        name = f"cp.async.bulk.global.to.shared.{'cluster' if to_cluster else 'cta'}"
        return self._intrinsic(
            dots(name, self.relaxed and "relaxed"),
            *arguments,
            *rest,
            since=24 if is_recent else 20 if to_cluster else 22,
            overload=self.mask.type if to_cluster and llvm >= 24 else None,
        )

    def mlir(self, llvm: int) -> MlirOp | None:
        if self.relaxed or self.report or self.ignore_oob or self.multicast == 32:
            return None
        if self.dst is Space.SHARED and llvm < 22:
            return None
        return MlirOp(
            "nvvm.cp.async.bulk.shared.cluster.global",
            {
                "dst": [pointer(self.destination, llvm)],
                "src": [GLOBAL_SOURCE.base],
                "mbar": [MBARRIER.base],
                "size": [SIZE],
                "mask": self.mask_operands,
                "policy": self.hint_operands,
            },
            syntax=syntax_for(
                llvm, "{dst}, {src}, {mbar}, {size}" + MASK_SYNTAX + HINT_SYNTAX + BOTH_TYPES
            ),
            since=20,
            is_segmented=True,
        )


@family("bulk-store", groups=["tma"], section="cp.async.bulk")
class BulkStore(Hinted):
    """Copy bytes from the CTA's shared memory to global memory, or to another CTA."""

    pipeline_step = PipelineStep.SEND

    dst: Space = option(Space.GLOBAL, Space.CLUSTER)
    bytemask: bool = option(False, True)

    @rule
    def global_options(self) -> str | None:
        """Only a copy to global memory takes a cache hint or a byte mask."""
        if self.dst is Space.CLUSTER and (self.cache_hint or self.bytemask):
            return f"a copy between CTAs takes no {'cache hint' if self.cache_hint else 'mask'}"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield BULK
        if self.bytemask:
            yield Requirement(".cp_mask", since("sm_100", ptx=86))

    def mnemonic(self, target: PtxTarget) -> str:
        completion = "bulk_group" if self.dst is Space.GLOBAL else COMPLETE_TX
        return dots(
            *("cp.async.bulk", self.dst.modifier, "shared::cta", completion),
            *(self.hint_modifier, self.bytemask and "cp_mask"),
        )

    def operands(self) -> list[Operand]:
        return [
            Address("dst", self.dst),
            SHARED_SOURCE,
            SIZE,
            *([MBARRIER] if self.dst is Space.CLUSTER else []),
            *self.hint_operands,
            *([BYTE_MASK] if self.bytemask else []),
        ]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        dst, src = pointer(Address("dst", self.dst), llvm), SHARED_SOURCE.base
        name = f"cp.async.bulk.shared.cta.to.{self.dst}"
        if self.violations():
            return None
        if self.dst is Space.CLUSTER:
            return self._intrinsic(name, dst, MBARRIER.base, src, SIZE, since=20)
        arguments = (dst, src, SIZE, self.policy, self.hint_flag)
        if self.bytemask:
            return self._intrinsic(f"{name}.bytemask", *arguments, BYTE_MASK, since=21)
        return self._intrinsic(name, *arguments, since=20)

    def mlir(self, llvm: int) -> MlirOp | None:
        if self.violations() or (self.bytemask and llvm < 21):
            return None
        ends = {"dst": [pointer(Address("dst", self.dst), llvm)], "src": [SHARED_SOURCE.base]}
        if self.dst is Space.CLUSTER:
            return MlirOp(
                "nvvm.cp.async.bulk.shared.cluster.shared.cta",
                {**ends, "mbar": [MBARRIER.base], "size": [SIZE]},
                syntax=syntax_for(llvm, "{dst}, {src}, {mbar}, {size}" + BOTH_TYPES),
                since=20,
            )
        mask = {"mask": [BYTE_MASK] if self.bytemask else []} if llvm >= 21 else {}
        return MlirOp(
            "nvvm.cp.async.bulk.global.shared.cta",
            {**ends, "size": [SIZE], "policy": self.hint_operands, **mask},
            syntax=syntax_for(
                llvm, "{dst}, {src}, {size}" + HINT_SYNTAX + " byte_mask = {mask}|" + BOTH_TYPES
            ),
            since=20,
            is_segmented=bool(mask),
        )


@family("bulk-prefetch", groups=["tma"], section="cp.async.bulk.prefetch")
class BulkPrefetch(L2Prefetch):
    """Bring bytes of global memory into L2."""

    def requirements(self) -> Iterator[Requirement]:
        yield BULK
        yield from self.priority_requirements()

    def mnemonic(self, target: PtxTarget) -> str:
        return dots("cp.async.bulk.prefetch.L2.global", self.hint_modifier, self.priority_modifier)

    def operands(self) -> list[Operand]:
        return [GLOBAL_SOURCE, SIZE, *self.hint_operands]

    def intrinsic(self, llvm: int) -> Intrinsic:
        name = f"cp.async.bulk.prefetch.{'evict.priority' if self.evict else 'L2'}"
        arguments = (GLOBAL_SOURCE.base, SIZE, *self.last_arguments)
        return self._intrinsic(name, *arguments, since=24 if self.evict else 20)

    def mlir(self, llvm: int) -> MlirOp | None:
        if self.evict:
            return None
        return MlirOp(
            "nvvm.cp.async.bulk.prefetch",
            {"src": [GLOBAL_SOURCE.base], "size": [SIZE], "policy": self.hint_operands},
            syntax=syntax_for(llvm, "{src}, {size}" + HINT_SYNTAX + " : {src:type}"),
            since=21,
        )


@family("applypriority-bulk", groups=["prefetch"], section="applypriority.async.bulk")
class BulkApplyPriority(PriorityChange):
    """Return bytes in L2 to the normal eviction priority."""

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("applypriority.async.bulk", RUBIN)

    def mnemonic(self, target: PtxTarget) -> str:
        return f"applypriority.async.bulk.global.bulk_group.{self.evict.modifier}"

    def operands(self) -> list[Operand]:
        return [GLOBAL_SOURCE, SIZE]

    def intrinsic(self, llvm: int) -> Intrinsic:
        name = "applypriority.async.bulk.evict.priority"
        arguments = (GLOBAL_SOURCE.base, SIZE, self.priority_flag)
        return self._intrinsic(name, *arguments, since=24)


class Step(StrEnum):
    COMMIT = "commit"
    WAIT = "wait"


@family("bulk-group", groups=["tma"], section="Bulk and Tensor copy completion instructions")
class BulkGroup(Asynchronous):
    """Close a group of copies, or wait until no more than `pending` groups are unfinished."""

    step: Step = axis(*Step)
    pending: int = option(0, 1, 63)
    read: bool = option(False, True)

    @rule
    def wait_options(self) -> str | None:
        """Only a wait takes a count, or .read."""
        if self.step is Step.COMMIT and (self.pending or self.read):
            return f"commit_group takes no {'count' if self.pending else '.read'}"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield BULK

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(f"cp.async.bulk.{self.step}_group", self.read and "read")

    def operands(self) -> Iterator[Operand]:
        if self.step is Step.WAIT or self.pending:
            yield Immediate("pending", self.pending, range(2**31))

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        name = dots(f"llvm.nvvm.cp.async.bulk.{self.step}.group", self.read and "read")
        return None if self.violations() else Intrinsic(name, since=OLDEST_LLVM)

    def mlir(self, llvm: int) -> MlirOp | None:
        if self.step is Step.COMMIT:
            commit = MlirOp("nvvm.cp.async.bulk.commit.group", {}, syntax="{rest}")
            return None if self.violations() else commit
        attributes = {"group": f"{self.pending} : i32", "read": unit(self.read)}
        syntax = syntax_for(llvm, "{group:bare}| {rest}", "{group:bare}| read {read}")
        return MlirOp("nvvm.cp.async.bulk.wait_group", {}, attributes, syntax=syntax)
