"""CDNA4's products of 8-bit, 6-bit and 4-bit floats, with block scales and without."""

import dataclasses
from collections.abc import Iterator

from difftest.backends.amdgpu import rocdl
from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.families.matrix import (
    MIXED_OR_RESERVED,
    Element,
    MatrixOp,
    Product,
    Registers,
    format_code,
    product_of,
    registers_of,
    spread,
    widened,
)
from difftest.backends.amdgpu.families.mfma import WAVE
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.op import Bank, Field, Instruction, out_of_range, setting
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.dialect import MlirOp
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Immediate, Operand, Register
from difftest.model.spelling import Builtin

_SCALES = Register("a_scale", INT), Register("b_scale", INT)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MixedMfma(MatrixOp):
    opcode = "mfma_scale"
    form: str = axis("f32_16x16x128_f8f6f4", "f32_32x32x64_f8f6f4")
    a: Element = axis(*MIXED_OR_RESERVED)
    b: Element = axis(*MIXED_OR_RESERVED)

    disputes = (
        Dispute(
            "reserved-mfma-formats",
            ("immediate",),
            (
                *(f"mfma-{x}:a=reserved8" for x in ("scale", "unscaled")),
                *(f"mfma-{x}:b=reserved8" for x in ("scale", "unscaled")),
            ),
            "llvm-mc takes any cbsz and blgp that fit their three bits. "
            "The manual defines five formats.",
        ),
    )

    @rule
    def immediate(self) -> str | None:
        """Each immediate fits its field."""
        return out_of_range(f"v_{self.name}", self.immediates())

    def immediates(self) -> Iterator[Immediate]:
        yield format_code("cbsz", self.a)
        yield format_code("blgp", self.b)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.name}", on(Isa.CDNA4))

    def builtin(self, llvm: int) -> Builtin:
        passed = widened(self.signature().arguments, product_of(self.form), WAVE)
        return super().builtin(llvm)._replace(arguments=passed)

    def mlir(self, llvm: int) -> MlirOp:
        return rocdl.with_constants(self, llvm, since=self.since)

    @property
    def product(self) -> Product:
        return product_of(self.form)._replace(a=self.a, b=self.b)

    @property
    def since(self) -> int:
        return 20

    def _registers(self) -> Registers:
        return registers_of(self.product, WAVE, has_bfloat=True)

    def _fields(self) -> list[Field | Register]:
        d, a, b, c = self._registers()
        return [Field(d, Bank.ACCUMULATOR), a, b, Field(c, Bank.ACCUMULATOR)]

    def _formats(self) -> list[str | None]:
        return [setting(x.name, x.value) for x in MixedMfma.immediates(self)]


@family("mfma-scale", section="MFMA with Block Exponent Scaling")
class ScaledMfma(MixedMfma):
    """Multiply matrices of narrow floats on CDNA4, with a power of two for each 32 elements."""

    a_byte: int = option(0, 1, 2, 3, 4)
    b_byte: int = option(0, 1, 2, 3, 4)
    """Where in its word each scale is."""

    def immediates(self) -> Iterator[Immediate]:
        yield from super().immediates()
        yield Immediate("a_byte", self.a_byte, range(4))
        yield Immediate("b_byte", self.b_byte, range(4))

    def operands(self) -> Iterator[Operand]:
        cbsz, blgp, a_byte, b_byte = self.immediates()
        yield from (*self._registers(), cbsz, blgp, a_byte, _SCALES[0], b_byte, _SCALES[1])

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        modifiers = [
            spread("op_sel", self.a_byte & 1, self.b_byte & 1, 0),
            f"op_sel_hi:[{self.a_byte >> 1},{self.b_byte >> 1},0]",
            *self._formats(),
        ]
        return [Instruction(f"v_{self.name}", [*self._fields(), *_SCALES], modifiers)]


@family("mfma-unscaled", section="8-bit and Smaller Matrix Operations")
class UnscaledMfma(MixedMfma):
    """Multiply matrices of narrow floats on CDNA4. LLVM spells it with constant zeros as scales."""

    def operands(self) -> Iterator[Operand]:
        yield from self._registers()
        yield from self.immediates()
        yield from [Immediate("", 0, range(1))] * 4

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return [Instruction(f"v_mfma_{self.form}", self._fields(), self._formats())]
