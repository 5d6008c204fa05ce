"""Keeping caches coherent: one instruction at a time, or by a fence."""

from collections.abc import Iterator

from difftest.model.amdgpu.namesake import GFX9, GFX10, GFX11, GFX12, Namesake
from difftest.model.amdgpu.op import Instruction
from difftest.model.availability import EVERY_GFX, Requirement, on
from difftest.model.disputes import Dispute
from difftest.model.family import family
from difftest.model.gfx import GfxTarget, Isa
from difftest.model.op import axis
from difftest.model.operands import Argument
from difftest.model.spelling import Builtin

_BEFORE_CDNA3 = on(Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2)
_PROCESSORS = {
    "s_dcache_inv": EVERY_GFX,
    "s_dcache_inv_vol": GFX9,
    "s_dcache_wb": GFX9,
    "buffer_wbinvl1": _BEFORE_CDNA3,
    "buffer_wbinvl1_vol": _BEFORE_CDNA3,
}


@family("gfx-cache", section="Scalar Memory Operations")
class Cache(Namesake):
    """Invalidate or write back the scalar cache, or the first vector cache."""

    form: str = axis(*_PROCESSORS)

    disputes = (
        Dispute(
            "scalar-write-back-on-rdna1",
            ("arch",),
            ("gfx-cache:form=s_dcache_wb@RDNA1",),
            "llvm-mc has s_dcache_wb for RDNA1. Its manual says that scalar instructions can "
            "write memory, but lists neither the stores nor this write-back.",
            is_manual_unclear=True,
        ),
        Dispute(
            "scalar-write-back-on-rdna",
            ("arch",),
            ("gfx-cache:form=s_dcache_wb@RDNA2",),
            "llvm-mc has s_dcache_wb for RDNA2. Its manual has no scalar stores.",
        ),
        Dispute(
            "vector-write-back-on-cdna3",
            ("arch",),
            ("gfx-cache:form=buffer_wbinvl1|buffer_wbinvl1_vol@CDNA3|CDNA4",),
            "Older releases of llvm-mc keep buffer_wbinvl1 after CDNA2. "
            "The later manuals have buffer_inv in its place.",
        ),
    )

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.form, _PROCESSORS[self.form])

    def operands(self) -> list[Argument]:
        return []

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return [Instruction(self.form)]

    @property
    def stem(self) -> str:
        return self.form


_INVALIDATIONS = [
    ("buffer_wbinvl1_vol", _BEFORE_CDNA3),
    ("buffer_wbinvl1", _BEFORE_CDNA3),
    ("buffer_inv", on(Isa.CDNA3, Isa.CDNA4)),
    ("buffer_gl0_inv", GFX10 | GFX11),
    ("global_inv", GFX12),
]
"""What drops the lines that a compute unit holds of global memory."""


@family("gfx-fence", section="Data Dependency Resolution")
class Fence(Namesake):
    """Order a wave's memory accesses, as the other waves of a scope see them."""

    order: str = axis("acquire", "release", "acq_rel", "seq_cst")
    scope: str = axis("agent", "system", "workgroup", "wavefront")

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a fence", EVERY_GFX)

    def operands(self) -> list[Argument]:
        return []

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """Only to acquire from other compute units takes more than waiting, on every target."""
        if self.order == "release" or self.scope not in ("agent", "system"):
            return []
        return [Instruction(x, is_exact=False) for x, where in _INVALIDATIONS if target in where]

    @property
    def stem(self) -> str:
        return "fence"

    def builtin(self, llvm: int) -> Builtin:
        scope = "" if self.scope == "system" else self.scope
        literals = f"__ATOMIC_{self.order.upper()}", f'"{scope}"'
        return super().builtin(llvm)._replace(literals=literals)

    def intrinsic(self, llvm: int) -> None:
        """clang writes a fence."""
