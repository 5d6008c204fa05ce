"""Ops of MLIR's NVVM dialect: their parts, and the two syntaxes that those can be printed in."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from difftest.model.adapters import Adapter
from difftest.model.operands import I1, Immediate, Register, Scalar
from difftest.model.route import Via
from difftest.model.spelling import OLDEST_LLVM

LOWERINGS = (Via.TRANSLATE, Via.CONVERT)
INLINE = (Via.CONVERT,)
PREDICATE = Register("pred", I1)


class Struct(NamedTuple):
    """Registers that an op takes as one value."""

    name: str
    members: tuple[Register, ...]

    @property
    def type(self) -> Scalar:
        return Scalar(0, "", struct(self.members))


Value = Register | Immediate | Struct | Adapter


def struct(registers: Sequence[Register | Adapter]) -> str:
    return f"!llvm.struct<({', '.join(register.type.mlir for register in registers)})>"


def enum(kind: str, value: object) -> str | None:
    """An enumerated attribute, unless the value is None or False."""
    return f"#nvvm.{kind}<{value}>" if value else None


def unit(is_set: object) -> str | None:
    return "unit" if is_set else None


def syntax_for(llvm: int, until_22: str, in_24: str | None = None, types: str = "") -> str | None:
    """Many ops changed their syntax between 22 and 24. The generic one holds for all releases."""
    if llvm > 22 and llvm != 24:
        return None
    return (in_24 if llvm == 24 and in_24 else until_22) + types


def syntax_until_22(llvm: int, syntax: str) -> str | None:
    return syntax if llvm <= 22 else None


@dataclass(frozen=True)
class MlirOp:
    name: str
    operands: Mapping[str, Sequence[Value]]
    """In the order of its definition. One called `predicate` is empty until it is asked for."""
    attributes: Mapping[str, str | None] = field(default_factory=dict)
    result: str | None = None
    """Its type. Those of several results are in parentheses."""
    syntax: str | None = None
    """Its custom syntax, in pieces between bars. A piece that names something absent is left out.

    `{x}` is an operand or an attribute, `{x:type}` and `{x:types}` are the type of an operand's
    first value and of all, `{x:bare}` is an attribute's value alone, and `{x:angle}` that in angle
    brackets. `{rest}` is the other attributes.
    """
    since: int = OLDEST_LLVM
    """The first release that can read it."""
    offered: tuple[Via, ...] = LOWERINGS
    """The lowerings that this release is known to have for it. A refusal by another is no fault."""
    can_guard: bool = True
    """Whether inline PTX is known to have this form of it with a predicate."""
    lists: tuple[str, ...] = ()
    """The operands whose length follows from the rest, and so can be wrong."""
    is_segmented: bool = False
    """Whether it has several operands of variable length."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """The comments that LLVM prints before the intrinsic's constant arguments, by their name."""
    results: Sequence[Register | Adapter] = ()
    """What its result holds. By default, the instruction's results."""
    is_probed: bool = False
    """Whether the model leaves its verifier to the probes of its definition, and has no flaws."""

    def predicated(self) -> MlirOp | None:
        if "predicate" not in self.operands:
            return None
        offered = tuple(via for via in self.offered if via in INLINE and self.can_guard)
        return replace(self, operands={**self.operands, "predicate": [PREDICATE]}, offered=offered)

    @property
    def values(self) -> list[Value]:
        return [value for group in self.operands.values() for value in group]

    @property
    def has_several_results(self) -> bool:
        return (self.result or "").startswith("(")

    @property
    def present(self) -> dict[str, str]:
        return {name: value for name, value in self.attributes.items() if value is not None}

    @property
    def meaning(self) -> object:
        """Equal for two ops that MLIR cannot tell apart."""
        groups = tuple(
            tuple(x.value if isinstance(x, Immediate) else x.type.mlir for x in group)
            for group in self.operands.values()
        )
        return self.name, groups, tuple(self.present.items()), self.result

    def __str__(self) -> str:
        return (
            f"{self.name} {self._custom(self.syntax)}".strip() if self.syntax else self._generic()
        )

    def _generic(self) -> str:
        attributes = self.present
        if self.is_segmented:
            sizes = ", ".join(str(len(group)) for group in self.operands.values())
            attributes["operandSegmentSizes"] = f"array<i32: {sizes}>"
        properties = f" <{_dictionary(attributes)}>" if attributes else ""
        type = f"({_types(self.values)}) -> {self.result or '()'}"
        return f'"{self.name}"({_names(self.values)}){properties} : {type}'

    def _custom(self, syntax: str) -> str:
        rest = {k: v for k, v in self.present.items() if not re.search(rf"{{{k}[:}}]", syntax)}

        def fill(name: str, form: str) -> str:
            if group := self.operands.get(name):
                return _types(group[: 1 if form == "type" else None]) if form else _names(group)
            others = {"rest": rest and _dictionary(rest), "result": self.result}
            text = self.present.get(name) or others.get(name) or ""
            if not (form and text):
                return text
            bare = re.sub(r"^#nvvm(\.\w+<|<\w+ )|>$| : i32", "", text)
            return f"<{bare}>" if form == "angle" else bare

        text = ""
        for piece in syntax.split("|"):
            fields = re.findall(r"{(\w+):?(\w*)}", piece)
            if all(fill(*field) for field in fields):
                text += re.sub(r"{(\w+):?(\w*)}", lambda m: fill(m[1], m[2]), piece)
        return text.replace(" unit", "").strip()


def _names(values: Sequence[Value]) -> str:
    return ", ".join(f"%{value.name}" for value in values)


def _types(values: Sequence[Value]) -> str:
    return ", ".join(value.type.mlir for value in values)


def _dictionary(attributes: Mapping[str, str]) -> str:
    entries = (name if x == "unit" else f"{name} = {x}" for name, x in attributes.items())
    return f"{{{', '.join(entries)}}}"
