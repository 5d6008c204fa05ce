"""A program as the model's own PTX, for the assembler to judge and the interpreter to run."""

from collections.abc import Callable, Iterator

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.c import Cuda
from difftest.backends.nvptx.families.annotated import Annotated, instruction_of
from difftest.backends.nvptx.op import ptx_target
from difftest.backends.nvptx.targets import PtxTarget, dotted
from difftest.model.case import Case, Program
from difftest.model.code import Module
from difftest.model.operands import (
    Address,
    Immediate,
    Operand,
    Pair,
    Place,
    Predicate,
    Register,
    Symbol,
    Vector,
)
from difftest.model.route import Language
from difftest.model.subjects import is_expressible, is_released
from difftest.render.names import named_after_op
from difftest.render.printer import Printer


def fits_in_address(offset: int) -> bool:
    """PTX ISA, "Addresses as Operands": the offset is a signed 32-bit number."""
    return -(2**31) <= offset < 2**31


def displacement(offset: int) -> str:
    return f"+{offset}" if offset else ""


def operand_text(
    operand: Operand, name: Callable[[Register], str], address: Callable[[Register], str]
) -> str:
    match operand:
        case Register():
            return name(operand)
        case Predicate():
            return name(operand.register)
        case Immediate():
            return str(operand.value)
        case Vector():
            return "{" + ", ".join(map(name, operand.registers)) + "}"
        case Address():
            return address(operand.base)
        case Place():
            return f"[{', '.join(operand_text(part, name, address) for part in operand.parts)}]"
        case Pair():
            return "|".join(operand_text(part, name, address) for part in operand.parts)
        case Symbol():
            return operand.name


def instruction(program: Program, target: PtxTarget) -> str:
    """The instruction, with each register under the model's name for it."""
    offset = displacement(program.offset if fits_in_address(program.offset) else 0)
    operands = (
        operand_text(operand, lambda r: f"%{r.name}", lambda base: f"[%{base.name}{offset}]")
        for operand in instruction_of(program.op, target).signature().operands
    )
    return f"{program.op.mnemonic(target)} {', '.join(operands)}".rstrip() + ";"


def preamble(target: PtxTarget) -> str:
    return f".version {dotted(target.ptx)}\n.target {target.arch}\n.address_size 64"


def module(program: Program, target: PtxTarget) -> Module:
    name, signature = named_after_op(program), instruction_of(program.op, target).signature()
    slots = signature.slots
    body = [".reg .b64 %io;"]
    body += [f".reg .b{register.type.bits} %{register.name};" for register in slots]
    body.append("ld.param.b64 %io, [io];")
    body += [
        f"ld.volatile.global.b{r.type.bits} %{r.name}, [%io+{slots[r]}];" for r in signature.inputs
    ]
    if not fits_in_address(program.offset):
        body += [
            f"add.s{r.type.bits} %{r.name}, %{r.name}, {program.offset};" for r in signature.bases
        ]
    selections = []
    for x in signature.predicates:
        body.append(f".reg .pred %{x.register.name};")
        if x.is_result:
            selections.append(f"selp.b32 %{x.name}, 1, 0, %{x.register.name};")
        else:
            body.append(f"setp.ne.b32 %{x.register.name}, %{x.name}, 0;")
    body += [f"mov.b32 %{to.name}, %{source.name};" for to, source in signature.updates]
    body += [instruction(program, target), *selections]
    body += [
        f"st.volatile.global.b{r.type.bits} [%io+{slots[r]}], %{r.name};" for r in signature.results
    ]
    lines = [f".visible .func {name}(.param .b64 io)", "{", *(f"\t{line}" for line in body)]
    return Module(preamble(target), "\n".join([*lines, "\tret;", "}"]))


class PtxPrinter(Printer):
    backend = NVPTX
    module = staticmethod(module)

    @staticmethod
    def describe(case: Case, release: int) -> Iterator[tuple[str, str]]:
        op, target = case.op, ptx_target(case)
        if is_released(op, Language.CLANG, release):
            yield "builtin", Cuda(release).statement(Program(op))
        if is_expressible(op, Language.PTX, release):
            yield "would be" if op.violations() else "lowers to", instruction(case.program, target)
        if isinstance(op, Annotated) and case.is_legal:
            yield from (("drops", reason) for reason in op.dropped(target))
            yield from [("warns", "on every target")] if op.warnings == (True,) else []
        yield "PTX ISA", op.family.section
