"""The ops of the amdgpu and gpu dialects that move values between lanes."""

import numpy as np

from difftest.backends.amdgpu.availability import EVERY_GFX, Processors, in_waves_of, on
from difftest.backends.amdgpu.dialects.op import AmdgpuOp
from difftest.backends.amdgpu.numerics.lanes import NOWHERE, dpp_enabled, dpp_sources
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.dialects import gpu
from difftest.dialects.kernel import Kernel, attributes
from difftest.dialects.types import Type
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule

GFX9 = on(Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2, Isa.CDNA3, Isa.CDNA4)
_SCALARS = ("i32", "f32", "f16", "bf16", "i16", "i8", "i64", "f64")
_ANY = (*_SCALARS, "2xf16", "3xi8", "3xf16", "4xi8", "5xi16", "4xf32", "2xf64")
_BY_AMOUNT = ("row_shl", "row_shr", "row_ror")
_OF_GFX9 = ("wave_shl", "wave_shr", "wave_rol", "wave_ror", "row_bcast_15", "row_bcast_31")


@family("amdgpu-dpp", section="amdgpu.dpp")
class Dpp(AmdgpuOp):
    """Permute the lanes of rows. A lane that gets nothing keeps an old value, or takes zero."""

    name = "amdgpu.dpp"
    kind: str = axis("quad_perm", *_BY_AMOUNT, "row_mirror", "row_half_mirror", *_OF_GFX9)
    type: str = option(*_SCALARS)
    amount: int = option(1, 6, 15)
    rows: int = option(15, 5, 10)
    banks: int = option(15, 6)
    bound: bool = option(False, True)

    @rule
    def amounts(self) -> str | None:
        """Only the shifts and the rotation of a row have an amount."""
        return (
            f"{self.kind} has no amount"
            if self.amount > 1 and self.kind not in _BY_AMOUNT
            else None
        )

    @property
    def processors(self) -> Processors:
        return GFX9 if self.kind in _OF_GFX9 else EVERY_GFX

    def since(self, target: GfxTarget) -> int:
        return 20

    def write(self, k: Kernel) -> None:
        old, x = (k.input(name, Type(self.type)) for name in ("old", "x"))
        control, amount = self.kind, self.amount
        argument = f"({amount} : i32)" * (control in _BY_AMOUNT)
        if control == "quad_perm":
            selectors = (2, 0, 3, 3)
            argument = f"([{', '.join(f'{x} : i32' for x in selectors)}])"
            amount = sum(x << 2 * lane for lane, x in enumerate(selectors))
        elif control.startswith("row_bcast"):
            control, amount = "row_bcast", int(control[-2:])
        bound = self.bound and "true"
        settings = attributes(row_mask=self.rows, bank_mask=self.banks, bound_ctrl=bound)
        k.emit(f"%r = {self.name} {old} {x} {self.kind}{argument} {settings} : {x.type}")
        source = dpp_sources(control, amount, k.threads)
        moved = np.where(source == NOWHERE, x.type.cast(0), x.values[source])
        is_written = dpp_enabled(self.rows, self.banks, k.threads) & (
            (source != NOWHERE) | self.bound
        )
        k.output("%r", x.type, np.where(is_written, moved, old.values))


@family("amdgpu-swizzle", section="amdgpu.swizzle_bitmode")
class Swizzle(AmdgpuOp):
    """Read the lane whose number is one's own after an AND, an OR and an XOR."""

    name = "amdgpu.swizzle_bitmode"
    type: str = axis(*_ANY)
    keep: int = option(31, 12, 0)
    set: int = option(0, 3, 16)
    flip: int = option(1, 0, 22)

    def since(self, target: GfxTarget) -> int:
        return 21

    def write(self, k: Kernel) -> None:
        x = k.input("x", Type.of(self.type))
        k.emit(f"%r = {self.name} {x} {self.keep} {self.set} {self.flip} : {x.type}")
        source = k.thread & 32 | (k.thread & self.keep | self.set) ^ self.flip
        k.output("%r", x.type, x.values[source])


