"""PTX ISA, "Matrix multiply-accumulate operation using mma.sp instruction with sparse matrix A"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.matrix import (
    BF16,
    F8F6F4,
    F16,
    F32,
    FP8,
    INT4,
    INT8,
    S32,
    TF32,
    Form,
    Shape,
    Type,
    only_for,
    shapes,
)
from difftest.backends.nvptx.families.mma import SM_12X, KindedProduct
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.dialect import MlirOp, Value, enum, unit
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import I32, Immediate, Operand, Register
from difftest.model.spelling import Intrinsic, dots
from difftest.model.words import either

SECTION = "Multiply-and-Accumulate Instruction: mma.sp / mma.sp::ordered_metadata"
AMPERE = since("sm_80", ptx=71)
FORMS = (
    Form([F16], shapes("m16n8k16 m16n8k32"), [F16, F32], AMPERE),
    Form([BF16], shapes("m16n8k16 m16n8k32"), [F32], AMPERE),
    Form([TF32], shapes("m16n8k8 m16n8k16"), [F32], AMPERE),
    Form(INT8, shapes("m16n8k32 m16n8k64"), [S32], AMPERE),
    Form(INT4, shapes("m16n8k64 m16n8k128"), [S32], AMPERE),
    Form(FP8, shapes("m16n8k64"), [F32], since("sm_89", ptx=84)),
)
KIND_FORMS = (Form(F8F6F4, shapes("m16n8k64"), [F16, F32], SM_12X),)
MULTIPLICANDS = (F16, BF16, TF32, *INT8, *INT4, *F8F6F4)
METADATA = Register("metadata", I32)
SPARSE_SYNTAX = " sparseMetadata[{metadata}] selector[{selector}]"


@dataclass(frozen=True, kw_only=True)
class SparseProduct(KindedProduct):
    """Half of A is zero. Metadata says which half, and the selector which lanes hold that."""

    ordered: bool = option(False, True)
    selector: int = option(0, 1, 2, 3, 4, -1)

    @property
    def selectors(self) -> range:
        """PTX ISA, "Sparse matrix storage": how many ways a quad can hold its metadata.

        A quad describes two rows of A, with four bits for each chunk, and has four registers.
        """
        rows, k = self.shape.of("a")
        element_bits = super().bits("a") // (rows * k)
        chunk = {32: 2, 4: 8}.get(element_bits, 4)
        return range(4 * 32 // (2 * 4 * k // chunk))

    @rule
    def selector_range(self) -> str | None:
        """The selector names lanes that exist: the more metadata, the fewer choices."""
        if self.form and self.selector not in self.selectors:
            return (
                f"the selector of {self.qualified} {self.shape} on {self.a} is "
                f"{either(self.selectors)}, not {self.selector}"
            )
        return None

    @rule
    def ordered_metadata(self) -> str | None:
        """A .kind needs .sp::ordered_metadata."""
        if self.kind and not self.ordered:
            return f".{self.kind_modifier} needs .sp::ordered_metadata"
        return None

    def bits(self, matrix: str) -> int:
        return super().bits(matrix) // (2 if matrix == "a" else 1)

    def operands(self) -> Iterator[Operand]:
        yield from super().operands()
        yield METADATA
        yield self.selector_operand

    @property
    def selector_operand(self) -> Immediate:
        return Immediate("selector", self.selector, self.selectors)

    @property
    def opcode(self) -> str:
        return "mma.sp::ordered_metadata" if self.ordered else "mma.sp"

    @property
    def stem(self) -> str:
        return dots("llvm.nvvm.mma.sp", self.ordered and "ordered.metadata")

    @property
    def sparse_operands(self) -> dict[str, list[Value]]:
        return {"metadata": [METADATA], "selector": [self.selector_operand]}


@family("mma-sp", groups=["matrix"], section=SECTION)
class MmaSp(SparseProduct):
    """Multiply and accumulate, with a sparse A."""

    shape: Shape = axis(*shapes("m16n8k16 m16n8k32 m16n8k8 m16n8k64 m16n8k128"))
    a: Type = axis(*MULTIPLICANDS)
    b: Type = axis(*MULTIPLICANDS)
    satfinite: bool = option(False, True)

    def forms(self) -> Sequence[Form]:
        return KIND_FORMS if self.kind else FORMS

    @rule
    def matching_accumulators(self) -> str | None:
        """D has the type of C."""
        return self.mixed_accumulators()

    @rule
    def saturation(self) -> str | None:
        """Only integers saturate."""
        return only_for("satfinite", [*INT8, *INT4], self.a) if self.satfinite else None

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.ordered and not self.kind:
            yield Requirement(".sp::ordered_metadata", since("sm_80", ptx=85))

    def mnemonic(self, target: PtxTarget) -> str:
        head = dots(self.opcode, "sync.aligned", self.shape, "row.col")
        return dots(head, self.kind_modifier, self.satfinite and "satfinite", *self.types)

    def intrinsic(self, llvm: int) -> Intrinsic:
        head = dots(self.stem, self.shape, "row.col", self.kind and f"kind.{self.kind}")
        name = dots(head, self.satfinite and "satfinite", *self.intrinsic_types)
        return Intrinsic(name, since=22)

    def mlir(self, llvm: int) -> MlirOp:
        attributes = {
            **self._overflow(self.satfinite),
            "orderedMetadata": unit(self.ordered),
            "kind": enum("mma_kind", self.kind),
        }
        return self._mlir("nvvm.mma.sp.sync", llvm, attributes, self.sparse_operands, SPARSE_SYNTAX)
