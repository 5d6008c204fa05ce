"""The intrinsics that only order or wait. The IR's own `fence` is in `fence.py`."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from difftest.backends.nvptx.availability import Availability, since
from difftest.backends.nvptx.families.consistency import CLUSTERS
from difftest.backends.nvptx.families.generations import ANYWHERE, HOPPER
from difftest.backends.nvptx.families.warp import MEMBERS
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import I32, Address, Immediate, Operand, Predicate, Register, Space
from difftest.model.spelling import OLDEST_LLVM, Intrinsic, dots

BARRIER = Register("barrier", I32)
COUNT = Register("count", I32)
_RESTRICTED = since("sm_90", ptx=86)
_MAPS = since("sm_90", ptx=83)
_COPIES = since("sm_80", ptx=70)
_SCOPES = ("cta", "cluster", "gpu", "sys")


class _Row(NamedTuple):
    mnemonic: str
    availability: Availability
    llvm: int = OLDEST_LLVM
    operands: tuple[Operand, ...] = ()


def _same(name: str, availability: Availability, llvm: int = OLDEST_LLVM) -> dict[str, _Row]:
    """The row of an intrinsic that is named as its instruction is."""
    return {name.replace("::", "_"): _Row(name, availability, llvm)}


def _restricted(proxy: str, effect: str, space: str) -> dict[str, _Row]:
    head = dots("fence", proxy or None, effect, "sync_restrict")
    name = f"{head.replace('::', '_')}.space.{space}.scope.cluster"
    return {name: _Row(f"{head}::shared::{space}.cluster", _RESTRICTED, 22)}


def _acquire_map(scope: str) -> dict[str, _Row]:
    name = f"fence.proxy.tensormap::generic.acquire.{scope}"
    size = Immediate("size", 128, range(128, 129))
    place = Address("p", Space.GENERIC, holds_data=False)
    return {name.replace("::", "_"): _Row(name, _MAPS, 20, (place, size))}


_FENCES = {
    name: row
    for rows in (
        *(_same(f"membar.{level}", ANYWHERE) for level in ("cta", "gl", "sys")),
        _same("fence.sc.cluster", CLUSTERS),
        _same("fence.mbarrier_init.release.cluster", HOPPER, 22),
        _same("fence.proxy.alias", since("sm_70", ptx=75), 22),
        *(
            _same(f"fence.proxy.async{space}", HOPPER, 22)
            for space in ("", ".global", ".shared::cta", ".shared::cluster")
        ),
        *(_restricted(proxy, "acquire", "cluster") for proxy in ("", "proxy.async::generic")),
        *(_restricted(proxy, "release", "cta") for proxy in ("", "proxy.async::generic")),
        *(_same(f"fence.proxy.tensormap::generic.release.{scope}", _MAPS, 20) for scope in _SCOPES),
        *map(_acquire_map, _SCOPES),
    )
    for name, row in rows.items()
}


@family("membar", groups=["sync"], section="membar/fence")
class Membar(PtxOp):
    """Order accesses: all of them, those of a state space, or those of two proxies."""

    builtins: ClassVar = {19: "membar_* fence_sc_*"}

    form: str = axis(*_FENCES)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(_FENCES[self.form].mnemonic, _FENCES[self.form].availability)

    def mnemonic(self, target: PtxTarget) -> str:
        return _FENCES[self.form].mnemonic

    def operands(self) -> tuple[Operand, ...]:
        return _FENCES[self.form].operands

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self.nvvm(self.form, _FENCES[self.form].llvm)._replace(folds_offsets=False)


@family("barrier", groups=["sync"], section="bar, barrier")
class Barrier(PtxOp):
    """Wait for the threads of a CTA, or tell them that the warp has arrived."""

    builtins: ClassVar = {19: "bar_sync barrier_sync*"}
    shares_targets: ClassVar = True

    action: str = axis("sync", "arrive", "popc", "and", "or")
    aligned: bool = option(False, True)
    counted: bool = option(False, True)

    @rule
    def thread_count(self) -> str | None:
        """An arrival needs a number of threads."""
        is_missing = self.action == "arrive" and not self.counted
        return "barrier.arrive needs a number of threads" if is_missing else None

    @property
    def reduces(self) -> bool:
        return self.action not in ("sync", "arrive")

    @property
    def _verb(self) -> str:
        return dots(self.reduces and "red", self.action)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("barrier", ANYWHERE)

    def mnemonic(self, target: PtxTarget) -> str:
        type = self.reduces and ("u32" if self.action == "popc" else "pred")
        return dots("bar" if self.aligned else "barrier", self._verb, type)

    def operands(self) -> Iterator[Operand]:
        if self.action == "popc":
            yield Register("d", I32, is_result=True)
        elif self.reduces:
            yield Predicate("d", is_result=True)
        yield BARRIER
        if self.counted:
            yield COUNT
        if self.reduces:
            yield Predicate("c")

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if llvm <= 20 and self.action == "sync":
            names = "bar.sync barrier" if self.aligned else "barrier.sync barrier.sync.cnt"
            return self.nvvm(names.split()[self.counted])
        ending = "count" if self.counted else "all"
        name = dots("barrier.cta", self._verb, self.aligned and "aligned", ending)
        return self.nvvm(name, 22 if self.reduces else 21)


def _cluster(action: str, availability: Availability) -> dict[str, _Row]:
    names = (f"barrier.cluster.{action}{ending}" for ending in ("", ".aligned"))
    return {name: _Row(name, availability) for name in names}


_PENDING = Immediate("pending", 0, range(2**31))
_WAITS = {
    "bar.warp.sync": _Row("bar.warp.sync", ANYWHERE, operands=(MEMBERS,)),
    **_cluster("arrive", CLUSTERS),
    **_cluster("arrive.relaxed", HOPPER),
    **_cluster("wait", CLUSTERS),
    "griddepcontrol.launch.dependents": _Row("griddepcontrol.launch_dependents", CLUSTERS, 20),
    "griddepcontrol.wait": _Row("griddepcontrol.wait", CLUSTERS, 20),
    "cp.async.commit.group": _Row("cp.async.commit_group", _COPIES),
    "cp.async.wait.all": _Row("cp.async.wait_all", _COPIES),
    "cp.async.wait.group": _Row("cp.async.wait_group", _COPIES, operands=(_PENDING,)),
}


@family("wait", groups=["sync"], section="Parallel Synchronization and Communication Instructions")
class Wait(PtxOp):
    """Signal or wait for a warp, a cluster, another grid, or a group of copies."""

    builtins: ClassVar = {19: "bar_* *_arrive *_relaxed *cluster_wait cp_*"}
    sampled_axes: ClassVar = ("pending",)

    form: str = axis(*_WAITS)
    pending: int = option(0, 1, 7)

    @rule
    def pending_groups(self) -> str | None:
        """Only a wait for groups of copies can leave some pending."""
        is_stray = self.pending and _PENDING not in _WAITS[self.form].operands
        return "only wait_group takes a number of groups" if is_stray else None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(_WAITS[self.form].mnemonic, _WAITS[self.form].availability)

    def mnemonic(self, target: PtxTarget) -> str:
        return _WAITS[self.form].mnemonic

    def operands(self) -> Iterator[Operand]:
        yield from (x for x in _WAITS[self.form].operands if x != _PENDING)
        if self.pending or _PENDING in _WAITS[self.form].operands:
            yield _PENDING._replace(value=self.pending)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        return None if self.violations() else self.nvvm(self.form, _WAITS[self.form].llvm)
