"""A launch as the user states it: the sizes of the grid and of a block, and the arguments."""

from __future__ import annotations

import io
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from getopt import GetoptError, getopt
from math import prod
from operator import index
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.errors import DifftestError
from difftest.files import MIB, read_bytes
from difftest.machine.launch import Size

MAX_BLOCKS = 4096
MAX_SHARED_BYTES = 227 * 1024
MAX_ARRAY_BYTES = 16 * MIB
"""That of all arrays together."""
_LAUNCH = re.compile(r"^[ \t]*;+[ \t]*LAUNCH:(.*)", re.M)
_TENSOR = re.compile(r"(.*\.npy):box=(\d{1,9}(?:x\d{1,9})*)(?::swizzle=(\d{1,9}))?", re.S)


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array that a kernel gets through a tensor map, for NVIDIA's TMA."""

    array: NDArray[Any]
    box: Sequence[int]
    """The size of one copy, with the axes in NumPy's order."""
    swizzle: int = 0
    """In bytes."""
    fills_with_nan: bool = False
    """Whether a load gives NaN beyond the array's edges, instead of zero."""


Given = int | float | NDArray[Any] | Tensor
"""An argument."""
Sizes = int | str | Sequence[int]


@dataclass(frozen=True, eq=False)
class Request:
    grid: Size = (1, 1, 1)
    block: Size | None = None
    """By default, the one that the kernel states."""
    shared: int = MAX_SHARED_BYTES
    arguments: Sequence[Given] = ()
    seed: int = 0
    words: Sequence[str] = ()
    """The options that ask for it, if it comes from a command line."""

    @staticmethod
    def of(
        grid: Sizes | None,
        block: Sizes | None,
        shared: int | None,
        arguments: Sequence[object],
        seed: int = 0,
        words: Sequence[str] = (),
    ) -> Request:
        blocks = _size("grid", 1 if grid is None else grid)
        if prod(blocks) > MAX_BLOCKS:
            raise DifftestError(f"the grid is over the limit of {MAX_BLOCKS:,} blocks")
        shared = MAX_SHARED_BYTES if shared is None else shared
        if shared not in range(MAX_SHARED_BYTES + 1):
            raise DifftestError(f"shared must be 0 to {MAX_SHARED_BYTES} bytes (got {shared!r})")
        given = [_given(i, x) for i, x in enumerate(arguments)]
        arrays = {id(x): x.nbytes for x in map(array_of, given) if x is not None}
        if sum(arrays.values()) > MAX_ARRAY_BYTES:
            raise DifftestError(f"the arrays are over the limit of {MAX_ARRAY_BYTES // MIB} MiB")
        threads = None if block is None else _size("block", block)
        return Request(blocks, threads, int(shared), given, seed, words)

    @staticmethod
    def parse(
        grid: str | None,
        block: str | None,
        shared: int | None,
        arguments: Sequence[str],
        seed: int = 0,
        folder: Path = Path(),
    ) -> Request:
        """From the values of the options. Paths start at `folder`."""
        options = {"grid": grid, "block": block, "shared": shared, "seed": seed or None}
        words = [f"--{name}={value}" for name, value in options.items() if value is not None]
        given = [_parse_argument(text, folder) for text in arguments]
        for text, value in zip(arguments, given, strict=True):
            words.append(f"--arg={text if array_of(value) is None else (folder / text).absolute()}")
        return Request.of(grid, block, shared, given, seed, words)


def launch_line(words: Sequence[str]) -> str:
    return f"; LAUNCH: {shlex.join(words)}"


def request_in(text: str, file: str) -> Request | None:
    """That of a file's LAUNCH line, which has the options of the command line."""
    if not (line := _LAUNCH.search(text)):
        return None
    try:
        options = getopt(shlex.split(line[1]), "", ["grid=", "block=", "shared=", "seed=", "arg="])
        if options[1]:
            raise GetoptError(f"{options[1][0]!r} is no option")
        last = dict(options[0])
        shared = int(last["--shared"]) if "--shared" in last else None
        seed = int(last.get("--seed", 0))
    except (GetoptError, ValueError) as error:
        raise DifftestError(f"{file}: the LAUNCH line is not valid: {error}") from error
    arguments = [value for name, value in options[0] if name == "--arg"]
    grid, block = last.get("--grid"), last.get("--block")
    return Request.parse(grid, block, shared, arguments, seed, Path(file).parent)


def array_of(given: Given) -> NDArray[Any] | None:
    return (
        given.array
        if isinstance(given, Tensor)
        else given
        if isinstance(given, np.ndarray)
        else None
    )


def _size(name: str, given: Sizes) -> Size:
    with suppress(TypeError, ValueError):
        parts = map(int, re.split("[,x]", given)) if isinstance(given, str) else np.ravel(given)
        sizes = [*map(index, parts)]
        if 1 <= len(sizes) <= 3 and min(sizes) > 0:
            x, y, z = (*sizes, 1, 1)[:3]
            return x, y, z
    raise DifftestError(f"{name} must be one to three positive numbers, as in 4,2 (got {given!r})")


def _given(number: int, value: object) -> Given:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float):
        return value
    array = value.array if isinstance(value, Tensor) else value
    if isinstance(value, np.ndarray | Tensor) and isinstance(array, np.ndarray):
        if array.dtype.kind in "OUSMm" or array.dtype.hasobject:
            raise DifftestError(f"argument {number} must hold numbers, and not {array.dtype}")
        return value
    raise DifftestError(
        f"argument {number} must be a number, a NumPy array or a Tensor "
        f"(got {type(array).__name__})"
    )


def _parse_argument(text: str, folder: Path) -> Given:
    for parse in (int, lambda x: int(x, 0), float):
        with suppress(ValueError):
            number: int | float = parse(text)
            return number
    if match := _TENSOR.fullmatch(text):
        box = [*map(int, match[2].split("x"))]
        return Tensor(_load(folder / match[1]), box, int(match[3] or 0))
    if not text.lower().endswith(".npy"):
        raise DifftestError(
            f"--arg takes a number, FILE.npy, or FILE.npy:box=64x32:swizzle=64 (got {text!r})"
        )
    return _load(folder / text)


def _load(path: Path) -> NDArray[Any]:
    data = read_bytes(path, MAX_ARRAY_BYTES + 4096)
    try:
        return np.lib.format.read_array(io.BytesIO(data))
    except (ValueError, MemoryError) as error:
        raise DifftestError(f"cannot read {path} ({error}); write it with numpy.save") from error
