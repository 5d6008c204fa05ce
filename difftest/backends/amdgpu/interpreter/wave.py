"""The state of some waves that run the same code: their registers, masks and modes.

Scalar instructions work on the waves that are `running`, and vector ones on their active lanes. A
register holds noise until it is written.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from difftest.backends.amdgpu.counters import Queue
from difftest.backends.amdgpu.families.memory_model import GENERATIONS, Scope
from difftest.backends.amdgpu.interpreter.terms import EXEC, Term, expand
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.errors import TrapError
from difftest.machine.launch import Launch
from difftest.model.operands import Scalar
from difftest.numerics.integers import Flags, ones
from difftest.numerics.layout import Dwords, Ints, Words
from difftest.numerics.noise import register_noise

SCC, MODE, IB_STS2 = 253, 254, 255
"""They are kept among the SGPRs."""
DEFAULT_MODE = 0x3F0
"""Round to nearest, keep denormals, clamp a NaN to zero, and quiet NaNs as IEEE 754 says."""
FP16_OVFL = 23
"""With this bit of MODE, a conversion to a float of eight bits saturates."""
LOW_HALF = np.uint32(0xFFFF)

_WORD = np.uint64(ones(32))
_Rows = slice | Ints
_ALL = slice(None)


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


class Port:
    """The registers as an instruction sees them: with a value for each of some waves or lanes."""

    def __init__(self, wave: Wave, waves: _Rows, rows: _Rows | None, count: int) -> None:
        self._wave, self.count = wave, count
        self.waves = waves
        """The wave of each."""
        self.rows = rows
        """For lanes, their places among those of all waves."""

    def register(self, bank: Bank, number: int) -> Words:
        if bank is Bank.SCALAR:
            return self._wave.register(bank, number)[self.waves]
        if self.rows is None:
            raise TrapError(f"a scalar instruction reads {bank}{number}")
        return self._wave.register(bank, number)[self.rows]

    def set_register(self, bank: Bank, number: int, value: Words) -> None:
        if (bank is Bank.SCALAR) != (self.rows is None):
            raise TrapError(f"an instruction of the other ALU writes {bank}{number}")
        self._wave.set_register(bank, number, value, self.waves if self.rows is None else self.rows)

    def get(self, source: Term, type: Scalar) -> Words:
        """Up to 64 bits, without modifiers."""
        if source.bank is None:
            return np.full(self.count, expand(source, type), np.uint64)
        value = self.register(source.bank, source.numbers[0])
        if type.bits > 32 and len(source.numbers) > 1:
            result: Words = value | self.register(source.bank, source.numbers[1]) << np.uint64(32)
            return result
        return value >> np.uint64(16) if source.half else value

    def put(self, destination: Term, value: Words) -> None:
        if (bank := destination.bank) is None:
            return
        if destination.half is not None:
            shift, old = (
                np.uint64(16 * destination.half),
                self.register(bank, destination.numbers[0]),
            )
            value = old & ~(np.uint64(LOW_HALF) << shift) | (value & LOW_HALF) << shift
        for i, number in enumerate(destination.numbers):
            self.set_register(bank, number, (value >> np.uint64(32 * i) if i else value) & _WORD)

    @cached_property
    def places(self) -> Ints:
        """`rows`, spelled out."""
        return self._wave.numbers[self.rows]

    @cached_property
    def lanes(self) -> Words:
        """The number of each lane in its wave."""
        return (self.places % self._wave.lanes).astype(np.uint64)

    @cached_property
    def threads(self) -> Ints:
        """Lanes that hold no thread get further numbers, and so stacks of their own."""
        shape, lanes = self._wave.launch.shape, self.lanes.view(np.int64)
        if self.rows is None:
            return np.arange(shape.blocks)[self.waves] * shape.lanes
        own = self.places // self._wave.lanes * shape.lanes + lanes
        return np.where(lanes < shape.lanes, own, shape.threads + self.places)


class Wave:
    def __init__(self, target: GfxTarget, launch: Launch) -> None:
        self.target, self.launch, self.memory = target, launch, launch.memory
        self.lanes, self.count = target.wave, launch.shape.blocks
        self.numbers = np.arange(self.count * self.lanes)
        self.whole = ones(self.lanes)
        self.registers: dict[tuple[Bank, int], Words] = {}
        """Those that have been used. No array is changed in place."""
        self.indexed: frozenset[str] = frozenset()
        """The operands to which M0 is added: DST, SRC0 and so on."""
        self.remark = ""
        """What the code has done that may explain a wrong value. It ends each complaint."""
        self.queues: set[Queue] = set()
        """In a launch, those that its instructions have joined."""
        self.shares_cache = not GENERATIONS[target.isa].row(Scope.WORKGROUP).waits_for_memory
        """Whether one cache keeps the global accesses of its work-group in order."""
        self._vector: Port | None = None
        self.running = np.ones(self.count, bool)
        self.exec = np.full(self.count, self.whole, np.uint64)
        self.set_special(MODE, np.full(self.count, DEFAULT_MODE, np.uint64))

    @property
    def running(self) -> Flags:
        return self._running

    @running.setter
    def running(self, waves: Flags) -> None:
        rows = np.flatnonzero(waves)
        self._running, self._vector = waves, None
        self.scalar = Port(self, _ALL if len(rows) == self.count else rows, None, len(rows))

    def by_value(self, values: Words) -> Iterator[int]:
        """Run those waves at a time that agree on a scalar."""
        running = self.running
        for value in np.unique(values).tolist():
            waves = running.copy()
            waves[running] = values == value
            self.running = waves
            yield value
        self.running = running

    @property
    def vector(self) -> Port:
        if self._vector is None:
            self._vector = self.port(np.flatnonzero(self.active))
        return self._vector

    @contextmanager
    def only(self, lanes: Flags) -> Iterator[None]:
        """Vector instructions work on these lanes, whatever EXEC holds."""
        self._vector = self.port(np.flatnonzero(lanes))
        yield
        self._vector = None

    def port(self, rows: Ints) -> Port:
        is_all = len(rows) == len(self.numbers)
        return Port(self, rows // self.lanes, _ALL if is_all else rows, len(rows))

    def noise(self, bank: Bank, number: int) -> Words:
        count = self.count if bank is Bank.SCALAR else len(self.numbers)
        return register_noise(ord(bank) << 16 | number, count) >> np.uint64(32)

    def register(self, bank: Bank, number: int) -> Words:
        if (value := self.registers.get((bank, number))) is None:
            value = self.registers[bank, number] = self.noise(bank, number)
        return value

    def set_register(self, bank: Bank, number: int, value: Words, rows: _Rows) -> None:
        if rows is not _ALL:
            value, part = self.register(bank, number).copy(), value
            value[rows] = part
        self.registers[bank, number] = value
        if bank is Bank.SCALAR and number in (EXEC, EXEC + 1):
            self._vector = None

    def special(self, number: int) -> Words:
        return self.scalar.register(Bank.SCALAR, number)

    def set_special(self, number: int, value: Words | Flags) -> None:
        self.scalar.set_register(Bank.SCALAR, number, value.astype(np.uint64))

    def mask(self, number: int) -> Words:
        """A bit for each lane, from that SGPR on."""
        low = self.special(number)
        return low if self.lanes == 32 else low | self.special(number + 1) << np.uint64(32)

    @property
    def exec(self) -> Words:
        return self.mask(EXEC)

    @exec.setter
    def exec(self, masks: Words) -> None:
        self.scalar.put(Term(Bank.SCALAR, (EXEC, EXEC + 1)[: self.lanes // 32]), masks)

    @property
    def active(self) -> Flags:
        """For the lanes of all waves."""
        masks = np.zeros(self.count, f"<u{self.lanes // 8}")
        masks[self.scalar.waves] = self.exec
        return np.unpackbits(masks.view(np.uint8), bitorder="little").view(np.bool)

    def flags(self, source: Term) -> Flags:
        """The bit of a mask that each active lane has."""
        port = self.vector
        masks = port.get(source, _MASK)
        flags: Flags = masks >> port.lanes & np.uint64(1) != 0
        return flags

    def mask_of(self, flags: Flags) -> Words:
        """For each running wave, from a flag for each active lane."""
        bits = np.zeros(len(self.numbers), bool)
        bits[self.vector.rows] = flags
        masks = np.packbits(bits, bitorder="little").view(f"<u{self.lanes // 8}")
        return masks[self.scalar.waves].astype(np.uint64)

    def read(self, source: Term, type: Scalar) -> Dwords:
        """All the named registers, in all lanes, with modifiers applied as to `type`."""
        count = len(self.numbers)
        if (bank := source.bank) is None:
            value = spread(expand(source, type), words_in(type), count)
        else:
            words = np.stack([self.register(bank, x) for x in source.numbers], axis=1)
            value = np.repeat(words.astype(np.uint32), count // len(words), axis=0)
        if source.half is not None:
            value = value >> np.uint32(16 * source.half) & LOW_HALF
        if source.is_absolute or source.is_negated:
            size = type.float_bits or min(type.bits, 64)
            sign = spread(signs(size, type.bits), value.shape[1], count)
            value = value & ~sign if source.is_absolute else value
            value = value ^ sign if source.is_negated else value
        return value

    def write(self, destination: Term, value: Dwords) -> None:
        """From a value for all lanes, to the active ones. SGPRs take the first lane's."""
        is_scalar = destination.bank is Bank.SCALAR
        if not is_scalar and destination.bank and value.shape[1] != len(destination.numbers):
            raise TrapError(f"{value.shape[1]} words go to {len(destination.numbers)} registers")
        port = self.scalar if is_scalar else self.vector
        words = (value[:: self.lanes][port.waves] if is_scalar else value[port.rows]).astype(
            np.uint64
        )
        for i, number in enumerate(destination.numbers):
            word = words[:, i] if i < words.shape[1] else words[:, 0] * 0
            port.put(destination._replace(numbers=(number,)), word)


_MASK = Scalar(64, "i64", "i64")
