"""nvgpu's asynchronous copies and mbarriers."""

from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.dialects.op import AMPERE, HOPPER, NvgpuOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.dialects.arrays import Layout
from difftest.dialects.kernel import Kernel, attributes
from difftest.dialects.types import I32, Type
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule

_TOKEN = "!nvgpu.mbarrier.token"
_TICKS = 10_000


@family("nvgpu-async-copy", groups=["nvgpu"], section="nvgpu.device_async_copy")
class AsyncCopy(NvgpuOp):
    """Copy to shared memory in two groups, and read each as soon as a wait covers it."""

    name = "nvgpu.device_async_copy"
    element: str = axis("f32", "f16", "i8", "f64")
    bytes: int = axis(16, 8, 4)
    partial: bool = option(False, True)
    """Whether fewer elements are read than written."""
    bypass: bool = option(False, True)
    source: Layout = option(*Layout)
    destination: Layout = option(*Layout)

    @rule
    def size(self) -> str | None:
        """A copy is of whole elements, and only one of 16 bytes can bypass L1."""
        if Type(self.element).bits > 8 * self.bytes or (self.bypass and self.bytes != 16):
            return f"there is no such copy of {self.bytes} bytes"
        return None

    def write(self, k: Kernel) -> None:
        type = Type(self.element)
        count = 8 * self.bytes // type.bits
        source = k.memref("source", self.element, (8, 8 * count), self.source)
        tile = k.memref("tile", self.element, (16, 4 * count), self.destination, is_shared=True)
        reads = []
        for group, cells in enumerate(k.rng.permutation(64).reshape(2, 32)):
            there, here = np.divmod(k.rng.permutation(cells), 8), np.divmod(cells, 4)
            read = k.rng.integers(count + 1, size=32) if self.partial else np.full(32, count)
            place = f"{tile}[{k.indices(f'to{group}_', here[0], here[1] * count)}]"
            operands = [f"{source}[{k.indices(f'from{group}_', there[0], there[1] * count)}]"]
            operands += [place, str(count)]
            operands += [k.indices(f"count{group}_", read)] if self.partial else []
            k.emit(
                f"%copy{group} = {self.name} {', '.join(operands)}",
                attributes(bypassL1=self.bypass),
                f": {source.type} to {tile.type}",
            )
            k.emit(f"%group{group} = nvgpu.device_async_create_group %copy{group}")
            data = source.values.reshape(8, 8, count)[there]
            data[np.arange(count) >= read[:, None]] = 0
            tile.values[here[0][:, None], here[1][:, None] * count + np.arange(count)] = data
            reads.append((place, data[:, 0]))
        for group, (place, first) in enumerate(reads):
            k.emit(f"nvgpu.device_async_wait %group{group}", attributes(numGroups=not group and 1))
            k.emit(f"%r{group} = memref.load {place} : {tile.type}")
            k.output(f"%r{group}", type, first)


class Mbarrier(NamedTuple):
    """One of a group."""

    name: str
    type: str

    @classmethod
    def create(cls, k: Kernel, count: int, index: int = 0) -> "Mbarrier":
        """The last of its group, which waits for `count` arrivals. The others wait for more."""
        space = "memorySpace = #gpu.address_space<workgroup>"
        type = f"!nvgpu.mbarrier.group<{space}, num_barriers = {index + 1}>"
        k.emit(f"%barriers = nvgpu.mbarrier.create -> {type}")
        is_first = k.below(1)
        for number in reversed(range(index + 1)):
            name, arrivals = f"%barriers[{k.constant(number)}]", count + index - number
            operands = f"{name}, {k.constant(arrivals)}, predicate = {is_first}"
            k.emit(f"nvgpu.mbarrier.init {operands} : {type}")
        k.emit("gpu.barrier")
        return cls(f"%barriers[{k.constant(index)}]", type)

    def expect(self, k: Kernel, size: int, predicate: str = "") -> None:
        operands = f"{self.name}, {k.constant(size)}{predicate}"
        k.emit(f"nvgpu.mbarrier.arrive.expect_tx {operands} : {self.type}")

    def wait(self, k: Kernel, phase: int = 0) -> None:
        operands = f"{self.name}, {k.constant(phase % 2, 'i1')}, {k.constant(_TICKS)}"
        k.emit(f"nvgpu.mbarrier.try_wait.parity {operands} : {self.type}")


@family("nvgpu-mbarrier", groups=["nvgpu"], section="nvgpu.mbarrier.create")
class Mbarriers(NvgpuOp):
    """Have two warps arrive at an mbarrier, test it, and wait for its phases."""

    verb: str = axis("arrive", "arrive.nocomplete", "try_wait.parity", "arrive.expect_tx", "get")
    index: int = option(0, 1, 5)

    @property
    def name(self) -> str:
        return f"nvgpu.mbarrier.{self.verb}"

    def requirements(self) -> list[Requirement]:
        is_new = self.verb in ("try_wait.parity", "arrive.expect_tx")
        return [Requirement(self.name, HOPPER if is_new else AMPERE)]

    def since(self, target: PtxTarget) -> int:
        return 21 if self.verb == "get" else 19

    def threads(self, lanes: int) -> int:
        return 2 * lanes

    def write(self, k: Kernel) -> None:
        early = 2 * (self.verb == "arrive.nocomplete")
        barrier = Mbarrier.create(k, (1 + early) * k.threads, self.index)
        if self.verb == "get":
            for name, number in (("%first", 0), ("%own", self.index)):
                k.emit(
                    f"{name} = {self.name} %barriers[{k.constant(number)}] : {barrier.type} -> i32"
                )
            k.emit("%distance = arith.subi %own, %first : i32")
            k.output("%distance", I32, np.full(k.threads, 8 * self.index))
        elif self.verb in ("arrive", "arrive.nocomplete"):
            if early:
                self._arrive(
                    k, barrier, "early", f"{self.name} {barrier.name}, {k.constant(early)}"
                )
            self._arrive(k, barrier, "last", f"nvgpu.mbarrier.arrive {barrier.name}")
        else:
            self._exchange(k, barrier)

    def _arrive(self, k: Kernel, barrier: Mbarrier, name: str, op: str) -> None:
        k.emit(f"%{name} = {op} : {barrier.type} -> {_TOKEN}")
        k.emit("gpu.barrier")
        operands = f"{barrier.name}, %{name} : {barrier.type}, {_TOKEN}"
        k.emit(f"%{name}_done = nvgpu.mbarrier.test.wait {operands}")
        k.flag(f"%{name}_done", name == "last")
        k.emit("gpu.barrier")

    def _exchange(self, k: Kernel, barrier: Mbarrier) -> None:
        """In each of two phases, only the mbarrier orders a store before the other warp's load."""
        words = k.memref("words", "i32", (2, k.threads), is_shared=True)
        other = k.indices("other", k.thread[::-1])
        for phase in range(2):
            x, row = k.input(f"x{phase}", I32), k.constant(phase)
            k.emit(f"memref.store {x}, {words}[{row}, %t] : {words.type}")
            if self.verb == "arrive.expect_tx":
                barrier.expect(k, 0)
            else:
                operands = f"{barrier.name} : {barrier.type} -> {_TOKEN}"
                k.emit(f"%token{phase} = nvgpu.mbarrier.arrive {operands}")
            barrier.wait(k, phase)
            k.emit(f"%r{phase} = memref.load {words}[{row}, {other}] : {words.type}")
            k.output(f"%r{phase}", I32, x.values[::-1])
            words.values[phase] = x.values
