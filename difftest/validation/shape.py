"""A reduced function, when names, constants and near relatives are not told apart."""

from __future__ import annotations

import re

from difftest.ir.module import Module
from difftest.ir.operations import stem
from difftest.model.faults import Kind
from difftest.programs.conventions import Conventions
from difftest.toolchain.resident import GLOBAL_ISEL
from difftest.validation.commands import Command
from difftest.validation.faults import Fault

_OPERATION = re.compile(
    r"^ +(?:%\S+ = )?(?:(?:tail )?call [^@\n]*@llvm\.([\w.]+)|(?:tail )?(atomicrmw \w+|[a-z_]+\b))",
    re.M,
)
_RELATIVES = {
    name: names.split()[0]
    for names in (
        "and or xor",
        "add sub",
        "shl lshr ashr",
        "zext sext",
        "udiv sdiv urem srem",
        "umin umax smin smax",
        "fshl fshr",
        "ctlz cttz",
        "uitofp sitofp",
        "fptoui fptosi",
        "fptoui.sat fptosi.sat",
        "fadd fsub",
        "fma fmuladd",
        "fneg fabs",
        "minnum maxnum",
        "minimum maximum",
        "minimumnum maximumnum",
        "bitcast extractelement insertelement shufflevector",
        "phi switch",
        "memcpy memcpy.inline memmove",
    )
    for name in names.split()
}
_PLUMBING = {"ret", "br", "unreachable", "getelementptr", "extractvalue", "insertvalue"}
_TYPES = {
    "flag": r"\bi1\b(?! true| false)",
    "short": r"\bi(8|16)\b",
    "odd": r"\bi(?!(1|8|16|32|64|128)\b)\d+",
    "wide": r"\bi128\b",
    "vector": r"<\d+ x ",
    **{name: rf"\b{name}\b" for name in ("half", "bfloat", "double")},
}
_TRANSPORT = re.compile(r"mov|^(ld|st|ret)|load|store|setpc|set_pc|wait|nop|delay|endpgm|sendmsg")


def operations_in(module: Module) -> list[str]:
    """The opcodes and the intrinsics of its functions, in order."""
    return operations_of("\n".join(map(module.entities.__getitem__, module.functions)))


def operations_of(lines: str) -> list[str]:
    found = _OPERATION.findall(lines)
    names = (stem(f"llvm.{callee}").removeprefix("llvm.") if callee else x for callee, x in found)
    return [x.replace(" ", ".") for x in names if x not in _PLUMBING]


def cause_of(fault: Fault, command: Command, module: Module, name: str) -> str:
    """A refusal or an assertion says it. Otherwise it is the shape, and the last instruction."""
    if fault.kind in (Kind.REJECTS_LEGAL, Kind.BAD_OUTPUT) or fault.assertion:
        return fault.gist
    operations = {_RELATIVES.get(x, x) for x in operations_in(module)}
    types = {kind for kind, pattern in _TYPES.items() if re.search(pattern, module.entities[name])}
    if operations & {"icmp", "fcmp", "select", "phi"}:
        types.discard("flag")
    selector = ["gisel"] * (GLOBAL_ISEL in command.llc_options)
    instructions = Conventions.of(command.backend).instructions(fault.listing)
    last = [x for x in instructions if not _TRANSPORT.search(x)][-1:] * (not command.stays_ir)
    verbs = [re.sub(r"^[sv]_|[._][bfisu]f?\d+.*", "", x) for x in last]
    return " ".join([fault.gist, *selector, *sorted(operations), *sorted(types), *verbs])
