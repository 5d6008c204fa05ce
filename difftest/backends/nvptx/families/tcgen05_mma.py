"""PTX ISA, "TensorCore 5th Generation of MMA Instructions"."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.tcgen05 import CTA_GROUPS, Grouped, tensor_address
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.adapters import Bundle, Recast
from difftest.model.availability import Requirement
from difftest.model.dialect import MlirOp, Value, enum, syntax_until_22, unit
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    I1,
    I32,
    I64,
    Address,
    Argument,
    Immediate,
    Operand,
    Predicate,
    Register,
    flatten,
    vector,
)
from difftest.model.spelling import Intrinsic, dots
from difftest.model.words import either

FIRST_LLVM = 22
SCALES = range(16)
BUFFERS = range(4)
_ENABLE = Predicate("enable")
_INSTRUCTION = Register("idesc", I32)


class Kind(StrEnum):
    """The class of the element types, in the order in which LLVM numbers them."""

    F16 = "f16"
    TF32 = "tf32"
    F8F6F4 = "f8f6f4"
    I8 = "i8"
    MXF8F6F4 = "mxf8f6f4"
    MXF4 = "mxf4"
    MXF4NVF4 = "mxf4nvf4"


class Collector(StrEnum):
    """What is done with the buffer that keeps a multiplicand, in LLVM's order."""

    DISCARD = "discard"
    LASTUSE = "lastuse"
    FILL = "fill"
    USE = "use"


_UNSCALED_KINDS = (Kind.F16, Kind.TF32, Kind.F8F6F4, Kind.I8)
_SCALE_VECTORS: Mapping[Kind, tuple[str | None, ...]] = {
    Kind.MXF8F6F4: (None, "block32", "1X"),
    Kind.MXF4: (None, "block32", "2X"),
    Kind.MXF4NVF4: ("block32", "block16", "2X", "4X"),
}


@dataclass(frozen=True, kw_only=True)
class Multiplication(Grouped):
    """D = A * B + D, in tensor memory. Descriptors give the shapes and the exact types."""

    variant: ClassVar[str | None] = None
    is_always_sampled = True
    implied_modifiers = frozenset(["collector::a::discard", "collector::b0::discard"])

    kind: Kind = axis(*_UNSCALED_KINDS)
    sparse: bool = option(False, True)
    a: str = option("shared", "tensor")
    collector: Collector = option(*Collector)

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.kind is Kind.I8:
            yield Requirement(".kind::i8", since("sm_100a", "sm_101a", "sm_110a", ptx=86))

    @property
    def _stem(self) -> str:
        return dots("tcgen05.mma", self.variant, self.sparse and "sp")

    def _mnemonic(self, *modifiers: object) -> str:
        return dots(self._stem, self.group_modifier, f"kind::{self.kind}", *modifiers)

    @property
    def _metadata(self) -> list[Address]:
        return [tensor_address("meta")] * self.sparse

    def _matrices(self) -> Iterator[Operand]:
        yield tensor_address("d")
        yield tensor_address("a") if self.a == "tensor" else Register("a", I64)
        yield Register("b", I64)
        yield from self._metadata
        yield _INSTRUCTION

    def _leading(self) -> dict[str, list[Argument | Recast]]:
        """What every intrinsic and MLIR op starts with."""
        d, a, b, *_ = flatten(self._matrices())
        values: list[Argument | Recast] = [d, a, b, _INSTRUCTION, Recast(_ENABLE.word, I1)]
        values += flatten(self._metadata)
        return {value.name.partition(".")[0]: [value] for value in values}

    def _intrinsic(self, name: str, *rest: Argument | Bundle) -> Intrinsic:
        return Intrinsic(
            dots("llvm.nvvm", self._stem, self.a, name or None),
            since=FIRST_LLVM,
            arguments=(*(value for [value] in self._leading().values()), *rest),
            folds_offsets=False,
        )

    def _kind_flag(self, count: int = len(_UNSCALED_KINDS)) -> Immediate:
        return Immediate("kind", list(Kind).index(self.kind), range(count))

    def _collector_flag(self, count: int = len(Collector)) -> Immediate:
        return Immediate("collector", list(Collector).index(self.collector), range(count))

    @property
    def _group_flag(self) -> Immediate:
        return Immediate("group", self.group, CTA_GROUPS)

    def _mlir_op(
        self,
        llvm: int,
        operands: Mapping[str, Sequence[Value]],
        syntax: str,
        **attributes: str | None,
    ) -> MlirOp | None:
        if self.group not in CTA_GROUPS:
            return None
        operands = {**self._leading(), **operands}
        types = ", ".join(value.type.mlir for group in operands.values() for value in group)
        common = {
            "kind": enum("tcgen05_mma_kind", self.kind),
            "ctaGroup": enum("cta_group", f"cta_{self.group}"),
            "collectorOp": enum("tcgen05_mma_collectorop", self.collector),
        }
        head = "{d}, {a}, {b}, {idesc}, {enable}|, {meta}"
        return MlirOp(
            f"nvvm.{self._stem}",
            operands,
            common | attributes,
            syntax=syntax_until_22(llvm, f"{head}|{syntax}| {{rest}} : ({types})"),
            since=FIRST_LLVM,
        )


