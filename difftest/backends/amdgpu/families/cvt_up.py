"""Conversions from floats of 8, 6 and 4 bits."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import Processors
from difftest.backends.amdgpu.families.conversion import (
    CDNA4,
    CDNA5,
    SELECTORS,
    SMALL,
    WIDE,
    WITH_BYTE_SEL,
    WITH_FP8,
    Conversion,
    Element,
    op_sel,
)
from difftest.backends.amdgpu.families.types import FLOAT, INT, SHORT, UINT
from difftest.backends.amdgpu.op import Field, Instruction, setting
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Operand, Register


@family("gfx-cvt-up", section="Data Conversion Operations")
class Widen(Conversion):
    """Widen small floats, and multiply them by a power of two if `scaled`."""

    src: Element = axis(*SMALL)
    dst: Element = axis(*WIDE)
    scaled: bool = option(False, True)
    src_sel: int = option(*SELECTORS)
    dst_sel: int = option(0, 1)

    disputes = (
        Dispute(
            "e5m3-as-clamp",
            ("arch",),
            ("gfx-cvt-up:src=e5m3@CDNA3|CDNA4",),
            "The clamp bit, which llvm-mc takes on v_cvt_f32_fp8, means e5m3 only from CDNA5 on.",
        ),
    )

    @property
    def processors(self) -> Processors | None:
        if self.is_e5m3:
            return CDNA5 if (self.dst, self.count, self.scaled) == (Element.F32, 1, False) else None
        if not self.scaled:
            homes = {Element.F32: WITH_FP8, Element.F16: CDNA5}
            return homes.get(self.dst) if self.src.bits == 8 and self.count <= 2 else None
        if self.count == 1:
            return CDNA4 if self.src.bits == 8 and self.dst is not Element.BF16 else None
        return CDNA4 if self.count == (32 if self.src.bits == 6 else 2) else None

    @property
    def prefix(self) -> str:
        return "scalef32_" * self.scaled + self.packing

    def selectors(self) -> dict[str, int]:
        """Where a call takes or gives just the 16 bits, it leaves the half to the compiler."""
        return {
            "src_sel": 1 if self._takes_short else self.parts(self.src),
            "dst_sel": self.parts(self.dst) if self.scaled else 1,
        }

    def operands(self) -> Iterator[Operand]:
        result = self._result()
        yield result.register
        yield from filter(None, [result.before])
        yield from self._sources()
        yield from self.immediates()

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        operands: list[Field | Register] = [self._result(), *self._sources()]
        return [
            Instruction(self.opcode, operands, [selector, self.is_e5m3 and "clamp"])
            for selector in self._spellings(target)
        ]

    def _spellings(self, target: GfxTarget) -> list[str | None]:
        """Those of its selectors."""
        if self.scaled:
            return [op_sel(self.src_sel & 1, self.src_sel >> 1, self.dst_sel)]
        if self.dst_sel:
            return [f"dst_sel:WORD_{self.dst_sel}"]
        if target not in WITH_BYTE_SEL:
            sdwa = f"src0_sel:{'BYTE' if self.count == 1 else 'WORD'}_{self.src_sel}"
            return [sdwa] if self.src_sel else [None, sdwa]
        return [setting("byte_sel", self.src_sel) if self.count == 1 else op_sel(self.src_sel, 0)]

    @property
    def _takes_short(self) -> bool:
        return (self.dst, self.count, self.scaled) == (Element.F16, 2, False)

    def _result(self) -> Field:
        parts = self.selectors()["dst_sel"]
        type = self.dst.packed(self.count * parts)
        before = Register("old", type) if parts > 1 else None
        return Field(Register("d", type, is_result=True), before=before)

    def _sources(self) -> Iterator[Register]:
        if self._takes_short:
            yield Register("a", SHORT)
        else:
            is_unsigned = self.scaled and self.count > 1
            yield Register("a", self.src.packed(self.count) if is_unsigned else INT)
        if self.scaled:
            yield Register("scale", FLOAT)


@family("gfx-cvt-block", section="Conversion with Scale")
class WidenBlock(Conversion):
    """Widen small floats, and multiply them by a power of two that another lane may hold."""

    src: Element = axis(*SMALL)
    dst: Element = axis(*WIDE)
    scale_sel: int = option(*range(17), -1)

    disputes = (
        Dispute(
            "reserved-scale-selection",
            ("reserved-selection",),
            ("gfx-cvt-block",),
            "llvm-mc takes any scale_sel of four bits. For eight-bit floats in blocks of 16, "
            "the manual reserves 12 to 15.",
        ),
    )

    @rule
    def reserved_selection(self) -> str | None:
        """Eight-bit floats have four selections for blocks of 16."""
        if self.src.bits == 8 and self.scale_sel in range(12, 16):
            return "a scale_sel from 12 to 15 is reserved for eight-bit floats"
        return None

    @property
    def processors(self) -> Processors | None:
        fits = self.count == (16 if self.src.bits == 6 else 8)
        return CDNA5 if fits and not self.is_e5m3 else None

    @property
    def prefix(self) -> str:
        return f"scale_{self.packing}"

    @property
    def is_wave_wide(self) -> bool:
        return True

    def selectors(self) -> dict[str, int]:
        return {"scale_sel": 16}

    def operands(self) -> Iterator[Operand]:
        yield from self._registers()
        yield from self.immediates()

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        modifiers = [setting("scale_sel", self.scale_sel), self.is_e5m3 and "clamp"]
        return [Instruction(self.opcode, self._registers(), modifiers)]

    def _registers(self) -> list[Register]:
        return [
            Register("d", self.dst.packed(self.count), is_result=True),
            Register("a", self.src.packed(self.count)),
            Register("scale", UINT),
        ]
