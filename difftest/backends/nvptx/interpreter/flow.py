"""A function's basic blocks, and the order in which diverged lanes run them.

PTX does not say where lanes reconverge. Here they do so as early as they can within one iteration
of a loop, wherever llc has laid the blocks out, so that divergence is the program's own.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from operator import and_
from typing import NamedTuple

from difftest.backends.nvptx.assembly import JUMP_TABLE, LABEL, Statement, Term
from difftest.model.code import UnreadableError

JUMPS = ("bra", "brx", "ret", "exit", "trap")


class Block(NamedTuple):
    body: tuple[Statement, ...]
    jump: Statement | None
    targets: tuple[int, ...]
    """Where the jump may lead. Lanes that do not take it go on to the next block."""


class Stop(NamedTuple):
    """Where lanes wait. Those that go round a loop do so behind the rest of its body."""

    block: int
    is_next_iteration: bool = False


class Flow:
    """Blocks are numbered in the order of the text. The number after the last one is the exit."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.blocks = _split(statements)
        self.exit = len(self.blocks)
        self._successors = [
            {*block.targets, *([i + 1] if not block.jump or block.jump.guard else [])}
            for i, block in enumerate(self.blocks)
        ]
        order = self._order({*range(self.exit)}, [0])
        self._ranks = {stop: rank for rank, stop in enumerate([*order, Stop(self.exit)])}
        self._post_dominators = self._find_post_dominators()

    def stop(self, source: int, target: int) -> Stop:
        return Stop(target, self._ranks[Stop(target)] <= self._ranks[Stop(source)])

    def first(self, stops: Collection[Stop]) -> Stop:
        """The one to run next. Lanes hold on at a block that others are bound to reach."""

        def key(stop: Stop) -> tuple[bool, int]:
            others = (other.block for other in stops if other.block != stop.block)
            is_held = any(self._post_dominators[other] >> stop.block & 1 for other in others)
            return is_held, self._ranks[stop]

        return min(stops, key=key)

    def _order(self, region: set[int], entries: Iterable[int]) -> Iterator[Stop]:
        """A topological order in which each loop is in one piece, with its header first."""
        reach = {b: self._reachable(region, [b]) for b in self._reachable(region, entries)}
        placed: set[int] = set()
        for block in sorted(reach, key=lambda block: (-len(reach[block]), block)):
            if block in placed:
                continue
            loop = {other for other in reach[block] if block in reach[other]}
            entered = {*entries}.union(*(self._successors[earlier] for earlier in placed))
            header = min(loop & entered)
            placed |= loop
            yield Stop(header)
            yield from self._order(loop - {header}, self._successors[header])
            yield Stop(header, is_next_iteration=True)

    def _reachable(self, region: set[int], entries: Iterable[int]) -> set[int]:
        found: set[int] = set()
        frontier = region.intersection(entries)
        while frontier:
            found |= frontier
            frontier = {s for block in frontier for s in self._successors[block] & region} - found
        return found

    def _find_post_dominators(self) -> list[int]:
        """A set of blocks for each, as bits. A path that ends in a trap does not count."""
        sets, previous = [-1] * self.exit + [1 << self.exit], None
        while sets != previous:
            previous = sets.copy()
            for block in reversed(range(self.exit)):
                sets[block] = reduce(and_, (sets[s] for s in self._successors[block]), -1)
                sets[block] |= 1 << block
        return sets


flow_of = lru_cache(maxsize=256)(Flow)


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
