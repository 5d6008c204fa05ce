"""Helpers for the tests of unattended runs."""

import json
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from difftest import DifftestError
from difftest.cli import cli
from difftest.report.result import Finding, Result, Tool, Totals

STMATRIX = ["--family=stmatrix", "--gpu-arch=90", "--ptx=78", "--from=llvm", "-j1"]
NARROW = [*STMATRIX, "--oracle=text"]
HIT = r"m8n8\.x2\.trans"
SIMPLEST = "stmatrix:shape=m8n8,num=2,type=b16,trans@sm_90+ptx78"
MISCOMPILE = "output = output.replace('x2.trans', 'x2')"
SEGFAULT = "os.kill(os.getpid(), signal.SIGSEGV)"
AWKWARD = """it's a "night" $HOME; & <more>"""


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


def invoke(*argv):
    """A command in this process, which spares it the start of Python."""
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        try:
            status = cli.main([str(word) for word in argv], standalone_mode=False) or 0
        except DifftestError as error:
            status = 2
            err.write(f"{error}\n")
    return Outcome(status, out.getvalue(), err.getvalue())


def check(folder, *argv):
    """Returns how `check` ended, and its result."""
    return invoke("check", *argv, "--out", folder / "out"), stored(folder / "out")


def stored(folder):
    return json.loads((Path(folder) / "result.json").read_text())


def finding(id="stmatrix-crash-1", **changes):
    usual = {
        "kind": "crash",
        "status": "new",
        "stage": "llc",
        "family": "stmatrix",
        "summary": "llc crashes",
        "subjects": ["llvm.nvvm.stmatrix"],
        "targets": ["sm_90+ptx78"],
        "count": 1,
        "case": SIMPLEST,
    }
    return Finding(id=id, **usual | changes)


def result(*findings, **changes):
    usual = {"toolchain": {"llc": Tool("llc", "22.1.8")}, "counts": Totals(9, 8, 1), "covered": []}
    return Result(findings=list(findings), **usual | changes)
