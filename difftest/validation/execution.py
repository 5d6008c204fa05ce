"""Running emitted code on the user's grid and arguments."""

from __future__ import annotations

import numpy as np

from difftest.ir.arguments import used_parameters, value_of
from difftest.ir.kernel import STEP_LIMIT, Kernel
from difftest.machine.dispatch import Outcome
from difftest.machine.launch import Launch, Shape
from difftest.machine.memory import Memory, home_of, window
from difftest.model.operands import Space
from difftest.numerics.integers import from_bytes
from difftest.validation.code import Argument, Code, call_of


def execute(kernel: Kernel, code: Code, step_limit: int = STEP_LIMIT) -> Outcome:
    subject, symbols = kernel.subject, kernel.symbols.for_linker()
    module, signature = subject.module, subject.function.signature
    used = used_parameters(subject)

    def arguments(threads: int) -> list[Argument]:
        found = []
        for x, bound, value in zip(
            signature.parameters, kernel.arguments, kernel.values(threads), strict=True
        ):
            if not bound.held:
                found.append(Argument(x.type, value, x.attributes, is_used=x.name in used))
                continue
            (type, data), start = bound.held, int(from_bytes(bound.data[None])[0])
            address = start - window(Space.PARAM) if home_of(start) is Space.PARAM else None
            content = value_of(data, type, module.layout, threads)
            found.append(Argument(type, content, x.attributes, True, address=address))
        return found

    def warp(shape: Shape, memory: Memory) -> None:
        every = np.ones(shape.threads, bool)
        call = call_of(subject, kernel.symbols, arguments(shape.threads), signature.result, every)
        result = code.call(call, Launch(shape, memory, symbols, step_limit))
        for offset, data in Argument(signature.result, result, {}).pieces(module.layout):
            memory.store(Space.GLOBAL, kernel.result_addresses(shape) + offset, data, align=1)

    return kernel.run(warp, is_lockstep=code.is_lockstep)
