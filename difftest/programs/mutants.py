"""Near misses of a function that someone else wrote."""

from __future__ import annotations

import re

from difftest.ir.module import Module
from difftest.ir.operations import operation_named, stem
from difftest.ir.syntax import Elements, Instruction, Literal, Name, Operand
from difftest.ir.types import Integer, Leaf, Real, Vector, element_of
from difftest.programs.builder import NAME, Builder, Frame, Step
from difftest.programs.choices import Choices
from difftest.programs.conventions import Setting
from difftest.programs.mutation import mutate
from difftest.programs.operations import OPERATIONS, named
from difftest.programs.palette import Value, decoded, literal

MAX_INSTRUCTIONS = 80
_BEYOND_THE_REFERENCE = re.compile(
    r"\basm\b|addrspace\((?![1345]\))|\bamdgpu_(?!kernel)|, \.\.\.\) "
)


def is_mutable(module: Module, name: str, setting: Setting) -> bool:
    """Whether it is small, has an operation of the table, and needs only what has a reference."""
    text, instructions = module.entities[name], [*module.function(name).instructions]
    needs = [x for x in module.closure([name]) if module.entities[x].startswith("declare")]
    return (
        len(instructions) <= MAX_INSTRUCTIONS
        and module.is_exported(name)
        and all(x.startswith("@llvm.") and operation_named(x[1:]) for x in needs)
        and not (_BEYOND_THE_REFERENCE.search(text) or setting.conventions.lack_in(text))
        and any(map(_step, instructions))
    )


def mutant(text: str, choices: Choices, setting: Setting) -> str:
    """`text` is a program. One to three things in it are changed."""
    module, builder = Module(text), Builder(choices, setting, Frame.FUNCTION)
    builder.stem = "%changed"
    for block in module.function(NAME).blocks:
        builder.lines += [f"{block.label[1:]}:", *(_step(x) or x.text for x in block.instructions)]
    for _ in range(choices.pick((1, 1, 2, 3))):
        mutate(builder)
    lines = (x.text() if isinstance(x, Step) else x for x in builder.lines)
    head = module.entities[NAME].partition("\n")[0]
    body = (x if x.endswith(":") else f"  {x}" for x in lines)
    return text.replace(module.entities[NAME], "\n".join([head, *body, "}"]))


def _step(instruction: Instruction) -> Step | None:
    """If it is an operation of the table, on values and plain constants."""
    name, operands = instruction.opcode, instruction.operands
    if name == "call":
        name, operands = stem(instruction.callee[1:]).removeprefix("llvm."), operands[1:]
    elif name in ("icmp", "fcmp"):
        name = next((x for x in sorted(instruction.words) if x in OPERATIONS), "")
    values = [x for x in map(_value, operands) if x]
    if name not in OPERATIONS or not values or len(values) < len(operands):
        return None
    subject = element_of(values[name == "select"].type)
    operation = named(name, subject)
    if not isinstance(instruction.type, Leaf) or len(values) != len(operation.operands):
        return None
    if not operation.fits(subject, element_of(instruction.type)):
        return None
    flags = (
        re.findall(
            r"\b(?:n[su]w|exact|disjoint|nneg|nnan|ninf|nsz|arcp|contract|afn|reassoc|fast)(?= )",
            instruction.text,
        )
        if operation.flags
        else []
    )
    return Step(Value(instruction.type, instruction.name), operation, values, " ".join(flags))


def _value(operand: Operand) -> Value | None:
    type = operand.type
    if not isinstance(type, Leaf) or not isinstance(element := element_of(type), Integer | Real):
        return None
    if isinstance(operand, Name):
        return Value(type, operand.name)
    items = (
        operand.items if isinstance(operand, Elements) and isinstance(type, Vector) else [operand]
    )
    bits = [x.bits for x in items if isinstance(x, Literal)]
    if len(bits) < len(items):
        return None
    return literal(type, *(decoded(element, x) if isinstance(element, Real) else x for x in bits))
