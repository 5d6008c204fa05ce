"""clang's type strings: `V4fV2hIi` is a function from half2 and a constant int to float4."""

import re
from typing import NamedTuple

from difftest.backends.amdgpu.families import types
from difftest.model.operands import Scalar, Space

_TYPE = re.compile(
    r"(?P<prefix>[ISULWZNO]*)(?:[VEq](?P<length>[0-9]{1,4})(?P<inner>[SULWZNO]*))?"
    r"(?P<base>Q[a-z]|X?[vbcsihxyfdzwFGHMaAYPJKp])(?P<suffix>(?:[*&][0-9]{0,4}|[CDR])*)"
)
_FLOATS = {"h": types.HALF, "x": types.HALF, "y": types.BFLOAT, "f": types.FLOAT, "d": types.DOUBLE}
_OPAQUE = {
    "Qb": Scalar(128, "ptr addrspace(8)", "", opencl="__amdgpu_buffer_rsrc_t"),
    "Qt": Scalar(64, "ptr", "", opencl="__amdgpu_texture_t"),
}
_INTEGERS = {8: types.CHAR, 16: types.SHORT, 32: types.INT, 64: types.LONG}
_SPACES = {str(space.number): space for space in (*Space,)[:5]} | {"": Space.GENERIC}
MAX_TYPE_LENGTH = 400
VOID = Scalar(0, "void", "", opencl="void")
STRING = Scalar(64, "ptr", "", opencl="constant char *")


class MalformedError(Exception):
    def __init__(self, at: int, expected: str) -> None:
        super().__init__(at, expected)
        self.at = at
        self.expected = expected


class Parameter(NamedTuple):
    type: Scalar | None
    """None for what OpenCL cannot pass, such as a va_list."""
    is_constant: bool = False


class Prototype(NamedTuple):
    result: Scalar | None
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


def _type(match: re.Match[str]) -> Scalar | None:
    type = _element(match["base"], match["prefix"] + (match["inner"] or ""))
    if type and match["length"]:
        is_vector = type.bits >= 8 and type not in _OPAQUE.values() and int(match["length"]) > 1
        type = types.vec(int(match["length"]), type) if is_vector else None
    pointers = re.findall(r"([*&])([0-9]*)", match["suffix"])
    if not type or not pointers:
        return type
    if (type, match["suffix"]) == (types.CHAR, "C*"):
        return STRING
    (mark, number), *others = pointers
    is_plain = mark == "*" and number in _SPACES and not others
    return types.pointer(_SPACES[number], type) if is_plain else None


def _element(base: str, modifiers: str) -> Scalar | None:
    sizes = {"c": 8, "s": 16, "i": 64 if {*modifiers} & {*"LWO"} else 32, "z": 64}
    if base not in sizes:
        return {**_FLOATS, **_OPAQUE, "v": VOID, "b": types.BOOL}.get(base)
    type = _INTEGERS[sizes[base]]
    is_unsigned = ("U" in modifiers or base == "z") and base != "c"
    return type._replace(opencl=f"u{type.opencl}") if is_unsigned else type
