"""The client of `server.py`: llc's answers, without the cost of starting llc."""

from __future__ import annotations

import atexit
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from difftest.model.target import backends
from difftest.toolchain import process
from difftest.toolchain.process import Run
from difftest.toolchain.server import EMBEDDED as EMBEDDED
from difftest.toolchain.server import Job

REFUSAL = re.compile(
    r"LLVM ERROR: (Cannot select|.*\b(not supported|does not support|only supported|requires)\b.*)"
)
"""The fatal errors with which llc says that the target lacks something."""
GISEL_LIMIT = re.compile(
    r"LLVM ERROR: (cannot select: |unable to (legalize|map|translate|lower)|.*RegBankLegalize)"
)
"""Those with which GlobalISel gives up."""
GLOBAL_ISEL = "-global-isel"
BISECT = "-opt-bisect-limit"
MAX_PARKED_THREADS = 800
MAX_KILOBYTES = 250_000
_TO_START = 5
"""The least seconds that loading the library may take."""


class _Loader:
    """The process that loads LLVM, and forks one server at a time."""

    def __init__(self, library: str, flags: Sequence[str]) -> None:
        self.socket, theirs = socket.socketpair()
        self.reports = Connection(os.dup(self.socket.fileno()))
        self.stderr = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        script = Path(__file__).with_name("server.py")
        with theirs:
            arguments = [library, str(theirs.fileno()), " ".join(map(str, backends())), *flags]
            self.process = process.start(
                [sys.executable, "-P", str(script), *arguments],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self.stderr,
                stderr=self.stderr,
            )

    def report(self, timeout: float) -> int:
        """The id of the new server; and the next time, its exit status."""
        if not self.reports.poll(timeout):
            raise TimeoutError
        return int(self.reports.recv())

    def drain(self) -> str:
        self.stderr.seek(0)
        text = self.stderr.read(process.MAX_OUTPUT).decode(errors="replace")
        self.stderr.seek(0)
        self.stderr.truncate()
        return text

    def close(self) -> None:
        process.stop(self.process)
        for stream in (self.socket, self.reports, self.stderr):
            stream.close()


class _Server:
    def __init__(self, loader: _Loader, timeout: float) -> None:
        self.loader = loader
        self.connection, theirs = Pipe()
        with theirs:
            socket.send_fds(loader.socket, [b"\0"], [theirs.fileno()])
        self.pid = loader.report(timeout)
        self.parked = 0
        self.is_spent = False

    def ask(self, request: tuple[object, ...], timeout: float) -> Run:
        try:
            self.connection.send(request)
            if not self.connection.poll(timeout):
                self.stop()
                return Run(None)
            status, output, kilobytes = self.connection.recv()
        except (EOFError, ConnectionError):
            return self._wait()
        run = Run(status, output, self.loader.drain())
        # From 23 on, the library reports an error and goes on. It is llc that then fails.
        if status == 0 and re.search(r"^error: ", run.stderr, re.M):
            run = Run(1, "", run.stderr)
        self.parked += status < 0
        is_worn = self.parked >= MAX_PARKED_THREADS or kilobytes > MAX_KILOBYTES
        is_worn |= "machine code error" in run.stderr  # The verifier aborts with its lock held.
        if is_worn or (_broke_down(run) and not _fatal_error(run)):
            self.stop()
        return run

    def stop(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
        self._wait()

    def _wait(self) -> Run:
        self.is_spent = True
        self.connection.close()
        return Run(self.loader.report(process.DEFAULT_TIMEOUT), "", self.loader.drain())


def _broke_down(run: Run) -> bool:
    is_deliberate = REFUSAL.search(run.stderr) or GISEL_LIMIT.search(run.stderr)
    return run.status not in (0, 1) and not is_deliberate


def _fatal_error(run: Run) -> str | None:
    """LLVM's message, if it aborted of its own accord. Its memory is then as sound as before."""
    message = re.search("LLVM ERROR: .*", run.stderr)
    return message[0] if message and run.signal == "SIGABRT" else None


class Resident:
    """One library's server, replaced whenever it crashes, hangs or grows."""

    def __init__(self, library: str, flags: Sequence[str] = ()) -> None:
        self.library = library
        self.flags = flags
        self.loader: _Loader | None = None
        self.server: _Server | None = None
        self._setting: tuple[object, ...] = ((),)
        self._genuine: set[str] = set()
        """The fatal errors that a new server has given."""

    def version(self, timeout: float = process.DEFAULT_TIMEOUT) -> Run:
        return self._ask((), timeout)

    def compile(self, job: Job, timeout: float, *, believes_hang: bool = False) -> Run:
        request = tuple(job)  # The server knows the class under another name.
        self._turn_to(job)
        is_new = self.server is None
        run = self._ask(request, timeout)
        if not _broke_down(run) or _fatal_error(run) in self._genuine:
            return run
        if believes_hang and run.status is None:
            return run
        # Only a new server can show that the module is to blame, and not one before it.
        if not is_new:
            if self.server:  # It outlived a fatal error that no new one has given yet.
                self.close()
            return self.compile(job, timeout)
        if message := _fatal_error(run):
            self._genuine.add(message)
        return run

    def _turn_to(self, job: Job) -> None:
        """Options cannot be taken back, and the count of -opt-bisect-limit runs on.

        GlobalISel keeps the rules of the first processor of a generation for all that follow.
        """
        options = " ".join((*self.flags, *job.options))
        setting = job.options, *(job.cpu, job.features) * (GLOBAL_ISEL in options)
        if setting != self._setting or BISECT in options:
            self.retire()
        self._setting = setting

    def retire(self) -> None:
        """The next job gets a new server."""
        try:
            if self.server:
                self.server.stop()
        except (TimeoutError, EOFError, ConnectionError):  # The loader is gone.
            self.close()
        self.server = None

    def _ask(self, request: tuple[object, ...], timeout: float) -> Run:
        loader = self.loader = self.loader or _Loader(self.library, self.flags)
        try:
            server = self.server = self.server or _Server(loader, max(timeout, _TO_START))
            run = server.ask(request, timeout)
        except TimeoutError:
            self.close()
            return Run(None)
        except (EOFError, ConnectionError):  # It cannot load the library, or it was killed.
            run = Run(loader.process.wait(), "", loader.drain())
            self.close()
            return run
        except BaseException:  # After an interrupt, the answer would be taken for the next one's.
            self.close()
            raise
        if server.is_spent:
            self.server = None
        return run

    def close(self) -> None:
        if self.loader:
            self.loader.close()
        self.loader = self.server = None


@cache
def resident(library: str, *flags: str, task: str = "") -> Resident:
    """This process's server for a libLLVM, or for `EMBEDDED`. LLVM's flags hold for a process.

    Each `task` has a server of its own, so that jobs with other options can take turns.
    """
    found = Resident(library, flags)
    atexit.register(found.close)
    return found
