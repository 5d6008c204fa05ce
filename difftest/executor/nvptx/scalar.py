"""The scalar instructions that surround an op."""

import numpy as np

from difftest.executor.warp import UnsupportedError, Warp, instruction, operands, space_of
from difftest.model.assembly import Location, Statement


def _bits(statement: Statement, *allowed: str) -> int:
    """The width of its type. It may have no other modifiers than those `allowed`."""
    if statement.bits is None or not {*statement.modifiers[:-1]} <= {*allowed}:
        raise UnsupportedError(statement.mnemonic)
    return statement.bits


@instruction("ld")
def ld(warp: Warp, statement: Statement) -> None:
    bits = _bits(statement, "param", "param::func", "volatile", "global", "shared")
    destination, source = operands(statement, 2)
    if statement.modifiers[0].startswith("param"):
        if not isinstance(source, Location) or source.offset:
            raise UnsupportedError("a load from within a parameter")
        value = warp.argument
    else:
        data = warp.load(space_of(statement), warp.read(source), bits // 8)
        value = data.view(f"<u{bits // 8}")[:, 0].astype(np.uint64)
    warp.write(destination, value, bits)


@instruction("st")
def st(warp: Warp, statement: Statement) -> None:
    size = _bits(statement, "volatile", "global", "shared") // 8
    destination, source = operands(statement, 2)
    data = warp.read(source).astype(f"<u{size}")[:, None].view(np.uint8)
    warp.store(space_of(statement), warp.read(destination), data)


@instruction("mov")
def mov(warp: Warp, statement: Statement) -> None:
    destination, source = operands(statement, 2)
    warp.write(destination, warp.read(source), _bits(statement))


@instruction("add")
def add(warp: Warp, statement: Statement) -> None:
    bits = _bits(statement)
    if statement.modifiers[0].startswith("f"):
        raise UnsupportedError(statement.mnemonic)
    destination, left, right = operands(statement, 3)
    warp.write(destination, warp.read(left) + warp.read(right), bits)
