"""NVPTX, as generated programs see it."""

import re
from collections.abc import Collection

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.interpreter.warp import ordinary_opcodes
from difftest.backends.nvptx.targets import PtxTarget
from difftest.programs.conventions import WIDE, Conventions, Lack, calls, strict
from difftest.toolchain.assembler import Assembler

_INSTRUCTION = re.compile(r"^\s+(?:@!?%\w+\s+)?([a-z][\w.:]*)(?=[ \t;])", re.M)
_LAUNCH = ("tid", "ntid", "ctaid", "nctaid")


class PtxConventions(Conventions):
    backend = NVPTX
    kernel = "ptx_kernel"
    kernel_copy = "byval", 0
    callers = ("", "", "fastcc")
    thread_id = "llvm.nvvm.read.ptx.sreg.tid.x"
    stack = 0
    has_uniform_arguments = False
    scopes = ("",)
    atomic_hints = ("",)
    attributes = (
        '"denormal-fp-math-f32"="preserve-sign,preserve-sign"',
        '"denormal-fp-math"="preserve-sign,preserve-sign"',
        '"denormal-fp-math"="preserve-sign,preserve-sign" "denormal-fp-math-f32"="ieee,ieee"',
        "optsize",
    )
    landmarks = tuple(
        "sm_60+ptx83 sm_75+ptx83 sm_80+ptx83 sm_90+ptx83 sm_100a+ptx88 sm_120a+ptx88".split()
    )
    member_masks = {"membermask": "activemask"}  # noqa: RUF012
    ids = tuple(
        f"llvm.nvvm.read.ptx.sreg.{name}"
        for name in ("laneid", "warpsize", *(f"{x}.{y}" for x in _LAUNCH for y in "xyz"))
    )
    launch_bounds = ('"nvvm.maxntid"="{}"', '"nvvm.reqntid"="{}"')
    space_tests = tuple(f"llvm.nvvm.isspacep.{x}" for x in ("global", "shared", "local", "const"))
    share = 2
    varied = {"ir-memory": 25, "ir-control": 15, "ir-signatures": 15}  # noqa: RUF012
    fallback = ()
    passes = {}  # noqa: RUF012
    lacks = (
        Lack("It has no library of maths.", calls("sin cos tanh exp exp10 log log2 log10 pow")),
        Lack(
            "It has no library of maths.", calls("exp2", "double") + "|" + calls("l?lrint l?lround")
        ),
        Lack(
            "It has no library for integers of over 64 bits.",
            rf"itofp .*{WIDE}.* to |fpto.i .* to .*{WIDE}|" + calls("fpto.i.sat", WIDE),
        ),
        Lack("It has never lowered llvm.fptrunc.round.", calls("fptrunc.round")),
        Lack(
            "It has no strict form of these.",
            strict("ldexp") + "|" + strict("fdiv sqrt", "half") + "|" + strict(r"\w+", "bfloat"),
        ),
        Lack("PTX has no empty parameters.", r"(?:define|call) .*\[0 x "),
    )

    @staticmethod
    def instructions(listing: str) -> list[str]:
        return _INSTRUCTION.findall(listing)

    @staticmethod
    def unreached(
        reached: Collection[str], target: PtxTarget, assembler: Assembler | None
    ) -> set[str]:
        """Only opcodes, since their modifiers combine in thousands of ways."""
        return ordinary_opcodes() - {name.partition(".")[0] for name in reached}
