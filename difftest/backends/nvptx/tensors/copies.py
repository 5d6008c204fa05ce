"""Moving a box between its tensor and shared memory."""

import numpy as np

from difftest.backends.nvptx.families.tma import Reduction
from difftest.backends.nvptx.tensors.box import Box
from difftest.backends.nvptx.tensors.map import (
    Atomicity,
    Elemtype,
    Fill,
    Interleave,
    Swizzle,
    TensorMap,
    size_of,
)
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes, Words, pack
from difftest.numerics.scalars import OPERATIONS, ScalarType

LINE_BYTES = 128
"""Swizzling permutes the bytes within a line, and a box starts on one."""
_WORD_BYTES = 4
"""Neither swizzling nor padding splits a word."""
_OOB_NAN = np.array([0x7FF7], "<u2").view(np.uint8)
"""Repeated, this is a NaN of every float type. The ISA does not give the bits."""


def swizzle(addresses: Words, mode: Swizzle, atomicity: Atomicity = Atomicity.B16) -> Words:
    """Where bytes go in shared memory. PTX ISA, "Swizzling Modes"."""
    if mode is Swizzle.NONE:
        return addresses
    line, atom = addresses // LINE_BYTES, size_of(atomicity)
    period = 2 if mode is Swizzle.B96 else size_of(mode) // atom
    flip = line % 2 * 8 if atomicity is Atomicity.B32_FLIPPED else 0
    return np.asarray(addresses ^ line % period * atom ^ flip, np.uint64)


def shared_bytes(box: Box) -> int:
    """The room that a box takes, in whole lines."""
    size = len(box.addresses) * _pitch(box)
    return size + -size % LINE_BYTES


def arriving_bytes(box: Box) -> int:
    """Those that a load tells its mbarrier of. Padding does not count."""
    return box.addresses.size * box.map.unit.global_bytes


def load(memory: Memory, box: Box, destination: int) -> None:
    size = box.map.unit.global_bytes
    data = np.zeros((*box.addresses.shape, size), np.uint8)
    if box.map.fill_mode is Fill.NAN:
        data[:] = np.resize(_OOB_NAN, size)
    data[box.is_inside] = memory.load(Space.GLOBAL, box.addresses[box.is_inside], size, align=1)
    memory.store(Space.SHARED, _words(box, destination, size), data.reshape(-1, _WORD_BYTES))


def store(memory: Memory, box: Box, source: int) -> None:
    memory.store(Space.GLOBAL, _targets(box), _gather(memory, box, source), align=1)


def reduce(memory: Memory, box: Box, source: int, reduction: Reduction, times: int = 1) -> None:
    type, targets = scalar_type(box.map), _targets(box)
    element = f"<u{type.bits // 8}"
    operand = _gather(memory, box, source).view(element).astype(np.uint64)
    with memory.sync.atomically():
        held = memory.load(Space.GLOBAL, targets, box.map.unit.global_bytes)
        total = held.view(element).astype(np.uint64)
        for _ in range(times):
            total, previous = OPERATIONS[reduction](type, total, operand) & type.mask, total
            if np.array_equal(total, previous):
                break
        memory.store(Space.GLOBAL, targets, total.astype(element).view(np.uint8))


def staged(memory: Memory, box: Box, start: int, *, is_store: bool) -> Bytes:
    """A box in shared memory as [row, column, byte], packed as in the tensor."""
    size = box.map.unit.global_bytes
    if is_store:
        data = _gather(memory, box._replace(is_inside=np.ones_like(box.is_inside)), start)
    else:
        data = memory.load(Space.SHARED, _words(box, start, size), _WORD_BYTES)
    return data.reshape(*box.addresses.shape, size)


def scalar_type(map: TensorMap) -> ScalarType:
    """The type that a reduction computes in."""
    name, _, ftz = map.elemtype.partition(".")
    return ScalarType.parse(name, flushes=bool(ftz))


def _targets(box: Box) -> Words:
    """A store leaves out what is beyond the tensor."""
    targets = box.addresses[box.is_inside]
    if not np.diff(np.sort(targets)).all():
        raise UndefinedError("a store reaches an element of the tensor twice")
    return targets


def _gather(memory: Memory, box: Box, source: int) -> Bytes:
    """The units that a store writes, as [unit, byte]."""
    size = box.map.unit.shared_bytes
    words = memory.load(Space.SHARED, _words(box, source, size), _WORD_BYTES)
    units = words.reshape(*box.addresses.shape, size)[box.is_inside]
    if box.map.elemtype is Elemtype.B6_PADDED and len(units):
        return pack(units.astype(np.int64) & 0x3F, 6, 8).astype(np.uint8)
    return units[:, : box.map.unit.global_bytes]


def _pitch(box: Box) -> int:
    """A swizzled row takes the swizzle's whole width, however short it is."""
    if box.map.interleave_layout is Interleave.NONE and box.map.swizzle_mode is not Swizzle.NONE:
        return size_of(box.map.swizzle_mode)
    columns: int = box.addresses.shape[1]
    return columns * box.map.unit.shared_bytes


def _words(box: Box, start: int, used: int) -> Words:
    """The address in shared memory of each word in the first `used` bytes of each unit."""
    if start % LINE_BYTES:
        raise UndefinedError(f"the box at {start:#x} in shared memory is misaligned")
    rows, columns = (np.arange(n, dtype=np.uint64)[:, None] for n in box.addresses.shape)
    row = (columns * box.map.unit.shared_bytes + np.arange(used, dtype=np.uint64)).ravel()
    plain = start + rows * _pitch(box) + row[::_WORD_BYTES]
    return swizzle(
        np.asarray(plain, np.uint64).ravel(), box.map.swizzle_mode, box.map.swizzle_atomicity
    )
