"""Helpers for the tests: running difftest and the real tools, and planting faults in them."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from zlib import crc32

import pytest

from difftest import Case
from difftest.engine import run as engine
from difftest.engine.scope import Scope
from difftest.engine.setup import Setup
from difftest.generate.sweep import Sweep
from difftest.model.catalog import families, family_named, parse_op, select_families
from difftest.model.route import Language
from difftest.model.sampling import Shard
from difftest.model.target import Target
from difftest.oracles import Oracle
from difftest.toolchain.discovery import find_toolchain

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
DIFFTEST = [sys.executable, "-m", "difftest"]
FAMILIES = list(families().values())
"""A test that takes all of these must spend little on each. Any other names its families."""
PTX_FAMILIES = [family for family in FAMILIES if ".nvptx." in family.cls.__module__]
MATRIX = select_families(["matrix"])
INTRINSIC = select_families(["matrix", "tma", "tensormap", "prefetch"])
"""The families whose every op is one instruction."""

thorough = pytest.mark.skipif(
    not os.environ.get("DIFFTEST_THOROUGH"), reason="a complete sweep; set DIFFTEST_THOROUGH=1"
)


def one_in(n, records):
    """As parameters. The others are thorough, and a new record changes the lot of no other."""
    return [
        pytest.param(x, id=x.name, marks=thorough if crc32(x.name.encode()) % n else ())
        for x in records
    ]


def family_flags(*names):
    return [f"--family={name}" for name in names]


def shard_with(op, of):
    """The one of `of` shards that holds the op."""
    op = parse_op(str(op))
    return next(shard for n in range(of) if (shard := Shard(n + 1, of)).holds(op))


def shard_flag(op, of):
    return "--shard={}/{}".format(*shard_with(op, of))


def swept(llvm, family, targets, *oracles, language=Language.LLVM, shard=Shard(), table=None):
    """The tally of a `check` of one family. In this process, the model is enumerated just once."""
    setup = Setup(find_toolchain(llvm), frozenset(map(Oracle, oracles)))
    targets = [Target.parse(str(x)) for x in targets]
    scope = Scope([family_named(family)], targets, [language], table)
    *_, finished = engine.run(Sweep(setup, scope, shard))
    return finished.tally


def need(found, what):
    """`found`, or else a skip. In CI nothing may be missing."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def llvm_tool(name, release=22):
    """A program of Debian's LLVM, or None."""
    llc = shutil.which(f"llc-{release}")
    return llc and shutil.which(name, path=Path(llc).resolve().parent)


def run(*argv, input=None, **options):
    argv = [str(word) for word in argv]
    return subprocess.run(argv, input=input, capture_output=True, text=True, **options)


def difftest(*argv, **options):
    return run(*DIFFTEST, *argv, **options)


def campaign(directory, command, *argv):
    """Run `check` or `fuzz`, by default in one job. Returns the process and its JSON result."""
    process = difftest(command, "-j1", *argv, "--out", directory / "out", "--json", "-")
    assert process.stdout, process.stderr
    return process, json.loads(process.stdout)


def lit(path, *argv):
    """Run lit. Returns each test's result by file name."""
    report = Path(path if Path(path).is_dir() else Path(path).parent) / "lit-report.json"
    process = run(BIN / "lit", "-j1", "-o", report, path, *argv)
    assert report.exists(), process.stderr
    return {
        Path(t["name"].split(" :: ")[1]).name: t["code"]
        for t in json.loads(report.read_text())["tests"]
    }


def compile_for(llc, target, ir):
    flags = ["-mtriple=nvptx64", f"-mcpu={target.arch}", f"-mattr=+ptx{target.ptx}"]
    process = run(llc, *flags, input=ir)
    assert process.returncode == 0, process.stderr
    return process.stdout


def script(path, body):
    path.write_text(f"#!{sys.executable} -IS\n{textwrap.dedent(body)}")
    path.chmod(0o755)
    return path


def faulty(directory, tool, *, on=".", before="pass", after="pass", mark="test_"):
    """A wrapper around a real tool, with a fault planted for inputs that match `on`.

    `before` may change `source` or `argv`, crash or hang; `after` may change `output`. An input
    without the `mark` only asks what the tool is.
    """
    return script(
        directory / f"faulty-{Path(tool).name}",
        f"""
        import os, re, signal, subprocess, sys, time
        argv = sys.argv[1:]
        if argv[-1].endswith(".mlir"):
            sys.stdin = open(argv.pop())
        source = "" if {{"--version", "--help"}} & {{*argv}} else sys.stdin.read()
        is_hit = {mark!r} in source and re.search({on!r}, source)
        if is_hit:
            {before}
        argv.insert(0, {str(tool)!r})
        real = subprocess.run(argv, input=source.encode(), stdout=subprocess.PIPE)
        output = real.stdout.decode(errors="surrogateescape")  # It may be an object.
        if is_hit:
            {after}
        sys.stdout.buffer.write(output.encode(errors="surrogateescape"))
        sys.exit(real.returncode if real.returncode >= 0 else 128 - real.returncode)
        """,
    )


def case(text):
    return Case.parse(text)


def descendants(pid):
    """The processes below `pid`, with their command lines."""
    found = {}
    for task in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            for child in map(int, task.read_text().split()):
                found[child] = Path(f"/proc/{child}/cmdline").read_text()
                found |= descendants(child)
        except OSError:
            continue
    return found


def is_alive(pid):
    try:
        return not re.search(r"State:\s+Z", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return False


def can_run(pid):
    """Whether some thread of the process is neither stopped nor dead."""
    try:
        threads = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
    except OSError:  # One has just ended, and the others may not have.
        return is_alive(pid)
    return any(not re.search(r"State:\s+[TZX]", thread) for thread in threads)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value
