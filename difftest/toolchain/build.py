"""What the directory of a build or an install says of where it came from."""

import re
from contextlib import suppress
from pathlib import Path


def source_of(program: str) -> Path | None:
    """The `llvm` folder of the source tree that a build was made from."""
    found = _search(program, "CMakeCache.txt", r"^LLVM_SOURCE_DIR:\w+=(.*)")
    return Path(found) if found else None


def revision_of(program: str) -> str:
    """The commit, if LLVM was built in a clone."""
    header = "include/llvm/Support/VCSRevision.h"
    return _search(program, header, r"^#define LLVM_REVISION \W*R?\W*([0-9a-f]{7,64})")


def _search(program: str, name: str, pattern: str) -> str:
    with suppress(OSError):
        text = (Path(program).resolve().parent.parent / name).read_text(errors="replace")
        if found := re.search(pattern, text, re.M):
            return found[1]
    return ""
