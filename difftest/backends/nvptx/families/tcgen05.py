"""Tensor memory: allocating it, copying into it, and ordering what is done with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.generations import DATACENTER_BLACKWELL
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.dialect import MlirOp, enum, syntax_until_22
from difftest.model.op import Op, axis, family, option, rule
from difftest.model.operands import (
    I16,
    I32,
    I64,
    VARIABLE_SPACES,
    Address,
    Argument,
    Operand,
    Register,
    Space,
    flag,
)
from difftest.model.spelling import Intrinsic, dots
from difftest.model.words import either

FIRST_LLVM = 21
CTA_GROUPS = range(1, 3)
COLUMNS = Register("columns", I32)
_MANAGEMENT = "Tensor Memory Allocation and Management Instructions"


def tensor_address(name: str) -> Address:
    return Address(name, Space.TENSOR, holds_data=False)


@dataclass(frozen=True, kw_only=True)
class Tcgen05(PtxOp):
    """An instruction of the fifth generation of tensor cores."""

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("tcgen05", DATACENTER_BLACKWELL)


@dataclass(frozen=True, kw_only=True)
class Grouped(Tcgen05):
    """It works on the tensor memory of one CTA, or of a pair."""

    group: int = option(*CTA_GROUPS, 3, 0)

    @rule
    def cta_group(self) -> str | None:
        """A group has one CTA or two."""
        return None if self.group in CTA_GROUPS else f"a group cannot have {self.group} CTAs"

    @property
    def group_modifier(self) -> str:
        return f"cta_group::{self.group}"

    def _name(self, *parts: object) -> str:
        return dots("llvm.nvvm.tcgen05", *parts, f"cg{self.group}")

    def _mlir(self, llvm: int, name: str, syntax: str, **attributes: str | None) -> MlirOp | None:
        """The op on the instruction's inputs. Only the groups that exist have a name."""
        if self.group not in CTA_GROUPS:
            return None
        group = enum("cta_group" if llvm >= 22 else "tcgen05_group", f"cta_{self.group}")
        return MlirOp(
            f"nvvm.tcgen05.{name}",
            {register.name: [register] for register in self.signature().inputs},
            {**attributes, "group": group},
            syntax=syntax_until_22(llvm, syntax),
            since=FIRST_LLVM,
        )


def _arguments(op: Op, llvm: int) -> tuple[Argument, ...]:
    """Of an allocation or its end. LLVM 24 adds a flag for a form that is not modelled."""
    return op.signature().arguments + (flag("exclusive", False),) * (llvm >= 24)


@family("tcgen05-alloc", groups=["tcgen05"], section=_MANAGEMENT)
class Alloc(Grouped):
    """Allocate columns of tensor memory, and write their address to shared memory."""

    space: Space = option(*VARIABLE_SPACES)

    @rule
    def state_space(self) -> str | None:
        """The address is written to the CTA's shared memory."""
        if self.space not in (Space.GENERIC, Space.SHARED):
            return f"tcgen05.alloc cannot reach {self.space} memory"
        return None

    def mnemonic(self, target: PtxTarget) -> str:
        space = "shared::cta" if self.space is Space.SHARED else self.space.modifier
        return dots("tcgen05.alloc", self.group_modifier, "sync.aligned", space, "b32")

    def operands(self) -> Iterator[Operand]:
        yield Address("dst", self.space)
        yield COLUMNS

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if llvm >= 24:
            return Intrinsic(self._name("alloc"), self.space, FIRST_LLVM, _arguments(self, llvm))
        if self.state_space():
            return None
        return Intrinsic(self._name("alloc", self.space.modifier), since=FIRST_LLVM)

    def mlir(self, llvm: int) -> MlirOp | None:
        return self._mlir(llvm, "alloc", "{dst}, {columns} {rest} : {dst:type}, i32")


