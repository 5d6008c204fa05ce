"""Running AMDGCN. Each wave has its own place in the code, and those furthest behind go first."""

from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.assembly import LABEL, Statement
from difftest.backends.amdgpu.families.types import LONG
from difftest.backends.amdgpu.interpreter.asynchrony import issue_in_launch
from difftest.backends.amdgpu.interpreter.dpp import with_dpp
from difftest.backends.amdgpu.interpreter.handlers import handler_for
from difftest.backends.amdgpu.interpreter.linking import RETURN_ADDRESS, Line, Linker
from difftest.backends.amdgpu.interpreter.masks import move_indexed
from difftest.backends.amdgpu.interpreter.steps import Step, step_for
from difftest.backends.amdgpu.interpreter.terms import VCC, term, without_echo
from difftest.backends.amdgpu.interpreter.wave import FP16_OVFL, MODE, SCC, Wave, narrowed, words_in
from difftest.backends.amdgpu.sections import File, Function
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.model.operands import Scalar
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Dwords, Ints

StandIn = Callable[[Wave, Statement], bool]
"""It is offered each instruction first, and says whether it has dealt with it."""

_DONE = 2**62
_TURN = 256
"""After so many branches, other waves may run. A spin on the LDS looks like any other loop."""
_BRANCHES: dict[str, Callable[[Wave], Flags]] = {
    "s_branch": lambda wave: np.ones(wave.scalar.count, bool),
    "s_cbranch_scc0": lambda wave: wave.special(SCC) & 1 == 0,
    "s_cbranch_scc1": lambda wave: wave.special(SCC) & 1 != 0,
    "s_cbranch_execz": lambda wave: wave.exec == 0,
    "s_cbranch_execnz": lambda wave: wave.exec != 0,
    "s_cbranch_vccz": lambda wave: wave.mask(VCC) == 0,
    "s_cbranch_vccnz": lambda wave: wave.mask(VCC) != 0,
}
_WITH_PC = {
    f"s_{verb}{rest}": verb for verb in ("get", "set", "swap") for rest in ("pc_b64", "_pc_i64")
}
_CONTROL = {*_BRANCHES, *_WITH_PC, "s_endpgm", "s_add_pc_i64", ""}


def run_text(function: str, wave: Wave, stand_in: StandIn | None = None) -> None:
    """Run instructions and labels that stand alone, as a function."""
    lines = [*filter(None, map(str.strip, function.split("\n")))]
    wave.scalar.put(term("s[30:31]"), np.full(wave.count, RETURN_ADDRESS, np.uint64))
    run(Function("", lines), wave, Linker(File(""), wave.launch), stand_in)
    if (mask := int(wave.exec[0])) != wave.whole:
        raise TrapError(f"the function returns with the execution mask {mask:#x}")


@np.errstate(all="ignore")
def run(
    function: Function,
    wave: Wave,
    linker: Linker,
    stand_in: StandIn | None = None,
    *,
    may_end: bool = False,
) -> None:
    """Raises `UnsupportedError` if it cannot tell what the code does, and `UndefinedError` if the
    code does what it must not. If it `may_end`, as a shader may, it need not return.
    """
    started, lines, limit = wave.running, linker.lines, wave.launch.step_limit
    places = np.where(started, linker.entry(function), _DONE)
    steps, jumps = np.zeros(wave.count, np.int64), count(1)
    while (first := int(places.min())) != _DONE:
        running, at = places == first, first
        if (running != wave.running).any():
            wave.running = running
        waiting = int(places.min(where=~running, initial=_DONE))
        while (line := lines[at]).statement.mnemonic not in _CONTROL and at != waiting:
            issue(wave, linker.resolved(line) if line.is_symbolic else line.statement, stand_in)
            at += 1
        if not line.statement.mnemonic and at != waiting and not may_end:
            raise TrapError("the function does not return")
        places[running] = at if at == waiting else _go_on(wave, linker, line, at)
        steps += running * (at - first + 1)
        if next(jumps) % _TURN == 0:
            wave.memory.sync.pause()
        if steps.max() > limit:
            lanes = wave.launch.shape.lanes
            stuck = wave.active.reshape(wave.count, -1)[steps.argmax(), :lanes].argmax()
            raise TrapError(f"the function has not returned after {limit} instructions").by(
                steps.argmax() * lanes + stuck
            )
    wave.running = started


def _go_on(wave: Wave, linker: Linker, line: Line, at: int) -> Ints | int:
    """The line that each running wave goes to."""
    statement, port = line.statement, wave.scalar
    if statement.mnemonic in _BRANCHES:
        if (goal := linker.labels.get("".join(statement.operands))) is None:
            raise UnsupportedError("a branch without a label")
        return np.where(_BRANCHES[statement.mnemonic](wave), goal, at + 1)
    if statement.mnemonic in ("s_endpgm", ""):
        return _DONE
    if not statement.operands:
        raise TrapError(f"{statement.mnemonic} lacks operands")
    terms, following = [*map(term, linker.resolved(line).operands)], linker.lines[at + 1].address
    verb, goals = _WITH_PC.get(statement.mnemonic), port.get(terms[-1], LONG)
    if verb in ("get", "swap"):
        port.put(terms[0], np.full(port.count, following, np.uint64))
    if verb == "get":
        return at + 1
    goals = goals if verb else goals + np.uint64(following)
    addresses, which = np.unique(goals, return_inverse=True)
    return np.array(
        [_DONE if x == RETURN_ADDRESS else linker.line_at(x) for x in addresses.tolist()]
    )[which]


def issue(wave: Wave, statement: Statement, stand_in: StandIn | None = None) -> None:
    if statement.mnemonic == LABEL:
        return
    if statement.partner:  # Both halves of a dual instruction read before either writes.
        before = {**wave.registers}
        issue(wave, statement._replace(partner=None), stand_in)
        first, wave.registers = wave.registers, before
        issue(wave, statement.partner, stand_in)
        destination = term(statement.operands[0])
        wave.registers |= {
            key: x
            for key, x in first.items()
            if key[0] is destination.bank and key[1] in destination.numbers
        }
        return
    statement, step = _decode(statement)
    if stand_in and stand_in(wave, statement):
        return
    if wave.indexed and statement.mnemonic == "v_mov_b32":
        move_indexed(wave, statement, wave.indexed)
    elif wave.memory.sync.seat:
        issue_in_launch(wave, statement, step)
    else:
        step(wave, statement)


@lru_cache(maxsize=8192)
def _decode(statement: Statement) -> tuple[Statement, Step]:
    statement = without_echo(statement.single)
    return statement, with_dpp(statement, step_for(statement.mnemonic) or _of_family)


def _of_family(wave: Wave, statement: Statement) -> None:
    if not (handler := handler_for(statement.mnemonic)):
        raise UnsupportedError(statement.mnemonic)
    wave.write(term(statement.operands[0]), handler(statement, _Operands(wave, statement)))


class _Operands(NamedTuple):
    wave: Wave
    statement: Statement

    @property
    def target(self) -> GfxTarget:
        return self.wave.target

    @property
    def clamps_overflow(self) -> bool:
        return bool((self.wave.special(MODE) >> FP16_OVFL & 1).any())

    def read(self, index: int, type: Scalar) -> Dwords:
        value = self.wave.read(term(self.statement.operands[index]), type)
        if value.shape[1] < words_in(type):
            raise TrapError(f"operand {index} of {self.statement.mnemonic} has too few registers")
        return narrowed(value, type)
