"""Global wave sync: barriers and semaphores that all the waves of a device can share."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.families.builtin import GFX10, GFX11, ClangBuiltin
from difftest.backends.amdgpu.families.types import UINT
from difftest.backends.amdgpu.op import Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import Dispute, axis, family
from difftest.model.operands import Register

_WITH_COUNT = ("init", "barrier", "sema_br")
_PROCESSORS = on(Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2, Isa.CDNA3) | GFX10 | GFX11


@family("gfx-gws", section="LDS & GDS Instructions")
class GlobalWaveSync(ClangBuiltin):
    """Initialize, wait at or release a barrier or a semaphore of the whole device."""

    action: str = axis(*_WITH_COUNT, "sema_v", "sema_p", "sema_release_all")

    disputes = (
        Dispute(
            "gws-on-cdna4",
            ("arch",),
            ("gfx-gws@CDNA4",),
            "llvm-mc gives CDNA4 the GWS instructions of CDNA3. Its manual has no GWS.",
        ),
    )

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, _PROCESSORS)

    def operands(self) -> list[Register]:
        return [*self._count, Register("resource", UINT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """The resource goes into M0, and older generations retry in a loop."""
        return [Instruction(self.stem, self._count, ["gds"], is_exact=False)]

    @property
    def stem(self) -> str:
        return f"ds_gws_{self.action}"

    @property
    def _count(self) -> list[Register]:
        return [Register("count", UINT)] if self.action in _WITH_COUNT else []
