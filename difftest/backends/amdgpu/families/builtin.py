"""Ops whose builtin and intrinsic share a name, and what their families have in common."""

from abc import abstractmethod

from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.op import GfxOp
from difftest.backends.amdgpu.targets import Isa
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic

# The manuals share no name for these, so they go by LLVM's.
GFX9 = on(Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2, Isa.CDNA3, Isa.CDNA4)
GFX10 = on(Isa.RDNA1, Isa.RDNA2)
GFX11 = on(Isa.RDNA3, Isa.RDNA35)
GFX12 = on(Isa.RDNA4, Isa.CDNA5)
CDNA3_AND_4 = on(Isa.CDNA3, Isa.CDNA4)

FIELD16 = range(-(2**15), 2**16)
"""What a field of 16 bits can hold, read with a sign or without."""


class ClangBuiltin(GfxOp):
    """`__builtin_amdgcn_a_b` and `llvm.amdgcn.a.b`, both of which take its operands."""

    @property
    @abstractmethod
    def stem(self) -> str:
        """The builtin's name, without the prefix."""

    @property
    def intrinsic_stem(self) -> str:
        """Builtins that differ only in their types share an intrinsic."""
        return self.stem

    def since(self, llvm: int) -> int | None:
        """As for `Intrinsic`. It depends on `llvm` if releases have dropped the op."""
        return OLDEST_LLVM

    def builtin(self, llvm: int) -> Builtin:
        return Builtin(f"__builtin_amdgcn_{self.stem}", self.since(llvm))

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        name = self.intrinsic_stem.replace("_", ".")
        return Intrinsic(f"llvm.amdgcn.{name}", since=self.since(llvm))
