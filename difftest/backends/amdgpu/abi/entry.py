"""What the start of a function and that of a kernel have in common."""

import numpy as np

from difftest.backends.amdgpu.abi.ids import set_hardware_ids
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.numerics.layout import Words
from difftest.validation.code import Call


class Entry:
    """It starts the lanes that make the call."""

    def __init__(self, wave: Wave, call: Call) -> None:
        self.wave, self.call, self.shape = wave, call, wave.launch.shape
        self.threads = wave.port(self.shape.block * wave.lanes + self.shape.lane.view(np.int64))
        flags = np.zeros(len(wave.numbers), bool)
        flags[self.threads.places] = call.threads
        wave.exec = self.masks = wave.mask_of(flags)
        set_hardware_ids(wave)

    def set(self, sgprs: str, value: int | Words) -> None:
        self.wave.scalar.put(term(sgprs), np.full(self.wave.count, value, np.uint64))

    def of_blocks(self, array: Words) -> Words:
        """What the first thread of each has."""
        return array[:: self.shape.lanes]
