"""Ops of MLIR's ROCDL dialect, which takes the arguments of an intrinsic in one of two ways."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from difftest.model.dialect import MlirOp, Value, struct
from difftest.model.op import Op
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.route import Via
from difftest.model.subjects import arguments, results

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


class _Row(NamedTuple):
    """Ops that are named after their intrinsics, and take the same arguments in the same order."""

    names: str
    """A pattern for what follows `llvm.amdgcn.`."""
    since: int
    attributes: str = ""
    """What its constant arguments are called, if they are not operands."""
    attributes_since: int = 0
    has_result: bool = True
    """If not, it can spell only the ops that make no use of the intrinsic's."""


_SCALED = r"cvt\.scalef32\."
_ROWS = [
    _Row(r"work(item|group)\.id\.[xyz]|s\.barrier", 19),
    _Row(r"ballot|mbcnt\.(lo|hi)|ds\.(bpermute|swizzle)", 19),
    _Row(r"raw(\.ptr)?\.buffer\.(load|store|atomic\.cmpswap)|make\.buffer\.rsrc", 19),
    _Row(r"raw(\.ptr)?\.buffer\.atomic\.(fadd|fmax|smax|umin)", 19, has_result=False),
    _Row(r"cvt\.pkrtz|readlane|ds\.read\.tr\d+\.b\d+", 20),
    _Row(r"wavefrontsize|raw\.ptr\.buffer\.load\.lds", 21),
    _Row(r"sin|cos|log|exp2|tanh|rcp|sqrt|fmed3|readfirstlane|cluster\.id\.[xyz]", 22),
    _Row(r"(ds|global)\.load\.tr\d*\.b\d+", 22),
    _Row(r"update\.dpp", 20, "dppCtrl rowMask bankMask boundCtrl"),
    _Row(r"permlanex16", 21, "fi boundControl"),
    _Row(r"permlane(16|32)\.swap", 22, "fi boundControl"),
    _Row(r"global\.load\.lds", 20, "size offset aux", attributes_since=21),
    _Row(r"load\.to\.lds", 21, "size offset aux"),
    _Row(r"global\.load\.async\.to\.lds\.b\d+", 22, "offset aux"),
    _Row(r"cluster\.load\.async\.to\.lds\.b\d+", 22, "offset cpol"),
    _Row(r"cvt\.(f32\.[bf][fp]8|sr\.[bf][fp]8\.f32)", 19, "byteSel", attributes_since=21),
    _Row(r"cvt\.pk\.[bf][fp]8\.f32", 19, "wordSel", attributes_since=21),
    _Row(r"cvt\.pk\.f32\.[bf][fp]8", 21, "wordSel"),
    _Row(r"cvt\.scale\.pk.*", 22, "scaleSel"),
    _Row(rf"{_SCALED}(sr\.)?pk(8|16)\..*", 22),
    _Row(rf"{_SCALED}((sr\.)?pk32|2xpk16)\..*", 21),
    _Row(rf"{_SCALED}f16\..*", 21, "srcSelIndex dstLoHiSel"),
    _Row(rf"{_SCALED}(f32\..*|pk\.\w+\.fp4)", 21, "srcSelIndex"),
    _Row(rf"{_SCALED}pk\.\w+\.[bf][fp]8", 21, "srcLoHiSel"),
    _Row(rf"{_SCALED}pk\.[bf][fp]8\..*", 21, "dstLoHiSel"),
    _Row(rf"{_SCALED}(pk\.fp4|sr)\..*", 21, "dstSelIndex"),
    _Row(r"s\.setprio", 19, "priority"),
    _Row(r"s\.sleep", 21, "count"),
    _Row(r"s\.barrier\.(signal|wait)", 20, "id"),
    _Row(r"s\.barrier\.(signal\.isfirst|leave)", 22, "id"),
    _Row(r"s\.(get\.named\.barrier\.state|wakeup\.barrier|barrier\.join)", 22),
    _Row(r"sched\.barrier", 19, "mask"),
    _Row(r"sched\.group\.barrier", 20, "mask size groupId"),
    _Row(r"iglp\.opt", 20, "variant"),
]
"""The first that matches counts."""


@cache
def _row_for(intrinsic: str) -> _Row | None:
    return next((x for x in _ROWS if re.fullmatch(rf"llvm\.amdgcn\.({x.names})", intrinsic)), None)


def derived(op: Op, llvm: int) -> MlirOp | None:
    """The op that has the name of the intrinsic, if there is one."""
    called = op.intrinsic(llvm)
    if not called or not (row := _row_for(called.name)) or op.violations():
        return None
    if (is_used := bool(op.signature().results)) and not row.has_result:
        return None
    passed, returned = arguments(op, called), results(op, called) * row.has_result
    constants = [x for x in passed if isinstance(x, Immediate)]
    names = row.attributes.split() if llvm >= row.attributes_since else []
    named = dict(zip(constants, names, strict=bool(names)))
    values: list[Value] = [
        x._replace(name=f"constant{i}") if isinstance(x, Immediate) else x
        for i, x in enumerate(passed)
        if x not in named
    ]
    return MlirOp(
        _name_of(called.name),
        {x.name: [x] for x in values},
        {name: _attribute(x) for x, name in named.items()},
        struct(returned) if returned[1:] else next((x.type.mlir for x in returned), None),
        since=row.since,
        offered=_offered(llvm),
        results=returned * is_used,
        is_probed=True,
    )


def with_constants(op: Op, llvm: int, *, since: int) -> MlirOp:
    """Every argument is an operand."""
    named = {x.name or f"zero{i}": x for i, x in enumerate(_arguments(op, llvm))}
    operands = {name: x._replace(name=name) for name, x in named.items()}
    return _spell(op, llvm, since, operands, {})


def with_attributes(op: Op, llvm: int, *, since: int) -> MlirOp:
    """The immediates are attributes, which default to zero."""
    arguments = _arguments(op, llvm)
    attributes = {
        _ATTRIBUTES[x.name]: _attribute(x)
        for x in arguments
        if isinstance(x, Immediate) and x.value
    }
    operands = {x.name: x for x in arguments if not isinstance(x, Immediate)}
    return _spell(op, llvm, since, operands, attributes)


def _name_of(intrinsic: str) -> str:
    name = re.sub(r"^ds\.(?=bpermute|swizzle)", "ds_", intrinsic.removeprefix("llvm.amdgcn."))
    return "rocdl." + (re.sub(r"(fp8|bf8)\.", r"\1_", name) if name.startswith("wmma") else name)


def _attribute(x: Immediate) -> str:
    return str(bool(x.value)).lower() if x.type.bits == 1 else f"{x.value} : {x.type.mlir}"


def _offered(llvm: int) -> tuple[Via, ...]:
    return (Via.TRANSLATE,) if llvm <= _NEWEST else ()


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
    values = ", ".join(f"{{{operand}}}" for operand in operands)
    types = ", ".join(f"{{{operand}:type}}" for operand in operands)
    return MlirOp(
        _name_of(called.name),
        {operand: [value] for operand, value in operands.items()},
        attributes,
        op.signature().results[0].type.mlir,
        syntax=f"{values}| {{rest}}| : ({types}) -> {{result}}",
        since=since,
        offered=_offered(llvm),
        lists=tuple(operands)[-1:],
    )
