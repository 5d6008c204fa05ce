"""PTX ISA, "Block Scaling for mma.sync": D = (A * scale_A) * (B * scale_B) + C."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families import mma_sp
from difftest.backends.nvptx.families.matrix import (
    E2M1,
    F8F6F4,
    F16,
    F32,
    Form,
    Shape,
    Type,
    shapes,
)
from difftest.backends.nvptx.families.mma import SM_12X, Kind, KindedProduct, Mma
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.dialect import MlirOp, Value, enum, unit
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import I16, I32, Operand, Register, Vector
from difftest.model.spelling import Intrinsic, dots


class ScaleType(StrEnum):
    UE8M0 = "ue8m0"
    UE4M3 = "ue4m3"


SCALINGS = {
    # The sizes that each kind takes with each type of scale. None is the kind's default size.
    (Kind.MXF8F6F4, ScaleType.UE8M0): (None, 1),
    (Kind.MXF4, ScaleType.UE8M0): (None, 2),
    (Kind.MXF4NVF4, ScaleType.UE8M0): (2, 4),
    (Kind.MXF4NVF4, ScaleType.UE4M3): (4,),
}
DENSE_8BIT = Form(F8F6F4, shapes("m16n8k32"), [F32], SM_12X)
DENSE_4BIT = Form([E2M1], shapes("m16n8k64"), [F32], SM_12X)
SPARSE_8BIT = Form(F8F6F4, shapes("m16n8k64"), [F32], SM_12X)
SPARSE_4BIT = Form([E2M1], shapes("m16n8k128"), [F32], since("sm_120a", "sm_121a", ptx=87))
SCALE_SYNTAX = (
    " scaleA[{scale_a}, {byte_id_a}, {thread_id_a}] scaleB[{scale_b}, {byte_id_b}, {thread_id_b}]"
)


@dataclass(frozen=True, kw_only=True)
class ScaledProduct(KindedProduct):
    """Each row of A and each column of B is cut into `scale_vec` blocks, with a scale for each."""

    shape: Shape = axis(*shapes("m16n8k32 m16n8k64 m16n8k128"))
    a: Type = axis(*F8F6F4)
    b: Type = axis(*F8F6F4)
    c: Type = option(F32, F16)
    d: Type = option(F32, F16)
    kind: Kind = axis(Kind.MXF8F6F4, Kind.MXF4, Kind.MXF4NVF4)
    scale: ScaleType = axis(*ScaleType)
    scale_vec: int | None = option(None, 1, 2, 4)

    @rule
    def scaling(self) -> str | None:
        """The kind, the type of the scales and their number go together."""
        if self.scale_vec not in SCALINGS.get((self.kind, self.scale), ()):
            size = f".{self.size_modifier}" if self.scale_vec else "a default size"
            return f".{self.kind_modifier} has no {self.scale} scales with {size}"
        return None

    @property
    def is_late_addition(self) -> bool:
        return self.scale_vec == 4 and self.scale is ScaleType.UE8M0

    @property
    def size_modifier(self) -> str | None:
        return f"scale_vec::{self.scale_vec}X" if self.scale_vec else None

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.is_late_addition:
            yield Requirement(".scale_vec::4X with ue8m0", since("sm_120f", ptx=91))

    def operands(self) -> Iterator[Operand]:
        yield from super().operands()
        for matrix in "ab":
            yield Register(f"scale_{matrix}", I32)
            ids = Register(f"byte_id_{matrix}", I16), Register(f"thread_id_{matrix}", I16)
            yield Vector(f"scale_{matrix}'s selector", ids, inline=True)

    def mnemonic(self, target: PtxTarget) -> str:
        head = dots(self.opcode, "sync.aligned", self.shape, "row.col", self.kind_modifier)
        return dots(head, "block_scale", self.size_modifier, *self.types, self.scale)

    def intrinsic(self, llvm: int) -> Intrinsic:
        head = dots(self.stem, "block.scale", self.shape, "row.col", self.kind)
        size = self.scale_vec and f"scale.{self.scale_vec}x"
        name = dots(head, size, *self.types, self.scale)
        return Intrinsic(name, since=23 if self.is_late_addition else 22)

    def _scaled_mlir(
        self,
        name: str,
        llvm: int,
        attributes: Mapping[str, str | None] = {},
        operands: Mapping[str, Sequence[Value]] = {},
        syntax: str = "",
    ) -> MlirOp | None:
        if not self.scale_vec:
            return None
        scaling = {
            "scaleVecSize": enum("scale_vec_size", f"x{self.scale_vec}"),
            "blockScaleFormat": enum("block_scale_format", self.scale),
            "kind": enum("block_scale_kind", self.kind),
        }
        scales = {register.name: [register] for register in self.signature().inputs[-6:]}
        return self._mlir(
            *(name, llvm, {**scaling, **attributes}, {**operands, **scales}, syntax + SCALE_SYNTAX),
            is_offered=llvm >= 24 or not self.is_late_addition,
        )


@family("mma-block-scale", groups=["matrix"], section=Mma.family.section)
class MmaBlockScale(ScaledProduct):
    """Multiply and accumulate narrow floats, with a scale for each block of them."""

    def forms(self) -> Sequence[Form]:
        return [DENSE_8BIT if self.kind is Kind.MXF8F6F4 else DENSE_4BIT]

    def mlir(self, llvm: int) -> MlirOp | None:
        return self._scaled_mlir("nvvm.mma.block_scale", llvm)


@family("mma-sp-block-scale", groups=["matrix"], section=mma_sp.SECTION)
class MmaSpBlockScale(ScaledProduct, mma_sp.SparseProduct):
    """Multiply and accumulate block-scaled narrow floats, with a sparse A."""

    def forms(self) -> Sequence[Form]:
        return [SPARSE_8BIT if self.kind is Kind.MXF8F6F4 else SPARSE_4BIT]

    def mlir(self, llvm: int) -> MlirOp | None:
        """By its description the op is always ordered, so no unordered one can be written."""
        name, attributes = "nvvm.mma.sp.block_scale", {"orderedMetadata": unit(True)}
        return self._scaled_mlir(name, llvm, attributes, self.sparse_operands, mma_sp.SPARSE_SYNTAX)
