"""Running a tool so that neither a hang, a flood nor a kill leaves a process behind."""

import os
import re
import select
import selectors
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from difftest.files import MIB

DEFAULT_TIMEOUT = 10.0
"""Seconds that a tool may spend on one case."""
MAX_OUTPUT = 64 * MIB
"""A tool that writes more is ended as if it had outgrown a file. A batch makes a few MiB."""

_SANITIZER = re.compile(
    # AddressSanitizer can be told to report an abort, which is then no news.
    r"(?:ERROR|WARNING): (\w+Sanitizer: (?!ABRT).*?)(?: on (?:unknown )?address| \(p[ic]|$)"
    r"|:\d+: (runtime error: .*)",
    re.M,
)
_WATCHDOG = 'while read line; do groups=$line; done; [ -z "$groups" ] || kill -s KILL -- $groups'
_running: set[int] = set()


class Run(NamedTuple):
    status: int | None
    """The exit status, minus the signal that killed it, or None if it ran out of time."""
    stdout: str = ""
    stderr: str = ""

    @property
    def signal(self) -> str | None:
        """The name of the signal that killed it, or the program that it wraps."""
        with suppress(ValueError):
            if self.status is not None:
                return signal.Signals(-self.status if self.status < 0 else self.status - 128).name
        return None

    @property
    def sanitizer_report(self) -> str | None:
        """What a sanitizer found. The exit status after one is that of a refusal, or even 0."""
        is_possible = "Sanitizer" in self.stderr or "runtime error" in self.stderr
        report = _SANITIZER.search(self.stderr) if is_possible else None
        return report and (report[1] or report[2])


def start(argv: Sequence[str], **streams: Any) -> subprocess.Popen[bytes]:
    """Start a process in a group of its own, so that a wrapper script's children die with it."""
    # Symbolizing the stack makes each of llc's refusals five times as slow.
    environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    process = subprocess.Popen(argv, env=environment, process_group=0, **streams)
    _running.add(process.pid)
    _tell_watchdog()
    return process


def stop(process: subprocess.Popen[bytes]) -> int:
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    _running.discard(process.pid)
    _tell_watchdog()
    return process.wait()


def _tell_watchdog() -> None:
    with suppress(BrokenPipeError):
        os.write(_watchdog(), " ".join(f"-{group}" for group in _running).encode() + b"\n")


@cache
def _watchdog() -> int:
    """A pipe to a shell that kills the groups on its last line, however this process ends."""
    reader, writer = os.pipe()
    streams: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_DUP2, reader, 0)]
    streams += [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    os.posix_spawn("/bin/sh", ["sh", "-c", _WATCHDOG], {}, file_actions=streams, setpgroup=0)
    os.close(reader)
    return writer


def run(argv: Sequence[str], input: str = "", timeout: float = DEFAULT_TIMEOUT) -> Run:
    """Bytes that are not UTF-8 are carried as surrogates, so an object can pass through."""
    pipe = subprocess.PIPE
    with start(argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        try:
            return _communicate(process, input.encode(errors="surrogateescape"), timeout)
        except subprocess.TimeoutExpired:
            return Run(None)
        finally:
            stop(process)


def _communicate(process: subprocess.Popen[bytes], input: bytes, timeout: float) -> Run:
    """As `Popen.communicate`, which has no limit on what it reads."""
    deadline, unsent = time.monotonic() + timeout, memoryview(input)
    stdout, stderr = bytearray(), bytearray()
    assert process.stdin
    with selectors.PollSelector() as streams:
        streams.register(process.stdin, selectors.EVENT_WRITE)
        for stream, buffer in ((process.stdout, stdout), (process.stderr, stderr)):
            assert stream
            streams.register(stream, selectors.EVENT_READ, buffer)
        while streams.get_map():
            if (left := deadline - time.monotonic()) <= 0:
                return Run(None)
            for key, _ in streams.select(left):
                if key.fileobj is process.stdin:
                    try:
                        unsent = unsent[os.write(key.fd, unsent[: select.PIPE_BUF]) :]
                    except BrokenPipeError:
                        unsent = unsent[:0]
                    if not unsent:
                        streams.unregister(process.stdin)
                        process.stdin.close()
                elif chunk := os.read(key.fd, 2**16):
                    key.data.extend(chunk)
                else:
                    streams.unregister(key.fileobj)
            if len(stdout) + len(stderr) > MAX_OUTPUT:
                return Run(-signal.SIGXFSZ)
    status = process.wait(deadline - time.monotonic())
    return Run(status, stdout.decode(errors="surrogateescape"), stderr.decode(errors="replace"))
