"""Programs that pass values: to and from functions, to kernels, in memory, and as varargs."""

from __future__ import annotations

from typing import NamedTuple

from difftest.ir.platform import Platform
from difftest.ir.types import (
    I1,
    I8,
    I32,
    I64,
    Array,
    Integer,
    Leaf,
    Struct,
    Type,
    Vector,
    aligned,
    members,
)
from difftest.programs import palette
from difftest.programs.builder import GENERIC, GLOBAL, NAME, Builder, Frame, function
from difftest.programs.choices import Choices
from difftest.programs.palette import Value, any_type
from difftest.programs.variables import initializer


def _types(choices: Choices) -> tuple[list[Type], int]:
    """Some parameters, and the place of the one to watch. Others may use up the registers."""
    fillers: tuple[Type, ...] = (I32, I8, I64, I1, Vector(3, palette.I16), Array(31, I32))
    before, after = (
        [choices.pick(fillers) for _ in range(choices.pick((0, 0, 1, 2)))] for _ in "ba"
    )
    return [*before, any_type(choices), *after], len(before)


def _extension(choices: Choices, type: Type) -> str:
    is_short = isinstance(type, Integer) and type.bits < 32
    return choices.pick(("", "", "zeroext", "signext")) if is_short else ""


def _piece(builder: Builder, value: Value) -> Value:
    """All of it, or a member, or an element."""
    choices, type = builder.choices, value.type
    if isinstance(type, Array | Struct) and members(type) and choices.chance(50):
        at = choices.below(len(members(type)))
        return _piece(builder, builder.emit(members(type)[at], f"extractvalue {value}, {at}"))
    if isinstance(type, Vector) and choices.chance(50):
        text = f"extractelement {value}, i32 {choices.below(type.length)}"
        value, type = builder.emit(type.element, text), type.element
    if isinstance(type, Integer) and type.bits < 64 and choices.chance(50):
        return builder.convert(value, I64, is_signed=choices.chance(50))
    return value


def _in_memory(builder: Builder, type: Type) -> Value:
    """A parameter that points to a copy."""
    conventions, is_kernel = builder.conventions, builder.frame is Frame.KERNEL
    attribute, space = conventions.kernel_copy if is_kernel else ("byval", conventions.stack)
    align = builder.layout.align(type) * builder.choices.pick((1, 1, 2))
    return builder.parameter(builder.pointer(space), f"{attribute}({type}) align {align}")


def entry(builder: Builder) -> str:
    """A function or a kernel gives back one of its parameters, or a piece of it."""
    choices = builder.choices
    if choices.chance(40):
        builder.frame = Frame.KERNEL
    types, at = _types(choices)
    is_in_memory, is_kernel = choices.chance(25), builder.frame is Frame.KERNEL
    values = [
        _in_memory(builder, x)
        if i == at and is_in_memory
        else builder.parameter(x, "" if is_kernel else _extension(choices, x))
        for i, x in enumerate(types)
    ]
    value, type = values[at], types[at]
    if is_in_memory:
        is_writable = not is_kernel or builder.conventions.kernel_copy[0] == "byval"
        value = _read(builder, value, type, is_writable=is_writable)
    return builder.finish(_piece(builder, value), *values[at + 1 :][:1])


def identity(type: Type, frame: Frame, builder: Builder) -> str:
    builder.frame = frame
    return builder.finish(builder.parameter(type))


def _read(builder: Builder, pointer: Value, type: Type, *, is_writable: bool) -> Value:
    """At times after a write, by way of a generic pointer, or at an index."""
    choices, size = builder.choices, builder.layout.size(type)
    if pointer.type != builder.pointer(GENERIC) and choices.chance(20):
        pointer = builder.emit(builder.pointer(GENERIC), f"addrspacecast {pointer} to ptr")
    pieces = [x for x in builder.layout.leaves(type) if palette.is_ordinary(x[0])]
    if is_writable and pieces and choices.chance(40):
        leaf, offset = choices.pick(pieces)
        place = builder.emit(pointer.type, f"getelementptr i8, {pointer}, i32 {offset}")
        builder.lines.append(f"store {palette.constant(choices, leaf)}, {place}, align 1")
    if isinstance(type, Array) and type.length > 1 and size and choices.chance(50):
        index = builder.emit(I32, f"and {builder.parameter(I32)}, 1")
        type = type.element
        pointer = builder.emit(pointer.type, f"getelementptr {type}, {pointer}, {index}")
    return builder.emit(type, f"load {type}, {pointer}, align {builder.layout.align(type)}")


class _Argument(NamedTuple):
    value: Value
    attributes: str

    def spelled(self, name: str) -> str:
        return " ".join(filter(None, (str(self.value.type), self.attributes, name)))


