"""Generated programs that access a buffer through its descriptor, on both sides of its end."""

from collections.abc import Callable

from difftest.backends.amdgpu.buffer_formats import FORMATS, KINDS, Format, Numbering
from difftest.backends.amdgpu.families.buffer import Form
from difftest.backends.amdgpu.families.buffer_atomic import UPDATES
from difftest.backends.amdgpu.numerics.descriptors import RAW, fields_of, flags_for
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.ir.types import I8, I32, I64, Leaf, Vector
from difftest.programs import memory, palette
from difftest.programs.builder import GLOBAL, Builder, Frame
from difftest.programs.expressions import leaf, use
from difftest.programs.palette import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    I16,
    I128,
    Value,
    literal,
    number_type,
)

_DATA: tuple[Leaf, ...] = (
    *(I32, I32, I32, FLOAT, I8, I16, HALF, Vector(2, I16), Vector(4, HALF)),
    *(Vector(n, x) for n in (2, 3, 4) for x in (I32, FLOAT)),
)
_SCALAR: tuple[Leaf, ...] = (I32, FLOAT, *(Vector(n, I32) for n in (2, 3, 4, 8)))
_UPDATED: dict[str, Leaf] = {"i32": I32, "i64": I64, "f32": FLOAT, "f64": DOUBLE}
_UPDATED |= {"v2f16": Vector(2, HALF), "v2bf16": Vector(2, BFLOAT)}
_DISTANCES = (0, 0, 0, 4, 8, 16, 64, 4088, 4096, 4104, 2**16, 2**23 + 8)
"""Around the largest offsets that instructions hold."""
_WORD = Format(32, 1)


def _target(builder: Builder) -> GfxTarget:
    assert isinstance(builder.setting.target, GfxTarget)
    return builder.setting.target


def _small(builder: Builder, mask: int) -> Value:
    if builder.choices.chance(30):
        return literal(I32, builder.choices.below(mask + 1) & mask)
    return builder.emit(I32, f"and {leaf(builder, I32)}, {mask}")


def _descriptor(
    builder: Builder, space: int | None, stride: int, records: Value, flags: int
) -> Value:
    """As a pointer into an address space, or else as four words."""
    base = builder.parameter(builder.pointer(GLOBAL), "noalias align 32")
    if space:
        count = builder.convert(records, I64 if builder.setting.llvm >= 22 else I32)
        type, fields = builder.pointer(space), f"{base}, i16 {stride}, {count}, i32 {flags}"
        return builder.emit(type, f"call {type} @llvm.amdgcn.make.buffer.rsrc({fields})")
    _, at_stride, at_records, at_flags = (at for at, _ in fields_of(_target(builder).isa))
    address = builder.emit(I128, f"zext {builder.emit(I64, f'ptrtoint {base} to i64')} to i128")
    count = builder.emit(I128, f"shl {builder.emit(I128, f'zext {records} to i128')}, {at_records}")
    whole = builder.emit(I128, f"or {address}, {count.text}")
    whole = builder.emit(I128, f"or {whole}, {stride << at_stride | flags << at_flags}")
    return builder.bitcast(whole, Vector(4, I32))


def _side_by_side(
    builder: Builder, size: int, format: Format, access: Callable[[str, str], Value | None]
) -> str:
    """Up to three accesses, which can be merged. `access` gets the form and the address."""
    choices, isa = builder.choices, _target(builder).isa
    form, distance = choices.pick([*Form]), choices.pick(_DISTANCES)
    with builder.scope():  # The data must not depend on where the buffer lies.
        if is_raw := form.startswith("raw"):
            stride, selection = 0, RAW
            records = builder.emit(I32, f"add {_small(builder, 60)}, {distance}")
        else:
            stride, selection = choices.pick((8, 24, 64)), int(distance > 0 or choices.chance(50))
            records = _small(builder, 7)
            if isa is Isa.CDNA5:  # Its range is always in bytes.
                records = builder.emit(I32, f"add {_small(builder, 252)}, {distance}")
        space, flags = 8 if form.endswith("ptr") else None, flags_for(isa, format, selection)
        descriptor = _descriptor(builder, space, stride, records, flags)
        index = [] if is_raw else [_small(builder, 3)]
        start, base_offset = _small(builder, 24), _small(builder, choices.pick((0, 0, 8)))
    results, adding = [], choices.pick(("add", "add nuw"))
    for i in range(choices.between(1, 3)):
        offset = builder.emit(I32, f"{adding} {start}, {distance + i * size}")
        address = ", ".join(map(str, (descriptor, *index, offset, base_offset)))
        if value := access(f"llvm.amdgcn.{form}", address):
            results.append(use(builder, value) if choices.chance(40) else value)
    return builder.finish(*results)


def _data(builder: Builder, type: Leaf) -> Value:
    return (
        palette.constant(builder.choices, type)
        if builder.choices.chance(20)
        else builder.input(type)
    )


