"""The instructions that permute a register's lanes: through the LDS's crossbar, and v_permlane."""

import re

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.interpreter.handlers import bits, number, word
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.backends.amdgpu.numerics.lanes import group_sources, permuted, swizzle_sources
from difftest.machine.errors import UnsupportedError
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Ints


def _masks(keep: int, force: int, flip: int) -> int:
    return keep | force << 5 | flip << 10


def _macro(name: str, *numbers: int) -> int:
    """The assembler's words for a swizzle's pattern. AMDGPUModifierSyntax, "pattern"."""
    match name, numbers:
        case "QUAD_PERM", lanes:
            return 0x8000 | sum(x << 2 * i for i, x in enumerate(lanes))
        case "SWAP", (size,):
            return _masks(31, 0, size)
        case "REVERSE", (size,):
            return _masks(31, 0, size - 1)
        case "BROADCAST", (size, lane):
            return _masks(32 - size, lane, 0)
        case "FFT", (mask,):
            return 0xE000 | mask
        case "ROTATE", (is_right, count):
            return 0xC000 | is_right << 10 | count << 5
    raise UnsupportedError(f"the swizzle {name}")


def _pattern(statement: Statement) -> int:
    if not (match := re.fullmatch(r"swizzle\((\w+),(.*)\)", word(statement, "offset") or "")):
        return number(statement, "offset")
    if match[1] == "BITMASK_PERM":  # Each bit of a lane's number is 0, 1, preserved or inverted.
        letters = [*enumerate(reversed(match[2].strip('" ')))]
        return _masks(*(sum((x in own) << i for i, x in letters) for own in ("pi", "1", "i")))
    return _macro(match[1], *map(int, match[2].split(",")))


def _operand(wave: Wave, statement: Statement, index: int) -> Ints:
    """As [wave, lane], with the inactive lanes."""
    value = wave.read(term(statement.operands[index]), INT)[:, 0]
    return value.astype(np.int64).reshape(wave.count, wave.lanes)


def _active(wave: Wave) -> Flags:
    return wave.active.reshape(wave.count, wave.lanes)


def _gather(values: Ints | Flags, sources: Ints) -> Ints:
    return np.take_along_axis(values.astype(np.int64), np.atleast_2d(sources), axis=1)


def _deliver(wave: Wave, statement: Statement, values: Ints, index: int = 0) -> None:
    wave.write(term(statement.operands[index]), values.reshape(-1, 1).astype(np.uint32))


@step("ds_swizzle_b32", 2, is_rare=True)
def _swizzle(wave: Wave, statement: Statement) -> None:
    offered = _operand(wave, statement, 1) * _active(wave)
    _deliver(wave, statement, _gather(offered, swizzle_sources(_pattern(statement), wave.lanes)))


def _addressed(wave: Wave, statement: Statement) -> Ints:
    return permuted(_operand(wave, statement, 1) + number(statement, "offset"), wave.target)


@step("ds_bpermute(_fi)?_b32", 3, is_rare=True)
def _pull(wave: Wave, statement: Statement) -> None:
    offered = _operand(wave, statement, 2) * (_active(wave) | ("_fi" in statement.mnemonic))
    _deliver(wave, statement, _gather(offered, _addressed(wave, statement)))


@step("ds_permute_b32", 3, is_rare=True)
def _push(wave: Wave, statement: Statement) -> None:
    """Of the lanes that push to the same one, the highest wins."""
    active, data = _active(wave), _operand(wave, statement, 2)
    received = np.zeros_like(data)
    received[np.nonzero(active)[0], _addressed(wave, statement)[active]] = data[active]
    _deliver(wave, statement, received)


@step("v_permlane64_b32", 2, is_rare=True)
def _swap_halves(wave: Wave, statement: Statement) -> None:
    if wave.lanes == 64:
        _deliver(wave, statement, np.roll(_operand(wave, statement, 1), 32, axis=1))


@step("v_permlanex?16(_var)?_b32", 3, 4, is_rare=True)
def _within_rows(wave: Wave, statement: Statement) -> None:
    """`op_sel` holds DPP's bits FI and BC."""
    lane, selectors = np.arange(wave.lanes), _operand(wave, statement, 2)
    if "_var" not in statement.mnemonic:
        selectors = np.where(lane & 8, _operand(wave, statement, 3), selectors)
        selectors >>= 4 * (lane & 7)
    sources = (lane ^ 16 * ("x16" in statement.mnemonic)) & ~15 | selectors & 15
    reads_inactive, reads_zero, *_ = bits(statement, "op_sel")
    is_valid = _gather(_active(wave), sources) | reads_inactive
    fetched = _gather(_operand(wave, statement, 1), sources)
    otherwise = 0 if reads_zero else _operand(wave, statement, 0)
    _deliver(wave, statement, np.where(is_valid, fetched, otherwise))


@step("v_permlane(16|32)_swap_b32", 2, is_rare=True)
def _swap_rows(wave: Wave, statement: Statement) -> None:
    size, lane = int(statement.mnemonic[10:12]), np.arange(wave.lanes)
    first, second = (_operand(wave, statement, index) for index in range(2))
    _deliver(wave, statement, np.where(lane & size, _gather(second, lane ^ size), first), 0)
    _deliver(wave, statement, np.where(lane & size, second, _gather(first, lane ^ size)), 1)


@step("v_permlane_(bcast|up|down|xor)_b32", 4, is_rare=True)
def _within_groups(wave: Wave, statement: Statement) -> None:
    data, amount, width = (_operand(wave, statement, index) for index in (1, 2, 3))
    sources = group_sources(statement.mnemonic.split("_")[2], amount, width, wave.lanes)
    _deliver(wave, statement, _gather(data, sources))


@step("v_permlane_idx_gen_b32", 3, is_rare=True)
def _address_within_groups(wave: Wave, statement: Statement) -> None:
    index, width = (_operand(wave, statement, index) for index in (1, 2))
    _deliver(wave, statement, 4 * group_sources("bcast", index, width, wave.lanes))
