"""A program as an LLVM IR function."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count

from difftest.model.case import Program
from difftest.model.context import PLAIN, Source
from difftest.model.operands import Register, Signature
from difftest.model.route import Language
from difftest.model.spelling import Snippet
from difftest.model.subjects import arguments, intrinsic, results, spelling
from difftest.render.calls import IO, Passed, Returned, argument, call_lines
from difftest.render.frame import Call, Frame, Input, Keep, frame_of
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
        return _in_context(frame_of(program, llvm), name, llvm, checks)
    head = f"define void @{name}({IO} %io) {{"
    if isinstance(snippet := spelling(op, Language.LLVM, llvm), Snippet):
        own = Printer.of(op.backend).surround(op, Language.LLVM, snippet.lines)
        body = _indent([*_loads(signature, program.offset, ()), *own, *_stores(signature, ())])
    else:
        called = intrinsic(op, llvm)
        before, after = _call(signature, program.offset, arguments(op, called), results(op, called))
        body = f"{before}{called.mangled}{after}"
    return "\n; ".join([head, *checks]) + f"\n{body}\n}}"


@lru_cache(maxsize=1024)
def _call(signature: Signature, offset: int, passed: Passed, returned: Returned) -> list[str]:
    """What comes before the intrinsic's name, and what after."""
    call = call_lines("\0", passed, returned)
    lines = [*_loads(signature, offset, passed), *call, *_stores(signature, returned)]
    return _indent(lines).split("\0")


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


def _stores(signature: Signature, returned: Returned) -> list[str]:
    """Each result is stored in the type that it is `returned` in."""
    lines, own = [], {x.name: x for x in returned if isinstance(x, Register)}
    for register in signature.results:
        setup, slot = _slot(register, signature)
        lines += [*setup, f"store volatile {argument(own.get(register.name, register))}, {slot}"]
    return [*lines, "ret void"]


def _slot(register: Register, signature: Signature) -> tuple[list[str], str]:
    """The line that computes a slot's address, if any, and the operand that accesses it."""
    slot = signature.slots[register]
    name = f"%{register.name}.slot" if slot else "%io"
    setup = [f"{name} = getelementptr i8, {IO} %io, i64 {slot}"] if slot else []
    return setup, f"{IO} {name}, align {register.type.size}"


def _in_context(frame: Frame, name: str, llvm: int, checks: Sequence[str]) -> str:
    parameters = "".join(f", {frame.type(x)} %{x.name}" for x in frame.parameters)
    lines = [line if line.endswith(":") else f"  {line}" for line in _spelled(frame, llvm)]
    head = f"define void @{name}({IO} %io{parameters}) convergent {{"
    return "\n".join([head, *(f"; {check}" for check in checks), *lines, "}"])


def _spelled(frame: Frame, llvm: int) -> Iterator[str]:
    def access(value: Register, line: str) -> list[str]:
        setup = f"%{value.name}.slot = getelementptr i8, {IO} %io, i64 {frame.slots[value.name]}"
        return [setup, f"{line}, {IO} %{value.name}.slot, align {value.type.size}"]

    calls = count()
    for line in frame.lines:
        match line:
            case Input(value, source) if source is not Source.ARGUMENT:
                verb = "load" if source is Source.LOAD else "load volatile"
                yield from access(value, f"%{value.name} = {verb} {frame.type(value)}")
            case Keep(slot, operand):
                yield from access(slot, f"store volatile {operand}")
            case Call():
                yield from _op_lines(line, next(calls), llvm)
            case str():
                yield line


def _op_lines(call: Call, number: int, llvm: int) -> list[str]:
    """The op's own, with the frame's operands in place of its registers."""
    op, names = call.op, {**call.operands}
    if isinstance(snippet := spelling(op, Language.LLVM, llvm), Snippet):
        lines: Sequence[str] = snippet.lines
    else:
        called = intrinsic(op, llvm)
        lines = call_lines(called.mangled, arguments(op, called), results(op, called))
    for register in op.signature().results[:1]:
        names["result"] = f"{names[register.name]}.all"
    # Other values are temporaries. The prefix parts them from another op's.
    prefix = f"op{number}." * bool(number)
    return [
        re.sub(r"%([\w.]+)", lambda x: names.get(x[1], f"%{prefix}{x[1]}"), line) for line in lines
    ]
