"""Inline PTX means what the interpreter makes of it.

Outside a launch, it must work on a thread's registers alone.
LangRef, "Inline Assembler Expressions".
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from difftest.backends.nvptx.assembly import LABEL, Statement
from difftest.backends.nvptx.declarations import Function
from difftest.backends.nvptx.interpreter.warp import Warp
from difftest.backends.nvptx.numerics.floats import APPROXIMATED, EXACT
from difftest.backends.nvptx.targets import Arch, PtxTarget
from difftest.ir.encoding import pack, unpack
from difftest.ir.families import Tracked
from difftest.ir.operations import Step
from difftest.ir.syntax import Literal, Metadata
from difftest.ir.threads import Reason
from difftest.ir.tokens import bare
from difftest.ir.types import Leaf, Pointer, element_of
from difftest.ir.values import Datum, Value, blur, build, either, spoil
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.launch import Launch
from difftest.machine.memory import Memory
from difftest.numerics.integers import Flags, from_bytes, ones, signed, to_bytes, wrap
from difftest.numerics.layout import Words

_WIDTHS = {"b": 1, "c": 16, "h": 16, "r": 32, "f": 32, "l": 64, "N": 64, "d": 64}
"""Of the register that each constraint stands for."""
_PLACEHOLDER = re.compile(r"\$(?:(\$)|(\d+)|\{(\d+)(?::r)?\}|\{:uid\})")
_FILLER = 0xC2B2_AE3D_27D4_EB4F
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
    objection: str | None
    """Why it is more than a function of a thread's operands, if it is."""


@lru_cache(maxsize=1024)
def _parse(text: str, operands: tuple[tuple[Leaf, int | None], ...]) -> _Block:
    """`operands` has the type of each, and its value if it is a constant."""
    template, constraints = (bare(f"@{x}") for x in re.findall(r'"[^"]*"', text))
    codes = [x for x in constraints.split(",") if x and not x.startswith("~")]
    count = sum(code.startswith("=") for code in codes)
    names, declarations, inputs = [], [], dict[int, str]()
    for i, code in enumerate(x.lstrip("=&") for x in codes):
        type, constant = operands[i - count] if 0 <= i - count < len(operands) else (None, None)
        if code in ("n", "i") and constant is not None:
            names.append(str(constant))
            continue
        is_known = code in _WIDTHS or code.isdigit()
        # A pointer is cut to its register, which is enough for shared memory.
        fits = not type or isinstance(type, Pointer) or _WIDTHS.get(code, 0) in (0, _room(type))
        if not is_known or not fits:
            raise UnsupportedError(f"the constraint {code} of inline assembly, for that type")
        names.append(f"%operand_{code if code.isdigit() else i}")
        declarations += [f".reg .b{_WIDTHS[code]} {names[-1]};"] if code in _WIDTHS else []
        inputs |= {i - count: names[-1]} if type else {}

    def substitute(match: re.Match[str]) -> str:
        number = match[2] or match[3]
        if number and int(number) >= len(names):
            raise UnsupportedError(f"the operand ${number} of inline assembly")
        return names[int(number)] if number else match[1] or "0"

    body = re.sub(r"//.*|/\*(?s:.*?)\*/", "", _PLACEHOLDER.sub(substitute, template))
    function = Function("", (), (), "\n".join(["{", *declarations, body, "}"]))
    written = {x for s in function.statements if s.opcode in _LANEWISE for x in _destinations(s)}
    if written & {*inputs.values()} - {*names[:count]}:
        raise UnsupportedError("inline assembly that writes to an input")
    return _Block(function, names[:count], inputs, _objection(function.statements))


def _room(type: Leaf) -> int:
    """PTX has no registers of eight bits."""
    return 16 if type.bits == 8 else type.bits


def _destinations(statement: Statement) -> list[str]:
    return re.findall(r"%\w+", str(statement.operands[:1]))


def _objection(statements: tuple[Statement, ...]) -> str | None:
    has_carry = False
    for statement in statements:
        if statement.opcode in _CARRYING and not has_carry:
            raise UnsupportedError("a carry that inline assembly takes from elsewhere")
        has_carry |= "cc" in statement.modifiers and not statement.guard
    return next((x.opcode for x in statements if x.opcode not in _LANEWISE), None)


def _run(block: _Block, step: Step, inputs: dict[str, Words], filler: int) -> list[Words]:
    """Every register that is no input starts out as `filler`."""
    threads, target = step.threads, step.world.target
    assert isinstance(target, PtxTarget)
    memory = Tracked(step.heap) if block.objection else Memory()
    warp = Warp(Launch(threads.shape, memory), Arch(target.arch.successor.sm))
    warp.function, warp.active = block.function, threads.active
    for name, width in block.function.widths.items():
        start = inputs.get(name, np.full(threads.count, filler & ones(width), np.uint64))
        warp.registers[name] = wrap(start, width)
    try:
        warp.run(block.function.statements)
    except UndefinedError as error:
        if block.objection:
            raise
        raise UnsupportedError(f"a result of inline assembly in which {error}") from error
    return [warp.registers[name] for name in block.outputs]


def _outputs(block: _Block, step: Step, inputs: dict[str, Words]) -> Iterator[tuple[Words, Flags]]:
    """Each with the threads in which it depends on a register that was not written."""
    if block.objection or step.world.is_concrete:  # It may have effects, so it runs only once.
        for name, bits in zip(block.outputs, _run(block, step, inputs, _FILLER), strict=True):
            yield bits, bits == _FILLER & ones(max(block.function.widths[name], 2))
    else:
        for first, second in zip(*(_run(block, step, inputs, x) for x in (0, -1)), strict=True):
            yield first, first != second


def _in_any_element(flags: Flags | None) -> Flags | None:
    return flags if flags is None or flags.ndim == 1 else np.asarray(flags.any(axis=0))


def inline_assembly(step: Step, *operands: Value) -> Datum:
    assembly, *passed = step.instruction.operands
    assert isinstance(assembly, Metadata)
    types = [x for x in step.types if isinstance(x, Leaf)]
    if len(types) < len(operands):
        raise UnsupportedError("an aggregate as an operand of inline assembly")
    described = (
        (type, int(signed(x.bits.ravel(), type.bits)[0]) if isinstance(y, Literal) else None)
        for type, x, y in zip(types, operands, passed, strict=True)
    )
    block = _parse(assembly.text, (*described,))
    inputs = {x: from_bytes(pack(operands[i].bits, types[i])) for i, x in block.inputs.items()}
    is_poison = either(*(_in_any_element(x.poison) for x in operands))
    is_open = either(*(_in_any_element(x.is_open) for x in operands if x.origin is None))
    if block.objection:
        if not step.heap.memory.sync.seat:
            raise UnsupportedError(
                f"{block.objection} in inline assembly, without --block or --arg"
            )
        reason = Reason("an operand of inline assembly is poison or open", False)
        step.threads.drop(either(is_poison, is_open), reason)
    else:
        is_open = either(*(_in_any_element(x.is_open) for x in operands))
    outputs = iter([*_outputs(block, step, inputs)])

    def leaf(type: Leaf) -> Value:
        bits, is_unwritten = next(outputs)
        if type.bits > 64:
            raise UnsupportedError("a result of inline assembly that is wider than 64 bits")
        value = Value(unpack(to_bytes(bits, 8), type))
        return spoil(blur(value, either(is_open, is_unwritten), element_of(type).bits), is_poison)

    return build(step.type, leaf)
