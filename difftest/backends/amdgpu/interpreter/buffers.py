"""Accesses to a buffer that go by a format, and scalar loads from one. `vmem.py` has the others."""

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.buffer_formats import FORMATS, KINDS, Format, Numbering
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.interpreter.handlers import number, word
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.interpreter.vmem import (
    SIZES,
    data_of,
    descriptor_in,
    element_of,
    in_buffer,
    receive,
)
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.machine.errors import UnsupportedError
from difftest.model.operands import Space


def _format(wave: Wave, statement: Statement) -> Format | None:
    """The one in the instruction, or else that of the descriptor."""
    numbering = Numbering.of(wave.target.isa)
    if statement.mnemonic.startswith("t"):
        named = {numbering.spelling(x, kind): x for x in FORMATS for kind in KINDS}
        return named.get(word(statement, "format") or "")
    numbers = descriptor_in(wave, wave.vector, statement.operands[-2]).formats()
    formats = {numbering.formats.get(x) for x in np.unique(numbers).tolist()}
    return formats.pop() if len(formats) == 1 else None


@step(
    r"t?buffer_(load|store)_(d16_(hi_)?format|format(_d16(_hi)?)?)_(x|xy|xyz|xyzw)", 4, is_rare=True
)
def _with_format(wave: Wave, statement: Statement) -> None:
    port, name, data = wave.vector, statement.mnemonic, term(statement.operands[0])
    if not port.count:
        return
    own, format = (
        Format(16 if "d16" in name else 32, len(name.split("_")[-1])),
        _format(wave, statement),
    )
    is_store = "store" in name
    if (
        not format
        or format.bits != own.bits
        or format.length < own.length
        or (is_store and format != own)
    ):
        raise UnsupportedError("the conversions of a buffer's format")
    addresses, rows, _ = in_buffer(wave, statement, 0, format.size)
    place, threads = (Space.GLOBAL, addresses[rows]), port.threads[rows]
    if own.size == 2:
        data = data._replace(half=data.half or int("_hi" in name))
    if is_store:
        wave.memory.store(*place, data_of(port, data)[rows, : own.size], align=1, threads=threads)
    else:
        loaded = np.zeros((port.count, own.size + -own.size % 4), np.uint8)
        loaded[rows, : own.size] = wave.memory.load(*place, own.size, align=1, threads=threads)
        receive(port, data, loaded.view("<u4"))


@step(rf"s_buffer_load_({'|'.join(SIZES)})", 3, is_rare=True)
def _load_scalar(wave: Wave, statement: Statement) -> None:
    """RDNA3, "Scalar Memory": each dword whose offset is out of range reads as zero."""
    port, (destination, descriptor, offset) = wave.scalar, statement.operands
    buffer, size = descriptor_in(wave, port, descriptor), SIZES[element_of(statement)]
    piece, data = min(size, 4), np.zeros((port.count, size), np.uint8)
    start = port.get(term(offset), INT) + number(statement, "offset")
    for first in range(0, size, piece):
        rows = start + first < buffer.records * np.maximum(buffer.stride, 1)
        addresses = (buffer.base + start + first)[rows] // piece * piece
        data[rows, first : first + piece] = wave.memory.load(
            Space.GLOBAL, addresses, piece, threads=port.threads[rows]
        )
    kind = "i" if element_of(statement).startswith("i") else "u"
    receive(port, term(destination), data.view(f"<{kind}{piece}"))
