"""What barriers and fences mean. The back ends' platforms give the intrinsics their names."""

from collections.abc import Iterator
from contextlib import contextmanager

from difftest.ir.operations import Step, defines
from difftest.ir.values import Datum, Value

UNFENCED = "unfenced"
"""Where a barrier alone orders no access, this queue holds those that no fence has followed."""


def _meet(step: Step) -> None:
    threads = step.threads
    if not step.heap.memory.sync.seat or (threads.active != threads.alive).any():
        threads.require_whole_blocks("a barrier")
    step.heap.conflicts.barrier()


def barrier(step: Step, *number: Value) -> Datum:
    _meet(step)
    step.heap.memory.sync.barrier(int(number[0].bits[0]) if number else 0)
    return ()


def arrive(step: Step) -> Datum:
    """The first half of a barrier."""
    _meet(step)
    step.heap.memory.sync.arrive(0)
    return ()


def leave(step: Step) -> Datum:
    _meet(step)
    step.heap.memory.sync.leave(0)
    return ()


def warp_barrier(step: Step) -> Datum:
    _meet(step)
    step.heap.memory.sync.converge()
    return ()


@defines("fence")
def fence(step: Step, *operands: Datum) -> Datum:
    sync = step.heap.memory.sync
    sync.commit(UNFENCED)
    sync.wait(UNFENCED)
    return ()


@contextmanager
def atomically(step: Step) -> Iterator[None]:
    fence(step)
    with step.heap.memory.sync.atomically():
        yield
