"""nvgpu's tensor copies, and the products of a warpgroup, which take their tiles from those."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.dialects.asynchronous import Mbarrier
from difftest.backends.nvptx.dialects.op import HOPPER, NvgpuOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.dialects.arrays import Layout, Memref
from difftest.dialects.kernel import SHARED, Kernel
from difftest.dialects.types import Numbers, Type
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule

_ROW_BYTES = 128


class _Map(NamedTuple):
    name: str
    type: str
    values: Numbers
    """What its tensor should hold."""

    @classmethod
    def of(
        cls, k: Kernel, name: str, type: Type, values: Numbers, box: Sequence[int], swizzle: int = 0
    ) -> "_Map":
        """The host makes a descriptor, so the kernel is given a pointer to one."""
        tile = f"memref<{''.join(f'{size}x' for size in box)}{type}, {SHARED}>"
        mode = f"swizzle_{swizzle}b" if swizzle else "none"
        settings = f"tensor = {tile}, swizzle = {mode}, l2promo = none, oob = zero"
        own = f"!nvgpu.tensormap.descriptor<{settings}, interleave = none>"
        tensor = k.tensor(f"%{name}", type, values, box, swizzle)
        k.emit(f"%{name}_map = builtin.unrealized_conversion_cast %{name} : !llvm.ptr to {own}")
        return cls(f"%{name}_map", own, tensor)

    def at(self, k: Kernel, corner: Sequence[int]) -> str:
        """As in PTX, the innermost coordinate comes first."""
        return f"{self.name}[{k.indices('corner', *corner[::-1])}]"

    def load(
        self, k: Kernel, corner: Sequence[int], barrier: Mbarrier, tile: Memref, predicate: str
    ) -> None:
        k.emit(
            f"nvgpu.tma.async.load {self.at(k, corner)}, {barrier.name} to {tile}{predicate}",
            f": {self.type}, {barrier.type} -> {tile.type}",
        )


@family("nvgpu-tma", groups=["nvgpu"], section="nvgpu.tma.async.load")
class TensorCopy(NvgpuOp):
    """Copy a box of a tensor to or from shared memory."""

    verb: str = axis("async.load", "async.store", "prefetch.descriptor", "fence.descriptor")
    """An op on the descriptor is followed by a load."""
    rank: int = option(2, 1, 3, 4, 5)
    element: str = option("f32", "f16", "i8")
    corner: str = option("inside", "before", "beyond")
    """Where the box starts. A part of it may lie outside the tensor."""
    layout: Layout = option(Layout.PLAIN, Layout.OFFSET)
    predicated: bool = option(False, True)

    @rule
    def stores(self) -> str | None:
        """A store cannot start before the tensor."""
        is_negative = self.verb == "async.store" and self.corner == "before"
        return "a store has no negative coordinates" if is_negative else None

    @rule
    def descriptors(self) -> str | None:
        """An op on the descriptor has nothing to do with the box."""
        is_plain = (self.rank, self.corner, self.layout) == (2, "inside", Layout.PLAIN)
        return None if is_plain or "async" in self.verb else f"{self.verb} has no box"

    @property
    def name(self) -> str:
        return f"nvgpu.tma.{self.verb}"

    def requirements(self) -> list[Requirement]:
        return [Requirement(self.name, HOPPER)]

    def since(self, target: PtxTarget) -> int:
        return 21 if self.verb == "fence.descriptor" else 19

    def write(self, k: Kernel) -> None:
        type = Type(self.element)
        row = 8 * _ROW_BYTES // type.bits
        box = (*(2, 1, 2, 3)[5 - self.rank :], row)
        shape = [size + 2 for size in box[:-1]] + [2 * row]
        steps = np.array([*[1] * (self.rank - 1), row // 2])
        corner = steps * {"inside": 1, "before": -1, "beyond": 3}[self.corner]
        tensor = _Map.of(k, "tensor", type, type.draw(k.rng, prod(shape)).reshape(shape), box)
        tile = k.memref("tile", self.element, box, self.layout, align=_ROW_BYTES, is_shared=True)
        places = np.indices(box).reshape(self.rank, -1).T + corner
        is_inside = ((places >= 0) & (places < shape)).all(axis=1)
        inside, is_inside = (*places[is_inside].T,), is_inside.reshape(box)
        barrier, is_first = Mbarrier.create(k, 1), k.below(1)
        predicate = f", predicate = {is_first}" * self.predicated
        with k.among(k.threads if self.predicated else 1):
            if "descriptor" in self.verb:
                guard = predicate * (self.verb == "prefetch.descriptor")
                k.emit(f"{self.name} {tensor.name}{guard} : {tensor.type}")
            if self.verb == "async.store":
                k.emit(
                    f"{self.name} {tile} to {tensor.at(k, [*corner])}{predicate}",
                    f": {tile.type} -> {tensor.type}",
                )
                k.emit("nvvm.cp.async.bulk.commit.group")
                k.emit("nvvm.cp.async.bulk.wait_group 0")
                tensor.values[inside] = tile.values[is_inside]
                return
            barrier.expect(k, tile.values.nbytes, predicate)
            tensor.load(k, [*corner], barrier, tile, predicate)
        barrier.wait(k)
        tile.values[...] = 0
        tile.values[is_inside] = tensor.values[inside]


@family("nvgpu-warpgroup", groups=["nvgpu"], section="nvgpu.warpgroup.mma")
class WarpgroupMma(NvgpuOp):
    """Multiply swizzled tiles in shared memory, and store the sum to a memref."""

    name = "nvgpu.warpgroup.mma"
    element: str = axis("f16", "bf16")
    m: int = option(64, 128)
    twice: bool = option(False, True)
    """Whether the product is added to itself."""
    layout: Layout = option(Layout.PLAIN, Layout.PADDED, Layout.OFFSET, Layout.WINDOW)

    def requirements(self) -> list[Requirement]:
        return [Requirement(self.name, since("sm_90a", ptx=80))]

    def threads(self, lanes: int) -> int:
        return 4 * lanes

    def write(self, k: Kernel) -> None:
        type, size = Type(self.element), _ROW_BYTES // 2
        factors = {"a": k.small(self.m, size), "b": k.small(size, size)}
        barrier, descriptors = Mbarrier.create(k, len(factors)), []
        predicate = f", predicate = {k.below(1)}"
        for name, values in factors.items():
            tensor = _Map.of(k, name, type, values, values.shape, _ROW_BYTES)
            tile = k.scratch(f"{name}_tile", type, values.shape, align=8 * _ROW_BYTES)
            barrier.expect(k, 2 * values.size, predicate)
            tensor.load(k, (0, 0), barrier, tile, predicate)
            descriptors.append(f"!nvgpu.warpgroup.descriptor<tensor = {tile.type}>")
            k.emit(
                f"%{name}_descriptor = nvgpu.warpgroup.generate.descriptor {tile}, {tensor.name}",
                f": {tile.type}, {tensor.type} -> {descriptors[-1]}",
            )
        barrier.wait(k)
        total = f"!nvgpu.warpgroup.accumulator<fragmented = vector<{self.m}x{size}xf32>>"
        k.emit(f"%sum0 = nvgpu.warpgroup.mma.init.accumulator -> {total}")
        for step in range(times := 1 + self.twice):
            k.emit(
                f"%sum{step + 1} = {self.name} %a_descriptor, %b_descriptor, %sum{step}",
                f"{{transposeB, waitGroup = 0 : {'i64' if k.llvm >= 20 else 'i32'}}}",
                f": {', '.join(descriptors)}, {total} -> {total}",
            )
        d = k.memref("d", "f32", (self.m, size), self.layout)
        k.emit(f"nvgpu.warpgroup.mma.store %sum{times}, {d} : {total} to {d.type}")
        d.values[...] = times * factors["a"] @ factors["b"]
