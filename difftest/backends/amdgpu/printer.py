"""The model's own AMDGCN: an op's instruction, for the assembler to judge."""

from collections import Counter
from collections.abc import Iterator, Sequence

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.c import OpenCl
from difftest.backends.amdgpu.neighbours import around_llvm, around_opencl
from difftest.backends.amdgpu.op import Bank, Field, Instruction, gfx_op, gfx_target
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.case import Case, Program
from difftest.model.code import Module
from difftest.model.op import Op
from difftest.model.route import Language
from difftest.model.subjects import is_released
from difftest.render.printer import Printer


def module(program: Program, target: GfxTarget) -> Module:
    own = gfx_op(program.op).instructions(target)[:1]
    return Module("", "\n".join(f"\t{text(instruction)}" for instruction in own))


def text(instruction: Instruction) -> str:
    """Each operand gets registers of its own, aligned as the strictest generation wants them."""
    used: Counter[Bank] = Counter()
    operands = []
    for field in instruction.fields:
        if isinstance(field, Field):
            first = used[field.bank] + -used[field.bank] % min(4, field.words + field.words % 2)
            used[field.bank] = first + field.words
            operands.append(registers(field.bank, first, field.words))
        else:
            operands.append(str(field))
    return " ".join(filter(None, (instruction.mnemonic, ", ".join(operands), *instruction.words)))


def registers(bank: Bank, first: int, count: int) -> str:
    return f"{bank}{first}" if count == 1 else f"{bank}[{first}:{first + count - 1}]"


class GfxPrinter(Printer):
    backend = AMDGPU
    module = staticmethod(module)

    @staticmethod
    def describe(case: Case, release: int) -> Iterator[tuple[str, str]]:
        op, call = gfx_op(case.op), f"none in clang {release}"
        if is_released(op, Language.CLANG, release):
            call = OpenCl(release).statement(Program(op))
        yield "builtin", call
        for way in op.instructions(gfx_target(case)):
            yield "would be" if op.violations() else "lowers to", text(way)
        yield "AMD ISA", op.family.section

    @staticmethod
    def surround(op: Op, language: Language, lines: Sequence[str]) -> list[str]:
        return (around_opencl if language is Language.CLANG else around_llvm)(op, lines)
