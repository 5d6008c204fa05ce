"""The operands of AMDGCN instructions: registers, constants, and the modifiers around them."""

import re
import struct
from functools import lru_cache
from typing import NamedTuple

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.op import Bank
from difftest.machine.errors import UnsupportedError
from difftest.machine.memory import window
from difftest.model.operands import Scalar, Space

FLAT_SCRATCH, VCC, TTMP, M0, EXEC = 128, 106, 108, 125, 126
"""Their numbers among the SGPRs."""
FLAT_SCRATCH_BASE = 0x2000 << 48
"""Where the stacks appear to the flat instructions of CDNA5."""
SWIZZLED = 1 << 31
"""The bit of a descriptor's second word that interleaves the lanes, as that of the stack does."""

_PAIRS = {"vcc": VCC, "exec": EXEC, "flat_scratch": FLAT_SCRATCH}
_NAMED = {
    "m0": (M0, 1),
    **{name: (first, 2) for name, first in _PAIRS.items()},
    **{f"{name}_lo": (first, 1) for name, first in _PAIRS.items()},
    **{f"{name}_hi": (first + 1, 1) for name, first in _PAIRS.items()},
    **{f"ttmp{i}": (TTMP + i, 1) for i in range(16)},
    **dict.fromkeys(["scc", "src_scc"], (253, 1)),
}
_FIXED = {
    "null": 0,
    "off": 0,
    "SCRATCH_RSRC_DWORD0": 0,
    "SCRATCH_RSRC_DWORD1": SWIZZLED,
    "src_shared_base": window(Space.SHARED),
    "src_private_base": window(Space.LOCAL),
    "src_flat_scratch_base_lo": FLAT_SCRATCH_BASE,
    "src_flat_scratch_base_hi": FLAT_SCRATCH_BASE >> 32,
}
_REGISTERS = re.compile(r"([vas])(?:(\d{1,4})(?:\.([lh]))?|\[(\d{1,4}):(\d{1,4})\])")
_INLINE = range(-16, 65)


class Term(NamedTuple):
    """Registers, or a constant if it has no bank."""

    bank: Bank | None = None
    numbers: tuple[int, ...] = ()
    half: int | None = None
    """1 for `v0.h`, and 0 for `v0.l`."""
    constant: int | float = 0
    is_negated: bool = False
    is_absolute: bool = False
    is_extended: bool = False
    is_whole: bool = False
    """Whether it is a literal of 64 bits."""


@lru_cache(maxsize=8192)
def term(text: str) -> Term:
    if match := re.fullmatch(r"-([^\d].*)|neg\((.*)\)", text):
        return term(match[1] or match[2])._replace(is_negated=True)
    if match := re.fullmatch(r"\|(.*)\||abs\((.*)\)", text):
        return term(match[1] or match[2])._replace(is_absolute=True)
    if match := re.fullmatch(r"sext\((.*)\)", text):
        return term(match[1])._replace(is_extended=True)
    if match := _REGISTERS.fullmatch(text):
        bank, only, half, first, last = match.groups()
        numbers = tuple(range(int(only or first), max(int(only or first), int(only or last)) + 1))
        return Term(Bank(bank), numbers, "lh".index(half) if half else None)
    if text in _NAMED:
        start, count = _NAMED[text]
        return Term(Bank.SCALAR, tuple(range(start, start + count)))
    if text.startswith("[v"):
        parts = (term(part.strip()) for part in text[1:-1].split(","))
        return Term(Bank.VECTOR, tuple(number for part in parts for number in part.numbers))
    if re.fullmatch(r"-?\d+\.\d+", text):
        return Term(constant=float(text))
    if (value := _FIXED.get(text, integer(text))) is None:
        raise UnsupportedError(f"the operand {re.sub(r'[(@].*', '', text)}")
    return Term(constant=value, is_whole=text.startswith("lit64"))


def integer(text: str) -> int | None:
    match = re.fullmatch(r"(?:lit(?:64)?\()?(-?(?:0x[0-9a-fA-F]+|0|[1-9]\d*))\)?", text)
    return int(match[1], 0) if match else None


def expand(source: Term, type: Scalar) -> int:
    """The bits that a constant stands for. Each ISA manual, "Inline Constants".

    One that is given for a wide vector goes into each element. In a packed word it does not.
    """
    return _expand(source.constant, source.is_whole, type)


@lru_cache(maxsize=8192, typed=True)
def _expand(constant: int | float, is_whole: bool, type: Scalar) -> int:
    size = type.bits // type.length
    is_packed = type.bits <= 32 and type.length > 1
    if isinstance(constant, float):
        # Matrix instructions have bf16 in vectors of i16.
        is_bfloat = type.element == "bfloat" or (type.element == "i16" and type.bits > 32)
        code = "e" if type.element == "half" else "d" if size == 64 else "f"
        bits = int.from_bytes(struct.pack(f"<{code}", constant), "little") >> 16 * is_bfloat
    elif type.element == "double" and constant not in _INLINE and constant < 2**32 and not is_whole:
        bits = constant << 32
    else:
        bits = constant
    step = type.bits if is_packed else size if size >= 16 and _is_inline(constant) else 32
    step = max(step, size)
    return sum(bits % (1 << step) << at for at in range(0, type.bits, step)) % (1 << type.bits)


def _is_inline(constant: int | float) -> bool:
    return isinstance(constant, float) or constant in _INLINE


@lru_cache(maxsize=8192)
def without_echo(statement: Statement) -> Statement:
    """A disassembler says `v0.h` a second time, in `op_sel`. Leave only the first."""
    halves = {i for i, text in enumerate(statement.operands) if ".h" in text}
    if not halves:
        return statement
    modifiers = []
    for modifier in statement.modifiers:
        if modifier.startswith("op_sel:"):
            places = selections(modifier, len(statement.operands))
            kept = [int(bit and index not in halves) for index, bit in places.items()]
            if not any(kept):
                continue
            modifier = f"op_sel:[{','.join(map(str, kept))}]"
        modifiers.append(modifier)
    return statement._replace(modifiers=tuple(modifiers))


def selections(op_sel: str, operands: int) -> dict[int, bool]:
    """The bits of `op_sel:[0,1,1]`, by operand. The destination's, if it has one, is the last."""
    bits = [digit == "1" for digit in re.findall(r"\d", op_sel)]
    indices = list(range(1, len(bits) + 1))
    if len(bits) >= operands:
        indices[-1] = 0
    return dict(zip(indices, bits, strict=True))
