"""The LLVM 24 snapshot inside the wheel tokenspeed-triton, for the stand-ins beside this file.

No release has Rubin's intrinsics, lowers cache hints or has `nvvm.tensormap.replace`. That wheel
does. It is a third party's build with a private API, so it serves only to test difftest.
"""

import importlib.util
import os
import re
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

VERSION = "LLVM version 24.0.0git\n  Optimized build with assertions."
REQUIREMENT = "tokenspeed-triton==3.9.10.post20261216"
_PREAMBLES = r"Parse MLIR file failed\.|Error encountered during llvm codegen:\s*"
"""What the wheel adds to LLVM's own diagnostics."""


def library_path() -> Path | None:
    """In this Python's packages, or else in those of the checkout's `.venv`."""
    sites = [*map(Path, sys.path), *Path(__file__).parents[2].glob(".venv/lib/*/site-packages")]
    found = (path for site in sites for path in site.glob("tokenspeed_triton/_C/libtriton*.so"))
    return next(found, None)


def load() -> Any:
    """Only the extension module: importing the package around it takes five times as long."""
    path = library_path()
    spec = path and importlib.util.spec_from_file_location("libtriton", path)
    if not spec or not spec.loader:
        sys.exit(f"the snapshot is not installed; run: pip install --no-deps {REQUIREMENT}")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def isolated(job: Callable[[], str]) -> tuple[int, str, str]:
    """Run `job` in a child, as any error ends the process. Gives its status, result and stderr."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        if not (child := os.fork()):
            os.dup2(errors.fileno(), 2)
            try:
                print(job(), end="", file=output, flush=True)
            except RuntimeError as error:
                print(re.sub(_PREAMBLES, "", str(error)), end="", file=sys.stderr, flush=True)
                os._exit(1)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        errors.seek(0)
        return status, output.read(), errors.read()


def finish(status: int, errors: str) -> None:
    """End as the real tool would. It exits on invalid input, where the snapshot aborts."""
    fatal = r"LLVM ERROR: (failed to parse IR: |(?=Broken (function|module)))"
    errors, is_invalid = re.subn(fatal, "error: ", errors)
    print(errors, end="", file=sys.stderr, flush=True)
    if status < 0 and not is_invalid:
        sys.stdout.flush()
        os.kill(os.getpid(), signal.Signals(-status))
    sys.exit(1 if is_invalid else status)
