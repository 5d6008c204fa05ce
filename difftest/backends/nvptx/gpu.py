"""An NVIDIA GPU, as one more tool."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from multiprocessing import Pipe
from typing import Any

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.device import driver
from difftest.backends.nvptx.device.driver import DriverError
from difftest.backends.nvptx.targets import FIRST_PTX, Arch, PtxTarget
from difftest.errors import DifftestError
from difftest.model.target import Target
from difftest.toolchain import process
from difftest.toolchain.assembler import Assembler
from difftest.toolchain.gpu import Gpu
from difftest.toolchain.programs import INSTALL_HINT

_STARTUP = 60.0
"""Seconds that the driver may take to wake the GPU."""


class _Server:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        argv = [sys.executable, "-I", driver.__file__]
        self.process = process.start(argv, stdin=theirs.fileno(), stdout=subprocess.DEVNULL)
        theirs.close()

    def ask(self, method: str, arguments: Sequence[object], timeout: float) -> Any:
        try:
            self.connection.send((method, arguments))
            if not self.connection.poll(timeout):
                raise DriverError("no answer in time")
            result, error = self.connection.recv()
        except (EOFError, OSError):
            raise DriverError("the driver crashed") from None
        if error:
            raise DriverError(error)
        return result


@cache
def _server() -> _Server:
    server = _Server()
    try:
        server.ask("buffer", (), _STARTUP)
    except DriverError as error:
        process.stop(server.process)
        raise DifftestError(f"--device cuda found no GPU that works ({error})") from None
    return server


@dataclass(frozen=True)
class CudaGpu(Gpu):
    backend = NVPTX

    sm: int
    shared_bytes: int

    @classmethod
    def find(cls, assembler: Assembler | None) -> CudaGpu:
        gpu = cls(*_server().ask("properties", (), _STARTUP))
        if Arch(gpu.sm) not in FIRST_PTX:
            raise DifftestError(f"the model has no sm_{gpu.sm}, which {gpu.path} is")
        if not (assembler and assembler.arch_for(PtxTarget.of(gpu.arch))):
            advice = f"pass --ptxas, or {INSTALL_HINT}"
            raise DifftestError(f"--device needs a ptxas for {gpu.arch}; {advice}")
        return gpu

    @property
    def arch(self) -> Arch:
        return max(arch for arch in FIRST_PTX if arch.sm == self.sm and arch.suffix != "f")

    def runs(self, target: Target) -> bool:
        return isinstance(target, PtxTarget) and self.arch.includes(target.arch)

    @property
    def buffer(self) -> int:
        """The address of the global memory that a kernel is given."""
        return int(_server().ask("buffer", (), _STARTUP))

    def encode(self, function: str, *arguments: int | bytes) -> bytes:
        """See `Driver.encode`."""
        return bytes(_server().ask("encode", (function, arguments), _STARTUP))

    def launch(
        self,
        cubin: bytes,
        image: bytes,
        parameter: bytes,
        threads: int,
        shared_bytes: int,
        timeout: float,
    ) -> bytes:
        """See `Driver.launch`. After a `DriverError`, the buffer may be elsewhere."""
        try:
            arguments = cubin, image, parameter, threads, shared_bytes
            return bytes(_server().ask("launch", arguments, timeout))
        except DriverError:
            process.stop(_server().process)
            _server.cache_clear()
            raise
