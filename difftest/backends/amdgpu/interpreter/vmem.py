"""Loads and stores: of global memory, of buffers, of the LDS, and of the stack."""

import re
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import INT, LONG
from difftest.backends.amdgpu.interpreter.handlers import number
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.terms import FLAT_SCRATCH_BASE, M0, SWIZZLED, Term, term
from difftest.backends.amdgpu.interpreter.wave import Port, Wave
from difftest.backends.amdgpu.numerics.descriptors import Descriptor, Reach
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import Isa
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.machine.memory import generic
from difftest.model.operands import Space
from difftest.numerics.integers import signed, wrap
from difftest.numerics.layout import Bytes, Words

SIZES = {
    **dict.fromkeys(["byte", "ubyte", "sbyte", "b8", "u8", "i8"], 1),
    **dict.fromkeys(["short", "ushort", "sshort", "b16", "u16", "i16"], 2),
    **{name: 4 * n for n in (1, 2, 3, 4, 8, 16) for name in (f"dwordx{n}", f"b{32 * n}")},
    "dword": 4,
}
_ELEMENT = f"(d16_(hi_)?)?({'|'.join(SIZES)})(_d16(_hi)?)?"
_LOAD = re.compile(f"((global|flat|scratch|buffer|s)_load|ds_(read|load))_{_ELEMENT}")
_STORE = re.compile(f"((global|flat|scratch|buffer)_store|ds_(write|store))_{_ELEMENT}")
_PAIR = r"(2|_2addr)(st64|_stride64)?_b(32|64)"


class Place(NamedTuple):
    space: Space
    addresses: Words


def element_of(statement: Statement) -> str:
    return next(part for part in statement.mnemonic.split("_") if part in SIZES)


def locate(wave: Wave, statement: Statement, operands: tuple[str, ...], size: int) -> Place:
    """From all of its operands but the data."""
    segment, terms = statement.mnemonic.partition("_")[0], [*map(term, operands)]
    segment = "global" if segment == "cluster" else segment
    port = wave.scalar if segment == "s" else wave.vector
    offset = np.uint64(number(statement, "offset") % 2**64)
    if segment == "buffer":
        return Place(Space.LOCAL, _on_stack(wave, statement, *terms) + offset)
    parts = [port.get(x, LONG) for x in terms]
    if (
        segment in ("global", "flat")
        and len(terms[0].numbers) == 1
        and wave.target.isa is Isa.CDNA5
    ):
        parts[0] = signed(parts[0], 32).view(np.uint64)
    if "scale_offset" in statement.modifiers:
        parts[segment == "s"] = parts[segment == "s"] * np.uint64(size)
    total = sum(parts, offset)
    assert isinstance(total, np.ndarray)
    if segment == "s":  # The low bits of the address are ignored.
        return Place(Space.GLOBAL, total & np.uint64(-min(size, 4) % 2**64))
    if segment == "flat":  # Such an address of the stack has the lane among its upper bits.
        is_private = total >> np.uint64(58) == FLAT_SCRATCH_BASE >> 58
        return Place(Space.GENERIC, np.where(is_private, generic(Space.LOCAL, total), total))
    return Place(
        {"global": Space.GLOBAL, "scratch": Space.LOCAL, "ds": Space.SHARED}[segment], total
    )


def _on_stack(
    wave: Wave, statement: Statement, index: Term, descriptor: Term, pointer: Term
) -> Words:
    """The descriptor's base and the pointer count the bytes of all lanes."""
    port = wave.vector
    base = port.get(descriptor, LONG)
    start = wrap(base + port.get(pointer, INT), 32)
    if (start % wave.lanes).any():
        raise TrapError(f"{statement.mnemonic} reaches the stack of another lane")
    result: Words = port.get(index, INT) + start // wave.lanes
    return result


