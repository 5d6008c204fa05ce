"""The lanes that take part in an instruction with a member mask. PTX ISA, "shfl.sync"."""

from collections.abc import Callable, Sequence

import numpy as np

from difftest.backends.nvptx.assembly import Statement, Term
from difftest.backends.nvptx.families.warp import MEMBERS
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.interpreter.warp import DivergenceError, Warp
from difftest.backends.nvptx.numerics import exchanges
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Values
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Words

WHOLE_WARP = 2**WARP_SIZE - 1
_SHARES = (0.6, 0.15, 0.1, 0.06, 0.05, 0.04)
"""Of the lanes, in each set. A large set can shuffle, and a small one can agree."""


def draw_members(rng: np.random.Generator) -> Words:
    """Masks that divide the warp into sets, whose members are not neighbours."""
    sets = rng.choice(len(_SHARES), WARP_SIZE, p=_SHARES)
    return exchanges.mask_of(sets[:, None] == sets)


def peers_of(values: Values, machine: PtxMachine) -> Flags:
    """For the reference, which cannot tell whether an inactive lane has exited."""
    masks, active = values.get(MEMBERS.name), machine.active(WARP_SIZE)
    if masks is not None and _waits_in_vain(active, ~active, masks):
        raise UndefinedError("a member mask names a lane that is elsewhere")
    return exchanges.peers_of(active, masks)


def exchange(
    warp: Warp,
    statement: Statement,
    compute: Callable[..., Sequence[Words | Flags]],
    sources: Sequence[Term],
    mask: Term | None,
) -> list[Words]:
    """For the interpreter: the registers that `compute(peers, *sources)` gives in each warp."""
    shape = warp.launch.shape

    def by_warp(register: Words | Flags) -> Words:
        padding = (0, 0), (0, WARP_SIZE - shape.lanes)
        return np.pad(register.reshape(shape.blocks, -1), padding).astype(np.uint64)

    registers = [by_warp(warp.read(term)) for term in sources]
    masks = None if mask is None else by_warp(warp.read(mask))
    active, elsewhere = by_warp(warp.active) != 0, by_warp(warp.alive & ~warp.active) != 0
    results = np.zeros((2, shape.blocks, WARP_SIZE), np.uint64)
    for block in np.flatnonzero(active.any(axis=1)):
        try:
            peers = exchanges.peers_of(active[block], None if masks is None else masks[block])
            if masks is not None and _waits_in_vain(active[block], elsewhere[block], masks[block]):
                raise DivergenceError(statement.mnemonic, active[block])
        except UndefinedError as error:
            raise error.by(block * shape.lanes + active[block].argmax()) from None
        for i, result in enumerate(compute(peers, *(x[block] for x in registers))):
            results[i, block] = result
    return [x[:, : shape.lanes].ravel() for x in results]


def _waits_in_vain(active: Flags, elsewhere: Flags, masks: Words) -> bool:
    return bool((exchanges.named_by(masks)[active] & elsewhere).any())