def _moved(builder: Builder, type: Leaf, callee: str, rest: str) -> Value | None:
    """A load or a store, as its callee says."""
    if "load" in callee:
        return builder.emit(type, f"call {type} @{callee}({rest}, i32 0)")
    builder.lines.append(f"call void @{callee}({_data(builder, type)}, {rest}, i32 0)")
    return None


def _plain(builder: Builder) -> str:
    choices = builder.choices
    type, stem = choices.pick(_DATA), choices.pick(("buffer.load", "buffer.store"))
    if "load" in stem and builder.setting.llvm >= 20 and type == I32 and choices.chance(40):
        stem = f"atomic.{stem}"
    return _side_by_side(
        builder,
        type.bits // 8,
        _WORD,
        lambda form, address: _moved(builder, type, f"{form}.{stem}", address),
    )


def _formatted(builder: Builder) -> str:
    choices, isa = builder.choices, _target(builder).isa
    if isa is Isa.CDNA5:
        return _plain(builder)
    format, verb, kind = (
        choices.pick(FORMATS[::-1]),
        choices.pick(("load", "store")),
        choices.pick(KINDS),
    )
    element = FLOAT if format.bits == 32 else HALF
    type = Vector(format.length, element) if format.length > 1 else element
    stem, number = f"buffer.{verb}.format", ""
    if choices.chance(50):
        stem, number = f"tbuffer.{verb}", f", i32 {Numbering.of(isa).number(format, kind)}"
    return _side_by_side(
        builder,
        format.size,
        format,
        lambda form, address: _moved(builder, type, f"{form}.{stem}", address + number),
    )


def _atomics(builder: Builder) -> str:
    choices, target = builder.choices, _target(builder)
    ways = [
        (name, type)
        for name, update in UPDATES.items()
        for type, where in update.where.items()
        if target in where
        and update.since <= builder.setting.llvm
        and (name, target.isa) != ("fadd", Isa.CDNA1)
    ]
    _, own = choices.pick(ways)
    type = _UPDATED[own]

    def access(form: str, address: str) -> Value | None:
        name = choices.pick([name for name, other in ways if other == own])
        data = [_data(builder, type), *([leaf(builder, type)] if name == "cmpswap" else [])]
        callee, passed = f"{form}.buffer.atomic.{name}", ", ".join(map(str, data))
        value = builder.emit(type, f"call {type} @{callee}({passed}, {address}, i32 0)")
        return value if choices.chance(70) else None

    return _side_by_side(builder, type.bits // 8, _WORD, access)


def _scalar(builder: Builder) -> str:
    """All of these loads are in range."""
    choices, isa = builder.choices, _target(builder).isa
    builder.frame = Frame.UNIFORM
    type = choices.pick(_SCALAR)
    with builder.scope():
        descriptor = _descriptor(builder, None, 0, literal(I32, 2**24), flags_for(isa, _WORD, RAW))
        builder.frame = choices.pick((Frame.UNIFORM, Frame.MIXED))
        start, distance = _small(builder, 60), choices.pick((*_DISTANCES, 2**20 - 4, 2**20))
    results = []
    for i in range(choices.between(1, 3)):
        offset = builder.emit(
            I32, f"{choices.pick(('add', 'add nuw'))} {start}, {distance + i * type.bits // 8}"
        )
        value = builder.emit(
            type, f"call {type} @llvm.amdgcn.s.buffer.load({descriptor}, {offset}, i32 0)"
        )
        results.append(use(builder, value) if choices.chance(40) else value)
    return builder.finish(*results)


def _through_fat_pointer(builder: Builder) -> str:
    """Ordinary accesses, which a pass rewrites into those of buffers."""
    choices, flags = builder.choices, flags_for(_target(builder).isa, _WORD, RAW)
    if builder.frame is Frame.KERNEL:
        builder.frame = Frame.FUNCTION
    size, fat = choices.pick((64, 256, 8192)), builder.pointer(7)
    with builder.scope():
        records = literal(I32, choices.pick((size, size, size + 64, size * 3 // 4)))
        if choices.chance(20):
            start = builder.parameter(fat, "noalias")
        elif builder.setting.llvm >= 21 and choices.chance(50):
            start = _descriptor(builder, fat.space, 0, records, flags)
        else:
            start = builder.emit(
                fat, f"addrspacecast {_descriptor(builder, 8, 0, records, flags)} to {fat}"
            )
    regions = [memory.Region(start, size)] * 3 + [memory.buffer(builder)] * choices.chance(30)
    return builder.finish(*memory.statements(builder, regions, number_type(choices), "llllssssaac"))


def on_buffer(builder: Builder) -> str:
    recipes = (_plain, _plain, _atomics, _atomics, _formatted, _scalar, *[_through_fat_pointer] * 4)
    return builder.choices.pick(recipes)(builder)
