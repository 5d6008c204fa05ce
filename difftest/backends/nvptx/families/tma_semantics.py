"""Copies, reductions and prefetches of a box of a tensor."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.asynchronous_semantics import (
    OWN_CTA,
    TO_GLOBAL,
    TO_SHARED,
    completing,
    draw_signal,
    form,
    receives,
    skip_policy,
    take_mask,
)
from difftest.backends.nvptx.families.tma import (
    Mode,
    Reduction,
    TensorLoad,
    TensorOp,
    TensorReduce,
    TensorWrite,
)
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, uniform
from difftest.backends.nvptx.interpreter.threads import Inputs, Operands, per_thread, threads
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, spaces_of
from difftest.backends.nvptx.targets import PTX_VERSIONS, Arch, PtxTarget, Suffix
from difftest.backends.nvptx.tensors import copies
from difftest.backends.nvptx.tensors.box import Box, Request, locate
from difftest.backends.nvptx.tensors.choosing import choose_map
from difftest.backends.nvptx.tensors.drawing import chooser, draw_request
from difftest.backends.nvptx.tensors.map import is_wide
from difftest.backends.nvptx.tensors.viewing import view_box, view_map, view_tensor
from difftest.machine.errors import TrapError
from difftest.machine.memory import Memory
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import View
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes, Words
from difftest.numerics.noise import noise, numbers

_HOPPER = PtxTarget(Arch(90, Suffix.ARCH), PTX_VERSIONS[-1])


def _load(
    memory: Memory, request: Request, arch: Arch, dst: int, mbarrier: int, mask: int, times: int
) -> None:
    box = locate(memory, request, arch)
    if receives(mask):
        with completing(memory, mbarrier, times * copies.arriving_bytes(box)):
            copies.load(memory, box, dst)


def _write(
    memory: Memory, request: Request, arch: Arch, src: int, reduction: Reduction | None, times: int
) -> None:
    box = locate(memory, request, arch, is_store=True, reduction=reduction)
    with completing(memory, None):
        if reduction:
            copies.reduce(memory, box, src, reduction, times)
        else:
            copies.store(memory, box, src)


# The reference.


@computes
def _tensor_op(op: TensorOp) -> Semantics:
    return replace(
        per_thread(op, partial(_draw, op), partial(_perform, op), free=["policy"]),
        view_inputs=partial(_view_inputs, op),
        view_results=partial(_view_results, op),
    )


def _reduction(op: TensorOp) -> Reduction | None:
    return op.op if isinstance(op, TensorReduce) else None


def _draw(
    op: TensorOp, rng: np.random.Generator, machine: PtxMachine, special: bool
) -> dict[str, int | Words]:
    reduction = _reduction(op)
    map = choose_map(
        *(chooser(rng), op.dim, op.mode),
        is_store=op.is_store,
        reduction=reduction,
        for_hopper=not op.violations(_HOPPER),
        roomy=True,
    )

    def fill(size: int) -> Bytes:
        if not reduction:
            return noise(rng, size)
        type = copies.scalar_type(map)
        elements = numbers(rng, type, 8 * size // type.bits, special)
        return elements.astype(f"<u{type.bits // 8}").view(np.uint8)

    request = draw_request(
        *(rng, machine.memory, map, op.mode),
        override=op.override,
        is_store=op.is_store,
        overhangs=special,
        fill=fill,
    )
    size = copies.shared_bytes(locate(machine.memory, request, _HOPPER.arch, is_store=op.is_store))

    def buffer() -> int:
        # A line to spare before it changes the phase of the swizzle.
        spare = copies.LINE_BYTES * int(rng.integers(8))
        return machine.memory.allocate(Space.SHARED, fill(spare + size), copies.LINE_BYTES) + spare

    values: dict[str, int | Words] = {**_name(request)}
    if isinstance(op, TensorLoad):
        values |= {"dst": buffer(), **draw_signal(rng, machine.memory)}
    elif isinstance(op, TensorWrite):
        values["src"] = sources = uniform(buffer())
        if reduction:
            # An even number of the same XORs would cancel out.
            sources[-1] = buffer()
    return values


def _name(request: Request) -> Inputs:
    vectors = {
        "x": request.coordinates,
        "offset": request.offsets,
        "size": request.sizes,
        "stride": request.lower_strides,
    }
    return {
        "map": request.map,
        "address": request.address or 0,
        "upper": request.upper_strides,
        **{f"{name}{i}": x for name, vector in vectors.items() for i, x in enumerate(vector)},
    }


def _request(op: TensorOp, inputs: Inputs) -> Request:
    def vector(name: str) -> list[int]:
        return [inputs[f"{name}{i}"] for i in range(5) if f"{name}{i}" in inputs]

    return Request(
        map=inputs["map"],
        dim=op.dim,
        mode=op.mode,
        coordinates=vector("x"),
        offsets=vector("offset"),
        address=inputs.get("address"),
        sizes=vector("size"),
        lower_strides=vector("stride"),
        upper_strides=inputs.get("upper", 0),
    )


def _perform(op: TensorOp, inputs: Inputs, times: int, memory: Memory, arch: Arch) -> None:
    request = _request(op, inputs)
    if isinstance(op, TensorLoad):
        mask = inputs.get("mask", OWN_CTA)
        _load(memory, request, arch, inputs["dst"], inputs["mbar"], mask, times)
    elif isinstance(op, TensorWrite):
        _write(memory, request, arch, inputs["src"], _reduction(op), times)
    else:
        locate(memory, request, arch)


def _first_box(op: TensorOp, values: Values, machine: PtxMachine) -> Box:
    """That of lane 0."""
    request = _request(op, {name: int(lanes[0]) for name, lanes in values.items()})
    return locate(machine.memory, request, machine.hardware, is_store=op.is_store)


def _view_inputs(op: TensorOp, values: Values, machine: PtxMachine) -> Iterator[View]:
    box = _first_box(op, values, machine)
    yield view_map(box.map)
    if isinstance(op, TensorWrite):
        yield view_box(machine.memory, box, int(values["src"][0]), is_store=True)
    if not isinstance(op, TensorWrite) or _reduction(op):
        yield view_tensor(machine.memory, box)


def _view_results(op: TensorOp, values: Values, machine: PtxMachine) -> Iterator[View]:
    box = _first_box(op, values, machine)
    if isinstance(op, TensorLoad):
        yield view_box(machine.memory, box, int(values["dst"][0]), is_store=False)
    elif isinstance(op, TensorWrite):
        yield view_tensor(machine.memory, box)


# The interpreter.

_READ_MODES = {
    "tile": Mode.TILE,
    "tile::gather4": Mode.GATHER4,
    "im2col": Mode.IM2COL,
    "im2col::w": Mode.IM2COL_W,
    "im2col::w::128": Mode.IM2COL_W_128,
}
_WRITE_MODES = {
    "tile": Mode.TILE,
    "tile::scatter4": Mode.SCATTER4,
    "im2col_no_offs": Mode.IM2COL,
    "im2col_no_offs::w": Mode.IM2COL_W,
}
_BOX = ("[1-5]d", *_READ_MODES, *_WRITE_MODES, "override::global_(address|dim|dim_stride)")


def _take_box(statement: Statement, operands: Operands, modes: dict[str, Mode]) -> Request:
    modifiers = statement.modifiers
    dims = [int(m[0]) for m in modifiers if re.fullmatch(r"\dd", m)]
    named = [m for m in modifiers if m in _READ_MODES or m in _WRITE_MODES] or ["tile"]
    mode = modes.get(named[0])
    if len(dims) != 1 or len(named) != 1 or not mode or dims[0] not in mode.dims:
        raise TrapError(f"there is no {statement.mnemonic}")
    [dim], place = dims, operands.brackets()
    has_strides = "override::global_dim_stride" in modifiers
    request = Request(
        map=place.scalar(64),
        dim=dim,
        mode=mode,
        address=place.scalar(64) if "override::global_address" in modifiers else None,
        sizes=place.vector(dim, 16) if has_strides or "override::global_dim" in modifiers else (),
        lower_strides=place.vector(dim - 1, 32) if has_strides else (),
        upper_strides=place.scalar(16) if has_strides else 0,
        coordinates=place.vector(5 if mode.is_four_rows else dim, 32),
    )
    place.finish()
    return request


def _take_offsets(request: Request, operands: Operands) -> Request:
    if request.mode is not Mode.IM2COL and not is_wide(request.mode):
        return request
    count = 2 if is_wide(request.mode) else request.dim - 2
    return request._replace(offsets=operands.vector(count, 16))


@instruction("cp", form(r"async\.bulk\.tensor", *_BOX, *TO_SHARED, *TO_GLOBAL, "cta_group::[12]"))
def copy(warp: Warp, statement: Statement) -> None:
    if spaces_of(statement)[:1] == [Space.GLOBAL]:
        write(warp, statement)
        return
    for operands, times in threads(warp, statement):
        destination = operands.address()
        request = _take_box(statement, operands, _READ_MODES)
        mbarrier = operands.address()
        request = _take_offsets(request, operands)
        mask = take_mask(statement, operands)
        skip_policy(statement, operands)
        _load(warp.memory, request, warp.arch, destination, mbarrier, mask, times)


@instruction("cp", form(r"reduce\.async\.bulk\.tensor", *_BOX, *TO_GLOBAL, *Reduction))
def write(warp: Warp, statement: Statement) -> None:
    reduction = next((r for r in Reduction if r in statement.modifiers), None)
    if bool(reduction) != ("reduce" in statement.modifiers):
        raise TrapError(f"there is no {statement.mnemonic}")
    for operands, times in threads(warp, statement):
        request = _take_box(statement, operands, _WRITE_MODES)
        source = operands.address()
        skip_policy(statement, operands)
        _write(warp.memory, request, warp.arch, source, reduction, times)


@instruction("cp", form(r"async\.bulk\.prefetch\.tensor", *_BOX, "global"))
@instruction("applypriority", form(r"async\.bulk\.tensor", *_BOX, "global", "bulk_group"))
def touch(warp: Warp, statement: Statement) -> None:
    for operands, _ in threads(warp, statement):
        request = _take_offsets(_take_box(statement, operands, _READ_MODES), operands)
        skip_policy(statement, operands)
        locate(warp.memory, request, warp.arch)
