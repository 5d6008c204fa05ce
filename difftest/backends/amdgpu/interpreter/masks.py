"""The vector instructions that read or write a mask of lanes, or that move values between lanes."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.interpreter.handlers import number
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.table import Kind, Unit
from difftest.backends.amdgpu.interpreter.terms import M0, Term, term
from difftest.backends.amdgpu.interpreter.valu import fetch, operands, place
from difftest.backends.amdgpu.interpreter.wave import Port, Wave
from difftest.numerics import integers
from difftest.numerics.integers import Flags, exact, saturate, signed, wrap
from difftest.numerics.layout import Words

_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "lg": lambda a, b: (a < b) | (a > b),
    "o": lambda a, b: (a == a) & (b == b),
    "u": lambda a, b: (a != a) | (b != b),
    "f": lambda a, b: a < a,
    **dict.fromkeys(["t", "tru"], lambda a, b: ~(a < a)),
}
RELATION = f"n?({'|'.join(_RELATIONS)})"
_WORD = Kind.named("b32")


def holds(wave: Wave, relation: str, kind: Kind, a: Words, b: Words) -> Flags:
    """On floats, a leading n negates a relation."""
    x: Any
    if type := kind.format:
        flushes = Unit.of(wave, relation, kind).flushes(type, is_result=False)
        x, y = (type.decode(type.flush(bits) if flushes else bits) for bits in (a, b))
    else:
        x, y = (signed(bits, kind.bits) if kind.is_signed else bits for bits in (a, b))
    result: Flags = (
        _RELATIONS[relation](x, y) if relation in _RELATIONS else ~_RELATIONS[relation[1:]](x, y)
    )
    return result


@step(f"v_cmpx?_({RELATION}|class)_[uif](16|32|64)", 2, 3)
def _compare(wave: Wave, statement: Statement) -> None:
    _, verb, relation, name = statement.mnemonic.split("_")
    port, kind, has_destination = wave.vector, Kind.named(name), len(statement.operands) == 3
    destination, a, b = operands(statement, int(has_destination))
    if relation == "class" and kind.format:
        flags = kind.format.classes(fetch(port, a, kind)) & fetch(port, b, _WORD) != 0
    else:
        flags = holds(wave, relation, kind, fetch(port, a, kind), fetch(port, b, kind))
    mask = wave.mask_of(flags)
    if has_destination:
        wave.scalar.put(destination.term._replace(half=None), mask)
    if verb == "cmpx":
        wave.exec = mask


@step("v_cndmask_b(16|32)", 3, 4)
def _select(wave: Wave, statement: Statement) -> None:
    port, kind = wave.vector, Kind.named(statement.mnemonic[-3:])
    destination, a, b, *_ = operands(statement)
    flags = wave.flags(term((*statement.operands, "vcc")[3]))
    place(
        wave,
        port,
        statement,
        destination,
        np.where(flags, fetch(port, b, kind), fetch(port, a, kind)),
        kind.bits,
    )


@step("v_(add|sub)(c_co|b_co|_co|_co_ci)_u32|v_sub(b?rev_co|rev_co_ci)_u32", 4, 5)
def _with_carry(wave: Wave, statement: Statement) -> None:
    port, (destination, *sources) = wave.vector, operands(statement, 2)
    a, b = (fetch(port, x, _WORD).view(np.int64) for x in sources[:2])
    a, b = (b, a) if "rev" in statement.mnemonic else (a, b)
    b = b + wave.flags(sources[2].term) if sources[2:] else b
    total = a - b if "sub" in statement.mnemonic else a + b
    carries = wave.mask_of(total >> 32 != 0)
    result = saturate(total, 32, False) if "clamp" in statement.modifiers else wrap(total, 32)
    place(wave, port, statement, destination, result, 32)
    wave.scalar.put(term(statement.operands[1]), carries)


@step("v_mad(_co)?_(u64_u32|i64_i32)")
def _wide_product(wave: Wave, statement: Statement) -> None:
    port, (destination, *sources) = wave.vector, operands(statement, 2)
    narrow, wide = Kind.named(statement.mnemonic[-3:]), Kind.named(statement.mnemonic[-7:-4])
    a, b, c = (
        fetch(port, x, kind) for x, kind in zip(sources, (narrow, narrow, wide), strict=True)
    )
    product = (signed(a, 32) * signed(b, 32)).view(np.uint64) if wide.is_signed else a * b
    total, carry = product + c, term(statement.operands[1])
    if "clamp" in statement.modifiers:
        total = saturate(
            exact(product, 64, wide.is_signed) + exact(c, 64, wide.is_signed), 64, wide.is_signed
        )
    port.put(destination.term, total)
    if carry.bank:  # It is the 65th bit of the sum.
        wave.scalar.put(
            carry, wave.mask_of((total < c) ^ ((product ^ c) >> 63 != 0) & wide.is_signed)
        )


@step("v_bitop[23]_b(16|32)", 3, 4)
def _truth_table(wave: Wave, statement: Statement) -> None:
    port, kind = wave.vector, Kind.named(statement.mnemonic[-3:])
    destination, *sources = operands(statement)
    a, b, *c = (fetch(port, x, kind) for x in sources)
    result = integers.truth_table(number(statement, "bitop3"), a, b, c[0] if c else 0 * a)
    place(wave, port, statement, destination, wrap(result, kind.bits), kind.bits)


@step("v_swap_b(16|32)")
def _swap(wave: Wave, statement: Statement) -> None:
    port, (a, b) = wave.vector, map(term, statement.operands)
    first, second = port.get(a, INT), port.get(b, INT)
    port.put(a, second)
    port.put(b, first)


@step("v_mbcnt_(lo|hi)_u32_b32")
def _count_below(wave: Wave, statement: Statement) -> None:
    port, (destination, mask, base) = wave.vector, operands(statement)
    below = ((np.uint64(1) << port.lanes) - 1) >> np.uint64(32 * ("hi" in statement.mnemonic))
    port.put(
        destination.term,
        integers.population(fetch(port, mask, _WORD) & below) + fetch(port, base, _WORD),
    )


def _one_lane(wave: Wave, lanes: Words) -> Port:
    """That lane of each running wave, whether it is active or not."""
    return wave.port(
        np.flatnonzero(wave.running) * wave.lanes + (lanes % wave.lanes).view(np.int64)
    )


@step("v_read(first)?lane_b32", 2, 3)
def _read_lane(wave: Wave, statement: Statement) -> None:
    destination, source, *chosen = map(term, statement.operands)
    lanes = (
        wave.scalar.get(chosen[0], INT)
        if chosen
        else integers.trailing_zeros(wave.exec, wave.lanes)
    )
    wave.scalar.put(destination, _one_lane(wave, lanes).get(source, INT))


@step("v_writelane_b32", 3)
def _write_lane(wave: Wave, statement: Statement) -> None:
    destination, source, lane = map(term, statement.operands)
    _one_lane(wave, wave.scalar.get(lane, INT)).put(destination, wave.scalar.get(source, INT))


def _moved(register: Term, distance: int) -> Term:
    return register._replace(numbers=tuple(x + distance for x in register.numbers))


def move_indexed(wave: Wave, statement: Statement, indexed: frozenset[str]) -> None:
    """M0 is added to the number of the source, of the destination, or of both."""
    destination, source = map(term, statement.operands)
    for distance in wave.by_value(wave.special(M0) & 0x3FF):
        port = wave.scalar if statement.mnemonic[0] == "s" else wave.vector
        value = port.get(
            _moved(source, distance * ("SRC0" in indexed)),
            Kind.named(statement.mnemonic[-3:]).scalar,
        )
        port.put(_moved(destination, distance * ("DST" in indexed)), value)


@step("[sv]_movrel(s|d|sd)_b(32|64)")
def _move_relative(wave: Wave, statement: Statement) -> None:
    letters = statement.mnemonic[8:-4]
    move_indexed(
        wave,
        statement,
        frozenset(x for x, letter in (("SRC0", "s"), ("DST", "d")) if letter in letters),
    )


@step("s_set_gpr_idx_(on|off)")
def _index(wave: Wave, statement: Statement) -> None:
    wave.indexed = frozenset(x for x in ("DST", "SRC0") if x in "".join(statement.operands[1:]))
    if statement.operands:
        index = wave.scalar.get(term(statement.operands[0]), INT)
        wave.set_special(M0, index & 0xFF)
