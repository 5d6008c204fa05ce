"""Copies and prefetches of a range of bytes."""

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.asynchronous_semantics import (
    BULK_COPIES,
    OWN_CTA,
    TO_GLOBAL,
    TO_SHARED,
    completing,
    draw_signal,
    form,
    receives,
    skip_policy,
    take_mask,
)
from difftest.backends.nvptx.families.bulk import (
    BulkApplyPriority,
    BulkGroup,
    BulkLoad,
    BulkPrefetch,
    BulkStore,
    Scope,
    Step,
)
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.interpreter.threads import Inputs, per_thread, threads
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands, spaces_of
from difftest.backends.nvptx.targets import Arch
from difftest.machine.errors import TrapError, UndefinedError
from difftest.machine.memory import Memory
from difftest.machine.semantics import Semantics, Values, computes
from difftest.model.operands import Space
from difftest.numerics.noise import noise

CHUNK = 16
"""Addresses and sizes are multiples of this."""
WHOLE_CHUNK = 2**CHUNK - 1
"""The byte mask that leaves out nothing."""

Pointer = tuple[Space, int]


def _require_chunks(*numbers: int) -> None:
    if any(number % CHUNK for number in numbers):
        raise UndefinedError(f"a bulk address or size is no multiple of {CHUNK}")


def _copy(
    memory: Memory,
    destination: Pointer,
    source: Pointer,
    size: int,
    margins: tuple[int, int] = (0, 0),
    byte_mask: int = WHOLE_CHUNK,
) -> None:
    """The margins are not read. The ISA leaves their copies indeterminate; here they stay."""
    (to, dst), (of, src), (left, right) = destination, source, margins
    _require_chunks(dst, src, size)
    if max(margins) >= CHUNK:
        raise UndefinedError(f"up to {CHUNK - 1} bytes can be ignored, not {max(margins)}")
    memory.require(to, dst, size, CHUNK)
    offsets = np.arange(left, max(left, size - right), dtype=np.uint64)
    offsets = offsets[byte_mask >> offsets % CHUNK & 1 == 1]
    memory.store(to, dst + offsets, memory.load(of, src + offsets, 1))


# The reference.


def _draw_buffers(rng: np.random.Generator, memory: Memory, **spaces: Space) -> Inputs:
    """Each has a chunk to spare at either end, to be written by a copy that is too long."""
    size = CHUNK * int(rng.integers(2, 17))
    return {"size": size} | {
        name: memory.allocate(space, noise(rng, size + 2 * CHUNK), CHUNK) + CHUNK
        for name, space in spaces.items()
    }


@computes
def _load(op: BulkLoad) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Inputs:
        left, right = rng.permutation([0, CHUNK - 1] if special else np.arange(CHUNK))[:2].tolist()
        buffers = _draw_buffers(rng, machine.memory, dst=op.dst, src=Space.GLOBAL)
        return buffers | draw_signal(rng, machine.memory) | {"left": left, "right": right}

    def perform(x: Inputs, times: int, memory: Memory, arch: Arch) -> None:
        if receives(x.get("mask", OWN_CTA)):
            margins = x.get("left", 0), x.get("right", 0)
            with completing(memory, x["mbar"], times * x["size"]):
                _copy(memory, (op.dst, x["dst"]), (Space.GLOBAL, x["src"]), x["size"], margins)

    return per_thread(op, draw, perform, free=["policy"])


@computes
def _store(op: BulkStore) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Inputs:
        buffers = _draw_buffers(rng, machine.memory, dst=op.dst, src=Space.SHARED)
        return buffers | draw_signal(rng, machine.memory) if op.dst is Space.CLUSTER else buffers

    def perform(x: Inputs, times: int, memory: Memory, arch: Arch) -> None:
        mask = x.get("mask", WHOLE_CHUNK)
        with completing(memory, x.get("mbar"), times * x["size"]):
            _copy(memory, (op.dst, x["dst"]), (Space.SHARED, x["src"]), x["size"], byte_mask=mask)

    return per_thread(op, draw, perform, free=["policy", "mask"])


@computes
def _touch(op: BulkPrefetch | BulkApplyPriority) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Inputs:
        return _draw_buffers(rng, machine.memory, src=Space.GLOBAL)

    def perform(x: Inputs, times: int, memory: Memory, arch: Arch) -> None:
        _require_chunks(x["size"])
        memory.require(Space.GLOBAL, x["src"], x["size"], CHUNK)

    return per_thread(op, draw, perform, free=["policy"])


@computes
def _group(op: BulkGroup) -> Semantics:
    def apply(values: Values, machine: PtxMachine) -> Values:
        if op.step is Step.COMMIT:
            machine.memory.sync.commit(BULK_COPIES)
        else:
            machine.memory.sync.wait(BULK_COPIES, op.pending)
        return {}

    return Semantics(lambda *_: {}, apply, is_per_thread=True)


# The interpreter.

_DIRECTIONS = (
    [Space.SHARED, Space.GLOBAL],
    [Space.CLUSTER, Space.GLOBAL],
    [Space.CLUSTER, Space.SHARED],
    [Space.GLOBAL, Space.SHARED],
)
_OPTIONS = ("ignore_oob", "cp_mask", "weak", "relaxed", *Scope, "b128")


@instruction("cp", form(r"async\.bulk", *TO_SHARED, *TO_GLOBAL, *_OPTIONS))
def copy(warp: Warp, statement: Statement) -> None:
    if spaces_of(statement) not in _DIRECTIONS:
        raise TrapError(f"there is no {statement.mnemonic}")
    to, of = spaces_of(statement)
    for own, times in threads(warp, statement):
        destination, source, size = own.address(), own.address(), own.scalar(32)
        is_ragged = "ignore_oob" in statement.modifiers
        margins = (own.scalar(32), own.scalar(32)) if is_ragged else (0, 0)
        mbarrier = None if to is Space.GLOBAL else own.address()
        ctas = take_mask(statement, own)
        skip_policy(statement, own)
        mask = own.scalar(16) if "cp_mask" in statement.modifiers else WHOLE_CHUNK
        if receives(ctas):
            with completing(warp.memory, mbarrier, times * size):
                _copy(warp.memory, (to, destination), (of, source), size, margins, mask)


@instruction("cp", form(r"async\.bulk\.prefetch", "global"))
@instruction("applypriority", form(r"async\.bulk", "global", "bulk_group"))
def touch(warp: Warp, statement: Statement) -> None:
    for own, _ in threads(warp, statement):
        source, size = own.address(), own.scalar(32)
        skip_policy(statement, own)
        _require_chunks(size)
        warp.memory.require(Space.GLOBAL, source, size, CHUNK)


@instruction("cp", r"async\.bulk\.(commit_group|wait_group(\.read)?)")
def group(warp: Warp, statement: Statement) -> None:
    """Here a copy that has read its source has also written its destination."""
    if "commit_group" in statement.modifiers:
        warp.memory.sync.commit(BULK_COPIES)
    else:
        warp.memory.sync.wait(BULK_COPIES, int(warp.read(operands(statement, 1)[0])[0]))
