"""Run a program's PTX on its reference's data, and compare."""

import numpy as np

from difftest.backends.nvptx.evaluation import evaluate
from difftest.backends.nvptx.interpreter.lanes import LANES
from difftest.backends.nvptx.interpreter.launch import call
from difftest.backends.nvptx.interpreter.warp import DivergenceError
from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.machine.errors import UndefinedError
from difftest.model.case import Program
from difftest.model.code import Module
from difftest.model.operands import SLOT_BYTES, Space
from difftest.model.script import script_of


def differences(program: Program, module: Module, arch: Arch, *, short: bool = False) -> list[str]:
    """How running `module` departs from the reference for `program`: in which values, and memory.

    Raises `DivergenceError` if it leaves a warp-wide op to part of the warp, `UnsupportedError` or
    `UnreadableError` if the interpreter cannot tell, and `UndefinedError` if the program itself
    has no defined result.
    """
    script, expected = script_of(program), evaluate(program, arch)
    slots = dict.fromkeys(script.slots, np.zeros(WARP_SIZE, np.uint64)) | expected.inputs
    for input in script.inputs:
        mask = np.uint64(2 ** input.value.type.width(short) - 1)
        slots[input.value.name] = slots[input.value.name] & mask

    # Each lane is called with an `io` of its own.
    frames = np.zeros((WARP_SIZE, len(slots)), "<u8")
    for column, values in enumerate(slots.values()):
        frames[:, column] = values
    memory, size = expected.initial, SLOT_BYTES * len(slots)
    io = memory.allocate(Space.GLOBAL, frames) + size * LANES
    try:
        call(module, memory, arch, io, *(slots[value.name] for value in script.parameters))
    except DivergenceError:
        raise
    except UndefinedError as trap:
        return [str(trap)]

    got = memory.load(Space.GLOBAL, io, size, align=SLOT_BYTES).view("<u8").T
    found = [
        f"{name} of lane {lane} is {have[lane]:#x}, not {want[lane]:#x}"
        for (name, want), have in zip((slots | expected.outputs).items(), got, strict=True)
        for lane in np.flatnonzero(have != want)[:1]
    ]
    return [*found, *filter(None, [memory.first_difference(expected.final)])]
