"""Running emitted code on the user's grid and arguments."""

from __future__ import annotations

import numpy as np

from difftest.ir.arguments import used_parameters, value_of
from difftest.ir.kernel import STEP_LIMIT, Kernel
from difftest.ir.tokens import bare
from difftest.machine.dispatch import Outcome
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import Launch, Shape
from difftest.machine.memory import Memory, home_of, window
from difftest.model.operands import Space
from difftest.numerics.integers import from_bytes
from difftest.validation.code import Argument, Call, Code


def execute(kernel: Kernel, code: Code, step_limit: int = STEP_LIMIT) -> Outcome:
    subject, symbols = kernel.subject, kernel.symbols.for_linker()
    module, signature = subject.module, subject.function.signature
    used = used_parameters(subject)
    shared = [
        x for x in kernel.symbols.hidden if home_of(kernel.symbols.addresses[x]) is Space.SHARED
    ]
    if shared and not subject.is_kernel:
        raise UnsupportedError("a kernel, which would give the shared variables their places")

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
        call = Call(
            bare(subject.name),
            signature,
            module.layout,
            arguments(shape.threads),
            signature.result,
            np.ones(shape.threads, bool),
            subject.is_kernel,
            {**subject.assumed, **signature.attributes},
            any(module.variable(x).initializer is None for x in shared),
        )
        result = code.call(call, Launch(shape, memory, symbols, step_limit))
        for offset, data in Argument(signature.result, result, {}).pieces(module.layout):
            memory.store(Space.GLOBAL, kernel.result_addresses(shape) + offset, data, align=1)

    return kernel.run(warp, is_lockstep=code.is_lockstep)
