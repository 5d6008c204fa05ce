"""A builtin that has no model, and is known only from its entry in a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from difftest.backends.amdgpu.availability import EVERY_GFX
from difftest.backends.amdgpu.op import GfxOp, Instruction
from difftest.backends.amdgpu.tables.entries import FEATURES, NAME, Entry
from difftest.backends.amdgpu.tables.prototypes import (
    MAX_TYPE_LENGTH,
    STRING,
    VOID,
    MalformedError,
    Prototype,
    parse_prototype,
)
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.errors import DifftestError
from difftest.model.availability import Requirement
from difftest.model.axes import parse_settings
from difftest.model.op import Family, Op
from difftest.model.operands import Immediate, Operand, Register
from difftest.model.spelling import Builtin

CONSTANTS = (1, 0, 2, 4)
"""What is tried for its constant parameters. Zero is no safe choice: it may be a size."""
_PREFIX = "__builtin_"


@dataclass(frozen=True, kw_only=True)
class Listed(GfxOp):
    """Any target may have it. But where clang takes it, the back end must give sound code."""

    is_modelled = False

    name: str
    type: str
    gate: str = ""
    """clang's, with + for its commas. Faults are grouped by it."""
    constant: int = CONSTANTS[0]

    @classmethod
    def of(cls, entry: Entry) -> list[Listed]:
        type = entry.type.replace("E", "V")  # Both kinds of vector get the same call, and id.
        prototype, gate = parse_prototype(type), (entry.features or "").replace(",", "+")
        is_varied = any(parameter.is_constant for parameter in prototype.parameters)
        name, constants = entry.name.removeprefix(_PREFIX), CONSTANTS[: None if is_varied else 1]
        ops = [cls(name=name, type=type, gate=gate, constant=x) for x in constants]
        return ops if prototype.is_callable else []

    @property
    def prototype(self) -> Prototype:
        return parse_prototype(self.type)

    @property
    def label(self) -> str:
        return f"{self.name}_{self.constant}"

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.name, EVERY_GFX)

    def operands(self) -> Iterator[Operand]:
        result, parameters, _ = self.prototype
        if result and result != VOID:
            yield Register("d", result, is_result=True)
        for i, (type, is_constant) in enumerate(parameters):
            if type and is_constant:
                value = self.constant % 2**type.bits
                yield Immediate(f"a{i}", value, range(value, value + 1), type)
            elif type and type != STRING:
                yield Register(f"a{i}", type)

    def builtin(self, llvm: int) -> Builtin:
        """A string names a scope, and the empty one is the system's."""
        strings = tuple('""' for parameter in self.prototype.parameters if parameter.type == STRING)
        return Builtin(_PREFIX + self.name, literals=strings)

    def instructions(self, target: GfxTarget) -> Sequence[Instruction]:
        return ()


class _ListedFamily(Family):
    """Its axes take any text, so it has no ops of its own, and is in no catalog."""

    def __init__(self) -> None:
        self.cls, self.name, self.groups, self.backend = Listed, "builtin", (), Listed.backend
        self.summary, self.section = "A builtin that has no model.", "Instructions"
        self.axes, self.rules = {}, ()
        self.ops = self.near_misses = ()

    def rank(self, op: Op) -> tuple[int, ...]:
        assert isinstance(op, Listed)
        return len(op.type), CONSTANTS.index(op.constant)

    def format(self, op: Op) -> str:
        defaults = vars(Listed(name="", type=""))
        settings = (f"{name}={x}" for name, x in vars(op).items() if x != defaults[name])
        return f"{self.name}:{','.join(settings)}"

    def value(self, axis: str, text: str) -> str | int:
        return int(text) if axis == "constant" else text

    def parse(self, settings: str) -> Op:
        values = parse_settings(settings)
        name, type, gate = (values.pop(key, "") for key in ("name", "type", "gate"))
        constant = {str(x): x for x in CONSTANTS}.get(values.pop("constant", str(CONSTANTS[0])))
        try:
            is_sound = len(type) <= MAX_TYPE_LENGTH and parse_prototype(type).is_callable
        except MalformedError:
            is_sound = False
        is_named = NAME.fullmatch(_PREFIX + name) and FEATURES.fullmatch(gate.replace("+", ","))
        if values or constant is None or not (is_sound and is_named):
            raise DifftestError("write a builtin as builtin:name=amdgcn_lerp,type=UiUiUiUi")
        return Listed(name=name, type=type, gate=gate, constant=constant)


LISTED = Listed.family = _ListedFamily()
