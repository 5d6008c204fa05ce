"""Programs in which pointers are values: they are cast, compared, chosen and stored.

Address spaces differ in their width and in the bits of their null, which is what can go wrong.
"""

from __future__ import annotations

from difftest.ir.types import I1, I8, I32, I64, Integer, Pointer
from difftest.programs.builder import CONSTANT, GENERIC, GLOBAL, SHARED, Builder, Frame
from difftest.programs.expressions import leaf, use
from difftest.programs.palette import I16, I128, Value, literal


def pointer(builder: Builder, type: Pointer, home: Pointer, depth: int) -> Value:
    """Of this type. It points into the address space of `home`, or else it is null."""
    choices = builder.choices
    way = choices.pick("acccgsn" if depth else "aaan")
    other = home if type != home else builder.pointer(GENERIC)
    if way == "n":
        return Value(type, "null")
    if way == "g":
        index = choices.pick((I32, I64, I16, I8))
        steps = leaf(builder, I8) if choices.chance(50) else literal(index, choices.between(-3, 9))
        base = pointer(builder, type, home, depth - 1)
        return builder.emit(type, f"getelementptr i32, {base}, {steps}")
    if way == "s":
        yes, no = (pointer(builder, type, home, depth - 1) for _ in "yn")
        return builder.emit(type, f"select {leaf(builder, I1)}, {yes}, {no}")
    if way == "a" and type == home:
        return builder.parameter(home)
    source = pointer(builder, other, home, depth - 1) if depth else builder.parameter(home)
    return builder.emit(type, f"addrspacecast {source} to {type}")


def as_values(builder: Builder) -> str:
    choices = builder.choices
    spaces = (GLOBAL,) if builder.frame is Frame.KERNEL else (SHARED, SHARED, GLOBAL, CONSTANT)
    home = builder.pointer(choices.pick(spaces))
    type = choices.pick((home, builder.pointer(GENERIC)))
    first = pointer(builder, type, home, choices.between(1, 3))
    match choices.below(4):
        case 0:
            relation = choices.pick(("eq", "ne", "ult", "uge", "slt"))
            second = pointer(builder, type, home, choices.below(3))
            result = builder.emit(I1, f"icmp {relation} {first}, {second.text}")
        case 1:
            number = choices.pick((I64, I32, Integer(type.bits), I8, I128))
            result = builder.emit(number, f"ptrtoint {first} to {number}")
        case 2:
            number = choices.pick((I64, I32))
            pair = first, pointer(builder, type, home, choices.below(3))
            result = builder.apply(
                "sub", *(builder.emit(number, f"ptrtoint {x} to {number}") for x in pair)
            )
        case _:
            return builder.finish(first)
    return builder.finish(use(builder, result) if choices.chance(30) else result)
