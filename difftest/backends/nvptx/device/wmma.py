"""The ISA leaves open where a wmma fragment has its elements, so the GPU is asked."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from difftest.backends.nvptx import printer as ptx
from difftest.backends.nvptx.device.run import Device
from difftest.backends.nvptx.families.matrix import Layout
from difftest.backends.nvptx.families.wmma import Matrix, Transfer, WmmaLoad, WmmaMma
from difftest.backends.nvptx.harness import Trial
from difftest.backends.nvptx.interpreter.wiring import from_values, to_values
from difftest.backends.nvptx.numerics.fragments import wmma_fragment
from difftest.backends.nvptx.targets import PtxTarget
from difftest.machine.errors import UnsupportedError
from difftest.model.case import Program
from difftest.model.context import PLAIN
from difftest.model.op import Op
from difftest.model.operands import Space
from difftest.numerics.layout import Fragment, pack, unpack


def rearrange(trial: Trial, device: Device) -> None:
    """Move the elements of its wmma fragments to where this GPU has them."""
    for name, load in (pair for op in trial.program.ops for pair in _fragments(op)):
        if trial.program.context != PLAIN:
            raise UnsupportedError("wmma in a context")
        ours = wmma_fragment(load.shape, load.matrix, load.type, load.layout)
        theirs = _learn(load, device)
        values = trial.expected.inputs if f"{name}0" in trial.expected.inputs else None
        values = values or trial.expected.outputs
        values |= to_values(name, theirs, from_values(values, name, ours))
    trial.write_frames()


def _fragments(op: Op) -> Iterator[tuple[str, WmmaLoad]]:
    """The name of each one's registers, and a load that gives such a fragment."""
    if isinstance(op, Transfer):
        parts = [("r", op.matrix, op.type, op.layout)]
    elif isinstance(op, WmmaMma):
        parts = [("a", Matrix.A, op.a, op.alayout), ("b", Matrix.B, op.b, op.blayout)]
        parts += [("c", Matrix.C, op.c, Layout.ROW), ("d", Matrix.D, op.d, Layout.ROW)]
    else:
        return
    for name, matrix, type, layout in parts:
        if matrix in "cd":
            matrix, layout = Matrix.C, Layout.ROW
        load = WmmaLoad(shape=op.shape, matrix=matrix, type=type, layout=layout, space=Space.GLOBAL)
        yield name, load


@cache
def _learn(load: WmmaLoad, device: Device) -> Fragment:
    """Each run loads a matrix that holds one bit of each element's index."""
    program, bits = Program(load), load.type.bits
    target = PtxTarget.of(device.gpu.arch)
    rows, columns = load.shape.of(load.matrix)
    indices = np.arange(rows * columns).reshape(rows, columns)
    lines = indices if load.layout is Layout.ROW else indices.T
    held = np.zeros((), np.int64)
    for bit in range((rows * columns - 1).bit_length()):
        trial = Trial(program, device.gpu.arch)
        content = pack(lines.ravel() >> bit & 1, bits, 8).astype(np.uint8)
        trial.memory.store(Space.GLOBAL, trial.expected.inputs["p"][:1], content[None], align=1)
        device.run(ptx.module(program, target), trial)
        slots = trial.read_frames()
        registers = np.stack([slots[result.name] for result in load.signature().results], axis=1)
        held = held | (unpack(registers, max(32, bits), bits) & 1) << bit
    return Fragment.of(np.divmod(held, columns), bits)
