"""Random expressions: operations of the table, and those that move the elements of vectors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from difftest.ir.types import I1, I8, I32, I64, Integer, Leaf, Real, Type, Vector, element_of, like
from difftest.programs import palette
from difftest.programs.builder import Builder
from difftest.programs.choices import Choices
from difftest.programs.operations import Operation, giving
from difftest.programs.palette import I16, Numeric, Value, constant, is_ordinary, literal

IMMEDIATES = "bmf"
_PARTS: tuple[Numeric, ...] = (I32, I16, I8, I64, *dict.fromkeys(palette.FLOATS), I1, Integer(4))
_REDUCTIONS = {
    Integer: "add mul and or xor smin smax umin umax".split(),
    Real: "fadd fmul fmin fmax fminimum fmaximum".split(),
}

Source = Callable[[Leaf], Value]
"""It gives a value of a type."""


def type_for(letter: str, subject: Type) -> Leaf:
    """That of an operand."""
    assert isinstance(subject, Leaf)
    if letter in "ce":
        return like(subject, I1 if letter == "c" else I32)
    return {"b": I1, "m": I32, "f": I32, "n": I32}.get(letter, subject)


def constant_for(choices: Choices, letter: str, subject: Type) -> Value:
    """One that suits an operand, and does not make the result poison."""
    type, bits = type_for(letter, subject), element_of(subject).bits
    match letter:
        case "s" if isinstance(type, Vector) and choices.chance(30):
            return literal(type, *(palette.shift(choices, bits) for _ in range(type.length)))
        case "s" | "f":
            return literal(type, palette.shift(choices, bits))
        case "d":
            return literal(type, palette.integer(choices, bits) % 2**bits or 1)
        case "b":
            return literal(type, choices.chance(30))
        case "m":
            classes = (3, 516, 96, 504, 144, 264, 240, 60, 960, 1, 2, 519)
            mask = choices.below(1024) if choices.chance(40) else choices.pick(classes)
            return literal(type, mask ^ 1023 * choices.chance(30))
        case "e":
            return literal(
                type, choices.pick((1, -1)) * choices.pick((1, 2, 15, 24, 127, 1100, 2**16))
            )
        case "n":
            return literal(type, choices.pick((2, 3, -1, 0, 1, -2)))
    return constant(choices, type)


def operate(
    builder: Builder,
    operation: Operation,
    subject: Leaf,
    result: Leaf,
    source: Source,
    given: dict[int, Value | None] | None = None,
) -> Value:
    """`given` has some operands by their places. None stands for a constant."""
    choices, operands = builder.choices, []
    if given is None:
        last = len(operation.operands.rstrip(IMMEDIATES)) - 1
        is_shift = operation.operands[last] in "se"
        place = choices.below(last + 1) if choices.chance(25) else last
        has_constant = last and choices.chance(65 if is_shift else 35)
        given = {place: None} if has_constant and operation.operands[place] != "c" else {}
    for place, letter in enumerate(operation.operands):
        if value := given.get(place):
            operands.append(value)
        elif place in given or letter in IMMEDIATES + "n":
            operands.append(constant_for(choices, letter, subject))
        else:
            value = source(type_for(letter, subject))
            is_computed = not value.text.startswith("%a")
            if letter == "d" and is_computed:
                value = builder.emit(value.type, f"or {value}, {builder.number(value, 1).text}")
            elif letter == "s" and (is_computed or choices.chance(30)):
                value = builder.apply(
                    "and", value, builder.number(value, element_of(subject).bits - 1)
                )
            operands.append(value)
    return builder.apply(operation, *operands, to=result)


def leaf(builder: Builder, type: Leaf) -> Value:
    """A new input, or a value that is used once more."""
    known = builder.known(type)
    return (
        builder.choices.pick(known) if known and builder.choices.chance(30) else builder.input(type)
    )


def expression(builder: Builder, type: Leaf, depth: int) -> Value:
    choices, element = builder.choices, element_of(type)
    if depth <= 0:
        return leaf(builder, type)

    def source(type: Leaf) -> Value:
        return expression(builder, type, choices.below(depth) if choices.chance(50) else depth - 1)

    if choices.chance(30 if isinstance(type, Vector) else 10):
        return _moved(builder, type, source)
    subject = element
    if choices.chance(85 if element == I1 else 25):
        subject = choices.pick(palette.NUMBERS)
    operations = giving(subject, element, builder.setting.llvm)
    if not operations:
        subject, operations = element, giving(element, element, builder.setting.llvm)
    return operate(builder, choices.pick(operations), like(type, subject), type, source)


def use(builder: Builder, value: Value) -> Value:
    """One more operation on a value."""
    choices, type = builder.choices, value.type
    assert isinstance(type, Leaf)
    source, subject = partial(leaf, builder), element_of(type)
    if isinstance(type, Vector) and choices.chance(20):
        return builder.emit(type.element, f"extractelement {value}, {index(builder, type.length)}")
    if choices.chance(8):
        return builder.bitcast(value, recast(choices, type))
    if subject == I1 and choices.chance(60):
        chosen = like(type, choices.pick(palette.NUMBERS))
        arms = (constant(choices, chosen) if choices.chance(30) else source(chosen) for _ in "yn")
        return builder.apply("select", value, *arms)
    result = choices.pick((subject, subject, subject, I1, choices.pick(palette.NUMBERS)))
    if not (operations := giving(subject, result, builder.setting.llvm)):
        return value
    operation = choices.pick(operations)
    places = [i for i, letter in enumerate(operation.operands) if letter == "x"]
    given: dict[int, Value | None] = (
        {len(operation.operands) - 1: None} if choices.chance(45) else {}
    )
    given[choices.pick(places[:1] if given else places)] = value
    return operate(builder, operation, type, like(type, result), source, given)


def index(builder: Builder, length: int) -> Value:
    choices = builder.choices
    if not choices.chance(30):
        return literal(I32, choices.below(length))
    value = leaf(builder, choices.pick((I32, I32, I64, I8)))
    return builder.apply("and", value, builder.number(value, 7)) if choices.chance(30) else value


def recast(choices: Choices, type: Leaf) -> Leaf:
    """Another type of the same size."""
    parts = [x for x in _PARTS if not type.bits % x.bits and type.bits // x.bits <= 16]
    part = choices.pick([*parts, *filter(is_ordinary, parts), Integer(type.bits)])
    return part if part.bits == type.bits else Vector(type.bits // part.bits, part)


def _moved(builder: Builder, type: Leaf, source: Source) -> Value:
    choices, element = builder.choices, element_of(type)
    if choices.chance(35) and type.bits <= 256:
        return builder.bitcast(source(recast(choices, type)), type)
    other = Vector(min(choices.pick(palette.LENGTHS), 512 // element.bits), element)
    if not isinstance(type, Vector):
        if choices.chance(25) and isinstance(element, Numeric):
            name = choices.pick(_REDUCTIONS[element.__class__])
            start = f"{source(type)}, " * (name in ("fadd", "fmul"))
            call = f"call {type} @llvm.vector.reduce.{name}({start}{source(other)})"
            return builder.emit(type, call)
        vector = constant(choices, other) if choices.chance(10) else source(other)
        return builder.emit(type, f"extractelement {vector}, {index(builder, other.length)}")
    match choices.below(7):
        case 0 | 1:
            item = constant(choices, element) if choices.chance(25) else source(element)
            operands = f"{source(type)}, {item}, {index(builder, type.length)}"
            return builder.emit(type, f"insertelement {operands}")
        case 2 | 3 if type.length <= 4:
            items = (
                constant(choices, element) if choices.chance(20) else source(element)
                for _ in range(type.length)
            )
            return pack(builder, *items)
        case 4:
            return builder.emit(type, f"select {source(I1)}, {source(type)}, {source(type)}")
    other = other if choices.chance(40) else type
    second = constant(choices, other) if choices.chance(25) else source(other)
    places = [str(choices.below(2 * other.length)) for _ in range(type.length)]
    if type.length > 1 and choices.chance(15):
        places[choices.below(type.length)] = "poison"
    mask = f"<{type.length} x i32> <{', '.join(f'i32 {x}' for x in places)}>"
    return builder.emit(type, f"shufflevector {source(other)}, {second}, {mask}")


def pack(builder: Builder, *items: Value) -> Value:
    vector = Value(Vector(len(items), element_of(items[0].type)), "poison")
    with builder.scope():  # Until the last, some elements are poison.
        for i, item in enumerate(items):
            vector = builder.emit(vector.type, f"insertelement {vector}, {item}, i32 {i}")
    return vector
