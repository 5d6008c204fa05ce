"""The base class of the ops that MLIR lowers to ROCDL."""

import dataclasses
from typing import ClassVar

from difftest.backends.amdgpu.availability import EVERY_GFX, Processors
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.dialects.kernel import DialectOp
from difftest.model.availability import Requirement
from difftest.model.target import Backend


@dataclasses.dataclass(frozen=True, kw_only=True)
class AmdgpuOp(DialectOp):
    backend: ClassVar[Backend] = AMDGPU
    conversion = "convert-gpu-to-rocdl"
    """It has the patterns of convert-amdgpu-to-rocdl too."""

    @property
    def processors(self) -> Processors:
        return EVERY_GFX

    def requirements(self) -> list[Requirement]:
        return [Requirement(self.name, self.processors)]
