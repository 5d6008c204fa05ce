"""One more run of the reference, in which each approximation has the value that llc gives it alone.

An error that is carried through a reduction or a library's function soon leaves the result open.
But each value here is checked against its tolerance, so this is a run that LangRef allows.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from difftest.ir.inputs import Inputs
from difftest.ir.modes import respelled
from difftest.ir.module import Module
from difftest.ir.operations import Operation, Step
from difftest.ir.samples import Samples
from difftest.ir.syntax import Name
from difftest.ir.types import Leaf
from difftest.ir.values import Datum, Value, allows
from difftest.machine.launch import Launch, Shape
from difftest.validation.code import Argument, Call, Code

APPROXIMATE = re.compile(r"= (fdiv|frem) |@llvm\.(sqrt|exp|log|sin|cos|tanh|pow)\d*\.")
_INHERITED = re.compile(r".*fp-math.*|target-(cpu|features)")
_LOCAL = re.compile(r'%(?:"[^"]*"|[-\w.$]+)')

Compiler = Callable[[str], Code | None]
"""From the text of a module to its code, unless llc fails."""


class Lowerings:
    def __init__(self, compile: Compiler) -> None:
        self._compile = compile
        self._compiled: dict[str, tuple[Module, Code | None]] = {}

    def __call__(self, step: Step, operation: Operation, operands: Sequence[Datum]) -> Datum:
        if not (APPROXIMATE.search(step.instruction.text) and isinstance(step.type, Leaf)):
            return operation(step, *operands)
        world, shape = step.world, step.threads.shape
        samples = Samples(0, shape.threads, (), is_tame=True)
        inputs = Inputs(samples, shape, step.heap.objects, world.target, is_kernel=True)
        allowed = operation(replace(step, world=replace(world, inputs=inputs)), *operands)
        assert isinstance(allowed, Value)
        if allowed.slack is None or not allowed.slack.any():
            return allowed
        lowered = self._lowered(step, operands) or allowed
        is_right = allows(allowed, step.type, lowered) & np.isfinite(allowed.slack)
        return Value(np.where(is_right, lowered.bits, allowed.bits))

    def _lowered(self, step: Step, operands: Sequence[Datum]) -> Value | None:
        instruction, count = step.instruction, step.threads.count
        written = instruction.operands[instruction.opcode == "call" :]
        passed = {
            x.name: Argument(x.type, value, {})
            for x, value in zip(written, operands, strict=True)
            if isinstance(x, Name)
        }
        if (text := _alone(step, passed)) not in self._compiled:
            self._compiled[text] = Module(text), self._compile(text)
        module, code = self._compiled[text]
        if not code:
            return None
        own, shape = module.signature("@f"), Shape.of(1, count)
        arguments, threads = [*passed.values()], np.ones(count, bool)
        call = Call("f", own, module.layout, arguments, step.type, threads, False, own.attributes)
        result = code.call(call, Launch(shape, shape.memory()))
        assert isinstance(result, Value)
        return result


def _alone(step: Step, passed: dict[str, Argument]) -> str:
    """A function with just this instruction."""
    instruction, world = step.instruction, step.world
    names = {name: f"%x{i}" for i, name in enumerate(passed)}
    body = re.sub(r"( #\d+)?(, !.*)?$", "", instruction.text.partition(" = ")[2], count=1)
    body = _LOCAL.sub(lambda match: names[match[0]], body)
    parameters = ", ".join(f"{x.type} {names[name]}" for name, x in passed.items())
    attributes = (f'"{k}"="{x}"' for k, x in world.entry.attributes.items() if _INHERITED.match(k))
    accuracy = instruction.attributes.get("!fpmath")
    lines = [
        f"define {step.type} @f({parameters}) {' '.join(attributes)} {{",
        f"  %r = {body}{', !fpmath !0' * bool(accuracy)}",
        f"  ret {step.type} %r",
        "}",
        *([f"!0 = !{{{world.module.node(accuracy)[0]}}}"] if accuracy else []),
    ]
    return respelled("\n".join(lines), world.llvm)
