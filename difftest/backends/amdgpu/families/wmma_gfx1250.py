"""CDNA5's V_WMMA and V_SWMMAC, on the formats that a mnemonic names."""

import dataclasses
from collections.abc import Iterator
from enum import StrEnum

from difftest.backends.amdgpu import rocdl
from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.families.matrix import (
    FP8_PAIRS,
    MatrixOp,
    Registers,
    registers_of,
    spread,
    switch,
)
from difftest.backends.amdgpu.families.types import INT, LONG, SHORT, vec
from difftest.backends.amdgpu.op import Field, Instruction, bit_list, out_of_range
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.dialect import MlirOp
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.spelling import Builtin, Intrinsic

WAVE = 32
_OF_16_BITS = ("f32_{}_f16", "f32_{}_bf16", "f16_{}_f16", "bf16_{}_bf16", "bf16f32_{}_bf16")
_OF_FP8 = tuple(f"{total}_{{}}_{pair}" for total in ("f32", "f16") for pair in FP8_PAIRS)


class Reuse(StrEnum):
    """A hint that the next instruction has the same multiplicand."""

    NONE = "none"
    A = "a"
    B = "b"

    @property
    def switches(self) -> list[Immediate]:
        return [switch(f"{matrix}_reuse", self is matrix) for matrix in (Reuse.A, Reuse.B)]

    @property
    def modifier(self) -> str | None:
        return None if self is Reuse.NONE else f"matrix_{self}_reuse"


class Addend(StrEnum):
    """What is done to C, in the order of the codes."""

    PLAIN = "plain"
    NEG = "neg"
    ABS = "abs"
    NEG_ABS = "neg_abs"
    RESERVED = "reserved"

    @property
    def immediate(self) -> Immediate:
        return Immediate("c_modifier", list(Addend).index(self), range(4), SHORT)

    def modifiers(self, a_signed: bool = False, b_signed: bool = False) -> list[str | None]:
        is_absolute, is_negated = divmod(self.immediate.value, 2)
        return [
            spread("neg_lo", a_signed, b_signed, is_negated),
            spread("neg_hi", 0, 0, is_absolute),
        ]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cdna5MatrixOp(MatrixOp):
    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.name}", on(Isa.CDNA5))

    @property
    def since(self) -> int:
        return 22

    def _registers(self) -> Registers:
        return registers_of(self.product, WAVE, has_bfloat=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FixedFormats(Cdna5MatrixOp):
    a_signed: bool = option(False, True)
    b_signed: bool = option(False, True)
    clamp: bool = option(False, True)
    reuse: Reuse = option(*Reuse)

    disputes = (
        Dispute(
            "negated-multiplicands",
            ("signs",),
            ("gfx1250-wmma", "gfx1250-swmmac"),
            "llvm-mc takes NEG on multiplicands of 16 and 32 bits, and LLVM 22 has arguments for "
            "it. The manual has those bits zero, except as the signs of IU8.",
        ),
    )

    @rule
    def signs(self) -> str | None:
        """NEG applies to A and B only as the signs of the IU forms."""
        if not self.product.a.has_sign_bit and (self.a_signed or self.b_signed):
            return f"multiplicands of {self.product.a} cannot be negated"
        return None

    @rule
    def clamping(self) -> str | None:
        """Only a sum of integers can be clamped."""
        if not self.product.a.has_sign_bit and self.clamp:
            return f"a product of {self.product.a} cannot be clamped"
        return None

    def _factors(self) -> list[Argument]:
        _, a, b, _ = self._registers()
        if self.product.a.bits == 8 and not self.product.a.has_sign_bit:
            return [a, b]
        return [switch("a_signed", self.a_signed), a, switch("b_signed", self.b_signed), b]

    def _switches(self) -> list[Immediate]:
        return [*self.reuse.switches, *[switch("clamp", self.clamp)] * self.product.a.has_sign_bit]


@family("gfx1250-wmma", section="Wave Matrix Multiply Accumulate (WMMA)")
class Gfx1250Wmma(FixedFormats):
    """Multiply dense matrices on CDNA5."""

    opcode = "wmma"
    form: str = axis(
        "f32_16x16x4_f32",
        *(name.format("16x16x32") for name in _OF_16_BITS),
        *(name.format(f"16x16x{k}") for k in (64, 128) for name in _OF_FP8),
        "i32_16x16x64_iu8",
    )
    c: Addend = option(*Addend)

    @rule
    def addend(self) -> str | None:
        """Only a C of floats can be negated, or lose its signs."""
        if self.product.a.has_sign_bit and self.c is not Addend.PLAIN:
            return "integers are added as they are"
        return None

    @rule
    def immediate(self) -> str | None:
        """Each immediate fits its field."""
        return out_of_range(f"v_{self.name}", self.immediates())

    def immediates(self) -> Iterator[Immediate]:
        if not self.product.a.has_sign_bit:
            yield self.c.immediate

    def operands(self) -> list[Argument]:
        d, _, _, c = self._registers()
        return [d, *self._factors(), *self.immediates(), c, *self._switches()]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        signs = self.c.modifiers(self.a_signed, self.b_signed)
        modifiers = [self.reuse.modifier, *signs, self.clamp and "clamp"]
        return [Instruction(f"v_{self.name}", self._registers(), modifiers)]

    def intrinsic(self, llvm: int) -> Intrinsic:
        passed = self.signature().arguments
        if llvm >= 23 and not self.product.a.has_sign_bit:
            passed = tuple(x for x in passed if not x.name.endswith("_signed"))
        return super().intrinsic(llvm)._replace(arguments=passed)

    def mlir(self, llvm: int) -> MlirOp:
        return rocdl.with_attributes(self, llvm, since=self.since)


@family("gfx1250-swmmac", section="Structured Sparse Matrices")
class Gfx1250Swmmac(FixedFormats):
    """Multiply a sparse matrix by a dense one on CDNA5, and add the product in place."""

    opcode = "swmmac"
    form: str = axis(
        *(name.format("16x16x64") for name in _OF_16_BITS),
        *(name.format("16x16x128") for name in (*_OF_FP8, "i32_{}_iu8")),
    )

    def operands(self) -> list[Argument]:
        d, _, _, c = self._registers()
        return [d, *self._factors(), c, self._index(), *self._switches()]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, a, b, c = self._registers()
        signs = bit_list("neg_lo", self.a_signed, self.b_signed, 0)
        modifiers = [self.reuse.modifier, signs, self.clamp and "clamp"]
        return [Instruction(f"v_{self.name}", [Field(d, before=c), a, b, self._index()], modifiers)]

    def builtin(self, llvm: int) -> Builtin:
        """It takes the indices as words, and in 22 only the first."""
        index = self._index()
        words = index._replace(type=vec(index.type.bits // 32 if llvm >= 23 else 1, INT))
        passed = tuple(words if x == index else x for x in self.signature().arguments)
        return super().builtin(llvm)._replace(arguments=passed)

    def _index(self) -> Register:
        """Two bits for each stored element of A."""
        bits = 2 * self.product.m * self.product.stored_k // WAVE
        return Register("index", LONG if bits == 64 else INT)

    def _registers(self) -> Registers:
        """D has the registers of C, even where it fills only half of them."""
        d, a, b, c = super()._registers()
        return Registers(d._replace(type=c.type), a, b, c)
