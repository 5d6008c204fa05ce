"""Writing a kernel of one block, its arguments and its expected results, all in one go."""

from __future__ import annotations

import dataclasses
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from difftest.dialects.arrays import Array, Geometry, Layout, Memref
from difftest.dialects.types import I32, Numbers, Type
from difftest.machine.request import Given, Request, Tensor
from difftest.model.kernel import KernelOp
from difftest.model.target import Target

SHARED = "3"
_TESTED = re.compile(
    r"(?<![!#])\b(?:nvgpu\.[\w.]+|amdgpu\.\w+|gpu\.(?:shuffle|rotate|all_reduce|subgroup_\w+))"
)
_CHUNK = Type("i32", (4,))
"""What a thread copies at a time, between global and shared memory."""


class Value(NamedTuple):
    name: str
    type: Type
    values: Numbers
    """As [thread, *type.shape]."""

    def __str__(self) -> str:
        return self.name


class Kernel:
    """Each thread loads its operands from a slot of its own in an array, and stores its results."""

    def __init__(self, target: Target, llvm: int, seed: int, threads: int) -> None:
        self.target, self.llvm, self.rng = target, llvm, np.random.default_rng(seed)
        self.threads, self.thread = threads, np.arange(threads)
        self.arrays: dict[int, Array] = {}
        """By the position of an argument that points to each."""
        self._arguments: list[Given] = []
        self._parameters: list[str] = []
        self._globals: list[str] = []
        self._constants = {"%t": "%t = gpu.thread_id x"}
        self._lines: list[str] = []
        self._depth, self._active = 0, threads
        self._results: list[tuple[str, str, int]] = []
        """The shared memory that is copied out in the end: from where, to where, and how much."""

    def emit(self, *pieces: object) -> None:
        """One line, of the pieces that are not empty."""
        self._lines.append("  " * self._depth + " ".join(str(x) for x in pieces if x))

    def define(self, *lines: str) -> None:
        """What stands beside the kernel in its module."""
        self._globals += lines

    def constant(self, value: int, type: object = "index") -> str:
        name = f"%c{value}" + f"_{type}" * (type != "index")
        self._constants[name] = f"{name} = arith.constant {value} : {type}"
        return name

    @contextmanager
    def among(self, count: int) -> Iterator[None]:
        """Only the first threads run what is written inside."""
        self._active = count
        with self._region(f"scf.if {self.below(count)}") if count < self.threads else nullcontext():
            yield
        self._active = self.threads

    def below(self, count: int) -> str:
        """A condition that holds in the first threads."""
        name = f"%below{count}"
        self._constants[name] = f"{name} = arith.cmpi ult, %t, {self.constant(count)} : index"
        return name

    def small(self, *shape: int, bound: int = 2) -> Numbers:
        """Integers that every format holds, and whose sums of products are exact."""
        return self.rng.integers(-bound, bound + 1, shape)

    def input(self, name: str, type: Type, numbers: Any = None) -> Value:
        """An operand. By default it has any finite values."""
        values = type.draw(self.rng, self.threads) if numbers is None else type.cast(numbers)
        values = values.reshape(self.threads, *type.shape)
        memref = self._slots(Array(f"%{name}s", type, type.pack(values), values))
        self.emit(f"%{name} = memref.load %{name}s[%t] : {memref}")
        return Value(f"%{name}", type, values)

    def indices(self, name: str, *axes: Any, type: str = "index") -> str:
        """For each axis, an index for each thread, or one constant for all."""
        names = []
        for number, axis in enumerate(axes):
            if np.ndim(axis) == 0:
                names.append(self.constant(int(axis), type))
            elif type == "index":
                word = self.input(f"{name}{number}_word", I32, axis)
                names.append(f"%{name}{number}")
                self.emit(f"{names[-1]} = arith.index_cast {word} : i32 to index")
            else:
                names.append(self.input(f"{name}{number}", Type(type), axis).name)
        return ", ".join(names)

    def output(
        self, name: str, type: Type, numbers: Any, *, is_known: Any = True, tolerance: float = 0
    ) -> None:
        """A result, with what it must be. `is_known` is by thread, or by thread and element."""
        expected = type.cast(numbers).reshape(self.threads, *type.shape)
        known = np.reshape(is_known, (*np.shape(is_known), *[1] * expected.ndim)[: expected.ndim])
        known = (known.T & (self.thread < self._active)).T
        array = Array(f"{name}s", type, ~type.pack(expected), expected, known, tolerance)
        self.emit(f"memref.store {name}, {name}s[%t] : {self._slots(array)}")

    def flag(self, name: str, expected: Any, *, is_known: Any = True) -> None:
        """A result of type i1."""
        self.emit(f"{name}_word = arith.extui {name} : i1 to i32")
        self.output(f"{name}_word", I32, np.broadcast_to(expected, self.threads), is_known=is_known)

    def memref(
        self,
        name: str,
        element: str,
        contents: Any,
        layout: Layout = Layout.PLAIN,
        *,
        align: int = 16,
        is_shared: bool = False,
    ) -> Memref:
        """`contents` is an array, or a shape to fill with any finite values. Each row is aligned to
        so many bytes, if its length allows. All of the allocation is compared in the end."""
        type, name, is_drawn = Type(element), f"%{name}", isinstance(contents, tuple)
        unit = max(align, 16) * 8 // type.bits
        geometry = Geometry.of(layout, contents if is_drawn else contents.shape, unit)
        size = geometry.offset + geometry.extent + unit
        storage = type.draw(self.rng, size + -size % unit)
        memref = Memref(name, geometry.type(type, SHARED * is_shared), geometry, storage)
        if not is_drawn:
            memref.values[...] = type.cast(contents)
        array = Array(name, type, type.pack(storage), storage)
        if is_shared:
            self._share(memref, array, align)
        else:
            self._pass(array, memref.type, geometry)
        return memref

    def scratch(self, name: str, type: Type, shape: tuple[int, ...], *, align: int) -> Memref:
        """Shared memory that is neither filled nor compared."""
        geometry = Geometry.of(Layout.PLAIN, shape, 1)
        self._declare(f"%{name}", own := geometry.type(type, SHARED), align)
        return Memref(f"%{name}", own, geometry, type.cast([]))

    def tensor(self, name: str, type: Type, values: Numbers, box: Any, swizzle: int = 0) -> Numbers:
        """A pointer to a tensor map. Returns what its array should hold."""
        array = Array(name, type, type.pack(values), type.cast(values).ravel())
        self._parameters.append(f"{name}: !llvm.ptr")
        self.arrays[len(self._arguments)] = array
        self._arguments.append(Tensor(type.cast(values), box, swizzle))
        return array.expected.reshape(values.shape)

    def finish(self) -> None:
        if self._results:
            self.emit("gpu.barrier")
        for source, destination, chunks in self._results:
            self._copy(source, destination, chunks)

    def text(self, name: str) -> str:
        lines = [
            *self._globals,
            f"gpu.func @{name}(",
            *",\n".join(f"    {x}" for x in self._parameters).split("\n"),
            ") kernel {",
            *(f"  {x}" for x in (*self._constants.values(), *self._lines, "gpu.return")),
            "}",
        ]
        return "\n".join(["gpu.module @kernels {", *(f"  {x}" for x in lines), "}"])

    @property
    def request(self) -> Request:
        return Request(block=(self.threads, 1, 1), shared=0, arguments=self._arguments)

    @property
    def subjects(self) -> frozenset[str]:
        """The ops in it that the reference speaks for."""
        return frozenset(_TESTED.findall("\n".join(self._lines)))

    @contextmanager
    def _region(self, head: str) -> Iterator[None]:
        self.emit(head, "{")
        self._depth += 1
        yield
        self._depth -= 1
        self.emit("}")

    def _pass(self, array: Array, type: str, geometry: Geometry, name: str = "") -> None:
        """As a descriptor: two pointers, the offset, the sizes and the strides."""
        self._parameters.append(f"{name or array.name}: {type}")
        self.arrays[len(self._arguments)] = array
        _, shape, strides, offset = geometry
        self._arguments += [array.given, array.given, offset, *shape, *strides]

    def _slots(self, array: Array) -> str:
        geometry = Geometry.of(Layout.PLAIN, (self.threads,), 1)
        self._pass(array, type := geometry.type(array.type), geometry)
        return type

    def _declare(self, name: str, type: str, align: int) -> None:
        self.define(
            f'memref.global "private" @{name[1:]} : {type} = uninitialized {{alignment = {align}}}'
        )
        self.emit(f"{name} = memref.get_global @{name[1:]} : {type}")

    def _share(self, memref: Memref, array: Array, align: int) -> None:
        """It starts as a copy of an argument, and is copied back in the end."""
        name, size, geometry = memref.name, len(array.given), memref.geometry
        chunks, raw = Geometry.of(Layout.PLAIN, (size // 16,), 1), f"memref<{size}xi8, {SHARED}>"
        flat = f"memref<{len(array.expected)}x{array.type}, {SHARED}>"
        self._pass(array, chunks.type(_CHUNK), chunks, f"{name}_global")
        self._declare(f"{name}_bytes", raw, align)
        for view, type in (("shared", chunks.type(_CHUNK, SHARED)), ("flat", flat)):
            start = f"{name}_bytes[{self.constant(0)}][]"
            self.emit(f"{name}_{view} = memref.view {start} : {raw} to {type}")
        actual = [geometry.offset], geometry.shape, geometry.strides
        offset, sizes, strides = (
            ", ".join(self.constant(y) if x is None else str(x) for x, y in zip(*z, strict=True))
            for z in zip(geometry.stated(), actual, strict=True)
        )
        self.emit(
            f"{name} = memref.reinterpret_cast {name}_flat to offset: [{offset}],",
            f"sizes: [{sizes}], strides: [{strides}] : {flat} to {memref.type}",
        )
        outside = f"{name}_global[%i] : {chunks.type(_CHUNK)}"
        inside = f"{name}_shared[%i] : {chunks.type(_CHUNK, SHARED)}"
        self._copy(outside, inside, size // 16)
        self.emit("gpu.barrier")
        self._results.append((inside, outside, size // 16))

    def _copy(self, source: str, destination: str, chunks: int) -> None:
        end, step = self.constant(chunks), self.constant(self.threads)
        with self._region(f"scf.for %i = %t to {end} step {step}"):
            self.emit(f"%chunk = memref.load {source}")
            self.emit(f"memref.store %chunk, {destination}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DialectOp(KernelOp):
    """`write` is both its spelling and its reference."""

    @abstractmethod
    def write(self, k: Kernel) -> None: ...

    def threads(self, lanes: int) -> int:
        return lanes

    def kernel(self, target: Target, llvm: int, seed: int) -> Kernel:
        kernel = Kernel(target, llvm, seed, self.threads(target.lanes))
        with np.errstate(all="ignore"):
            self.write(kernel)
        kernel.finish()
        return kernel

    def module(self, target: Target, llvm: int, seed: int) -> str:
        return self.kernel(target, llvm, seed).text("test")


def attributes(**values: object) -> str:
    """A dictionary of those that are set. True is a unit attribute, and a number an i32."""
    entries = [
        name if x is True else f"{name} = {x}{' : i32' * isinstance(x, int)}"
        for name, x in values.items()
        if x is not None and x is not False
    ]
    return f"{{{', '.join(entries)}}}" if entries else ""
