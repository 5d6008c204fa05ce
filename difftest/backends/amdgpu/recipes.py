"""Generated programs that access a buffer through its descriptor, on both sides of its end."""

from difftest.backends.amdgpu.buffers import ATOMICS, FORMS
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.ir.types import I8, I32, I64, Leaf, Vector
from difftest.programs import palette
from difftest.programs.builder import GLOBAL, Builder
from difftest.programs.expressions import leaf, use
from difftest.programs.palette import FLOAT, HALF, I16, Value, literal

_DATA: tuple[Leaf, ...] = (
    *(I32, I32, I32, FLOAT, I8, I16, HALF, Vector(2, I16), Vector(4, HALF)),
    *(Vector(n, x) for n in (2, 3, 4) for x in (I32, FLOAT)),
)
_FORMAT = 0x00027FAC
"""The last word of a descriptor: each channel in its place, and a format that is valid."""
_DISTANCES = (0, 0, 0, 4, 8, 16, 64, 4088, 4096, 4104, 2**16, 2**23 + 8)
"""Around the largest offsets that instructions hold."""


def _small(builder: Builder, mask: int) -> Value:
    if builder.choices.chance(30):
        return literal(I32, builder.choices.below(mask + 1) & mask)
    return builder.emit(I32, f"and {leaf(builder, I32)}, {mask}")


def _descriptor(builder: Builder, form: str, distance: int, isa: Isa) -> Value:
    choices, is_raw = builder.choices, ".raw" in form
    base = builder.parameter(builder.pointer(GLOBAL), "noalias align 16")
    stride = 0 if is_raw else choices.pick((8, 24, 64))
    records = builder.emit(I32, f"add {_small(builder, 60 if is_raw else 7)}, {distance * is_raw}")
    selection = (3 if is_raw else int(distance > 0 or choices.chance(50))) * isa.startswith("RDNA")
    flags = literal(I32, _FORMAT | selection << 28)
    if form.endswith(".ptr"):
        count = builder.convert(records, I64 if builder.setting.llvm >= 22 else I32)
        type, fields = builder.pointer(8), f"{base}, i16 {stride}, {count}, {flags}"
        return builder.emit(type, f"call {type} @llvm.amdgcn.make.buffer.rsrc({fields})")
    address = builder.emit(I64, f"ptrtoint {base} to i64")
    halves = builder.bitcast(builder.emit(I64, f"or {address}, {stride << 48}"), Vector(2, I32))
    rest = builder.emit(halves.type, f"insertelement <2 x i32> <i32 0, {flags}>, {records}, i32 0")
    order = "<4 x i32> <i32 0, i32 1, i32 2, i32 3>"
    return builder.emit(Vector(4, I32), f"shufflevector {halves}, {rest}, {order}")


def on_buffer(builder: Builder) -> str | None:
    """Up to three accesses lie side by side, so that they can be merged."""
    choices, target = builder.choices, builder.setting.target
    assert isinstance(target, GfxTarget)
    if target.isa is Isa.CDNA5:
        return None
    form, distance = choices.pick(FORMS), choices.pick(_DISTANCES)
    with builder.scope():  # The data must not depend on where the buffer lies.
        descriptor = _descriptor(builder, form, distance, target.isa)
        index = [_small(builder, 3)] * (".struct" in form)
        start, base_offset = _small(builder, 24), _small(builder, choices.pick((0, 0, 8)))
    verb, results = choices.pick(("load", "store", "atomic", "atomic")), []
    type = choices.pick((I32, I32, I64) if verb == "atomic" else _DATA)
    for i in range(choices.between(1, 3)):
        offset = builder.emit(I32, f"add {start}, {distance + i * type.bits // 8}")
        address = ", ".join(map(str, (descriptor, *index, offset, base_offset, literal(I32, 0))))
        data = palette.constant(choices, type) if choices.chance(20) else builder.input(type)
        if verb == "store":
            builder.lines.append(f"call void @{form}.buffer.store({data}, {address})")
            continue
        if verb == "load":
            is_atomic = builder.setting.llvm >= 20 and type == I32 and choices.chance(40)
            callee = f"{'atomic.' * is_atomic}buffer.load("
        else:
            name = choices.pick([*ATOMICS, "cmpswap"])
            callee = f"buffer.atomic.{name}({data}, " + f"{leaf(builder, type)}, " * ("cmp" in name)
        value = builder.emit(type, f"call {type} @{form}.{callee}{address})")
        if verb == "load" or choices.chance(70):
            results.append(use(builder, value) if choices.chance(40) else value)
    return builder.finish(*results)