@family("tcgen05-dealloc", groups=["tcgen05"], section=_MANAGEMENT)
class Dealloc(Grouped):
    """Free columns of tensor memory."""

    def mnemonic(self, target: PtxTarget) -> str:
        return dots("tcgen05.dealloc", self.group_modifier, "sync.aligned.b32")

    def operands(self) -> Iterator[Operand]:
        yield Register("taddr", Space.TENSOR.pointer)
        yield COLUMNS

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(self._name("dealloc"), since=FIRST_LLVM, arguments=_arguments(self, llvm))

    def mlir(self, llvm: int) -> MlirOp | None:
        return self._mlir(llvm, "dealloc", "{taddr}, {columns} {rest} : {taddr:type}, i32")


@family("tcgen05-relinquish", groups=["tcgen05"], section=_MANAGEMENT)
class Relinquish(Grouped):
    """Give up the CTA's right to allocate tensor memory."""

    def mnemonic(self, target: PtxTarget) -> str:
        return dots("tcgen05.relinquish_alloc_permit", self.group_modifier, "sync.aligned")

    def operands(self) -> tuple[Operand, ...]:
        return ()

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(self._name("relinq.alloc.permit"), since=FIRST_LLVM)

    def mlir(self, llvm: int) -> MlirOp | None:
        return self._mlir(llvm, "relinquish_alloc_permit", "{rest}")


class Multicast(StrEnum):
    """Which warps receive the same data."""

    EVEN_AND_ODD = "warpx2_02_13"
    NEIGHBOURS = "warpx2_01_23"
    ALL = "warpx4"


_MULTICASTS: dict[str, tuple[Multicast | None, ...]] = {
    "128x256b": (None,),
    "4x256b": (None,),
    "128x128b": (None,),
    "64x128b": (Multicast.EVEN_AND_ODD, Multicast.NEIGHBOURS),
    "32x128b": (Multicast.ALL,),
}


@family("tcgen05-cp", groups=["tcgen05"], section="tcgen05.cp")
class Copy(Grouped):
    """Copy a matrix from shared memory to tensor memory."""

    modifier_lists = (frozenset(["b8x16", "b6x16_p32", "b4x16_p64"]),)

    shape: str = axis(*_MULTICASTS)
    multicast: Multicast | None = option(None, *Multicast)
    source: str | None = option(None, "b6x16_p32", "b4x16_p64")

    @rule
    def multicast_for_shape(self) -> str | None:
        """64x128b goes to pairs of warps, 32x128b to all four, and no other shape is multicast."""
        if self.multicast not in (allowed := _MULTICASTS[self.shape]):
            wanted = either(multicast or "no multicast" for multicast in allowed)
            return f"{self.shape} takes {wanted}, not {self.multicast or 'none'}"
        return None

    def mnemonic(self, target: PtxTarget) -> str:
        multicast = self.multicast and self.multicast.replace("_", "::", 1)
        formats = self.source and f"b8x16.{self.source}"
        return dots("tcgen05.cp", self.group_modifier, self.shape, multicast, formats)

    def operands(self) -> Iterator[Operand]:
        yield tensor_address("taddr")
        yield Register("desc", I64)

    def intrinsic(self, llvm: int) -> Intrinsic:
        shape = f"{self.shape}_{self.multicast}" if self.multicast else self.shape
        return Intrinsic(self._name("cp", shape, self.source), since=FIRST_LLVM)

    def mlir(self, llvm: int) -> MlirOp | None:
        return self._mlir(
            llvm,
            "cp",
            "{taddr}, {desc} {rest}",
            shape=enum("tcgen05_cp_shape", f"shape_{self.shape}"),
            multicast=enum("tcgen05_cp_multicast", self.multicast),
            srcFormat=enum("tcgen05_cp_src_fmt", self.source),
        )


