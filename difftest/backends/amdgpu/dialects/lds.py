"""amdgpu's loads to and from the LDS, and its barriers and waits."""

import numpy as np

from difftest.backends.amdgpu.availability import Processors, on
from difftest.backends.amdgpu.dialects.lanes import GFX9
from difftest.backends.amdgpu.dialects.op import AmdgpuOp
from difftest.backends.amdgpu.numerics.transposes import transposed
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.dialects.arrays import Layout
from difftest.dialects.kernel import Kernel
from difftest.dialects.types import I32, Type
from difftest.model.op import axis, family, option

_ORDERINGS = {
    "barrier": "lds_barrier",
    "sched-none": "sched_barrier allow = <none>",
    "sched-valu": "sched_barrier allow = <valu>",
    "sched-memory": "sched_barrier allow = <all_vmem|all_ds>",
    "wait-ds": "memory_counter_wait ds(0)",
    "wait-load": "memory_counter_wait load(0) store(1)",
    "wait-many": "memory_counter_wait load(99) ds(99) exp(9)",
}


@family("amdgpu-ordering", section="amdgpu.lds_barrier")
class Ordering(AmdgpuOp):
    """Store to the LDS, pass a barrier or a wait, and load."""

    form: str = axis(*_ORDERINGS)

    @property
    def name(self) -> str:
        return f"amdgpu.{_ORDERINGS[self.form].split()[0]}"

    def since(self, target: GfxTarget) -> int:
        barrier = 20 if target.isa is Isa.RDNA4 else 19
        return {"barrier": barrier, "sched": 20, "wait": 22}[self.form.split("-")[0]]

    def threads(self, lanes: int) -> int:
        return 2 * lanes

    def write(self, k: Kernel) -> None:
        """Only the barrier lets a thread read what another wave has stored."""
        words, x = k.memref("words", "i32", (k.threads,), is_shared=True), k.input("x", I32)
        source = k.thread[::-1] if self.form == "barrier" else k.thread
        index = k.indices("i", source)
        k.emit(f"memref.store {x}, {words}[%t] : {words.type}")
        k.emit(f"amdgpu.{_ORDERINGS[self.form]}")
        k.emit(f"%r = memref.load {words}[{index}] : {words.type}")
        k.output("%r", I32, x.values[source])
        words.values[...] = x.values


@family("amdgpu-gather-to-lds", section="amdgpu.gather_to_lds")
class GatherToLds(AmdgpuOp):
    """Load from an address in each lane to consecutive words of the LDS."""

    name = "amdgpu.gather_to_lds"
    type: str = axis("f32", "2xf16", "4xi8", "f16", "i8", "4xf32", "8xf16")
    source: Layout = option(*Layout)
    destination: Layout = option(*Layout)

    @property
    def processors(self) -> Processors:
        type = Type.of(self.type)
        return on(Isa.CDNA4) if type.length * type.bits > 32 else GFX9 | on(Isa.RDNA1, Isa.RDNA2)

    def since(self, target: GfxTarget) -> int:
        is_contiguous = self.destination in (Layout.PLAIN, Layout.OFFSET, Layout.SIZED)
        return 21 if is_contiguous and self.processors != on(Isa.CDNA4) else 22

    def write(self, k: Kernel) -> None:
        type = Type.of(self.type)
        room = max(type.length, 32 // type.bits)
        source = k.memref("source", type.element, (8, 16 * room), self.source)
        shape = 2, (k.threads + 4) * room
        tile = k.memref("tile", type.element, shape, self.destination, is_shared=True)
        row, column = np.divmod(k.rng.permutation(128)[: k.threads], 16)
        k.emit(
            f"{self.name} {source}[{k.indices('i', row, column * room)}],",
            f"{tile}[{k.indices('j', 1, 4 * room)}] : {type}, {source.type}, {tile.type}",
        )
        k.emit("rocdl.s.waitcnt 0")
        data = source.values.reshape(8, 16, room)[row, column]
        data[:, type.length :] = 0
        tile.values[1, 4 * room :] = data.ravel()


@family("amdgpu-transpose-load", section="amdgpu.transpose_load")
class TransposeLoad(AmdgpuOp):
    """Load runs of a matrix's columns from the LDS, and give each lane a run of a row."""

    name = "amdgpu.transpose_load"
    type: str = axis("4xf16", "4xbf16", "4xi16", "8xi8", "8xf8E4M3FN")
    layout: Layout = option(*Layout)

    @property
    def processors(self) -> Processors:
        return on(Isa.CDNA4)

    def since(self, target: GfxTarget) -> int:
        return 21

    def write(self, k: Kernel) -> None:
        type = Type.of(self.type)
        tile = k.memref("tile", type.element, (16, 4 * type.length), self.layout, is_shared=True)
        row, column = np.divmod(k.rng.permutation(k.threads), 4)
        place = f"{tile}[{k.indices('i', row, column * type.length)}]"
        k.emit(f"%r = {self.name} {place} : {tile.type} -> {type}")
        runs = tile.values.reshape(16, 4, -1)[row, column].view(np.uint8)
        assert isinstance(k.target, GfxTarget)
        words = transposed(lambda lanes: runs, type.bits, k.target)
        k.output("%r", type, np.ascontiguousarray(words).view(type.dtype))
