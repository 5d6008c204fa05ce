"""Reading files within a limit, and writing them so that a reader never sees a part."""

import errno
import fcntl
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from difftest.errors import DifftestError

MIB = 2**20
DRAFTS = ".*.[0-9]*.tmp"
"""What a process leaves if it is killed while it writes."""


def read_bytes(path: Path, limit: int) -> bytes:
    """A user's file of at most `limit` bytes."""
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for a writer.
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            os.set_blocking(file.fileno(), True)
            status = os.fstat(file.fileno())
            is_large = stat.S_ISREG(status.st_mode) and status.st_size > limit
            data = b"" if is_large else file.read(limit + 1)
    except OSError as error:
        raise DifftestError(f"cannot read {path} ({error.strerror}); check the path") from error
    if is_large or len(data) > limit:
        raise DifftestError(f"{path} is over the limit of {limit / MIB:g} MiB; check the path")
    return data


def read_text(path: Path, limit: int) -> str:
    """A user's UTF-8 file of at most `limit` bytes, with its line ends but without a BOM."""
    return as_text(read_bytes(path, limit), path)


def as_text(data: bytes, path: Path) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DifftestError(f"{path}:{line}: this is not UTF-8; save the file as that") from error


def write_atomically(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A device or a pipe must not be replaced.
            return
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        draft = real.with_name(f".{real.name}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())  # Or a power cut could keep the name and lose the text.
            with suppress(FileNotFoundError):
                shutil.copymode(real, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from error


def require_writable(path: Path) -> None:
    """Refuse a file that cannot be written, before the work that would fill it."""
    if path.is_dir():
        raise _refusal(path, "it is a directory")
    nearest = next(p for p in (path, *path.absolute().parents) if p.exists())
    if nearest != path and not nearest.is_dir():
        raise _refusal(path, f"{nearest} is not a directory")
    if not os.access(nearest, os.W_OK):
        raise _refusal(path, "permission denied")


@contextmanager
def lock(path: Path, *, wait: bool, is_directory: bool = False) -> Iterator[bool]:
    """Whether this process now holds the lock on `path`. It lets go however the process ends."""
    directory = path if is_directory else path.parent
    try:
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY if is_directory else os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise unwritable(directory, error) from error
    is_held = True
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        is_held = not isinstance(error, BlockingIOError)  # Some file systems have no locks.
    try:
        yield is_held
    finally:
        os.close(descriptor)


def unwritable(path: Path, error: OSError) -> DifftestError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return _refusal(path, error.strerror, "make room, and run the same command again")
    return _refusal(path, error.strerror)


def _refusal(path: Path, reason: str | None, advice: str = "choose another path") -> DifftestError:
    return DifftestError(f"cannot write {path} ({reason}); {advice}")
