"""AMDGPU, as generated programs see it."""

import re
from collections.abc import Collection

from difftest.backends.amdgpu.assembler import LlvmMc
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.interpreter.table import ROWS
from difftest.backends.amdgpu.recipes import on_buffer
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.semantics import load_semantics
from difftest.model.function import FAMILIES
from difftest.programs.conventions import WIDE, Conventions, Lack, WholeWarp, calls, strict
from difftest.toolchain.assembler import Assembler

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
    atomic_hints = ("", ", !amdgpu.no.fine.grained.memory !{}, !amdgpu.no.remote.memory !{}")
    attributes = (
        '"denormal-fp-math-f32"="preserve-sign,preserve-sign"',
        '"denormal-fp-math"="preserve-sign,preserve-sign"',
        '"denormal-fp-math"="preserve-sign,preserve-sign" "amdgpu-ieee"="false"',
        '"amdgpu-dx10-clamp"="false"',
        "optsize",
    )
    landmarks = (
        *("gfx900", "gfx906", "gfx90a", "gfx942", "gfx950"),
        *("gfx1010", "gfx1030", "gfx1100", "gfx1150+wave64", "gfx1200", "gfx1250"),
    )
    share = 3
    varied = dict.fromkeys(FAMILIES, 30)
    fallback = ("-global-isel-abort=2",)
    passes = {"ir-memory": "amdgpu-promote-alloca"}  # noqa: RUF012
    first_lane = "llvm.amdgcn.readfirstlane"
    usual_exchanges = (*["gfx-dpp"] * 5, "gfx-ballot", "gfx-ballot", "gfx-reduce", "gfx-lane")
    folded_exchange = "gfx-dpp:form=update,pattern=273,bound_control=yes"
    folding = ("gfx906", "gfx1100")
    whole_warp = WholeWarp(
        "llvm.amdgcn.set.inactive",
        "llvm.amdgcn.strict.wwm",
        ("gfx-dpp", "gfx-dpp8", "gfx-permlane", "gfx-swizzle", "gfx-lane"),
    )
    own_program = staticmethod(on_buffer)
    lacks = (
        Lack(
            "It has no library of maths.",
            calls("sin cos exp exp2 exp10 log log2 log10 pow", "double"),
        ),
        Lack(
            "It has no library of maths.",
            calls("tanh") + "|frem .*bfloat|" + calls("l?lrint l?lround", subject="bfloat"),
        ),
        Lack("It has no memmove for fat pointers.", r"@llvm\.memmove.*addrspace\(7\)"),
        Lack("It has no library for integers of over 64 bits.", calls("fpto.i.sat", WIDE)),
        Lack(
            "It rounds in a given way only from float to half.",
            calls("fptrunc.round", "b?float") + "|" + calls("fptrunc.round", subject="double"),
        ),
        Lack(
            "It has no strict form of these.", strict("fdiv sqrt") + "|" + strict(r"\w+", "bfloat")
        ),
    )

    @staticmethod
    def instructions(listing: str) -> list[str]:
        return _INSTRUCTION.findall(listing)

    @staticmethod
    def unreached(
        reached: Collection[str], target: GfxTarget, assembler: Assembler | None
    ) -> set[str]:
        if not isinstance(assembler, LlvmMc):
            return set()
        load_semantics(AMDGPU)
        stems = {re.sub("_(sdwa|dpp)$", "", name) for name in reached}
        return assembler.having(sorted(ROWS.keys() - stems), target)
