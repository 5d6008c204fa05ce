"""Programs that ask where a thread runs, or where a pointer points.

A compiler folds such a question from what it assumes: the range of an id, or a pointer's origin.
"""

from __future__ import annotations

from functools import reduce

from difftest.ir.types import I1, I32
from difftest.programs.builder import CONSTANT, GENERIC, GLOBAL, SHARED, Builder, Frame
from difftest.programs.expressions import leaf, use
from difftest.programs.intrinsics import around_intrinsic
from difftest.programs.palette import Value, literal
from difftest.programs.pointers import pointer

_LIMITS = (1, 8, 15, 32, 64, 1024, 2**16 - 1, 2**31 - 1)
"""Those of the warps, blocks, clusters and grids of GPUs."""


def _as_bits(builder: Builder, flags: list[Value]) -> Value:
    bits = (
        builder.emit(I32, f"select {flag}, i32 {1 << at}, i32 0") for at, flag in enumerate(flags)
    )
    return reduce(lambda a, b: builder.emit(I32, f"or {a}, {b.text}"), bits)


def on_ids(builder: Builder) -> str:
    """An id is compared with the limits, and with the last values below them."""
    choices, conventions = builder.choices, builder.conventions
    if not conventions.ids:
        return around_intrinsic(builder)
    limits = [*_LIMITS]
    if choices.chance(50):
        builder.frame = Frame.KERNEL
        sizes = [choices.pick((1, 2, 3, 8)) for _ in range(choices.between(1, 3))]
        sizes[choices.below(len(sizes))] = choices.pick((1, 5, 16))
        builder.attributes = choices.pick(conventions.launch_bounds).format(
            ",".join(map(str, sizes))
        )
        limits = [*sizes, reduce(int.__mul__, sizes), *limits[-4:]]
    id = builder.emit(I32, f"call i32 @{choices.pick(conventions.ids)}()")
    if choices.chance(25):
        return builder.finish(use(builder, use(builder, id)))
    bounds = dict.fromkeys(limit - step for limit in limits for step in (0, 1))
    flags = [builder.emit(I1, f"icmp ult {id}, {literal(I32, x).text}") for x in bounds]
    return builder.finish(_as_bits(builder, flags))


def on_spaces(builder: Builder) -> str:
    """A generic pointer, which may come from one of two spaces, is tested for each space."""
    choices, generic = builder.choices, builder.pointer(GENERIC)
    if not (tests := builder.conventions.space_tests):
        return around_intrinsic(builder)

    def source() -> Value:
        if choices.chance(20):
            local = builder.allocate(I32, 4)
            is_generic = local.type == generic
            return local if is_generic else builder.emit(generic, f"addrspacecast {local} to ptr")
        spaces = (GLOBAL,) if builder.frame is Frame.KERNEL else (SHARED, GLOBAL, CONSTANT)
        return pointer(builder, generic, builder.pointer(choices.pick(spaces)), choices.below(3))

    tested = source()
    if choices.chance(40):
        tested = builder.emit(generic, f"select {leaf(builder, I1)}, {tested}, {source()}")
    flags = [builder.emit(I1, f"call i1 @{name}({tested})") for name in tests]
    return builder.finish(_as_bits(builder, flags))
