"""Names for the functions that hold programs."""

import re
from functools import cache
from hashlib import sha256

from difftest.model.case import Program
from difftest.model.context import PLAIN
from difftest.model.op import Op
from difftest.model.subjects import immediates, intrinsic
from difftest.model.variants import TWIN_OFFSET


def named_after_intrinsic(program: Program, llvm: int) -> str:
    """wmma.py's scheme. Immediates are added, unless all are zero."""
    if program.op.is_ordinary_ir or program.op.has_typed_overloads:
        return named_after_op(program)
    return _name(_stem(program.op, llvm), program)


@cache
def _stem(op: Op, llvm: int) -> str:
    called = intrinsic(op, llvm)
    values = [immediate.value for immediate in immediates(op, called)]
    suffix = "".join(f"_{value}" for value in values) if any(values) else ""
    return called.mangled.replace(".", "_") + suffix


def named_after_op(program: Program) -> str:
    words = [program.op.label, program.predicated and "predicated", program.flaw]
    text = "_".join(str(word) for word in words if word)
    return _name(re.sub(r"[:,=.]|(?<!=)-", "_", text), program)


def _name(stem: str, program: Program) -> str:
    suffix = {0: "", TWIN_OFFSET: "_o"}.get(program.offset, f"_o{program.offset}")
    if (context := program.context) != PLAIN:
        words = " ".join(map(str, (*context.options, *context.then)))
        suffix += f"_in_{sha256(words.encode()).hexdigest()[:10]}"
    return f"test_{stem}{suffix}".replace("-", "m")
