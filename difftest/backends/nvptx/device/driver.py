"""The CUDA driver, behind a socket. `gpu.py` runs this file as a program.

A kernel that faults spoils its process for good, and one that hangs can only be killed.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from ctypes import (
    CDLL,
    addressof,
    byref,
    c_char_p,
    c_int,
    c_size_t,
    c_uint64,
    c_void_p,
    create_string_buffer,
)
from multiprocessing.connection import Connection
from typing import Any

BUFFER_BYTES = 2**24
_MAJOR, _MINOR, _MAX_SHARED_BYTES = 75, 76, 97
"""Values of `CUdevice_attribute`."""
_DYNAMIC_SHARED_BYTES = 8
"""A value of `CUfunction_attribute`."""


class DriverError(Exception):
    """The message is the driver's name for the error."""


class Driver:
    """The first GPU, with one buffer in its global memory."""

    def __init__(self) -> None:
        try:
            self._library = CDLL("libcuda.so.1")
        except OSError as error:
            raise DriverError(str(error)) from None
        self._device, context, self._buffer = c_int(), c_void_p(), c_uint64()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(self._device), 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), self._device)
        self._call("cuCtxSetCurrent", context)
        self._call("cuMemAlloc_v2", byref(self._buffer), c_size_t(BUFFER_BYTES))

    def properties(self) -> tuple[str, str, int, int]:
        """Its name, the driver's release of CUDA, its SM, and the shared memory of a CTA."""
        name, version = create_string_buffer(256), c_int()
        self._call("cuDeviceGetName", name, len(name), self._device)
        self._call("cuDriverGetVersion", byref(version))
        major, minor, shared = map(self._attribute, (_MAJOR, _MINOR, _MAX_SHARED_BYTES))
        release = f"{version.value // 1000}.{version.value % 1000 // 10}"
        return name.value.decode(), release, 10 * major + minor, shared

    def buffer(self) -> int:
        return self._buffer.value

    def encode(self, function: str, arguments: Sequence[int | bytes]) -> bytes:
        """A tensor map, from one of the functions `cuTensorMapEncode*`."""
        room = create_string_buffer(256)
        start = -addressof(room) % 128
        words = (x if isinstance(x, bytes) else c_uint64(x) for x in arguments)
        self._call(function, byref(room, start), *words)
        return room.raw[start : start + 128]

    def launch(
        self, cubin: bytes, image: bytes, parameter: bytes, threads: int, shared_bytes: int
    ) -> bytes:
        """Run `kernel` on one CTA, with `image` in the buffer. Returns what is there afterwards."""
        module, kernel, size = c_void_p(), c_void_p(), c_size_t(len(image))
        self._call("cuModuleLoadData", byref(module), cubin)
        self._call("cuModuleGetFunction", byref(kernel), module, b"kernel")
        self._call("cuFuncSetAttribute", kernel, _DYNAMIC_SHARED_BYTES, shared_bytes)
        self._call("cuMemcpyHtoD_v2", self._buffer, image, size)
        parameters = (c_char_p * 2)(bytes(self._buffer), parameter)
        self._call(
            "cuLaunchKernel", kernel, 1, 1, 1, threads, 1, 1, shared_bytes, None, parameters, None
        )
        result = create_string_buffer(len(image))
        self._call("cuMemcpyDtoH_v2", result, self._buffer, size)
        self._call("cuModuleUnload", module)
        return result.raw

    def _attribute(self, attribute: int) -> int:
        value = c_int()
        self._call("cuDeviceGetAttribute", byref(value), attribute, self._device)
        return value.value

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            name = c_char_p()
            self._library.cuGetErrorName(status, byref(name))
            raise DriverError(name.value.decode() if name.value else f"error {status}")


def serve(client: Connection) -> None:
    """Answer each method's name and arguments with a result and an error."""
    driver = None
    with suppress(EOFError):
        while True:
            method, arguments = client.recv()
            try:
                driver = driver or Driver()
                client.send((getattr(driver, method)(*arguments), None))
            except DriverError as error:
                client.send((None, str(error)))


if __name__ == "__main__":
    serve(Connection(sys.stdin.fileno()))
