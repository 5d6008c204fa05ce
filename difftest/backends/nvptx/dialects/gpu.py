"""The gpu dialect's shuffles, reductions and subgroup matrices, as they are lowered to NVVM."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.dialects.op import AMPERE, VOLTA, GpuOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.dialects import gpu
from difftest.dialects.arrays import Layout, Memref
from difftest.dialects.kernel import Kernel, attributes
from difftest.dialects.types import Numbers, Type
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule


@family("gpu-shuffle-nvvm", groups=["gpu"], section="gpu.shuffle")
class Shuffle(gpu.Shuffle, GpuOp):
    """Move values between the lanes of a warp."""

    @rule
    def words(self) -> str | None:
        """NVVM has shuffles of scalars of 32 and 64 bits."""
        return None if self.type in ("i32", "f32", "i64", "f64") else f"{self.type} is no word"


@family("gpu-all-reduce-nvvm", groups=["gpu"], section="gpu.all_reduce")
class AllReduce(gpu.AllReduce, GpuOp):
    """Reduce a value over a block."""


@family("gpu-subgroup-reduce-nvvm", groups=["gpu"], section="gpu.subgroup_reduce")
class SubgroupReduce(gpu.SubgroupReduce, GpuOp):
    """Reduce a value over a warp or its clusters, with shuffles or with redux.sync."""

    redux: bool = option(False, True)

    @rule
    def instruction(self) -> str | None:
        """MLIR uses redux.sync on a whole warp of i32, but not for a product or without a sign."""
        fits = (
            self.type == "i32" and not self.cluster and self.kind not in ("mul", "minui", "maxui")
        )
        return "that needs shuffles" if self.redux and not fits else None

    def requirements(self) -> list[Requirement]:
        return [Requirement(self.name, AMPERE if self.redux else VOLTA)]

    def rewrites(self, target: PtxTarget) -> list[str]:
        return [] if self.redux else [gpu.EXPANSION]


class _Matrix(NamedTuple):
    name: str
    type: str
    values: Numbers


_ELEMENTWISE: dict[str, Callable[[Numbers, Numbers], Numbers]] = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "maxf": np.maximum,
    "minf": np.minimum,
}


@family("gpu-subgroup-mma-nvvm", groups=["gpu"], section="gpu.subgroup_mma_compute")
class SubgroupMma(GpuOp):
    """Load, multiply and store matrices whose layout is opaque."""

    step: str = axis("compute", "constant_matrix", *_ELEMENTWISE)
    types: str = option("f16-f32", "f16-f16", "si8-i32", "ui8-i32", "f32-f32", "f64-f64")
    """That of A and B, and that of C."""
    shape: str = option("16x16x16", "32x8x16", "8x32x16", "16x16x8", "8x8x4")
    transposed: str = option("none", "a", "b", "c", "d")
    layout: Layout = option(*Layout)
    shared: bool = option(False, True)

    @rule
    def shapes(self) -> str | None:
        """tf32 and f64 have one shape each."""
        own = {"f32-f32": "16x16x8", "f64-f64": "8x8x4"}
        fits = self.shape == own[self.types] if self.types in own else self.shape.endswith("x16")
        return None if fits else f"{self.types} has no shape {self.shape}"

    @rule
    def accumulators(self) -> str | None:
        """The other steps are tried on an accumulator of f16 or f32 alone."""
        is_plain = self.types[:3] == "f16" and self.transposed == "none" and not self.shared
        return None if self.step == "compute" or is_plain else f"{self.step} has no such form"

    @property
    def name(self) -> str:
        return f"gpu.subgroup_mma_{'elementwise' if self.step in _ELEMENTWISE else self.step}"

    def requirements(self) -> list[Requirement]:
        return [Requirement(self.types, VOLTA if self.types.startswith("f16") else AMPERE)]

    def since(self, target: PtxTarget) -> int:
        return 22 if self.types == "f64-f64" else 19

    def write(self, k: Kernel) -> None:
        (m, n, depth), (factor, total) = map(int, self.shape.split("x")), self.types.split("-")
        c = self._load(k, "c", total, k.small(m, n, bound=9))
        if self.step == "compute":
            low, high = {"si8": (-128, 128), "ui8": (0, 256)}.get(factor, (-3, 4))
            a = self._load(k, "a", factor, k.rng.integers(low, high, (m, depth)))
            b = self._load(k, "b", factor, k.rng.integers(low, high, (depth, n)))
            flags = attributes(**{f"{x}_transpose": self.transposed == x for x in "ab"})
            k.emit(f"%d = {self.name} %a, %b, %c", flags, f": {a.type}, {b.type} -> {c.type}")
            d = a.values @ b.values + c.values
        elif self.step == "constant_matrix":
            x = k.input("x", Type(total), np.full(k.threads, k.small(bound=99)))
            k.emit(f"%d = {self.name} {x} : {c.type}")
            d = np.full((m, n), x.values[0])
        else:
            e = self._load(k, "e", total, k.rng.choice([-4, -1, 2, 8], (m, n)))
            k.emit(f"%d = {self.name} {self.step} %c, %e : ({c.type}, {e.type}) -> {c.type}")
            d = _ELEMENTWISE[self.step](c.values * 1.0, e.values)
        memref, place, tile = self._place(k, "d", total, (m, n))
        k.emit(f"gpu.subgroup_mma_store_matrix %d, {place} : {c.type}, {memref.type}")
        tile[...] = d

    def _load(self, k: Kernel, name: str, element: str, values: Numbers) -> _Matrix:
        role = name.upper() if name in "ab" else "C"
        type = f'!gpu.mma_matrix<{"x".join(map(str, values.shape))}x{element}, "{role}Op">'
        memref, place, _ = self._place(k, name, element.lstrip("su"), values)
        k.emit(f"%{name} = gpu.subgroup_mma_load_matrix {place} : {memref.type} -> {type}")
        return _Matrix(f"%{name}", type, values)

    def _place(
        self, k: Kernel, name: str, element: str, matrix: Numbers | tuple[int, int]
    ) -> tuple[Memref, str, Numbers]:
        """A memref with the matrix in its lower right corner, the access to that, and its view."""
        is_transposed, top, left = self.transposed == name, 2, 32
        rows, columns = (matrix if isinstance(matrix, tuple) else matrix.shape)[
            :: -1 if is_transposed else 1
        ]
        contents = Type(element).draw(k.rng, (top + rows) * 2 * left).reshape(-1, 2 * left)
        corner = np.s_[top:, left : left + columns]
        if not isinstance(matrix, tuple):
            contents[corner] = Type(element).cast(matrix.T if is_transposed else matrix)
        memref = k.memref(
            f"{name}_in", element, contents, self.layout, align=32, is_shared=self.shared
        )
        stride, tile = f"{memref.geometry.strides[0]} : index", memref.values[corner]
        settings = attributes(leadDimension=stride, transpose=is_transposed)
        place = f"{memref}[{k.indices(name, top, left)}] {settings}"
        return memref, place, tile.T if is_transposed else tile
