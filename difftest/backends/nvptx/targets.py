"""NVPTX's targets: an architecture and a PTX version.

PTX ISA, "PTX Module Directives: .target".
"""

from __future__ import annotations

import re
from enum import StrEnum
from typing import NamedTuple

from difftest.errors import DifftestError, unknown

WARP_SIZE = 32
PTX_VERSIONS = (*range(60, 66), *range(70, 79), *range(80, 89), *range(90, 96))
_NEWEST_PTX = {19: 85, 20: 87, 21: 88, 22: 90, 23: 93, 24: 94}


def dotted(ptx: int) -> str:
    """86 as "8.6"."""
    return f"{ptx // 10}.{ptx % 10}"


def parse_ptx(text: str) -> int:
    """Read "86", "8.6" or "ptx86"."""
    match = re.fullmatch(r"(?:ptx)?([0-9]{1,2})\.?([0-9])", text.lower())
    if not match:
        raise DifftestError(f"{text!r} is not a PTX version; write 8.6 as 86")
    version = int(match[1] + match[2])
    if version not in PTX_VERSIONS:
        nearest = min(PTX_VERSIONS, key=lambda known: abs(known - version))
        raise DifftestError(f"unknown PTX version {text!r}; the nearest is {nearest}")
    return version


class Suffix(StrEnum):
    """Which features an architecture has beyond those that all later ones keep."""

    NONE = ""
    FAMILY = "f"
    ARCH = "a"


class Arch(NamedTuple):
    """An architecture, such as sm_100a."""

    sm: int
    suffix: Suffix = Suffix.NONE

    @classmethod
    def parse(cls, text: str) -> Arch:
        """Read "100a" or "sm_100a"."""
        if not (arch := cls.spelled(text)):
            raise unknown("architecture", text, map(str, FIRST_PTX))
        if arch not in FIRST_PTX:
            nearest = min(FIRST_PTX, key=lambda a: (abs(a.sm - arch.sm), a.suffix != arch.suffix))
            raise DifftestError(f"there is no {arch}; the nearest is {nearest}")
        return arch

    @classmethod
    def spelled(cls, text: str) -> Arch | None:
        """The same, whether or not there is such an architecture."""
        match = re.fullmatch(r"(?:sm_?)?([0-9]{1,4})([af]?)", text.lower())
        return match and cls(int(match[1]), Suffix(match[2]))

    @property
    def successor(self) -> Arch:
        """Its name from PTX 9.0 on, when sm_101 became sm_110."""
        return Arch(110, self.suffix) if self.sm == 101 else self

    def includes(self, other: Arch) -> bool:
        """Whether it has every feature of `other`."""
        match other.suffix:
            case Suffix.NONE:
                return self.sm >= other.sm
            case Suffix.FAMILY:
                same_family = self.successor.sm // 10 == other.successor.sm // 10
                return bool(self.suffix) and same_family and self.sm >= other.sm
            case Suffix.ARCH:
                return self == other

    def __str__(self) -> str:
        return f"sm_{self.sm}{self.suffix}"


def _generation(sm: int, ptx: int) -> dict[Arch, int]:
    """From sm_100 on there are three variants of each; the `f` suffix dates from PTX 8.8."""
    return {Arch(sm): ptx, Arch(sm, Suffix.FAMILY): max(ptx, 88), Arch(sm, Suffix.ARCH): ptx}


FIRST_PTX: dict[Arch, int] = {
    **{Arch(sm): 60 for sm in (60, 61, 62, 70)},
    Arch(72): 61,
    Arch(75): 63,
    Arch(80): 70,
    Arch(86): 71,
    Arch(87): 74,
    Arch(88): 90,
    Arch(89): 78,
    Arch(90): 78,
    Arch(90, Suffix.ARCH): 80,
    **_generation(100, 86),
    **_generation(101, 86),
    **_generation(103, 88),
    **_generation(107, 94),
    **_generation(110, 90),
    **_generation(120, 87),
    **_generation(121, 88),
}
"""Every architecture, oldest first, with the first modelled PTX version that can name it."""


class PtxTarget(NamedTuple):
    """An architecture and a PTX version that can name it, written `sm_100a+ptx86`."""

    arch: Arch
    ptx: int

    @classmethod
    def of(cls, arch: Arch, ptx: int | None = None) -> PtxTarget:
        """The pair, if it exists. The version defaults to the lowest that is valid."""
        first = FIRST_PTX[arch]
        if ptx is not None and ptx < first:
            raise DifftestError(
                f"{arch} needs PTX {dotted(first)} or later (got {dotted(ptx)}); "
                f"the nearest target is {cls(arch, first)}"
            )
        return cls(arch, ptx or first)

    @classmethod
    def parse(cls, text: str) -> PtxTarget:
        """Read "sm_100a+ptx86", or "sm_100a" for its lowest PTX version."""
        arch, plus, ptx = text.partition("+")
        return cls.of(Arch.parse(arch), parse_ptx(ptx) if plus else None)

    @property
    def is_renamed(self) -> bool:
        """Whether this PTX version lists the architecture's own features under another name."""
        return self.ptx >= 90 and self.arch.successor != self.arch

    @property
    def version(self) -> int:
        return self.ptx

    @property
    def lanes(self) -> int:
        return WARP_SIZE

    @property
    def features(self) -> str:
        return f"+ptx{self.ptx}"

    @property
    def is_modelled(self) -> bool:
        return self.arch in FIRST_PTX

    def version_on(self, arch: object) -> int | None:
        return max(self.ptx, FIRST_PTX[arch]) if isinstance(arch, Arch) else None

    def exists_in(self, llvm: int) -> bool:
        """Each release knows every architecture that its newest PTX version does."""
        return self.ptx <= _NEWEST_PTX.get(llvm, self.ptx)

    def distance(self, other: PtxTarget) -> tuple[int, ...]:
        (sm, suffix), ptx = other
        return abs(sm - self.arch.sm), suffix != self.arch.suffix, abs(ptx - self.ptx)

    def __str__(self) -> str:
        return f"{self.arch}+ptx{self.ptx}"

    def __repr__(self) -> str:
        return f"Target.parse({str(self)!r})"


PTX_TARGETS = tuple(
    PtxTarget(arch, ptx)
    for arch, first in FIRST_PTX.items()
    for ptx in PTX_VERSIONS
    if ptx >= first
)
"""Every NVPTX target, simplest first."""


def select_ptx_targets(arch: Arch | None = None, ptx: int | None = None) -> tuple[PtxTarget, ...]:
    """The targets that match a target, or half of one."""
    if arch and ptx:
        return (PtxTarget.of(arch, ptx),)
    return tuple(t for t in PTX_TARGETS if arch in (None, t.arch) and ptx in (None, t.ptx))
