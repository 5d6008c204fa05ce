"""What a real GPU made of some functions of PTX. A recording holds the code and all of its memory,
so it stays true whatever becomes of the families and of the data that they draw."""

import lzma
from pathlib import Path

import msgspec
import numpy as np

from difftest.backends.nvptx import harness
from difftest.backends.nvptx.cuda.running import call
from difftest.backends.nvptx.interpreter.special import LAST_WARP
from difftest.backends.nvptx.targets import Arch
from difftest.backends.nvptx.tensors.map import TensorMap
from difftest.machine.memory import Memory
from difftest.model.code import Module
from difftest.model.operands import Space

FOLDER = Path(__file__).parent


class Recording(msgspec.Struct, array_like=True):
    case: str
    ptx: str
    arguments: list[bytes]
    active: list[bool]
    before: dict[int, bytes]
    """Each allocation, by its generic address."""
    changes: dict[int, bytes]
    """The exclusive or of each with what the GPU left there."""
    maps: dict[bytes, TensorMap]


def _cells(memory, start, size):
    return memory.pages.cells(np.zeros(1, np.uint64), np.array([start], np.uint64), size, add=True)[
        0
    ]


def contents(memory):
    return {x.start: memory.pages.data[_cells(memory, x.start, len(x))] for x in memory.extents}


def changes(before, memory):
    after = contents(memory)
    return {x: (np.frombuffer(data, np.uint8) ^ after[x]).tobytes() for x, data in before.items()}


def recorder(gpu, case, into):
    """A `Runner` that uses the GPU, and adds a recording to a list."""

    def run(warp, function, places):
        memory, threads = warp.memory, warp.launch.shape.numbers
        before = {start: data.tobytes() for start, data in contents(memory).items()}
        arguments = [memory.load(Space.LOCAL, x, 8, threads=threads).tobytes() for x in places]
        call(gpu, warp, function, places)
        maps = {x: map for x, map in memory.maps.items() if any(x in y for y in before.values())}
        own = arguments, warp.active.tolist(), before, changes(before, memory), maps
        into.append(Recording(str(case), function.text, *own))

    return run


def interpreted(recording, sm):
    """The changes that the interpreter makes from the same start."""
    memory = Memory()
    for start, data in recording.before.items():
        for noise, map in recording.maps.items():
            data = data.replace(noise, memory.encode_map(map).tobytes())
        memory.put(start, np.frombuffer(data, np.uint8))
        memory.extents += (range(start, start + len(data)),)
    before = {start: data.tobytes() for start, data in contents(memory).items()}
    arguments = (np.frombuffer(x, np.uint64) for x in recording.arguments)
    module, active = Module("", recording.ptx), np.array(recording.active)
    harness.call(module, memory, Arch(sm), *arguments, shape=LAST_WARP, active=active)
    return changes(before, memory)


def save(path, recordings):
    path.write_bytes(lzma.compress(msgspec.msgpack.encode(recordings)))


def load(path):
    return msgspec.msgpack.decode(lzma.decompress(path.read_bytes()), type=list[Recording])
