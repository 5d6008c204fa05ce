"""Types, by the names that they have in an overloaded intrinsic's suffix: i32, v4f16, p3."""

import re
from math import prod

from difftest.model.probe import TYPE_NAME

_FLOATS = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double", "p0": "ptr"}


def ir_type(name: str) -> str:
    if not (match := TYPE_NAME.fullmatch(name)):
        return name
    length, element = match.groups()
    scalar = _FLOATS.get(element) or re.sub(r"p(\d+)", r"ptr addrspace(\1)", element)
    return f"<{length} x {scalar}>" if length else scalar


def name_of(type: str) -> str:
    """The reverse of `ir_type`."""
    if vector := re.fullmatch(r"<(\d+) x (.*)>", type):
        return f"v{vector[1]}{name_of(vector[2])}"
    floats = (name for name, own in _FLOATS.items() if own == type)
    return next(floats, re.sub(r"ptr addrspace\((\d+)\)", r"p\1", type))


def constant(type: str, value: int) -> str:
    """`value` as a constant of an IR type, or in each element of it."""
    if vector := re.fullmatch(r"<\d+ x (.*)>", type):
        return f"splat ({vector[1]} {constant(vector[1], value)})" if value else "zeroinitializer"
    if type.startswith("ptr"):
        return f"inttoptr (i64 {value} to {type})" if value else "null"
    if type == "i1":
        return "true" if value else "false"
    return str(value) if type.startswith("i") else f"{value}.0"


def shape(type: str) -> tuple[int, int]:
    """How many elements an IR type has, and how many bits each has at most."""
    vector = re.fullmatch(r"<(\d+) x (.*)>", type)
    return (int(vector[1]), _bits(vector[2])) if vector else (1, _bits(type))


def words(type: str) -> int:
    """How many 32-bit registers an IR type fills, at most."""
    return -(-prod(shape(type)) // 32)


def _bits(scalar: str) -> int:
    if scalar.startswith("i"):
        return int(scalar[1:])
    sizes = {
        "half": 16,
        "bfloat": 16,
        "float": 32,
        "ptr addrspace(7)": 160,
        "ptr addrspace(8)": 128,
        "ptr addrspace(9)": 192,
    }
    return sizes.get(scalar, 64)
