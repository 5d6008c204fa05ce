"""The matrix cores of RDNA3 and RDNA4: V_WMMA, and V_SWMMAC for a sparse A."""

import dataclasses
from collections.abc import Iterator

from difftest.backends.amdgpu import rocdl
from difftest.backends.amdgpu.availability import in_waves_of, on
from difftest.backends.amdgpu.families.matrix import (
    FP8_PAIRS,
    MatrixOp,
    Registers,
    holding,
    registers_of,
    switch,
)
from difftest.backends.amdgpu.families.types import BOOL, INT
from difftest.backends.amdgpu.op import Field, Instruction, bit_list
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.dialect import MlirOp
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic

_SECTION = "Wave Matrix Multiply Accumulate (WMMA)"
_OF_RDNA3 = ("f32_{}_f16", "f32_{}_bf16", "f16_{}_f16", "bf16_{}_bf16", "i32_{}_iu8", "i32_{}_iu4")
_OF_RDNA4 = (*_OF_RDNA3, *(f"f32_{{}}_{pair}" for pair in FP8_PAIRS))
_INDEX = Register("index", INT)
_LATER_IN_ROCDL = {
    "f32_16x16x16_fp8_fp8": 20,
    "f32_16x16x16_bf8_bf8": 20,
    "f32_16x16x16_fp8_bf8": 21,
    "f32_16x16x16_bf8_fp8": 21,
    "i32_16x16x32_iu4": 21,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class RdnaMatrixOp(MatrixOp):
    wave: int = axis(32, 64)
    a_signed: bool = option(False, True)
    b_signed: bool = option(False, True)
    clamp: bool = option(False, True)

    disputes = (
        Dispute(
            "negated-wmma",
            ("signs",),
            ("gfx11-wmma", "gfx12-wmma", "gfx12-swmmac"),
            "On 16-bit floats NEG is an operand modifier, which no intrinsic asks for. "
            "The manuals give it the meaning of a sign only in the IU forms.",
        ),
        Dispute(
            "rdna4-matrices-on-cdna5",
            ("arch",),
            ("gfx12-wmma@CDNA5", "gfx12-swmmac@CDNA5"),
            "llvm-mc takes RDNA4's v_swmmac for gfx1250, and up to 22 its v_wmma too. "
            "CDNA5's manual has none of those shapes.",
        ),
    )

    @rule
    def signs(self) -> str | None:
        """Only the IU forms are told which multiplicands are signed."""
        if not self.product.a.has_sign_bit and (self.a_signed or self.b_signed):
            return f"{self.product.a} has a fixed sign"
        return None

    @rule
    def clamping(self) -> str | None:
        """Only a sum of integers can be clamped."""
        if not self.product.a.has_sign_bit and self.clamp:
            return f"a product of {self.product.a} cannot be clamped"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.name}", on(Isa.RDNA4))
        yield Requirement(f"this layout of v_{self.name}", in_waves_of(self.wave))

    def builtin(self, llvm: int) -> Builtin:
        return Builtin(f"__builtin_amdgcn_{self.name}_w{self.wave}")

    @property
    def since(self) -> int:
        return OLDEST_LLVM

    def _registers(self) -> Registers:
        return registers_of(self.product, self.wave, has_bfloat=False)

    def _operands(self, *more: Argument) -> list[Argument]:
        d, a, b, c = self._registers()
        if not self.product.a.has_sign_bit:
            return [d, a, b, c, *more]
        a_signed, b_signed = switch("a_signed", self.a_signed), switch("b_signed", self.b_signed)
        return [d, a_signed, a, b_signed, b, c, *more, switch("clamp", self.clamp)]

    def _modifiers(self) -> list[str | bool | None]:
        return [bit_list("neg_lo", self.a_signed, self.b_signed, 0), self.clamp and "clamp"]

    def _in_rocdl(self, llvm: int) -> MlirOp:
        spell = rocdl.with_attributes if llvm >= 22 else rocdl.with_constants
        return spell(self, llvm, since=_LATER_IN_ROCDL.get(self.form, OLDEST_LLVM))


@family("gfx11-wmma", section=_SECTION)
class Gfx11Wmma(RdnaMatrixOp):
    """Multiply dense matrices on RDNA3, where each 16 lanes hold all of A and B."""

    opcode = "wmma"
    form: str = axis(
        *(name.format("16x16x16") for name in _OF_RDNA3),
        *("f16_16x16x16_f16_tied", "bf16_16x16x16_bf16_tied"),
    )
    high: bool = option(False, True)
    """Whether C and D are in the high halves of their words."""

    @rule
    def halves(self) -> str | None:
        """Only a sum of 16 bits has a half of a word to choose."""
        return (
            f"{self.product.d} fills its word" if self.product.d.bits > 16 and self.high else None
        )

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.name} on copies of A and B", on(Isa.RDNA3, Isa.RDNA35))
        yield Requirement(f"this layout of v_{self.name}", in_waves_of(self.wave))

    def operands(self) -> list[Argument]:
        return self._operands(*[switch("high", self.high)] * (self.product.d.bits == 16))

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, a, b, c = self._registers()
        operands = (Field(d, before=c if self.is_tied else None), a, b, c)
        modifiers = [bit_list("op_sel", 0, 0, self.high), *self._modifiers()]
        return [Instruction(f"v_{self.name.removesuffix('_tied')}", operands, modifiers)]

    def mlir(self, llvm: int) -> MlirOp | None:
        return None if self.is_tied else self._in_rocdl(llvm)

    @property
    def is_tied(self) -> bool:
        """Whether the other halves of D are those of C. If not, they are undefined."""
        return self.form.endswith("_tied")

    def _registers(self) -> Registers:
        p = self.product
        factor = holding(p.k, p.a, has_bfloat=False)
        total = holding(p.m * p.n // self.wave * 32 // p.d.bits, p.d, has_bfloat=False)
        d = Register("d", total, is_result=True)
        return Registers(d, Register("a", factor), Register("b", factor), Register("c", total))


@family("gfx12-wmma", section=_SECTION)
class Gfx12Wmma(RdnaMatrixOp):
    """Multiply dense matrices on RDNA4."""

    opcode = "wmma"
    form: str = axis(*(name.format("16x16x16") for name in _OF_RDNA4), "i32_16x16x32_iu4")

    def operands(self) -> list[Argument]:
        return self._operands()

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return [Instruction(f"v_{self.name}", self._registers(), self._modifiers())]

    def builtin(self, llvm: int) -> Builtin:
        return Builtin(f"{super().builtin(llvm).name}_gfx12")

    def intrinsic(self, llvm: int) -> Intrinsic:
        """It is RDNA3's, with a choice of halves that must be zero."""
        unused = [Immediate("", 0, range(1), BOOL)] * (self.product.d.bits == 16)
        return super().intrinsic(llvm)._replace(arguments=(*self.signature().arguments, *unused))

    def mlir(self, llvm: int) -> MlirOp:
        return self._in_rocdl(llvm)


@family("gfx12-swmmac", section="Structured Sparse Matrices")
class Gfx12Swmmac(RdnaMatrixOp):
    """Multiply a sparse matrix by a dense one on RDNA4, and add the product in place."""

    opcode = "swmmac"
    form: str = axis(*(name.format("16x16x32") for name in _OF_RDNA4), "i32_16x16x64_iu4")

    def operands(self) -> list[Argument]:
        return self._operands(_INDEX)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, a, b, c = self._registers()
        operands = (Field(d, before=c), a, b, _INDEX)
        return [Instruction(f"v_{self.name}", operands, self._modifiers())]
