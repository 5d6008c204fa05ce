"""An NVIDIA GPU, with the ptxas that makes code for it."""

from __future__ import annotations

import atexit
import subprocess
import sys
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing import Pipe
from typing import Any

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.cuda import driver
from difftest.backends.nvptx.targets import Arch, PtxTarget, Suffix
from difftest.errors import DifftestError
from difftest.machine.errors import TrapError
from difftest.model.target import Target
from difftest.toolchain import process
from difftest.toolchain.assembler import Assembler
from difftest.toolchain.device import Device, UnfitError
from difftest.toolchain.programs import INSTALL_HINT, first_line

_TO_START = 60
"""The seconds that the driver may take, while many workers start theirs."""
_FAULTS = (
    "ILLEGAL_",
    "MISALIGNED_",
    "INVALID_ADDRESS_SPACE",
    "INVALID_PC",
    "LAUNCH_FAILED",
    "STACK",
)
"""The statuses that the running code is to blame for."""
_REFUSALS = ("INVALID_VALUE", "OUT_OF_RESOURCES", "NOT_SUPPORTED", "INVALID_CLUSTER_SIZE")
"""Those that say that this GPU cannot take the request."""


class _Driver:
    """The client of `cuda/driver.py`. After an error, the next request starts another process."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    def ask(self, timeout: float, *request: object) -> Any:
        if not self._process:
            self._connection, theirs = Pipe()
            with theirs:
                argv = [sys.executable, "-I", driver.__file__, str(theirs.fileno())]
                self._process = process.start(argv, pass_fds=[theirs.fileno()])
            try:
                self._exchange(_TO_START, "describe")
            except (TrapError, UnfitError) as error:
                raise _unusable(str(error)) from error
        return self._exchange(timeout, *request)

    def _exchange(self, timeout: float, *request: object) -> Any:
        try:
            self._connection.send(request)
            error, result = (
                self._connection.recv() if self._connection.poll(timeout) else ("", None)
            )
        except (EOFError, ConnectionError):
            error, result = "its process has died", None
        if result is not None:
            return result
        if any(x in error for x in _REFUSALS):
            raise UnfitError(f"the driver says {error}")
        self._stop()
        if not error:
            raise TrapError("the kernel does not return")
        raise TrapError(f"the kernel stops with {error}") if _is_fault(error) else _unusable(error)

    def _stop(self) -> None:
        if self._process:
            process.stop(self._process)
            self._connection.close()
            self._process = None


def _is_fault(error: str) -> bool:
    return any(x in error for x in _FAULTS)


def _unusable(reason: str) -> DifftestError:
    advice = "check that nvidia-smi lists a GPU, or leave out --device"
    return DifftestError(f"cannot use CUDA's driver ({reason}); {advice}")


_driver = _Driver()


@dataclass(frozen=True)
class Gpu(Device):
    backend = NVPTX

    sm: int
    ptxas: str
    timeout: float

    @classmethod
    def find(cls, assembler: Assembler | None, timeout: float) -> Gpu:
        name, sm, cuda = _driver.ask(timeout, "describe")
        if not assembler:
            raise DifftestError(f"--device needs ptxas; pass --ptxas, or {INSTALL_HINT}")
        if assembler.major > cuda // 1000:
            problem = f"a driver for CUDA {cuda // 1000} cannot load what ptxas {assembler.version}"
            raise DifftestError(f"{problem} writes; pass an older --ptxas")
        return cls(name, f"{cuda // 1000}.{cuda % 1000 // 10}", True, sm, assembler.path, timeout)

    @property
    def arch(self) -> Arch:
        return Arch(self.sm, Suffix.ARCH if self.sm >= 90 else Suffix.NONE)

    def runs(self, target: Target) -> bool:
        return isinstance(target, PtxTarget) and self.arch.includes(target.arch)

    def is_exactly(self, target: Target) -> bool:
        return isinstance(target, PtxTarget) and target.arch.sm == self.sm

    def ask(self, *request: object) -> Any:
        """Call a method of `driver.Driver`. Raises `TrapError` if a kernel faults or hangs."""
        return _driver.ask(self.timeout, *request)

    def assemble(self, text: str) -> bytes:
        return _assemble(self, text)


@lru_cache(maxsize=16)
def _assemble(gpu: Gpu, text: str) -> bytes:
    arch = gpu.arch if f".target {gpu.arch}" in text else Arch(gpu.sm)
    argv = [gpu.ptxas, f"-arch={arch}", f"-O{3 * gpu.optimizes}", "-o", "/dev/stdout", "-"]
    run = process.run(argv, text, gpu.timeout * (1 + len(text) / 50_000))
    if run.status != 0:
        reason = first_line(run.stderr).rpartition(" : ")[2] or run.signal or "it takes too long"
        raise UnfitError(f"ptxas makes no code of it: {reason}")
    return run.stdout.encode(errors="surrogateescape")
