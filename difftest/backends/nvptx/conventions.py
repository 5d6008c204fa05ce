"""NVPTX, as generated programs see it."""

import re

from difftest.backends.nvptx.backend import NVPTX
from difftest.programs.conventions import Conventions

_INSTRUCTION = re.compile(r"^\s+(?:@!?%\w+\s+)?([a-z][\w.:]*)(?=[ \t;])", re.M)


class PtxConventions(Conventions):
    backend = NVPTX
    kernel = "ptx_kernel"
    kernel_copy = "byval", 0
    callers = ("", "", "fastcc")
    thread_id = "llvm.nvvm.read.ptx.sreg.tid.x"
    stack = 0
    has_uniform_arguments = False
    scopes = ("",)
    attributes = (
        '"denormal-fp-math-f32"="preserve-sign,preserve-sign"',
        '"denormal-fp-math"="preserve-sign,preserve-sign"',
        '"denormal-fp-math"="preserve-sign,preserve-sign" "denormal-fp-math-f32"="ieee,ieee"',
        "optsize",
    )
    landmarks = ("sm_60", "sm_75", "sm_80", "sm_90", "sm_100a", "sm_120a")
    share = 2
    varied = {"ir-memory": 25, "ir-control": 15, "ir-signatures": 15}  # noqa: RUF012
    fallback = ()
    passes = {}  # noqa: RUF012
    lacks = {  # noqa: RUF012
        r"@llvm\.(?:sin|cos|tanh|exp|exp10|log|log2|log10|pow)\b": "it has no library of maths",
    }

    @staticmethod
    def instructions(listing: str) -> list[str]:
        return _INSTRUCTION.findall(listing)

    @staticmethod
    def repertoire() -> set[str]:
        return set()
