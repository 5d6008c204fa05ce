"""The kernel that calls a program's function as the interpreter does.

Its buffer holds global memory, and behind that the images of shared and local memory. It copies
those in and out, and moves each pointer in `io` from the executor's addresses to the GPU's.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from difftest.backends.nvptx.harness import Trial
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import UnsupportedError
from difftest.machine.memory import Memory, window
from difftest.model.code import Module
from difftest.model.operands import Space

ALIGNMENT = 1024
"""A swizzle's pattern repeats after so many bytes."""
_PATIENCE = 200_000_000
"""Nanoseconds to wait for the bytes that an mbarrier expects."""
_MAX_TRANSACTION = 2**20 - 1
_PARAMETER = re.compile(r"(\.param (?:\.align \d+ )?\.[bfsu](\d+)) [\w$]+(?:\[(\d+)\])?")


class Mbarrier(NamedTuple):
    offset: int
    """Where it lies in shared memory."""
    size: int
    """The bytes that are to arrive."""
    total: int
    """What the executor has in its place, once they have."""


def starts(memory: Memory) -> dict[Space, int]:
    """Where the image of each state space lies in the buffer."""
    found, end = {}, 0
    for space in (Space.GLOBAL, Space.SHARED, Space.LOCAL):
        found[space] = end
        end += room(memory, space)
    return found


def room(memory: Memory, space: Space) -> int:
    size = len(memory.arenas[space].content)
    return size + -size % ALIGNMENT


def kernel_for(
    module: Module, trial: Trial, constants: bytes, mbarriers: Sequence[Mbarrier]
) -> str:
    """`module`, with a kernel of the parameters `buffer` and `image`, which is param memory."""
    memory, io = trial.memory, trial.io - trial.memory.arenas[Space.GLOBAL].base
    variables = [f".extern .shared .align {ALIGNMENT} .b8 shared_image[];"]
    if constants:
        content = ", ".join(map(str, constants))
        variables.append(f".const .align 128 .b8 const_image[{len(constants)}] = {{{content}}};")
    body = [
        ".reg .pred %p;",
        ".reg .b32 %lane, %turn;",
        ".reg .b16 %old, %new;",
        ".reg .b64 %buffer, %io, %at, %to, %x, %deadline;",
        f".local .align 128 .b8 local_image[{room(memory, Space.LOCAL) or 1}];",
        "ld.param.b64 %buffer, [buffer];",
        "mov.u32 %lane, %laneid;",
        f"mad.wide.u32 %io, %lane, {trial.frame_bytes}, %buffer;",
        f"add.s64 %io, %io, {io};",
        *_copy_in(memory),
        *_move_pointers(trial, "add"),
        *_expect(mbarriers),
        *_call(module, trial),
        *_await(mbarriers),
        *_move_pointers(trial, "sub"),
        *_copy_out(memory),
    ]
    parameter = f".param .align 64 .b8 image[{len(memory.arenas[Space.PARAM].content) or 1}]"
    head = f".visible .entry kernel(.param .b64 buffer, {parameter})"
    return "\n".join([module.preamble, *variables, module.function, head, "{", *body, "}", ""])


_TOGETHER = "bar.sync 0;"


def _each_byte(memory: Memory, space: Space, label: str, *lines: str) -> Iterator[str]:
    """With `%at` in the buffer and `%to` in the space. Each lane has all of local memory."""
    if size := room(memory, space):
        yield "cvt.u64.u32 %x, %lane;" if space is Space.SHARED else "mov.u64 %x, 0;"
        yield f"{label}_{space}: mov.u64 %to, {space}_image;"
        yield "add.s64 %to, %to, %x;"
        yield "add.s64 %at, %buffer, %x;"
        yield f"add.s64 %at, %at, {starts(memory)[space]};"
        yield from lines
        yield f"add.s64 %x, %x, {WARP_SIZE if space is Space.SHARED else 1};"
        yield f"setp.lt.u64 %p, %x, {size};"
        yield f"@%p bra {label}_{space};"
        yield _TOGETHER


def _copy_in(memory: Memory) -> Iterator[str]:
    for space in (Space.SHARED, Space.LOCAL):
        yield from _each_byte(
            memory, space, "in", "ld.global.b8 %old, [%at];", f"st.{space}.b8 [%to], %old;"
        )