def is_bounded(wave: Wave, statement: Statement) -> bool:
    """Whether it goes through the descriptor of a buffer that is not the stack."""
    if not statement.mnemonic.startswith("buffer"):
        return False
    base = wave.vector.get(term(statement.operands[-2]), LONG)
    is_stack = (base >> np.uint64(32) & SWIZZLED).all() and wave.target.isa is not Isa.CDNA5
    return not is_stack or "idxen" in statement.modifiers


def descriptor_in(wave: Wave, port: Port, operand: str) -> Descriptor:
    words = [port.register(Bank.SCALAR, x) for x in term(operand).numbers]
    return Descriptor.of(wave.target.isa, np.stack(words))


def in_buffer(wave: Wave, statement: Statement, first: int, size: int) -> Reach:
    """Where the bytes of such an access lie that start at `first`."""
    port, (place, descriptor, base_offset) = wave.vector, statement.operands[-3:]
    given = [port.register(Bank.VECTOR, x) for x in term(place).numbers]
    index = given[0] if "idxen" in statement.modifiers else None
    offset = given[-1] if "offen" in statement.modifiers else np.zeros(port.count, np.uint64)
    offset = offset + (number(statement, "offset") + first)
    found = descriptor_in(wave, port, descriptor).reach(
        index, offset, port.get(term(base_offset), INT), size
    )
    if not found.is_linear.all():
        raise UnsupportedError("swizzled buffers other than the stack")
    return found


def _load_bounded(wave: Wave, statement: Statement, size: int) -> Bytes:
    data, piece = np.zeros((wave.vector.count, size), np.uint8), min(size, 4)
    for first in range(0, size, piece):
        addresses, rows, _ = in_buffer(wave, statement, first, piece)
        data[rows, first : first + piece] = wave.memory.load(
            Space.GLOBAL, addresses[rows], piece, align=1, threads=wave.vector.threads[rows]
        )
    return data


def _store_bounded(wave: Wave, statement: Statement, data: Bytes) -> None:
    for first in range(0, data.shape[1], 4):
        piece = data[:, first : first + 4]
        addresses, rows, _ = in_buffer(wave, statement, first, piece.shape[1])
        threads = wave.vector.threads[rows]
        wave.memory.store(Space.GLOBAL, addresses[rows], piece[rows], align=1, threads=threads)


def address_of(wave: Wave, statement: Statement) -> int | None:
    """What the first active lane loads from or stores to."""
    if _LOAD.fullmatch(statement.mnemonic):
        operands = statement.operands[1:]
    elif _STORE.fullmatch(statement.mnemonic):
        operands = _parts(statement)[1]
    else:
        return None
    space, addresses = locate(wave, statement, operands, SIZES[element_of(statement)])
    return next(
        iter((generic(space, addresses) if space is Space.LOCAL else addresses).tolist()), None
    )


def _parts(store: Statement) -> tuple[Term, tuple[str, ...]]:
    """Its data, and the other operands."""
    operands = list(store.operands)
    return term(operands.pop(0 if store.mnemonic.startswith("buffer") else 1)), tuple(operands)


def data_of(port: Port, source: Term) -> Bytes:
    """As [lane, byte]."""
    if source.bank not in (Bank.VECTOR, Bank.ACCUMULATOR):
        raise TrapError("the data of a store is not in VGPRs")
    words = [port.get(source._replace(numbers=(x,)), INT) for x in source.numbers]
    return np.stack(words, axis=1).astype("<u4").view(np.uint8)


def receive(port: Port, destination: Term, words: np.typing.NDArray[np.integer]) -> None:
    """From [lane, word]."""
    if words.shape[1] != len(destination.numbers):
        raise TrapError(f"{words.shape[1]} words go to {len(destination.numbers)} registers")
    for i, register in enumerate(destination.numbers):
        port.put(destination._replace(numbers=(register,)), wrap(words[:, i], 32))


