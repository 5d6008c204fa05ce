"""Lets pytest run this suite: each file is one test, which lit runs."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

LIT = [sys.executable, "-c", "from lit.main import main; main()"]
NOT_IN_CI = "llvm-23"
"""The one feature that CI may lack."""


def pytest_collect_file(parent, file_path):
    if file_path.suffix in (".ll", ".mlir") and "Output" not in file_path.parts:
        return LitFile.from_parent(parent, path=file_path)
    return None


class LitFile(pytest.File):
    def collect(self):
        yield LitTest.from_parent(self, name="lit")


class LitTest(pytest.Item):
    def runtest(self):
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch, "report.json")
            command = [*LIT, self.path, "-o", report, f"--param=output={scratch}"]
            run = subprocess.run(command, capture_output=True, text=True)
            if report.exists():
                [test] = json.loads(report.read_text())["tests"]
            else:
                has_no_llc = "no llc of LLVM" in run.stderr
                test = {"code": "UNSUPPORTED" if has_no_llc else "FAIL", "output": run.stderr}
        code, output = test["code"], test["output"].strip()
        if code == "UNSUPPORTED" and (NOT_IN_CI in output or not os.environ.get("CI")):
            pytest.skip(output)
        if code == "XFAIL":
            pytest.xfail("a known fault")
        if code != "PASS":
            pytest.fail(f"{code}\n{output}", pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.path.name
