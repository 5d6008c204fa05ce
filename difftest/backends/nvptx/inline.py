"""Inline PTX means what the interpreter makes of it, if it works on a thread's registers alone.

LangRef, "Inline Assembler Expressions".
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.assembly import LABEL, Statement
from difftest.backends.nvptx.declarations import Function
from difftest.backends.nvptx.interpreter.warp import Warp
from difftest.backends.nvptx.numerics.floats import APPROXIMATED, EXACT
from difftest.backends.nvptx.targets import PtxTarget
from difftest.ir.encoding import pack, unpack
from difftest.ir.operations import Step
from difftest.ir.syntax import Literal, Metadata
from difftest.ir.tokens import bare
from difftest.ir.types import Leaf, element_of
from difftest.ir.values import Datum, Value, blur, build, either, spoil
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.launch import Launch
from difftest.machine.memory import Memory
from difftest.numerics.integers import Flags, from_bytes, ones, signed, to_bytes
from difftest.numerics.layout import Words

_WIDTHS = {"b": 1, "c": 16, "h": 16, "r": 32, "f": 32, "l": 64, "N": 64, "d": 64}
"""Of the register that each constraint stands for."""
_PLACEHOLDER = re.compile(r"\$(?:(\$)|(\d+)|\{(\d+)(?::r)?\}|\{:uid\})")
_CARRYING = ("addc", "subc", "madc")
_LANEWISE = {
    *EXACT,
    *APPROXIMATED,
    *_CARRYING,
    *"mul24 sad rem dp2a dp4a popc clz bfind brev bfe bfi szext bmsk testp".split(),
    *"and or xor not lop3 shf shl shr prmt mov cvt setp selp bra".split(),
    LABEL,
}


class _Block(NamedTuple):
    function: Function
    outputs: list[str]
    inputs: dict[int, str]
    """The register of each operand of the call that is given one."""


@lru_cache(maxsize=256)
def _parse(text: str, operands: tuple[tuple[int, int | None], ...]) -> _Block:
    """`operands` has the width of each, and its value if it is a constant."""
    template, constraints = (bare(f"@{x}") for x in re.findall(r'"[^"]*"', text))
    codes = [x for x in constraints.split(",") if x and not x.startswith("~")]
    count = sum(code.startswith("=") for code in codes)
    names, declarations, inputs = [], [], dict[int, str]()
    for i, code in enumerate(x.lstrip("=&") for x in codes):
        width, constant = operands[i - count] if 0 <= i - count < len(operands) else (0, None)
        if code in ("n", "i") and constant is not None:
            names.append(str(constant))
            continue
        is_known = code in _WIDTHS or code.isdigit()
        if not is_known or width not in (0, _WIDTHS.get(code, width)):
            raise UnsupportedError(f"the constraint {code} of inline assembly, for that type")
        names.append(f"%operand_{code if code.isdigit() else i}")
        declarations += [f".reg .b{_WIDTHS[code]} {names[-1]};"] if code in _WIDTHS else []
        inputs |= {i - count: names[-1]} if width else {}

    def substitute(match: re.Match[str]) -> str:
        number = match[2] or match[3]
        if number and int(number) >= len(names):
            raise UnsupportedError(f"the operand ${number} of inline assembly")
        return names[int(number)] if number else match[1] or "0"

    body = re.sub(r"//.*|/\*(?s:.*?)\*/", "", _PLACEHOLDER.sub(substitute, template))
    function = Function("", (), (), "\n".join(["{", *declarations, body, "}"]))
    _require_lanewise(function.statements, {*inputs.values()} - {*names[:count]})
    return _Block(function, names[:count], inputs)


def _require_lanewise(statements: tuple[Statement, ...], constants: set[str]) -> None:
    has_carry = False
    for statement in statements:
        if statement.opcode not in _LANEWISE:
            raise UnsupportedError(f"{statement.opcode} in inline assembly")
        if statement.opcode in _CARRYING and not has_carry:
            raise UnsupportedError("a carry that inline assembly takes from elsewhere")
        if constants & {*re.findall(r"%\w+", str(statement.operands[:1]))}:
            raise UnsupportedError("inline assembly that writes to an input")
        has_carry |= "cc" in statement.modifiers and not statement.guard


def _run(block: _Block, step: Step, inputs: dict[str, Words], filler: int) -> list[Words]:
    """Every register that is no input starts out as `filler`."""
    threads, target = step.threads, step.world.target
    assert isinstance(target, PtxTarget)
    warp = Warp(Launch(threads.shape, Memory()), target.arch)
    warp.function, warp.active = block.function, threads.active
    for name, width in block.function.widths.items():
        warp.registers[name] = inputs.get(
            name, np.full(threads.count, filler & ones(width), np.uint64)
        )
    try:
        warp.run(block.function.statements)
    except UndefinedError as error:
        raise UnsupportedError(f"a result of inline assembly in which {error}") from error
    return [*map(warp.read, block.outputs)]


def _in_any_element(flags: Flags | None) -> Flags | None:
    return flags if flags is None or flags.ndim == 1 else np.asarray(flags.any(axis=0))


def inline_assembly(step: Step, *operands: Value) -> Datum:
    assembly, *passed = step.instruction.operands
    assert isinstance(assembly, Metadata)
    types = [x for x in step.types if isinstance(x, Leaf)]
    if len(types) < len(operands):
        raise UnsupportedError("an aggregate as an operand of inline assembly")
    described = (
        (type.bits, int(signed(x.bits.ravel(), type.bits)[0]) if isinstance(y, Literal) else None)
        for type, x, y in zip(types, operands, passed, strict=True)
    )
    block = _parse(assembly.text, (*described,))
    inputs = {x: from_bytes(pack(operands[i].bits, types[i])) for i, x in block.inputs.items()}
    runs = zip(_run(block, step, inputs, 0), _run(block, step, inputs, -1), strict=True)
    is_poison = either(*(_in_any_element(x.poison) for x in operands))
    is_open = either(*(_in_any_element(x.is_open) for x in operands))

    def leaf(type: Leaf) -> Value:
        first, second = next(runs)
        if type.bits > 64:
            raise UnsupportedError("a result of inline assembly that is wider than 64 bits")
        value = Value(unpack(to_bytes(first, 8), type))
        return spoil(
            blur(value, either(is_open, first != second), element_of(type).bits), is_poison
        )

    return build(step.type, leaf)