def _no_collector_for_b(llvm: int) -> list[Immediate]:
    return [Immediate("collector_b", 0, range(len(Collector)))] * (llvm >= 24)


@family("tcgen05-mma", groups=["tcgen05"], section="tcgen05.mma")
class Mma(Multiplication):
    """Multiply matrices into tensor memory."""

    sampled_axes: ClassVar = ("scale",)

    ashift: bool = option(False, True)
    scale: int | None = option(None, SCALES[0], SCALES[-1], 16, -1)
    masked: bool = option(False, True)

    @rule
    def shifted_a(self) -> str | None:
        """Only an A in tensor memory is shifted, and the collector then cannot keep it."""
        if self.ashift and self.a != "tensor":
            return ".ashift needs A in tensor memory"
        if self.ashift and self.collector in (Collector.FILL, Collector.USE):
            return f".ashift cannot go with .collector::a::{self.collector}"
        return None

    @rule
    def input_scale(self) -> str | None:
        """With f16 and tf32, D may first be divided by a power of two, up to the 15th."""
        if self.scale is None:
            return None
        if self.kind not in (Kind.F16, Kind.TF32):
            return f".kind::{self.kind} cannot scale D"
        return None if self.scale in SCALES else f"the scale is 0 to 15, not {self.scale}"

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.scale is not None:
            yield Requirement("scaling D", since("sm_100a", ptx=86) | since("sm_100f", ptx=88))

    def mnemonic(self, target: PtxTarget) -> str:
        modifiers = [self.ashift and "ashift", f"collector::a::{self.collector}"]
        return self._mnemonic(*(modifiers if self.masked else modifiers[::-1]))

    @property
    def _scale(self) -> list[Immediate]:
        return [] if self.scale is None else [Immediate("scale", self.scale, SCALES, I64)]

    @property
    def _mask(self) -> list[Bundle]:
        """A bit for each of the 128 lanes of each CTA."""
        return [Bundle("mask", vector("mask", 4 * max(1, self.group), I32).registers)] * self.masked

    def operands(self) -> Iterator[Operand]:
        yield from self._matrices()
        yield from (vector(mask.name, len(mask.members), I32) for mask in self._mask)
        yield _ENABLE
        yield from self._scale

    def intrinsic(self, llvm: int) -> Intrinsic:
        mask = self.masked and f"disable_output_lane.cg{self.group}"
        return self._intrinsic(
            dots(bool(self._scale) and "scale_d", mask, self.ashift and "ashift"),
            *self._scale,
            *self._mask,
            self._kind_flag(2) if self._scale else self._kind_flag(),
            *[self._group_flag] * (not self.masked),
            self._collector_flag(2) if self.ashift else self._collector_flag(),
            *_no_collector_for_b(llvm),
        )

    def mlir(self, llvm: int) -> MlirOp | None:
        operands: dict[str, Sequence[Value]] = {"scale": self._scale, "mask": self._mask}
        syntax = " scale = {scale}| mask = {mask}"
        op = self._mlir_op(llvm, operands, syntax, aShift=unit(self.ashift))
        return op and replace(op, is_segmented=True)


