"""The order in which diverged threads run the blocks of a function.

Neither PTX nor LLVM IR says where threads reconverge. Here they do so as early as they can within
one iteration of a loop, wherever the blocks are laid out, so that divergence is the program's own.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from operator import and_
from typing import NamedTuple

from difftest.numerics.integers import Flags


class Stop(NamedTuple):
    """Where threads wait. Those that go round a loop do so behind the rest of its body."""

    block: int
    is_next_iteration: bool = False


class Flow:
    """Blocks are numbered from the entry. The number after the last one is the exit."""

    def __init__(self, successors: Sequence[Collection[int]]) -> None:
        self.exit = len(successors)
        self._successors = [{*blocks} for blocks in successors]
        order = self._order({*range(self.exit)}, [0])
        self._ranks = {stop: rank for rank, stop in enumerate([*order, Stop(self.exit)])}

    def stop(self, source: int, target: int) -> Stop:
        return Stop(target, self._ranks[Stop(target)] <= self._ranks[Stop(source)])

    def first(self, stops: Collection[Stop]) -> Stop:
        """The one to run next. Threads hold on at a block that others are bound to reach."""

        def key(stop: Stop) -> tuple[bool, int]:
            others = (other.block for other in stops if other.block != stop.block)
            is_held = any(self._post_dominators[other] >> stop.block & 1 for other in others)
            return is_held, self._ranks[stop]

        return min(stops, key=key)

    def _order(self, region: set[int], entries: Iterable[int]) -> Iterator[Stop]:
        """A topological order in which each loop is in one piece, with its header first."""
        entered = {*entries}
        for loop in self._components(region, sorted(region & entered)):
            header = min(loop & entered)
            yield Stop(header)
            if len(loop) > 1:
                yield from self._order(loop - {header}, self._successors[header])
            yield Stop(header, is_next_iteration=True)
            entered.update(*(self._successors[block] for block in loop))

    def _components(self, region: set[int], entries: Sequence[int]) -> Iterator[set[int]]:
        """Those that are strongly connected, in topological order. The method is Kosaraju's."""
        finished, seen = [], set()
        before: dict[int, list[int]] = {block: [] for block in region}
        stack = [(block, False) for block in entries]
        while stack:
            block, is_done = stack.pop()
            if is_done:
                finished.append(block)
            elif block not in seen:
                seen.add(block)
                stack.append((block, True))
                for successor in sorted(self._successors[block] & region):
                    before[successor].append(block)
                    stack.append((successor, False))
        for block in reversed(finished):
            component: set[int] = set()
            frontier = {block} & seen
            while frontier:
                component |= frontier
                seen -= frontier
                frontier = {x for member in frontier for x in before[member]} & seen
            if component:
                yield component

    @cached_property
    def _post_dominators(self) -> list[int]:
        """A set of blocks for each, as bits. A path that ends in a trap does not count."""
        sets, previous = [-1] * self.exit + [1 << self.exit], None
        while sets != previous:
            previous = sets.copy()
            for block in reversed(range(self.exit)):
                sets[block] = reduce(and_, (sets[s] for s in self._successors[block]), -1)
                sets[block] |= 1 << block
        return sets


class Schedule:
    """The threads that are in one call of a function. Iterating gives each block as its turn
    comes, with the threads that run it."""

    def __init__(self, flow: Flow, threads: Flags) -> None:
        self._flow = flow
        self._waiting = {Stop(0): threads} if flow.exit else {}

    def __iter__(self) -> Iterator[tuple[int, Flags]]:
        while self._waiting:
            stop = self._flow.first(self._waiting)
            yield stop.block, self._waiting.pop(stop)

    def send(self, source: int, target: int, threads: Flags) -> None:
        if target != self._flow.exit and threads.any():
            stop = self._flow.stop(source, target)
            self._waiting[stop] = (
                self._waiting[stop] | threads if stop in self._waiting else threads
            )