def send_to_lds(wave: Wave, statement: Statement, data: Bytes) -> None:
    """CDNA4, "Memory Buffer Load to LDS": from M0 on, each lane has one word, or else four."""
    port, size = wave.vector, data.shape[1]
    start = port.register(Bank.SCALAR, M0) + number(statement, "offset") % 2**32
    places, words = start + port.lanes * (4 if size <= 4 else 16), ((0, 0), (0, -size % 4))
    wave.memory.store(Space.SHARED, places, np.pad(data, words), align=4, threads=port.threads)


@step(r"global_load_lds_(ubyte|ushort|dword(x[34])?)", 2, is_rare=True)
def _load_to_lds(wave: Wave, statement: Statement) -> None:
    size = SIZES[element_of(statement)]
    if is_bounded(wave, statement):
        data = _load_bounded(wave, statement, size)
    else:
        place = locate(wave, statement, statement.operands, size)
        data = wave.memory.load(*place, size, align=1, threads=wave.vector.threads)
    send_to_lds(wave, statement, data)


@step(r"((global|flat)_load_monitor|cluster_load)_b(32|64|128)", is_rare=True)
@step(_LOAD.pattern)
def _load(wave: Wave, statement: Statement) -> None:
    if "lds" in statement.modifiers:
        _load_to_lds(wave, statement)
        return
    element, destination = element_of(statement), term(statement.operands[0])
    port, size = wave.scalar if statement.mnemonic[:2] == "s_" else wave.vector, SIZES[element]
    if is_bounded(wave, statement):
        data = _load_bounded(wave, statement, size)
    else:
        place = locate(wave, statement, statement.operands[1:], size)
        data = wave.memory.load(*place, size, align=1, threads=port.threads)
    is_signed = size < 4 and re.fullmatch(r"sbyte|sshort|i\d+", element)
    if "_d16" in statement.mnemonic:
        destination = destination._replace(half=int("_hi" in statement.mnemonic))
    receive(port, destination, data.view(f"<{'i' if is_signed else 'u'}{min(size, 4)}"))


@step(_STORE.pattern)
def _store(wave: Wave, statement: Statement) -> None:
    port, size, (source, operands) = wave.vector, SIZES[element_of(statement)], _parts(statement)
    first = 2 if "_hi" in statement.mnemonic and not source.half else 0
    data = data_of(port, source)[:, first : first + size]
    if is_bounded(wave, statement):
        _store_bounded(wave, statement, data)
    else:
        place = locate(wave, statement, operands, size)
        wave.memory.store(*place, data, align=1, threads=port.threads)


def _pair(wave: Wave, statement: Statement, address: str) -> tuple[int, list[Words]]:
    """The size of each of two accesses to the LDS, and their addresses."""
    size, base = int(statement.mnemonic[-2:]) // 8, wave.vector.get(term(address), INT)
    stride = size * (64 if "64_b" in statement.mnemonic else 1)
    return size, [base + number(statement, f"offset{i}") * stride for i in range(2)]


@step(f"ds_(read|load){_PAIR}")
def _load_pair(wave: Wave, statement: Statement) -> None:
    port, (size, addresses) = wave.vector, _pair(wave, statement, statement.operands[1])
    halves = [
        wave.memory.load(Space.SHARED, x, size, align=1, threads=port.threads) for x in addresses
    ]
    receive(port, term(statement.operands[0]), np.hstack(halves).view("<u4"))


@step(f"ds_(write|store){_PAIR}")
def _store_pair(wave: Wave, statement: Statement) -> None:
    port, (_, addresses) = wave.vector, _pair(wave, statement, statement.operands[0])
    for address, source in zip(addresses, statement.operands[1:], strict=True):
        wave.memory.store(
            Space.SHARED, address, data_of(port, term(source)), align=1, threads=port.threads
        )


@step(r"buffer_(wbinvl1(_vol)?|wbl2|invl2|inv|gl[01]_inv)|global_(inv|wb|wbinv)")
def _control_caches(wave: Wave, statement: Statement) -> None:
    """One wave cannot tell what a cache holds."""
