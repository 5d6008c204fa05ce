"""An id is what the launch says."""

from math import prod

import numpy as np

from difftest.backends.amdgpu.families.ids import ReadId
from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.wave import parted
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.machine.launch import Shape
from difftest.machine.semantics import Semantics, Values, computes
from difftest.numerics.layout import Words

_GRID = 0x123458, 0xA868, 0x9AC0


def sample_launch(op: ReadId, target: GfxTarget) -> Shape:
    """A wave whose ids all differ, and are largest along the op's own axis."""
    turn = max(0, "xyz".find(op.name[-1]))

    def turned(*sizes: int) -> tuple[int, int, int]:
        x, y, z = np.roll(sizes, turn).tolist()
        return x, y, z

    cluster = turned(7, 2, 1) if target.isa is Isa.CDNA5 else (1, 1, 1)
    return Shape(1, target.wave, turned(160, 3, 2), _GRID, cluster, is_last=True)


def id_in(name: str, shape: Shape, target: GfxTarget) -> Words:
    """For each thread."""
    stem, _, letter = name.rpartition("_")
    sizes = np.array(shape.cluster, np.uint64)[:, None]
    groups = np.stack([shape.block_id(axis) for axis in range(3)])
    x, y, z = within = groups % sizes
    vectors = {
        "workitem_id": np.stack([shape.thread_id(axis) for axis in range(3)]),
        "workgroup_id": groups,
        "cluster_id": groups // sizes,
        "cluster_workgroup_id": within,
        "cluster_workgroup_max_id": sizes - 1,
    }
    scalars = {
        "wavefrontsize": target.wave,
        "wave_id": shape.place // target.wave,
        "cluster_workgroup_flat_id": x + sizes[0] * (y + sizes[1] * z),
        "cluster_workgroup_max_flat_id": prod(shape.cluster) - 1,
    }
    value = vectors[stem]["xyz".index(letter)] if stem in vectors else scalars[name]
    return np.full(shape.threads, value, np.uint64)


@computes
def _read(op: ReadId) -> Semantics:
    def apply(values: Values, machine: GfxMachine) -> Values:
        target = machine.hardware
        return {"d": parted(id_in(op.name, sample_launch(op, target), target), 1)}

    return Semantics(lambda *_: {}, apply)
