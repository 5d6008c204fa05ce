"""The base class of ops, and the words in which a family is declared.

A family is a subclass of `Op`: its fields are the axes, its `@rule` methods say which points on
them the ISA allows, and the rest says where each exists and how it is spelled.
"""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum, auto
from functools import cache
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

from difftest.model.availability import Need, Requirement, Violation
from difftest.model.axes import Axes
from difftest.model.dialect import MlirOp
from difftest.model.operands import Operand, Signature, signature_of
from difftest.model.route import Language
from difftest.model.spelling import Builtin, Intrinsic, Snippet
from difftest.model.target import Backend, Target

T = TypeVar("T")
OpType = TypeVar("OpType", bound="type[Op]")
RuleMethod = TypeVar("RuleMethod", bound=Callable[[Any], str | None])


def axis(*values: T) -> T:
    """An axis that every op states. List the simplest value first: strategies shrink to it.

    Include the values just outside the ISA's, and refuse them with a rule.
    """
    field: T = dataclasses.field(metadata={"values": values})
    return field


def option(*values: T) -> T:
    """An axis that defaults to its first value. Ids omit that, so adding one changes no id."""
    # A factory leaves no class attribute behind, which `Family` relies on to see unset axes.
    return dataclasses.field(default_factory=lambda: values[0], metadata={"values": values})


def rule(method: RuleMethod) -> RuleMethod:
    """Mark a method as a rule of the same name. It returns why the op breaks it, or None.

    Each distinct sentence is tested as a near miss of its own, so name the values that matter.
    """
    vars(method)["is_rule"] = True
    return method


class Dispute(NamedTuple):
    name: str
    rules: tuple[str, ...]
    """The rules that the assembler does not enforce. With none, it refuses what the ISA allows."""
    patterns: tuple[str, ...]
    reason: str
    is_manual_unclear: bool = False
    """Whether the manual contradicts itself or is evidently incomplete."""


class PipelineStep(IntEnum):
    """The parts of a kernel that multiplies matrices. A chain has its ops in this order."""

    DESCRIBE = auto()
    FETCH = auto()
    LOAD = auto()
    COMPUTE = auto()
    STORE = auto()
    SEND = auto()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Op(ABC):
    """One point on a family's axes. `str(op)` is its id."""

    family: ClassVar[Family]
    backend: ClassVar[Backend]
    manual: ClassVar[str] = ""
    """What its family cites, if not that of its back end."""
    is_ordinary_ir: ClassVar[bool] = False
    """Whether it is written as a `snippet`, and not as a call of an intrinsic."""
    has_typed_overloads: ClassVar[bool] = False
    """Whether its intrinsic's name leaves the overload to the types of the call."""
    is_modelled: ClassVar[bool] = True
    """If not, nothing is known of where it is legal, and a compiler is free to refuse it."""
    is_only_a_builtin: ClassVar[bool] = False
    """Whether clang chooses the IR for it, and so answers for a wrong result."""
    disputes: ClassVar[tuple[Dispute, ...]] = ()
    """Where its assembler departs from the ISA."""
    pipeline_step: ClassVar[PipelineStep | None] = None
    is_always_sampled: ClassVar[bool] = False
    """Whether its axes are so independent that pairs of their values stand for all of its ops."""
    is_alike_on_all_types: ClassVar[bool] = False
    """Whether one overload can stand for the others in all but a few cases of a sweep."""
    sampled_axes: ClassVar[tuple[str, ...]] = ()
    """Those with too many values to list. Each is passed as the immediate of the same name, and a
    function of IR may have any value for it that the rules allow."""

    @abstractmethod
    def requirements(self) -> Iterable[Requirement]:
        """What it needs of a target, from the most general to the most specific."""

    @abstractmethod
    def mnemonic(self, target: Any) -> str:
        """The opcode and its modifiers as llc prints them, on a target of its back end."""

    @abstractmethod
    def operands(self) -> Iterable[Operand]:
        """The instruction's operands, in order."""

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        """Its intrinsic, as release `llvm` spells it or would."""
        return None

    def mlir(self, llvm: int) -> MlirOp | None:
        """Its MLIR op, as release `llvm` spells it, if the dialect can express it."""
        return None

    def builtin(self, llvm: int) -> Builtin | None:
        """Its builtin, as release `llvm` of clang spells it or would."""
        return None

    def snippet(self, llvm: int) -> Snippet | None:
        """Its ordinary IR, unless that would not show what is wrong with the op."""
        return None

    def control(self) -> Op | None:
        """If it is IR that may have metadata, the same without."""
        return None

    def thresholds(self) -> Iterable[Need]:
        """The sets of targets at whose edges its code changes."""
        return ()

    @property
    def has_instruction(self) -> bool:
        """If not, any code with the right result will do, and `mnemonic` is only a name for it."""
        return True

    @property
    def warnings(self) -> tuple[bool, ...]:
        """Whether llc warns of it, on every target alike. Both values, if it is free to."""
        return (False,)

    def is_ungated(self, target: Any, language: Language) -> bool:
        """Whether the tool that reads `language` lets it through on this target, which lacks it,
        for the back end to expand or to explain. A negative test of that tool cannot then hold.

        It only keeps `gen` and `golden` from writing that test. Campaigns judge the case as ever.
        """
        return False

    def violations(self, target: Target | None = None) -> tuple[Violation, ...]:
        """The rules that it breaks in itself, and those that it breaks on `target`."""
        facts = _facts(self)
        if target is None:
            return facts.violations
        return facts.violations + _unmet(facts.requirements, target)

    def needs(self) -> tuple[Need, ...]:
        """The sets of targets that a legal target is in."""
        return tuple(requirement.availability for requirement in _facts(self).requirements)

    def signature(self) -> Signature:
        return _signature(self)

    @property
    def label(self) -> str:
        """What the functions that test it are named after."""
        return str(self)

    def __str__(self) -> str:
        return self.family.format(self)


class Family(Axes[Op]):
    """A class of ops."""

    def __init__(self, cls: type[Op], name: str, groups: Sequence[str], section: str) -> None:
        super().__init__(cls, name)
        self.groups = tuple(groups)
        self.section = section
        self.backend = cls.backend

    @property
    def citation(self) -> str:
        return f'{self.cls.manual or self.backend.manual}, "{self.section}"'


DECLARED: dict[str, Family] = {}


@dataclass_transform(frozen_default=True, kw_only_default=True)
def family(name: str, *, groups: Sequence[str] = (), section: str) -> Callable[[OpType], OpType]:
    """Declare a family. `section` is the title of its part of the ISA."""

    def declare(cls: OpType) -> OpType:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        cls.family = DECLARED[name] = Family(cls, name, groups, section)
        return cls

    return declare


class _Facts(NamedTuple):
    violations: tuple[Violation, ...]
    requirements: tuple[Requirement, ...]


@cache
def _facts(op: Op) -> _Facts:
    return _Facts(tuple(op.family.broken_rules(op)), tuple(op.requirements()))


@cache
def _unmet(requirements: tuple[Requirement, ...], target: Target) -> tuple[Violation, ...]:
    """One violation per rule: that of the most specific requirement."""
    by_rule = {v.rule: v for requirement in requirements for v in requirement.violations(target)}
    return tuple(by_rule.values())


@cache
def _signature(op: Op) -> Signature:
    return signature_of(tuple(op.operands()))
