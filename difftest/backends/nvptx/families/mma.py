"""PTX ISA, "Matrix multiply-accumulate operation using mma instruction"."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.matrix import (
    B1,
    BF16,
    F8F6F4,
    F16,
    F32,
    F64,
    FP8,
    INT4,
    INT8,
    S32,
    TF32,
    BitOp,
    DenseProduct,
    Form,
    Layout,
    Product,
    Shape,
    Type,
    only_for,
    shapes,
)
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.dialect import LOWERINGS, MlirOp, Value, enum, struct, syntax_for
from difftest.model.op import axis, family, option, rule
from difftest.model.spelling import OLDEST_LLVM, Intrinsic, dots

SM_12X = since("sm_120a", ptx=87) | since("sm_120f", ptx=88)

FORMS = (
    Form([F16], shapes("m8n8k4"), [F16, F32], since("sm_70", ptx=64)),
    Form([F16], shapes("m16n8k8"), [F16, F32], since("sm_75", ptx=65)),
    Form([F16], shapes("m16n8k16"), [F16, F32], since("sm_80", ptx=70)),
    Form(INT8, shapes("m8n8k16"), [S32], since("sm_75", ptx=65)),
    Form(INT8, shapes("m16n8k16 m16n8k32"), [S32], since("sm_80", ptx=70)),
    Form(INT4, shapes("m8n8k32"), [S32], since("sm_75", ptx=65)),
    Form(INT4, shapes("m16n8k32 m16n8k64"), [S32], since("sm_80", ptx=70)),
    Form([B1], shapes("m8n8k128"), [S32], since("sm_75", ptx=70)),
    Form([B1], shapes("m16n8k128 m16n8k256"), [S32], since("sm_80", ptx=70)),
    Form([BF16], shapes("m16n8k8 m16n8k16"), [F32], since("sm_80", ptx=70)),
    Form([TF32], shapes("m16n8k4 m16n8k8"), [F32], since("sm_80", ptx=70)),
    Form([F64], shapes("m8n8k4"), [F64], since("sm_80", ptx=70)),
    Form([F64], shapes("m16n8k4 m16n8k8 m16n8k16"), [F64], since("sm_90", ptx=78)),
    Form(FP8, shapes("m16n8k32"), [F16, F32], since("sm_89", ptx=84)),
    Form(FP8, shapes("m16n8k16"), [F16, F32], since("sm_89", ptx=87)),
)
KIND_FORMS = (Form(F8F6F4, shapes("m16n8k32"), [F16, F32], SM_12X),)
BIT_OPS = {BitOp.XOR: since("sm_75", ptx=70), BitOp.AND: since("sm_80", ptx=71)}
MULTIPLICANDS = (F16, *INT8, *INT4, B1, BF16, TF32, F64, *F8F6F4)
_PROPERTIES = (
    "shape = {shape:angle}|, b1_op = {b1Op:bare}|, int_overflow = {intOverflowBehavior:bare}"
    "|, layout_a = {layoutA:bare}, layout_b = {layoutB:bare}"
    "|, multiplicand_a_ptx_type = {multiplicandAPtxType:bare}"
    "|, multiplicand_b_ptx_type = {multiplicandBPtxType:bare}|, ordered_metadata {orderedMetadata}"
    "|, scale_vec_size = {scaleVecSize:bare}, block_scale_format = {blockScaleFormat:bare}"
    "|, kind = {kind:bare}|"
)
"""How MLIR 24 writes the attributes of every mma."""


class Kind(StrEnum):
    """How narrow floats are packed, and whether they are scaled."""

    F8F6F4 = "f8f6f4"
    MXF8F6F4 = "mxf8f6f4"
    MXF4 = "mxf4"
    MXF4NVF4 = "mxf4nvf4"


@dataclass(frozen=True, kw_only=True)
class KindedProduct(Product):
    """The products that can take a `.kind`: every mma."""

    kind: Kind | None = option(None, Kind.F8F6F4)

    @property
    def opcode(self) -> str:
        return "mma"

    @property
    def stem(self) -> str:
        """How the name of its intrinsic starts."""
        return "llvm.nvvm.mma"

    @property
    def qualified(self) -> str:
        return self.family.name + (f" (.{self.kind_modifier})" if self.kind else "")

    @property
    def kind_modifier(self) -> str | None:
        return self.kind and f"kind::{self.kind}"

    def mixed_accumulators(self) -> str | None:
        """A complaint if the form has both types for C and D, and they differ."""
        if (
            (form := self.form)
            and self.c is not self.d
            and {self.c, self.d} <= {*form.accumulators}
        ):
            return f"{self.qualified} {self.shape} cannot turn a C of {self.c} into a D of {self.d}"
        return None

    def bits(self, matrix: str) -> int:
        if matrix in "ab" and self.kind in (Kind.F8F6F4, Kind.MXF8F6F4):
            rows, columns = self.shape.of(matrix)
            return rows * columns * 8  # Each element has a byte to itself.
        return super().bits(matrix)

    def _mlir(
        self,
        name: str,
        llvm: int,
        attributes: Mapping[str, str | None],
        extra: Mapping[str, Sequence[Value]] = {},
        extra_syntax: str = "",
        since: int = 22,
        is_offered: bool = True,
    ) -> MlirOp:
        *inputs, (_, results) = self.fragments.items()
        types = {
            f"multiplicand{x.upper()}PtxType": enum("mma_type", getattr(self, x)) for x in "ab"
        }
        operands = f"A[{{a}}] B[{{b}}] C[{{c}}]{extra_syntax}"
        signature = " : ({a:type}, {b:type}, {c:type}) -> {result}"
        return MlirOp(
            name,
            {**dict(inputs), **extra},
            {"shape": self.shape.mlir, **types, **attributes},
            struct(results),
            syntax_for(llvm, operands + " {rest}", f"{operands} {_PROPERTIES}", signature),
            since,
            offered=LOWERINGS if is_offered else (),
            lists=("a", "b", "c"),
            is_segmented=True,
        )

    def _overflow(self, satfinite: bool) -> dict[str, str | None]:
        behavior = "satfinite" if satfinite else self.a in (*INT8, *INT4) and "wrapped"
        return {"intOverflowBehavior": enum("mma_int_overflow", behavior)}


@family("mma", groups=["matrix"], section="Multiply-and-Accumulate Instruction: mma")
class Mma(DenseProduct, KindedProduct):
    """Multiply and accumulate dense matrices that are held in a published layout."""

    shape: Shape = axis(*dict.fromkeys(shape for form in FORMS for shape in form.shapes))
    a: Type = axis(*MULTIPLICANDS)
    b: Type = axis(*MULTIPLICANDS)

    def forms(self) -> Sequence[Form]:
        return KIND_FORMS if self.kind else FORMS

    @property
    def is_quad_pair(self) -> bool:
        """Volta's form, in which each eight lanes compute a product of their own."""
        return self.shape == "m8n8k4" and self.a is F16

    @rule
    def matching_accumulators(self) -> str | None:
        """D has the type of C; only m8n8k4 can widen f16 to f32."""
        return None if self.is_quad_pair and self.c is F16 else self.mixed_accumulators()

    @rule
    def layouts(self) -> str | None:
        """A is row-major and B is column-major, except in m8n8k4 on f16."""
        if not self.is_quad_pair and (self.alayout, self.blayout) != (Layout.ROW, Layout.COL):
            return f"{self.shape} on {self.a} needs .row.col, not .{self.alayout}.{self.blayout}"
        return None

    @rule
    def saturation(self) -> str | None:
        """Only integers saturate."""
        return only_for("satfinite", [*INT8, *INT4], self.a) if self.satfinite else None

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.a in FP8 and self.d is F16 and not self.kind:
            yield Requirement(f"an f16 accumulator with {self.a}", since("sm_89", ptx=87))
        if self.bitop:
            yield Requirement(f".{self.bitop}", BIT_OPS[self.bitop])

    def bits(self, matrix: str) -> int:
        return super().bits(matrix) * (4 if self.is_quad_pair else 1)

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(
            *(self.opcode, "sync.aligned", self.shape, self.alayout, self.blayout),
            *(self.kind_modifier, self.satfinite and "satfinite", *self.types),
            *(self.bitop and f"{self.bitop}.popc", self.round),
        )

    def intrinsic(self, llvm: int) -> Intrinsic:
        name = dots(
            *(self.stem, self.bitop and f"{self.bitop}.popc"),
            *(self.shape, self.alayout, self.blayout, self.round),
            *(self.kind and f"kind.{self.kind}", self.satfinite and "satfinite"),
            *self.intrinsic_types,
        )
        return Intrinsic(name, since=None if self.round else 22 if self._is_recent else OLDEST_LLVM)

    @property
    def _is_recent(self) -> bool:
        return self.a in F8F6F4 or (self.a is F64 and self.shape != "m8n8k4")

    def mlir(self, llvm: int) -> MlirOp | None:
        if self.kind or self.round:
            return None
        attributes = {
            "layoutA": enum("mma_layout", self.alayout),
            "layoutB": enum("mma_layout", self.blayout),
            "b1Op": enum("mma_b1op", self.bitop and f"{self.bitop}_popc"),
            **self._overflow(self.satfinite),
        }
        since = 22 if {self.a, self.b} & {*F8F6F4} else OLDEST_LLVM
        return self._mlir(
            "nvvm.mma.sync",
            llvm,
            attributes,
            since=since,
            is_offered=not self._is_recent or (self.a in FP8 and llvm >= 24),
        )
