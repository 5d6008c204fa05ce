"""Allocating tensor memory, copying into it, and ordering what is done with it."""

from functools import cache

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.asynchronous_semantics import OWN_CTA, receives, take_mask
from difftest.backends.nvptx.families.tcgen05 import (
    COLUMNS,
    CTA_GROUPS,
    Alloc,
    Commit,
    Copy,
    Dealloc,
    Fence,
    Multicast,
    Relinquish,
    Shift,
    Wait,
)
from difftest.backends.nvptx.interpreter import history, mbarriers
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, allocate_cells, uniform
from difftest.backends.nvptx.interpreter.modifiers import Modifiers
from difftest.backends.nvptx.interpreter.threads import Inputs, per_thread, threads
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands, space_of
from difftest.backends.nvptx.interpreter.wiring import agreed
from difftest.backends.nvptx.numerics.mbarriers import MBARRIER_BYTES, Counts
from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.backends.nvptx.tensor_cores import tensor_memory, transfers
from difftest.backends.nvptx.tensor_cores.descriptors import TCGEN05_MARK, draw_descriptor
from difftest.backends.nvptx.tensor_cores.tensor_memory import (
    COLUMN_COUNTS,
    LANE,
    LANES,
    QUARTER,
    QUEUE,
    assume_group,
    draw_columns,
    require_group,
)
from difftest.machine.memory import WINDOW_BYTES, Memory
from difftest.machine.semantics import Semantics, Values, computes
from difftest.model.operands import Space
from difftest.numerics.integers import Flags, to_bytes, wrap
from difftest.numerics.layout import Words
from difftest.numerics.noise import noise

_GROUP = r"cta_group::[12]"


def _allocate(memory: Memory, group: int, space: Space, dst: Words, columns: Words) -> None:
    require_group(memory, group)
    memory.require(space, agreed(dst, "the destination"), 4, 4, [Space.SHARED])
    address = tensor_memory.allocate(memory, agreed(columns, "the number of columns"))
    memory.store_words(space, dst[:1], uniform(address)[:1], 4)


def _free(memory: Memory, group: int, address: Words, columns: Words) -> None:
    require_group(memory, group)
    count = agreed(columns, "the number of columns")
    tensor_memory.free(memory, agreed(address, "the address"), count)


def _relinquish(memory: Memory, lanes: Flags, group: int) -> None:
    require_group(memory, group)
    tensor_memory.relinquish(memory)
    history.issue(memory, lanes, ["tcgen05.relinquish_alloc_permit"], [])


def _wait(memory: Memory, lanes: Flags, opcode: str) -> None:
    memory.sync.commit(transfers.queue_of(opcode))
    memory.sync.wait(transfers.queue_of(opcode))
    history.issue(memory, lanes, ["tcgen05.wait", opcode], [])


def _fence(memory: Memory, lanes: Flags, side: str) -> None:
    """PTX ISA, "Specialized Inter-thread Synchronization for tcgen05 instructions"."""
    if side == "before":
        memory.sync.commit(QUEUE)
        memory.sync.wait(QUEUE)
    history.issue(memory, lanes, ["tcgen05.fence", side], [])


def _commit(memory: Memory, group: int, space: Space, mbarrier: int, mask: int) -> None:
    require_group(memory, group)
    if space is Space.GENERIC and mbarrier < WINDOW_BYTES:
        space = Space.SHARED  # The hardware takes the low bits, and Triton relies on that.
    if receives(mask):
        mbarriers.arrive_after(QUEUE, memory, space, uniform(mbarrier)[:1])


# The reference.


@computes
def _alloc(op: Alloc) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        assume_group(machine.memory, op.group)
        dst = machine.memory.allocate(op.space, noise(rng, 8), home=Space.SHARED)
        return {"dst": uniform(dst), COLUMNS.name: uniform(int(rng.choice(COLUMN_COUNTS)))}

    def apply(values: Values, machine: PtxMachine) -> Values:
        _allocate(machine.memory, op.group, op.space, values["dst"], values[COLUMNS.name])
        return {}

    edges = {COLUMNS.name: COLUMN_COUNTS}
    return Semantics(draw, apply, is_warp_wide=True, can_repeat=False, edges=edges)


@computes
def _dealloc(op: Dealloc) -> Semantics:
    counts = COLUMN_COUNTS[:-1]

    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        assume_group(machine.memory, op.group)
        address = draw_columns(rng, machine.memory, counts[-1], range(LANES))
        return {"taddr": uniform(address), COLUMNS.name: uniform(int(rng.choice(counts)))}

    def apply(values: Values, machine: PtxMachine) -> Values:
        _free(machine.memory, op.group, values["taddr"], values[COLUMNS.name])
        return {}

    return Semantics(draw, apply, is_warp_wide=True, can_repeat=False, edges={COLUMNS.name: counts})


@computes
def _without_operands(op: Relinquish | Wait | Fence) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        if isinstance(op, Relinquish):
            assume_group(machine.memory, op.group)
        return {}

    def apply(values: Values, machine: PtxMachine) -> Values:
        memory, lanes = machine.memory, machine.active(WARP_SIZE)
        if isinstance(op, Relinquish):
            _relinquish(memory, lanes, op.group)
        elif isinstance(op, Wait):
            _wait(memory, lanes, op.on)
        else:
            _fence(memory, lanes, op.side)
        return {}

    is_fence = isinstance(op, Fence)
    return Semantics(draw, apply, is_warp_wide=not is_fence, is_per_thread=is_fence)


