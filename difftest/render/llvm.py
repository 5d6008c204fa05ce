"""A program as an LLVM IR function."""

from collections.abc import Sequence
from functools import cache

from difftest.model.case import Program
from difftest.model.operands import Argument, Immediate, Register
from difftest.render.names import named_after_intrinsic

_IO = "ptr addrspace(1)"


def function(program: Program, llvm: int, checks: Sequence[str] = ()) -> str:
    """The function, with `checks` at its top.

    The intrinsic is not declared. Up to LLVM 22, one that is declared but does not exist becomes
    an ordinary call; left undeclared, it is an error.
    """
    intrinsic = program.op.intrinsic(llvm)
    assert intrinsic is not None
    signature, slots = program.op.signature(), program.slots
    lines = [f"define void @{named_after_intrinsic(program, llvm)}({_IO} %io) {{"]
    lines += [f"; {check}" for check in checks]
    moved = signature.address.base if signature.address and program.offset else None
    for register in signature.inputs:
        if register == moved:
            base = f"{register.name}.base"
            lines.append(_load(register._replace(name=base), slots[register]))
            step = f"getelementptr i8, {register.type.llvm} %{base}, i64 {program.offset}"
            lines.append(f"  %{register.name} = {step}")
        else:
            lines.append(_load(register, slots[register]))

    results = signature.results
    type = return_type(results)
    call = f"call {type} @{intrinsic.mangled}({', '.join(map(_argument, signature.arguments))})"
    if not results:
        lines.append(f"  {call}")
    elif len(results) == 1:
        lines.append(f"  %{results[0].name} = {call}")
    else:
        lines.append(f"  %result = {call}")
        lines += [f"  %{r.name} = extractvalue {type} %result, {i}" for i, r in enumerate(results)]
    lines += [_store(register, slots[register]) for register in results]
    return "\n".join([*lines, "  ret void", "}"])


def return_type(results: Sequence[Register]) -> str:
    types = ", ".join(register.type.llvm for register in results)
    return f"{{ {types} }}" if len(results) > 1 else types or "void"


def _argument(argument: Argument) -> str:
    value = argument.value if isinstance(argument, Immediate) else f"%{argument.name}"
    return f"{argument.type.llvm} {value}"


@cache
def _load(register: Register, slot: int) -> str:
    setup, pointer = _slot(register, slot)
    return f"{setup}  %{register.name} = load volatile {register.type.llvm}, {pointer}"


@cache
def _store(register: Register, slot: int) -> str:
    setup, pointer = _slot(register, slot)
    return f"{setup}  store volatile {_argument(register)}, {pointer}"


def _slot(register: Register, slot: int) -> tuple[str, str]:
    """The line that computes a slot's address, if any, and the operand that accesses it."""
    name = f"%{register.name}.slot" if slot else "%io"
    setup = f"  {name} = getelementptr i8, {_IO} %io, i64 {slot}\n" if slot else ""
    return setup, f"{_IO} {name}, align {register.type.bits // 8}"
