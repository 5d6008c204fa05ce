"""The ops of the gpu dialect that work across lanes. Each back end makes families of them."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from difftest.dialects.kernel import DialectOp, Kernel, Value
from difftest.dialects.types import Numbers, Type
from difftest.model.op import axis, option, rule


def _unsigned(reduction: np.ufunc) -> Callable[[Numbers], Numbers]:
    return lambda x: reduction.reduce(x.view(f"u{x.itemsize}"))


EXPANSION = "test-gpu-subgroup-reduce-lowering=expand-to-shuffles"
"""MLIR has no other pass with the patterns that its users expand a subgroup's reductions with."""

_OF_INTEGERS: dict[str, Callable[[Numbers], Numbers]] = {
    "add": np.add.reduce,
    "mul": np.multiply.reduce,
    "minsi": np.minimum.reduce,
    "maxsi": np.maximum.reduce,
    "minui": _unsigned(np.minimum),
    "maxui": _unsigned(np.maximum),
    "and": np.bitwise_and.reduce,
    "or": np.bitwise_or.reduce,
    "xor": np.bitwise_xor.reduce,
}
_OF_FLOATS: dict[str, Callable[[Numbers], Numbers]] = {
    "add": np.add.reduce,
    "mul": np.multiply.reduce,
    "minimumf": np.minimum.reduce,
    "maximumf": np.maximum.reduce,
}
"""minnumf and maxnumf become calls of the vendor's library, which is not at hand."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Shuffle(DialectOp):
    mode: str = axis("xor", "idx", "down", "up")
    type: str = option("i32", "f32", "i64", "f64", "f16", "i8", "3xi32", "4xf16", "3xf16")
    offset: int | None = option(1, 0, 5, None)
    """Without one, each lane has its own."""
    width: int | None = option(None, 16, 8, 20)
    """By default, all lanes take part."""

    @property
    def name(self) -> str:
        return "gpu.shuffle"

    def write(self, k: Kernel) -> None:
        width, lane = self.width or k.threads, k.thread
        offset = k.rng.integers(width, size=k.threads) if self.offset is None else self.offset
        x, operand = k.input("x", Type.of(self.type)), k.indices("offset", offset, type="i32")
        source = {
            "xor": lane ^ offset,
            "idx": np.zeros_like(lane) + offset,
            "down": lane + offset,
            "up": lane - offset,
        }[self.mode]
        is_valid = (source >= 0) & (source < width)
        with k.among(width):
            k.emit(
                f"%r, %valid = gpu.shuffle {self.mode} {x}, {operand},",
                f"{k.constant(width, 'i32')} : {x.type}",
            )
            k.output("%r", x.type, x.values[source % width], is_known=is_valid)
            k.flag("%valid", is_valid, is_known=is_valid | (self.mode != "xor"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reduction(DialectOp):
    kind: str = axis(*(_OF_INTEGERS | _OF_FLOATS))
    type: str = axis("i32", "f32", "i64", "f64", "i16", "f16", "4xi8", "3xf16")

    @rule
    def kinds(self) -> str | None:
        """Integers and floats each have their own kinds of reduction."""
        fits = self.kind in (_OF_FLOATS if Type.of(self.type).is_float else _OF_INTEGERS)
        return None if fits else f"{self.kind} is not for {self.type}"

    def operand(self, k: Kernel) -> Value:
        """Each thread matters to the result, and the order of the threads does not."""
        type = Type.of(self.type)
        shape = k.threads, *type.shape
        if self.kind in ("and", "or"):
            bits = (k.rng.random(shape) < 0.2) << k.rng.integers(type.bits, size=shape)
            return k.input("x", type, ~bits if self.kind == "and" else bits)
        if not type.is_float:
            return k.input("x", type, type.draw(k.rng, k.threads) | int(self.kind == "mul"))
        if self.kind == "mul":
            factors = k.rng.choice([1, -1, 2, 0.5], shape, p=[0.4, 0.4, 0.1, 0.1])
            return k.input("x", type, factors)
        return k.input("x", type, k.small(*shape, bound=9) if self.kind == "add" else None)

    def reduce(self, x: Value, members: Any) -> Numbers:
        """`members` is [member, thread]: those whose values each thread gets the reduction of."""
        reduction = (_OF_FLOATS if x.type.is_float else _OF_INTEGERS)[self.kind]
        return reduction(x.values[members])


@dataclasses.dataclass(frozen=True, kw_only=True)
class AllReduce(Reduction):
    block: int = option(32, 1, 20, 64, 90)
    """Its threads. The last warp may be partial."""

    @rule
    def width(self) -> str | None:
        """The value is a scalar that a shuffle can move."""
        is_word = self.type in ("i32", "f32", "i64", "f64")
        return None if is_word else f"{self.type} is no scalar of 32 or 64 bits"

    @property
    def name(self) -> str:
        return "gpu.all_reduce"

    def threads(self, lanes: int) -> int:
        return self.block

    def write(self, k: Kernel) -> None:
        x = self.operand(k)
        k.emit(f"%r = gpu.all_reduce {self.kind} {x} uniform {{}} : ({x.type}) -> {x.type}")
        k.output("%r", x.type, self.reduce(x, np.indices((k.threads, k.threads))[0]))


@dataclasses.dataclass(frozen=True, kw_only=True)
class SubgroupReduce(Reduction):
    cluster: int | None = option(None, 2, 8, 16)
    """By default, it is the whole subgroup."""
    stride: int = option(1, 2)

    @rule
    def width(self) -> str | None:
        """MLIR's patterns are for elements of up to 32 bits."""
        return f"{self.type} is too wide" if Type.of(self.type).bits > 32 else None

    @rule
    def strides(self) -> str | None:
        """Only a cluster has a stride."""
        return "there is no cluster" if self.stride > 1 and not self.cluster else None

    @property
    def name(self) -> str:
        return "gpu.subgroup_reduce"

    def since(self, target: Any) -> int:
        return 20 if self.cluster else 19

    def write(self, k: Kernel) -> None:
        x, size = self.operand(k), self.cluster or k.threads
        cluster = self.cluster and f"cluster(size = {size}, stride = {self.stride})"
        k.emit(f"%r = {self.name} {self.kind} {x} uniform", cluster, f": ({x.type}) -> {x.type}")
        first = k.thread - k.thread // self.stride % size * self.stride
        k.output("%r", x.type, self.reduce(x, first + self.stride * np.arange(size)[:, None]))