def _value(builder: Builder, type: Type) -> Value:
    """It does not come in by the convention that is under test."""
    if builder.choices.chance(25):
        return Value(type, initializer(builder, type))
    if isinstance(type, Leaf) and palette.is_ordinary(type):
        return builder.input(type)
    source = builder.parameter(builder.pointer(GLOBAL), "noalias")
    return builder.emit(type, f"load {type}, {source}")


def _keep(builder: Builder, value: Value) -> None:
    builder.lines.append(f"store {value}, {builder.parameter(builder.pointer(GLOBAL), 'noalias')}")


def call(builder: Builder) -> str:
    """The caller and the callee must agree."""
    choices, conventions = builder.choices, builder.conventions
    types, at = _types(choices)
    type, arguments = (
        types[at],
        [_Argument(_value(builder, x), _extension(choices, x)) for x in types],
    )
    body, result, slot = [], f"%p{at}", None
    if choices.chance(25):
        align = builder.layout.align(type) * choices.pick((1, 1, 4))
        slot = builder.allocate(type, align)
        builder.lines.append(f"store {arguments[at].value}, {slot}")
        arguments[at] = _Argument(slot, f"byval({type}) align {align}")
        body, result = [f"%r = load {type}, {slot.type} %p{at}"], "%r"
        body += [f"store volatile {type} zeroinitializer, {slot.type} %p{at}"] * choices.chance(50)
    elif conventions.has_uniform_arguments and choices.chance(15):
        arguments[at] = _Argument(Value(type, initializer(builder, type)), "inreg")
    convention = choices.pick(conventions.callers)
    returned = " ".join(filter(None, (convention, _extension(choices, type), str(type))))
    parameters = ", ".join(x.spelled(f"%p{i}") for i, x in enumerate(arguments))
    linkage = "internal " * choices.chance(40)

    def callee(result: str) -> str:
        name = builder.fresh(f"{NAME}_callee")
        head = f"define {linkage}{returned} {name}({parameters}) noinline"
        builder.entities.append(function(head, [*body, f"ret {type} {result}"]))
        return name

    called = callee(result)
    if choices.chance(20):
        other = callee("zeroinitializer")
        called = builder.emit(I64, f"select {builder.input(I1)}, ptr {called}, ptr {other}").text
    passed = ", ".join(x.spelled(x.value.text) for x in arguments)
    marker = "tail " * (not slot and choices.chance(30))
    value = builder.emit(type, f"{marker}call {returned} {called}({passed})")
    if marker and isinstance(type, Leaf):
        return builder.finish(value)
    _keep(builder, value)
    if slot:
        _keep(builder, builder.emit(type, f"load {type}, {slot}"))
    return builder.finish(*[x.value for x in arguments if x.value.type == I32][:1])


def variadic(builder: Builder) -> str:
    choices, stack = builder.choices, builder.conventions.stack
    promoted: tuple[Type, ...] = (
        I32,
        I64,
        palette.DOUBLE,
        Vector(2, I32),
        Vector(4, palette.FLOAT),
    )
    types = [
        palette.number_type(choices, (*palette.FLOATS, I8, palette.I16, palette.I128), 30)
        if choices.chance(25)
        else choices.pick(promoted)
        for _ in range(choices.between(1, 4))
    ]
    body = [f"%list = alloca ptr{f', addrspace({stack})' * bool(stack)}"]
    body += [f"%flat = addrspacecast ptr addrspace({stack}) %list to ptr"] * bool(stack)
    cursor = "ptr %flat" if stack else "ptr %list"
    body += [f"call void @llvm.va_start({cursor})"]
    end = offset = 0
    for type in types:  # As clang does it, since neither back end has `va_arg` for all types.
        align = Platform.of(builder.setting.backend).vararg_alignment(type, builder.layout)
        end = (offset := aligned(end, align)) + builder.layout.size(type)
    body += [f"%first = load ptr, {cursor}", f"%last = getelementptr i8, ptr %first, i32 {offset}"]
    body += [f"%r = load {type}, ptr %last, align {min(align, 4)}"]
    body += [f"call void @llvm.va_end({cursor})", f"ret {type} %r"]
    name, fixed = f"{NAME}_callee", choices.pick((I32, I8, I64))
    builder.entities.append(function(f"define {types[-1]} {name}({fixed} %n, ...) noinline", body))
    passed = ", ".join(str(_value(builder, x)) for x in (fixed, *types))
    _keep(builder, builder.emit(types[-1], f"call {types[-1]} ({fixed}, ...) {name}({passed})"))
    return builder.finish()
