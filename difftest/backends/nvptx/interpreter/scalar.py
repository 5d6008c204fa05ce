"""Instructions that compute one register from others: the frame, and moves and comparisons."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import TypeVar

import numpy as np

from difftest.backends.nvptx.assembly import Location, Statement, Term
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.machine.errors import TrapError
from difftest.numerics.integers import regroup, wrap
from difftest.numerics.layout import Words
from difftest.numerics.scalars import ScalarType

F = TypeVar("F", bound=Callable[..., Words])
INTEGER = "[su](16|32|64)"
BITS = "b(16|32|64)"
WORD = "([bsu]16|[bsuf](32|64))"


def type_of(statement: Statement) -> ScalarType:
    """That of its last modifier; of a pair such as `.f16x2`, that of one half."""
    name = statement.modifiers[-1].removesuffix("x2")
    return ScalarType.parse(name, flushes="ftz" in statement.modifiers)


def elementwise(opcode: str, form: str, *, result: int = 1) -> Callable[[F], F]:
    """Register `function(type, *sources)`. The sources come as they are in their registers, and
    the result is cut to `result` times the type's width.
    """

    def register(function: F) -> F:
        count = len(signature(function).parameters)  # The destination counts in place of the type.

        @instruction(opcode, form)
        def interpret(warp: Warp, statement: Statement) -> None:
            type, is_pair = type_of(statement), statement.modifiers[-1].endswith("x2")
            destination, *sources = operands(statement, count)
            apply = partial(_on_halves, function, type) if is_pair else partial(function, type)
            warp.write(destination, apply(*map(warp.read, sources)), type.bits * result << is_pair)

        return function

    return register


def _on_halves(function: Callable[..., Words], type: ScalarType, *sources: Words) -> Words:
    low, high = (function(type, *(x >> n & type.mask for x in sources)) for n in (0, type.bits))
    return low & type.mask | high << np.uint64(type.bits)


def put_extended(warp: Warp, destination: Term, value: Words, type: ScalarType) -> None:
    """`ld` and `cvt` may write to a register that is wider than their type."""
    warp.write(destination, type.extend(value), warp.width(destination) or type.bits)


@instruction("mov", f"pred|b128|{WORD}")
def mov(warp: Warp, statement: Statement) -> None:
    bits = type_of(statement).bits
    destination, source = operands(statement, 2)
    if isinstance(source, tuple) and not isinstance(source, Location) and source:
        width = bits // len(source)
        [value] = regroup(np.stack([wrap(warp.peek(x), width) for x in source]), width, bits)
        tickets = [warp.in_flight[x] for x in source if x in warp.in_flight]
    else:
        value = warp.peek(source)
        tickets = [warp.in_flight[source]] if source in warp.in_flight else []
    parts = destination if isinstance(destination, tuple) and destination else (destination,)
    for i, part in enumerate(parts):
        warp.write(part, value >> i * bits // len(parts) if i else value, bits // len(parts))
        if tickets:  # llc copies accumulators that are in flight, and ptxas removes the copies.
            warp.in_flight[part] = max(tickets)


@instruction("cvt", r"[su](8|16|32|64)\.[su](8|16|32|64)")
def cvt(warp: Warp, statement: Statement) -> None:
    to, of = map(ScalarType.parse, statement.modifiers)
    destination, source = operands(statement, 2)
    put_extended(warp, destination, of.extend(warp.read(source)), to)


@elementwise("selp", WORD)
def selp(type: ScalarType, a: Words, b: Words, predicate: Words) -> Words:
    return np.where(predicate & 1, a, b)


_ORDERS: Mapping[str, np.ufunc] = {
    **dict.fromkeys(["lt", "lo"], np.less),
    **dict.fromkeys(["le", "ls"], np.less_equal),
    **dict.fromkeys(["gt", "hi"], np.greater),
    **dict.fromkeys(["ge", "hs"], np.greater_equal),
    "eq": np.equal,
    "ne": np.not_equal,
}
_CONNECTIVES: Mapping[str, np.ufunc] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def _compare(relation: str, type: ScalarType, a: Words, b: Words) -> Words:
    x, y = type.decode(a), type.decode(b)
    is_unordered = (x != x) | (y != y)
    if relation in ("nan", "num"):
        holds = is_unordered == (relation == "nan")
    else:
        holds = np.where(is_unordered, relation.endswith("u"), _ORDERS[relation[:2]](x, y))
    return np.asarray(holds, np.uint64)


_RELATION = rf"(({'|'.join(_ORDERS)})u?|nan|num)(\.(and|or|xor))?(\.ftz)?"


@instruction("setp", rf"{_RELATION}\.({WORD}|b?f16(x2)?)")
def setp(warp: Warp, statement: Statement) -> None:
    relation, connective = statement.modifiers[0], _CONNECTIVES.get(statement.modifiers[1])
    destinations, *sources = operands(statement, 4 if connective else 3)
    if not isinstance(destinations, str):
        raise TrapError(f"{statement.mnemonic} writes to predicates")
    type, (a, b, *c) = type_of(statement), map(warp.read, sources)
    results = [holds := _compare(relation, type, a, b), ~holds]
    if statement.modifiers[-1].endswith("x2"):
        results[1] = _compare(relation, type, a >> 16, b >> 16)
    for destination, result in zip(destinations.split("|"), results, strict=False):
        warp.write(destination, connective(result, *c) if connective else result, 1)
