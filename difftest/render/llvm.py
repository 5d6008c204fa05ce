"""A program as an LLVM IR function."""

from collections.abc import Sequence
from functools import lru_cache

from difftest.model.case import Program
from difftest.model.operands import Argument, Immediate, Register, Signature
from difftest.model.subjects import intrinsic
from difftest.render.names import named_after_intrinsic

_IO = "ptr addrspace(1)"


def function(program: Program, llvm: int, checks: Sequence[str] = ()) -> str:
    """The function, with `checks` at its top.

    The intrinsic is not declared. Up to LLVM 22, one that is declared but does not exist becomes
    an ordinary call; left undeclared, it is an error.
    """
    head = f"define void @{named_after_intrinsic(program, llvm)}({_IO} %io) {{"
    before, after = _body(program.op.signature(), program.offset)
    return "\n; ".join([head, *checks]) + f"\n{before}{intrinsic(program.op, llvm).mangled}{after}"


@lru_cache(maxsize=1024)
def _body(signature: Signature, offset: int) -> tuple[str, str]:
    """What comes before the intrinsic's name, and what after."""
    slots, results = signature.slots, signature.results
    moved = signature.address.base if signature.address and offset else None
    before = []
    for register in signature.inputs:
        if register == moved:
            base = f"{register.name}.base"
            before.append(_load(register._replace(name=base), slots[register]))
            step = f"getelementptr i8, {register.type.llvm} %{base}, i64 {offset}"
            before.append(f"  %{register.name} = {step}")
        else:
            before.append(_load(register, slots[register]))

    type = return_type(results)
    after = [f"({', '.join(map(_argument, signature.arguments))})"]
    if not results:
        before.append("  call void @")
    elif len(results) == 1:
        before.append(f"  %{results[0].name} = call {type} @")
    else:
        before.append(f"  %result = call {type} @")
        after += [f"  %{r.name} = extractvalue {type} %result, {i}" for i, r in enumerate(results)]
    after += [_store(register, slots[register]) for register in results]
    return "\n".join(before), "\n".join([*after, "  ret void", "}"])


def return_type(results: Sequence[Register]) -> str:
    types = ", ".join(register.type.llvm for register in results)
    return f"{{ {types} }}" if len(results) > 1 else types or "void"


def _argument(argument: Argument) -> str:
    value = argument.value if isinstance(argument, Immediate) else f"%{argument.name}"
    return f"{argument.type.llvm} {value}"


def _load(register: Register, slot: int) -> str:
    setup, pointer = _slot(register, slot)
    return f"{setup}  %{register.name} = load volatile {register.type.llvm}, {pointer}"


def _store(register: Register, slot: int) -> str:
    setup, pointer = _slot(register, slot)
    return f"{setup}  store volatile {_argument(register)}, {pointer}"


def _slot(register: Register, slot: int) -> tuple[str, str]:
    """The line that computes a slot's address, if any, and the operand that accesses it."""
    name = f"%{register.name}.slot" if slot else "%io"
    setup = f"  {name} = getelementptr i8, {_IO} %io, i64 {slot}\n" if slot else ""
    return setup, f"{_IO} {name}, align {register.type.bits // 8}"
