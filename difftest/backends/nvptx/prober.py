"""Where NVVM's intrinsics are probed. A column is an architecture with its PTX versions."""

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.targets import PtxTarget, Suffix
from difftest.probe.prober import Prober


class PtxProber(Prober):
    backend = NVPTX
    scouts = "sm_100a sm_120a sm_103a sm_107a sm_90a"
    spaces = (0, 1, 3, 4, 5, 6, 7, 101)
    batch_size = 450
    has_scalar_registers = False
    imaging = ("tex", "tld4", "txq", "suld", "sust", "suq")
    complete = (*imaging, "mma", "wmma")

    @staticmethod
    def column_name(target: PtxTarget) -> str:
        return str(target.arch)

    @staticmethod
    def is_edge(target: PtxTarget) -> bool:
        sm, suffix = target.arch
        if target.is_renamed or sm in (61, 62, 72, 87, 88):
            return False
        return sm <= 100 or sm == 120 or (suffix is Suffix.ARCH and sm != 121)
