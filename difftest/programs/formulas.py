"""The notation of idioms: Python's expressions, read as IR.

x y z w     operands of the idiom's type T. `N(x)` is one of another type.
c d         conditions
K L M       constants; S R are shifts; `k()` and `s()` give another each time
T N W       the type, a narrower one and a wider one. I is the integer as wide as T, and J and F are
            any integer and any float. There are also i8 to i64, f16, bf16, f32 and f64.
+ < >> ...  the operation for the operands' type. Each idiom is signed or unsigned throughout.
min max     by one of the intrinsics, or as a comparison and a choice
cast(e, N)  the conversion that keeps the value. So do `zext` and `sext`, with their own sign.
any(a, b)   one of them; `op(a, b, add, xor)` applies one of the operations

Any operation of the table can be called, and so can `HELPERS`. `(t := e)` names a value.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from difftest.ir.types import I1, I8, I32, I64, Integer, Leaf, Real, Vector, element_of, like
from difftest.programs import expressions, palette
from difftest.programs.builder import Builder
from difftest.programs.expressions import Source, constant_for, type_for
from difftest.programs.operations import named
from difftest.programs.palette import BFLOAT, DOUBLE, FLOAT, HALF, I16, Number, Value, literal

HELPERS = {
    "byte": "any(lshr(a, at()) & 255, lshr(a, bits(T) - 8), a & 255, cast(cast(a >> at(), i8)),"
    " (a << at()) >> bits(T) - 8, a >> bits(T) - 8, cast(part(a, i8)))",
    "word": "any(a & 65535, a >> 16, cast(cast(a, i16)), (a << 16) >> 16, cast(part(a, i16)))",
    "short": "any(a & ones(s()), a >> s(), cast(N(x)), (a << S) >> S, a & 0xFFFFFF, (a << 8) >> 8)",
    "logic": "op(any(a, a, a, ~a), any(b, b, b, ~b), and_, or_, xor)",
    "signs": "any(a, a, -a, fabs(a), -fabs(a))",
    "clamp": "any(min(max(a, b), e), max(min(a, e), b))",
    "test": "any(a < b, a <= b, a > b, a >= b, a == b, a != b)",
}
"""Their parameters are a, b and e."""

_TYPES = {"i1": I1, "i8": I8, "i16": I16, "i32": I32, "i64": I64}
_REALS = {"f16": HALF, "bf16": BFLOAT, "f32": FLOAT, "f64": DOUBLE}
_OPERATORS: dict[type, tuple[Callable[[Any, Any], Any], str, str, str]] = {
    ast.Add: (operator.add, "add", "add", "fadd"),
    ast.Sub: (operator.sub, "sub", "sub", "fsub"),
    ast.Mult: (operator.mul, "mul", "mul", "fmul"),
    ast.Div: (operator.floordiv, "udiv", "sdiv", "fdiv"),
    ast.Mod: (operator.mod, "urem", "srem", "frem"),
    ast.BitAnd: (operator.and_, "and", "and", ""),
    ast.BitOr: (operator.or_, "or", "or", ""),
    ast.BitXor: (operator.xor, "xor", "xor", ""),
    ast.LShift: (lambda x, y: x << max(y, 0), "shl", "shl", ""),
    ast.RShift: (lambda x, y: x >> max(y, 0), "lshr", "ashr", ""),
}
"""On numbers; then on unsigned integers, on signed ones, and on floats."""
_RELATIONS = {
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}

Term = Any
"""A `Value`, a number that has no type yet, or a type."""


@cache
def _parsed(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


class Formula:
    """One instance of an idiom: its type, its sign, and what its names stand for."""

    def __init__(self, builder: Builder, type: Leaf, source: Source) -> None:
        self.builder, self.choices, self.type, self.source = builder, builder.choices, type, source
        self.is_signed = self.choices.chance(50)
        self._flavour = self.choices.below(8)
        self._names: dict[str, Term] = {"T": type, "inf": math.inf, "nan": math.nan}
        self._operands: dict[tuple[str, Leaf], Value] = {}

    def build(self, formula: str) -> Value:
        return self._typed(self._evaluate(_parsed(formula)), self.type)

    def _typed(self, term: Term, type: Leaf) -> Value:
        return term if isinstance(term, Value) else literal(type, term)

    def _evaluate(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._named(name)
            case ast.NamedExpr(ast.Name(name), value):
                self._names[name] = self._evaluate(value)
                return self._names[name]
            case ast.UnaryOp(sign, operand):
                return self._negated(
                    self._evaluate(operand), is_bitwise=isinstance(sign, ast.Invert)
                )
            case ast.BinOp(left, symbol, right):
                a, b, (fold, *names) = *map(self._evaluate, (left, right)), _OPERATORS[type(symbol)]
                if not isinstance(a, Value) and not isinstance(b, Value):
                    return fold(a, b)
                return self._apply(names[2 if self._is_float(a, b) else self.is_signed], a, b)
            case ast.Compare(left, [relation], [right]):
                return self._compare(
                    _RELATIONS[type(relation)], *map(self._evaluate, (left, right))
                )
            case ast.IfExp(condition, yes, no):
                return self._apply("select", *map(self._evaluate, (condition, yes, no)))
            case ast.Call(ast.Name(name), arguments):
                return self._call(name, arguments)
        raise SyntaxError(f"an idiom cannot hold {ast.unparse(node)}")

    def _named(self, name: str) -> Term:
        if name not in self._names:
            if name in "xyzwcd":
                return self._operand(name, like(self.type, I1) if name in "cd" else self.type)
            self._names[name] = self._drawn(name)
        return self._names[name]

    def _operand(self, name: str, type: Leaf) -> Value:
        if (name, type) not in self._operands:
            self._operands[name, type] = self.source(type)
        return self._operands[name, type]

    def _drawn(self, name: str) -> Term:
        choices, own = self.choices, element_of(self.type)
        kin = palette.FLOATS if isinstance(own, Real) else palette.INTEGERS
        match name:
            case "K" | "L" | "M" | "k":
                return palette.constant(choices, own).number
            case "S" | "R" | "s":
                return palette.shift(choices, own.bits)
            case "at":
                return 8 * choices.below(max(1, own.bits // 8))
            case "N":
                usual = [x for x in kin if 1 < x.bits < own.bits]
                usual += [x for x in usual if 2 * x.bits == own.bits]
            case "W" if isinstance(own, Integer) and not choices.chance(25):
                usual = [Integer(2 * own.bits)]
            case "W":
                usual = [x for x in kin if x.bits > own.bits]
            case "I":
                usual = [Integer(own.bits)]
            case "J" | "F":
                usual = [*(palette.INTEGERS if name == "J" else palette.FLOATS)]
            case _:
                usual = [(_TYPES | _REALS)[name]]
        return like(self.type, choices.pick(usual or [own]))

    def _call(self, name: str, nodes: list[ast.expr]) -> Term:
        if name == "any":
            return self._evaluate(self.choices.pick(nodes))
        if name == "op":
            name, nodes = ast.unparse(self.choices.pick(nodes[2:])).rstrip("_"), nodes[:2]
        if name in ("k", "s", "at"):
            return self._drawn(name)
        if name in (*"TNWIJF", *_TYPES, *_REALS):
            [node], type = nodes, self._named(name)
            if isinstance(node, ast.Name) and node.id in "xyzw":
                return self._operand(node.id, type)
            number = self._evaluate(node)
            is_finite = isinstance(element_of(type), Real) or math.isfinite(number)
            return literal(type, number if is_finite else 0)
        terms = [*map(self._evaluate, nodes)]
        if name in HELPERS:
            outer = {x: self._names.get(x) for x in "abe"}
            self._names |= dict(zip("abe", terms, strict=False))
            result = self._evaluate(_parsed(HELPERS[name]))
            self._names |= outer
            return result
        if own := getattr(self, f"_do_{name}", None):
            return own(*terms)
        return self._apply(name.replace("_", "."), *terms)

    @staticmethod
    def _is_float(*terms: Term) -> bool:
        return any(isinstance(x, Value) and isinstance(element_of(x.type), Real) for x in terms)

    def _apply(self, name: str, *terms: Term) -> Value:
        """A type among the terms is that of the result. Immediates that are left out are drawn."""
        result = next((x for x in terms if isinstance(x, Leaf)), None)
        terms = tuple(x for x in terms if x is not result)
        values = [x for x in terms[name == "select" :] if isinstance(x, Value)]
        subject = (
            values[0].type if values and (name != "ldexp" or values[0] is terms[0]) else self.type
        )
        operation, operands = named(name, element_of(subject)), []
        for letter, term in zip(operation.operands, (*terms, None), strict=False):
            if term is None:
                term = constant_for(self.choices, letter, subject)
            elif letter in "sd" and isinstance(term, int):
                bits = element_of(subject).bits
                term = term % bits if letter == "s" else term % (1 << bits) or 1
            operands.append(self._typed(term, type_for(letter, subject)))
        if element_of(subject).bits % operation.multiple:
            return operands[0]
        return self.builder.apply(operation, *operands, to=result)

    def _negated(self, term: Term, *, is_bitwise: bool) -> Term:
        if not isinstance(term, Value):
            return ~term if is_bitwise else -term
        if self._is_float(term):
            return self._apply("fneg", term)
        return self._apply("xor", term, -1) if is_bitwise else self._apply("sub", 0, term)

    def _compare(self, relation: str, a: Term, b: Term) -> Value:
        if self._is_float(a, b):
            return self._apply(self.choices.pick("oou") + relation, a, b)
        return self._apply("us"[self.is_signed] * (relation not in ("eq", "ne")) + relation, a, b)

    def _extreme(self, name: str, a: Term, b: Term) -> Value:
        if self._flavour >= 6 or not (isinstance(a, Value) or isinstance(b, Value)):
            relation = ("l" if name == "min" else "g") + self.choices.pick("tte")
            a = a if isinstance(b, Value) else self._typed(a, self.type)
            return self._apply("select", self._compare(relation, a, b), a, b)
        if not self._is_float(a, b):
            return self._apply("us"[self.is_signed] + name, a, b)
        newest = "imumnum" if self.builder.setting.llvm >= 21 else "num"
        return self._apply(
            name + ("num", "num", "num", "imum", "imum", newest)[self._flavour], a, b
        )

    def _do_min(self, a: Term, b: Term) -> Value:
        return self._extreme("min", a, b)

    def _do_max(self, a: Term, b: Term) -> Value:
        return self._extreme("max", a, b)

    def _do_cast(self, term: Term, type: Leaf | None = None) -> Value:
        value = self._typed(term, self.type)
        return self.builder.convert(value, type or self.type, is_signed=self.is_signed)

    def _do_zext(self, value: Value, type: Leaf | None = None) -> Value:
        return self.builder.convert(value, type or self.type)

    def _do_sext(self, value: Value, type: Leaf | None = None) -> Value:
        return self.builder.convert(value, type or self.type, is_signed=True)

    def _do_bitcast(self, value: Value, type: Leaf | None = None) -> Value:
        return self.builder.bitcast(value, type or self.type)

    def _do_pack(self, *items: Value) -> Value:
        """A vector of them, or an integer with its bits. Vectors cannot be packed."""
        if isinstance(self.type, Vector):
            return items[0]
        vector = expressions.pack(self.builder, *items)
        whole = Integer(len(items) * element_of(vector.type).bits)
        return self.builder.bitcast(vector, whole) if self.choices.chance(50) else vector

    def _do_part(self, value: Value, type: Leaf) -> Value:
        """An element of the vector that has its bits."""
        count, rest = divmod(element_of(value.type).bits, element_of(type).bits)
        if isinstance(type, Vector) or rest or count < 2:
            return self._operand("w", type)
        vector = self.builder.bitcast(value, Vector(count, type))
        return self.builder.emit(type, f"extractelement {vector}, i32 {self.choices.below(count)}")

    def _do_bits(self, type: Leaf) -> Number:
        return element_of(type).bits

    def _do_ones(self, count: int) -> Number:
        return (1 << max(count, 0)) - 1

    def _do_within(self, type: Leaf) -> Number:
        """A constant that a narrower type can hold."""
        bits = element_of(type).bits
        return self._do_bottom(type) + (
            palette.integer(self.choices, bits) - self._do_bottom(type)
        ) % (1 << bits)

    def _do_top(self, type: Leaf) -> Number:
        return self._do_ones(element_of(type).bits - self.is_signed)

    def _do_bottom(self, type: Leaf) -> Number:
        return -(1 << element_of(type).bits - 1) * self.is_signed
