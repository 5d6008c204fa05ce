"""Inline PTX means what the interpreter makes of it.

Outside a launch, it must work on a thread's registers alone.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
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
from difftest.ir.templates import Template
from difftest.ir.threads import Reason
from difftest.ir.types import Leaf, Pointer, element_of
from difftest.ir.values import Datum, Value, blur, build, either, leaves, spoil
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.launch import Launch
from difftest.machine.memory import Memory
from difftest.numerics.integers import Flags, from_bytes, ones, signed, to_bytes, wrap

_WIDTHS = {"b": 1, "c": 16, "h": 16, "r": 32, "f": 32, "l": 64, "N": 64, "d": 64}
"""Of the register that each constraint stands for."""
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
    inputs: dict[int, tuple[str, Leaf]]
    """The register and the type of each operand of the call that is given one."""
    objection: str | None
    """Why it is more than a function of a thread's operands, if it is."""


@lru_cache(maxsize=1024)
def _parse(text: str, operands: tuple[tuple[Leaf, int | None], ...]) -> _Block:
    """`operands` has the type of each, and its value if it is a constant."""
    template = Template.parse(text)
    count = template.outputs
    names, declarations, inputs = [], [], dict[int, tuple[str, Leaf]]()
    for i, code in enumerate(template.codes):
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
        inputs |= {i - count: (names[-1], type)} if type else {}
    body = re.sub(r"//.*|/\*(?s:.*?)\*/", "", template.filled(names))
    function = Function("", (), (), "\n".join(["{", *declarations, body, "}"]))
    written = {x for s in function.statements if s.opcode in _LANEWISE for x in _destinations(s)}
    if written & {name for name, _ in inputs.values()} - {*names[:count]}:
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


def _run(block: _Block, step: Step, operands: Sequence[Value], filler: int) -> Warp:
    """Every register that is no input starts out as `filler`."""
    threads, target = step.threads, step.world.target
    assert isinstance(target, PtxTarget)
    memory = Tracked(step.heap) if block.objection else Memory()
    warp = Warp(Launch(threads.shape, memory), Arch(target.arch.successor.sm))
    warp.function, warp.active, widths = block.function, threads.active, block.function.widths
    for name, width in widths.items():
        warp.registers[name] = np.full(threads.count, filler & ones(width), np.uint64)
    for i, (name, type) in block.inputs.items():
        warp.registers[name] = wrap(from_bytes(pack(operands[i].bits, type)), widths[name])
        if ticket := operands[i].ticket:
            warp.in_flight[name] = ticket
    try:
        warp.run(block.function.statements)
    except UndefinedError as error:
        if block.objection:
            raise
        raise UnsupportedError(f"a result of inline assembly in which {error}") from error
    return warp


def _unwritten(block: _Block, step: Step, operands: Sequence[Value], warp: Warp) -> list[Flags]:
    """For each output, the threads in which it depends on a register that was not written."""
    if block.objection or step.world.is_concrete:  # It may have effects, so it runs only once.
        fillers = {x: _FILLER & ones(max(block.function.widths[x], 2)) for x in block.outputs}
        return [warp.registers[name] == filler for name, filler in fillers.items()]
    other = _run(block, step, operands, ~_FILLER)
    return [warp.registers[name] != other.registers[name] for name in block.outputs]


def _in_any_element(flags: Flags | None) -> Flags | None:
    return flags if flags is None or flags.ndim == 1 else np.asarray(flags.any(axis=0))


def inline_assembly(step: Step, *data: Datum) -> Datum:
    """Of an aggregate, LLVM passes the first member."""
    assembly, *passed = step.instruction.operands
    assert isinstance(assembly, Metadata)
    types = [leaf for x in step.types for leaf, _ in islice(step.world.module.layout.leaves(x), 1)]
    operands = [value for x in data for value in islice(leaves(x), 1)]
    if len(operands) < len(data):
        raise UnsupportedError("an empty operand of inline assembly")
    described = (
        (type, int(signed(x.bits.ravel(), type.bits)[0]) if isinstance(y, Literal) else None)
        for type, x, y in zip(types, operands, passed, strict=True)
    )
    block = _parse(assembly.text, (*described,))
    is_poison = either(*(_in_any_element(x.poison) for x in operands))
    is_open = either(*(_in_any_element(x.is_open) for x in operands if x.origin is None))
    if block.objection:
        effects = (x.mnemonic for x in block.function.statements if x.opcode not in _LANEWISE)
        site = f"{step.instruction.name} = asm {'; '.join(effects)}"
        step.heap.memory.sync.site = site.removeprefix(" = ")
        if not step.heap.memory.sync.seat:
            raise UnsupportedError(
                f"{block.objection} in inline assembly, without --block or --arg"
            )
        reason = Reason("an operand of inline assembly is poison or open", False)
        step.threads.drop(either(is_poison, is_open), reason)
    else:
        is_open = either(*(_in_any_element(x.is_open) for x in operands))
    warp = _run(block, step, operands, _FILLER)
    outputs = zip(block.outputs, _unwritten(block, step, operands, warp), strict=True)

    def leaf(type: Leaf) -> Value:
        name, is_unwritten = next(outputs)
        if type.bits > 64:
            raise UnsupportedError("a result of inline assembly that is wider than 64 bits")
        value = Value(unpack(to_bytes(warp.registers[name], 8), type))
        value = spoil(blur(value, either(is_open, is_unwritten), element_of(type).bits), is_poison)
        value.ticket = warp.in_flight.get(name)
        return value

    return build(step.type, leaf)
