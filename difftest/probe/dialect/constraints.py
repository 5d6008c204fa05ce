"""What an op's operands, results and attributes may be, going by their constraints in ODS.

Values go by labels, as in the id of a probe. That of a type is its name in `typenames.py`.
`f32+i1` is a struct, `i32_4` is a constant, and `i32.i32` is two values of a variadic operand.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from difftest.probe.guesses import EDGES
from difftest.probe.intrinsics.tablegen import Record

ABSENT, PRESENT = "absent", "yes"
_MOST_VALUES = 5
"""Of a variadic operand. A tensor has no more dimensions."""
_SCALARS = {r"(\d+)-bit (?:signless )?integer": r"i\1", r"(\d+)-bit float": r"f\1"}
_SCALARS |= {r"bfloat16 type()": r"bf16", r"LLVM pointer in address space (\d+)": r"p\1"}
_OPEN_TYPES = {
    "pointer": ("p0", "p1", "p3"),
    "struct": ("i32+i1", "f32+i1"),
    "float": ("f32", "f16"),
    "": ("i32", "i64", "f32"),
}
"""Guesses at a type that a constraint leaves open, by a word of its summary."""
_TYPES = ("f8E4M3FN", "f8E5M2", "f8E8M0FNU", "f6E2M3FN", "f6E3M2FN", "f4E2M1FN", "f16", "f32")
_ANNOTATIONS = {
    "LLVM_ConstantRangeAttr": "#llvm.constant_range<i32, 1, 9>",
    "LLVM_AliasScopeArrayAttr": "[#llvm.alias_scope<id = distinct[0]<>, "
    "domain = <id = distinct[1]<>>>]",
    "LLVM_TBAATagArrayAttr": '[#llvm.tbaa_tag<base_type = #llvm.tbaa_type_desc<id = "a", members = '
    '{<#llvm.tbaa_root<id = "r">, 0>}>, access_type = #llvm.tbaa_type_desc<id = "a", members = '
    '{<#llvm.tbaa_root<id = "r">, 0>}>, offset = 0>]',
    "DictArrayAttr": "[{llvm.noundef}]",
}
"""Attributes that only tell LLVM more of a call. Their syntax is written by hand in MLIR."""


class Role(Enum):
    OPERAND = auto()
    RESULT = auto()
    ATTRIBUTE = auto()


class Part(NamedTuple):
    """An operand, a result or an attribute."""

    name: str
    role: Role
    declared: tuple[str, ...]
    """The values that its constraint lists, with the default first."""
    guessed: tuple[str, ...] = ()
    """Some of those that it only admits."""
    template: str = ""
    """An attribute's text, with `$` for the label."""
    is_variadic: bool = False

    @property
    def labels(self) -> tuple[str, ...]:
        """None, if it is an attribute of a kind that difftest cannot write."""
        return self.declared + self.guessed


class Constraints:
    """The records of a dialect, as llvm-tblgen dumps them."""

    def __init__(self, records: Mapping[str, Record]) -> None:
        self.records = records

    def __getitem__(self, reference: Record) -> Record:
        return self.records[reference["def"]]

    def part(self, name: str, reference: Record, *, is_result: bool = False) -> Part:
        record = self[reference]
        if _is(record, "OpVariable"):
            record = self[record["constraint"]]
        if _is(record, "Attr"):
            return self._attribute(name, record)
        declared, guessed = self._types(record)
        role = Role.RESULT if is_result else Role.OPERAND
        if _is(record, "Optional"):
            return Part(name, role, (ABSENT, *declared), guessed)
        if _is(record, "Variadic"):
            lists = (".".join([x] * n) for x in declared for n in range(1, _MOST_VALUES + 1))
            return Part(name, role, (*lists, ABSENT) * bool(declared), guessed, is_variadic=True)
        return Part(name, role, declared, guessed)

    def _types(self, record: Record) -> tuple[tuple[str, ...], tuple[str, ...]]:
        if _is(record, "Optional") or _is(record, "Variadic"):
            return self._types(self[record["baseType"]])
        if _is(record, "AnyTypeOf"):
            declared, guessed = zip(
                *(self._types(self[x]) for x in record["allowedTypes"]), strict=True
            )
            return _joined(declared), _joined(guessed)
        if declared := _described(record["summary"]):
            return declared, ()
        return (), next(x for word, x in _OPEN_TYPES.items() if word in record["summary"])

    def _attribute(self, name: str, record: Record) -> Part:
        layers = [record]
        while layers[-1].get("baseAttr"):
            layers.append(self[layers[-1]["baseAttr"]])
        default = next((x["defaultValue"] for x in layers if x.get("defaultValue")), "")
        part = self._values(name, layers, default)
        is_optional = any(x.get("isOptional") for x in layers)
        if is_optional or (default and not part.declared):
            return part._replace(declared=(ABSENT, *part.declared))
        return part

    def _values(self, name: str, layers: list[Record], default: str) -> Part:
        """`layers` lead from the attribute to the one that it is a kind of."""
        base, part = layers[-1], Part(name, Role.ATTRIBUTE, ())
        for annotation in filter(None, (_ANNOTATIONS.get(x["!name"]) for x in layers)):
            return part._replace(guessed=(PRESENT,), template=annotation)
        if base["!name"] == "UnitAttr":
            return part._replace(declared=(PRESENT,), template="unit")
        if base["!name"] in ("BoolAttr", "I1Attr"):
            values = sorted(("false", "true"), key=lambda x: x != default)
            return part._replace(declared=(*values,), template="$")
        if base["!name"] == "TypeAttr":
            return part._replace(declared=_TYPES, template="$")
        if _is(base, "EnumAttr"):
            cases = map(self.__getitem__, self[base["enum"]]["enumerants"])
            ordered = sorted(cases, key=lambda x: not default.endswith(f"::{x['symbol']}"))
            dialect, mnemonic = self[base["dialect"]]["name"], base["mnemonic"]
            value = "<$>" if "`<`" in (base["assemblyFormat"] or "") else " $"
            template = f"#{dialect}<{mnemonic}{value}>"
            return part._replace(declared=(*(x["str"] for x in ordered),), template=template)
        if width := re.fullmatch(r"I(\d+)Attr", base["!name"]):
            values = [str(x) for x in EDGES if x < 2 ** int(width[1])]
            return part._replace(guessed=(*values,), template=f"$ : i{width[1]}")
        return part


def _is(record: Record, kind: str) -> bool:
    return kind in record["!superclasses"]


def _joined(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return (*dict.fromkeys(label for group in groups for label in group),)


def _described(summary: str) -> tuple[str, ...]:
    """The types that a summary spells out. ODS keeps little else of a constraint but C++."""
    if vector := re.fullmatch(
        r"(?:fixed-length )?vector of (.*) values of length ([\d/]+)", summary
    ):
        elements = _joined(map(_described, vector[1].split(" or ")))
        return (*(f"v{length}{x}" for length in vector[2].split("/") for x in elements),)
    if pair := re.fullmatch(r"LLVM dialect-compatible struct of (.*?) ?and ?(.*)", summary):
        return (*(f"{x}+{y}" for x in _described(pair[1]) for y in _described(pair[2])),)
    matches = ((re.fullmatch(pattern, summary), label) for pattern, label in _SCALARS.items())
    return (*(match.expand(label) for match, label in matches if match),)
