"""CDNA5's products of 8-bit, 6-bit and 4-bit floats, with block scales and without."""

import dataclasses
from collections.abc import Iterator
from enum import StrEnum

from difftest.backends.amdgpu import rocdl
from difftest.backends.amdgpu.families.matrix import (
    MIXED,
    MIXED_OR_RESERVED,
    Element,
    Product,
    format_code,
    product_of,
    widened,
)
from difftest.backends.amdgpu.families.types import INT, LONG
from difftest.backends.amdgpu.families.wmma_gfx1250 import WAVE, Addend, Cdna5MatrixOp, Reuse
from difftest.backends.amdgpu.op import Instruction, out_of_range
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.dialect import MlirOp
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.spelling import Builtin

_SECTION = "WMMA Operations with Block-Scale: F4, F6, F8"


class ScaleFormat(StrEnum):
    """In the order of the codes."""

    E8M0 = "e8"
    E5M3 = "e5m3"
    E4M3 = "e4m3"
    RESERVED = "reserved"


@dataclasses.dataclass(frozen=True, kw_only=True)
class MixedWmma(Cdna5MatrixOp):
    opcode = "wmma"
    form: str = axis("f32_16x16x128_f8f6f4", "f32_32x16x128_f4")
    a: Element = axis(*MIXED_OR_RESERVED)
    b: Element = axis(*MIXED_OR_RESERVED)
    c: Addend = option(*Addend)

    @rule
    def formats(self) -> str | None:
        """The form with 32 rows has only fp4."""
        if not (self._has_choice or self.a is self.b is Element.FP4):
            return "a product with 32 rows is of fp4"
        return None

    def immediates(self) -> Iterator[Immediate]:
        if self._has_choice:
            yield from self._codes()
        yield self.c.immediate

    def builtin(self, llvm: int) -> Builtin:
        passed = widened(self.signature().arguments, product_of(self.form), WAVE)
        return super().builtin(llvm)._replace(arguments=passed)

    @property
    def product(self) -> Product:
        first = product_of(self.form)
        return first._replace(a=self.a, b=self.b) if self._has_choice else first

    @property
    def _has_choice(self) -> bool:
        return self.form.endswith("f8f6f4")

    def _codes(self) -> tuple[Immediate, Immediate]:
        return format_code("a_format", self.a), format_code("b_format", self.b)

    def _matrices(self) -> list[Argument]:
        (d, a, b, c), (a_format, b_format) = self._registers(), self._codes()
        factors = [a_format, a, b_format, b] if self._has_choice else [a, b]
        return [d, *factors, self.c.immediate, c]

    def _formats(self) -> list[str]:
        return [
            f"matrix_{matrix}_fmt:{f'MATRIX_FMT_{x.upper()}' if x in MIXED else len(MIXED)}"
            for matrix, x in (("a", self.a), ("b", self.b))
            if x is not product_of(self.form).a
        ]


@family("gfx1250-wmma-unscaled", section=_SECTION)
class UnscaledWmma(MixedWmma):
    """Multiply matrices of narrow floats on CDNA5."""

    @rule
    def immediate(self) -> str | None:
        """Each immediate fits its field."""
        return out_of_range(f"v_{self.name}", self.immediates())

    def operands(self) -> list[Argument]:
        return self._matrices()

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        modifiers = [*self._formats(), *self.c.modifiers()]
        return [Instruction(f"v_{self.name}", self._registers(), modifiers)]


@family("gfx1250-wmma-scale", section=_SECTION)
class ScaledWmma(MixedWmma):
    """Multiply matrices of narrow floats on CDNA5, with a scale for each block of elements."""

    block: int = option(32, 16)
    a_scale: ScaleFormat = option(*ScaleFormat)
    b_scale: ScaleFormat = option(*ScaleFormat)
    a_row: int = option(0, 1, 2)
    b_row: int = option(0, 1, 2)
    """Which 16 lanes hold the scales."""
    reuse: Reuse = option(*Reuse)

    disputes = (
        Dispute(
            "any-scale-format",
            ("scale-formats",),
            ("gfx1250-wmma-scale",),
            "llvm-mc 22 takes any format of scales with any of the elements. "
            "The manual has a table of those that go together, which llvm-mc 23 enforces.",
        ),
    )

    @rule
    def scale_formats(self) -> str | None:
        """Only fp4 has other scales than E8M0, and two matrices of it have the same."""
        if ScaleFormat.RESERVED in (self.a_scale, self.b_scale):
            return None
        for element, scale in ((self.a, self.a_scale), (self.b, self.b_scale)):
            if element is not Element.FP4 and scale is not ScaleFormat.E8M0:
                return f"only fp4 has scales of {scale}"
        if self.a is self.b is Element.FP4 and self.a_scale is not self.b_scale:
            return "two matrices of fp4 have scales of one format"
        return None

    @rule
    def immediate(self) -> str | None:
        """Each immediate fits its field."""
        return out_of_range(f"v_{self.name}", self.immediates())

    def immediates(self) -> Iterator[Immediate]:
        yield from super().immediates()
        yield from (x for x in self._scaling() if isinstance(x, Immediate))

    def operands(self) -> list[Argument]:
        return [*self._matrices(), *self._scaling(), *self.reuse.switches]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        rows = {1: "MATRIX_SCALE_ROW1"}
        formats = {x: f"MATRIX_SCALE_FMT_{x.upper()}" for x in (ScaleFormat.E5M3, ScaleFormat.E4M3)}
        modifiers = [
            *self._formats(),
            *(
                f"matrix_{matrix}_scale:{rows.get(row, row)}"
                for matrix, row in (("a", self.a_row), ("b", self.b_row))
                if row
            ),
            *(
                f"matrix_{matrix}_scale_fmt:{formats.get(scale, _code(scale))}"
                for matrix, scale in (("a", self.a_scale), ("b", self.b_scale))
                if _code(scale)
            ),
            self.reuse.modifier,
            *self.c.modifiers(),
        ]
        scales = [x for x in self._scaling() if isinstance(x, Register)]
        return [Instruction(f"v_{self.name}", [*self._registers(), *scales], modifiers)]

    def mlir(self, llvm: int) -> MlirOp:
        return rocdl.with_attributes(self, llvm, since=self.since)

    @property
    def name(self) -> str:
        return f"wmma_scale{'16' if self.block == 16 else ''}_{self.form}"

    def _scaling(self) -> Iterator[Argument]:
        for matrix, row, scale in (
            ("a", self.a_row, self.a_scale),
            ("b", self.b_row, self.b_scale),
        ):
            yield Immediate(f"{matrix}_row", row, range(2))
            yield Immediate(f"{matrix}_scale_format", _code(scale), range(3))
            yield Register(f"{matrix}_scale", LONG if self.block == 16 else INT)


def _code(scale: ScaleFormat) -> int:
    return list(ScaleFormat).index(scale)
