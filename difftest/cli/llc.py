"""`difftest-llc`: enough of llc to run generated tests where there is only LLVM's library."""

import argparse
import os
import signal
import sys
from pathlib import Path

from difftest.errors import DifftestError
from difftest.files import write_atomically
from difftest.toolchain.resident import resident
from difftest.toolchain.server import EMBEDDED, Job

_TIMEOUT = 600
_TRIPLES = ["nvptx64", "nvptx64-nvidia-cuda", "amdgcn", "amdgcn-amd-amdhsa"]
_SWITCHES = "global-isel nvptx-short-ptr verify-machineinstrs print-after-all print-module-scope"
_SETTINGS = "target-abi global-isel-abort opt-bisect-limit"
"""The options that are passed on. The library would ignore a misspelt one."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="difftest-llc", description=__doc__, allow_abbrev=False)
    parser.add_argument("input", nargs="?", default="-")
    parser.add_argument("-o", default="-", metavar="FILE")
    parser.add_argument("-O", type=int, choices=range(4), default=2)
    parser.add_argument("-mtriple", choices=_TRIPLES, default="nvptx64")
    parser.add_argument("-filetype", choices=["asm", "obj"], default="asm")
    parser.add_argument("-mcpu", default="")
    parser.add_argument("-mattr", default="")
    for name in _SWITCHES.split():
        parser.add_argument(
            f"-{name}", f"--{name}", dest="options", action="append_const", const=f"-{name}"
        )
    for name in _SETTINGS.split():
        spelt = f"-{name}={{}}".format
        parser.add_argument(
            f"-{name}", f"--{name}", dest="options", action="append", type=spelt, metavar="VALUE"
        )
    parser.add_argument("--version", action="store_true")
    parser.add_argument("--library", default=EMBEDDED, help="a libLLVM; by default, llvmlite's")
    for word in sys.argv[1:]:  # argparse would take the rest of it for the file to write.
        if word.startswith("-o") and word[1:].partition("=")[0] not in ("o", *_SETTINGS.split()):
            parser.error(f"unrecognized arguments: {word}")
    flags = parser.parse_args()

    llvm = resident(flags.library, *flags.options or ())
    try:
        if flags.version:
            run = llvm.version()
            run = run._replace(stdout=run.stdout and f"LLVM version {run.stdout}\n")
        else:
            ir = sys.stdin.read() if flags.input == "-" else Path(flags.input).read_text("utf-8")
            job = Job(ir, flags.mtriple, flags.mcpu, flags.mattr, flags.O)
            run = llvm.compile(job._replace(is_object=flags.filetype == "obj"), _TIMEOUT)
        output = run.stdout.encode(errors="surrogateescape")
        if flags.o == "-":
            sys.stdout.buffer.write(output)
        elif run.status == 0:
            write_atomically(Path(flags.o), output)
    except (OSError, UnicodeError, DifftestError) as error:
        parser.exit(2, f"difftest-llc: {error}\n")
    print(run.stderr, end="", file=sys.stderr, flush=True)
    if run.status and run.status < 0:  # Die as llc would, for `not --crash`.
        llvm.close()
        os.kill(os.getpid(), signal.Signals(-run.status))
    sys.exit(1 if run.status is None else run.status)
