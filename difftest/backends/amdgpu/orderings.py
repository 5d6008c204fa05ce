"""The sweep of AMDGPU's atomic instructions from IR: the memory model, row by row."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, cycle, product
from zlib import crc32

from difftest.backends.amdgpu.families.memory_model import GENERATIONS
from difftest.backends.amdgpu.families.ordered import Ordered
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.generate.planner import Entry
from difftest.model.case import Program
from difftest.model.op import Op
from difftest.model.route import Route
from difftest.model.sampling import covering

_OTHER_ROUTES = (Route(gisel=True), Route(opt=0), Route(gisel=True, opt=0), Route(object=True))
_ONE_IN = 8
"""The share of the ops that a generation gets if it lacks them."""


def orderings(
    ops: Sequence[Op], targets: Sequence[GfxTarget], *, exhaustive: bool
) -> Iterator[tuple[GfxTarget, Entry]]:
    """The processors of one generation share their code sequences, so they take turns."""
    legal = [op for op in ops if not op.violations()]
    if exhaustive:
        for target, op, route in product(targets, legal, (Route(), *_OTHER_ROUTES)):
            yield target, Entry(Program(op), route)
    else:
        generations: dict[str, list[GfxTarget]] = {}
        for target in targets:
            generations.setdefault(GENERATIONS[target.isa].name, []).append(target)
        for entry, members in product(_sample(legal), generations.values()):
            number = _scramble(op := entry.program.op)
            target = members[number % len(members)]
            if number // 64 % _ONE_IN == 0 or not op.violations(target):
                yield target, entry
    yield from product(targets[-1:], (Entry(Program(op), Route()) for op in ops if op.violations()))


def _sample(ops: Sequence[Op]) -> Iterator[Entry]:
    """Each row of the tables, and each triple of values. The other routes share the pairs."""
    shuffled = sorted(ops, key=_scramble)  # In their own order, far more are needed.
    for op in covering(shuffled, lambda op: (_row(op), *combinations(vars(op).items(), 3))):
        yield Entry(Program(op), Route())
    pairs = covering(shuffled, lambda op: combinations(vars(op).items(), 2))
    yield from map(Entry, map(Program, pairs), cycle(_OTHER_ROUTES))


def _row(op: Op) -> Hashable:
    assert isinstance(op, Ordered)
    return op.atomicity and op.atomicity._replace(is_one_as=False)


def _scramble(op: Op) -> int:
    return crc32(str(op).encode())
