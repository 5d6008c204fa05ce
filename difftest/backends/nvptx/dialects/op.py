"""The base classes of the ops that MLIR lowers to NVVM."""

import dataclasses
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.backend import NVPTX
from difftest.dialects.kernel import DialectOp
from difftest.model.availability import Requirement
from difftest.model.target import Backend

VOLTA, AMPERE, HOPPER = since("sm_70", ptx=63), since("sm_80", ptx=70), since("sm_90", ptx=83)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GpuOp(DialectOp):
    backend: ClassVar[Backend] = NVPTX
    conversion = "convert-gpu-to-nvvm"

    def requirements(self) -> list[Requirement]:
        return [Requirement(self.name, VOLTA)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class NvgpuOp(GpuOp):
    conversion = "convert-nvgpu-to-nvvm"

    def requirements(self) -> list[Requirement]:
        return [Requirement(self.name, AMPERE)]
