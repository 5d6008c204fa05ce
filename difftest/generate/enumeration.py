"""The generated programs that `check` tries. They depend only on the targets and the release."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, count, cycle, product
from typing import NamedTuple
from zlib import crc32

from difftest.generate.routes import Routes
from difftest.ir.types import (
    I1,
    I8,
    I32,
    I64,
    Array,
    Integer,
    Leaf,
    Scalar,
    Struct,
    Type,
    Vector,
    element_of,
    like,
)
from difftest.model.sampling import Shard
from difftest.model.target import Backend, Target
from difftest.programs import arithmetic, lanes, signatures, variables
from difftest.programs.builder import Builder, Frame
from difftest.programs.choices import Seeded, weighted
from difftest.programs.conventions import Conventions
from difftest.programs.expressions import IMMEDIATES
from difftest.programs.idioms import IDIOMS
from difftest.programs.operations import OPERATIONS, Operation
from difftest.programs.palette import BFLOAT, DOUBLE, FLOAT, HALF, I16, I128, ODD, literal
from difftest.programs.recipes import RECIPES, Program, draw
from difftest.validation.commands import Command
from difftest.validation.screening import BATCH_SIZE, ProgramBatch
from difftest.validation.tools import Tools

SCALARS: tuple[Scalar, ...] = (
    I32,
    I64,
    I16,
    I8,
    I1,
    I128,
    Integer(24),
    Integer(33),
    FLOAT,
    HALF,
    BFLOAT,
    DOUBLE,
)
VECTORS = (
    *(Vector(2, x) for x in (I16, I32, I8, I64, I1, HALF, BFLOAT, FLOAT)),
    *(Vector(3, x) for x in (I16, I8, HALF, FLOAT)),
    *(Vector(4, x) for x in (I8, I16, HALF)),
)
PAIRED: tuple[Leaf, ...] = (I32, I16, I64, FLOAT, HALF)
"""The types that pass between the two operations of a pair."""
SAMPLES = 7
"""For each unit of a recipe's weight, so many of its programs are taken."""
_NEIGHBOURS = 600
"""The further programs of neighbouring accesses, for the pass that merges those."""

Writer = Callable[[Builder], str]


class Part(NamedTuple):
    """A batch whose programs have yet to be written."""

    target: Target
    command: Command
    family: str
    ways: Sequence[Writer | str]
    """For each program, what writes it, or the name of a recipe."""
    number: int


def _operations(subject: Scalar, llvm: int) -> Iterator[tuple[Operation, Scalar]]:
    """Each with the type of its result."""
    for operation, result in product(OPERATIONS.values(), dict.fromkeys((subject, *SCALARS))):
        if operation.since <= llvm and operation.fits(subject, result):
            yield operation, result


def singles(llvm: int) -> Iterator[Writer]:
    """Every operation on every type; and on scalars, with a constant in each position."""
    types: tuple[Leaf, ...] = (*SCALARS, *VECTORS)
    for type in types:
        for operation, result in _operations(element_of(type), llvm):
            letters = operation.operands.rstrip(IMMEDIATES)
            places = [
                i for i, x in enumerate(letters) if x != "c" and letters[1:] and type in SCALARS
            ]
            for place in (None, *places):
                yield partial(arithmetic.single, operation, type, result, place)


def pairs(llvm: int) -> Iterator[Writer]:
    """Every common operation on the result of every other."""
    common = {
        x: [y for y in _operations(x, llvm) if y[0].weight > 3] for x in SCALARS[:5] + SCALARS[8:]
    }
    for middle in PAIRED:
        inners = [(x, own) for own in common for x, result in common[own] if result == middle]
        for (inner, first), (outer, last) in product(inners, common[element_of(middle)]):
            if last in common:
                yield partial(arithmetic.pair, inner, outer, (first, middle, like(middle, last)))


def folds(llvm: int) -> Iterator[Writer]:
    """Every common operation, with each operand in turn from another lane."""
    for subject in map(element_of, PAIRED):
        for operation, result in _operations(subject, llvm):
            places = (i for i, x in enumerate(operation.operands) if x in "xs")
            if operation.weight > 3 and result in (subject, I1, I32, FLOAT):
                yield from (partial(lanes.folded, operation, subject, result, x) for x in places)


def promises() -> Iterator[Writer]:
    """Every flag of an integer operation, with a constant at an end of its range, before a cast."""
    flagged = (x for x in OPERATIONS.values() if x.kind is Integer and len(x.operands) == 2)
    for operation, (narrow, wide) in product(flagged, ((I8, I32), (I16, I32), (I32, I64))):
        top = 2 ** (narrow.bits - 1)
        numbers = (1, narrow.bits - 1) if "s" in operation.operands else (-1, top, top - 1)
        for flag, number, cast in product(operation.flags, numbers, ("zext", "sext")):
            yield partial(
                arithmetic.promised, operation.name, flag, literal(narrow, number), cast, wide
            )


def laid_out() -> Iterator[Type]:
    """Every type: alone, in an array, and with a field after it."""
    odd_vectors = (Vector(3, x) for x in (I1, I32, I64, Integer(4), Integer(24)))
    for type in dict.fromkeys((*SCALARS, *ODD, *VECTORS, *odd_vectors)):
        yield from (type, Array(2, type), Struct((type, I8)))


