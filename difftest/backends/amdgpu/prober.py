"""Where AMDGPU's intrinsics are probed. A column is one target."""

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.probe.prober import Prober


class GfxProber(Prober):
    backend = AMDGPU
    scouts = "gfx1200 gfx950 gfx1250 gfx1100 gfx1030 gfx942 gfx1200+wave64 gfx1100+wave64"
    spaces = (1, 0, 3, 4, 5, 7)
    batch_size = 150
    has_scalar_registers = True
    imaging = ("image",)
    complete = (*imaging, "buffer", "tbuffer", "mfma", "smfmac", "wmma", "swmmac")

    @staticmethod
    def column_name(target: GfxTarget) -> str:
        return str(target if target.features else target.arch)

    @staticmethod
    def is_edge(target: GfxTarget) -> bool:
        has_own_forms = not target.features or target.isa in (Isa.RDNA3, Isa.RDNA4)
        return target.arch.is_typical and has_own_forms
