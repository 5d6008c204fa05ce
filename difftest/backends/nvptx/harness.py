"""Run a program's PTX on its reference's data, and compare."""

from collections.abc import Iterator

import numpy as np

from difftest.backends.nvptx.evaluation import evaluate
from difftest.backends.nvptx.interpreter.lanes import LANES
from difftest.backends.nvptx.interpreter.launch import call
from difftest.backends.nvptx.interpreter.warp import DivergenceError
from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Values, semantics
from difftest.model.case import Program
from difftest.model.code import Module
from difftest.model.operands import SLOT_BYTES, Space
from difftest.model.script import script_of


class Trial:
    """The memory to call a program's function on. Each lane has a frame of slots there, its `io`.

    Raises `UndefinedError` if the program has no defined result.
    """

    def __init__(self, program: Program, arch: Arch, *, short: bool = False) -> None:
        self.program, self.short = program, short
        self.script, self.expected = script_of(program), evaluate(program, arch)
        self.memory = self.expected.initial
        self.frame_bytes = SLOT_BYTES * len(self.script.slots)
        self.io = self.memory.allocate(Space.GLOBAL, self._frames())

    @property
    def slots(self) -> Values:
        """What the frames start with."""
        slots = dict.fromkeys(self.script.slots, np.zeros(WARP_SIZE, np.uint64))
        slots |= self.expected.inputs
        for value, *_ in self.script.inputs:
            slots[value.name] = slots[value.name] & np.uint64(2 ** value.type.width(self.short) - 1)
        return slots

    @property
    def pointers(self) -> Iterator[tuple[int, Space, Space]]:
        """The slot of each pointer, the space of its type, and the one that it points into."""
        for value, _, number, register in self.script.inputs:
            if value.type.space:
                assert register.type.space is not None
                addresses = self.expected.runs[number].inputs[register.name]
                [home] = self.memory.homes(register.type.space, addresses)
                yield self.script.slots[value.name], value.type.space, home

    @property
    def is_asynchronous(self) -> bool:
        return any(x and x.is_asynchronous for x in map(semantics, self.program.ops))

    def _frames(self) -> np.ndarray:
        return np.array([*self.slots.values()], "<u8").reshape(-1, WARP_SIZE).T.copy()

    def write_frames(self) -> None:
        if self.frame_bytes:
            addresses = self.io + self.frame_bytes * LANES
            self.memory.store(Space.GLOBAL, addresses, self._frames().view(np.uint8), align=1)

    def read_frames(self) -> Values:
        addresses = self.io + self.frame_bytes * LANES
        frames = self.memory.load(Space.GLOBAL, addresses, self.frame_bytes, align=SLOT_BYTES)
        return dict(zip(self.script.slots, frames.view("<u8").T, strict=True))

    def differences(self) -> list[str]:
        """After the call: in which values, and where in memory, it departs from the reference."""
        got = self.read_frames()
        found = [
            f"{name} of lane {lane} is {got[name][lane]:#x}, not {want[lane]:#x}"
            for name, want in (self.slots | self.expected.outputs).items()
            for lane in np.flatnonzero(got[name] != want)[:1]
        ]
        return [*found, *filter(None, [self.memory.first_difference(self.expected.final)])]


def differences(program: Program, module: Module, arch: Arch, *, short: bool = False) -> list[str]:
    """How interpreting `module` departs from the reference for `program`.

    Raises `DivergenceError` if it leaves a warp-wide op to part of the warp, `UnsupportedError` or
    `UnreadableError` if the interpreter cannot tell, and `UndefinedError` if the program itself
    has no defined result.
    """
    trial = Trial(program, arch, short=short)
    io, slots = trial.io + trial.frame_bytes * LANES, trial.slots
    try:
        call(module, trial.memory, arch, io, *(slots[x.name] for x in trial.script.parameters))
    except DivergenceError:
        raise
    except UndefinedError as trap:
        return [str(trap)]
    return trial.differences()
