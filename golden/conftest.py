"""Lets pytest run this suite. Each directory is one test, since lit is slow to start."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

GOLDEN = Path(__file__).parent
LIT = [sys.executable, "-c", "from lit.main import main; main()"]
SNAPSHOT = f"--param=llvm={GOLDEN.parent / 'scripts/llvm24'}"


def pytest_collect_directory(path, parent):
    if path.parent == GOLDEN and path.name not in ("Output", "__pycache__"):
        return LitDirectory.from_parent(parent, path=path)
    return None


class LitDirectory(pytest.Directory):
    def collect(self):
        """A test runs on the default LLVM, unless it needs a later one."""
        runs = {"default": [], "snapshot": []}
        for path in sorted(self.path.rglob("*")):
            if path.suffix in (".ll", ".mlir", ".cl") and "Output" not in path.parts:
                needs_snapshot = re.search(r"UNSUPPORTED: before-llvm-2[3-9]", path.read_text())
                runs["snapshot" if needs_snapshot else "default"].append(path)
        for name, files in runs.items():
            if files:
                yield LitRun.from_parent(self, name=name, files=files)


class LitRun(pytest.Item):
    def __init__(self, *, files, **options):
        super().__init__(**options)
        self.files = files

    def runtest(self):
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch, "report.json")
            command = [*LIT, *self.files, "-j1", "-o", report, f"--param=output={scratch}"]
            command += [SNAPSHOT] if self.name == "snapshot" else []
            run = subprocess.run(command, capture_output=True, text=True)
            if report.exists():
                tests = json.loads(report.read_text())["tests"]
            else:
                code = "UNSUPPORTED" if "no llc of LLVM" in run.stderr else "FAIL"
                tests = [{"name": self.path.name, "code": code, "output": run.stderr}]
        odd = [test for test in tests if test["code"] not in ("PASS", "XFAIL")]
        text = "\n".join(f"{test['code']}: {test['name']}\n{test['output']}" for test in odd)
        if {test["code"] for test in odd} == {"UNSUPPORTED"} and not os.environ.get("CI"):
            reasons = "; ".join(
                sorted({test["output"].rpartition(": ")[2].strip() for test in odd})
            )
            pytest.skip(
                f"{len(odd)} of {len(tests)} in {self.path.name} are unsupported: {reasons}"
            )
        if odd:
            pytest.fail(text, pytrace=False)

    def reportinfo(self):
        return self.path, 0, f"{self.path.name} ({self.name})"
