"""Values that all lanes of a warp compute, the inactive ones too. AMDGPU calls that WWM."""

from __future__ import annotations

from collections.abc import Callable

from difftest.ir.operations import Operation, Step
from difftest.ir.syntax import Function, Instruction, Name, Operand
from difftest.ir.values import Datum, choose, each, spoil
from difftest.machine.errors import UnsupportedError

_NOT_REPEATED = ("phi", "load", "alloca", "atomicrmw", "cmpxchg", "va_arg", "freeze")


def fill_inactive(step: Step, value: Datum, filling: Datum) -> Datum:
    """The inactive lanes get `filling`, which shows only on the way to `from_whole_warp`."""
    return choose(step.threads.active, value, filling)


def from_whole_warp(step: Step, value: Datum) -> Datum:
    """The reference gives it what `recompute` makes of its operand."""
    return value


def recompute(
    use: Step,
    function: Function,
    held: Callable[[Operand], Datum],
    prepared: Callable[[Instruction], tuple[Step, Operation]],
) -> Datum:
    """The operand of `use`, with all that leads to it done again in every lane.

    That ends where the inactive lanes are filled, or else at values of which they hold nothing.
    """
    threads, active = use.threads, use.threads.active
    if threads.shape.lanes != use.world.target.lanes:
        raise UnsupportedError("the lanes of a warp that hold no thread")
    definitions = {x.name: x for x in function.instructions}
    block = next(x.instructions for x in function.blocks if use.instruction in x.instructions)
    done: dict[Instruction, Datum] = {}

    def everywhere(operand: Operand) -> Datum:
        if not isinstance(operand, Name) or operand.name[0] == "@":
            return held(operand)
        source = definitions.get(operand.name)
        if source is None or not _is_repeatable(source):
            return each(lambda x: spoil(x, ~active), held(operand))
        if source not in done:
            done[source] = repeat(source)
        return done[source]

    def repeat(source: Instruction) -> Datum:
        (step, operation), is_call = prepared(source), source.opcode == "call"
        if operation is not fill_inactive:
            return operation(step, *map(everywhere, source.operands[is_call:]))
        if source not in block:
            raise UnsupportedError("a way to keep inactive lanes from one block to the next")
        return choose(active, held(source.operands[1]), everywhere(source.operands[2]))

    threads.are_coupled, threads.active = True, threads.in_blocks_of(active)
    result = everywhere(use.instruction.operands[1])
    threads.active = active & threads.alive
    return result


def _is_repeatable(instruction: Instruction) -> bool:
    if instruction.opcode != "call":
        return instruction.opcode not in _NOT_REPEATED
    takes_pointer = any("ptr" in str(x.type) for x in instruction.operands[1:])
    return instruction.callee.startswith("@llvm.") and not takes_pointer
