"""Programs that work on memory: addresses, alignments, copies, allocas and atomics."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import gcd
from typing import NamedTuple

from difftest.ir.types import I1, I8, I32, I64, Array, Integer, Leaf, Pointer, Real, Type, Vector
from difftest.programs import palette
from difftest.programs.builder import CONSTANT, GENERIC, GLOBAL, NAME, SHARED, Builder, Frame
from difftest.programs.expressions import expression, leaf, use
from difftest.programs.palette import I16, Numeric, Value, literal, number_type
from difftest.programs.variables import initializer

_ALIGNMENT = 32
"""That of every region, and of the widest access."""
_REACHES = (8, 11, 12, 13, 16, 20, 21, 23, 24, 31, 32)
"""The widths of the offsets that instructions can hold, in bits."""
_ON_INTEGERS = "add xchg sub and nand or xor max min umax umin uinc_wrap udec_wrap".split()
_ORDERINGS = ("monotonic", "monotonic", "acquire", "release", "acq_rel", "seq_cst")
_ATOMIC: tuple[Numeric, ...] = (I32, I32, I64, I8, I16, *palette.FLOATS[::2])
_MAX_ELEMENTS = 130
"""Of an array that is loaded as one value. On more, llc is so slow that it seems to hang."""
_STREAMING = ", !nontemporal !{i32 1}"
_SIZES = (4, 1, 2, 3, 7, 8, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100, 128, 130, 260)


class Region(NamedTuple):
    start: Value
    size: int | None = None
    """None if it is a buffer, which reaches far to both sides."""
    is_writable: bool = True
    is_invariant: bool = False
    """Whether it cannot be written by way of another region either."""


class Address(NamedTuple):
    pointer: Value
    align: int
    is_invariant: bool = False

    def __str__(self) -> str:
        return f"{self.pointer}, align {self.align}"


def buffer(builder: Builder, *, may_be_constant: bool = True) -> Region:
    choices = builder.choices
    spaces = [GLOBAL, GLOBAL, GLOBAL, GENERIC, GENERIC]
    if builder.frame is not Frame.KERNEL:
        spaces += [SHARED, SHARED, *[CONSTANT] * may_be_constant]
    space = choices.pick(spaces)
    promises = choices.pick(
        ("", "", "", "", "", "noalias", "noalias" + " readonly" * may_be_constant)
    )
    start = builder.parameter(builder.pointer(space), promises)
    if space == GENERIC and builder.frame is not Frame.KERNEL and choices.chance(20):
        own = builder.pointer(choices.pick((GLOBAL, SHARED)))
        start = builder.emit(own, f"addrspacecast {start} to {own}")
    is_invariant = space == CONSTANT or "readonly" in promises
    return Region(_recast(builder, start), None, not is_invariant, is_invariant)


def _recast(builder: Builder, pointer: Value) -> Value:
    """At times it goes to the generic address space, and perhaps back."""
    generic = builder.pointer(GENERIC)
    if pointer.type == generic or not builder.choices.chance(20):
        return pointer
    cast = builder.emit(generic, f"addrspacecast {pointer} to {generic}")
    if builder.choices.chance(50):
        return builder.emit(pointer.type, f"addrspacecast {cast} to {pointer.type}")
    return cast


def _owned(builder: Builder, type: Type) -> Region:
    """An alloca or a variable, with something in it."""
    choices, size = builder.choices, builder.layout.size(type)
    if choices.chance(25):
        space = choices.pick((GLOBAL, CONSTANT, SHARED))
        start = Value(builder.pointer(space), builder.fresh(f"{NAME}_g"))
        kind = "constant" if space == CONSTANT else "global"
        content = "undef" if space == SHARED else initializer(builder, type)
        builder.entities.append(
            f"{start.text} = {'internal ' * (space == SHARED)}addrspace({space}) {kind} {type} "
            f"{content}, align {_ALIGNMENT}"
        )
        if space == SHARED:
            builder.frame = Frame.KERNEL  # Only a kernel gives it a place.
        else:
            return Region(_recast(builder, start), size, is_writable=False)
    elif choices.chance(15):
        few = builder.emit(I32, f"and {builder.input(I32)}, 3")
        start = builder.allocate(type, _ALIGNMENT, builder.emit(I32, f"add {few}, 1"))
    else:
        start = builder.allocate(type, _ALIGNMENT)
    match choices.below(3):
        case 0:
            builder.lines.append(f"store {type} {initializer(builder, type)}, {start}")
        case 1:
            fill = leaf(builder, I8) if choices.chance(40) else palette.constant(choices, I8)
            builder.lines.append(f"call void @llvm.memset({start}, {fill}, i32 {size}, i1 false)")
        case _:
            source = builder.parameter(builder.pointer(GLOBAL))
            builder.lines.append(f"call void @llvm.memcpy({start}, {source}, i32 {size}, i1 false)")
    return Region(_recast(builder, start), size)


def _step(builder: Builder, pointer: Value, type: Type, index: Value) -> Value:
    flags = builder.choices.pick(("", "inbounds ", "inbounds ", "nusw ", "inbounds nuw "))
    flags = (
        flags if (-1 if index.number is None else index.number) >= 0 else flags.replace("nuw ", "")
    )
    return builder.emit(pointer.type, f"getelementptr {flags}{type}, {pointer}, {index}")


def _distance(builder: Builder, size: int, index: Integer, *, is_far: bool) -> int:
    """In elements. A far one is at the end of what an instruction or the index can hold."""
    choices = builder.choices
    near = choices.pick((1, 1, 2, 3, -1, 0, 4, -2))
    if not is_far:
        return near
    reach = index.bits if choices.chance(50) else 64
    reach = min(reach, choices.pick(_REACHES), index.bits) if reach == 64 else reach
    return choices.pick((1, 1, -1, 2, 3)) * ((1 << reach) // size) + choices.pick((near, 0, 1, -1))


def _widened(builder: Builder, index: Value, how: int) -> Value:
    """A getelementptr itself extends with the sign."""
    return builder.convert(index, I64, is_signed=how == 1) if how else index


def address(builder: Builder, region: Region, type: Type) -> Address:
    choices, layout = builder.choices, builder.layout
    size, pointer = max(1, layout.size(type)), region.start
    unit = choices.pick((size, size, size, gcd(size, 4), 1))
    element = type if unit == size else Integer(8 * unit)
    count = region.size and max(1, (region.size - size) // unit + 1)
    known = _ALIGNMENT
    if choices.chance(45):
        index = leaf(builder, choices.pick((I32, I32, I64, I16, I8)))
        if choices.chance(30):
            verb = choices.pick(("add", "sub", "shl", "lshr", "ashr", "xor", "or", "mul"))
            index = builder.apply(verb, index, builder.number(index, choices.between(1, 7)))
        if count or choices.chance(25):
            mask = min(127, 2 ** ((count or 16).bit_length() - 1) - 1)
            index = builder.apply("and", index, builder.number(index, mask))
            count = count and count - mask
        pointer = _step(builder, pointer, element, _widened(builder, index, choices.below(3)))
        known = gcd(known, unit)
    if choices.chance(65):
        is_far = pointer.type != builder.pointer(SHARED) and choices.chance(20)
        steps = choices.below(count) if count else _distance(builder, unit, I64, is_far=is_far)
        pointer = _step(builder, pointer, element, literal(I64, steps))
        known = gcd(known, steps * unit)
    if (
        pointer.type in [*map(builder.pointer, (GENERIC, GLOBAL))]
        and not count
        and choices.chance(6)
    ):
        pointer = _through_integer(builder, pointer)
    align = gcd(known, choices.pick((layout.align(type), _ALIGNMENT, 4, 2, 1)))
    return Address(pointer, align, region.is_invariant)


def _through_integer(builder: Builder, pointer: Value) -> Value:
    assert isinstance(pointer.type, Pointer)
    type = Integer(pointer.type.bits)
    if builder.choices.chance(50):
        mask = literal(type, -builder.choices.pick((16, 32, 256)))
        return builder.emit(pointer.type, f"call {pointer.type} @llvm.ptrmask({pointer}, {mask})")
    number = builder.emit(type, f"ptrtoint {pointer} to {type}")
    number = builder.apply("add", number, literal(type, _ALIGNMENT))
    return builder.emit(pointer.type, f"inttoptr {number} to {pointer.type}")


def load(builder: Builder, type: Type, at: Address) -> Value:
    """What it promises lets a compiler widen it, or take another cache."""
    choices = builder.choices
    text = f"load {'volatile ' * choices.chance(6)}{type}, {at}"
    if at.is_invariant and isinstance(type, Integer) and type.bits >= 8 and choices.chance(25):
        low, high = palette.bounds(choices, type)
        text += f", !range !{{{type} {low}, {type} {high}}}"
    text += ", !invariant.load !{}" * (at.is_invariant and choices.chance(30))
    return builder.emit(type, text + _STREAMING * choices.chance(5))


def store(builder: Builder, value: Value, at: Address) -> None:
    manner, hint = "volatile " * builder.choices.chance(6), _STREAMING * builder.choices.chance(5)
    builder.lines.append(f"store {manner}{value}, {at}{hint}")


def _stored(builder: Builder, type: Leaf) -> Value:
    choices = builder.choices
    if choices.chance(20):
        return palette.constant(choices, type)
    return expression(builder, type, choices.chance(30))


@contextmanager
def _at_times_guarded(builder: Builder, results: list[Value]) -> Iterator[None]:
    """Passes that look at one block must find out about what was computed before it."""
    if not builder.choices.chance(30):
        yield
        return
    before, inside, after = builder.label, builder.fresh("then"), builder.fresh("join")
    builder.lines.append(f"br {leaf(builder, I1)}, label %{inside}, label %{after}")
    with builder.scope():
        builder.start(inside)
        yield
        builder.lines.append(f"br label %{after}")
    last = builder.label
    builder.start(after)
    results[:] = [
        builder.emit(x.type, f"phi {x.type} [ {x.text}, %{last} ], [ zeroinitializer, %{before} ]")
        for x in results
    ]


def neighbours(builder: Builder) -> str:
    """Accesses at one index and at constant distances from it, which may be merged."""
    choices, region = builder.choices, buffer(builder)
    type = number_type(choices, (I32, I32, I16, I8, I64, *palette.FLOATS[::3]), 15)
    size, own = builder.layout.size(type), choices.pick((I32, I8, I16, I64))
    index, how, has_far = builder.input(own), choices.below(3), choices.chance(35)
    has_far &= region.start.type != builder.pointer(SHARED) or own.bits <= 16
    adding = choices.pick(("add nsw", "add nuw", "add", "add nuw nsw", "or disjoint", "or", "xor"))
    if choices.chance(50):
        adding = ("add nsw", "add nsw", "add nuw")[how]
    if choices.chance(25) and not has_far:
        index = builder.apply(choices.pick(("shl", "mul")), index, literal(own, 4))
    indices = [index]
    adding = adding.replace(" disjoint", "") if has_far else adding
    for i in range(1, choices.pick((2, 2, 3, 4))):
        is_odd = has_far or choices.chance(20)
        distance = _distance(builder, size, own, is_far=has_far) if is_odd else i
        distance = distance if "nuw" not in adding and "or" not in adding else abs(distance)
        indices.append(builder.emit(own, f"{adding} {index}, {literal(own, distance).text}"))
    results: list[Value] = []
    with _at_times_guarded(builder, results):
        loads = choices.pick((100, 100, 0, 50)) if region.is_writable else 100
        for i, own_index in [*enumerate(indices)][:: choices.pick((1, 1, -1))]:
            pointer = _step(builder, region.start, type, _widened(builder, own_index, how))
            natural = builder.layout.align(type)
            align = natural * (1 if i else choices.pick((2, 4, 1)))
            at = Address(pointer, align, region.is_invariant)
            if choices.chance(loads):
                results.append(load(builder, type, at))
            else:
                store(builder, _stored(builder, type), at)
    return builder.finish(*results)


def _copy(builder: Builder, target: Region, source: Region, type: Leaf) -> None:
    choices = builder.choices
    room = min(x.size or 1024 for x in (target, source))
    size = min(room, choices.pick(_SIZES) if choices.chance(95) else 1030)
    way = choices.pick(("memcpy", "memmove", "memmove", "memset", "value", "value"))
    length = min(_MAX_ELEMENTS, max(1, size // builder.layout.size(type)))
    whole = Array(length, type) if way == "value" else Array(size, I8)
    to, origin = (address(builder, x, type if x.size is None else whole) for x in (target, source))
    if way == "value":
        store(builder, load(builder, whole, origin), to)
        return
    count = literal(choices.pick((I64, I32)), size)
    if choices.chance(35):
        count = builder.input(choices.pick((I64, I32, I16, I8)))
        count = builder.apply(
            "and", count, builder.number(count, 2 ** min(6, size.bit_length() - 1) - 1)
        )
    elif way == "memcpy" and choices.chance(15):
        way += ".inline"
    first, second = (f"{x.pointer.type} align {x.align} {x.pointer.text}" for x in (to, origin))
    second = str(_stored(builder, I8)) if way == "memset" else second
    builder.lines.append(f"call void @llvm.{way}({first}, {second}, {count}, i1 false)")


def _atomic(builder: Builder, region: Region) -> list[Value]:
    choices = builder.choices
    type = choices.pick(_ATOMIC)
    size = builder.layout.size(type)
    steps = choices.below(max(1, (region.size or 64) // size))
    pointer = _step(builder, region.start, type, literal(I64, steps))
    scope = choices.pick(builder.conventions.scopes)
    manner = f'{f"""syncscope("{scope}") """ * bool(scope)}{choices.pick(_ORDERINGS)}'
    way = choices.below(8)
    if way == 7:
        return [builder.emit(type, f"load atomic {type}, {pointer} monotonic, align {size}")]
    if way == 6:
        builder.lines.append(
            f"store atomic {_stored(builder, type)}, {pointer} monotonic, align {size}"
        )
        return []
    if way == 5 and isinstance(type, Integer):
        old = load(builder, type, Address(pointer, size))
        expected = builder.apply("select", leaf(builder, I1), old, _stored(builder, type))
        name = builder.fresh()
        exchange = f"cmpxchg {pointer}, {expected}, {_stored(builder, type)} {manner} monotonic"
        builder.lines.append(f"{name} = {exchange}")
        pair = f"{{ {type}, i1 }} {name}"
        return [builder.emit(x, f"extractvalue {pair}, {i}") for i, x in enumerate((type, I1))]
    is_new = builder.setting.llvm >= 21
    verbs = [*_ON_INTEGERS, *["usub_cond", "usub_sat"] * is_new]
    operand: Leaf = type
    if isinstance(type, Real):
        verbs = ["fadd", "fadd", "fsub", "fmax", "fmin", *["fmaximum", "fminimum"] * is_new]
        operand = Vector(2, type) if size == 2 and steps % 2 == 0 and choices.chance(40) else type
    text = f"atomicrmw {choices.pick(verbs)} {pointer}, {_stored(builder, operand)} {manner}"
    text += choices.pick(builder.conventions.atomic_hints)
    return [builder.emit(operand, text)][: choices.chance(70)]


def _masked(builder: Builder, region: Region, type: Vector) -> list[Value]:
    choices, flags = builder.choices, Vector(type.length, I1)
    pointer, align, _ = address(builder, region, type)
    mask = palette.constant(choices, flags) if choices.chance(40) else expression(builder, flags, 1)
    verbs = ("load", "store")
    if choices.chance(30) and not region.size:
        verbs, align = ("gather", "scatter"), gcd(align, builder.layout.size(type.element))
        indices = builder.input(Vector(type.length, choices.pick((I8, I16))))
        text = f"getelementptr {type.element}, {pointer}, {indices}"
        assert isinstance(pointer.type, Pointer)
        pointer = builder.emit(Vector(type.length, pointer.type), text)
    at = f"{pointer}, i32 {align}"
    if builder.setting.llvm >= 22:
        at = f"{pointer.type} align {align} {pointer.text}"
    if region.is_writable and choices.chance(50):
        builder.lines.append(
            f"call void @llvm.masked.{verbs[1]}({_stored(builder, type)}, {at}, {mask})"
        )
        return []
    call = f"call {type} @llvm.masked.{verbs[0]}({at}, {mask}, {_stored(builder, type)})"
    return [builder.emit(type, call)]


def statements(builder: Builder, regions: list[Region], usual: Leaf, ways: str) -> list[Value]:
    """`ways` has a letter for each kind of access, as often as it is likely."""
    choices, results = builder.choices, list[Value]()
    for _ in range(choices.between(1, 4)):
        region, way = choices.pick(regions), choices.pick(ways)
        type = number_type(choices) if choices.chance(30) else usual
        if isinstance(usual, Integer | Real) and usual.bits <= 64 and choices.chance(20):
            type = Vector(choices.pick((2, 4, 3)), usual)
        if builder.layout.size(type) > (region.size or 1024):
            type = I8
        if way == "m" and isinstance(type, Vector) and palette.is_ordinary(type.element):
            results += _masked(builder, region, type)
        elif way in "lm" or not region.is_writable:
            value = load(builder, type, address(builder, region, type))
            results.append(use(builder, value) if choices.chance(35) else value)
        elif way == "s":
            store(builder, _stored(builder, type), address(builder, region, type))
        elif way == "c":
            _copy(builder, region, choices.pick(regions), type)
        elif (region.size or 8) >= 8:
            results += _atomic(builder, region)
    return results


def on_buffers(ways: str) -> Callable[[Builder], str]:
    def recipe(builder: Builder) -> str:
        choices = builder.choices
        regions = [
            buffer(builder, may_be_constant=i > 0 or "l" in ways)
            for i in range(choices.between(1, 2))
        ]
        if regions[1:] and regions[0].start.type == regions[1].start.type and choices.chance(25):
            text = f"select {leaf(builder, I1)}, {regions[0].start}, {regions[1].start}"
            start = builder.emit(regions[0].start.type, text)
            regions.append(Region(start, None, all(x.is_writable for x in regions)))
        results: list[Value] = []
        with _at_times_guarded(builder, results):
            results += statements(builder, regions, number_type(choices), ways)
        return builder.finish(*results)

    return recipe


def on_own_memory(builder: Builder) -> str:
    """A compiler may split an alloca, or keep it in registers."""
    choices = builder.choices
    usual = number_type(choices, vectors=15)
    type: Type = Array(choices.pick((4, 2, 3, 8, 5, 16) if usual.bits <= 64 else (2, 3)), usual)
    if isinstance(usual, Integer | Real) and usual.bits <= 64 and choices.chance(20):
        type = Vector(choices.pick((4, 2, 3, 8)), usual)
    elif choices.chance(15):
        type = Array(2, Array(choices.pick((2, 3)), usual))
    regions = [_owned(builder, type)]
    if choices.chance(20):
        regions.append(_owned(builder, type) if choices.chance(50) else buffer(builder))
    results: list[Value] = []
    with _at_times_guarded(builder, results):
        results += statements(builder, regions, usual, "sssssllllcca")
    return builder.finish(*results, load(builder, usual, address(builder, regions[0], usual)))
