"""A function under construction, and how it gets its inputs and gives its results."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto

from difftest.ir.modes import respelled
from difftest.ir.types import (
    I1,
    I32,
    I64,
    VOID,
    Integer,
    Leaf,
    Pointer,
    Real,
    Struct,
    Type,
    Vector,
    element_of,
    like,
)
from difftest.programs import palette
from difftest.programs.choices import Choices, weighted
from difftest.programs.conventions import Setting
from difftest.programs.operations import FAST_MATH, Operation, named
from difftest.programs.palette import Value, carrier, literal

NAME = "@f"
"""That of every program. The names of what it needs start with the same."""
GENERIC, GLOBAL, SHARED, CONSTANT = 0, 1, 3, 4
"""Both back ends have these address spaces."""

_FAST_MATH = weighted(
    {"nnan": 4, "nsz": 4, "contract": 5, "ninf": 2, "nnan nsz": 3, "nnan ninf": 2}
    | {"nnan ninf nsz contract": 3, "afn": 1, "arcp": 1, "reassoc nsz": 1, "fast": 1}
)
_CONSTRAINED = ("fadd", "fsub", "fmul", "fdiv", "fma", "sqrt", "ldexp")


class Frame(Enum):
    FUNCTION = auto()
    UNIFORM = auto()
    """A function whose arguments are the same in all threads."""
    MIXED = auto()
    """Some of them are."""
    LOADING = auto()
    """A function that takes its inputs from memory, and stores its results."""
    KERNEL = auto()
    """Some of its inputs are arguments, and each thread loads the others."""


_FRAMES = weighted(
    {Frame.FUNCTION: 26, Frame.UNIFORM: 6, Frame.MIXED: 3, Frame.LOADING: 2, Frame.KERNEL: 2}
)


@dataclass(eq=False)
class Step:
    """An operation of the table. Until it is printed, a mutation may change it."""

    result: Value
    operation: Operation
    operands: list[Value]
    flags: str = ""

    @property
    def subject(self) -> Type:
        return self.operands[self.operation.subject_at].type

    def text(self, *, is_strict: bool = False) -> str:
        name, result, all = self.result.text, self.result.type, ", ".join(map(str, self.operands))
        if is_strict and self.operation.name in _CONSTRAINED:
            modes = ', metadata !"round.tonearest", metadata !"fpexcept.strict"'
            callee = f"@llvm.experimental.constrained.{self.operation.name}"
            return f"{name} = call {result} {callee}({all}{modes}) strictfp"
        template, pair = self.operation.template, None
        if "\n" in template:
            second = I1 if self.operation.kind is Integer else I32
            pair = Struct((self.subject, like(self.subject, second)))
            template = "{first} = " + template.replace("\n", "\n  {name} = ")
        return (template if pair else "{name} = " + template).format(
            *self.operands,
            name=name,
            result=result,
            all=all,
            flags=self.flags and f"{self.flags} ",
            pair=pair,
            first=f"{name}.pair",
        )


def _broken(operation: Operation, operands: Sequence[Value]) -> Iterator[str]:
    """The flags whose promise a constant operand breaks on nearly every input."""
    if operation.name == "sub" and operands[0].number == 0:
        yield "nuw"
    for number in (x.number for x in operands):
        if isinstance(number, float) and not math.isfinite(number):
            yield from ("nnan" if math.isnan(number) else "ninf", "fast")


class Builder:
    def __init__(self, choices: Choices, setting: Setting, frame: Frame | None = None) -> None:
        self.choices, self.setting = choices, setting
        self.conventions, self.layout = setting.conventions, setting.layout
        self.frame = frame or choices.pick(_FRAMES)
        self.lines: list[Step | str] = []
        self.available: list[Value] = []
        """The values that the next line may use."""
        self.entities: list[str] = []
        """The variables and the other functions that it needs."""
        self.attributes = ""
        """Those that the function must have."""
        self.label, self.stem = "entry", "%v"
        self._prologue: list[str] = []
        self._parameters: list[str] = []
        self._inputs: list[Value] = []
        self._count = 0
        self._thread: Value | None = None
        self._flagged = choices.pick((0, 0, 30, 60, 90))
        self._fast_math = choices.pick(_FAST_MATH) if self._flagged else ""

    def fresh(self, stem: str = "") -> str:
        self._count += 1
        return f"{stem or self.stem}{self._count}"

    def pointer(self, space: int) -> Pointer:
        return self.layout.pointer(space)

    def known(self, type: Type) -> list[Value]:
        return [x for x in (*self._inputs, *self.available) if x.type == type]

    def emit(self, type: Type, text: str, *, is_early: bool = False) -> Value:
        """An instruction that is not in the table. An early one goes into the entry block."""
        value = Value(type, self.fresh())
        (self._prologue if is_early else self.lines).append(f"{value.text} = {text}")
        if not is_early:
            self.available.append(value)
        return value

    def step(self, operation: Operation, operands: Sequence[Value], result: Type) -> Step:
        # On a flag, a promise not to wrap leaves hardly an input that is not poison.
        is_tight = operation.kind is Integer and I1 in (
            element_of(result),
            element_of(operands[0].type),
        )
        flags = "" if is_tight else self.flags(operation)
        if flags:
            broken = {*_broken(operation, operands)}
            flags = " ".join(x for x in flags.split() if x not in broken)
        return Step(Value(result, self.fresh()), operation, [*operands], flags)

    def apply(self, operation: Operation | str, *operands: Value, to: Type | None = None) -> Value:
        """`to` is needed only if the result's type does not follow from the operands."""
        if isinstance(operation, str):
            operation = named(operation, element_of(operands[operation == "select"].type))
        subject = operands[operation.subject_at].type
        result = to or (like(subject, I1) if operation.gives == "flag" else subject)
        self.lines.append(step := self.step(operation, operands, result))
        self.available.append(step.result)
        return step.result

    def flags(self, operation: Operation) -> str:
        if not (self._flagged and operation.flags):
            return ""
        if operation.flags is FAST_MATH:
            return self._fast_math * self.choices.chance(self._flagged)
        return " ".join(
            x for x in operation.flags if self.choices.chance(min(self._flagged, 60) // 2)
        )

    def convert(self, value: Value, type: Type, *, is_signed: bool = False) -> Value:
        """By the cast that keeps its value, as far as one does."""
        old, new, sign = element_of(value.type), element_of(type), "us"[is_signed]
        if old == new:
            return value
        if isinstance(old, Real) != isinstance(new, Real):
            name = f"fpto{sign}i" if isinstance(old, Real) else f"{sign}itofp"
        elif old.bits == new.bits:
            return self.convert(self.convert(value, like(type, palette.FLOAT)), type)
        elif isinstance(old, Real):
            name = "fptrunc" if new.bits < old.bits else "fpext"
        else:
            name = "trunc" if new.bits < old.bits else ("zext", "sext")[is_signed]
        return self.apply(name, value, to=type)

    def bitcast(self, value: Value, type: Type) -> Value:
        return value if value.type == type else self.emit(type, f"bitcast {value} to {type}")

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is computed in it does not dominate what follows."""
        before = [*self.available]
        yield
        self.available = before

    def parameter(self, type: Type, attributes: str = "") -> Value:
        """One that is passed as it is, in any frame."""
        is_uniform = self.frame is Frame.UNIFORM or (
            self.frame is Frame.MIXED and self.choices.chance(50)
        )
        is_uniform &= self.conventions.has_uniform_arguments and "byval" not in attributes
        value = Value(type, self.fresh("%a"))
        words = (str(type), "inreg" * is_uniform, attributes, value.text)
        self._parameters.append(" ".join(filter(None, words)))
        self._inputs.append(value)
        return value

    def input(self, type: Leaf) -> Value:
        """A number that the compiler does not know. It comes in as the frame says."""
        wider = carrier(type)
        if self.frame is Frame.KERNEL and isinstance(type, Integer) and type != I1:
            wider = element_of(carrier(Vector(1, type)))
        if wider != type:  # How odd types are passed is a matter for the family of signatures.
            return self.convert(self.input(wider), type)
        is_loaded = self.frame is Frame.LOADING or (
            self.frame is Frame.KERNEL and self.choices.chance(50)
        )
        if not is_loaded:
            return self.parameter(type, self._promises(type))
        self._inputs.append(self.emit(type, f"load {type}, {self._slot(type)}", is_early=True))
        return self._inputs[-1]

    def _promises(self, type: Leaf) -> str:
        choices, element = self.choices, element_of(type)
        if not choices.chance(8):
            return ""
        if isinstance(element, Real):
            return f"nofpclass({choices.pick(('nan', 'inf', 'nan inf', 'snan', 'nzero', 'sub'))})"
        if isinstance(type, Integer) and type.bits < 32 and self.frame is not Frame.KERNEL:
            return choices.pick(("zeroext", "signext"))
        if element.bits < 8:
            return "noundef"
        low, high = palette.bounds(choices, element)
        return f"range({element} {low}, {high})"

    def _slot(self, type: Type) -> Value:
        """An address in a new buffer that is the thread's own."""
        buffer = self.parameter(self.pointer(GLOBAL), "noalias")
        self._inputs.pop()
        if self.frame is not Frame.KERNEL:
            return buffer
        if not self._thread:
            id = self.emit(I32, f"call i32 @{self.conventions.thread_id}()", is_early=True)
            self._thread = self.emit(I64, f"zext {id} to i64", is_early=True)
        text = f"getelementptr inbounds {type}, {buffer}, {self._thread}"
        return self.emit(buffer.type, text, is_early=True)

    def allocate(self, type: Type, align: int, count: Value | None = None) -> Value:
        stack, size = self.conventions.stack, f"{type}, {count}" if count else type
        text = f"alloca {size}, align {align}" + f", addrspace({stack})" * bool(stack)
        return self.emit(self.pointer(stack), text, is_early=not count)

    def finish(self, *results: Value) -> str:
        """The text of the function, after that of what it needs."""
        choices, returned = self.choices, Value(VOID, "")
        results = tuple(self._carried(x) for x in results)
        if self.frame in (Frame.KERNEL, Frame.LOADING):
            self.lines += [f"store {x}, {self._slot(x.type)}" for x in results]
        elif len(results) == 1:
            [returned] = results
        elif results:
            returned = Value(Struct(tuple(x.type for x in results)), "poison")
            for i, x in enumerate(results):
                returned = self.emit(returned.type, f"insertvalue {returned}, {x}, {i}")
        steps = [x for x in self.lines if isinstance(x, Step)]
        floats = [x for x in steps if Real in (x.operation.kind, type(element_of(x.result.type)))]
        attributes = choices.pick(self.conventions.attributes) if choices.chance(25) else ""
        attributes = respelled(attributes, self.setting.llvm)
        may_be_strict = floats and all(x.operation.name in _CONSTRAINED for x in floats)
        is_strict = bool(may_be_strict) and choices.chance(8)
        body = [
            *self._prologue,
            *(x.text(is_strict=is_strict) if isinstance(x, Step) else x for x in self.lines),
            f"ret {returned}" if returned.text else "ret void",
        ]
        is_short = isinstance(returned.type, Integer) and returned.type.bits < 32
        head = (
            "define",
            self.conventions.kernel * (self.frame is Frame.KERNEL),
            choices.pick(("zeroext", "signext")) if is_short and choices.chance(10) else "",
            str(returned.type) if returned.text else "void",
            f"{NAME}({', '.join(self._parameters)})",
            "strictfp" * is_strict,
            attributes,
            self.attributes,
        )
        return "\n".join([*self.entities, function(" ".join(filter(None, head)), body)])

    def _carried(self, value: Value) -> Value:
        if not isinstance(value.type, Vector) or (type := carrier(value.type)) == value.type:
            return value
        return self.convert(value, type, is_signed=self.choices.chance(50))

    def number(self, value: Value, number: palette.Number) -> Value:
        """A constant of the value's type."""
        assert isinstance(value.type, Leaf)
        return literal(value.type, number)


def function(head: str, body: Sequence[str]) -> str:
    lines = (x if x.endswith(":") else f"  {x}" for x in body)
    return "\n".join([f"{head} {{", "entry:", *lines, "}", ""])
