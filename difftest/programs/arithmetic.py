"""Programs that only compute: single operations, pairs, idioms, and random expressions."""

from __future__ import annotations

from functools import partial

from difftest.ir.types import I1, Leaf, Real, Scalar, Vector, element_of, like
from difftest.programs import idioms, palette
from difftest.programs.builder import Builder, Step
from difftest.programs.expressions import IMMEDIATES, expression, leaf, operate, use
from difftest.programs.formulas import Formula
from difftest.programs.idioms import Idiom
from difftest.programs.mutation import mutate
from difftest.programs.operations import Operation, giving
from difftest.programs.palette import Value, number_type


def operand(builder: Builder, type: Leaf) -> Value:
    """One of which the compiler knows some bits, its sign or its class."""
    element = element_of(type)
    formula = idioms.FLOAT_OPERANDS if isinstance(element, Real) else idioms.INTEGER_OPERANDS
    return Formula(builder, type, builder.input).build(
        idioms.CONDITIONS if element == I1 else formula
    )


def mostly_plain(builder: Builder, type: Leaf) -> Value:
    if builder.choices.chance(60 if element_of(type) == I1 else 12):
        return operand(builder, type)
    return builder.input(type)


def instance(builder: Builder, idiom: Idiom) -> Value:
    choices, kinds = builder.choices, idiom.types
    if choices.chance(10):
        kinds = palette.FLOATS if isinstance(kinds[0], Real) else palette.INTEGERS
    type = number_type(choices, kinds, 10)
    return Formula(builder, type, partial(mostly_plain, builder)).build(idiom.formula)


def conclude(builder: Builder, value: Value) -> str:
    """At times the value is used further, or one on the way to it has a second use."""
    choices = builder.choices
    for _ in range(choices.pick((0, 0, 0, 0, 1, 1, 2))):
        value = use(builder, value)
    others = [x.result for x in builder.lines if isinstance(x, Step) and x.result != value]
    if others and choices.chance(10):
        return builder.finish(value, choices.pick(others))
    return builder.finish(value)


def near_miss(idiom: Idiom, builder: Builder) -> str:
    """The idiom itself is among them."""
    value = instance(builder, idiom)
    for _ in range(builder.choices.pick((0, 0, 1, 1, 1, 2))):
        mutate(builder)
    return conclude(builder, value)


def single(
    operation: Operation, subject: Leaf, result: Scalar, constant_at: int | None, builder: Builder
) -> str:
    given: dict[int, Value | None] = {} if constant_at is None else {constant_at: None}
    type = like(subject, result)
    return builder.finish(operate(builder, operation, subject, type, builder.input, given))


def pair(
    inner: Operation, outer: Operation, types: tuple[Leaf, Leaf, Leaf], builder: Builder
) -> str:
    """`types` are those of the inner one's subject, of its result, and of the outer one's."""
    choices, (first, middle, last), source = builder.choices, types, partial(leaf, builder)
    value = operate(builder, inner, first, middle, source)
    count = len(outer.operands.rstrip(IMMEDIATES))
    given: dict[int, Value | None] = {choices.below(count): None} if choices.chance(45) else {}
    given[choices.pick([i for i, x in enumerate(outer.operands) if x == "x"])] = value
    return builder.finish(operate(builder, outer, middle, last, source, given))


def promised(
    name: str, flags: str, constant: Value, cast: str, result: Leaf, builder: Builder
) -> str:
    """An operation promises not to wrap, which lets a compiler move the cast after it."""
    value = builder.emit(
        constant.type, f"{name} {flags} {builder.input(element_of(constant.type))}, {constant.text}"
    )
    return builder.finish(builder.apply(cast, value, to=result))


def on_known_operands(builder: Builder) -> str:
    choices, type = builder.choices, number_type(builder.choices)
    subject = element_of(type)
    result = choices.pick((subject, subject, I1, choices.pick(palette.NUMBERS)))
    result = result if giving(subject, result, builder.setting.llvm) else subject
    operation = choices.pick(giving(subject, result, builder.setting.llvm))
    source = partial(operand, builder)
    return conclude(builder, operate(builder, operation, type, like(type, result), source))


def random_expression(builder: Builder) -> str:
    depth = builder.choices.pick((1, 2, 2, 2, 3, 3, 4))
    return conclude(builder, expression(builder, number_type(builder.choices), depth))


def on_vectors(builder: Builder) -> str:
    choices = builder.choices
    element = choices.pick([x for x in palette.NUMBERS if x.bits in (1, 8, 16, 32)])
    type = Vector(choices.pick(palette.LENGTHS), element)
    return conclude(builder, expression(builder, type, choices.between(1, 3)))
