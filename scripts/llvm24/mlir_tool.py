"""What the stand-ins for mlir-translate and mlir-opt share: their flags, and split files."""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import snapshot

Step = Callable[[Any, Any, Any, list[str]], str]
"""From the library, a context, a verified module and the flags that were given to the output."""


def main(description: str | None, names: Sequence[str], step: Step) -> None:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("input", nargs="?", default="-")
    for name in (*names, "split-input-file", "verify-diagnostics"):
        parser.add_argument(f"-{name}", f"--{name}", action="store_true")
    parser.add_argument("--version", action="store_true")
    flags = parser.parse_args()

    given = [name for name in names if getattr(flags, name.replace("-", "_"))]
    library = snapshot.load()
    if flags.version:
        print(snapshot.VERSION)
        return
    source = sys.stdin.read() if flags.input == "-" else Path(flags.input).read_text("utf-8")
    context = library.ir.context()
    library.ir.load_dialects(context)
    library.nvidia.load_dialects(context)

    def process(chunk: str) -> str:
        with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
            print(chunk, file=file, flush=True)
            return step(library, context, library.ir.parse_mlir_module(file.name, context), given)

    worst = 0
    for chunk in re.split(r"(?m)^// -----$", source) if flags.split_input_file else [source]:
        status, output, errors = snapshot.isolated(lambda chunk=chunk: process(chunk))
        if status < 0:
            snapshot.finish(status, errors)
        if flags.verify_diagnostics:
            status, errors = _verify(chunk, errors)
        print(output, end="")
        print(errors, end="", file=sys.stderr, flush=True)
        worst |= status
    sys.exit(worst)


def _verify(chunk: str, errors: str) -> tuple[int, str]:
    """The chunk must draw the error that it expects below its comment, and no other."""
    expected = [
        (str(number + 1), match[1])
        for number, line in enumerate(chunk.split("\n"), 1)
        if (match := re.search(r"expected-error @below {{(.*)}}", line))
    ]
    got = re.findall(r":(\d+):\d+\)?: error: (.*)", errors)
    agree = (any(line == at and text in said for line, text in expected) for at, said in got)
    if bool(expected) == bool(got) == bool(errors) and all(agree):
        return 0, ""
    return 1, f"error: expected {expected}, but got:\n{errors}"
