"""scripts/wmma.py, run as upstream's wrappers run it."""

import os
import sys

import pytest
from support import ROOT, compile_for, run

from difftest import Target

BASE = "INTRINSICS,M16N16,EXTGEOM"
ABSENT = "NODOUBLE,NOALTFLOAT,NOLDMATRIX"
BLACKWELL = ["PTX86LDMATRIX-DAG,PTX86STMATRIX-DAG"]
WRAPPERS = {
    "--ptx=60 --gpu-arch=70": [
        "INTRINSICS,M16N16",
        f"INTRINSICS,NOEXTGEOM,NOINT,NOSUBINT,NOMMA,{ABSENT}",
    ],
    "--ptx=61 --gpu-arch=70": [BASE, f"INTRINSICS,NOINT,NOSUBINT,NOMMA,{ABSENT}"],
    "--ptx=63 --gpu-arch=72": [f"{BASE},INT", f"INTRINSICS,NOSUBINT,NOMMA,{ABSENT}"],
    "--ptx=63 --gpu-arch=75": [f"{BASE},INT,SUBINT", f"INTRINSICS,NOMMA,{ABSENT}"],
    "--ptx=64 --gpu-arch=70": [f"{BASE},MMA", f"INTRINSICS,NOINT,NOSUBINT,{ABSENT}"],
    "--ptx=65 --gpu-arch=75": [f"{BASE},INT,SUBINT,MMA,PTX65MMA,PTX65LDMATRIX", "INTRINSICS"],
    "--ptx=71 --gpu-arch=80": [
        f"{BASE},INT,SUBINT,MMA,ALTFLOAT,DOUBLE,PTX65MMA,PTX65LDMATRIX,PTX71MMA"
    ],
    "--ptx=78 --gpu-arch=90 --aa": ["PTX78STMATRIX-DAG"],
    "--ptx=86 --gpu-arch=100 --aa": BLACKWELL,
    "--ptx=86 --gpu-arch=120 --aa": BLACKWELL,
    "--ptx=88 --gpu-arch=100f": BLACKWELL,
}


def wrapper(directory, flags, **environment):
    script = directory / "wmma-ptxNN-smNN.py"
    script.write_text("import wmma\nwmma.main()\n")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "scripts")} | environment
    process = run(sys.executable, script, *flags.split(), env=environment)
    (directory / "t.ll").write_text(process.stdout)
    return process, directory / "t.ll"


@pytest.mark.parametrize("flags", WRAPPERS)
def test_the_inventory_satisfies_each_wrapper(flags, llvm_filecheck, tmp_path):
    process, test = wrapper(tmp_path, flags, DIFFTEST_LLVM_VERSION="22")
    for prefixes in WRAPPERS[flags]:
        check = run(llvm_filecheck, test, f"--check-prefixes={prefixes}", input=process.stdout)
        assert check.returncode == 0, check.stderr


@pytest.mark.parametrize("prefixes", ["INTRINSICS,DOUBLE", "INTRINSICS,NOINT", "PTX78STMATRIX-DAG"])
def test_the_prefixes_can_fail(prefixes, llvm_filecheck, tmp_path):
    process, test = wrapper(tmp_path, "--ptx=65 --gpu-arch=75", DIFFTEST_LLVM_VERSION="22")
    check = run(llvm_filecheck, test, f"--check-prefixes={prefixes}", input=process.stdout)
    assert check.returncode == 1


def test_sm_90a_with_ptx_78_means_sm_90(llc, filecheck, tmp_path):
    process, test = wrapper(tmp_path, "--ptx=78 --gpu-arch=90 --aa", DIFFTEST_LLVM_VERSION="22")
    ptx = compile_for(llc, Target.parse("sm_90+ptx78"), process.stdout)
    assert run(filecheck, test, input=ptx).returncode == 0


def test_the_version_defaults_to_that_of_llc(llvm19, tmp_path):
    process, _ = wrapper(tmp_path, "--ptx=78 --gpu-arch=90", PATH=llvm19)
    assert "@llvm.nvvm.ldmatrix" in process.stdout
    assert "@llvm.nvvm.stmatrix" not in process.stdout


def test_a_bad_version_is_refused(tmp_path):
    process, _ = wrapper(tmp_path, "", DIFFTEST_LLVM_VERSION="trunk")
    assert (process.returncode, process.stdout) == (2, "")
    assert "DIFFTEST_LLVM_VERSION" in process.stderr
