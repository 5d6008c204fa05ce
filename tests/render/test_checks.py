"""gen's checks pass the real llc, and catch every fault that is planted in its output."""

import os
import random
import re

import pytest
from mutations import MUTATIONS
from support import BIN, INTRINSIC, PTX_FAMILIES, compile_for, run, thorough

from difftest import Target
from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.targets import FIRST_PTX, PTX_TARGETS
from difftest.model.catalog import select_families
from difftest.render.lit import lit_for
from difftest.render.suite import Tests as Generated
from difftest.render.testfile import Header

KNOWN_TO_LLVM_22 = [target for target in PTX_TARGETS if target.exists_in(22)]
ARCHS = dict.fromkeys(target.arch for target in KNOWN_TO_LLVM_22)
# Each architecture at its oldest version, and each version that adds to some of them.
SAMPLE = [str(Target(arch, FIRST_PTX[arch])) for arch in ARCHS] + [
    *("sm_70+ptx61", "sm_70+ptx64", "sm_70+ptx71", "sm_75+ptx65", "sm_75+ptx70", "sm_80+ptx71"),
    *("sm_89+ptx84", "sm_89+ptx87", "sm_90a+ptx85", "sm_101a+ptx90"),
]


def generate(directory, target, release=22, families=PTX_FAMILIES, each=None):
    """All of gen's file; or so many cases of each family, and other ones on other targets."""
    path = directory / "test.ll"
    if each is None:
        path.write_text(Generated(target, families, release, "").as_file())
        return path
    rng, cases = random.Random(str(target)), []
    for family in families:
        found = Generated(target, [family], release, "").cases[None]
        cases += rng.sample(found, min(each, len(found)))
    path.write_text(lit_for(NVPTX, release).compiles(Header(""), cases, target))
    return path


@pytest.mark.parametrize("each", [3, pytest.param(None, marks=thorough, id="all")])
@pytest.mark.parametrize("target", [Target.parse(text) for text in SAMPLE], ids=str)
def test_gen_passes_llc_filecheck_and_ptxas(target, each, llc, filecheck, ptxas, tmp_path):
    test = generate(tmp_path, target, each=each)
    ptx = compile_for(llc, target, test.read_text())
    assert run(filecheck, test, input=ptx).stderr == ""
    process = run(ptxas.path, f"-arch={ptxas.arch_for(target)}", "-o", "/dev/null", "-", input=ptx)
    assert process.returncode == 0, process.stderr


def test_the_checks_hold_on_llvm_19(llvm19, filecheck, tmp_path):
    target = Target.parse("sm_90a+ptx85")
    test = generate(tmp_path, target, 19)
    ptx = compile_for(f"{llvm19}/llc", target, test.read_text())
    assert run(filecheck, test, input=ptx).returncode == 0


def test_the_filecheck_package_passes_and_fails_alike(llc, tmp_path):
    target = Target.parse("sm_120a+ptx87")
    test = generate(
        tmp_path, target, families=select_families(["?tmatrix", "mma-sp", "tma-load"]), each=20
    )
    ptx = compile_for(llc, target, test.read_text())
    assert run(BIN / "filecheck", test, input=ptx).returncode == 0
    assert run(BIN / "filecheck", test, input=ptx.replace("+128]", "+144]", 1)).returncode != 0


@pytest.fixture(scope="module")
def compiled(llc, tmp_path_factory):
    """A sample, since FileCheck is slow to fail. DIFFTEST_ALL_MUTANTS=1 takes every function."""
    target = Target.parse("sm_120a+ptx87")
    cases = Generated(target, INTRINSIC, 22, "").cases[None]
    rare = [case for case in cases if re.search("bitop|m8n8,num=1|dim=3.*(_w|min)", str(case))][::3]
    sample = cases if os.environ.get("DIFFTEST_ALL_MUTANTS") else cases[::59] + rare
    test = tmp_path_factory.mktemp("gen") / "test.ll"
    test.write_text(lit_for(NVPTX, 22).compiles(Header(""), list(dict.fromkeys(sample)), target))
    return test, re.split(
        r"(?=^\.visible )", compile_for(llc, target, test.read_text()), flags=re.M
    )


@pytest.mark.parametrize("fault", MUTATIONS)
def test_every_planted_fault_is_caught(fault, compiled, llvm_filecheck):
    """FileCheck reports one error for each function that fails, so all are planted at once."""
    test, (preamble, *functions) = compiled
    mutants = [MUTATIONS[fault](function) for function in functions]
    planted = sum(mutant is not None for mutant in mutants)
    ptx = preamble + "".join(m or f for m, f in zip(mutants, functions, strict=True))
    errors = run(llvm_filecheck, "--dump-input=never", test, input=ptx).stderr
    assert len(re.findall(r"^\S+: error: ", errors, re.M)) == planted > 0
