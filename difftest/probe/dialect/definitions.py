"""The ops that an MLIR defines, from its .td files, and the forms that can be made of each."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from difftest.model.dialect import MlirOp, Value
from difftest.model.operands import Immediate, Register, Scalar
from difftest.model.probe import Call
from difftest.model.route import Via
from difftest.model.target import Backend
from difftest.probe import typenames
from difftest.probe.dialect.constraints import ABSENT, Constraints, Part, Role
from difftest.probe.intrinsics import TIMEOUT
from difftest.probe.intrinsics.tablegen import Record, Tablegen


class Definition(NamedTuple):
    name: str
    parts: tuple[Part, ...]
    """Its arguments in order, and then its results."""
    is_segmented: bool
    lowerings: tuple[Via, ...]

    def of_role(self, role: Role) -> list[Part]:
        return [part for part in self.parts if part.role is role]

    @property
    def obstacle(self) -> str | None:
        """Why difftest can write no form of it, if it cannot."""
        results = self.of_role(Role.RESULT)
        if results[1:] or any(x.is_variadic for x in results):
            return "it has several results"
        unknown = (part.name for part in self.parts if not part.labels)
        return next((f"the syntax of its attribute {name} is not known" for name in unknown), None)

    def labels(self, call: Call) -> dict[Part, str]:
        given = dict(call.parts)
        return {part: given.get(part.name, part.labels[0]) for part in self.parts}

    def changed(self, call: Call, labels: Mapping[Part, str]) -> Call:
        """A call names only the parts that are not at their defaults."""
        labels = self.labels(call) | {**labels}
        own = ((part.name, label) for part, label in labels.items() if label != part.labels[0])
        return call._replace(parts=(*own,))

    def guesses(self, call: Call) -> dict[Part, str]:
        """What a call has that the definition does not list."""
        return {x: label for x, label in self.labels(call).items() if label not in x.declared}

    def guessed_types(self, call: Call) -> list[str]:
        return [label for x, label in self.guesses(call).items() if x.role is not Role.ATTRIBUTE]

    def fits(self, call: Call) -> bool:
        def admits(part: Part, label: str) -> bool:
            if part.role is Role.ATTRIBUTE:
                return label in part.labels or (" : i" in part.template and _is_number(label))
            return label == ABSENT or all(map(_VALUE.fullmatch, label.split(".")))

        names = {part.name for part in self.parts}
        is_known = not self.obstacle and all(name in names for name, _ in call.parts)
        return is_known and all(admits(*item) for item in self.labels(call).items())

    def spell(self, call: Call) -> MlirOp:
        """In the generic syntax, which follows from the definition."""
        present = {part: x for part, x in self.labels(call).items() if x != ABSENT}
        operands = {
            part.name: [*_values(part.name, present[part])] if part in present else []
            for part in self.of_role(Role.OPERAND)
        }
        attributes = {
            part.name: part.template.replace("$", label)
            for part, label in present.items()
            if part.role is Role.ATTRIBUTE
        }
        result = next(
            (_type(x).mlir for part, x in present.items() if part.role is Role.RESULT), None
        )
        return MlirOp(self.name, operands, attributes, result, is_segmented=self.is_segmented)


_VALUE = re.compile(r"((?:(?:v\d+)?(?:b?f|i|p)\d+\+?)+)(?:_(-?\d+))?")


def _is_number(label: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,18}", label))


def _values(name: str, label: str) -> list[Value]:
    values: list[Value] = []
    for index, item in enumerate(label.split(".")):
        type, _, constant = item.partition("_")
        own = f"{name}.{index}" if index else name
        if constant:
            values.append(Immediate(own, int(constant), range(0), _type(type)))
        else:
            values.append(Register(own, _type(type)))
    return values


def _type(label: str) -> Scalar:
    if "+" in label:
        members = ", ".join(_type(member).mlir for member in label.split("+"))
        return Scalar(0, "", f"!llvm.struct<({members})>")
    length, element = typenames.shape(llvm := typenames.ir_type(label))
    text = re.sub(r"p(\d+)", r"!llvm.ptr<\1>", label).replace("<0>", "")
    return Scalar(
        length * element,
        llvm,
        re.sub(r"v(\d+)(.*)", r"vector<\1x\2>", text) if label[0] == "v" else text,
    )


@cache
def read_definitions(program: str, backend: Backend) -> dict[str, Definition] | None:
    """Those of a back end's dialect, by name. None if the .td files are not with the program."""
    main = f"mlir/Dialect/LLVMIR/{backend.dialect.upper()}Ops.td"
    if not (tablegen := Tablegen.beside(program, main)):
        return None
    records = tablegen.records(TIMEOUT)
    ops = (records[name] for name in records["!instanceof"]["Op"])
    constraints = Constraints(records)
    own = (x for x in ops if constraints[x["opDialect"]]["name"] == backend.dialect)
    definitions = (_definition(f"{backend.dialect}.{x['opName']}", x, constraints) for x in own)
    return {definition.name: definition for definition in definitions}


def _definition(name: str, op: Record, constraints: Constraints) -> Definition:
    parts = [constraints.part(own, reference) for reference, own in op["arguments"]["args"]]
    for reference, own in op["results"]["args"]:
        parts.append(constraints.part(own or "result", reference, is_result=True))
    traits = " ".join(constraints[x].get("trait") or "" for x in op["traits"])
    lowerings = [Via.TRANSLATE] * bool(op.get("llvmBuilder"))
    lowerings += [Via.CONVERT] * ("PtxBuilder" in traits or not lowerings)
    return Definition(name, (*parts,), "AttrSizedOperandSegments" in traits, (*lowerings,))
