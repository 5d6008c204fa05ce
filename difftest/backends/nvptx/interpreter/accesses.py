"""ld, st, atom and cvta."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from operator import or_
from zlib import crc32

from difftest.backends.nvptx.assembly import Location, Statement, Term
from difftest.backends.nvptx.interpreter import atomics
from difftest.backends.nvptx.interpreter.lanes import spread
from difftest.backends.nvptx.interpreter.scalar import put_extended, type_of
from difftest.backends.nvptx.interpreter.warp import (
    SINK,
    Warp,
    elements,
    instruction,
    operands,
    space_of,
)
from difftest.machine.errors import TrapError
from difftest.machine.memory import STACK_BYTES, WINDOW_BYTES, window
from difftest.model.operands import Space
from difftest.model.words import some
from difftest.numerics.integers import from_bytes
from difftest.numerics.layout import Words
from difftest.numerics.scalars import OPERATIONS

_SPACE = "global|shared|shared::cluster|local|const|param(::func|::entry)?"
_ORDER = "weak|volatile|mmio|relaxed|acquire|release|acq_rel|cta|cluster|gpu|sys"
_STRONG = frozenset(["volatile", "relaxed", "acquire", "release"])
_CACHE = r"nc|ca|cg|cs|lu|cv|wb|wt|L[12]::\w+"
_QUALIFIER = f"{_SPACE}|{_ORDER}|{_CACHE}"
_DATA = r"(v[248]\.)?([bsu](8|16|32|64)|b128|f32|f64)"
_ATOMIC = rf"(({_QUALIFIER})\.)*({'|'.join(OPERATIONS)}|cas)\.(({_QUALIFIER}|noftz)\.)*"
_ATOMIC += r"(v[248]\.)?([bsuf](16|32|64)|bf16|b?f16x2|b128)"


def _operands(statement: Statement, count: int) -> tuple[Term, ...]:
    """All but the cache policy."""
    return operands(statement, count + ("L2::cache_hint" in statement.modifiers))[:count]


def _space(statement: Statement, addresses: Words) -> Space:
    """Here the parameters of a function lie on its stack."""
    space = space_of(statement)
    return Space.LOCAL if space is Space.PARAM and (addresses < STACK_BYTES).all() else space


def _ordered(warp: Warp, statement: Statement) -> AbstractContextManager[None]:
    is_weak = _STRONG.isdisjoint(statement.modifiers)
    return nullcontext() if is_weak else warp.memory.sync.atomically()


def _length(statement: Statement) -> int:
    return next((int(m[1]) for m in statement.modifiers if m in ("v2", "v4", "v8")), 1)


def _vector(term: Term, length: int) -> Sequence[Term]:
    """One register may stand with or without braces."""
    is_bare = not isinstance(term, tuple) and (length == 1 or term == SINK)
    return [term] * length if is_bare else elements(term, length)


def _require_aligned(warp: Warp, addresses: Words, size: int) -> None:
    if (rest := addresses % size).any():
        raise TrapError(f"an access of {size} bytes is misaligned").by(warp.rows[rest.argmax()])


def _pieces(
    warp: Warp, statement: Statement, location: Term, data: Term
) -> list[tuple[Term, Words]]:
    """Each register that is transferred, with its address in the active threads."""
    size, addresses = type_of(statement).bits // 8, warp.read(location)[warp.active]
    count = _length(statement)
    offset, room = (
        (location.offset, warp.sizes.get(location.base))
        if isinstance(location, Location)
        else (0, None)
    )
    if room is not None and not 0 <= offset <= room - size * count:
        message = f"`{statement}` goes beyond a parameter of {some(room, 'byte')}"
        raise TrapError(message).by(warp.rows[0])
    if count > 1:
        _require_aligned(warp, addresses, size * count)
    return [(x, addresses + i * size) for i, x in enumerate(_vector(data, count)) if x != SINK]


@instruction("ld", rf"(({_QUALIFIER})\.)*{_DATA}")
@instruction("ldu", rf"(global\.)?{_DATA}")
def ld(warp: Warp, statement: Statement) -> None:
    type, rows = type_of(statement), warp.rows
    destination, location = _operands(statement, 2)
    with _ordered(warp, statement):
        for register, addresses in _pieces(warp, statement, location, destination):
            data = warp.memory.load(
                _space(statement, addresses), addresses, type.bits // 8, threads=rows
            )
            put_extended(warp, register, spread(warp.active, from_bytes(data)), type)


@instruction("st", rf"(({_QUALIFIER})\.)*{_DATA}")
def st(warp: Warp, statement: Statement) -> None:
    size, rows = type_of(statement).bits // 8, warp.rows
    location, source = _operands(statement, 2)
    with _ordered(warp, statement):
        for register, addresses in _pieces(warp, statement, location, source):
            values = warp.read(register)[rows]
            warp.memory.store_words(_space(statement, addresses), addresses, values, size, rows)


@instruction("atom", _ATOMIC)
@instruction("red", _ATOMIC)
def atom(warp: Warp, statement: Statement) -> None:
    type, rows = type_of(statement), warp.rows
    name = next((modifier for modifier in statement.modifiers if modifier in OPERATIONS), None)
    if statement.opcode == "red":
        statement = statement._replace(operands=(SINK, *statement.operands))
    destination, *terms = _operands(statement, 3 if name else 4)
    operation = OPERATIONS[name] if name else atomics.compare_and_swap
    count, halves = _length(statement), range(1 + statement.modifiers[-1].endswith("x2"))
    addresses, size = warp.read(terms[0])[rows], type.bits // 8
    _require_aligned(warp, addresses, size * count * len(halves))
    registers = zip(*(_vector(x, count) for x in (destination, *terms[1:])), strict=True)
    for i, (result, *sources) in enumerate(registers):
        olds = []
        for half in halves:  # Only each element is atomic.
            own = (warp.read(x)[rows] >> half * type.bits for x in sources)
            place = space_of(statement), addresses + size * (i * len(halves) + half)
            old = atomics.update(warp.memory, *place, type, operation, *own, threads=rows)
            olds.append(old << half * type.bits)
        warp.write(result, spread(warp.active, reduce(or_, olds)), type.bits * len(halves))


@instruction("createpolicy", r"(fractional|range|cvt)\..*")
def createpolicy(warp: Warp, statement: Statement) -> None:
    """A policy is opaque, and changes no value."""
    warp.write(statement.operands[0], warp.read(crc32(statement.mnemonic.encode())), 64)


@instruction("cvta", rf"(to\.)?({_SPACE})\.u(32|64)")
def cvta(warp: Warp, statement: Statement) -> None:
    destination, source = operands(statement, 2)
    address, is_inward = warp.read(source), "to" in statement.modifiers
    start = window(_space(statement, address[warp.active] % WINDOW_BYTES))
    warp.write(
        destination, address - start if is_inward else address + start, type_of(statement).bits
    )
