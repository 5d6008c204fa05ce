"""The PTX interpreter's machine: 32 lanes, of which some are active."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from string import digits
from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.assembly import Location, Statement, Term
from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.interpreter import lanes
from difftest.backends.nvptx.interpreter.flow import Block, Stop, flow_of
from difftest.backends.nvptx.interpreter.registers import (
    UNWRITTEN,
    Content,
    compute,
    constant,
    merge,
)
from difftest.backends.nvptx.targets import Arch
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.machine.memory import Memory
from difftest.machine.semantics import load_semantics
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes, Words

STEP_LIMIT = 20_000
SINK = "_"


class DivergenceError(TrapError):
    """Only part of the warp reached an instruction that all of it must run together."""

    def __init__(self, mnemonic: str, arrived: int) -> None:
        super().__init__(mnemonic, arrived)
        self.mnemonic = mnemonic
        self.arrived = arrived
        """A bit for each lane."""

    def __str__(self) -> str:
        return f"{self.mnemonic} is reached by {lanes.describe(self.arrived)} alone"


Interpretation = Callable[["Warp", Statement], None]


class _Entry(NamedTuple):
    form: str
    interpret: Interpretation
    is_warp_wide: bool | None


_INSTRUCTIONS: dict[str, list[_Entry]] = defaultdict(list)


def instruction(
    opcode: str, form: str = ".*", *, warp_wide: bool | None = None
) -> Callable[[Interpretation], Interpretation]:
    """Register the function that interprets `opcode`, if its modifiers match the regex `form`.

    By default it is warp-wide if it has the modifier `.aligned`.
    """

    def register(interpret: Interpretation) -> Interpretation:
        _INSTRUCTIONS[opcode].append(_Entry(form, interpret, warp_wide))
        return interpret

    return register


@cache
def _decode(opcode: str, modifiers: tuple[str, ...]) -> tuple[Interpretation, bool]:
    load_semantics(NVPTX)
    for form, interpret, is_warp_wide in _INSTRUCTIONS[opcode]:
        if re.fullmatch(form, ".".join(modifiers)):
            return interpret, "aligned" in modifiers if is_warp_wide is None else is_warp_wide
    raise UnsupportedError(".".join((opcode, *modifiers)))


class Warp:
    """Instructions work on all 32 lanes. Only the active ones keep results and access memory."""

    def __init__(self, memory: Memory, arch: Arch) -> None:
        self.memory = memory
        self.arch = arch
        self.active = lanes.ALL
        self.registers: dict[str, Words] = {}
        """With the variables, whose names stand for their addresses."""
        self.widths: dict[str, int] = {}
        """The bits of the declared registers. `%r<9>` is entered as `%r`."""
        self.warp_wide_runs: Counter[str] = Counter()
        """How often each warp-wide mnemonic ran."""
        self._twins: dict[str, Words | None] = {}

    def run(self, statements: Iterable[Statement], step_limit: int = STEP_LIMIT) -> None:
        flow = flow_of(tuple(statements))
        waiting, steps = {Stop(0): lanes.ALL} if flow.blocks else {}, 0
        while waiting:
            stop = flow.first(waiting)
            arrived, block = waiting.pop(stop), flow.blocks[stop.block]
            steps += len(block.body) + 1
            if steps > step_limit:
                raise TrapError(f"the function has not returned after {step_limit} steps")
            for statement in block.body:
                self._execute(statement, arrived)
            for target, leaving in self._leave(block, arrived, stop.block + 1):
                if leaving and target != flow.exit:
                    goal = flow.stop(stop.block, target)
                    waiting[goal] = waiting.get(goal, 0) | leaving
        self.active = lanes.ALL

    def _activate(self, statement: Statement, arrived: int) -> None:
        self.active = arrived
        if statement.guard:
            self.active &= lanes.where(self.read(statement.guard))

    def _execute(self, statement: Statement, arrived: int) -> None:
        interpret, is_warp_wide = _decode(statement.opcode, statement.modifiers)
        self._activate(statement, arrived)
        if not self.active:
            return
        if is_warp_wide:
            if self.active != lanes.ALL:
                raise DivergenceError(statement.mnemonic, self.active)
            self.warp_wide_runs[statement.mnemonic] += 1
        interpret(self, statement)

    def _leave(self, block: Block, arrived: int, following: int) -> Iterator[tuple[int, int]]:
        """Each block that lanes go on to, with those lanes."""
        if not (jump := block.jump):
            yield following, arrived
            return
        self._activate(jump, arrived)
        taking = self.active
        yield following, arrived & ~taking
        if not taking:
            return
        if jump.opcode == "trap":
            raise TrapError(f"trap is reached by {lanes.describe(taking)}")
        if "uni" in jump.modifiers and taking != arrived:
            raise TrapError(f"{jump.mnemonic} is taken by {lanes.describe(taking)} alone")
        if jump.opcode != "brx":
            yield block.targets[0], taking
            return
        index = self.read(operands(jump, 2)[0])
        if taking & lanes.where(index >= len(block.targets)):
            raise TrapError(f"the index of {jump.mnemonic} is out of range")
        for i, target in enumerate(block.targets):
            yield target, taking & lanes.where(index == i)

    def peek(self, term: Term) -> Content:
        """A register, a constant, or the address that a location stands for. See `Content`."""
        match term:
            case str() if term in self.registers:
                return Content(self.registers[term], self._twins.get(term))
            case Location(base, offset):
                return compute(lambda address: address + np.uint64(offset % 2**64), self.peek(base))
            case str() | int() if (value := constant(term)) is not None:
                return Content(value)
            case str() if term.startswith("!"):
                return compute(lambda predicate: ~predicate & np.uint64(1), self.peek(term[1:]))
            case str() if self.width(term) or (term.startswith("%") and not self.widths):
                return UNWRITTEN
        raise UnsupportedError(f"the operand {term}")

    def read(self, term: Term, bits: int = 64) -> Words:
        """An operand whose low `bits` matter, and so must be defined in the active lanes."""
        value, twin = self.peek(term)
        if twin is not None and self.active & lanes.where((value ^ twin) << np.uint64(64 - bits)):
            name = term.base if isinstance(term, Location) else term
            raise TrapError(f"{name} depends on a register that is read before it is written")
        return value

    def put(self, term: Term, content: Content, bits: int) -> None:
        if not isinstance(term, str):
            raise UnsupportedError(f"the destination {term}")
        if term != SINK:
            if self.active != lanes.ALL:
                old = self.peek(term) if term in self.registers else UNWRITTEN
                content = merge(self.active, content, old)
            mask = np.uint64(2**bits - 1)
            self.registers[term], self._twins[term] = compute(lambda x: x & mask, content)

    def write(self, term: Term, value: Words, bits: int) -> None:
        self.put(term, Content(value), bits)

    def width(self, term: Term) -> int | None:
        """The bits of a register, if it is declared."""
        name = term if isinstance(term, str) else ""
        return self.widths.get(name) or self.widths.get(name.rstrip(digits))

    def read_vector(self, term: Term, length: int) -> Words:
        """As [register, lane]."""
        return np.stack([self.read(element) for element in elements(term, length)])

    def write_vector(self, term: Term, values: Words, bits: int = 32) -> None:
        for element, value in zip(elements(term, len(values)), values, strict=True):
            self.write(element, value, bits)

    def load(self, space: Space, addresses: Words, size: int) -> Bytes:
        """`size` bytes from each address, as [address, byte]."""
        return self.memory.load(space, addresses, size)

    def store(self, space: Space, addresses: Words, data: Bytes) -> None:
        self.memory.store(space, addresses, data)


# Tensor memory has no modifier: `.tensor` is part of the name of a copy.
_SPACES = {space.modifier: space for space in Space if space is not Space.TENSOR} | {
    "param::func": Space.PARAM,
    "param::entry": Space.PARAM,
}


def spaces_of(statement: Statement) -> list[Space]:
    return [_SPACES[modifier] for modifier in statement.modifiers if modifier in _SPACES]


def space_of(statement: Statement) -> Space:
    return next(iter(spaces_of(statement)), Space.GENERIC)


def elements(term: Term, length: int) -> tuple[str | int, ...]:
    if isinstance(term, Location) or not isinstance(term, tuple) or len(term) != length:
        raise TrapError(f"expected a vector of {length} registers")
    return term


def operands(statement: Statement, count: int) -> tuple[Term, ...]:
    if len(statement.operands) != count:
        raise TrapError(f"{statement.mnemonic} takes {count} operands")
    return statement.operands
