"""Run a program's PTX on its reference's data, and compare."""

import numpy as np

from difftest.backends.nvptx.declarations import File
from difftest.backends.nvptx.evaluation import evaluate
from difftest.backends.nvptx.interpreter.lanes import LANES
from difftest.backends.nvptx.interpreter.special import LAST_WARP
from difftest.backends.nvptx.interpreter.warp import DivergenceError, Warp
from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.launch import Launch, Shape
from difftest.machine.memory import Memory
from difftest.model.case import Program
from difftest.model.code import Module
from difftest.model.operands import SLOT_BYTES, Space
from difftest.numerics.integers import Flags, from_bytes, to_bytes
from difftest.numerics.layout import Words
from difftest.oracles.expectation import Kept
from difftest.render.frame import frame_of

_ONLY_WARP = Shape.of(1, WARP_SIZE)


def differences(program: Program, module: Module, arch: Arch, *, short: bool = False) -> list[str]:
    """How running `module` departs from the reference for `program`: in which values, and memory.

    Raises `DivergenceError` if it leaves a warp-wide op to part of the warp, `UnsupportedError` or
    `UnreadableError` if the interpreter cannot tell, and `UndefinedError` if the program itself
    has no defined result.
    """
    frame, evaluation = frame_of(program), evaluate(program, arch)
    slots = dict.fromkeys(frame.slots, np.zeros(WARP_SIZE, np.uint64)) | evaluation.inputs
    for input in frame.inputs:
        mask = np.uint64(2 ** input.value.type.width(short) - 1)
        slots[input.value.name] = slots[input.value.name] & mask

    # Each lane is called with an `io` of its own.
    frames = np.zeros((WARP_SIZE, len(slots)), "<u8")
    for column, values in enumerate(slots.values()):
        frames[:, column] = values
    memory, size = evaluation.initial, SLOT_BYTES * len(slots)
    io = memory.allocate(Space.GLOBAL, frames) + size * LANES
    try:
        call(
            module,
            memory,
            arch,
            io,
            *(slots[value.name] for value in frame.parameters),
            shape=LAST_WARP,
            active=evaluation.callers,
        )
    except DivergenceError:
        raise
    except UndefinedError as trap:
        return [str(trap)]

    got = memory.load(Space.GLOBAL, io, size, align=SLOT_BYTES).view("<u8").T
    stored = dict(zip(slots, got, strict=True))
    outputs = {name: _nearest(x, stored[name]) for name, x in evaluation.expected.kept.items()}
    found = [
        f"{name} of lane {lane} is {have[lane]:#x}, not {want[lane]:#x}"
        for (name, want), have in zip((slots | outputs).items(), got, strict=True)
        for lane in np.flatnonzero(have != want)[:1]
    ]
    return [*found, *filter(None, [memory.first_difference(evaluation.final)])]


def _nearest(kept: Kept, actual: Words) -> Words:
    expected = kept.register * kept.lanes
    return from_bytes(kept.nearest(*(to_bytes(x, SLOT_BYTES) for x in (expected, actual))))


def call(
    module: Module,
    memory: Memory,
    arch: Arch,
    *arguments: Words,
    shape: Shape = _ONLY_WARP,
    active: Flags | None = None,
) -> Warp:
    """Run the module's function on one warp, and return that. Each argument is given as [lane]."""
    file = File(str(module))
    warp, function = Warp(Launch(shape, memory), arch, file), [*file.functions.values()][-1]
    if len(function.parameters) != len(arguments):
        raise UnsupportedError(f"a function of {len(function.parameters)} parameters")
    places = [warp.push(SLOT_BYTES, SLOT_BYTES) for _ in arguments]
    for place, argument in zip(places, arguments, strict=True):
        memory.store_words(Space.LOCAL, place, argument, SLOT_BYTES, shape.numbers)
    warp.active = warp.alive if active is None else active
    warp.call(function, places)
    return warp
