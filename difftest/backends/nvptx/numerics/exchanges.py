"""What a lane gets from the others. `peers[i, j]` says whether lane j takes part with lane i."""

import numpy as np

from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import UndefinedError
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Ints, Words
from difftest.numerics.scalars import OPERATIONS, ScalarType

_LANES = np.arange(WARP_SIZE)
_BITS = np.uint64(1) << _LANES.astype(np.uint64)
_CANONICAL_NAN = 0x7FFF_FFFF


def mask_of(lanes: Flags) -> Words:
    """From [lane, lane] to a mask for each lane."""
    mask: Words = (lanes * _BITS).sum(axis=-1)
    return mask


def named_by(masks: Words) -> Flags:
    named: Flags = masks[:, None] & _BITS != 0
    return named


def peers_of(active: Flags, masks: Words | None) -> Flags:
    """Without member masks, all active lanes take part."""
    if masks is None:
        return np.tile(active, (WARP_SIZE, 1))
    named = named_by(masks)
    if (active & ~named.diagonal()).any():
        raise UndefinedError("a lane is not in its own member mask")
    peers = named & active & active[:, None]
    if (peers & (mask_of(peers)[:, None] != mask_of(peers))).any():
        raise UndefinedError("a lane waits for one that has another member mask")
    return peers


def source_lanes(mode: str, b: Words, c: Words) -> tuple[Ints, Flags]:
    """The lane that each lane reads, and whether the one it asked for was in range."""
    step, clamp, segment = ((x & np.uint64(31)).astype(np.int64) for x in (b, c, c >> np.uint64(8)))
    first = _LANES & segment
    bound = first | clamp & ~segment
    wanted = {
        "up": _LANES - step,
        "down": _LANES + step,
        "bfly": _LANES ^ step,
        "idx": first | step & ~segment,
    }[mode]
    is_in_range = wanted >= bound if mode == "up" else wanted <= bound
    return np.where(is_in_range, wanted, _LANES), is_in_range


def vote(mode: str, peers: Flags, a: Flags) -> Words:
    ayes, noes = mask_of(peers & a), mask_of(peers & ~a)
    outcomes = {"all": noes == 0, "any": ayes != 0, "uni": (ayes == 0) | (noes == 0)}
    return np.asarray(outcomes.get(mode, ayes), np.uint64)


def match(mode: str, peers: Flags, a: Words) -> Words:
    alike = mask_of(peers & (a[:, None] == a))
    return alike if mode == "any" else alike * (alike == mask_of(peers))


def reduce(name: str, type: ScalarType, peers: Flags, a: Words, *, keeps_nan: bool) -> Words:
    """Neighbours are combined pairwise, since no result depends on the order."""
    terms, present = np.tile(a & type.mask, (WARP_SIZE, 1)), peers
    while terms.shape[1] > 1:
        left, right, has_left, has_right = (x[:, i::2] for x in (terms, present) for i in (0, 1))
        both = OPERATIONS[name](type, left, right) & type.mask
        terms = np.where(has_left & has_right, both, np.where(has_left, left, right))
        present = has_left | has_right
    if not type.is_float:
        return terms[:, 0]
    is_nan = np.isnan(type.decode(terms[:, 0]))
    is_nan |= keeps_nan & (peers & np.isnan(type.decode(a & type.mask))).any(axis=1)
    return np.where(is_nan, np.uint64(_CANONICAL_NAN), terms[:, 0])


def leaders(peers: Flags) -> Words:
    """The ISA says only that the same lanes always elect the same one. Here it is the lowest."""
    return np.asarray(peers.argmax(axis=1), np.uint64)
