"""Mistakes that only MLIR can make, since an intrinsic's signature rules them out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from difftest.errors import DifftestError, unknown
from difftest.model.availability import Violation
from difftest.model.dialect import MlirOp, Struct, Value
from difftest.model.operands import I32, I64, Immediate, Register, Space

RESULT = "result"


class Mistake(StrEnum):
    FEWER = "fewer"
    MORE = "more"
    TYPE = "type"
    SPACE = "space"
    VARIABLE = "variable"
    NONE = "none"
    """Only the generic syntax. It shows that a refusal of the others is not due to that."""
    WIDER = "wider"
    """An integer is passed in 64 bits. C converts it, so this must change nothing."""
    WITHOUT = "without"
    """An attribute is left out. MLIR may infer it, so this need only not break anything."""


_VIOLATIONS = {
    Mistake.FEWER: ("operand-count", "{} has one value too few"),
    Mistake.MORE: ("operand-count", "{} has one value too many"),
    Mistake.TYPE: ("operand-type", "{} has the wrong type"),
    Mistake.SPACE: ("operand-space", "{} points to local memory"),
    Mistake.VARIABLE: ("operand-constant", "{} must be a constant"),
    Mistake.WITHOUT: ("attribute-missing", "the attribute {} is missing"),
}


class Flaw(NamedTuple):
    """A mistake in one operand, in the result, or in one attribute: `fewer.a`."""

    mistake: Mistake
    part: str

    @classmethod
    def parse(cls, text: str) -> Flaw:
        mistake, _, part = text.partition(".")
        if mistake not in (known := (*_VIOLATIONS, Mistake.WIDER)):
            raise unknown("flaw", mistake, known)
        if not re.fullmatch(r"\w+", part, re.ASCII):
            raise DifftestError(f"a flaw names the part that it is in, as in {mistake}.a")
        return cls(Mistake(mistake), part)

    def __str__(self) -> str:
        return f"{self.mistake}.{self.part}"

    @property
    def violations(self) -> tuple[Violation, ...]:
        if self.mistake in (Mistake.NONE, Mistake.WIDER):
            return ()
        rule, message = _VIOLATIONS[self.mistake]
        if self.part == RESULT:
            return (Violation(rule.replace("operand", RESULT), message.format("the result")),)
        return (Violation(rule, message.format(self.part)),)

    def apply(self, op: MlirOp) -> MlirOp | None:
        """The op with this flaw, in the generic syntax, which can say anything."""
        op = replace(op, syntax=None)
        if self.mistake is Mistake.NONE:
            return op
        if self.mistake is Mistake.WITHOUT:
            is_there = self.part in op.present
            return replace(op, attributes={**op.attributes, self.part: None}) if is_there else None
        if self.part == RESULT:
            result = op.result and self._result(op.result)
            return replace(op, result=result) if result else None
        group = op.operands.get(self.part)
        if self.mistake in (Mistake.FEWER, Mistake.MORE) and self.part not in op.lists:
            return None
        changed = self._group(group) if group else None
        if changed is None:
            return None
        # A struct that goes in comes out again.
        result = changed[0].type.mlir if changed and isinstance(changed[0], Struct) else op.result
        return replace(op, operands={**op.operands, self.part: changed}, result=result)

    def _group(self, group: Sequence[Value]) -> list[Value] | None:
        *others, last = group
        if isinstance(last, Struct):
            changed = self._group(last.members)
            members = tuple(x for x in changed or () if isinstance(x, Register))
            return [last._replace(members=members)] if members else None
        is_pointer = last.type.mlir.startswith("!llvm.ptr")
        match self.mistake:
            case Mistake.FEWER:
                return others
            case Mistake.MORE:
                return [*group, last]
            case Mistake.TYPE:
                return [*others, Register("wrong", I32 if last.type == I64 else I64)]
            case Mistake.SPACE if is_pointer:
                return [*others, Register("wrong", Space.LOCAL.pointer)]
            case Mistake.VARIABLE if isinstance(last, Immediate):
                return [*others, Register("wrong", last.type)]
        return None

    def _result(self, type: str) -> str | None:
        members = re.fullmatch(r"!llvm\.struct<\((.*)\)>", type)
        if not members:
            return "i64" if self.mistake is Mistake.TYPE else None
        *others, last = members[1].split(", ")
        changes = {Mistake.FEWER: [], Mistake.MORE: [last, last], Mistake.TYPE: ["i64"]}
        if self.mistake not in changes:
            return None
        return f"!llvm.struct<({', '.join(others + changes[self.mistake])})>"


def possible_flaws(op: MlirOp) -> Iterator[Flaw]:
    for part in () if op.is_probed else (*op.operands, RESULT, *op.present):
        yield from (flaw for mistake in _VIOLATIONS if (flaw := Flaw(mistake, part)).apply(op))
