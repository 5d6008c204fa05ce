"""PTX ISA, "Special Registers"."""

from functools import lru_cache
from math import prod
from zlib import crc32

import numpy as np

from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.launch import Shape
from difftest.numerics.layout import Words

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
CLUSTER = (1, 3, 5)
"""The largest that divides that grid."""
LAST_WARP = Shape(1, WARP_SIZE, (16, 8, 6), MAX_GRID, CLUSTER, is_last=True)
"""Where a family's op runs. Few registers hold the same there."""
COUNTERS = frozenset(
    ["%clock", "%clock_hi", "%clock64", "%globaltimer", "%globaltimer_lo", "%globaltimer_hi"]
    + [f"%pm{number}{width}" for number in range(8) for width in ("", "_64")]
)
"""These change from one read to the next."""

_FIXED = {
    "WARP_SZ": WARP_SIZE,
    "%nwarpid": 64,
    "%smid": 131,
    "%nsmid": 144,
    "%gridid": 7,
    "%total_smem_size": 0xC000,
    "%aggr_smem_size": 0xC400,
    "%reserved_smem_offset_begin": 0x40,
    "%reserved_smem_offset_0": 0x80,
    "%reserved_smem_offset_1": 0x100,
    "%reserved_smem_offset_end": 0x200,
    "%reserved_smem_offset_cap": 0x400,
    **{f"%envreg{number}": crc32(bytes([number])) for number in range(32)},
}
"""But for the first, they are up to the device and the driver. These values are possible ones."""


def special_register(name: str, shape: Shape) -> Words | int | None:
    """Any but a counter."""
    return _FIXED.get(name, _places(shape).get(name))


@lru_cache(maxsize=16)
def _places(shape: Shape) -> dict[str, Words | int]:
    cluster = shape.cluster
    found: dict[str, Words | int] = {}
    rank = np.zeros(shape.threads, np.uint64)
    for axis, letter in enumerate("xyz"):
        block, blocks, size = shape.block_id(axis), shape.grid[axis], cluster[axis]
        elements: dict[str, Words | int] = {
            "%tid": shape.thread_id(axis),
            "%ntid": shape.size[axis],
            "%ctaid": block,
            "%nctaid": blocks,
            "%clusterid": block // size,
            "%nclusterid": blocks // size,
            "%cluster_ctaid": block % size,
            "%cluster_nctaid": size,
        }
        for stem, value in elements.items():
            found |= {f"{stem}.{letter}": value, f"{stem}.w": 0}
        rank += block % size * prod(cluster[:axis])
    lane = shape.place % WARP_SIZE
    itself = np.uint64(1) << lane
    return found | {
        "%dynamic_smem_size": shape.shared,
        "%cluster_ctarank": rank,
        "%cluster_nctarank": prod(cluster),
        "%is_explicit_cluster": int(prod(cluster) > 1),
        "%warpid": shape.place // WARP_SIZE,
        "%laneid": lane,
        "%lanemask_eq": itself,
        "%lanemask_lt": itself - 1,
        "%lanemask_le": 2 * itself - 1,
        "%lanemask_ge": 2**WARP_SIZE - itself,
        "%lanemask_gt": 2**WARP_SIZE - 2 * itself,
    }
