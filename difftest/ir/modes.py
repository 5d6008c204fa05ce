"""What the attributes of a function say of its floats."""

import re
from collections.abc import Iterable

from difftest.ir.operations import Modes
from difftest.ir.syntax import Attributes

FAST = frozenset("nnan ninf nsz arcp contract afn reassoc".split())
_FLAGS = {
    "unsafe-fp-math": FAST - {"nnan", "ninf"},
    "no-nans-fp-math": {"nnan"},
    "no-infs-fp-math": {"ninf"},
    "no-signed-zeros-fp-math": {"nsz"},
    "approx-func-fp-math": {"afn"},
    "less-precise-fpmad": {"contract"},
    "amdgpu-unsafe-fp-atomics": {"unsafe atomics"},
}
_STRING = re.compile(r'"denormal-fp-math(-f32)?"="([-a-z,]+)"')
_SINGLE, _OTHERS = {"float", "bfloat"}, {"half", "bfloat", "double"}
"""A bfloat is computed as a float."""


def denormal_modes(attributes: Attributes) -> list[tuple[str, str]]:
    """Those of results and of operands: first for most types, and then for float."""
    # LLVM 23 has one attribute for both: `denormal_fpenv(ieee, float: preservesign|ieee)`.
    general, _, single = str(attributes.get("denormal_fpenv", "")).partition("float:")
    general = attributes.get("denormal-fp-math", general)
    single = attributes.get("denormal-fp-math-f32", single) or general
    words = (re.findall(r"[-\w]+", text) or ["ieee"] for text in (general, single))
    return [(modes[0], modes[-1]) for modes in words]


def respelled(text: str, llvm: int) -> str:
    """IR with its denormal modes as a release spells them. LLVM 23 ignores the older strings."""

    def as_one(strings: re.Match[str]) -> str:
        modes = {x: y.replace(",", "|").replace("-", "") for x, y in _STRING.findall(strings[0])}
        parts = modes.get(""), f"float: {modes['-f32']}" if "-f32" in modes else None
        return f"denormal_fpenv({', '.join(filter(None, parts))})"

    return re.sub(rf"{_STRING.pattern}( {_STRING.pattern})?", as_one, text) if llvm >= 23 else text


def modes_of(functions: Iterable[Attributes]) -> Modes:
    """For code that runs under all of these. The mode is a register, which a callee inherits."""
    flags: set[str] = set()
    flushed: set[str] = set()
    zeroed: set[str] = set()
    for attributes in filter(None, functions):
        flags.update(*(own for name, own in _FLAGS.items() if attributes.get(name) == "true"))
        for types, pair in zip((_OTHERS, _SINGLE), denormal_modes(attributes), strict=True):
            # A dynamic mode is the caller's, and a test calls with subnormals kept.
            flushed |= types if {*pair} - {"ieee", "dynamic"} else set()
            flushed |= {"+0"} if "positive" in "".join(pair) else set()
            governed = {"float"} if types is _SINGLE else types  # So says LangRef.
            zeroed |= governed if pair[1].startswith(("preserve", "positive")) else set()
    return Modes(frozenset(flags), frozenset(flushed), frozenset(zeroed))
