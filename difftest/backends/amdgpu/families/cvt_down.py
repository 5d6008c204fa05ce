"""Conversions to floats of 8, 6 and 4 bits, and with stochastic rounding to those of 16."""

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
from difftest.backends.amdgpu.families.types import FLOAT, INT, SHORT, UINT, vec
from difftest.backends.amdgpu.op import Field, Instruction, setting
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.op import axis, family, option
from difftest.model.operands import Operand, Register, Scalar


@family("gfx-cvt-down", section="Data Conversion Operations")
class Narrow(Conversion):
    """Round floats to fewer bits, after dividing them by a power of two if `scaled`."""

    src: Element = axis(*WIDE)
    dst: Element = axis(*SMALL, Element.F16, Element.BF16)
    scaled: bool = option(False, True)
    stochastic: bool = option(False, True)
    dst_sel: int = option(*SELECTORS)

    @property
    def processors(self) -> Processors | None:
        if self.dst in WIDE:
            exists = self.src is Element.F32 and self.stochastic and not self.scaled
            return {1: CDNA4, 2: CDNA5}.get(self.count) if exists else None
        fewest = 1 if self.stochastic else 2
        if self.scaled:
            counts = {8: (fewest, 8), 6: (32, 16), 4: (2, 8)}[self.dst.bits]
            homes = dict(zip(counts, (CDNA4, CDNA5), strict=True))
            return None if self.is_e5m3 else homes.get(self.count)
        if self.dst.bits != 8 or self.count != fewest:
            return None
        if self.is_e5m3:
            return CDNA5 if self.src is Element.F32 else None
        return {Element.F32: WITH_FP8, Element.F16: CDNA5}.get(self.src)

    @property
    def prefix(self) -> str:
        packing = "2xpk16_" if self.count == 32 and self.has_two_sources else self.packing
        return "scalef32_" * self.scaled + "sr_" * self.stochastic + packing

    @property
    def has_two_sources(self) -> bool:
        """Whether the even elements come from `a` and the odd ones from `b`."""
        has_room = not (self.scaled and self.stochastic)  # An instruction has three sources.
        return self.src is Element.F32 and self.count in (2, 32) and has_room

    def selectors(self) -> dict[str, int]:
        return {"dst_sel": 1 if self._gives_short else self.parts(self.dst)}

    def operands(self) -> Iterator[Operand]:
        result, sources = self._result(), self._sources()
        old = [result.before] if result.before else []
        yield result.register
        yield from old + sources if self.processors == CDNA4 else sources + old
        yield from self.immediates()

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        sources = self._sources()
        if self.parts(self.dst) != 4:
            selector = op_sel(*[0] * len(sources), self.dst_sel)
        elif target in WITH_BYTE_SEL:
            selector = setting("byte_sel", self.dst_sel)
        else:
            selector = op_sel(0, 0, self.dst_sel & 1, self.dst_sel >> 1)
        modifiers = [selector, self.is_e5m3 and "clamp"]
        return [Instruction(self.opcode, [self._result(), *sources], modifiers)]

    @property
    def _gives_short(self) -> bool:
        """Such a call leaves it to the compiler which half is written."""
        return (self.src, self.count, self.scaled) == (Element.F16, 2, False)

    def _result(self) -> Field:
        type = self._result_type()
        before = Register("old", type) if self.selectors()["dst_sel"] > 1 else None
        return Field(Register("d", type, is_result=True), before=before)

    def _result_type(self) -> Scalar:
        if self.dst in WIDE:
            return self.dst.packed(2)
        if self._gives_short:
            return SHORT
        if self.dst.bits == 8 and self.count <= 2:
            return vec(2, SHORT) if self.scaled and self.count == 2 else INT
        return self.dst.packed(self.count)

    def _sources(self) -> list[Register]:
        names = "ab" if self.has_two_sources else "a"
        sources = [Register(name, self.src.packed(self.count // len(names))) for name in names]
        if self.stochastic:
            sources.append(Register("seed", UINT if self.scaled else INT))
        if self.scaled:
            sources.append(Register("scale", FLOAT))
        return sources
