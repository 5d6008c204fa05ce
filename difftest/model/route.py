"""The way that a case takes through the tools."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from difftest.model.faults import Stage

OPT_LEVELS = range(4)


class Language(StrEnum):
    """Where a case enters the compiler. Assembly is the model's own, and meets no compiler."""

    LLVM = "llvm"
    MLIR = "mlir"
    PTX = "ptx"
    CLANG = "clang"
    AMDGCN = "amdgcn"

    @property
    def suffix(self) -> str:
        """That of clang's input depends on the back end: see `Backend.suffix`."""
        return {"llvm": ".ll", "amdgcn": ".s"}.get(self, f".{self}")

    @property
    def is_assembly(self) -> bool:
        return self in (Language.PTX, Language.AMDGCN)


SUFFIXES = (*(x.suffix for x in Language if x is not Language.CLANG), ".cl", ".cu")


class Via(StrEnum):
    """What is done with an MLIR case."""

    TRANSLATE = "translate"
    CONVERT = "convert"
    """First `-convert-nvvm-to-llvm`, which turns some ops into inline PTX."""
    VERIFY = "verify"
    """Only the verifier, in a `gpu.module` that names the target."""


class Route(NamedTuple):
    entry: Language = Language.LLVM
    opt: int = 2
    short: bool = False
    """Whether pointers into shared, const and local memory have 32 bits."""
    via: Via = Via.TRANSLATE
    passes: bool = False
    """Whether opt runs before llc, at the same level."""
    gisel: bool = False
    """Whether GlobalISel selects the instructions, and not SelectionDAG."""
    object: bool = False
    """Whether llc writes an object, which is then disassembled."""

    @property
    def stages(self) -> list[Stage]:
        if self.entry.is_assembly:
            return [Stage.MODEL, Stage.ASSEMBLER]
        front_end = {Language.MLIR: [Stage.MLIR], Language.CLANG: [Stage.CLANG]}.get(self.entry, [])
        if self.via is Via.VERIFY:
            return front_end
        assembler = [Stage.ASSEMBLER] * (not self.object)
        return [*front_end, *[Stage.OPT] * self.passes, Stage.LLC, *assembler]
