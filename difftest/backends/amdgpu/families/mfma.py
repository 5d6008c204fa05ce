"""CDNA's matrix cores: V_MFMA, and V_SMFMAC for a sparse A."""

from collections.abc import Iterator
from typing import NamedTuple

from difftest.backends.amdgpu import rocdl
from difftest.backends.amdgpu.availability import Processors, on
from difftest.backends.amdgpu.families.matrix import (
    FP8_PAIRS,
    Element,
    MatrixOp,
    Product,
    Registers,
    product_of,
    registers_of,
    spread,
)
from difftest.backends.amdgpu.families.types import INT, LONG, vec
from difftest.backends.amdgpu.op import Bank, Field, Instruction, out_of_range, setting
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.dialect import MlirOp
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Immediate, Operand, Register
from difftest.model.spelling import OLDEST_LLVM

WAVE = 64
_CDNA = (Isa.CDNA1, Isa.CDNA2, Isa.CDNA3, Isa.CDNA4)


class Opcode(NamedTuple):
    """A row of the manuals' tables "MFMA VALU Opcodes" and "SMFMA VALU Opcodes"."""

    product: Product
    generations: tuple[Isa, ...]

    @property
    def processors(self) -> Processors:
        return on(*self.generations)

    @property
    def is_of_cdna4(self) -> bool:
        return self.generations[0] is Isa.CDNA4


def _shapes(
    name: str, share: int, first: int, last: int = 4, *, in_blocks: bool = False
) -> dict[str, Opcode]:
    """The instructions of CDNA `first` to `last` in which a lane has `share` elements of B."""
    splits = [(32, 1), (16, 1), *[(32, 2), (16, 4), (4, 16)] * in_blocks]
    found = {}
    for size, blocks in splits:
        form = name.format(f"{size}x{size}x{share * WAVE // (size * blocks)}")
        found[form] = Opcode(product_of(form)._replace(blocks=blocks), _CDNA[first - 1 : last])
    return found


def _of_8_bits(share: int, first: int) -> dict[str, Opcode]:
    names = ("i32_{}_i8", *(f"f32_{{}}_{pair}" for pair in FP8_PAIRS))
    return {form: x for name in names for form, x in _shapes(name, share, first).items()}


DENSE = {
    **_shapes("f32_{}f32", 1, 1, in_blocks=True),
    **_shapes("f32_{}f16", 4, 1, in_blocks=True),
    **_shapes("f32_{}bf16", 2, 1, 2, in_blocks=True),
    **_shapes("i32_{}i8", 4, 1, in_blocks=True),
    **_shapes("i32_{}i8", 4, 1, 2),  # CDNA3 keeps only those with blocks.
    **_shapes("f32_{}bf16_1k", 4, 2, in_blocks=True),
    "f64_16x16x4f64": Opcode(product_of("f64_16x16x4f64"), _CDNA[1:]),
    "f64_4x4x4f64": Opcode(product_of("f64_4x4x4f64")._replace(blocks=4), _CDNA[1:]),
    **_shapes("f32_{}_xf32", 2, 3, 3),
    **_of_8_bits(8, 3),
    **_shapes("f32_{}_f16", 8, 4),
    **_shapes("f32_{}_bf16", 8, 4),
    **_shapes("i32_{}_i8", 16, 4),
}
SPARSE = {
    **_shapes("f32_{}_f16", 8, 3),
    **_shapes("f32_{}_bf16", 8, 3),
    **_of_8_bits(16, 3),
    **_shapes("f32_{}_f16", 16, 4),
    **_shapes("f32_{}_bf16", 16, 4),
    **_of_8_bits(32, 4),
}
"""Both are by the name that the first generation gave, which LLVM keeps."""


def dense_mnemonic(form: str, isa: Isa) -> str:
    """CDNA3 renamed those that it kept, to say how many blocks they have."""
    p, generations = DENSE[form]
    if generations[0] not in _CDNA[:2] or isa not in _CDNA[2:] or isa not in generations:
        return f"v_mfma_{form}"
    blocks = f"_{p.blocks}b" if p.blocks > 1 else ""
    return f"v_mfma_{p.d}_{p.m}x{p.n}x{p.k}{blocks}_{p.a}"


