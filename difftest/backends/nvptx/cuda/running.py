"""Running PTX on the GPU, from the state in which the interpreter would start it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from difftest.backends.nvptx.cuda import caller, fitness
from difftest.backends.nvptx.cuda.transfer import SHARED_COPY, Runs, Transfer, moved, runs_of
from difftest.backends.nvptx.declarations import Function
from difftest.backends.nvptx.device import Gpu
from difftest.backends.nvptx.interpreter.warp import Warp
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.memory import READ, home_of
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes, Ints, Words

_WARPGROUP = 4
_ALLOCATIONS = range(0x10_0000_0000, 0x11_0000_0000)
"""The other warps of a warpgroup work on copies of these addresses, which follow them."""


def call(gpu: Gpu, warp: Warp, function: Function, places: Sequence[Words]) -> None:
    """As `warp.call`. All blocks have the same addresses, so those with memory run one by one."""
    file, shape = warp.linker.file, warp.launch.shape
    functions = fitness.with_callees(function, file)
    fitness.require_callable(gpu, functions, shape, warp.arch)
    transfer = Transfer(gpu, warp.memory, is_blind=not fitness.tells_spaces_apart(functions))
    active = np.unique(shape.block[warp.active])
    blocks = {x: transfer.placed(runs_of(warp.memory, x)) for x in active.tolist()}
    loaded = _Loaded(gpu, gpu.assemble(caller.module(file.header, functions)), function, transfer)
    table = _table(warp, function, places)
    rows = table.reshape(shape.blocks, shape.lanes, -1)
    if function.is_kernel:
        for block, memory in blocks.items():
            loaded.launch((1, 1, 1, shape.lanes, 1, 1), 0, rows[block, 0], memory, {})
    elif any(blocks.values()):
        for block, memory in blocks.items():
            rows[[block]] = loaded.call(rows[[block]], memory, warp.number)
    else:
        rows[active] = loaded.call(rows[active], {}, warp.number)
    for x, place, at in zip(function.results, places, caller.offsets(function), strict=False):
        data = table[:, at : at + x.size]
        warp.memory.store(Space.LOCAL, place, data, align=1, threads=shape.numbers)


def launch(gpu: Gpu, text: str, warp: Warp, function: Function, places: Sequence[Words]) -> None:
    """Run a kernel of the file `text` on the whole grid of which the warp is a part."""
    fitness.require_same_generation(gpu, text, warp.arch)
    memory, shape, variables = warp.memory, warp.launch.shape, {}
    for name, x in warp.linker.file.variables.items():
        if x.space == Space.GLOBAL and x.size and (start := warp.linker.address(name)):
            [variables[name]] = memory.locate(
                Space.GLOBAL, np.array([start], np.uint64), x.size, READ
            )
    arrays = {x: cells for x, cells in runs_of(memory, 0).items() if home_of(x) is Space.GLOBAL}
    loaded = _Loaded(gpu, gpu.assemble(text), function, Transfer(gpu, memory, is_blind=False))
    row = _table(warp, function, places)[0]
    loaded.launch((*shape.grid, *shape.size), shape.shared, row, arrays, variables)


def _table(warp: Warp, function: Function, places: Sequence[Words]) -> Bytes:
    """The caller's, with a row for each thread."""
    offsets, threads = caller.offsets(function), warp.launch.shape.numbers
    table = np.zeros((len(threads), offsets[-1]), np.uint8)
    table[:, 0] = warp.active
    declared = *function.results, *function.parameters
    for x, place, at in zip(declared, places, offsets, strict=False):
        data = warp.memory.load(Space.LOCAL, place, x.size, align=1, threads=threads)
        table[:, at : at + x.size] = data
    return table


@dataclass(frozen=True)
class _Loaded:
    """A function, as code for the GPU."""

    gpu: Gpu
    image: bytes
    function: Function
    transfer: Transfer

    def launch(
        self,
        sizes: Sequence[int],
        shared: int,
        row: Bytes,
        memory: Runs,
        variables: Mapping[str, Ints],
    ) -> None:
        """For a kernel. `sizes` are the grid's and the block's."""
        pairs = zip(self.function.parameters, caller.offsets(self.function), strict=False)
        parameters = [self.transfer.outward(row[at : at + x.size]) for x, at in pairs]
        wanted = {name: len(cells) for name, cells in variables.items()}
        request = self.function.name, sizes, shared, parameters, self.transfer.read(memory), wanted
        left, read = self.gpu.ask("launch", self.image, *request)
        self.transfer.write(memory, left)
        self.transfer.write(variables, read)

    def call(self, rows: Bytes, memory: Runs, warp: int) -> Bytes:
        """For any other. `rows` are those of the table, as [block, lane, byte], and are returned
        with the results. `warp` is the number that the lanes have in their block."""
        (blocks, threads, _), place = rows.shape, 0
        table, sent = self.transfer.outward(rows), self.transfer.read(memory)
        shared = max(
            (x + len(y) - SHARED_COPY.start for x, y in sent.items() if x in SHARED_COPY), default=0
        )
        if "wgmma" in self.function.text:
            place, threads = warp % _WARPGROUP, _WARPGROUP * WARP_SIZE
            shifts = [(i - place) % _WARPGROUP * len(_ALLOCATIONS) for i in range(_WARPGROUP)]
            sent |= {x + by: y for x, y in sent.items() if x in _ALLOCATIONS for by in shifts}
            table = b"".join(moved(table, _ALLOCATIONS, by) for by in shifts)
        sizes, parameters = (blocks, 1, 1, threads, 1, 1), [shared.to_bytes(4, "little")]
        sent[caller.TABLE] = table
        left, _ = self.gpu.ask(
            "launch", self.image, caller.NAME, sizes, shared, parameters, sent, {}
        )
        self.transfer.write(memory, left)
        own = left[caller.TABLE][place * rows.size :][: rows.size]
        return self.transfer.inward(own).reshape(rows.shape)
