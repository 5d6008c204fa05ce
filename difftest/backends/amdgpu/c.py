"""OpenCL C, from which AMDGPU's builtins are called."""

from typing import ClassVar

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.model.operands import Scalar
from difftest.render.c import C


class OpenCl(C):
    backend = AMDGPU
    aliases: ClassVar = {
        "ushort": "unsigned short",
        "uint": "unsigned int",
        "ulong": "unsigned long",
        "bfloat": "__bf16",
    }
    directives: ClassVar = {"half": "#pragma OPENCL EXTENSION cl_khr_fp16 : enable"}
    global_memory = "global"
    misfit = "(struct { int x; }){0}"

    def type_name(self, type: Scalar, pointee: str) -> str:
        """Only an immediate may have a type that does not know its name."""
        return type.opencl or "int"
