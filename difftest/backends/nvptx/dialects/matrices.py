"""nvgpu's ops on the fragments of a warp, and its reciprocal."""

from functools import partial

import numpy as np

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.dialects.op import NvgpuOp
from difftest.backends.nvptx.numerics.fragments import coordinates
from difftest.backends.nvptx.targets import PtxTarget
from difftest.dialects.arrays import Layout
from difftest.dialects.kernel import Kernel, Value, attributes
from difftest.dialects.types import Numbers, Type
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule


@family("nvgpu-ldmatrix", groups=["nvgpu"], section="nvgpu.ldmatrix")
class Ldmatrix(NvgpuOp):
    """Load tiles of 8 rows of 16 bytes from shared memory. Each lane names one row."""

    name = "nvgpu.ldmatrix"
    tiles: int = axis(1, 2, 4)
    element: str = option("f16", "bf16", "f32", "i8", "i32")
    transpose: bool = option(False, True)
    layout: Layout = option(*Layout)

    @rule
    def transposition(self) -> str | None:
        """Only elements of 16 bits can be transposed."""
        is_other = self.transpose and Type(self.element).bits != 16
        return f"{self.element} cannot be transposed" if is_other else None

    def write(self, k: Kernel) -> None:
        run = 32 // Type(self.element).bits
        source = k.memref("source", self.element, (16, 8 * run), self.layout, is_shared=True)
        row, half = np.divmod(k.rng.permutation(32), 2)
        type = Type(self.element, (self.tiles, run))
        k.emit(
            f"%r = nvgpu.ldmatrix {source}[{k.indices('i', row, half * 4 * run)}]",
            attributes(numTiles=self.tiles, transpose=str(self.transpose).lower()),
            f": {source.type} -> {type}",
        )
        tiles = source.values.reshape(16, 2, -1)[row, half].reshape(4, 8, -1)[: self.tiles]
        tiles = tiles.swapaxes(1, 2) if self.transpose else tiles
        k.output("%r", type, tiles.reshape(self.tiles, 32, run).swapaxes(0, 1))


def _draw(k: Kernel, element: str, *shape: int) -> Numbers:
    type = Type(element)
    if type.is_float:
        return k.small(*shape, bound=3)
    limit = 2 ** min(type.bits - 1, 20)
    return k.rng.integers(-limit, limit, shape)


def _fragment(k: Kernel, name: str, element: str, matrix: Numbers) -> Value:
    """A row of the vector is a register of A or B, or two neighbours in C. B is given as N by K."""
    run = 2 if name == "c" else max(1, 32 // Type(element).bits)
    held = matrix[coordinates(*matrix.shape, run)]
    return k.input(name, Type(element, (held.shape[1] // run, run)), held)


def _multiply(k: Kernel, op: str, form: str, a: Numbers, dense: Numbers, **more: object) -> None:
    """`a` is what is stored of `dense`."""
    (m, depth), n, (_, factor, total) = dense.shape, 8, form.split("-")
    b, c = _draw(k, factor, n, depth), _draw(k, total, m, n)
    operands = [*map(partial(_fragment, k), "abc", (factor, factor, total), (a, b, c))]
    k.emit(
        f"%d = {op}",
        attributes(mmaShape=[m, n, depth], tf32Enabled=factor == "f32", **more),
        f": ({', '.join(str(x.type) for x in operands)}) -> {operands[2].type}",
    )
    k.output("%d", operands[2].type, (dense @ b.T + c)[coordinates(m, n, 2)])


def _draw_a(k: Kernel, form: str) -> Numbers:
    shape, factor, _ = form.split("-")
    m, _, depth = map(int, shape.split("x"))
    return _draw(k, factor, m, depth)


@family("nvgpu-mma", groups=["nvgpu"], section="nvgpu.mma.sync")
class Mma(NvgpuOp):
    """Multiply dense matrices, whose fragments are vectors."""

    name = "nvgpu.mma.sync"
    form: str = axis(
        *(f"16x8x{k}-{types}" for k in (16, 8) for types in ("f16-f16", "f16-f32", "bf16-f32")),
        *(f"{shape}-i8-i32" for shape in ("16x8x32", "16x8x16", "8x8x16")),
        *(f"{shape}-i4-i32" for shape in ("16x8x64", "16x8x32", "8x8x32")),
        *("16x8x8-f32-f32", "16x8x4-f32-f32", "8x8x4-f64-f64"),
    )
    """The shape, the type of A and B, and that of C."""

    def write(self, k: Kernel) -> None:
        a = _draw_a(k, self.form)
        _multiply(k, f"{self.name} (%a, %b, %c)", self.form, a, a)


@family("nvgpu-mma-sp", groups=["nvgpu"], section="nvgpu.mma.sp.sync")
class SparseMma(NvgpuOp):
    """Multiply a matrix that stores two of each four elements by a dense one."""

    name = "nvgpu.mma.sp.sync"
    form: str = axis(
        *(f"16x8x{k}-{types}" for k in (32, 16) for types in ("f16-f16", "f16-f32", "bf16-f32")),
        *("16x8x64-i8-i32", "16x8x32-i8-i32"),
    )
    selector: int = option(0, 1)

    @rule
    def selectors(self) -> str | None:
        """If all lanes hold metadata, there are none to choose from."""
        return "the selector must be 0" if self.selector and "x64" in self.form else None

    def requirements(self) -> list[Requirement]:
        return [Requirement(self.name, since("sm_80", ptx=71))]

    def write(self, k: Kernel) -> None:
        """PTX ISA, "Matrix fragments for multiply-accumulate operation with sparse matrix A"."""
        drawn = _draw_a(k, self.form)
        chunks = drawn.shape[1] // 4
        pairs = np.sort(k.rng.random((32, 8, 4)).argsort()[..., :2])
        row, chunk = np.indices((16, chunks))
        if "i8" in self.form:
            holder, field = row // 8 + chunk // 8 * 2, chunk % 8
        else:
            holder, field = chunk // 4, row // 8 * 4 + chunk % 4
        lane = row % 8 * 4 + self.selector * (chunks // 4) + holder
        columns = (4 * chunk[..., None] + pairs[lane, field]).reshape(16, -1)
        stored, dense = np.take_along_axis(drawn, columns, 1), np.zeros_like(drawn)
        np.put_along_axis(dense, columns, stored, 1)
        metadata = pairs.reshape(32, 2, 8) @ 4 ** np.arange(8)
        op = f"{self.name} (%a, %b, %c) metadata ({k.input('e', Type.of('2xi16'), metadata)})"
        _multiply(k, op, self.form, stored, dense, sparsitySelector=self.selector)


@family("nvgpu-rcp", groups=["nvgpu"], section="nvgpu.rcp")
class Reciprocal(NvgpuOp):
    """Approximate the reciprocal of each element of a vector."""

    name = "nvgpu.rcp"
    type: str = axis("4xf32", "1xf32", "3xf32", "2x4xf32", "2x3x2xf32")

    def since(self, target: PtxTarget) -> int:
        return 20

    def write(self, k: Kernel) -> None:
        type = Type.of(self.type)
        x = k.input("x", type, k.rng.normal(0, 100, (k.threads, *type.shape)))
        k.emit(f"%r = nvgpu.rcp {x} {{rounding = approx, ftz}} : {type}")
        k.output("%r", type, 1 / x.values, tolerance=2**-22)
