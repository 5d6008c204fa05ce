"""The PTX interpreter's machine: the threads of some warps, of which some are active."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from string import digits
from typing import NamedTuple
from zlib import crc32

import numpy as np

from difftest.backends.nvptx.assembly import Location, Statement, Term, literal
from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.declarations import File, Function
from difftest.backends.nvptx.interpreter import history, lanes
from difftest.backends.nvptx.interpreter.flow import Block, flow_of, only_returns
from difftest.backends.nvptx.interpreter.linking import Linker
from difftest.backends.nvptx.interpreter.special import COUNTERS, special_register
from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.machine.flow import Schedule
from difftest.machine.launch import Launch
from difftest.machine.memory import STACK_BYTES
from difftest.machine.semantics import load_semantics
from difftest.machine.sync import Ticket
from difftest.model.operands import Space
from difftest.numerics.integers import Flags, wrap
from difftest.numerics.layout import Bytes, Ints, Words
from difftest.numerics.noise import register_noise

SINK = "_"
_MAX_DEPTH = 100


class DivergenceError(TrapError):
    """Only part of the warp reached an instruction that all of it must run together."""

    def __init__(self, mnemonic: str, arrived: Flags) -> None:
        super().__init__(f"{mnemonic} is reached by {lanes.describe(arrived)} alone")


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


def ordinary_opcodes() -> set[str]:
    """Those that are interpreted without a family."""
    load_semantics(NVPTX)
    return {
        opcode
        for opcode, entries in _INSTRUCTIONS.items()
        if any(".interpreter." in getattr(x.interpret, "__module__", "") for x in entries)
    }


@cache
def _decode(opcode: str, modifiers: tuple[str, ...]) -> tuple[Interpretation, bool]:
    load_semantics(NVPTX)
    for form, interpret, is_warp_wide in _INSTRUCTIONS[opcode]:
        if re.fullmatch(form, ".".join(modifiers)):
            return interpret, "aligned" in modifiers if is_warp_wide is None else is_warp_wide
    raise UnsupportedError(".".join((opcode, *modifiers)))


class Warp:
    """Instructions work on all threads. Only the active ones keep results and access memory.

    A register holds noise until it is written.
    """

    def __init__(self, launch: Launch, arch: Arch, file: File | None = None) -> None:
        self.launch, self.memory, self.arch = launch, launch.memory, arch
        self.count = launch.shape.threads
        self.linker = Linker(file or File(""), launch)
        self.alive: Flags = np.ones(self.count, bool)
        self.active = self.alive
        self.function: Function | None = None
        self.registers: dict[str, Words] = {}
        """Those of the current call. The name of a variable stands for its address."""
        self.in_flight: dict[Term, Ticket] = {}
        """The registers that a wgmma has written, and that cannot be read until its wait."""
        self.warp_wide_runs: Counter[str] = Counter()
        """How often each warp-wide mnemonic ran."""
        self._constants: dict[str | int, Words] = {}
        self._steps = np.zeros(self.count, np.int64)
        self._stack_end, self._depth = 256, 0
        self._is_alone = True
        """Whether no other thread needs the registers that the active ones write."""

    @property
    def rows(self) -> Ints:
        """The numbers of the active threads."""
        return np.flatnonzero(self.active)

    @property
    def number(self) -> int:
        return self.launch.shape.warp(WARP_SIZE)

    @property
    def sizes(self) -> dict[str, int]:
        """Those of the parameters that the current function can name."""
        return self.function.sizes if self.function else {}

    def push(self, size: int, align: int) -> Words:
        """A local address for new bytes. It is no better aligned than it must be."""
        start = self._stack_end + (align - self._stack_end) % (2 * align)
        self._stack_end = start + size + 16
        if self._stack_end > STACK_BYTES:
            raise TrapError("the stack overflows")
        return self.read(start)

    def call(self, function: Function, places: Sequence[Words]) -> None:
        """`places` are the local addresses of its results and its parameters."""
        declared = (*function.results, *function.parameters)
        if len(places) != len(declared):
            raise TrapError(f"{function.name} is called with another number of parameters")
        if self._depth >= _MAX_DEPTH:
            raise TrapError(f"calls nest over {_MAX_DEPTH} deep")
        outer = self.function, self.registers, self._stack_end, self._depth, self._is_alone
        self.function, self._depth = function, self._depth + 1
        self.registers = {x.name: place for x, place in zip(declared, places, strict=True)}
        for x in function.variables.values():
            if x.space in (Space.LOCAL, Space.PARAM):
                self.registers[x.name] = self.push(
                    x.size, x.align if x.space == Space.LOCAL else 32
                )
        self.run(function.statements)
        if self._depth > 1:
            self.function, self.registers, self._stack_end, self._depth, self._is_alone = outer

    @np.errstate(all="ignore")
    def run(self, statements: Iterable[Statement]) -> None:
        blocks, flow = flow_of(tuple(statements))
        entered = self.active
        schedule = Schedule(flow, entered)
        for number, arrived in schedule:
            block, is_whole = blocks[number], bool((arrived == entered).all())
            self._steps += arrived * (len(block.body) + 1)
            if self._steps.max() > (limit := self.launch.step_limit):
                raise TrapError(f"the function has not returned after {limit} steps").by(
                    self._steps.argmax()
                )
            for statement in block.body:
                self._is_alone = is_whole and not statement.guard
                self._execute(statement, arrived)
                if statement.opcode == "call":
                    arrived = arrived & self.alive
            for target, leaving in self._leave(block, arrived, number + 1):
                if self.memory.sync.seat and self._depth == 1 and only_returns(blocks, target):
                    self.alive = self.alive & ~leaving  # No barrier waits for them.
                else:
                    schedule.send(number, target, leaving)
        self.active, self._is_alone = entered & self.alive, True

    def _activate(self, statement: Statement, arrived: Flags) -> None:
        self.active = arrived & (self.read(statement.guard) != 0) if statement.guard else arrived

    def _execute(self, statement: Statement, arrived: Flags) -> None:
        interpret, is_warp_wide = _decode(statement.opcode, statement.modifiers)
        self._activate(statement, arrived)
        if statement.guard and not self.active.any():
            return
        if self.linker.file.functions:  # Inline PTX is better known by its call.
            self.memory.sync.site = statement
        if is_warp_wide:
            if (
                part := self._part_of_warp(
                    self.active, self.alive | (statement.opcode[:3] != "bar")
                )
            ) is not None:
                raise DivergenceError(statement.mnemonic, part)
            if statement.opcode[:3] != "bar" and self.count != WARP_SIZE:
                raise UnsupportedError(f"{statement.mnemonic} in several warps at once")
            self.warp_wide_runs[statement.mnemonic] += 1
        interpret(self, statement)

    def _part_of_warp(self, some: Flags, all: Flags) -> Flags | None:
        """The lanes in `some` of the first warp that has only some of `all` in it."""
        parts, wholes = (x.reshape(-1, self.launch.shape.lanes) for x in (some, all))
        return next(iter(parts[parts.any(axis=1) & (parts != wholes).any(axis=1)]), None)

    def _leave(self, block: Block, arrived: Flags, following: int) -> Iterator[tuple[int, Flags]]:
        """Each block that threads go on to, with those threads."""
        if not (jump := block.jump):
            yield following, arrived
            return
        self._activate(jump, arrived)
        taking = self.active
        if jump.guard:
            yield following, arrived & ~taking
        if not taking.any():
            return
        if jump.opcode == "trap":
            raise TrapError("trap is reached").by(taking.argmax())
        if jump.opcode == "exit":
            self.alive = self.alive & ~taking
        if (
            jump.guard
            and "uni" in jump.modifiers
            and (part := self._part_of_warp(taking, arrived)) is not None
        ):
            raise TrapError(f"{jump.mnemonic} is taken by {lanes.describe(part)} alone")
        if jump.opcode != "brx":
            yield block.targets[0], taking
            return
        index = self.read(operands(jump, 2)[0])
        if (is_wild := taking & (index >= len(block.targets))).any():
            raise TrapError(f"the index of {jump.mnemonic} is out of range").by(is_wild.argmax())
        for i, target in enumerate(block.targets):
            yield target, taking & (index == i)

    def read(self, term: Term) -> Words:
        """A register, a constant, or the address that a location stands for."""
        ticket = self.in_flight.pop(term, None) if self.in_flight else None
        if ticket and not self.memory.sync.has_waited(ticket):
            raise TrapError(f"{term} is read before the wait for the wgmma that writes it")
        if isinstance(term, Location):
            return self.read(term.base) + np.uint64(term.offset % 2**64)
        if not isinstance(term, str | int):
            raise UnsupportedError(f"the operand {term}")
        if (value := self.registers.get(term, self._constants.get(term))) is not None:  # type: ignore[arg-type]
            return value
        if isinstance(term, str) and term.startswith("!"):
            return self.read(term[1:]) ^ np.uint64(1)
        if term in COUNTERS:
            history.issue(self.memory, self.active, [str(term)], [])
            return self.memory.history
        if (constant := self._constant(term)) is not None:
            bits = constant % 2**64 if isinstance(constant, int) else constant
            return self._constants.setdefault(term, np.full(self.count, bits, np.uint64))
        assert isinstance(term, str)
        if bits := self.width(term) or 64 * (term.startswith("%") and not self.function):
            return wrap(register_noise(crc32(term.encode()), self.count), bits)
        raise UnsupportedError(f"the operand {term}")

    def peek(self, term: Term) -> Words:
        """As `read`, but a register may be in flight."""
        return self.registers[str(term)] if term in self.in_flight else self.read(term)

    def _constant(self, term: str | int) -> Words | int | None:
        if isinstance(term, int) or self.width(term):
            return term if isinstance(term, int) else None
        for value in (literal(term), self.linker.address(term, self.function)):
            if value is not None:
                return value
        return special_register(term, self.launch.shape)

    def write(self, term: Term, value: Words, bits: int) -> None:
        if not isinstance(term, str):
            raise UnsupportedError(f"the destination {term}")
        if term != SINK:
            value = wrap(value, bits)
            self.registers[term] = (
                value if self._is_alone else np.where(self.active, value, self.peek(term))
            )
            if self.in_flight:
                self.in_flight.pop(term, None)

    def width(self, term: Term) -> int | None:
        """The bits of a register, if it is declared."""
        if not self.function or not isinstance(term, str):
            return None
        return self.function.widths.get(term) or self.function.widths.get(term.rstrip(digits))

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
