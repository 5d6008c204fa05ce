"""A program as a function in OpenCL C."""

import re
from collections.abc import Sequence

from difftest.model.adapters import Adapter
from difftest.model.case import Program
from difftest.model.flaws import Mistake
from difftest.model.operands import I32, Argument, Immediate, Register
from difftest.model.route import Language
from difftest.model.subjects import arguments, builtin
from difftest.render.names import named_after_op
from difftest.render.printer import Printer

_ALIASES = {
    "ushort": "unsigned short",
    "uint": "unsigned int",
    "ulong": "unsigned long",
    "bfloat": "__bf16",
}
_TYPE = re.compile(r"\b(u?(?:short|int|long)|char|half|b?float|double)(\d*)\b")


def prelude(source: str) -> str:
    """What `source` needs before it, since the tests include no header."""
    used = sorted({(name, int(length or 1)) for name, length in _TYPE.findall(source)})
    names = dict.fromkeys(name for name, _ in used)
    lines = ["#pragma OPENCL EXTENSION cl_khr_fp16 : enable"] * ("half" in names)
    lines += [f"typedef {_ALIASES[name]} {name};" for name in names if name in _ALIASES]
    vectors = ((name, length) for name, length in used if length > 1)
    lines += [f"typedef {x} {x}{n} __attribute__((ext_vector_type({n})));" for x, n in vectors]
    return "\n".join(lines)


def function(program: Program, llvm: int, checks: Sequence[str] = ()) -> str:
    """The call in the frame that `Program` describes. Comments in `checks` go before the call."""
    signature = program.op.signature()
    slots = {register.name: at for register, at in signature.slots.items()}

    def slot(register: Register) -> str:
        return f"*({register.type.opencl} volatile global *)(io + {slots.get(register.name, 0)})"

    def loaded(register: Register) -> str:
        """An offset is added as a number, because C wants a pointer to stay within its object."""
        moved = f"({register.type.opencl})((ulong){slot(register)} + {program.offset}L)"
        return moved if program.offset and register in signature.bases else slot(register)

    body = [f"{_declaration(x)} = {loaded(x)};" for x in _inputs(program, llvm)]
    own = [f"// {line}" for line in checks]
    places, value = list(map(slot, signature.results)), call(program, llvm)
    if not program.op.is_ordinary_ir or program.flaw:
        body += own + _assign(places, value)
    else:  # The store of a result would wait for it, so it follows the later accesses.
        own += _assign(list(map(_declaration, signature.results)), value)
        body += Printer.of(program.op.backend).surround(program.op, Language.CLANG, own)
        body += [f"{slot(register)} = {register.name};" for register in signature.results]
    return _block(f"void {named_after_op(program)}(global char *io)", body)


def bare_function(program: Program, llvm: int, checks: Sequence[str] = ()) -> str:
    """The call on the function's arguments, as upstream's tests have it."""
    results = program.op.signature().results
    outs = ["*out", *(f"*{register.name}" for register in results[1:])][: len(results)]
    parameters = [f"global {x.type.opencl} {out}" for x, out in zip(results, outs, strict=True)]
    parameters += declarations(program, llvm)
    head = f"void {named_after_op(program)}({', '.join(parameters) or 'void'})"
    return _block(head, [*(f"// {x}" for x in checks), *_assign(outs, call(program, llvm))])


def _assign(places: Sequence[str], value: str) -> list[str]:
    """A builtin with several results returns them as a vector."""
    if len(places) <= 1:
        return [" = ".join([*places, f"{value};"])]
    return [
        f"__auto_type result = {value};",
        *(f"{x} = result[{i}];" for i, x in enumerate(places)),
    ]


def call(program: Program, llvm: int) -> str:
    flaw = program.flaw

    def text(argument: Argument | Adapter) -> str:
        if flaw and flaw.part == argument.name:
            # Nothing converts to or from a struct.
            return argument.name if flaw.mistake is Mistake.VARIABLE else "(struct { int x; }){0}"
        if not isinstance(argument, Immediate):
            return argument.name
        if argument.type.bits == 1 and argument.value in (0, 1):
            return str(bool(argument.value)).lower()
        return str(int(argument.value))

    called = builtin(program.op, llvm)
    passed = [*map(text, arguments(program.op, called)), *called.literals]
    return f"{called.name}({', '.join(passed)})"


def declarations(program: Program, llvm: int) -> list[str]:
    return list(map(_declaration, _inputs(program, llvm)))


def _inputs(program: Program, llvm: int) -> list[Register]:
    """With the immediate that a flaw makes a variable."""
    flaw = program.flaw
    variable = flaw.part if flaw and flaw.mistake is Mistake.VARIABLE else None
    return [
        Register(x.name, x.type if x.type.opencl else I32._replace(opencl="int"))
        for x in arguments(program.op, builtin(program.op, llvm))
        if isinstance(x, Register) or x.name == variable
    ]


def _declaration(register: Register) -> str:
    return f"{register.type.opencl} {register.name}".replace("* ", "*")


def _block(head: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{head} {{", *(f"  {line}" for line in lines), "}"])
