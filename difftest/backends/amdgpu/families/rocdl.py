"""Ops of MLIR's ROCDL dialect, which takes the arguments of an intrinsic in one of two ways."""

import re
from collections.abc import Mapping

from difftest.model.dialect import MlirOp
from difftest.model.op import Op
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.route import Via

_NEWEST = 22
"""The last release whose syntax is known."""
_ATTRIBUTES = {
    "a_signed": "signA",
    "b_signed": "signB",
    "a_format": "fmtA",
    "b_format": "fmtB",
    "c_modifier": "modC",
    "a_row": "scaleAType",
    "b_row": "scaleBType",
    "a_scale_format": "fmtScaleA",
    "b_scale_format": "fmtScaleB",
    "a_reuse": "reuseA",
    "b_reuse": "reuseB",
    "high": "opsel",
    "clamp": "clamp",
}


def with_constants(op: Op, llvm: int, *, since: int) -> MlirOp:
    """Every argument is an operand."""
    named = {x.name or f"zero{i}": x for i, x in enumerate(_arguments(op, llvm))}
    operands = {name: x._replace(name=name) for name, x in named.items()}
    return _spell(op, llvm, since, operands, {})


def with_attributes(op: Op, llvm: int, *, since: int) -> MlirOp:
    """The immediates are attributes, which default to zero."""
    arguments = _arguments(op, llvm)
    attributes = {
        _ATTRIBUTES[x.name]: "true" if x.type.bits == 1 else f"{x.value} : {x.type.mlir}"
        for x in arguments
        if isinstance(x, Immediate) and x.value
    }
    operands = {x.name: x for x in arguments if not isinstance(x, Immediate)}
    return _spell(op, llvm, since, operands, attributes)


def _arguments(op: Op, llvm: int) -> tuple[Argument, ...]:
    called = op.intrinsic(llvm)
    assert called is not None
    passed = called.arguments or op.signature().arguments
    return tuple(x for x in passed if isinstance(x, Register | Immediate))


def _spell(
    op: Op, llvm: int, since: int, operands: Mapping[str, Argument], attributes: Mapping[str, str]
) -> MlirOp:
    called = op.intrinsic(llvm)
    assert called is not None
    name = called.name.replace("llvm.amdgcn.", "rocdl.")
    if name.startswith("rocdl.wmma"):
        name = re.sub(r"(fp8|bf8)\.", r"\1_", name)
    values = ", ".join(f"{{{operand}}}" for operand in operands)
    types = ", ".join(f"{{{operand}:type}}" for operand in operands)
    return MlirOp(
        name,
        {operand: [value] for operand, value in operands.items()},
        attributes,
        op.signature().results[0].type.mlir,
        syntax=f"{values}| {{rest}}| : ({types}) -> {{result}}",
        since=since,
        offered=(Via.TRANSLATE,) if llvm <= _NEWEST else (),
        lists=tuple(operands)[-1:],
    )
