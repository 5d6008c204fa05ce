"""Names for the functions that hold programs."""

import re

from difftest.model.case import Program

TWIN_OFFSET = 128
"""The offset of the `_o` twin that every memory op gets."""


def named_after_intrinsic(program: Program, llvm: int) -> str:
    """wmma.py's scheme. Immediates are added, unless all are zero."""
    intrinsic = program.op.intrinsic(llvm)
    assert intrinsic is not None
    values = [immediate.value for immediate in program.op.signature().immediates]
    stem = intrinsic.mangled.replace(".", "_")
    return _name(stem + "".join(f"_{value}" for value in values if any(values)), program.offset)


def named_after_op(program: Program) -> str:
    return _name(re.sub(r"[:,=.]|(?<!=)-", "_", str(program.op)), program.offset)


def _name(stem: str, offset: int) -> str:
    suffix = {0: "", TWIN_OFFSET: "_o"}.get(offset, f"_o{offset}")
    return f"test_{stem}{suffix}".replace("-", "m")
