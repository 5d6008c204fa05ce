"""AMDGPU, as generated programs see it."""

import re

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.model.function import FAMILIES
from difftest.programs.conventions import Conventions

_INSTRUCTION = re.compile(r"(?:^\t|:: )([a-z]\w*?)(?:_e32|_e64)?\b", re.M)


class GfxConventions(Conventions):
    backend = AMDGPU
    kernel = "amdgpu_kernel"
    kernel_copy = "byref", 4
    callers = ("", "", "fastcc")
    thread_id = "llvm.amdgcn.workitem.id.x"
    stack = 5
    has_uniform_arguments = True
    scopes = ("", "agent", "workgroup")
    attributes = (
        '"denormal-fp-math-f32"="preserve-sign,preserve-sign"',
        '"denormal-fp-math"="preserve-sign,preserve-sign"',
        '"denormal-fp-math"="preserve-sign,preserve-sign" "amdgpu-ieee"="false"',
        '"amdgpu-dx10-clamp"="false"',
        "optsize",
    )
    landmarks = tuple(
        "gfx900 gfx906 gfx90a gfx942 gfx950 gfx1010 gfx1030 gfx1100 gfx1150+wave64 gfx1200 gfx1250".split()
    )
    share = 3
    varied = dict.fromkeys(FAMILIES, 25)
    fallback = ("-global-isel-abort=2",)
    passes = {"ir-memory": "amdgpu-promote-alloca", "ir-arithmetic": "amdgpu-codegenprepare"}  # noqa: RUF012
    lacks = {  # noqa: RUF012
        r"double>? @llvm\.(?:sin|cos|exp|exp2|exp10|log|log2|log10|pow)\b|@llvm\.tanh": "it has no library of maths",
    }

    @staticmethod
    def instructions(listing: str) -> list[str]:
        return _INSTRUCTION.findall(listing)

    @staticmethod
    def repertoire() -> set[str]:
        return set()
