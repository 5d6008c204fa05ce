"""CUDA, from which NVPTX's builtins are called. It needs no header, and so no installation."""

from typing import ClassVar

from difftest.backends.nvptx.backend import NVPTX
from difftest.model.operands import VARIABLE_SPACES, Scalar, Space
from difftest.render.c import C

_NAMES = {"i1": "bool", "i8": "uchar", "i16": "ushort", "i32": "uint", "i64": "ulong"}


class Cuda(C):
    backend = NVPTX
    aliases: ClassVar = {
        "schar": "signed char",
        **{f"u{x}": f"unsigned {x}" for x in ("char", "short", "int", "long")},
        "longlong": "long long",
        "ulonglong": "unsigned long long",
        "half": "__fp16",
        "bfloat": "__bf16",
    }
    directives: ClassVar = {
        "__device__": "#define __device__ __attribute__((device))",
        **{
            x.name: f"#define {x.name} __attribute__((address_space({x.number})))"
            for x in VARIABLE_SPACES
            if x is not Space.GENERIC
        },
        "Misfit": "struct Misfit { int x; };",
    }
    global_memory = Space.GLOBAL.name
    specifiers = 'extern "C" __device__ '
    misfit = "Misfit()"

    def type_name(self, type: Scalar, pointee: str) -> str:
        """An integer is unsigned, since a builtin with a wider parameter wants zeros added."""
        if type.space:
            return (
                f"{pointee} *" if type.space is Space.GENERIC else f"{type.space.name} {pointee} *"
            )
        return _NAMES.get(type.element, type.element) + f"{type.length}" * (type.length > 1)
