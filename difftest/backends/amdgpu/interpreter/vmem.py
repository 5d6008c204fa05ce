"""Loads and stores: of global memory, and of the stack by each of the ways to it.

The neighbours of an atomic op matter only for their order. They read zeros and write nothing, and
no other access reaches the LDS.
"""

import re

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.ordered import NEIGHBOURHOOD
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.interpreter.handlers import number
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.terms import PRIVATE_BASE, term
from difftest.backends.amdgpu.interpreter.wave import Wave, joined
from difftest.machine.errors import TrapError
from difftest.numerics.layout import Words

_SIZES = {
    **dict.fromkeys(["byte", "ubyte", "sbyte", "b8", "u8", "i8"], 1),
    **dict.fromkeys(["short", "ushort", "sshort", "b16", "u16", "i16"], 2),
    **{name: 4 * n for n in range(1, 5) for name in (f"dwordx{n}", f"b{32 * n}")},
    "dword": 4,
}
_ACCESS = f"(global|flat|scratch|buffer)_{{}}_(d16_(hi_)?)?({'|'.join(_SIZES)})(_d16(_hi)?)?"
_LOAD, _STORE = (re.compile(_ACCESS.format(verb)) for verb in ("load", "store"))
_LDS = re.compile("ds_(?:(read|load)|write|store)_b64")


def _element(statement: Statement) -> str:
    return next(part for part in statement.mnemonic.split("_") if part in _SIZES)


def _addresses(wave: Wave, statement: Statement, operands: tuple[str, ...], size: int) -> Words:
    """Flat ones, from all of its operands but the data."""
    space = statement.mnemonic.partition("_")[0]
    if space == "buffer":
        # The descriptor is that of the stack, whose pointer counts the bytes of all lanes.
        index, _, pointer = (joined(wave.read(term(text), INT)) for text in operands)
        parts = [index, pointer // wave.lanes]
    else:
        parts = [joined(wave.read(term(text), INT)) for text in operands]
    if "scale_offset" in statement.modifiers:
        parts[0] = parts[0] * size
    total = sum(parts, np.uint64(number(statement, "offset") % 2**64))
    assert isinstance(total, np.ndarray)
    return total % 2**32 + PRIVATE_BASE if space in ("buffer", "scratch") else total


def address_of(wave: Wave, statement: Statement) -> int | None:
    """What the first active lane loads from or stores to."""
    if not wave.exec:
        return None
    if lds := _LDS.fullmatch(statement.mnemonic):
        addresses = _addresses(wave, statement, (statement.operands[bool(lds[1])],), 8)
    elif _LOAD.fullmatch(statement.mnemonic):
        addresses = _addresses(wave, statement, statement.operands[1:], _SIZES[_element(statement)])
    elif _STORE.fullmatch(statement.mnemonic):
        addresses = _addresses(wave, statement, _parts(statement)[1], _SIZES[_element(statement)])
    else:
        return None
    return int(addresses[wave.active][0])


def _parts(store: Statement) -> tuple[str, tuple[str, ...]]:
    """Its data, and the other operands."""
    operands = list(store.operands)
    return operands.pop(0 if store.mnemonic.startswith("buffer") else 1), tuple(operands)


def _is_neighbour(wave: Wave, addresses: Words) -> bool:
    return bool(wave.exec) and int(addresses[wave.active].max()) in NEIGHBOURHOOD


@step(_LDS.pattern)
def _access_lds(wave: Wave, statement: Statement) -> None:
    address = address_of(wave, statement)
    if address is not None and address not in NEIGHBOURHOOD:
        raise TrapError(f"{statement.mnemonic} reaches {address:#x}, which is not its own")
    if "read" in statement.mnemonic or "load" in statement.mnemonic:
        wave.write(term(statement.operands[0]), np.zeros((wave.lanes, 2), np.uint32))


@step(_LOAD.pattern)
def _load(wave: Wave, statement: Statement) -> None:
    element, destination = _element(statement), term(statement.operands[0])
    size = _SIZES[element]
    addresses = _addresses(wave, statement, statement.operands[1:], size)
    if _is_neighbour(wave, addresses):
        data = np.zeros((wave.lanes, size), np.uint8)
    else:
        data = wave.load(addresses, size)
    is_signed = size < 4 and re.fullmatch(r"sbyte|sshort|i\d+", element)
    value = data.view(f"<{'i' if is_signed else 'u'}{min(size, 4)}").astype(np.uint32)
    if "_d16" in statement.mnemonic:
        destination = destination._replace(half=int("_hi" in statement.mnemonic))
    wave.write(destination, value)


@step(_STORE.pattern)
def _store(wave: Wave, statement: Statement) -> None:
    size, (source, operands) = _SIZES[_element(statement)], _parts(statement)
    addresses = _addresses(wave, statement, operands, size)
    if _is_neighbour(wave, addresses):
        return
    data = np.ascontiguousarray(wave.read(term(source), INT)).view(np.uint8)
    first = 2 if "_hi" in statement.mnemonic else 0
    wave.store(addresses, data[:, first : first + size])


@step(r"buffer_(wbinvl1(_vol)?|wbl2|invl2|inv|gl[01]_inv)|global_(inv|wb|wbinv)")
def _control_caches(wave: Wave, statement: Statement) -> None:
    """One wave cannot tell what a cache holds."""