@family("tcgen05-shift", groups=["tcgen05"], section="tcgen05.shift")
class Shift(Grouped):
    """Move the rows of a matrix in tensor memory down by one."""

    def requirements(self) -> Iterator[Requirement]:
        archs = since("sm_100a", "sm_101a", "sm_103a", "sm_107a", "sm_110a", ptx=86)
        yield Requirement("tcgen05.shift", archs)

    def mnemonic(self, target: PtxTarget) -> str:
        return dots("tcgen05.shift", self.group_modifier, "down")

    def operands(self) -> Iterator[Operand]:
        yield tensor_address("taddr")

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(self._name("shift.down"), since=FIRST_LLVM)

    def mlir(self, llvm: int) -> MlirOp | None:
        return self._mlir(llvm, "shift", "{taddr}| {rest}| : {taddr:type}")


@family("tcgen05-commit", groups=["tcgen05"], section="tcgen05.commit")
class Commit(Grouped):
    """Arrive on an mbarrier once the thread's earlier tcgen05 operations are complete."""

    space: Space = option(Space.SHARED, *(s for s in VARIABLE_SPACES if s is not Space.SHARED))
    multicast: bool = option(False, True)

    @rule
    def state_space(self) -> str | None:
        """The mbarrier is in the cluster's shared memory."""
        if self.space not in (Space.GENERIC, Space.SHARED, Space.CLUSTER):
            return f"tcgen05.commit cannot reach {self.space} memory"
        return None

    def mnemonic(self, target: PtxTarget) -> str:
        # An address in the CTA's shared memory is one in the cluster's, too.
        space = Space.CLUSTER if self.space is Space.SHARED else self.space
        head = dots("tcgen05.commit", self.group_modifier, "mbarrier::arrive::one")
        return dots(head, space.modifier, self.multicast and "multicast::cluster", "b64")

    def operands(self) -> Iterator[Operand]:
        yield Address("mbar", self.space, holds_data=False)
        if self.multicast:
            yield Register("mask", I16)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        stem = dots("commit", self.multicast and "mc")
        if llvm >= 24:
            first = 24 if self.space is Space.CLUSTER else FIRST_LLVM
            overload = (self.space, I16) if self.multicast else self.space
            return Intrinsic(self._name(stem), overload, first)
        if self.space not in (Space.GENERIC, Space.SHARED):
            return None
        return Intrinsic(self._name(stem, self.space.modifier), since=FIRST_LLVM)

    def mlir(self, llvm: int) -> MlirOp | None:
        syntax = "{mbar}|, multicast_mask = {mask}| {rest} : {mbar:type}|, {mask:type}"
        op = self._mlir(llvm, "commit", syntax)
        return op if not op or self.intrinsic(llvm) else replace(op, offered=())


@family("tcgen05-wait", groups=["tcgen05"], section="tcgen05.wait")
class Wait(Tcgen05):
    """Wait for the thread's earlier loads from tensor memory, or for its stores."""

    on: str = axis("ld", "st")

    def mnemonic(self, target: PtxTarget) -> str:
        return f"tcgen05.wait::{self.on}.sync.aligned"

    def operands(self) -> tuple[Operand, ...]:
        return ()

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(f"llvm.nvvm.tcgen05.wait.{self.on}", since=FIRST_LLVM)

    def mlir(self, llvm: int) -> MlirOp:
        return _of_kind(llvm, "wait", "load" if self.on == "ld" else "store")


@family("tcgen05-fence", groups=["tcgen05"], section="tcgen05.fence")
class Fence(Tcgen05):
    """Order tcgen05 operations before a synchronization of threads, or after one."""

    side: str = axis("before", "after")

    def mnemonic(self, target: PtxTarget) -> str:
        return f"tcgen05.fence::{self.side}_thread_sync"

    def operands(self) -> tuple[Operand, ...]:
        return ()

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(f"llvm.nvvm.tcgen05.fence.{self.side}.thread.sync", since=FIRST_LLVM)

    def mlir(self, llvm: int) -> MlirOp:
        return _of_kind(llvm, "fence", self.side)


def _of_kind(llvm: int, name: str, kind: str) -> MlirOp:
    attributes = {"kind": enum(f"tcgen05_{name}", kind)}
    syntax = syntax_until_22(llvm, "{kind:angle}")
    return MlirOp(f"nvvm.tcgen05.{name}", {}, attributes, syntax=syntax, since=FIRST_LLVM)
