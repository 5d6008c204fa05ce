"""In a launch, inline assembly means what the interpreter makes of it, if it accesses no memory."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from difftest.backends.amdgpu.assembly import Statement, parse_body
from difftest.backends.amdgpu.counters import queues_of, waits_of
from difftest.backends.amdgpu.hazards.uses import EXEC, NONE, registers_in, use_of
from difftest.backends.amdgpu.interpreter.launch import issue
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.ir.encoding import pack, unpack
from difftest.ir.grid import barrier, fence
from difftest.ir.operations import Step
from difftest.ir.syntax import Metadata
from difftest.ir.templates import Template
from difftest.ir.types import Leaf, Struct, Type, element_of
from difftest.ir.values import Datum, Value, blur, build, either, spoil
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import Launch
from difftest.machine.memory import Memory
from difftest.numerics.integers import signed

_ROOM = 32
"""The registers that each operand has. Those of the first lie beyond any that the text names."""
_FIRST = 1024


def inline_assembly(step: Step, *operands: Value) -> Datum:
    assembly, target = step.instruction.operands[0], step.world.target
    assert isinstance(assembly, Metadata)
    assert isinstance(target, GfxTarget)
    if not step.heap.memory.sync.seat:
        raise UnsupportedError("inline assembly, without --block or --arg")
    template = Template.parse(assembly.text)
    results = step.type.fields if isinstance(step.type, Struct) else (step.type,)
    names = [*_names(template, [*results[: template.outputs], *step.types], operands)]
    statements = parse_body(re.sub(r"(;|//).*", "", template.filled(names)))
    _require_closed(statements, names[: template.outputs], names[template.outputs :], target)
    wave, count = Wave(target, Launch(step.threads.shape, Memory())), step.threads.count
    wave.exec = wave.mask_of(np.pad(step.threads.active, (0, wave.lanes - count)))
    for name, value, type in zip(names[template.outputs :], operands, step.types, strict=True):
        assert isinstance(type, Leaf)
        words = step.world.platform.to_register(pack(value.bits, type))
        lanes = step.threads.active.argmax() if term(name).bank is Bank.SCALAR else slice(None)
        wave.write(term(name), np.resize(words[lanes], (wave.lanes, words.shape[1])))
    for statement in statements:
        if waits_of(statement, target.isa):
            fence(step)
        elif statement.mnemonic == "s_barrier":
            barrier(step)
        else:
            issue(wave, statement)
    outputs = iter(names)
    is_poison, is_open = (
        either(*(x if x is None else np.asarray(np.atleast_2d(x).any(axis=0)) for x in flags))
        for flags in ([x.poison for x in operands], [x.is_open for x in operands])
    )

    def leaf(type: Leaf) -> Value:
        register = term(next(outputs))
        assert register.bank is not None
        words = np.stack([wave.register(register.bank, x) for x in register.numbers], axis=1)
        data = np.resize(words, (count, words.shape[1])).astype("<u4").view(np.uint8)
        return spoil(blur(Value(unpack(data, type)), is_open, element_of(type).bits), is_poison)

    return build(step.type, leaf) if template.outputs else ()


def _names(template: Template, types: Sequence[Type], operands: Sequence[Value]) -> Iterator[str]:
    """The register or the constant that stands for each constraint."""
    for i, (code, type) in enumerate(zip(template.codes, types, strict=True)):
        home = int(code) if code.isdigit() else i
        bank, first = template.codes[home], _FIRST + _ROOM * home
        if not isinstance(type, Leaf) or bank not in ("v", "a", "s", "i", "n"):
            raise UnsupportedError(f"the constraint {code} of inline assembly, for that type")
        if bank in "in":
            yield str(signed(operands[i - template.outputs].bits, type.bits).flat[0])
        else:
            yield f"{bank}[{first}:{first + (type.bits - 1) // 32}]"


def _require_closed(
    statements: Sequence[Statement], outputs: list[str], inputs: list[str], target: GfxTarget
) -> None:
    """Raise unless its results follow from its operands."""
    known = NONE.union(EXEC, *map(registers_in, inputs))
    for statement in statements:
        use = use_of(statement)
        if queues_of(statement, target.isa) or not use.reads <= known or use.writes & EXEC:
            raise UnsupportedError(f"a meaning for this {statement.mnemonic} in inline assembly")
        known |= use.writes
    if not all(registers_in(x) <= known for x in outputs):
        raise UnsupportedError("a meaning for an output that inline assembly does not write")