def _copy_out(memory: Memory) -> Iterator[str]:
    """A lane stores only what it has changed, since its local memory is one copy of many."""
    for space in (Space.SHARED, Space.LOCAL):
        yield from _each_byte(
            *(memory, space, "out"),
            "ld.volatile.global.b8 %old, [%at];",
            f"ld.{space}.b8 %new, [%to];",
            "setp.ne.b16 %p, %old, %new;",
            _TOGETHER,
            "@%p st.volatile.global.b8 [%at], %new;",
        )


def _move_pointers(trial: Trial, verb: str) -> Iterator[str]:
    for slot, space, home in trial.pointers:
        start = trial.memory.arenas[home].base
        symbol = {Space.GLOBAL: "%buffer", Space.PARAM: "image"}.get(home, f"{home}_image")
        yield f"mov.u64 %to, {symbol};"
        if space is Space.GENERIC:
            yield f"cvta.{home}.u64 %to, %to;"
            start += window(home)
        yield f"sub.s64 %to, %to, {start};"
        yield f"ld.volatile.global.b64 %x, [%io+{slot}];"
        yield f"{verb}.s64 %x, %x, %to;"
        yield f"st.volatile.global.b64 [%io+{slot}], %x;"


def _call(module: Module, trial: Trial) -> Iterator[str]:
    head = module.function.partition("{")[0]
    name = head.rpartition("(")[0].split()[-1]
    slots = [None, *(trial.script.slots[value.name] for value in trial.script.parameters)]
    lines = ["{"]
    for i, (type, bits, length) in enumerate(_PARAMETER.findall(head)):
        lines.append(f"{type} argument{i}{length and f'[{length}]'};")
        lines.append(f"ld.volatile.global.b64 %x, [%io+{slots[i]}];" if i else "mov.b64 %x, %io;")
        lines.append(f"st.param.b{int(bits) * int(length or 1)} [argument{i}], %x;")
    lines += [f"call {name}, ({', '.join(f'argument{i}' for i in range(len(slots)))});", "}"]
    if not trial.is_asynchronous:
        yield from (*lines, _TOGETHER)
        return
    # In the executor the lanes issue their copies in order, and each completes at once.
    yield from ("fence.proxy.async;", _TOGETHER, "mov.u32 %turn, 0;")
    yield from ("turn: setp.ne.u32 %p, %turn, %lane;", "@%p bra next;", *lines)
    yield from ("cp.async.bulk.commit_group;", "cp.async.bulk.wait_group 0;", f"next: {_TOGETHER}")
    yield from ("add.u32 %turn, %turn, 1;", f"setp.lt.u32 %p, %turn, {WARP_SIZE};", "@%p bra turn;")


def _expect(mbarriers: Sequence[Mbarrier]) -> Iterator[str]:
    for offset, size, _ in mbarriers:
        if size > _MAX_TRANSACTION:
            raise UnsupportedError("more bytes than an mbarrier can count")
        yield "setp.eq.u32 %p, %lane, 0;"
        yield f"@%p mbarrier.init.shared.b64 [shared_image+{offset}], 1;"
        yield f"@%p mbarrier.expect_tx.shared.b64 [shared_image+{offset}], {size};"


def _await(mbarriers: Sequence[Mbarrier]) -> Iterator[str]:
    """One that completes gets the executor's count. One that does not then shows as wrong."""
    for offset, _, total in mbarriers:
        mbarrier = f"[shared_image+{offset}]"
        yield "setp.ne.u32 %p, %lane, 0;"
        yield f"@%p bra done{offset};"
        yield f"mbarrier.arrive.shared.b64 _, {mbarrier};"
        yield "mov.u64 %deadline, %globaltimer;"
        yield f"add.s64 %deadline, %deadline, {_PATIENCE};"
        yield f"wait{offset}: mov.u64 %x, %globaltimer;"
        yield "setp.gt.u64 %p, %x, %deadline;"
        yield f"@%p bra done{offset};"
        yield f"mbarrier.test_wait.parity.shared.b64 %p, {mbarrier}, 0;"
        yield f"@!%p bra wait{offset};"
        yield f"mbarrier.inval.shared.b64 {mbarrier};"
        yield f"st.shared.b64 {mbarrier}, {total:#x};"
        yield f"done{offset}: {_TOGETHER}"
