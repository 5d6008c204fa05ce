"""Instructions that compute one register from others: the frame, and moves and comparisons."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import TypeVar

import numpy as np

from difftest.backends.nvptx.assembly import Location, Statement, Term
from difftest.backends.nvptx.interpreter.registers import Content, compute
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.machine.errors import TrapError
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


def elementwise(opcode: str, form: str, *, widens: bool = False) -> Callable[[F], F]:
    """Register `function(type, *sources)`. The sources come as they are in their registers, and
    the result is cut to the type's width, or to twice that if the instruction `widens`.
    """

    def register(function: F) -> F:
        count = len(signature(function).parameters)  # The destination counts in place of the type.

        @instruction(opcode, form)
        def interpret(warp: Warp, statement: Statement) -> None:
            type, is_pair = type_of(statement), statement.modifiers[-1].endswith("x2")
            destination, *sources = operands(statement, count)
            apply = partial(_on_halves, function, type) if is_pair else partial(function, type)
            result = compute(apply, *map(warp.peek, sources))
            warp.put(destination, result, type.bits * (2 if widens or is_pair else 1))

        return function

    return register


def _on_halves(function: Callable[..., Words], type: ScalarType, *sources: Words) -> Words:
    low, high = (function(type, *(x >> n & type.mask for x in sources)) for n in (0, type.bits))
    return low & type.mask | high << np.uint64(type.bits)


def put_extended(warp: Warp, destination: Term, content: Content, type: ScalarType) -> None:
    """`ld` and `cvt` may write to a register that is wider than their type."""
    warp.put(destination, compute(type.extend, content), warp.width(destination) or type.bits)


def _is_vector(term: Term) -> bool:
    return isinstance(term, tuple) and not isinstance(term, Location)


@instruction("mov", f"pred|{WORD}")
def mov(warp: Warp, statement: Statement) -> None:
    bits = type_of(statement).bits
    destination, source = operands(statement, 2)
    content = _pack(warp, source, bits) if _is_vector(source) else warp.peek(source)
    if not isinstance(destination, tuple):
        warp.put(destination, content, bits)
        return
    width = bits // len(destination)
    for i, element in enumerate(destination):
        warp.put(element, compute(np.right_shift, content, warp.peek(i * width)), width)


def _pack(warp: Warp, vector: Term, bits: int) -> Content:
    assert isinstance(vector, tuple)
    part = ScalarType("b", bits // len(vector))

    def join(*parts: Words) -> Words:
        joined: Words = np.bitwise_or.reduce(
            [part.extend(x) << i * part.bits for i, x in enumerate(parts)]
        )
        return joined

    return compute(join, *map(warp.peek, vector))


@instruction("cvt", r"[su](8|16|32|64)\.[su](8|16|32|64)")
def cvt(warp: Warp, statement: Statement) -> None:
    to, of = map(ScalarType.parse, statement.modifiers)
    destination, source = operands(statement, 2)
    put_extended(warp, destination, compute(of.extend, warp.peek(source)), to)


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


@instruction("setp", rf"(({'|'.join(_ORDERS)})u?|nan|num)(\.(and|or|xor))?(\.ftz)?\.({WORD}|b?f16)")
def setp(warp: Warp, statement: Statement) -> None:
    relation, connective = statement.modifiers[0], _CONNECTIVES.get(statement.modifiers[1])
    destinations, a, b, *c = operands(statement, 4 if connective else 3)
    if not isinstance(destinations, str):
        raise TrapError(f"{statement.mnemonic} writes to predicates")
    holds = compute(partial(_compare, relation, type_of(statement)), warp.peek(a), warp.peek(b))
    results = [holds, compute(np.invert, holds)]
    if connective:
        results = [compute(connective, result, warp.peek(c[0])) for result in results]
    for destination, result in zip(destinations.split("|"), results, strict=False):
        warp.put(destination, result, 1)
