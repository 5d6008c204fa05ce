"""A run's result depends on what was asked, and on nothing else."""

import os
import sys
import sysconfig
from pathlib import Path

import pytest
from support import ROOT, campaign, run

SMALL = ["--family=mma", "--family=??matrix", "--gpu-arch=75"]


def test_jobs_and_the_way_to_llc_make_no_difference(llvm22, tmp_path):
    def outcome(*flags):
        _, result = campaign(tmp_path, "check", "--family=wmma-mma", "--gpu-arch=70", *flags)
        assert result["findings"]
        return result

    fast = outcome("--llvm", llvm22, "-j1")
    assert outcome("--llvm", llvm22, "-j3") == fast
    assert outcome("--llc", f"{llvm22}/llc", "-j2") == fast


def test_shards_add_up(any_llvm, tmp_path):
    flags = ["check", *SMALL, "--llvm", any_llvm]
    _, whole = campaign(tmp_path, *flags)
    shards = [campaign(tmp_path, *flags, f"--shard={i}/3")[1] for i in (1, 2, 3)]
    assert all(0 < shard["counts"]["cases"] < whole["counts"]["cases"] for shard in shards)
    for key, count in whole["counts"].items():
        assert sum(shard["counts"][key] for shard in shards) == count
    ids = {finding["id"] for shard in shards for finding in shard["findings"]}
    assert ids == {finding["id"] for finding in whole["findings"]}


def test_exhaustive_tries_every_version(any_llvm, tmp_path):
    flags = ["--family=mma", "--gpu-arch=89", "--oracle=verdict", "--llvm", any_llvm]
    [edges] = campaign(tmp_path, "check", *flags)[1]["findings"]
    [everything] = campaign(tmp_path, "check", *flags, "--exhaustive")[1]["findings"]
    assert edges["targets"] == ["sm_89+ptx86"]
    assert everything["targets"] == ["sm_89+ptx84", "sm_89+ptx85", "sm_89+ptx86"]


def test_fuzz_follows_its_seed(any_llvm, tmp_path):
    def fuzz(*flags):
        return campaign(tmp_path, "fuzz", *SMALL, "--llvm", any_llvm, "--examples=400", *flags)[1]

    first = fuzz("--seed=5", "-j1")
    assert first["counts"]["cases"] == 400
    assert first["findings"]
    assert fuzz("--seed=5", "-j2") == first
    assert fuzz("--seed=6")["covered"] != first["covered"]


def test_fuzz_stops_on_time(any_llvm, tmp_path):
    process, result = campaign(tmp_path, "fuzz", "--time=1s", "--llvm", any_llvm)
    assert process.returncode == 0
    assert f"--seed {result['seed']}" in process.stderr


def test_what_a_release_lacks_is_unsupported(any_llvm, tmp_path):
    flags = ["--family=movmatrix", "--gpu-arch=90", "--llvm", any_llvm]
    process, result = campaign(tmp_path, "check", *flags)
    assert process.returncode == 2
    assert result["counts"]["unsupported"] == result["counts"]["cases"] > 0
    assert result["covered"] == []


def test_an_oracle_that_was_asked_for_must_answer(any_llvm, tmp_path):
    flags = ["check", "--family=wmma-store", "--gpu-arch=70", "--ptx=60", "--llvm", any_llvm]
    _, default = campaign(tmp_path, *flags)
    _, explicit = campaign(tmp_path, *flags, "--oracle=verdict", "--oracle=execute")
    assert default["counts"]["unsupported"] == 0
    assert explicit["counts"]["unsupported"] == sum(default["gaps"].values()) > 0


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """Runs difftest where no compiler can be found."""
    site = tmp_path_factory.mktemp("site")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not package.name.startswith(("llvmlite", "nvidia")):
            (site / package.name).symlink_to(package)
    environment = {"PATH": str(site), "PYTHONPATH": f"{ROOT}{os.pathsep}{site}"}
    cwd = tmp_path_factory.mktemp("work")
    return lambda *argv: run(
        sys.executable, "-S", "-m", "difftest", *argv, env=environment, cwd=cwd
    )


@pytest.mark.parametrize("command", ["gen", "list", "explain movmatrix", "golden"])
def test_what_needs_no_compiler(command, bare):
    process = bare(*command.split())
    assert process.returncode == 0, process.stderr


def test_with_no_compiler_fuzz_runs_the_model_and_says_so(bare):
    process = bare("fuzz", "--examples=200", "--seed=0")
    assert process.returncode == 0
    assert "200 cases: 200 passed" in process.stdout
    assert "No compiler was tested" in process.stdout


@pytest.mark.parametrize("command", ["check", "fuzz --from=llvm", "fuzz --llvm=embedded"])
def test_with_no_compiler_nothing_else_passes(command, bare):
    process = bare(*command.split())
    assert process.returncode == 2
    assert "`compilers` extra" in process.stderr
