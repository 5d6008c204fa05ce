"""Moving data into tensor memory, out of it and within it. PTX ISA, "Data Movement Shape".

The ISA has only figures for most of these layouts: see docs/nvptx.md.
"""

from functools import cache

import numpy as np

from difftest.backends.nvptx.families.tcgen05 import Copy, Multicast
from difftest.backends.nvptx.families.tcgen05_transfer import HALVES, Move, ReducingLoad, Transfer
from difftest.backends.nvptx.numerics.fragments import coordinates
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.backends.nvptx.tensor_cores import tensor_memory
from difftest.backends.nvptx.tensor_cores.arithmetic import ROW_BITS
from difftest.backends.nvptx.tensor_cores.descriptors import SharedMatrix, Tile
from difftest.backends.nvptx.tensor_cores.tensor_memory import (
    LANE,
    LANES,
    QUARTER,
    QUEUE,
    lanes_from,
)
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory
from difftest.numerics.layout import Fragment, Ints, Words, pack, unpack

ROW_WORDS = ROW_BITS // 32
_SIGN, _INFINITY, _NAN = 2**31, 0x7F80_0000, 2**31 - 1


def queue_of(opcode: str) -> str:
    """That of "ld" or of "st"."""
    return f"tcgen05.{opcode}"


def lanes_of(warp: int) -> range:
    """PTX ISA, "Access restrictions"."""
    first = QUARTER * warp % LANES
    return range(first, first + QUARTER)


@cache
def fragment(shape: str, count: int) -> Fragment:
    """The words that `count` registers hold. The halves of 16x32bx2 lie one below the other."""
    thread, register = np.indices((WARP_SIZE, count))
    if shape in ("32x32b", HALVES):
        return Fragment.of((thread, register), 32)
    if shape == "16x64b":
        return Fragment.of((thread // 4 + 8 * (thread % 2), 2 * register + thread // 2 % 2), 32)
    return Fragment.of(coordinates(16, 2 * count, run=2 if shape == "16x256b" else 1), 32)


def _is_packed(op: Transfer) -> bool:
    return isinstance(op, Move) and op.packed


def width(op: Transfer) -> int:
    """The columns that it takes of a lane, or of each half."""
    return fragment(op.shape, op.register_count).shape[1] << _is_packed(op)


def rows(op: Transfer, address: int) -> Ints:
    """Where each row of its fragment starts."""
    first = lanes_from(address, int(op.shape.partition("x")[0]))
    return first if op.split is None else np.concatenate([first, first + op.split])


def _reachable_rows(op: Transfer, address: int, warp: int) -> Ints:
    starts, own = rows(op, address), lanes_of(warp)
    for lane in (int(starts.min()) // LANE, int(starts.max()) // LANE):
        if lane not in own:
            raise UndefinedError(
                f"warp {warp} can reach lanes {own[0]} to {own[-1]} of tensor memory, not {lane}"
            )
    return starts


def load(op: Transfer, memory: Memory, warp: int, address: int) -> Words:
    """As [register, lane]."""
    with memory.sync.asynchronously(queue_of("ld")):
        words = tensor_memory.read(memory, _reachable_rows(op, address, warp), width(op))
    if _is_packed(op):
        words = pack(words, 16, 32).astype(np.int64)
    return fragment(op.shape, op.register_count).spread(words)


def store(op: Transfer, memory: Memory, warp: int, address: int, registers: Words) -> None:
    words = fragment(op.shape, op.register_count).collect(registers)
    if _is_packed(op):
        words = unpack(words, 32, 16)
    with memory.sync.asynchronously(queue_of("st")):
        tensor_memory.write(memory, _reachable_rows(op, address, warp), words)


def reduce(op: ReducingLoad, registers: Words) -> Words:
    """The least or the greatest of each lane's. As in `min` and `max`, -0 is less than +0."""
    words = registers.astype(np.int64) & (_SIGN - 1 if op.abs else -1)
    is_negative, is_float = (words >= _SIGN) & (op.type != "u32"), op.type == "f32"
    keys = np.where(is_negative, _SIGN - 1 - words if is_float else words - 2 * _SIGN, words)
    is_nan = is_float & (words % _SIGN > _INFINITY)
    keys = np.where(is_nan, 2 * _SIGN, keys if op.reduce == "min" else -keys)
    best = words[keys.argmin(axis=0), np.arange(WARP_SIZE)]
    return np.where(is_nan.any(0) if op.nan else is_nan.all(0), _NAN, best).astype(np.uint64)


def container_shift(tile: Tile) -> int:
    """If an element gets a byte of tensor memory, four bits lie in its middle, and six below."""
    return 2 if (tile.bits, tile.room) == (4, 8) else 0


def source_of(op: Copy) -> Tile:
    lanes, bits = map(int, op.shape.removesuffix("b").split("x"))
    return Tile(range(lanes), bits // 8, int(op.source[1]) if op.source else 8, room=8)


def copy(op: Copy, memory: Memory, address: int, descriptor: int) -> None:
    tensor_memory.require_group(memory, op.group)
    tile, lanes = source_of(op), np.arange(LANES)
    sources = lanes % len(tile.rows)
    if op.multicast is Multicast.NEIGHBOURS:
        sources = lanes // (2 * QUARTER) * QUARTER + lanes % QUARTER
    elif len(tile.rows) < QUARTER:  # One row for each warp, to follow a shift.
        sources = np.arange(len(tile.rows))
        lanes = QUARTER * sources
    with memory.sync.asynchronously(QUEUE, in_order=True):
        codes = SharedMatrix.of_tcgen05(descriptor).read(memory, tile)
        words = pack(codes << container_shift(tile), 8, 32).astype(np.int64)
        tensor_memory.write(memory, address + LANE * lanes, words[sources])


def shift(memory: Memory, group: int, address: int) -> None:
    """Each of one warp's rows but the last gets the 32 bytes of the row after it."""
    tensor_memory.require_group(memory, group)
    if address // LANE % QUARTER:
        raise UndefinedError(f"the lane of a shift must be a multiple of {QUARTER}")
    starts = lanes_from(address, QUARTER)
    with memory.sync.asynchronously(QUEUE, in_order=True):
        tensor_memory.write(memory, starts[:-1], tensor_memory.read(memory, starts[1:], ROW_WORDS))
