"""What each back end's executor offers to `run`, to `execute` and to the sources of cases."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from difftest.machine.semantics import Machine, Values
from difftest.model.case import Program
from difftest.model.context import Flow, Origin
from difftest.model.op import Op
from difftest.model.target import Part


class OpRun(NamedTuple):
    """One run of one op."""

    op: Op
    inputs: Values
    results: Values
    before: Machine[Any]
    after: Machine[Any]


class Choices(NamedTuple):
    sources: Mapping[str, list[Origin]]
    """For each operand, and each register."""
    flows: list[Flow]
    """Only a warp-wide op has any. A compiler may split the warp around the others, and then the
    order in which lanes reach memory is its own."""


class Executor(Part, ABC):
    @staticmethod
    @abstractmethod
    def run(program: Program, target: Any) -> list[OpRun]:
        """Each run of each op by the reference. Raises `UndefinedError` if there is no result."""

    @staticmethod
    @abstractmethod
    def has_contexts(op: Op) -> bool: ...

    @staticmethod
    @abstractmethod
    def choices(op: Op) -> Choices:
        """The contexts that the op can have without undefined behaviour."""
