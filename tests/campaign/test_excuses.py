"""A run may pass over only what the model foresees. Anything else is a finding, or exit 2."""

import json
import os

import pytest
from nights import HIT, MISCOMPILE, NARROW, STMATRIX, check, invoke
from support import difftest, faulty, llvm_tool, script

DISCARD = ["--family=discard", "--from=llvm", "--oracle=verdict,text", "-j1"]
UNKNOWN = "sys.exit('error: unknown intrinsic \\'llvm.nvvm.stmatrix\\'')"


def kinds(result):
    return {finding["kind"] for finding in result["findings"]}


@pytest.fixture
def build(llvm22, tmp_path):
    """The `bin` of a build with a real llc and nothing else."""
    (home := tmp_path / "build/bin").mkdir(parents=True)
    faulty(home, llvm_tool("llc")).rename(home / "llc")
    return home


@pytest.fixture
def nvptx_only(llvm22, tmp_path):
    (home := tmp_path / "nvptx/bin").mkdir(parents=True)
    real = llvm_tool("llc")
    body = f"""
        import os, sys
        if any("amdgcn" in word for word in sys.argv):
            sys.exit("error: unable to get target for 'amdgcn'")
        os.execv({real!r}, [{real!r}, *sys.argv[1:]])
    """
    return script(home / "llc", body)


@pytest.mark.parametrize(
    "fault",
    [
        {"after": "output = output.replace('.target sm_90', '.target sm_80')"},
        {"after": "output = output.replace('.version 7.8', '.version 8.0')"},
        {"after": "output = output.replace('.target sm_90', '')"},
        {"before": "argv = [word for word in argv if not word.startswith('-mcpu')]"},
    ],
    ids=["target", "version", "no-target", "no-cpu"],
)
def test_code_for_another_target_is_a_finding(fault, llc, tmp_path):
    outcome, result = check(tmp_path, *STMATRIX, "--llc", faulty(tmp_path, llc, **fault))
    assert (outcome.status, result["counts"]["unsupported"]) == (1, 0)


def test_so_is_amdgcn_for_another_processor(llc, tmp_path):
    tool = faulty(tmp_path, llc, before="argv = [x.replace('gfx942', 'gfx950') for x in argv]")
    flags = ["--family=dot", "--gpu-arch=gfx942", "--from=llvm", "--oracle=text", "-j1"]
    outcome, result = check(tmp_path, *flags, "--llc", tool)
    assert outcome.status == 1
    assert "the output is for gfx950" in result["findings"][0]["summary"]


def test_a_release_must_know_its_own_intrinsics(llc, tmp_path):
    tool = faulty(tmp_path, llc, on="stmatrix", before=UNKNOWN)
    outcome, result = check(tmp_path, *NARROW, "--family=discard", "--llc", tool)
    assert (outcome.status, kinds(result)) == (1, {"rejects-legal"})


def test_it_need_not_know_those_of_a_later_release(llvm19, tmp_path):
    flags = ["--gpu-arch=90", "--ptx=78", "--from=llvm", "--oracle=text", "-j1", "--llvm", llvm19]
    outcome, result = check(tmp_path, "--family=??matrix", *flags)
    assert (outcome.status, result["errors"]) == (0, {})
    assert "llc does not have these stmatrix ops" in result["gaps"]

    outcome, _ = check(tmp_path, "--family=ldmatrix", "--family=stmatrix", *flags)
    assert outcome.status == 2
    assert "--family stmatrix could not be checked" in outcome.stderr


def test_a_ptxas_that_refuses_everything_excuses_no_miscompile(llc, ptxas, tmp_path):
    assembler = faulty(tmp_path, ptxas.path, before="sys.exit('ptxas fatal   : no')")
    tool = faulty(tmp_path, llc, on=HIT, after=MISCOMPILE)
    outcome, result = check(tmp_path, *STMATRIX, "--llc", tool, "--ptxas", assembler)
    assert (outcome.status, bool(result["errors"])) == (2, True)
    assert check(tmp_path, *STMATRIX, "--llc", llc, "--ptxas", assembler)[0].status == 2