@family("amdgpu-permlane-swap", section="amdgpu.permlane_swap")
class PermlaneSwap(AmdgpuOp):
    """Swap the odd and the even rows of 16 or 32 lanes."""

    name = "amdgpu.permlane_swap"
    row: int = axis(16, 32)
    type: str = option(*_ANY)
    fetch: bool = option(False, True)
    bound: bool = option(False, True)

    @property
    def processors(self) -> Processors:
        return on(Isa.CDNA4)

    def since(self, target: GfxTarget) -> int:
        return 22

    def write(self, k: Kernel) -> None:
        x = k.input("x", Type.of(self.type))
        flags = attributes(fetch_inactive=self.fetch and "true", bound_ctrl=self.bound and "true")
        k.emit(f"%r = {self.name} {x} {self.row}", flags, f": {x.type}")
        k.output("%r", x.type, x.values[k.thread ^ self.row])


@family("gpu-shuffle-rocdl", groups=["gpu"], section="gpu.shuffle")
class Shuffle(gpu.Shuffle, AmdgpuOp):
    """Move values between the lanes of a wave."""

    def since(self, target: GfxTarget) -> int:
        by_mode = {"down": 20, "up": 21}.get(self.mode, 19)
        return max(by_mode, 19 if self.type in ("i32", "f32", "i64", "f64") else 21)


@family("gpu-all-reduce-rocdl", groups=["gpu"], section="gpu.all_reduce")
class AllReduce(gpu.AllReduce, AmdgpuOp):
    """Reduce a value over a workgroup."""

    def write(self, k: Kernel) -> None:
        """It also defines the function of AMD's device library that gives a block's size."""
        k.define(
            "llvm.func @__ockl_get_local_size(%axis: i32) -> i64 {",
            "  %x = llvm.mlir.constant(0 : i32) : i32",
            '  %is_x = llvm.icmp "eq" %axis, %x : i32',
            f"  %threads = llvm.mlir.constant({k.threads} : i64) : i64",
            "  %one = llvm.mlir.constant(1 : i64) : i64",
            "  %size = llvm.select %is_x, %threads, %one : i1, i64",
            "  llvm.return %size : i64",
            "}",
        )
        super().write(k)


@family("gpu-subgroup-reduce-rocdl", groups=["gpu"], section="gpu.subgroup_reduce")
class SubgroupReduce(gpu.SubgroupReduce, AmdgpuOp):
    """Reduce a value over a wave or its clusters: with shuffles in 32 lanes, and DPP in 64."""

    def requirements(self) -> list[Requirement]:
        needs_shuffles = self.stride > 1 or Type.of(self.type).shape
        return [Requirement(self.name, in_waves_of(32) if needs_shuffles else EVERY_GFX)]

    def since(self, target: GfxTarget) -> int:
        return 21 if target.wave == 64 else super().since(target)

    def rewrites(self, target: GfxTarget) -> list[str]:
        return [gpu.EXPANSION + f" target={target.arch}" * (target.wave == 64)]


@family("gpu-broadcast-rocdl", groups=["gpu"], section="gpu.subgroup_broadcast")
class Broadcast(AmdgpuOp):
    """Give all active lanes the value of one."""

    name = "gpu.subgroup_broadcast"
    lane: int | None = axis(None, 0, 19)
    """Without one, it is the first that is active."""
    type: str = option(*_SCALARS, "2xf16", "4xf32")
    active: int | None = option(None, 20)

    def since(self, target: GfxTarget) -> int:
        return 22

    def write(self, k: Kernel) -> None:
        x, lane = k.input("x", Type.of(self.type)), self.lane
        which = "first_active_lane" if lane is None else f"specific_lane {k.constant(lane, 'i32')}"
        with k.among(self.active or k.threads):
            k.emit(f"%r = {self.name} {x}, {which} : {x.type}")
            k.output("%r", x.type, x.values[np.full(k.threads, lane or 0)])
