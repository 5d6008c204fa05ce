"""Which lane each lane reads, under the fixed patterns of DPP and of ds_swizzle_b32."""

from collections.abc import Callable

import numpy as np

from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Ints

NOWHERE = -1
"""The source of a lane whose pattern leads out of range."""

_DPP: dict[str, Callable[[Ints, int], Ints]] = {
    "quad_perm": lambda n, x: n & ~3 | x >> 2 * (n & 3) & 3,
    "dpp8": lambda n, x: n & ~7 | x >> 3 * (n & 7) & 7,
    "row_shl": lambda n, x: np.where(n % 16 + x < 16, n + x, NOWHERE),
    "row_shr": lambda n, x: np.where(n % 16 >= x, n - x, NOWHERE),
    "row_ror": lambda n, x: n & ~15 | n - x & 15,
    "wave_shl": lambda n, x: np.where(n + x < len(n), n + x, NOWHERE),
    "wave_shr": lambda n, x: np.where(n >= x, n - x, NOWHERE),
    "wave_rol": lambda n, x: (n + x) % len(n),
    "wave_ror": lambda n, x: (n - x) % len(n),
    "row_mirror": lambda n, x: n ^ 15,
    "row_half_mirror": lambda n, x: n ^ 7,
    "row_bcast": lambda n, x: (n & ~x) - 1,
    **dict.fromkeys(["row_share", "row_newbcast"], lambda n, x: n & ~15 | x),
    "row_xmask": lambda n, x: n ^ x,
}
"""Each ISA manual, "DPP_CTRL Enumeration"."""
DPP_CONTROLS = frozenset(_DPP)


def dpp_sources(control: str, amount: int, lanes: int) -> Ints:
    """The amount of a permutation has its selectors side by side, the first lane's lowest."""
    return _DPP[control](np.arange(lanes), amount)


def dpp_enabled(row_mask: int, bank_mask: int, lanes: int) -> Flags:
    """A row is 16 lanes, and a bank is the same four lanes of each row."""
    lane = np.arange(lanes)
    enabled: Flags = row_mask >> lane // 16 & bank_mask >> lane // 4 % 4 & 1 != 0
    return enabled


def swizzle_sources(pattern: int, lanes: int) -> Ints:
    """Each ISA manual, "DS_SWIZZLE_B32 Details". No mode leaves a group of 32 lanes."""
    lane = np.arange(lanes)
    mask, middle, top = (pattern >> at & 31 for at in (0, 5, 10))
    if pattern >= 0xE000:
        mirrored = sum((lane >> bit & 1) << 4 - bit for bit in range(5))
        within = mirrored >> mask.bit_count() | lane & mask
    elif pattern >= 0xC000:
        within = lane & mask | lane + (-middle if top & 1 else middle) & ~mask
    elif pattern >= 0x8000:
        within = dpp_sources("quad_perm", pattern, lanes)
    else:
        within = (lane & mask | middle) ^ top
    sources: Ints = lane & 32 | within & 31
    return sources


def permuted(addresses: Ints, target: GfxTarget) -> Ints:
    """The lanes that ds_permute_b32 and ds_bpermute_b32 take these [..., lane] to mean.

    RDNA1 to RDNA3.5, "LDS Lane-permute Ops": each half of a wave of 64 keeps to itself.
    """
    reach = target.wave if target.isa is Isa.RDNA4 else target.isa.waves[0]
    return np.arange(target.wave) & -reach | addresses // 4 % reach


def group_sources(verb: str, amount: Ints, width: Ints, lanes: int) -> Ints:
    """CDNA5, V_PERMLANE_BCAST_B32 and its kin, for a width that is a power of two up to `lanes`."""
    lane = np.arange(lanes)
    first = lane & -width
    wanted = {
        "bcast": first + (amount & width - 1),
        "up": lane - amount,
        "down": lane + amount,
        "xor": lane ^ amount,
    }[verb]
    is_inside = (wanted < first + width) & ((wanted >= first) | (verb == "xor"))
    sources: Ints = np.where(is_inside, wanted, lane) % lanes
    return sources
