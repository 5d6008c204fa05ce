"""The registers that tell a wave where it lies in its launch."""

from math import prod

import numpy as np

from difftest.backends.amdgpu.interpreter.terms import TTMP
from difftest.backends.amdgpu.interpreter.wave import IB_STS2, Wave
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import Isa
from difftest.numerics.layout import Words

WITH_IDS_IN_TTMPS = (Isa.RDNA4, Isa.CDNA5)


def packed(fields: list[Words], width: int) -> Words:
    """The first is the lowest."""
    word: Words = np.bitwise_or.reduce([x << width * i for i, x in enumerate(fields)])
    return word


def workgroup_ids(wave: Wave) -> list[Words]:
    """By axis, for each wave."""
    shape = wave.launch.shape
    return [shape.block_id(axis)[:: shape.lanes] for axis in range(3)]


def set_hardware_ids(wave: Wave) -> None:
    """RDNA4, "CS SGPR Load", and CDNA5, "Cluster State"."""
    if wave.target.isa not in WITH_IDS_IN_TTMPS:
        return
    shape, ones = wave.launch.shape, np.ones(wave.count, np.uint64)
    (x, y, z), within = zip(*map(divmod, workgroup_ids(wave), shape.cluster), strict=True)
    last = [(size - 1) * ones for size in (*shape.cluster, prod(shape.cluster))]
    rank = np.ravel_multi_index(np.array(within, int), shape.cluster, order="F")
    registers = {
        TTMP + 6: packed([*within, *last], 4),
        TTMP + 7: packed([y, z], 16),
        TTMP + 8: shape.place[:: shape.lanes] // wave.lanes << 25 | 1 << 30,
        TTMP + 9: x,
        IB_STS2: rank << 21 | (prod(shape.cluster) > 1) << 6,
    }
    for number, value in registers.items():
        wave.set_special(number, value)


def pass_ids(wave: Wave) -> None:
    """To a function. AMDGPUUsage, "Non-Kernel Functions"."""
    shape = wave.launch.shape
    threads = wave.port(shape.block * wave.lanes + shape.lane.view(np.int64))
    threads.set_register(Bank.VECTOR, 31, packed([*map(shape.thread_id, range(3))], 10))
    for axis, value in enumerate(workgroup_ids(wave)):
        wave.set_special(12 + axis, value)
