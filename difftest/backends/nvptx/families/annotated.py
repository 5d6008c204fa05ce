"""Ops that are ordinary IR, perhaps with metadata attached, and that have no intrinsic."""

from __future__ import annotations

import dataclasses
import re
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from typing import ClassVar, NamedTuple

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.consistency import Demand
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Need, Violation
from difftest.model.op import Op
from difftest.model.spelling import Snippet


class Qualifiers(NamedTuple):
    """What the metadata is to add to one instruction. It may add nothing else."""

    required: frozenset[str] = frozenset()
    optional: frozenset[str] = frozenset()
    forbidden: Mapping[str, Violation] = {}
    """Those that it asks for, but that this instruction cannot take."""
    constant: int | None = None
    """The value of the extra operand, if a qualifier brings one."""


class Lowered(NamedTuple):
    """An instruction that an annotated op becomes. If it is split, the first of its pieces."""

    pointer: str
    op: Op
    constant: int | None = None
    """As in `Qualifiers`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Annotated(PtxOp):
    """How it is split and expanded is up to llc. So its code must meet its `demand`, and may
    differ from that of its `control` only in qualifiers. Its operands are those of the IR.
    """

    is_ordinary_ir: ClassVar[bool] = True
    qualifier: ClassVar[re.Pattern[str]]
    """Matches the modifiers that come from the metadata."""
    qualifier_with_operand: ClassVar[str]

    @abstractmethod
    def snippet(self, llvm: int) -> Snippet | None:
        """The IR, unless it would not show what is wrong with the op."""

    @property
    @abstractmethod
    def demand(self) -> Demand:
        """How strong its code must be."""

    def control(self) -> Annotated:
        """The same without metadata."""
        return self

    def qualifiers(self, statement: Statement, target: PtxTarget) -> Qualifiers:
        """For one instruction of its code, which is given without any."""
        return Qualifiers()

    @abstractmethod
    def lowered(self, target: PtxTarget) -> tuple[Lowered, ...]:
        """The instructions that carry its qualifiers."""

    def dropped(self, target: PtxTarget) -> Iterable[str]:
        """The qualifiers that it asks for in vain, each with the reason."""
        return ()

    @abstractmethod
    def thresholds(self) -> Iterable[Need]:
        """The sets of targets at whose edges its code changes."""

    def traits(self) -> Iterable[Hashable]:
        """A sweep leaves it out if simpler ops have all of these."""
        return (self,)

    def mnemonic(self, target: PtxTarget) -> str:
        return self.lowered(target)[0].op.mnemonic(target)


def instruction_of(op: Op, target: PtxTarget) -> Op:
    """The op whose mnemonic and operands are the model's own PTX for `op`."""
    return op.lowered(target)[0].op if isinstance(op, Annotated) else op
