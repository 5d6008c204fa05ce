"""ld, st, atom and cvta."""

from contextlib import AbstractContextManager, nullcontext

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
_ATOMIC += "([bsuf](16|32|64)|bf16|b128)"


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


def _pieces(
    warp: Warp, statement: Statement, location: Term, data: Term
) -> list[tuple[Term, Words]]:
    """Each register that is transferred, with its address in the active threads."""
    size, addresses = type_of(statement).bits // 8, warp.read(location)[warp.active]
    count = next((int(m[1]) for m in statement.modifiers if m in ("v2", "v4", "v8")), 1)
    offset, room = (
        (location.offset, warp.sizes.get(location.base))
        if isinstance(location, Location)
        else (0, None)
    )
    if room is not None and not 0 <= offset <= room - size * count:
        message = f"`{statement}` goes beyond a parameter of {some(room, 'byte')}"
        raise TrapError(message).by(warp.rows[0])
    if count == 1:
        return [(elements(data, 1)[0] if isinstance(data, tuple) else data, addresses)]
    if (rest := addresses % (size * count)).any():
        raise TrapError(f"an access of {size * count} bytes is misaligned").by(
            warp.rows[rest.argmax()]
        )
    return [(x, addresses + i * size) for i, x in enumerate(elements(data, count)) if x != SINK]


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
    addresses, *sources = (warp.read(term)[rows] for term in terms)
    operation = OPERATIONS[name] if name else atomics.compare_and_swap
    old = atomics.update(
        warp.memory, space_of(statement), addresses, type, operation, *sources, threads=rows
    )
    warp.write(destination, spread(warp.active, old), type.bits)


@instruction("cvta", rf"(to\.)?({_SPACE})\.u(32|64)")
def cvta(warp: Warp, statement: Statement) -> None:
    destination, source = operands(statement, 2)
    address, is_inward = warp.read(source), "to" in statement.modifiers
    start = window(_space(statement, address[warp.active] % WINDOW_BYTES))
    warp.write(
        destination, address - start if is_inward else address + start, type_of(statement).bits
    )
