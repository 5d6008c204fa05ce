"""AMDGPU targets: a processor and a wave size."""

from __future__ import annotations

import re
from enum import StrEnum
from typing import NamedTuple

from difftest.errors import DifftestError, unknown

_NAME = re.compile(r"gfx([1-9][0-9]{1,2}[0-9a-f])|gfx([1-9][0-9]?)(?:-([0-9]))?-generic")
_FEATURE = re.compile(r":(xnack|sramecc)[-+]")


class Isa(StrEnum):
    """A generation, named after its manual."""

    VEGA = "Vega"
    VEGA7 = "Vega 7nm"
    CDNA1 = "CDNA1"
    CDNA2 = "CDNA2"
    CDNA3 = "CDNA3"
    CDNA4 = "CDNA4"
    RDNA1 = "RDNA1"
    RDNA2 = "RDNA2"
    RDNA3 = "RDNA3"
    RDNA35 = "RDNA3.5"
    RDNA4 = "RDNA4"
    CDNA5 = "CDNA5"

    @property
    def waves(self) -> tuple[int, ...]:
        """Its wave sizes, the compilers' default first."""
        if self is Isa.CDNA5:
            return (32,)
        return (32, 64) if self.startswith("RDNA") else (64,)

    @property
    def has_buffer_scratch(self) -> bool:
        """The others reach the stack with scratch instructions, which the hardware sets up."""
        return self in (Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2, Isa.RDNA1, Isa.RDNA2)


class Processor(NamedTuple):
    name: str
    isa: Isa
    since: int = 19
    """The first LLVM that knows it."""
    is_typical: bool = False
    """Whether it stands for its generation in a sweep, or has instructions beyond the manual's."""

    @classmethod
    def parse(cls, text: str) -> Processor:
        """Read "gfx90a", or a target ID such as "gfx90a:xnack-". No op depends on its features."""
        name = _FEATURE.sub("", text.lower())
        if name not in PROCESSORS:
            raise unknown("processor", text, PROCESSORS)
        return PROCESSORS[name]

    @classmethod
    def without_model(cls, text: str) -> Processor | None:
        """Until more is known, it is taken for the generation that its number comes after."""
        name = _FEATURE.sub("", text.lower())
        if name in PROCESSORS or not _NAME.fullmatch(name):
            return None
        unplaced = cls(name, Isa.VEGA)
        return unplaced._replace(isa=next((x.isa for x in unplaced.relatives), Isa.VEGA))

    @property
    def number(self) -> int:
        """Its major version, minor version and stepping, as in 0x90a."""
        match = _NAME.fullmatch(self.name)
        assert match is not None
        return int(match[1] or f"{match[2]}{match[3] or 0}0", 16)

    @property
    def relatives(self) -> list[Processor]:
        """The other stepping that is nearest, or else one of each of two generations.

        These are the one before it and the one after it, or the last two.
        """
        ordered = sorted(PROCESSORS.values(), key=lambda x: abs(x.number - self.number))
        if steppings := [x for x in ordered if x.number // 16 == self.number // 16]:
            return steppings[:1]
        before = [x for x in ordered if x.number < self.number]
        others = sorted(ordered, key=before.__contains__)
        return before and [before[0], next(x for x in others if x.isa is not before[0].isa)]

    def __str__(self) -> str:
        return self.name


def _generation(isa: Isa, names: str, *, typical: int = 1, since: int = 19) -> list[Processor]:
    return [Processor(f"gfx{n}", isa, since, i < typical) for i, n in enumerate(names.split())]


PROCESSORS = {
    processor.name: processor
    for processor in (
        *_generation(Isa.VEGA, "900 902 904 909 90c"),
        *_generation(Isa.VEGA7, "906"),
        *_generation(Isa.CDNA1, "908"),
        *_generation(Isa.CDNA2, "90a"),
        *_generation(Isa.CDNA3, "942"),
        *_generation(Isa.CDNA4, "950", since=20),
        *_generation(Isa.RDNA1, "1010 1011 1013 1012", typical=3),
        *_generation(Isa.RDNA2, "1030 1031 1032 1033 1034 1035 1036"),
        *_generation(Isa.RDNA3, "1100 1101 1102 1103"),
        *_generation(Isa.RDNA35, "1150 1151 1152"),
        *_generation(Isa.RDNA35, "1153", typical=0, since=20),
        *_generation(Isa.RDNA35, "1154", typical=0, since=23),
        *_generation(Isa.RDNA4, "1200 1201"),
        # LLVM 21 has the name, but few of the instructions.
        *_generation(Isa.CDNA5, "1250 1251", since=22),
    )
}


class GfxTarget(NamedTuple):
    """A processor and one of its wave sizes, written `gfx1100+wave32`."""

    arch: Processor
    wave: int

    @classmethod
    def of(cls, arch: Processor, wave: int | None = None) -> GfxTarget:
        """The pair, if it exists. The size defaults to the one that compilers choose."""
        waves = arch.isa.waves
        if wave is not None and wave not in waves:
            raise DifftestError(
                f"{arch} has no wave{wave}; the nearest target is {cls(arch, waves[0])}"
            )
        return cls(arch, wave or waves[0])

    @classmethod
    def parse(cls, text: str) -> GfxTarget:
        """Read "gfx1100+wave64", or "gfx1100" for its default size."""
        arch, plus, wave = _FEATURE.sub("", text.lower()).partition("+")
        sizes = {"wave32": 32, "wave64": 64}
        if plus and wave not in sizes:
            raise unknown("wave size", wave, sizes)
        return cls.of(Processor.parse(arch), sizes.get(wave))

    @property
    def isa(self) -> Isa:
        return self.arch.isa

    @property
    def features(self) -> str:
        """What LLVM's tools need to be told besides the processor."""
        return "" if self.wave == self.isa.waves[0] else f"+wavefrontsize{self.wave}"

    @property
    def version(self) -> int:
        return self.wave

    @property
    def lanes(self) -> int:
        return self.wave

    @property
    def is_modelled(self) -> bool:
        return self.arch.name in PROCESSORS

    def version_on(self, arch: object) -> int | None:
        """Another processor may lack the wave size."""
        return self.wave if arch == self.arch else None

    def exists_in(self, llvm: int) -> bool:
        return self.arch.since <= llvm

    def distance(self, other: GfxTarget) -> tuple[int, ...]:
        if not self.is_modelled:
            return abs(other.arch.number - self.arch.number), other.wave != self.wave
        return (abs(GFX_TARGETS.index(other) - GFX_TARGETS.index(self)),)

    def __str__(self) -> str:
        return f"{self.arch}+wave{self.wave}"

    def __repr__(self) -> str:
        return f"GfxTarget.parse({str(self)!r})"


GFX_TARGETS = tuple(GfxTarget(p, wave) for p in PROCESSORS.values() for wave in p.isa.waves)
"""Every target, simplest first."""


def select_gfx_targets(arch: Processor | None = None, wave: int | None = None) -> list[GfxTarget]:
    """The targets that match a target, or half of one."""
    if arch and wave:
        return [GfxTarget.of(arch, wave)]
    if found := [t for t in GFX_TARGETS if arch in (None, t.arch) and wave in (None, t.wave)]:
        return found
    raise DifftestError(f"a wave has 32 or 64 lanes (got {wave})")
