"""Run a function's AMDGCN on one wave."""

from collections.abc import Callable
from typing import NamedTuple

from difftest.backends.amdgpu.assembly import LABEL, Statement, parse_body
from difftest.backends.amdgpu.families.types import INT, LONG
from difftest.backends.amdgpu.interpreter.handlers import handler_for
from difftest.backends.amdgpu.interpreter.steps import step_for
from difftest.backends.amdgpu.interpreter.terms import term, without_echo
from difftest.backends.amdgpu.interpreter.wave import Wave, narrowed, words_in
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.model.operands import Scalar
from difftest.numerics.layout import Dwords

StandIn = Callable[[Wave, Statement], bool]
"""It is offered each instruction first, and says whether it has dealt with it."""

_MAX_STEPS = 20_000
_RETURNS = ("s_setpc_b64", "s_set_pc_i64")
_BRANCHES: dict[str, Callable[[Wave], bool]] = {
    "s_branch": lambda wave: True,
    "s_cbranch_scc0": lambda wave: not wave.scc,
    "s_cbranch_scc1": lambda wave: wave.scc,
    "s_cbranch_execz": lambda wave: not wave.exec,
    "s_cbranch_execnz": lambda wave: bool(wave.exec),
    "s_cbranch_vccz": lambda wave: not wave.scalar(term("vcc"), LONG) & wave.whole,
    "s_cbranch_vccnz": lambda wave: bool(wave.scalar(term("vcc"), LONG) & wave.whole),
}


def run(function: str, wave: Wave, stand_in: StandIn = lambda wave, statement: False) -> None:
    """Raises `UnsupportedError` if it cannot tell what the code does, and `UndefinedError` if the
    code does what it must not.
    """
    body = parse_body(function)
    labels = {x.operands[0]: at for at, x in enumerate(body) if x.mnemonic == LABEL}
    at = 0
    for _ in range(_MAX_STEPS):
        if at == len(body):
            raise TrapError("the function does not return")
        statement, at = body[at], at + 1
        if statement.mnemonic in _RETURNS:
            if wave.exec != wave.whole:
                raise TrapError(f"the function returns with the execution mask {wave.exec:#x}")
            return
        if statement.mnemonic in _BRANCHES:
            if statement.operands[0] not in labels:
                raise UnsupportedError("a branch without a label")
            at = labels[statement.operands[0]] if _BRANCHES[statement.mnemonic](wave) else at
        elif statement.partner:
            _issue_both(wave, statement, statement.partner, stand_in)
        elif statement.mnemonic != LABEL:
            _issue(wave, statement, stand_in)
    raise TrapError(f"the function has not returned after {_MAX_STEPS} instructions")


def _issue_both(wave: Wave, first: Statement, second: Statement, stand_in: StandIn) -> None:
    """Both halves of a dual instruction read before either writes."""
    destination = term(first.operands[0])
    old = wave.read(destination, INT)
    _issue(wave, first._replace(partner=None), stand_in)
    new = wave.read(destination, INT)
    wave.write(destination, old)
    _issue(wave, second, stand_in)
    wave.write(destination, new)


def _issue(wave: Wave, statement: Statement, stand_in: StandIn) -> None:
    statement = without_echo(statement.single)
    if stand_in(wave, statement):
        return
    if step := step_for(statement.mnemonic):
        step(wave, statement)
    elif handler := handler_for(statement.mnemonic):
        wave.write(term(statement.operands[0]), handler(statement, _Operands(wave, statement)))
    else:
        raise UnsupportedError(statement.mnemonic)


class _Operands(NamedTuple):
    wave: Wave
    statement: Statement

    @property
    def target(self) -> GfxTarget:
        return self.wave.target

    def read(self, index: int, type: Scalar) -> Dwords:
        value = self.wave.read(term(self.statement.operands[index]), type)
        if value.shape[1] < words_in(type):
            raise TrapError(f"operand {index} of {self.statement.mnemonic} has too few registers")
        return narrowed(value, type)
