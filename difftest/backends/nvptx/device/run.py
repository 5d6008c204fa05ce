"""One program on the GPU."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from difftest.backends.nvptx.assembler import Ptxas
from difftest.backends.nvptx.device import kernel, maps
from difftest.backends.nvptx.families.asynchronous_semantics import MBARRIER_BYTES
from difftest.backends.nvptx.gpu import CudaGpu
from difftest.backends.nvptx.harness import Trial
from difftest.backends.nvptx.interpreter.lanes import uniform
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import UnsupportedError
from difftest.machine.memory import MAP_BYTES, Memory
from difftest.model.code import Module
from difftest.model.operands import Space


@dataclass(frozen=True)
class Device:
    gpu: CudaGpu
    ptxas: Ptxas
    timeout: float
    opt: int = 3
    """The level at which ptxas optimizes."""

    def run(self, module: Module, trial: Trial) -> None:
        """Call the function, and leave in the trial's memory what it made of that.

        Raises `DriverError` if it faults or hangs, and `AssemblyError` if there is no kernel.
        """
        memory, shared_bytes = trial.memory, kernel.room(trial.memory, Space.SHARED)
        if shared_bytes > self.gpu.shared_bytes:
            raise UnsupportedError("more shared memory than the GPU has")
        images = {space: self._image(memory, space) for space in memory.arenas}
        cubin = self._cubin(
            kernel.kernel_for(module, trial, images[Space.CONST], _mbarriers(trial))
        )
        starts = kernel.starts(memory)
        before = b"".join(images[x].ljust(kernel.room(memory, x), b"\0") for x in starts)
        parameter = images[Space.PARAM] or b"\0"
        after = self.gpu.launch(cubin, before, parameter, WARP_SIZE, shared_bytes, self.timeout)
        for space, start in starts.items():
            content = memory.arenas[space].content
            old, new = (np.frombuffer(x, np.uint8, len(content), start) for x in (before, after))
            np.copyto(content, new, where=old != new)  # The bytes of a map are not the executor's.

    def _image(self, memory: Memory, space: Space) -> bytes:
        image = bytearray(memory.arenas[space].content)
        for start, map in memory.arenas[space].maps.items():
            address = map.global_address - memory.arenas[Space.GLOBAL].base + self.gpu.buffer
            encoded = maps.encode(self.gpu, replace(map, global_address=address))
            image[start : start + MAP_BYTES] = encoded
        return bytes(image)

    @lru_cache(maxsize=16)  # noqa: B019
    def _cubin(self, source: str) -> bytes:
        return self.ptxas.cubin(source, self.gpu.arch, self.opt, self.timeout)


def _mbarriers(trial: Trial) -> list[kernel.Mbarrier]:
    found = []
    for _, inputs, _, before, after in trial.expected.runs[:1]:
        if "mbar" in inputs:
            address = uniform(int(inputs["mbar"][0]))
            old, new = (
                x.memory.load_words(Space.SHARED, address, MBARRIER_BYTES) for x in (before, after)
            )
            offset = int(address[0]) - before.memory.arenas[Space.SHARED].base
            found.append(kernel.Mbarrier(offset, int((new - old)[0]), int(new[0])))
    return found
