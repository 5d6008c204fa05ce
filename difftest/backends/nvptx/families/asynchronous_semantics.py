"""What the bulk and the tensor copies share. Their cluster has one CTA."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.interpreter import mbarriers
from difftest.backends.nvptx.interpreter.threads import Operands
from difftest.backends.nvptx.numerics.mbarriers import MAX_COUNT, MBARRIER_BYTES, Counts
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory
from difftest.model.operands import Space

OWN_CTA = 1
"""The multicast mask that names just this CTA."""
BULK_COPIES = "cp.async.bulk"
"""The queue of those that complete in groups."""


def draw_signal(rng: np.random.Generator, memory: Memory) -> dict[str, int]:
    """The mbarrier and the multicast mask of a copy to shared memory."""
    counts = Counts.initial(rng.integers(1, MAX_COUNT, 1, np.uint64))
    mbarrier = memory.allocate(Space.SHARED, counts.words, MBARRIER_BYTES)
    return {"mbar": mbarrier, "mask": OWN_CTA}


@contextmanager
def completing(memory: Memory, mbarrier: int | None, size: int = 0) -> Iterator[None]:
    """Around a copy that tells an mbarrier of its bytes, or else joins the open bulk group.

    PTX ISA, "Completion Mechanisms for Asynchronous Copy Operations".
    """
    queue = BULK_COPIES if mbarrier is None else (BULK_COPIES, mbarrier)
    with memory.sync.asynchronously(queue):
        yield
    if mbarrier is not None:
        address, sizes = np.array([[mbarrier], [size]], np.uint64)
        memory.sync.commit(queue)
        mbarriers.update(memory, Space.SHARED, address, Counts.complete, sizes, queue=queue)


def receives(mask: int) -> bool:
    """Whether this CTA is among those of a multicast."""
    if mask & ~OWN_CTA:
        raise UndefinedError(f"the multicast mask {mask:#x} names a CTA outside the cluster")
    return mask == OWN_CTA


def take_mask(statement: Statement, operands: Operands) -> int:
    for modifier in statement.modifiers:
        if modifier.startswith("multicast::cluster"):
            return operands.scalar(32 if modifier.endswith("::32b") else 16)
    return OWN_CTA


def skip_policy(statement: Statement, operands: Operands) -> None:
    if "L2::cache_hint" in statement.modifiers:
        operands.scalar(64)


def form(head: str, *modifiers: str) -> str:
    """A regex for a mnemonic with these modifiers in any order, and with any cache qualifiers."""
    return rf"{head}(\.({'|'.join(modifiers)}|L2(::\w+)?))*"


TO_SHARED = (
    *("shared", "shared::cluster", "global", "mbarrier::complete_tx::bytes"),
    *(r"mbarrier::report::[\w:]+", "multicast::cluster(::16b|::32b)?"),
)
TO_GLOBAL = ("global", "shared", "bulk_group")
