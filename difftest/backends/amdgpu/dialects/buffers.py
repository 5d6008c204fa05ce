"""amdgpu's accesses to memrefs through buffer descriptors."""

import numpy as np

from difftest.backends.amdgpu.availability import EVERY_GFX, Processors, on
from difftest.backends.amdgpu.dialects.op import AmdgpuOp
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.dialects.arrays import Layout, Memref
from difftest.dialects.kernel import Kernel, attributes
from difftest.dialects.types import Numbers, Type
from difftest.model.op import axis, family, option, rule

_ROWS = 4
_PLAIN = (
    *("i32", "f32", "i8", "f16", "bf16", "i64", "f64", "2xi8", "2xf16", "2xbf16", "8xbf16"),
    *("16xi8", "1xf32", "3xf32", "4xf32", "2xf64", "4xf8E5M2FNUZ"),
)
_LATEST = (Isa.RDNA4, Isa.CDNA5)
_CDNA2_ON = (Isa.CDNA2, Isa.CDNA3, Isa.CDNA4)
_ATOMICS = {
    "atomic_cmpswap": dict.fromkeys(("i32", "f32", "i64", "f64", "2xf16"), EVERY_GFX),
    "atomic_fadd": {
        "f32": on(Isa.CDNA1, *_CDNA2_ON, Isa.RDNA3, Isa.RDNA35, *_LATEST),
        "2xf16": on(Isa.CDNA1, *_CDNA2_ON, *_LATEST),
        "2xbf16": on(Isa.CDNA4, *_LATEST),
    },
    "atomic_fmax": {
        "f32": on(Isa.RDNA1, Isa.RDNA2, Isa.RDNA3, Isa.RDNA35, *_LATEST),
        "f64": on(*_CDNA2_ON, Isa.RDNA1, Isa.RDNA2),
    },
    "atomic_smax": {"i32": EVERY_GFX},
    "atomic_umin": {"i32": EVERY_GFX},
}
_FORMS = {verb: dict.fromkeys(_PLAIN, EVERY_GFX) for verb in ("load", "store")} | _ATOMICS


