"""clang's type strings: `V4fV2hIi` is a function from half2 and a constant int to float4."""

import re
from typing import NamedTuple

from difftest.model.operands import Space

_TYPE = re.compile(
    r"(?P<prefix>[ISULWZNO]*)(?:[VEq](?P<length>[0-9]{1,4})(?P<inner>[SULWZNO]*))?"
    r"(?P<base>Q[a-z]|X?[vbcsihxyfdzwFGHMaAYPJKp])(?P<suffix>(?:[*&][0-9]{0,4}|[CDR])*)"
)
_ELEMENTS = {
    "v": "void",
    "b": "bool",
    "c": "char",
    "s": "short",
    "i": "int",
    "z": "ulong",
    "h": "half",
    "x": "half",
    "y": "bfloat",
    "f": "float",
    "d": "double",
}
_OPAQUE = ("Qb", "Qt")
_SPACES = {str(space.number): space for space in (*Space,)[:5]} | {"": Space.GENERIC}
MAX_TYPE_LENGTH = 400


class Type(NamedTuple):
    element: str
    """As in `uint`; or the letters of an opaque type."""
    length: int = 1
    space: Space | None = None
    """With one, it is a pointer to that."""

    @property
    def pointee(self) -> str:
        return self.element + f"{self.length}" * (self.length > 1)


VOID = Type("void")
STRING = Type("string")


class MalformedError(Exception):
    def __init__(self, at: int, expected: str) -> None:
        super().__init__(at, expected)
        self.at = at
        self.expected = expected


class Parameter(NamedTuple):
    type: Type | None
    """None for what a test cannot pass, such as a va_list."""
    is_constant: bool = False


class Prototype(NamedTuple):
    result: Type | None
    parameters: tuple[Parameter, ...]
    is_variadic: bool

    @property
    def is_callable(self) -> bool:
        """Whether it says enough to write a call. `v.` leaves it all to clang's own checks."""
        is_open = self.is_variadic and not self.parameters
        return bool(self.result) and all(x.type for x in self.parameters) and not is_open


def parse_prototype(text: str) -> Prototype:
    found: list[Parameter] = []
    at = 0
    while at < len(text.removesuffix(".")) or not found:
        if not (match := _TYPE.match(text, at)):
            raise MalformedError(at, "a type")
        found.append(Parameter(_type(match), "I" in match["prefix"]))
        if len(found) > 1 and found[-1].type == VOID:
            raise MalformedError(at, "a parameter that is not void")
        at = match.end()
    return Prototype(found[0].type, tuple(found[1:]), text.endswith("."))


def with_constant_integers(text: str) -> str:
    """The type string, as if clang wanted a constant for each integer parameter."""

    def constant(match: re.Match[str]) -> str:
        is_integer = match["base"] in "bcsi" and not (match["length"] or match["suffix"])
        return "I" * (is_integer and match.start() > 0 and "I" not in match["prefix"]) + match[0]

    return _TYPE.sub(constant, text)


def _type(match: re.Match[str]) -> Type | None:
    element = _element(match["base"], match["prefix"] + (match["inner"] or ""))
    length, pointers = int(match["length"] or 1), re.findall(r"([*&])([0-9]*)", match["suffix"])
    if not element or (match["length"] and (length < 2 or element in ("void", "bool", *_OPAQUE))):
        return None
    if not pointers:
        return Type(element, length)
    if (element, length, match["suffix"]) == ("char", 1, "C*"):
        return STRING
    (mark, number), *others = pointers
    is_plain = mark == "*" and number in _SPACES and not others
    return Type(element, length, _SPACES[number]) if is_plain else None


def _element(base: str, modifiers: str) -> str | None:
    if base not in ("c", "s", "i"):
        return base if base in _OPAQUE else _ELEMENTS.get(base)
    longs = 2 if {*modifiers} & {*"WO"} else min(modifiers.count("L"), 2)
    name = "long" * longs if base == "i" and longs else _ELEMENTS[base]
    return ("u" if "U" in modifiers else "s" * (base == "c" and "S" in modifiers)) + name
