"""PTX ISA, "Asynchronous Multiply-and-Accumulate Instruction: wgmma.mma_async".

LLVM has no intrinsic for it. MLIR lowers its op to inline PTX, and always takes A by a descriptor.
"""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.matrix import (
    B1,
    BF16,
    F16,
    F32,
    FP8,
    INT8,
    S32,
    TF32,
    Type,
    only_for,
)
from difftest.backends.nvptx.families.warpgroup import WGMMA
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.dialect import INLINE, MlirOp, Struct, enum, struct, syntax_for
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import I64, Immediate, Operand, Register, Vector, flag, vector
from difftest.model.spelling import dots
from difftest.model.words import either

M = 64
THREADS = 128
DESCRIPTORS = (Register("a", I64), Register("b", I64))


class Form(NamedTuple):
    multiplicands: tuple[Type, ...]
    k: int
    accumulators: tuple[Type, ...]


FORMS = (
    Form((F16,), 16, (F32, F16)),
    Form((BF16,), 16, (F32,)),
    Form((TF32,), 8, (F32,)),
    Form(FP8, 32, (F32, F16)),
    Form(INT8, 32, (S32,)),
    Form((B1,), 256, (S32,)),
)
MULTIPLICANDS = tuple(type for form in FORMS for type in form.multiplicands)
FLOATS = (F16, BF16, TF32, *FP8)


@family("wgmma", section="Asynchronous Multiply-and-Accumulate Instruction: wgmma.mma_async")
class Wgmma(PtxOp):
    """Multiply two matrices in shared memory, across four warps, and add the product to D."""

    modifier_lists: ClassVar = (frozenset(Type),)

    a: Type = axis(*MULTIPLICANDS)
    b: Type = axis(*MULTIPLICANDS)
    d: Type = axis(F32, F16, S32)
    n: int = axis(8, 24, 40, 48, 256, 12, 264)
    k: int = axis(16, 8, 32, 256)
    accumulate: bool = option(True, False)
    neg_a: bool = option(False, True)
    neg_b: bool = option(False, True)
    trans_a: bool = option(False, True)
    trans_b: bool = option(False, True)
    satfinite: bool = option(False, True)

    @property
    def form(self) -> Form:
        return next(form for form in FORMS if self.a in form.multiplicands)

    @rule
    def multiplicand_types(self) -> str | None:
        """The type of B goes with that of A."""
        if self.b not in self.form.multiplicands:
            return f"wgmma cannot multiply {either(self.form.multiplicands)} with {self.b}"
        return None

    @rule
    def accumulator_types(self) -> str | None:
        """D has a type that the ISA lists for the type of A."""
        if self.d not in self.form.accumulators:
            return f"wgmma on {self.a} needs {either(self.form.accumulators)} for D, not {self.d}"
        return None

    @rule
    def shape_for_type(self) -> str | None:
        """K fills 32 bytes. N is a multiple of 8 up to 256; for integers, of 16 above 32."""
        if self.k != self.form.k:
            return f"wgmma on {self.a} needs k = {self.form.k}, not {self.k}"
        step = 8 if self.a in FLOATS or self.n <= 32 else 16
        if self.n % step or self.n > 256:
            return f"wgmma on {self.a} has no n = {self.n}"
        return None

    @rule
    def negation(self) -> str | None:
        """Only floats can be negated."""
        if (self.neg_a or self.neg_b) and self.a not in FLOATS:
            return f"{'A' if self.neg_a else 'B'} of {self.a} cannot be negated"
        return None

    @rule
    def transposition(self) -> str | None:
        """Only f16 and bf16 can be transposed."""
        if (self.trans_a or self.trans_b) and self.a not in (F16, BF16):
            return f"{'A' if self.trans_a else 'B'} of {self.a} cannot be transposed"
        return None

    @rule
    def saturation(self) -> str | None:
        """Only integers of eight bits saturate."""
        return only_for("satfinite", INT8, self.a) if self.satfinite else None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("wgmma", WGMMA)
        if {self.a, self.b} == {*INT8}:
            yield Requirement("mixed signedness", since("sm_90a", ptx=84))

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(
            *(
                f"wgmma.mma_async.sync.aligned.m{M}n{self.n}k{self.k}",
                self.satfinite and "satfinite",
            ),
            *(self.d, self.a, self.b, self.a is B1 and "and.popc"),
        )

    @property
    def accumulator(self) -> Vector:
        count = max(1, M * self.n * self.d.bits // (THREADS * 32))
        before = vector("c", count, self.d.register).registers
        return vector("d", count, self.d.register, is_result=True)._replace(before=before)

    def operands(self) -> Iterator[Operand]:
        yield self.accumulator
        yield from DESCRIPTORS
        yield flag("scale_d", self.accumulate)
        if self.a in FLOATS or self.neg_a or self.neg_b:
            yield Immediate("scale_a", -1 if self.neg_a else 1, range(-1, 2, 2))
            yield Immediate("scale_b", -1 if self.neg_b else 1, range(-1, 2, 2))
        if self.a in (F16, BF16) or self.trans_a or self.trans_b:
            yield Immediate("trans_a", int(self.trans_a), range(2))
            yield Immediate("trans_b", int(self.trans_b), range(2))

    def mlir(self, llvm: int) -> MlirOp:
        a, b = DESCRIPTORS
        return MlirOp(
            "nvvm.wgmma.mma_async",
            {"c": [Struct("c", self.accumulator.before)], "a": [a], "b": [b]},
            {
                "shape": enum("shape", f"m = {M}, n = {self.n}, k = {self.k}"),
                "typeA": enum("wgmma_type", self.a),
                "typeB": enum("wgmma_type", self.b),
                "typeD": enum("wgmma_type", self.d),
                "scaleD": enum("wgmma_scale_out", "one" if self.accumulate else "zero"),
                "scaleA": enum("wgmma_scale_in", "neg" if self.neg_a else "one"),
                "scaleB": enum("wgmma_scale_in", "neg" if self.neg_b else "one"),
                "layoutA": enum("mma_layout", "col" if self.trans_a else "row"),
                "layoutB": enum("mma_layout", "row" if self.trans_b else "col"),
                "satfinite": enum("mma_int_overflow", self.satfinite and "satfinite"),
            },
            struct(self.accumulator.registers),
            syntax_for(
                llvm,
                "{a}, {b}, {c}, {shape}, D [{typeD}, {scaleD}|, {satfinite}|], "
                "A [{typeA}, {scaleA}, {layoutA}], B [{typeB}, {scaleB}, {layoutB}] "
                ": {c:type} -> {result}",
            ),
            offered=INLINE,
            lists=("c",),
        )
