"""Follow every path through a function, with the registers that memory has yet to fill or read."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from difftest.backends.amdgpu.assembly import LABEL, Statement
from difftest.backends.amdgpu.counters import (
    EXPORTS,
    Queue,
    queues_of,
    returns,
    waits_of,
    writes_in_order,
)
from difftest.backends.amdgpu.hazards.flow import Flow, is_call
from difftest.backends.amdgpu.hazards.uses import EXEC, NONE, VCC, Registers, registers_in, use_of
from difftest.backends.amdgpu.targets import Isa

_WORDS = re.compile(r"\b(v\d+)\.([lh])\b")
_READS_VCC = re.compile(r"s_cbranch_vccn?z|v_div_fmas_.*|v_dual_cndmask_b32")
_CALLER = Statement("a load of the caller")


class Pending(NamedTuple):
    """An instruction that may be outstanding in a queue."""

    statement: Statement
    queue: Queue
    registers: Registers
    is_source: bool = False
    """Whether it has yet to read them. Otherwise it has yet to fill them."""


State = dict[Pending, int]
"""The fewest instructions that have followed each in its queue, on any path."""


class Effect(NamedTuple):
    """Its registers are halves, as in `v3.h`, because a load may fill only one."""

    reads: Registers
    writes: Registers
    queues: tuple[Queue, ...]
    starts: tuple[Pending, ...]
    waits: dict[str, int]


def first_missing_wait(lines: Sequence[Statement], flow: Flow, isa: Isa) -> str | None:
    """What is wrong, if a register is used before the wait that covers it.

    In LLVM's ABI, a function waits for its caller's loads, and for its own before it returns.
    """
    entries: dict[int, State] = {0: dict.fromkeys(_of_caller(isa) if flow.returns else (), 0)}
    starts = [0] if lines else []
    while starts:
        at = starts.pop(starts.index(min(starts)))
        state = {**entries[at]}
        while True:
            line, effect = lines[at], _effect(lines[at], isa)
            for counter, count in effect.waits.items():
                state = _after_wait(state, counter, count)
            if state and (wrong := next(_conflicts(state, line, isa, at in flow.returns), None)):
                return wrong
            state = {} if is_call(line) else _after_issue(state, effect)
            goals = flow.successors(at)
            if goals != [at + 1] or lines[at + 1].mnemonic == LABEL:
                break
            at += 1
        for goal in goals:
            old = entries.get(goal, {})
            new = old | {x: min(later, old.get(x, later)) for x, later in state.items()}
            if goal not in entries or new != old:
                entries[goal] = new
                starts += [goal] * (goal not in starts)
    return None


def _after_wait(state: State, counter: str, count: int) -> State:
    """A flat access is in two queues, but llc may know which memory it reaches. So either does."""
    over = {
        x.statement if x.statement.mnemonic.startswith("flat_") else x
        for x, later in state.items()
        if x.queue.counter == counter and x.queue.is_covered(later, count)
    }
    return {x: later for x, later in state.items() if x not in over and x.statement not in over}


def _after_issue(state: State, effect: Effect) -> State:
    if not effect.queues:
        return state
    aged = {x: n + (x.queue.is_ordered and x.queue in effect.queues) for x, n in state.items()}
    return {x: n for x, n in aged.items() if n < x.queue.depth} | dict.fromkeys(effect.starts, 0)


def _conflicts(state: State, line: Statement, isa: Isa, is_return: bool) -> Iterator[str]:
    effect = _effect(line, isa)
    for (first, queue, registers, is_source), later in state.items():
        if not is_source and not registers.isdisjoint(effect.reads):
            title = "the use of a load's result"
        elif not registers.isdisjoint(effect.writes):
            if not is_source and effect.starts and writes_in_order(first, line, isa):
                continue
            title = f"a write to {'the data of an export' if is_source else 'the result of a load'}"
        elif is_return and not is_source:
            title = "a return"
        else:
            continue
        wanted = f"{queue.counter}({later * queue.is_ordered})"
        name = first if first is _CALLER else f"`{first}`"
        yield f"{title} needs a wait for {wanted}: `{line}` has none after {name}"


@cache
def _of_caller(isa: Isa) -> list[Pending]:
    """It may have left any register to a load of any kind."""
    kinds = {"global_load": "v[0:255]", "ds_load": "v[0:255]", "s_load_": "s[0:105] vcc"}
    return [
        Pending(_CALLER, queue._replace(is_ordered=False), _halves(registers_in(names)))
        for mnemonic, names in kinds.items()
        for queue in queues_of(Statement(mnemonic), isa)
    ]


@lru_cache(maxsize=8192)
def _effect(statement: Statement, isa: Isa) -> Effect:
    reads, writes = _operands(statement)
    if statement.partner:
        others = _operands(statement.partner)
        reads, writes = reads | others[0], writes | others[1]
    queues = queues_of(statement, isa)
    starts = [
        Pending(statement, x, reads | _halves(EXEC), is_source=True)
        if x.counter == EXPORTS and x.kind != "parameter"
        else Pending(statement, x, writes if returns(statement) else NONE)
        for x in queues
    ]
    started = tuple(x for x in starts if x.registers)
    return Effect(reads, writes, queues, started, waits_of(statement, isa))


def _operands(statement: Statement) -> tuple[Registers, Registers]:
    """The halves that it reads, and those that it writes."""
    use, mnemonic = use_of(statement.single), statement.mnemonic
    if mnemonic == LABEL or mnemonic.startswith(("s_wait", "s_branch")):
        return NONE, NONE
    reads = _halves(use.reads | (VCC if _READS_VCC.fullmatch(mnemonic) else NONE))
    writes, (first, *rest) = _halves(use.writes), statement.operands or ("",)
    if "_d16" in mnemonic and not mnemonic.endswith(("xy", "xyz", "xyzw")):
        writes = frozenset(x for x in writes if x.endswith("h" if "_hi" in mnemonic else "l"))
    return reads - _unnamed(rest if writes else (first, *rest)), writes - _unnamed([first])


def _halves(registers: Registers) -> Registers:
    return frozenset(f"{x}.{half}" for x in registers for half in "lh")


def _unnamed(operands: Sequence[str]) -> Registers:
    """The other halves of the registers of which these name only one."""
    text = " ".join(operands)
    if not (named := _WORDS.findall(text)):
        return NONE
    whole = registers_in(_WORDS.sub("", text))
    return _halves(frozenset(x for x, _ in named) - whole) - {f"{x}.{half}" for x, half in named}
