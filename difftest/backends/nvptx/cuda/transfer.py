"""Memory on its way to the GPU and back. Addresses stay the same, but for generic ones into shared
memory. A tensor map takes the place of the noise that stands for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from struct import pack
from typing import TypeVar

import numpy as np

from difftest.backends.nvptx.cuda.driver import ADDRESSES
from difftest.backends.nvptx.device import Gpu
from difftest.backends.nvptx.families.tma import Mode
from difftest.backends.nvptx.tensors.limits import mistake
from difftest.backends.nvptx.tensors.map import Atomicity, Fill, Interleave, Swizzle, TensorMap
from difftest.machine.memory import WINDOW_BYTES, Memory, home_of, is_on_stack, window
from difftest.machine.pages import PAGE
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes, Ints, Words
from difftest.toolchain.device import UnfitError

SHARED_COPY = range(0x1E_0000_0000, 0x1E_0004_0000)
"""The global addresses through which shared memory travels. No allocation reaches them."""
_FALSE_WINDOW = window(Space.SHARED) - 2**46
"""Global memory that stands in for more shared memory than a GPU has."""
_REACH = 4 * WINDOW_BYTES
"""How far a pointer may lie from its window, before an offset is added."""
_ELEMTYPES = "u8 u16 u32 s32 u64 s64 f16 f32 f64 bf16 f32.ftz tf32 tf32.ftz".split()
_SWIZZLES = [Swizzle.NONE, Swizzle.B32, Swizzle.B64, Swizzle.B128]
"""Both are in the order of their enumerations in cuda.h."""
_WINDOW_KERNEL = f""".version 6.3
.target sm_50
.address_size 64
.visible .entry window() {{
.reg .b64 %a, %b;
mov.b64 %a, {SHARED_COPY.start};
mov.b64 %b, 0;
cvta.shared.u64 %b, %b;
st.global.b64 [%a], %b;
ret;
}}"""

Runs = dict[int, Ints]
"""The cells of some memory, by the address of the first."""
Key = TypeVar("Key")


@cache
def _shared_window(gpu: Gpu, process: int) -> int:
    """Where it starts. Each process of the driver has its own."""
    image = gpu.assemble(_WINDOW_KERNEL)
    memory = {SHARED_COPY.start: bytes(8)}
    memory, _ = gpu.ask("launch", image, "window", [1] * 6, 0, [], memory, {})
    return int.from_bytes(memory[SHARED_COPY.start], "little")


def moved(data: bytes, addresses: range, by: int) -> bytes:
    """With `by` added to each aligned word of 64 bits that is one of the addresses."""
    words = np.frombuffer(data, "<u8", len(data) // 8)
    is_address = (words >= addresses.start) & (words < addresses.stop)
    added: Words = words + is_address * np.uint64(by % 2**64)
    return added.tobytes() + data[words.nbytes :]


def _around(window: int) -> range:
    return range(window - _REACH, window + _REACH)


def runs_of(memory: Memory, block: int) -> Runs:
    """All that a block has, but for the stacks."""
    cells = np.arange(PAGE, len(memory.pages), PAGE)
    owners, addresses = memory.pages.places(cells)
    own = np.flatnonzero((owners == block * memory.lanes) & ~is_on_stack(addresses))
    own = own[np.argsort(addresses[own])]
    runs = np.split(own, np.flatnonzero(np.diff(addresses[own]) != PAGE) + 1) if len(own) else []
    return {int(addresses[x[0]]): (cells[x, None] + np.arange(PAGE)).ravel() for x in runs}


def _elsewhere(space: Space) -> UnfitError:
    return UnfitError(f"it has a pointer into {space} memory that the GPU cannot be given")


class Transfer:
    """Between the bytes of one memory and those on the GPU."""

    def __init__(self, gpu: Gpu, memory: Memory, *, is_blind: bool) -> None:
        """Code that `is_blind` cannot tell shared memory from global memory."""
        self._gpu, self._memory = gpu, memory
        self._encoded: dict[bytes, bytes] = {}
        addresses = memory.pages.places(np.arange(PAGE, len(memory.pages), PAGE))[1]
        offsets = addresses - np.uint64(window(Space.SHARED))
        self._pretends = (
            is_blind and ((offsets >= len(SHARED_COPY)) & (offsets < WINDOW_BYTES)).any()
        )
        self._window = _FALSE_WINDOW if self._pretends else _shared_window(gpu, gpu.ask("process"))

    def placed(self, runs: Runs) -> Runs:
        """By their addresses in the GPU's global memory."""
        return {self._place(start, len(cells)): cells for start, cells in runs.items()}

    def _place(self, start: int, size: int) -> int:
        if start in ADDRESSES:
            return start
        if home_of(start) is Space.SHARED:
            offset = start - window(Space.SHARED)
            if self._pretends or offset + size <= len(SHARED_COPY):
                return offset + (_FALSE_WINDOW if self._pretends else SHARED_COPY.start)
        raise _elsewhere(home_of(start))

    def read(self, runs: Runs) -> dict[int, bytes]:
        return {start: self.outward(self._memory.pages.data[x]) for start, x in runs.items()}

    def write(self, cells: Mapping[Key, Ints], data: Mapping[Key, bytes]) -> None:
        for key, own in cells.items():
            self._memory.pages.data[own] = self.inward(data[key])

    def outward(self, array: Bytes) -> bytes:
        shared, data = window(Space.SHARED), array.tobytes()
        for space in (Space.LOCAL, Space.CONST, Space.PARAM):
            if moved(data, _around(window(space)), 1) != data:
                raise _elsewhere(space)
        data = moved(data, _around(shared), self._window - shared)
        for noise, map in self._memory.maps.items():
            if noise in data:
                self._encoded[noise] = self._gpu.ask("encode", *_encoding(map))
                data = data.replace(noise, self._encoded[noise])
        return data

    def inward(self, data: bytes) -> Bytes:
        for noise, encoded in self._encoded.items():
            data = data.replace(encoded, noise)
        data = moved(data, _around(self._window), window(Space.SHARED) - self._window)
        return np.frombuffer(data, np.uint8)


def _encoding(map: TensorMap) -> tuple[str, list[int | bytes]]:
    """The driver's function that makes it, and the arguments."""
    is_hoppers = map.elemtype in _ELEMTYPES and map.swizzle_mode in _SWIZZLES
    is_hoppers &= map.swizzle_mode is not Swizzle.B128 or map.swizzle_atomicity is Atomicity.B16
    if not is_hoppers or map.mode not in (Mode.TILE, Mode.IM2COL) or mistake(map, is_store=False):
        raise UnfitError("it has a tensor map that sm_90 lacks")

    def array(code: str, values: Sequence[int]) -> bytes:
        return pack(f"{len(values)}{code}", *values)

    rank = map.rank
    box: list[int | bytes] = [array("I", map.box_dim[:rank])]
    if map.mode is Mode.IM2COL:
        box = [array("i", map.lower_corner), array("i", map.upper_corner), *map.box_dim[:2]]
    return "cuTensorMapEncode" + ("Tiled" if map.mode is Mode.TILE else "Im2col"), [
        *(_ELEMTYPES.index(map.elemtype), rank, map.global_address),
        *(array("Q", map.global_dim[:rank]), array("Q", map.global_stride[: rank - 1])),
        *box,
        array("I", map.element_stride[:rank]),
        *([*Interleave].index(map.interleave_layout), _SWIZZLES.index(map.swizzle_mode)),
        *(0, [*Fill].index(map.fill_mode)),  # No promotion in L2.
    ]
