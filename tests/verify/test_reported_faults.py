"""Faults that others have reported are found in the release that has them, and not after it."""

import csv
from pathlib import Path

import pytest
from support import ROOT, llvm_tool

import difftest
from difftest.errors import DifftestError

FOLDER = ROOT.parent / "shared/missed-faults"


def rows():
    index = FOLDER / "index.tsv"
    for row in csv.DictReader(index.open(), delimiter="\t") if index.exists() else ():
        if row["class"] in ("ordinary-ir", "abi", "globals") or "-lsv-" in row["file"]:
            yield row["file"], row["shown by LLVM"], "failed"
            if row["fixed in"].isdecimal():
                yield row["file"], row["fixed in"], "passed"


@pytest.mark.parametrize(("file", "release", "result"), [*rows()])
def test_it_shows_until_it_is_fixed(file, release, result):
    llc = llvm_tool("llc", release)
    try:
        found = difftest.verify(FOLDER / file, llvm=Path(llc).parent if llc else release)
    except DifftestError as error:
        if "toolchain install" not in str(error):
            raise
        pytest.skip(f"LLVM {release} is not installed")
    assert {x.result for x in found} - {"passed"} == {result} - {"passed"}
    assert all(x.reduced for x in found if x.result == "failed")