def test_nor_does_a_missing_temporary_directory(llc, ptxas, tmp_path):
    tool = faulty(tmp_path, llc, on=HIT, after=MISCOMPILE)
    environment = os.environ | {"TMPDIR": str(tmp_path / "gone")}
    broken = difftest("check", *STMATRIX, "--llc", tool, cwd=tmp_path, env=environment)
    assert (broken.returncode, "miscompiles" in broken.stdout) == (1, True)
    sound = difftest("check", *STMATRIX, "--llc", llc, cwd=tmp_path, env=environment)
    assert (sound.returncode, "ptxas cannot assemble" in sound.stderr) == (2, True)


def test_a_family_that_was_named_needs_its_back_end(nvptx_only, tmp_path):
    outcome, result = check(tmp_path, *DISCARD, "--family=dot", "--llc", nvptx_only)
    assert (outcome.status, result["counts"]["passed"] > 0) == (2, True)
    assert "--family dot could not be checked: llc lacks the AMDGPU back end" in outcome.stderr


def test_one_that_only_the_default_selected_is_listed(nvptx_only, tmp_path):
    flags = ["--from=llvm", "--oracle=text", "--examples=5", "--seed=1", "-j1", "--json=-"]
    outcome = invoke("fuzz", *flags, "--llc", nvptx_only, "--out", tmp_path)
    [gap] = [gap for gap in json.loads(outcome.stdout)["gaps"] if "a back end that llc" in gap]
    assert (outcome.status, " dot," in gap) == (0, True)


@pytest.mark.parametrize(
    ("tool", "language", "flags"),
    [
        ("clang", "clang", ["--family=dot", "--gpu-arch=gfx906"]),
        ("mlir-translate", "mlir", ["--family=stmatrix", "--gpu-arch=90", "--ptx=78"]),
    ],
)
def test_a_front_end_that_cannot_start(tool, language, flags, build, tmp_path):
    script(build / tool, "import sys; sys.exit('error while loading shared libraries')")
    flags = [*flags, "--oracle=text", "-j1", "--llvm", build]
    outcome, result = check(tmp_path, *flags)
    [gap] = [gap for gap in result["gaps"] if f"from {language}" in gap]
    assert (outcome.status, "error while loading" in gap) == (0, True)

    named = invoke("check", *flags, f"--from=llvm,{language}", "--out", tmp_path / "out")
    assert (named.status, "error while loading" in named.stderr) == (2, True)


def test_diff_counts_a_family_that_the_new_build_lost(llvm22, nvptx_only, tmp_path):
    flags = ["--family=discard", "--family=gfx-aperture", "-j1", "--out", tmp_path, "--json=-"]
    outcome = invoke("diff", llvm22, nvptx_only.parent, *flags)
    assert (outcome.status, json.loads(outcome.stdout)["lost"]) == (1, ["gfx-aperture"])


@pytest.mark.parametrize(
    ("flags", "ending"),
    [
        (STMATRIX, r"re.sub(r'\tstmatrix', r'\tret;\n\g<0>', output)"),
        (NARROW, r"re.sub(r'\tstmatrix', r'\texit;\n\g<0>', output)"),
        (
            ["--family=gfx-sleep", "--gpu-arch=gfx942", "--from=llvm", "-j1"],
            r"re.sub(r'\ts_sleep', r'\ts_endpgm\n\g<0>', output)",
        ),
    ],
    ids=["ret", "exit", "s_endpgm"],
)
def test_an_op_that_is_never_reached(flags, ending, llc, tmp_path):
    tool = faulty(tmp_path, llc, after=f"output = {ending}")
    outcome, result = check(tmp_path, *flags, "--llc", tool)
    new = {finding["kind"] for finding in result["findings"] if finding["status"] == "new"}
    assert (outcome.status, new) == (1, {"wrong-code"})
