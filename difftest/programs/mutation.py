"""Near misses: one thing about one operation is changed. Most faults match too much."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from difftest.ir.types import Leaf, Real, element_of
from difftest.programs import palette
from difftest.programs.builder import Builder, Step
from difftest.programs.expressions import constant_for
from difftest.programs.operations import FAST_MATH, OPERATIONS, Operation, giving
from difftest.programs.palette import literal

_KIN = [
    names.split()
    for names in (
        "add sub or xor",
        "and or xor",
        "shl lshr ashr",
        "udiv sdiv urem srem",
        "zext sext",
        "umin umax smin smax",
        "fshl fshr",
        "ctlz cttz",
        "eq ne ult ule ugt uge slt sle sgt sge",
        "uitofp sitofp",
        "fptoui fptosi",
        "fadd fsub fmul",
        "fneg fabs canonicalize",
        "minnum maxnum minimum maximum",
        "floor ceil f:trunc rint round",
    )
]
_WRAPPERS = {False: ("xor", "sub", "and", "add", "freeze"), True: ("fneg", "fabs", "fneg")}


def mutate(builder: Builder) -> None:
    choices = builder.choices
    if steps := [x for x in builder.lines if isinstance(x, Step)]:
        step = choices.pick(steps)
        choices.pick(_CHANGES)(builder, step)


def _other_operation(builder: Builder, step: Step) -> None:
    choices, own = builder.choices, step.operation
    others: Sequence[Operation] = [OPERATIONS[x] for kin in _KIN if own.name in kin for x in kin]
    if not others or choices.chance(20):
        others = giving(
            element_of(step.subject), element_of(step.result.type), builder.setting.llvm
        )
    shape = own.operands.translate(_ALIKE)
    others = [x for x in others if x is not own and x.operands.translate(_ALIKE) == shape]
    if step.operands[-1].number is None and step.operands[-1].text.startswith(builder.stem):
        # A value that was computed for another use is seldom a valid amount or divisor.
        others = [x for x in others if x.operands[-1] in ("x", own.operands[-1])]
    if others:
        step.operation = choices.pick(others)
        step.flags = builder.flags(step.operation)
        for place, letter in enumerate(step.operation.operands):
            if letter not in (own.operands[place], "x") and step.operands[place].number is not None:
                step.operands[place] = constant_for(choices, letter, step.subject)


_ALIKE = str.maketrans("sd", "xx")


def _other_constant(builder: Builder, step: Step) -> None:
    choices = builder.choices
    if not (places := [i for i, x in enumerate(step.operands) if x.number is not None]):
        return _other_operation(builder, step)
    place = choices.pick(places)
    (type, _, number), letter = step.operands[place], step.operation.operands[place]
    assert isinstance(type, Leaf)
    assert number is not None
    if letter not in "xs" or choices.chance(35):
        step.operands[place] = constant_for(choices, letter, step.subject)
    elif letter == "s":
        moved = int(number) + choices.pick((1, -1, 8, -8))
        step.operands[place] = literal(type, moved % element_of(type).bits)
    elif isinstance(number, float):
        step.operands[place] = literal(type, choices.pick((-number, number * 2, number / 2)))
    else:
        near = (number + 1, number - 1, -number, ~number, number * 2, number >> 1, number << 8)
        flipped = number ^ 1 << choices.below(element_of(type).bits)
        step.operands[place] = literal(type, choices.pick((*near, flipped)))
    return None


def _swapped(builder: Builder, step: Step) -> None:
    places = [i for i, letter in enumerate(step.operation.operands) if letter == "x"]
    if len(places) < 2:
        return _other_operand(builder, step)
    first = builder.choices.below(len(places))
    a, b = places[first], places[first - 1]
    step.operands[a], step.operands[b] = step.operands[b], step.operands[a]
    return None


def _other_operand(builder: Builder, step: Step) -> None:
    """A constant, or one that an operation before it in the block has."""
    choices, letters = builder.choices, step.operation.operands
    place = choices.pick([i for i, letter in enumerate(letters) if letter in "xce"])
    own, others = step.operands[place], []
    for line in builder.lines[: builder.lines.index(step)]:
        if isinstance(line, Step):
            others += [line.result, *line.operands]
        elif line.endswith(":"):
            others = []
    others = [x for x in (*others, *step.operands) if x.type == own.type and x.number is None]
    others = [x for x in others if x != own]
    if others and not choices.chance(20):
        step.operands[place] = choices.pick(others)
    elif place:
        step.operands[place] = constant_for(choices, letters[place], step.subject)


def _wrapped(builder: Builder, step: Step) -> None:
    """An operand goes through one more operation first."""
    choices = builder.choices
    place = choices.pick([i for i, x in enumerate(step.operation.operands) if x in "xc"])
    value = step.operands[place]
    assert isinstance(value.type, Leaf)
    operation = OPERATIONS[choices.pick(_WRAPPERS[isinstance(element_of(value.type), Real)])]
    operands = {
        "xor": [value, literal(value.type, -1)],
        "sub": [literal(value.type, 0), value],
    }.get(operation.name) or [value, palette.constant(choices, value.type)]
    before = builder.step(operation, operands[: len(operation.operands)], value.type)
    builder.lines.insert(builder.lines.index(step), before)
    step.operands[place] = before.result


def _other_flags(builder: Builder, step: Step) -> None:
    flags = step.operation.flags
    if not flags:
        return _other_operation(builder, step)
    flag = builder.choices.pick(
        ("nnan", "nsz", "ninf", "contract") if flags is FAST_MATH else flags
    )
    step.flags = " ".join(sorted({*step.flags.split()} ^ {flag}))
    return None


_CHANGES: tuple[Callable[[Builder, Step], None], ...] = (
    *[_other_operation] * 4,
    *[_other_constant] * 3,
    _swapped,
    _other_operand,
    _wrapped,
    _other_flags,
)