@computes
def _copy(op: Copy) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Inputs:
        assume_group(memory := machine.memory, op.group)
        return {
            "taddr": draw_columns(rng, memory, transfers.ROW_WORDS, range(LANES)),
            "desc": draw_descriptor(rng, memory, transfers.source_of(op)) | TCGEN05_MARK,
        }

    def perform(inputs: Inputs, times: int, memory: Memory, arch: Arch) -> None:
        transfers.copy(op, memory, inputs["taddr"], inputs["desc"])

    return per_thread(op, draw, perform)


@computes
def _shift(op: Shift) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Inputs:
        assume_group(machine.memory, op.group)
        column = draw_columns(rng, machine.memory, transfers.ROW_WORDS, range(LANES))
        return {"taddr": column + LANE * int(rng.choice(range(0, LANES, QUARTER)))}

    def perform(inputs: Inputs, times: int, memory: Memory, arch: Arch) -> None:
        for _ in range(times):
            transfers.shift(memory, op.group, inputs["taddr"])

    return per_thread(op, draw, perform, issuers=1)


@computes
def _arrive(op: Commit) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        assume_group(machine.memory, op.group)
        counts = Counts.initial(rng.integers(1, 4, WARP_SIZE, np.uint64))
        cells = to_bytes(counts.words, MBARRIER_BYTES)
        addresses = allocate_cells(rng, machine.memory, op.space, cells, Space.SHARED)
        return {"mbar": addresses, "mask": uniform(OWN_CTA)}

    def perform(inputs: Inputs, times: int, memory: Memory, arch: Arch) -> None:
        for _ in range(times):
            _commit(memory, op.group, op.space, inputs["mbar"], inputs.get("mask", OWN_CTA))

    return per_thread(op, draw, perform, issuers=2)


# The interpreter.


def _group(statement: Statement) -> int:
    return Modifiers(statement.mnemonic).one(CTA_GROUPS, "cta_group::{}")


@instruction("tcgen05", rf"alloc\.{_GROUP}\.sync\.aligned(\.shared)?\.b32")
def alloc(warp: Warp, statement: Statement) -> None:
    dst, columns = map(warp.read, operands(statement, 2))
    _allocate(warp.memory, _group(statement), space_of(statement), dst, wrap(columns, 32))


@instruction("tcgen05", rf"dealloc\.{_GROUP}\.sync\.aligned\.b32")
def dealloc(warp: Warp, statement: Statement) -> None:
    address, columns = (wrap(warp.read(x), 32) for x in operands(statement, 2))
    _free(warp.memory, _group(statement), address, columns)


@instruction("tcgen05", rf"relinquish_alloc_permit\.{_GROUP}\.sync\.aligned")
def relinquish(warp: Warp, statement: Statement) -> None:
    _relinquish(warp.memory, warp.active, _group(statement))


@instruction("tcgen05", r"wait::(ld|st)\.sync\.aligned")
def wait(warp: Warp, statement: Statement) -> None:
    _wait(warp.memory, warp.active, statement.modifiers[0].removeprefix("wait::"))


@instruction("tcgen05", "fence::(before|after)_thread_sync")
def fence(warp: Warp, statement: Statement) -> None:
    _fence(warp.memory, warp.active, "before" if "before" in statement.mnemonic else "after")


@cache
def _decode_copy(mnemonic: str) -> Copy:
    modifiers, axis = Modifiers(mnemonic.replace("x2::", "x2_")), Copy.family.axis
    modifiers.require("cp")
    op = Copy(
        group=modifiers.one(CTA_GROUPS, "cta_group::{}"),
        shape=modifiers.one(axis("shape").values),
        multicast=modifiers.optional(Multicast),
        source=modifiers.optional(filter(None, axis("source").values), "b8x16.{}"),
    )
    return modifiers.finish(op)


@instruction("tcgen05", r"cp\..*")
def copy(warp: Warp, statement: Statement) -> None:
    op = _decode_copy(statement.mnemonic)
    for given, _ in threads(warp, statement):
        transfers.copy(op, warp.memory, given.address() % 2**32, given.scalar(64))


@instruction("tcgen05", rf"shift\.({_GROUP}\.down|down\.{_GROUP})")
def shift(warp: Warp, statement: Statement) -> None:
    for given, times in threads(warp, statement):
        address = given.address() % 2**32
        for _ in range(times):
            transfers.shift(warp.memory, _group(statement), address)


@instruction(
    "tcgen05",
    rf"commit\.{_GROUP}\.mbarrier::arrive::one(\.shared::cluster|\.multicast::cluster)*\.b64",
)
def commit(warp: Warp, statement: Statement) -> None:
    for given, times in threads(warp, statement):
        mbarrier, mask = given.address(), take_mask(statement, given)
        for _ in range(times):
            _commit(warp.memory, _group(statement), space_of(statement), mbarrier, mask)
