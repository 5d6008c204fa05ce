"""A program as an LLVM IR function."""

from collections.abc import Sequence
from functools import lru_cache

from difftest.model.case import Program
from difftest.model.context import PLAIN
from difftest.model.operands import Register, Signature
from difftest.model.route import Language
from difftest.model.spelling import Snippet
from difftest.model.subjects import arguments, intrinsic, results, spelling
from difftest.render import script
from difftest.render.calls import IO, Passed, Returned, argument, call_lines
from difftest.render.names import named_after_intrinsic
from difftest.render.printer import Printer


def function(program: Program, llvm: int, checks: Sequence[str] = ()) -> str:
    """The function, with `checks` at its top.

    The intrinsic is not declared. Up to LLVM 22, one that is declared but does not exist becomes
    an ordinary call; left undeclared, it is an error.
    """
    op, signature = program.op, program.op.signature()
    name = named_after_intrinsic(program, llvm)
    if program.context != PLAIN:
        return script.function(program, name, llvm, checks)
    head = f"define void @{name}({IO} %io) {{"
    if isinstance(snippet := spelling(op, Language.LLVM, llvm), Snippet):
        own = Printer.of(op.backend).surround(op, Language.LLVM, snippet.lines)
        body = _indent([*_loads(signature, program.offset, ()), *own, *_stores(signature)])
    else:
        called = intrinsic(op, llvm)
        before, after = _call(signature, program.offset, arguments(op, called), results(op, called))
        body = f"{before}{called.mangled}{after}"
    return "\n; ".join([head, *checks]) + f"\n{body}\n}}"


@lru_cache(maxsize=1024)
def _call(signature: Signature, offset: int, passed: Passed, returned: Returned) -> list[str]:
    """What comes before the intrinsic's name, and what after."""
    call = call_lines("\0", passed, returned)
    return _indent([*_loads(signature, offset, passed), *call, *_stores(signature)]).split("\0")


def _indent(lines: Sequence[str]) -> str:
    return "\n".join(f"  {line}" for line in lines)


def _loads(signature: Signature, offset: int, passed: Passed) -> list[str]:
    """Each input is loaded in the type that it is `passed` in."""
    types = {x.name: x.type.llvm for x in passed if isinstance(x, Register)}
    lines = []
    for register in signature.inputs:
        type = types.get(register.name, register.type.llvm)
        is_moved = offset and register in signature.bases
        name = f"%{register.name}.base" if is_moved else f"%{register.name}"
        setup, slot = _slot(register, signature)
        lines += [*setup, f"{name} = load volatile {type}, {slot}"]
        if is_moved:
            lines.append(f"%{register.name} = getelementptr i8, {type} {name}, i64 {offset}")
    return lines


def _stores(signature: Signature) -> list[str]:
    lines = []
    for register in signature.results:
        setup, slot = _slot(register, signature)
        lines += [*setup, f"store volatile {argument(register)}, {slot}"]
    return [*lines, "ret void"]


def _slot(register: Register, signature: Signature) -> tuple[list[str], str]:
    """The line that computes a slot's address, if any, and the operand that accesses it."""
    slot = signature.slots[register]
    name = f"%{register.name}.slot" if slot else "%io"
    setup = [f"{name} = getelementptr i8, {IO} %io, i64 {slot}"] if slot else []
    return setup, f"{IO} {name}, align {register.type.size}"