def _cells(k: Kernel, memref: Memref, count: int, skip: int = 0) -> list[Numbers]:
    """For each axis, where each thread's elements start. The first thread has the last of all."""
    *outer, length = memref.geometry.shape
    grid = (*outer, length // count - skip)
    cells = [np.prod(grid) - 1, *k.rng.permutation(np.prod(grid) - 1)][: k.threads]
    *rows, column = np.unravel_index(cells, grid)
    return [*rows, (column + skip) * count]


def _elements(memref: Memref, starts: list[Numbers], count: int) -> Numbers:
    """Their places in the allocation, as [thread, element]."""
    first = memref.geometry.offset + np.dot(memref.geometry.strides, starts)
    places: Numbers = first[:, None] + np.arange(count)
    return places


@family("amdgpu-raw-buffer", section="amdgpu.raw_buffer_load")
class RawBuffer(AmdgpuOp):
    """Load, store or update the elements of a memref, unless they are out of its bounds."""

    verb: str = axis(*_FORMS)
    type: str = axis(*_PLAIN)
    layout: Layout = option(*Layout)
    rank: int = option(1, 2)
    offsets: str = option("none", "index", "sgpr", "both")
    """Which of indexOffset and sgprOffset it has."""
    bounds: str = option("inside", "beyond", "unchecked")
    constant: bool = option(False, True)
    """Whether it has one thread, and constants for indices."""

    @rule
    def types(self) -> str | None:
        """An atomic has few types."""
        return None if self.type in _FORMS[self.verb] else f"{self.verb} is not for {self.type}"

    @rule
    def rows(self) -> str | None:
        """Only a memref with rows can have gaps between them."""
        has_gaps = self.layout in (Layout.PADDED, Layout.WINDOW)
        return f"a {self.layout} memref has rows" if has_gaps and self.rank == 1 else None

    @property
    def name(self) -> str:
        return f"amdgpu.raw_buffer_{self.verb}"

    @property
    def processors(self) -> Processors:
        return _FORMS[self.verb].get(self.type, EVERY_GFX)

    def since(self, target: GfxTarget) -> int:
        if self.verb.startswith("atomic"):
            return 20 if Type.of(self.type).shape else 19
        return 20 if self.type in ("i64", "f64", "1xf32", "3xf32", "2xf64") else 19

    def threads(self, lanes: int) -> int:
        return 1 if self.constant else lanes

    def write(self, k: Kernel) -> None:
        type = Type.of(self.type)
        shape = (_ROWS, 24 * type.length) if self.rank == 2 else (96 * type.length,)
        is_sum = self.verb == "atomic_fadd"
        memref = k.memref(
            "m", type.element, k.small(*shape, bound=99) if is_sum else shape, self.layout
        )
        starts = _cells(k, memref, type.length, skip=3)
        places = _elements(memref, starts, type.length)
        is_inside = (k.thread % 2 == 1) | (self.bounds != "beyond")
        starts[0] += ~is_inside * (shape[0] + 3 * type.length)
        fixed = type.length * (self.offsets in ("index", "both"))
        scalar = 2 * type.length * (self.offsets in ("sgpr", "both"))
        starts[-1] -= fixed + scalar
        indices = k.indices("i", *(x[0] if self.constant else x for x in starts), type="i32")
        place = f"{memref}[{indices}]" + (
            f" sgprOffset {k.constant(scalar, 'i32')}" if scalar else ""
        )
        types = f"{memref.type}{', i32' * self.rank}"
        checks = self.bounds == "unchecked" and "false"
        op = f"{self.name} {attributes(boundsCheck=checks, indexOffset=fixed or None)}".strip()

        old = memref.storage[places]
        if self.verb == "load":
            k.emit(f"%r = {op} {place} : {types} -> {type}")
            k.output("%r", type, np.where(is_inside[:, None], old, np.zeros_like(old)))
            return
        x = k.input("x", type, k.small(*old.shape, bound=99) if is_sum else None)
        new = self._updated(old, x.values.reshape(old.shape))
        if self.verb == "atomic_cmpswap":
            is_equal = k.thread[:, None] % 3 == 0
            y = k.input("y", type, np.where(is_equal, old, (~type.codes(old)).view(old.dtype)))
            k.emit(f"%r = {op} {x}, {y} -> {place} : {type} -> {types}")
            k.output("%r", type, old, is_known=is_inside)
            new = np.where(is_equal, new, old)
        else:
            k.emit(f"{op} {x} -> {place} : {type} -> {types}")
        memref.storage[places[is_inside]] = new[is_inside]

    def _updated(self, old: Numbers, x: Numbers) -> Numbers:
        match self.verb:
            case "atomic_fadd":
                x = old + x
            case "atomic_fmax" | "atomic_smax":
                x = np.maximum(old, x)
            case "atomic_umin":
                x = np.minimum(old.view(np.uint32), x.view(np.uint32)).view(np.int32)
        return x


@family("amdgpu-fat-buffer", section="amdgpu.fat_raw_buffer_cast")
class FatBuffer(AmdgpuOp):
    """Cast a memref to a buffer fat pointer, and load or store through that."""

    name = "amdgpu.fat_raw_buffer_cast"
    verb: str = axis("load", "store")
    element: str = axis("i32", "f16", "i8", "f64")
    layout: Layout = option(*Layout)
    reset: bool = option(False, True)
    """Whether the memref's offset moves into the base address."""
    bounds: str = option("inferred", "given", "unchecked")

    @rule
    def checks(self) -> str | None:
        """An offset that stays counts against the size, and only RDNA can leave the check out."""
        has_offset = not self.reset and self.layout in (
            Layout.OFFSET,
            Layout.WINDOW,
            Layout.DYNAMIC,
        )
        return "the end may be cut off" if has_offset and self.bounds == "unchecked" else None

    def since(self, target: GfxTarget) -> int:
        return 21

    def write(self, k: Kernel) -> None:
        type = Type(self.element)
        memref = k.memref("m", self.element, (_ROWS, 24), self.layout)
        geometry, starts = memref.geometry, _cells(k, memref, 1)
        base, valid = geometry.offset * self.reset, geometry.extent
        settings = ["resetOffset"] * self.reset
        if self.bounds == "given":
            valid //= 2
            width = "i64" if k.llvm >= 22 else "i32"
            settings.append(f"validBytes({k.constant(valid * type.bits // 8, width)})")
        elif self.bounds == "unchecked":
            settings.append("boundsCheck(false)")
        space = "#amdgpu.address_space<fat_raw_buffer>"
        seen = geometry._replace(offset=geometry.offset - base)
        if self.reset and self.layout is Layout.OFFSET and k.llvm >= 22:
            seen = seen._replace(layout=Layout.PLAIN)
        fat = seen.type(type, space)
        k.emit(f"%fat = {self.name} {memref}", *settings, f": {memref.type} to {fat}")

        places = _elements(memref, starts, 1)[:, 0]
        is_inside = places - base < valid
        place = f"%fat[{k.indices('i', *starts)}] : {fat}"
        if self.verb == "load":
            k.emit(f"%r = memref.load {place}")
            k.output("%r", type, np.where(is_inside, memref.storage[places], type.cast(0)))
        else:
            k.emit(f"memref.store {(x := k.input('x', type))}, {place}")
            memref.storage[places[is_inside]] = x.values[is_inside]
