"""CUDA's driver, in a process of its own: a kernel that faults spoils its context for good.

The GPU gets global memory at the very addresses that the interpreter uses, so a pointer needs no
translation. This file is run as a script, and imports only the standard library.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from ctypes import byref, c_int, c_uint64, c_void_p
from multiprocessing.connection import Connection
from struct import pack
from typing import Any

ADDRESSES = range(2**36, 2**46)
"""Those that global memory may have."""
_GRANULE = 2**21
_MAX_GRANULES = 256
"""So many stay mapped between launches."""
_MAP_BYTES = 128
# The values of enumerations in cuda.h.
_MAJOR, _MINOR, _MOST_SHARED_BYTES = 75, 76, 97
_STATIC_SHARED_BYTES, _DYNAMIC_SHARED_BYTES = 1, 8
_PINNED, _ON_DEVICE, _READ_WRITE = 1, 1, 3


class CudaError(Exception):
    """It has the name of the driver's status."""


def _wide(*numbers: int) -> Iterable[c_uint64]:
    return map(c_uint64, numbers)


class Driver:
    """The first GPU that `CUDA_VISIBLE_DEVICES` leaves."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        self._granules: OrderedDict[int, None] = OrderedDict()
        self._image, self._module = b"", c_void_p()
        context, start = c_void_p(), c_uint64()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self._call("cuCtxSetCurrent", context)
        extent = _wide(len(ADDRESSES), 0, ADDRESSES.start, 0)
        self._call("cuMemAddressReserve", byref(start), *extent)
        if start.value != ADDRESSES.start:
            raise CudaError("the addresses that difftest needs are taken")

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            self._library.cuGetErrorName(status, byref(name := ctypes.c_char_p()))
            raise CudaError((name.value or b"error %d" % status).decode())

    def _number(self, function: str, *arguments: object) -> int:
        self._call(function, byref(number := c_int()), *arguments)
        return number.value

    def describe(self) -> tuple[str, int, int]:
        """The GPU's name, its SM, and the driver's version of CUDA."""
        self._call("cuDeviceGetName", name := ctypes.create_string_buffer(256), len(name), 0)
        major, minor = (self._number("cuDeviceGetAttribute", x, 0) for x in (_MAJOR, _MINOR))
        return name.value.decode(), 10 * major + minor, self._number("cuDriverGetVersion")

    def process(self) -> int:
        return os.getpid()

    def encode(self, function: str, arguments: Sequence[int | bytes]) -> bytes:
        """A tensor map. Each array among the arguments is packed."""
        room = ctypes.create_string_buffer(2 * _MAP_BYTES)
        start = ctypes.addressof(room) + -ctypes.addressof(room) % _MAP_BYTES
        passed = (c_uint64(x) if isinstance(x, int) else x for x in arguments)
        self._call(function, c_void_p(start), *passed)
        return ctypes.string_at(start, _MAP_BYTES)

    def launch(
        self,
        image: bytes,
        name: str,
        sizes: Sequence[int],
        shared: int,
        parameters: Sequence[bytes],
        memory: Mapping[int, bytes],
        variables: Mapping[str, int],
    ) -> tuple[dict[int, bytes], dict[str, bytes]]:
        """`sizes` are the grid's and the block's. Returns `memory` as the kernel leaves it, and so
        many bytes of each of the `variables`."""
        kernel = self._kernel(image, name, anew=bool(variables))
        self._provide(range(start, start + len(data)) for start, data in memory.items())
        for start, data in memory.items():
            self._call("cuMemcpyHtoD_v2", c_uint64(start), data, c_uint64(len(data)))
        most = self._number("cuDeviceGetAttribute", _MOST_SHARED_BYTES, 0)
        shared = min(
            shared, most - self._number("cuFuncGetAttribute", _STATIC_SHARED_BYTES, kernel)
        )
        self._call("cuFuncSetAttribute", kernel, _DYNAMIC_SHARED_BYTES, shared)
        pointers = (ctypes.c_char_p * len(parameters))(*parameters)
        self._call("cuLaunchKernel", kernel, *sizes, shared, None, pointers, None)
        self._call("cuCtxSynchronize")
        left = {start: self._read(start, len(data)) for start, data in memory.items()}
        return left, {x: self._read(self._address(x), size) for x, size in variables.items()}

    def _kernel(self, image: bytes, name: str, *, anew: bool) -> c_void_p:
        if anew or image != self._image:
            if self._image:
                self._call("cuModuleUnload", self._module)
            self._image = b""
            self._call("cuModuleLoadData", byref(self._module), image)
            self._image = image
        self._call("cuModuleGetFunction", byref(kernel := c_void_p()), self._module, name.encode())
        return kernel

    def _address(self, variable: str) -> int:
        address = c_uint64()
        self._call("cuModuleGetGlobal_v2", byref(address), None, self._module, variable.encode())
        return address.value

    def _read(self, start: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self._call("cuMemcpyDtoH_v2", data, *_wide(start, size))
        return data.raw

    def _provide(self, extents: Iterable[range]) -> None:
        needed = {x for y in extents for x in range(y.start - y.start % _GRANULE, y.stop, _GRANULE)}
        for start in needed:
            if start not in self._granules:
                self._map(start)
            self._granules[start] = None
            self._granules.move_to_end(start)
        while len(self._granules) > max(_MAX_GRANULES, len(needed)):
            self._call("cuMemUnmap", *_wide(self._granules.popitem(last=False)[0], _GRANULE))

    def _map(self, start: int) -> None:
        handle, properties = c_uint64(), pack("4i16x", _PINNED, 0, _ON_DEVICE, 0)
        self._call("cuMemCreate", byref(handle), c_uint64(_GRANULE), properties, c_uint64(0))
        self._call("cuMemMap", *_wide(start, _GRANULE, 0), handle, c_uint64(0))
        self._call("cuMemRelease", handle)  # The mapping keeps it.
        access = pack("3i", _ON_DEVICE, 0, _READ_WRITE)
        self._call("cuMemSetAccess", *_wide(start, _GRANULE), access, c_uint64(1))


def serve(connection: Connection) -> None:
    """A request is a method of `Driver` with its arguments. A reply is an error and a result."""
    driver = None
    while True:
        method, *arguments = connection.recv()
        reply: tuple[str, Any]
        try:
            driver = driver or Driver()
            reply = "", getattr(driver, method)(*arguments)
        except (CudaError, OSError) as error:
            reply = str(error), None
        connection.send(reply)


if __name__ == "__main__":
    with suppress(EOFError):
        serve(Connection(int(sys.argv[1])))
