"""Writing files so that a reader sees the old content or the new, never a part."""

import os
from pathlib import Path

from difftest.errors import DifftestError


def write_atomically(path: Path, text: str) -> None:
    try:
        if path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8")  # A device or a pipe must not be replaced.
            return
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        draft = real.with_name(f".{real.name}.{os.getpid()}.tmp")
        try:
            draft.write_text(text, encoding="utf-8", newline="\n")
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error.strerror) from error


def require_writable(path: Path) -> None:
    """Refuse a file that cannot be written, before the work that would fill it."""
    if path.is_dir():
        raise _unwritable(path, "it is a directory")
    nearest = next(p for p in (path, *path.absolute().parents) if p.exists())
    if nearest != path and not nearest.is_dir():
        raise _unwritable(path, f"{nearest} is not a directory")
    if not os.access(nearest, os.W_OK):
        raise _unwritable(path, "permission denied")


def _unwritable(path: Path, reason: str | None) -> DifftestError:
    return DifftestError(f"cannot write {path} ({reason}); choose another path")