@family("tcgen05-mma-block-scale", groups=["tcgen05"], section="tcgen05.mma")
class BlockScaledMma(Multiplication):
    """Multiply matrices whose blocks have scale factors, into tensor memory."""

    kind: Kind = axis(*_SCALE_VECTORS)
    size: str | None = option(None, "block32", "block16", "1X", "2X", "4X")

    @rule
    def scale_vector(self) -> str | None:
        """The size of the scale vector is one that the ISA lists for the kind."""
        if self.size not in (sizes := _SCALE_VECTORS[self.kind]):
            return f"{self.kind} takes {either(filter(None, sizes))}, not {self.size or 'none'}"
        return None

    @property
    def _counts_factors(self) -> bool:
        """Whether the size is the number of factors in a row, and not that of a block."""
        return self.size is not None and self.size.endswith("X")

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.sparse and self.kind is not Kind.MXF8F6F4:
            archs = since("sm_100a", "sm_101a", "sm_103a", "sm_107a", "sm_110a", ptx=86)
            yield Requirement(f"sparse .kind::{self.kind}", archs)
        if self.kind is Kind.MXF4NVF4:
            yield Requirement(".kind::mxf4nvf4", since("sm_100", ptx=87))
        if self._counts_factors:
            yield Requirement(".scale_vec", since("sm_100a", ptx=86))
        elif self.size:
            yield Requirement(f".{self.size}", since("sm_100f", "sm_101f", "sm_110f", ptx=88))

    def mnemonic(self, target: PtxTarget) -> str:
        size = f"scale_vec::{self.size}" if self._counts_factors else self.size
        return self._mnemonic("block_scale", size, f"collector::a::{self.collector}")

    @property
    def _factors(self) -> list[Address]:
        return [tensor_address("scale_a"), tensor_address("scale_b")]

    def operands(self) -> Iterator[Operand]:
        yield from (*self._matrices(), *self._factors, _ENABLE)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self._counts_factors:
            return None
        flags = (self._group_flag, self._collector_flag(), *_no_collector_for_b(llvm))
        name = dots(self.kind, "block_scale", self.size)
        return self._intrinsic(name, *flatten(self._factors), *flags)

    def mlir(self, llvm: int) -> MlirOp | None:
        if self._counts_factors:
            return None
        op = self._mlir_op(
            llvm,
            {factor.name: [factor.base] for factor in self._factors},
            ", {scale_a}, {scale_b}",
            kind=enum("tcgen05_mma_kind" if llvm >= 23 else "block_scale_kind", self.kind),
            blockScale=enum("tcgen05_mma_block_scale", self.size),
        )
        return op and replace(op, name=f"{op.name}.block_scale")


@family("tcgen05-mma-ws", groups=["tcgen05"], section="tcgen05.mma.ws")
class WeightStationaryMma(Multiplication):
    """Multiply matrices into tensor memory, keeping B in a collector buffer."""

    variant = "ws"

    buffer: int = option(*BUFFERS, 4)
    masked: bool = option(False, True)

    @rule
    def cta_group(self) -> str | None:
        """It works in one CTA."""
        return None if self.group == 1 else "tcgen05.mma.ws takes only .cta_group::1"

    @rule
    def collector_buffer(self) -> str | None:
        """B has four collector buffers."""
        return None if self.buffer in BUFFERS else f"there is no buffer b{self.buffer}"

    def mnemonic(self, target: PtxTarget) -> str:
        return self._mnemonic(f"collector::b{self.buffer}::{self.collector}")

    @property
    def _mask(self) -> list[Register]:
        """It describes the columns of B that count as zero."""
        return [Register("mask", I64)] * self.masked

    def operands(self) -> Iterator[Operand]:
        yield from (*self._matrices(), _ENABLE, *self._mask)

    def intrinsic(self, llvm: int) -> Intrinsic:
        flags = self._kind_flag(), Immediate("buffer", self.buffer, BUFFERS), self._collector_flag()
        return self._intrinsic("zero_col_mask" * self.masked, *self._mask, *flags)

    def mlir(self, llvm: int) -> MlirOp | None:
        if self.collector_buffer():
            return None
        buffer = enum("tcgen05_mma_collectorb", f"b{self.buffer}")
        operands = {"mask": self._mask}
        return self._mlir_op(llvm, operands, ", {mask}", ctaGroup=None, collectorBBuffer=buffer)
