"""A run's result depends on what was asked, and on nothing else."""

import pytest
from support import campaign, shard_flag

SMALL = ["--family=applypriority", "--family=ldmatrix", "--gpu-arch=90"]


def test_jobs_and_the_way_to_llc_make_no_difference(llvm22, tmp_path):
    def outcome(*flags):
        _, result = campaign(tmp_path, "check", *SMALL, *flags)
        assert result["findings"]
        return result

    fast = outcome("--llvm", llvm22, "-j1")
    assert outcome("--llvm", llvm22, "-j3") == fast
    assert outcome("--llc", f"{llvm22}/llc", "-j2") == fast


def test_shards_add_up(any_llvm, tmp_path):
    flags = ["check", *SMALL, "--from=llvm", "--llvm", any_llvm]
    _, whole = campaign(tmp_path, *flags)
    shards = [campaign(tmp_path, *flags, f"--shard={i}/3")[1] for i in (1, 2, 3)]
    assert all(0 < shard["counts"]["cases"] < whole["counts"]["cases"] for shard in shards)
    for key, count in whole["counts"].items():
        assert sum(shard["counts"][key] for shard in shards) == count
    ids = {finding["id"] for shard in shards for finding in shard["findings"]}
    assert ids == {finding["id"] for finding in whole["findings"]}


def test_exhaustive_tries_every_version(any_llvm, tmp_path):
    flags = ["--family=mma", "--gpu-arch=89", "--oracle=verdict", "--llvm", any_llvm]
    flags += ["--from=llvm", shard_flag("mma:shape=m16n8k32,a=e4m3,b=e4m3,c=f16,d=f16", 16)]
    [edges] = campaign(tmp_path, "check", *flags)[1]["findings"]
    [everything] = campaign(tmp_path, "check", *flags, "--exhaustive")[1]["findings"]
    assert edges["targets"] == ["sm_89+ptx86"]
    assert everything["targets"] == ["sm_89+ptx84", "sm_89+ptx85", "sm_89+ptx86"]


def test_fuzz_follows_its_seed(any_llvm, tmp_path):
    def fuzz(*flags):
        return campaign(tmp_path, "fuzz", *SMALL, "--llvm", any_llvm, "--examples=80", *flags)[1]

    first = fuzz("--seed=5", "-j1")
    assert first["counts"]["cases"] == 80
    assert first["findings"]
    assert fuzz("--seed=5", "-j2") == first
    assert fuzz("--seed=6") | {"seed": 5} != first


def test_fuzz_stops_on_time(any_llvm, tmp_path):
    process, result = campaign(tmp_path, "fuzz", *SMALL, "--time=1s", "--llvm", any_llvm)
    assert process.returncode == 0
    assert f"--seed {result['seed']}" in process.stderr


def test_what_a_release_lacks_is_unsupported(any_llvm, tmp_path):
    flags = ["--family=movmatrix", "--gpu-arch=90", "--llvm", any_llvm]
    process, result = campaign(tmp_path, "check", *flags)
    assert process.returncode == 2
    assert result["counts"]["unsupported"] == result["counts"]["cases"] > 0
    assert result["covered"] == []


def test_an_oracle_that_was_asked_for_must_answer(llvm22, tmp_path):
    flags = ["check", "--family=gfx-priority", "--gpu-arch=gfx942", "--llvm", llvm22]
    _, default = campaign(tmp_path, *flags)
    _, explicit = campaign(tmp_path, *flags, "--oracle=verdict,text,assemble,execute")
    unanswered = default["gaps"]["execute: no reference result for these gfx-priority ops"]
    assert explicit["counts"]["unsupported"] == default["counts"]["unsupported"] + unanswered


@pytest.mark.parametrize("command", ["gen", "list", "explain movmatrix"])
def test_what_needs_no_compiler(command, bare):
    process = bare(*command.split())
    assert process.returncode == 0, process.stderr


def test_with_no_compiler_fuzz_runs_the_model_and_says_so(bare):
    process = bare("fuzz", "--family=ldmatrix", "--family=bulk-store", "--examples=200", "--seed=0")
    assert process.returncode == 0
    assert "200 cases: 200 passed" in process.stdout
    assert "No compiler was tested" in process.stdout


@pytest.mark.parametrize("command", ["check", "fuzz --from=llvm", "fuzz --llvm=embedded"])
def test_with_no_compiler_nothing_else_passes(command, bare):
    process = bare(*command.split())
    assert process.returncode == 2
    assert "`compilers` extra" in process.stderr
