"""The reference's run of a case, sorted into what a reader wants to see of each op."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from difftest.errors import DifftestError
from difftest.machine.errors import UndefinedError
from difftest.machine.executor import Executor, OpRun
from difftest.machine.memory import Change
from difftest.machine.semantics import Semantics, Values, semantics
from difftest.machine.views import Grid, View
from difftest.model.case import Case
from difftest.model.op import Op
from difftest.model.operands import Register
from difftest.numerics.layout import Words


class Side(NamedTuple):
    """The inputs of an op, or its results."""

    views: list[View]
    registers: dict[Register, Words]

    @classmethod
    def of(cls, views: Iterable[View], registers: Iterable[Register], values: Values) -> "Side":
        return cls(list(views), {register: values[register.name] for register in registers})

    @property
    def loose(self) -> dict[Register, Words]:
        """The registers that no view stands for."""
        held = {name for view in self.views if isinstance(view, Grid) for name in view.registers}
        return {r: words for r, words in self.registers.items() if r.name not in held}


class Inspection(NamedTuple):
    op: Op
    inputs: Side
    results: Side
    changes: list[Change]
    """What it did to memory, unless it has views of its results to show that."""


def meaning_of(op: Op) -> Semantics:
    if (meaning := semantics(op)) is None:
        raise DifftestError(f"the executor has no reference result for {op}")
    return meaning


@contextmanager
def refusing_undefined(what: object) -> Iterator[None]:
    try:
        yield
    except UndefinedError as error:
        raise DifftestError(f"{what} has undefined behaviour: {error}") from None


def perform(case: Case) -> list[OpRun]:
    """Each run of each op, in order. Raises `DifftestError` if the case has no result."""
    for violation in case.violations:
        raise DifftestError(f"{case} is illegal: {violation.message}")
    for op in case.program.ops:
        meaning_of(op)
    with refusing_undefined(case):
        return Executor.of(case.op.backend).run(case.program, case.target)


def inspect(run: OpRun) -> Inspection:
    op, inputs, results, before, after = run
    meaning, signature = meaning_of(op), op.signature()
    given = Side.of(meaning.view_inputs(inputs, before), signature.inputs, inputs)
    made = Side.of(meaning.view_results(inputs | results, after), signature.results, results)
    return Inspection(
        op, given, made, [] if made.views else list(after.memory.changes(before.memory))
    )
