"""The state of one wave: its registers and its memory."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from difftest.backends.amdgpu.interpreter.terms import EXEC, PRIVATE_BASE, Term, expand
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.errors import TrapError
from difftest.model.operands import Scalar
from difftest.numerics.layout import Bytes, Dwords, Words

Flags = NDArray[np.bool]
IO_BASE = 0x7E00_FFFF_F000
"""The lanes' frames lie on both sides of a multiple of 4 GiB, so that a lost carry shows."""
STACK_BYTES = 8192
LOW_HALF = np.uint32(0xFFFF)

_REGISTERS = 256


def words_in(type: Scalar) -> int:
    return -(-type.bits // 32)


def spread(bits: int, words: int, lanes: int) -> Dwords:
    """The same value in every lane."""
    row = np.frombuffer((bits % (1 << 32 * words)).to_bytes(4 * words, "little"), "<u4")
    return np.broadcast_to(row, (lanes, words))


def signs(size: int, bits: int) -> int:
    """The sign bits of the floats of `size` bits that fill a value."""
    return sum(1 << at - 1 for at in range(size, bits + 1, size))


def narrowed(value: Dwords, type: Scalar) -> Dwords:
    """Only an operand's first register is encoded, so the text may name more than are read."""
    words = words_in(type)
    return value[:, :words] & spread((1 << type.bits) - 1, words, len(value))


def joined(value: Dwords) -> Words:
    """One or two words as a number in each lane."""
    low = value[:, 0].astype(np.uint64)
    return low | value[:, 1].astype(np.uint64) << np.uint64(32) if value.shape[1] > 1 else low


def parted(value: Words, words: int) -> Dwords:
    return np.ascontiguousarray(value, "<u8").view("<u4").reshape(-1, 2)[:, :words]


def mask_of(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


@cache
def _noise(lanes: int) -> Dwords:
    return np.random.default_rng(0).integers(2**32, size=(lanes, STACK_BYTES // 4), dtype=np.uint32)


class Wave:
    """Whatever has not been written holds noise."""

    def __init__(self, target: GfxTarget, frames: Bytes) -> None:
        """`frames` is the global memory, as [lane, byte]. It is changed in place."""
        self.target = target
        self.lanes = target.wave
        self.frames = frames
        self.stack: Bytes = _noise(self.lanes).copy().view(np.uint8)
        banks = np.split(_noise(self.lanes)[:, -3 * _REGISTERS :].copy(), 3, axis=1)
        self._vectors = {Bank.VECTOR: banks[0], Bank.ACCUMULATOR: banks[1]}
        self._scalars: list[int] = banks[2][0].tolist()
        self.scc = False
        self.whole = (1 << self.lanes) - 1
        self.exec = self.whole
        self.remark = ""
        """What the code has done that may explain a wrong value. It ends each complaint."""

    @property
    def exec(self) -> int:
        return (self._scalars[EXEC] | self._scalars[EXEC + 1] << 32) & self.whole

    @exec.setter
    def exec(self, mask: int) -> None:
        self._scalars[EXEC : EXEC + 2] = mask & 0xFFFF_FFFF, mask >> 32

    @property
    def active(self) -> Flags:
        return self.flags(self.exec)

    def flags(self, mask: int) -> Flags:
        bytes = np.frombuffer((mask & self.whole).to_bytes(8, "little"), np.uint8)
        return np.unpackbits(bytes, bitorder="little")[: self.lanes].view(np.bool)

    def scalar(self, source: Term, type: Scalar) -> int:
        """SGPRs or a constant, as one number."""
        if source.bank is None:
            return expand(source.constant, type)
        return sum(self._scalars[number] << 32 * i for i, number in enumerate(source.numbers))

    def set_scalar(self, destination: Term, value: int) -> None:
        for i, number in enumerate(destination.numbers):
            self._scalars[number] = value >> 32 * i & 0xFFFF_FFFF

    def read(self, source: Term, type: Scalar) -> Dwords:
        """All of the registers that are named, with the modifiers applied as to `type`."""
        if source.bank in self._vectors:
            value = self._vectors[source.bank].take(source.numbers, axis=1)
        else:
            words = len(source.numbers) or words_in(type)
            value = spread(self.scalar(source, type), words, self.lanes)
        if source.half is not None:
            value = value >> np.uint32(16 * source.half) & LOW_HALF
        if source.is_absolute or source.is_negated:
            size = type.float_bits or min(type.bits, 64)
            sign = spread(signs(size, type.bits), value.shape[1], self.lanes)
            value = value & ~sign if source.is_absolute else value
            value = value ^ sign if source.is_negated else value
        return value

    def write(self, destination: Term, value: Dwords, lanes: Flags | None = None) -> None:
        """In the active lanes, unless others are given. SGPRs take the first lane's."""
        if destination.bank not in self._vectors:
            self.set_scalar(destination, int.from_bytes(value[0].tobytes(), "little"))
            return
        if value.shape[1] != len(destination.numbers):
            raise TrapError(f"{value.shape[1]} words go to {len(destination.numbers)} registers")
        first, last = destination.numbers[0], destination.numbers[-1]
        registers = self._vectors[destination.bank][:, first : last + 1]
        if destination.half is not None:
            shift = np.uint32(16 * destination.half)
            value = registers & ~(LOW_HALF << shift) | (value & LOW_HALF) << shift
        where = self.active if lanes is None else lanes
        np.copyto(registers, value, casting="unsafe", where=where[:, None])

    def load(self, addresses: Words, size: int) -> Bytes:
        """As [lane, byte], from flat addresses."""
        data = np.zeros((self.lanes, size), np.uint8)
        memory, places = self._locate(addresses, size)
        data[self.active] = memory[places]
        return data

    def store(self, addresses: Words, data: Bytes) -> None:
        memory, places = self._locate(addresses, data.shape[1])
        memory[places] = data[self.active]

    def _locate(self, addresses: Words, size: int) -> tuple[Bytes, NDArray[np.int64]]:
        """Each lane may reach its own frame, and its own stack."""
        lanes = np.flatnonzero(self.active)
        wanted = addresses[lanes].astype(np.int64)
        if (wanted >= PRIVATE_BASE).all():
            memory, offsets = self.stack, wanted & 0xFFFF_FFFF
        else:
            memory, offsets = self.frames, wanted - IO_BASE - lanes * self.frames.shape[1]
        for lane in lanes[(offsets < 0) | (offsets + size > memory.shape[1])]:
            raise TrapError(f"lane {lane} reaches {addresses[lane]:#x}, which is not its own")
        return memory.reshape(-1), (lanes * memory.shape[1] + offsets)[:, None] + np.arange(size)
