"""A builtin that has no model, and is known only from its entry in a table."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

from difftest.errors import DifftestError
from difftest.model.axes import parse_settings
from difftest.model.op import Family, Op
from difftest.model.operands import Immediate, Operand, Register, Scalar
from difftest.model.spelling import Builtin
from difftest.tables.entries import FEATURES, NAME, Entry
from difftest.tables.prototypes import (
    MAX_TYPE_LENGTH,
    STRING,
    VOID,
    MalformedError,
    Prototype,
    Type,
    parse_prototype,
)

CONSTANTS = (1, 0, 2, 4)
"""What is tried for its constant parameters. Zero is no safe choice: it may be a size."""


@dataclass(frozen=True, kw_only=True)
class Listed(Op):
    """Any target may have it. But where clang takes it, the back end must give sound code."""

    is_modelled = False
    prefix: ClassVar[str]
    """What its id leaves out of the builtin's name."""

    name: str
    type: str
    gate: str = ""
    """clang's, with + for its commas. Faults are grouped by it."""
    constant: int = CONSTANTS[0]

    @classmethod
    def of(cls, entry: Entry) -> list[Self]:
        type = entry.type.replace("E", "V")  # Both kinds of vector get the same call, and id.
        prototype, gate = parse_prototype(type), (entry.features or "").replace(",", "+")
        is_varied = any(parameter.is_constant for parameter in prototype.parameters)
        name, constants = entry.name.removeprefix(cls.prefix), CONSTANTS[: None if is_varied else 1]
        ops = [cls(name=name, type=type, gate=gate, constant=x) for x in constants]
        return ops if entry.name.startswith(cls.prefix) and ops[0].is_callable else []

    @staticmethod
    @abstractmethod
    def scalar(type: Type) -> Scalar | None:
        """The register for a type, if the back end's dialect of C has that."""

    @property
    def is_callable(self) -> bool:
        result, parameters, _ = self.prototype
        types = [result, *(parameter.type for parameter in parameters)]
        return self.prototype.is_callable and all(
            x and (x in (VOID, STRING) or self.scalar(x)) for x in types
        )

    @property
    def prototype(self) -> Prototype:
        return parse_prototype(self.type)

    @property
    def label(self) -> str:
        return f"{self.name}_{self.constant}"

    def operands(self) -> Iterator[Operand]:
        result, parameters, _ = self.prototype
        if returned := result and self.scalar(result):
            yield Register("d", returned, is_result=True)
        for i, (declared, is_constant) in enumerate(parameters):
            type = declared and self.scalar(declared)
            if type and is_constant:
                value = self.constant % 2**type.bits
                yield Immediate(f"a{i}", value, range(value, value + 1), type)
            elif type:
                yield Register(f"a{i}", type)

    def builtin(self, llvm: int) -> Builtin:
        """A string names a scope, and the empty one is the system's."""
        strings = tuple('""' for parameter in self.prototype.parameters if parameter.type == STRING)
        result, parameters, _ = self.prototype
        types = {"d": result} | {f"a{i}": x.type for i, x in enumerate(parameters)}
        pointees = {name: x.pointee for name, x in types.items() if x and x.space}
        return Builtin(self.prefix + self.name, literals=strings, pointees=pointees)


class ListedFamily(Family):
    """Its axes take any text, so it has no ops of its own, and is in no catalog."""

    cls: type[Listed]

    def __init__(self, cls: type[Listed], name: str, example_settings: str) -> None:
        self.cls, self.name, self.groups, self.backend = cls, name, (), cls.backend
        self.advice = f"write a builtin as {name}:{example_settings}"
        self.summary, self.section = "A builtin that has no model.", "Instructions"
        self.axes, self.rules = {}, ()
        self.ops = self.near_misses = ()

    def rank(self, op: Op) -> tuple[int, ...]:
        assert isinstance(op, Listed)
        return len(op.type), CONSTANTS.index(op.constant)

    def format(self, op: Op) -> str:
        defaults = vars(self.cls(name="", type=""))
        settings = (f"{name}={x}" for name, x in vars(op).items() if x != defaults[name])
        return f"{self.name}:{','.join(settings)}"

    def value(self, axis: str, text: str) -> str | int:
        return int(text) if axis == "constant" else text

    def parse(self, settings: str) -> Op:
        values = parse_settings(settings)
        name, type, gate = (values.pop(key, "") for key in ("name", "type", "gate"))
        constant = {str(x): x for x in CONSTANTS}.get(values.pop("constant", str(CONSTANTS[0])))
        try:
            is_sound = len(type) <= MAX_TYPE_LENGTH and self.cls(name="", type=type).is_callable
        except MalformedError:
            is_sound = False
        is_named = NAME.fullmatch(self.cls.prefix + name) and FEATURES.fullmatch(
            gate.replace("+", ",")
        )
        if values or constant is None or not (is_sound and is_named):
            raise DifftestError(self.advice)
        return self.cls(name=name, type=type, gate=gate, constant=constant)
