"""A function's basic blocks."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from difftest.backends.nvptx.assembly import JUMP_TABLE, LABEL, Statement, Term
from difftest.machine.flow import Flow
from difftest.model.code import UnreadableError

JUMPS = ("bra", "brx", "ret", "exit", "trap")


class Block(NamedTuple):
    body: tuple[Statement, ...]
    jump: Statement | None
    targets: tuple[int, ...]
    """Where the jump may lead. Threads that do not take it go on to the next block."""


@lru_cache(maxsize=256)
def flow_of(statements: tuple[Statement, ...]) -> tuple[list[Block], Flow]:
    blocks = _split(statements)
    falls_through = (not block.jump or bool(block.jump.guard) for block in blocks)
    return blocks, Flow([(*blocks[i].targets, *[i + 1] * x) for i, x in enumerate(falls_through)])


def only_returns(blocks: Sequence[Block], number: int) -> bool:
    return all(not x.body and str(x.jump) == "ret" for x in blocks[number : number + 1])


def _split(statements: Sequence[Statement]) -> list[Block]:
    starts = {0, len(statements)}
    starts |= {i for i, s in enumerate(statements) if s.opcode == LABEL}
    starts |= {i + 1 for i, s in enumerate(statements) if s.opcode in JUMPS}
    pieces = [statements[start:end] for start, end in pairwise(sorted(starts))]
    labels = {p[0].operands[0]: i for i, p in enumerate(pieces) if p[0].opcode == LABEL}
    tables = {s.operands[0]: t.operands for s, t in pairwise(statements) if t.opcode == JUMP_TABLE}

    def targets(jump: Statement) -> tuple[int, ...]:
        if jump.opcode not in ("bra", "brx"):
            return () if jump.opcode == "trap" else (len(pieces),)
        names: Sequence[Term] = jump.operands[-1:]
        if jump.opcode == "brx" and names:
            names = tables.get(names[0], ())
        if not names or not labels.keys() >= {*names}:
            raise UnreadableError(f"the target of {jump}")
        return tuple(labels[name] for name in names)

    return [
        Block(body, piece[-1], targets(piece[-1]))
        if piece[-1].opcode in JUMPS
        else Block(body, None, ())
        for piece in pieces
        for body in [tuple(s for s in piece if s.opcode not in (LABEL, JUMP_TABLE, *JUMPS))]
    ]
