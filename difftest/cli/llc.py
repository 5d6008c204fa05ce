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


def main() -> None:
    parser = argparse.ArgumentParser(prog="difftest-llc", description=__doc__, allow_abbrev=False)
    parser.add_argument("input", nargs="?", default="-")
    parser.add_argument("-o", default="-", metavar="FILE")
    parser.add_argument("-O", type=int, choices=range(4), default=2)
    parser.add_argument("-mtriple", choices=_TRIPLES, default="nvptx64")
    parser.add_argument("-global-isel", "--global-isel", action="store_true")
    parser.add_argument("-mcpu", default="")
    parser.add_argument("-mattr", default="")
    parser.add_argument("-nvptx-short-ptr", "--nvptx-short-ptr", action="store_true")
    parser.add_argument("-target-abi", "--target-abi")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("--library", default=EMBEDDED, help="a libLLVM; by default, llvmlite's")
    flags = parser.parse_args()

    extra = ["-nvptx-short-ptr"] if flags.nvptx_short_ptr else []
    extra += [f"-target-abi={flags.target_abi}"] if flags.target_abi else []
    extra += ["-global-isel"] if flags.global_isel else []
    llvm = resident(flags.library, *extra)
    try:
        if flags.version:
            run = llvm.version()
            run = run._replace(stdout=run.stdout and f"LLVM version {run.stdout}\n")
        else:
            ir = sys.stdin.read() if flags.input == "-" else Path(flags.input).read_text("utf-8")
            run = llvm.compile(Job(ir, flags.mtriple, flags.mcpu, flags.mattr, flags.O), _TIMEOUT)
        if flags.o == "-":
            sys.stdout.write(run.stdout)
        elif run.status == 0:
            write_atomically(Path(flags.o), run.stdout)
    except (OSError, UnicodeError, DifftestError) as error:
        parser.exit(2, f"difftest-llc: {error}\n")
    print(run.stderr, end="", file=sys.stderr, flush=True)
    if run.status and run.status < 0:  # Die as llc would, for `not --crash`.
        llvm.close()
        os.kill(os.getpid(), signal.Signals(-run.status))
    sys.exit(1 if run.status is None else run.status)