@family("mfma", section="Matrix fused-multiply-add (MFMA)")
class Mfma(MatrixOp):
    """Multiply dense matrices on CDNA, in one block or in several."""

    opcode = "mfma"
    sampled_axes = ("abid",)
    form: str = axis(*DENSE)
    cbsz: int = option(0, 1, 2, 3, 4, 8)
    """Each 2**cbsz blocks share the A of one of them."""
    abid: int = option(0, 1, 2, 3, 15, 16)
    """Which one that is."""
    blgp: int = option(*range(8), 8)
    """How the lanes of B are permuted. From CDNA3 on, on f64, which of A, B and C are negated."""

    disputes = (
        Dispute(
            "broadcast-left-open",
            ("broadcast",),
            ("mfma@CDNA1|CDNA2", "mfma:form=f64_16x16x4f64|f64_4x4x4f64"),
            "Before CDNA3 the manuals do not limit cbsz and abid by the number of blocks. "
            "Later ones say both that f64 ignores them, and that the limit holds for any MFMA.",
            is_manual_unclear=True,
        ),
        Dispute(
            "broadcast-beyond-blocks",
            ("broadcast",),
            ("mfma",),
            "llvm-mc takes any cbsz and abid that fit their fields. "
            "From CDNA3 on, the manuals allow them only within the instruction's blocks.",
        ),
    )

    @rule
    def broadcast(self) -> str | None:
        """A is shared within the instruction's blocks, and not at all on f64."""
        blocks = 1 if self.product.a is Element.F64 else self.product.blocks
        if self.cbsz < 8 and 2**self.cbsz > blocks:
            return "cbsz shares A among more blocks than there are"
        if 2**self.cbsz <= self.abid < 16:
            return "abid is beyond the blocks that share A"
        return None

    @rule
    def immediate(self) -> str | None:
        """Each immediate fits its field."""
        return out_of_range(f"v_{self.name}", self.immediates())

    def immediates(self) -> Iterator[Immediate]:
        yield Immediate("cbsz", self.cbsz, range(8))
        yield Immediate("abid", self.abid, range(16))
        yield Immediate("blgp", self.blgp, range(8))

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.name}", DENSE[self.form].processors)

    def operands(self) -> Iterator[Operand]:
        yield from self._registers()
        yield from self.immediates()

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, a, b, c = self._registers()
        operands = (Field(d, Bank.ACCUMULATOR), a, b, Field(c, Bank.ACCUMULATOR))
        last = setting("blgp", self.blgp)
        if self.negates(target):
            last = spread("neg", self.blgp & 1, self.blgp >> 1 & 1, self.blgp >> 2)
        modifiers = [setting("cbsz", self.cbsz), setting("abid", self.abid), last]
        return [Instruction(dense_mnemonic(self.form, target.isa), operands, modifiers)]

    def negates(self, target: GfxTarget) -> bool:
        """Whether `blgp` has its "Alternate meaning of broadcast fields for F64 instructions"."""
        return self.product.a is Element.F64 and target.isa in _CDNA[2:]

    def mlir(self, llvm: int) -> MlirOp:
        return rocdl.with_constants(self, llvm, since=self.since)

    @property
    def product(self) -> Product:
        return DENSE[self.form].product

    @property
    def since(self) -> int:
        return 20 if DENSE[self.form].is_of_cdna4 else OLDEST_LLVM

    def _registers(self) -> Registers:
        d, a, b, c = registers_of(self.product, WAVE, has_bfloat=DENSE[self.form].is_of_cdna4)
        if a.type == vec(2, INT):
            a, b = a._replace(type=LONG), b._replace(type=LONG)
        return Registers(d, a, b, c)


@family("smfmac", section="Sparse Matrices")
class Smfmac(MatrixOp):
    """Multiply a sparse matrix by a dense one on CDNA, and add the product in place."""

    opcode = "smfmac"
    form: str = axis(*SPARSE)
    cbsz: int = option(0, 1, 7, 8)
    """Unless its low two bits are zero, `abid` is ignored."""
    abid: int = option(0, 1, 2, 3, 15, 16)
    """Its low bits choose among the sets of indices in a word."""

    @rule
    def immediate(self) -> str | None:
        """Each immediate fits its field."""
        return out_of_range(f"v_{self.name}", self.immediates())

    def immediates(self) -> Iterator[Immediate]:
        yield Immediate("cbsz", self.cbsz, range(8))
        yield Immediate("abid", self.abid, range(16))

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.name}", SPARSE[self.form].processors)

    def operands(self) -> Iterator[Operand]:
        yield from self._registers()
        yield Register("index", INT)
        yield from self.immediates()

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, a, b, c = self._registers()
        operands = (Field(d, Bank.ACCUMULATOR, before=c), a, b, Register("index", INT))
        modifiers = [setting("cbsz", self.cbsz), setting("abid", self.abid)]
        return [Instruction(f"v_{self.name}", operands, modifiers)]

    def mlir(self, llvm: int) -> MlirOp:
        return rocdl.with_constants(self, llvm, since=22 if SPARSE[self.form].is_of_cdna4 else 20)

    @property
    def since(self) -> int:
        return 20 if SPARSE[self.form].is_of_cdna4 else OLDEST_LLVM

    def _registers(self) -> Registers:
        return registers_of(self.product, WAVE, has_bfloat=SPARSE[self.form].is_of_cdna4)
