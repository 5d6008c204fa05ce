"""The lanes that take part in an instruction with a member mask. PTX ISA, "shfl.sync"."""

import numpy as np

from difftest.backends.nvptx.assembly import Statement, Term
from difftest.backends.nvptx.families.warp import MEMBERS
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.interpreter.warp import DivergenceError, Warp
from difftest.backends.nvptx.numerics import exchanges
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.semantics import Values
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Words

WHOLE_WARP = 2**WARP_SIZE - 1
_SHARES = (0.5, 0.25, 0.1, 0.06, 0.05, 0.04)
"""Of the lanes, in each set. A large set can shuffle, and a small one can agree."""


def draw_members(rng: np.random.Generator, machine: PtxMachine) -> Words:
    """Masks that divide the active lanes into sets, whose members are not neighbours."""
    sets = rng.choice(len(_SHARES), WARP_SIZE, p=_SHARES)
    return exchanges.mask_of((sets[:, None] == sets) & ACTIVE)


ACTIVE = np.ones(32, bool)


def peers_of(values: Values, machine: PtxMachine) -> Flags:
    """For the reference."""
    masks = values.get(MEMBERS.name)
    if masks is not None and _waits_in_vain(ACTIVE, ~ACTIVE, masks):
        raise UndefinedError("a member mask names a lane that is elsewhere")
    return exchanges.peers_of(ACTIVE, masks)


def peers_in(warp: Warp, statement: Statement, mask: Term | None) -> Flags:
    """For the interpreter. No lane waits for one that has exited."""
    if warp.count != WARP_SIZE:
        raise UnsupportedError(f"{statement.mnemonic} in anything but one warp")
    masks = None if mask is None else warp.read(mask)
    peers = exchanges.peers_of(warp.active, masks)
    if masks is not None and _waits_in_vain(warp.active, warp.alive & ~warp.active, masks):
        raise DivergenceError(statement.mnemonic, warp.active)
    return peers


def _waits_in_vain(active: Flags, elsewhere: Flags, masks: Words) -> bool:
    return bool((exchanges.named_by(masks)[active] & elsewhere).any())