def _without_first(skip: int, batches: Iterable[ProgramBatch]) -> Iterator[ProgramBatch]:
    for batch in batches:
        if skip <= 0:
            yield batch
        skip -= len(batch.programs)


class Enumeration:
    def __init__(
        self,
        families: Sequence[str],
        targets: Sequence[Target],
        routes: Routes,
        tools: Tools,
        shard: Shard,
    ) -> None:
        self._routes, self._tools = routes, tools
        parts: list[Part] = []
        for backend, family in product(dict.fromkeys(map(Backend.of, targets)), families):
            parts += self._parts(family, [x for x in targets if Backend.of(x) is backend])
        self.parts = parts[shard.number - 1 :: shard.of]
        self.size = sum(len(x.ways) for x in self.parts)
        """A few fewer are tried, since a back end lacks some operations."""

    def _parts(self, family: str, targets: Sequence[Target]) -> Iterator[Part]:
        """The programs are dealt out like cards, so that each kind meets every target and route."""
        choices, turns, numbers = Seeded(family), cycle(targets), count()
        recipes = {name: x.weight for name, x in RECIPES.items() if x.family == family}
        samples, routes = weighted(recipes) * SAMPLES, self._routes
        usual, drawn = routes.with_options, partial(routes.draw, choices, family=family)
        groups: list[tuple[Sequence[Writer | str], Callable[[Target], Command]]] = [
            (samples, drawn)
        ]
        if family == "ir-arithmetic":
            llvm = self._tools.setting(targets[0]).llvm
            own = [*singles(llvm)]
            groups += [(own, usual), (own[::2], drawn), ([*pairs(llvm), *promises()], usual)]
            # Passes fold or expand many an idiom before a selector could get it wrong.
            idioms = [x for x in samples if x in IDIOMS]
            groups.append((idioms, partial(routes.with_options, level=0)))
            if family in Conventions.of(Backend.of(targets[0])).varied:
                groups.append((idioms, partial(routes.with_options, level=1, is_varied=True)))
        if family == "ir-intrinsics" and family in Conventions.of(Backend.of(targets[0])).varied:
            # Each selector has its own way with masks of lanes.
            crossing = [x for x in samples if x == "lanes"] * 4
            groups.append((crossing, partial(usual, is_varied=True)))
        if family == "ir-memory":  # Few ways of computing two addresses let a pass relate them.
            groups.append((["neighbours"] * _NEIGHBOURS, routes.merging))
        if family == "ir-globals":  # Each twice, since a constant may be too plain to tell.
            groups.append(([partial(variables.of_type, x) for x in laid_out()] * 2, usual))
        if family == "ir-signatures":
            pairings = product(laid_out(), (Frame.FUNCTION, Frame.KERNEL))
            groups.append(([partial(signatures.identity, *x) for x in pairings], usual))
        for ways, route in groups:
            size = -(-len(ways) // BATCH_SIZE)
            for first, target in zip(range(size), turns, strict=False):
                yield Part(target, route(target), family, ways[first::size], next(numbers))
        folding = Conventions.of(Backend.of(targets[0])).folding * (family == "ir-intrinsics")
        for target in (x for x in targets if str(x.arch) in folding):
            ways = [*folds(self._tools.setting(target).llvm)]
            for first in range(0, len(ways), BATCH_SIZE):
                own_ways = ways[first : first + BATCH_SIZE]
                yield Part(target, usual(target), family, own_ways, next(numbers))

    def batches(self, skip: int) -> Iterator[ProgramBatch]:
        """Without the first so many programs, which are whole batches."""
        return _without_first(skip, map(self._written, self.parts))

    def sample(self, operations: Collection[str], skip: int) -> Iterator[ProgramBatch]:
        """The same in an order of which any start is a fair sample. Of the first batches, only
        the programs with one of these operations are taken.
        """
        parts = sorted(self.parts, key=lambda x: crc32(f"{x.family} {x.number}".encode()))
        words = re.compile(rf"[ .]({'|'.join(map(re.escape, operations))})[ .]")

        def split(part: Part, *, is_wanted: bool) -> ProgramBatch:
            batch = self._written(part)
            own = [x for x in batch.programs if bool(words.search(x.text)) == is_wanted]
            return batch._replace(programs=own)

        wanted = (split(part, is_wanted=True) for part in parts if operations)
        rest = (split(x, is_wanted=False) if operations else self._written(x) for x in parts)
        return _without_first(skip, (batch for batch in chain(wanted, rest) if batch.programs))

    def _written(self, part: Part) -> ProgramBatch:
        choices, programs = Seeded(f"{part.family}/{part.command}/{part.number}"), []
        setting = self._tools.setting(part.target)
        for way in part.ways:
            if isinstance(way, str):
                programs.append(draw(way, choices, setting))
            elif not setting.conventions.lack_in(text := way(Builder(choices, setting))):
                programs.append(Program(part.family, "", text))
        return ProgramBatch(part.target, part.command, programs, verifies=part.number % 4 == 0)
