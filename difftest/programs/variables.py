"""Variables with initializers, which must be laid out as the data layout says."""

from __future__ import annotations

from difftest.ir.types import I8, I32, I64, Array, Integer, Pointer, Struct, Type, Vector, members
from difftest.programs import palette
from difftest.programs.builder import CONSTANT, GENERIC, GLOBAL, NAME, Builder, function
from difftest.programs.palette import Value, any_type


def initializer(builder: Builder, type: Type, *, may_be_open: bool = False) -> str:
    choices = builder.choices
    if choices.chance(6):
        return choices.pick(("zeroinitializer", "undef", "poison")[: 1 + 2 * may_be_open])
    if isinstance(type, Pointer):
        return _address(builder, type)
    if isinstance(type, Vector) and isinstance(type.element, Pointer):
        pointers = [f"{type.element} {_address(builder, type.element)}" for _ in range(type.length)]
        return f"<{', '.join(pointers)}>"
    if not isinstance(type, Array | Struct):
        if may_be_open and type in (I64, I32) and choices.chance(10):
            pointer = builder.pointer(choices.pick((GENERIC, GLOBAL)))
            number = f"ptrtoint ({pointer} {_address(builder, pointer)} to i64)"
            if type == I64:
                return f"add (i64 {number}, i64 4)" if choices.chance(30) else number
        if isinstance(type, Integer) and choices.chance(50):  # Each of its bytes then tells.
            return palette.literal(type, choices.below(1 << type.bits)).text
        return palette.constant(choices, type).text
    items = ", ".join(
        f"{x} {initializer(builder, x, may_be_open=may_be_open)}" for x in members(type)
    )
    if isinstance(type, Array):
        return f"[{items}]"
    return f"<{{ {items} }}>" if type.is_packed else f"{{ {items} }}"


def _address(builder: Builder, type: Pointer) -> str:
    choices = builder.choices
    if not choices.chance(80):
        return "null"
    name = builder.fresh(f"{NAME}_g")
    if type.space == GENERIC and choices.chance(20):
        builder.entities.append(function(f"define void {name}()", ["ret void"]))
        return name
    home = builder.pointer(type.space or choices.pick((GLOBAL, CONSTANT)))
    builder.entities.append(f"{name} = addrspace({home.space}) global [64 x i8] zeroinitializer")
    pointer = Value(home, name)
    for step in choices.pick(("c", "gc", "cg")):
        if step == "g":
            offset = choices.pick((4, 1, 63, -8))
            pointer = Value(pointer.type, f"getelementptr (i8, {pointer}, i64 {offset})")
        elif pointer.type != type:
            pointer = Value(type, f"addrspacecast ({pointer} to {type})")
    return pointer.text


def _with_pointers(builder: Builder, type: Type) -> Type:
    choices = builder.choices
    pointer = builder.pointer(choices.pick((GENERIC, GLOBAL, CONSTANT)))
    holders: tuple[Type, ...] = (
        pointer,
        Array(2, pointer),
        Struct((type, pointer)),
        Struct((pointer, type)),
        Struct((I8, pointer, type), is_packed=True),
        Vector(2, pointer),
    )
    return choices.pick(holders)


def _definition(builder: Builder, name: str, type: Type, *, may_be_open: bool) -> Value:
    choices = builder.choices
    space, kind = choices.pick(((GLOBAL, "global"), (GLOBAL, "constant"), (CONSTANT, "constant")))
    content = initializer(builder, type, may_be_open=may_be_open)
    content = "zeroinitializer" if content in ("undef", "poison") else content
    align = f", align {choices.pick((16, 1, 64))}" if may_be_open and choices.chance(20) else ""
    builder.entities.append(f"{name} = addrspace({space}) {kind} {type} {content}{align}")
    return Value(builder.pointer(space), name)


def variable(builder: Builder) -> str:
    type = any_type(builder.choices)
    return of_type(_with_pointers(builder, type) if builder.choices.chance(25) else type, builder)


def of_type(type: Type, builder: Builder) -> str:
    _definition(builder, NAME, type, may_be_open=True)
    return "\n".join([*builder.entities, ""])


def table(builder: Builder) -> str:
    """A function reads an element of a variable, which the compiler may know."""
    choices, element = builder.choices, any_type(builder.choices, 1)
    type = Array(4, element)
    start = _definition(builder, f"{NAME}_table", type, may_be_open=False)
    index = palette.literal(I32, choices.below(4))
    if choices.chance(50):
        index = builder.emit(I32, f"and {builder.input(I32)}, 3")
    pointer = builder.emit(start.type, f"getelementptr {element}, {start}, {index}")
    leaf, offset = choices.pick([*builder.layout.leaves(element)] or [(I8, -1)])
    if offset < 0:
        return builder.finish(index)
    pointer = builder.emit(start.type, f"getelementptr i8, {pointer}, i32 {offset}")
    return builder.finish(builder.emit(leaf, f"load {leaf}, {pointer}, align 1"))
