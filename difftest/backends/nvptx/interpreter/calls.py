"""PTX ISA, "call" and "Stack Manipulation Instructions"."""

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.machine.errors import TrapError


@instruction("call", "(uni)?")
def call(warp: Warp, statement: Statement) -> None:
    """The callee works on the caller's own parameters."""
    names = [x for x in statement.operands if isinstance(x, str)]
    if not names:
        raise TrapError("call lacks a function")
    places = [warp.read(x) for term in statement.operands if isinstance(term, tuple) for x in term]
    if not warp.width(names[0]):
        warp.call(warp.linker.function(names[0]), places)
        return
    callers, addresses = warp.active, warp.read(names[0])
    for address in np.unique(addresses[callers]).tolist():
        warp.active = callers & (addresses == address)
        warp.call(warp.linker.function_at(address), places)


@instruction("alloca", "u(32|64)")
def alloca(warp: Warp, statement: Statement) -> None:
    destination, size, *align = operands(statement, min(max(len(statement.operands), 2), 3))
    least = max(8, *(int(warp.read(x)[0]) for x in (1, *align)))
    warp.write(destination, warp.push(int(warp.read(size)[warp.active].max()), least), 64)


@instruction("stacksave", "u(32|64)")
def stacksave(warp: Warp, statement: Statement) -> None:
    warp.write(operands(statement, 1)[0], warp.push(0, 8), 64)


@instruction("stackrestore", "u(32|64)")
def stackrestore(warp: Warp, statement: Statement) -> None:
    """The stack shrinks only at a return."""
