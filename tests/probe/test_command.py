"""`probe` as users run it, on released compilers."""

import json
import re
import shutil

import pytest
from support import campaign, difftest, faulty, lit, llvm_tool

from difftest.known import DIRECTORY, known_faults, modelled_faults, reproducer_of
from difftest.render.testfile import config


def probe(directory, llvm, *argv):
    return campaign(directory, "probe", "--llvm", llvm, "-j1", *argv)


def test_a_modelled_fault_is_found_without_the_model(llvm22, ptxas, tmp_path):
    glob = "llvm.nvvm.cp.async.bulk.tensor.reduce.*.1d"
    process, result = probe(tmp_path, llvm22, glob, "--gpu-arch", "80", "--ptx", "80")
    [finding] = result["findings"]
    assert (finding["id"], finding["status"]) == ("tma-reduce-on-sm80", "known")
    assert len(finding["subjects"]) == 8
    assert process.returncode == 0
    replay = difftest("replay", finding["case"], "--llvm", llvm22)
    assert (replay.returncode, "tma-reduce-on-sm80" in replay.stdout) == (1, True)


def test_the_table_has_the_first_version_and_the_instruction(llvm22, ptxas, tmp_path):
    """PTX ISA, "elect.sync" and "redux.sync": introduced in 8.0 and in 7.0."""
    process, result = probe(tmp_path, llvm22, "elect.sync", "redux.sync.add", "--gpu-arch", "90")
    assert [(row["targets"], row["instructions"]) for row in result["table"]] == [
        ({"sm_90": "8.0"}, ["elect.sync _|_, arg0"]),
        ({"sm_90": "7.8"}, ["redux.sync.add.s32 _, arg0, arg1"]),
    ]
    assert re.search(r"^8\.0  llvm\.nvvm\.elect\.sync -> elect\.sync", process.stderr, re.M)


def test_shards_add_up_to_the_whole(llvm22, ptxas, tmp_path):
    argv = ["sqrt.rn.[fd]", "membar.gl", "amdgcn.reloc.*", "--gpu-arch", "100a", "--ptx", "90"]
    whole = probe(tmp_path / "0", llvm22, *argv)[1]
    parts = [probe(tmp_path / n, llvm22, *argv, "--shard", f"{n}/2")[1] for n in "12"]
    assert all(part["covered"] for part in parts)
    assert sorted(parts[0]["covered"] + parts[1]["covered"]) == whole["covered"]
    assert sum(part["counts"]["cases"] for part in parts) == whole["counts"]["cases"]


def test_a_baseline_makes_a_finding_known_and_then_fixed(llvm22, ptxas, tmp_path):
    wrapper = faulty(tmp_path, llvm_tool("llc"), after="output = output.replace('r.gl;', 'r.x;')")
    argv = ["membar.gl", "--gpu-arch", "100a", "--ptx", "90", "--baseline", tmp_path / "known.toml"]
    process, result = probe(tmp_path, llvm22, *argv, "--llc", wrapper, "--update-baseline")
    [finding] = result["findings"]
    assert (process.returncode, finding["status"]) == (1, "new")
    assert probe(tmp_path, llvm22, *argv, "--llc", wrapper)[0].returncode == 0
    assert [fix["id"] for fix in probe(tmp_path, llvm22, *argv)[1]["fixed"]] == [finding["id"]]


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["membar.gl", "--oracle", "execute"], "needs a model"),
        (["membar.gl", "--from", "clang"], "in LLVM IR or in MLIR"),
    ],
)
def test_bad_input_is_refused(llvm22, tmp_path, argv, complaint):
    process = difftest("probe", *argv, "--llvm", llvm22, cwd=tmp_path)
    assert (process.returncode, complaint in process.stderr) == (2, True)


@pytest.mark.parametrize("release", [19, 22])
def test_the_shipped_reproducers_fail_on_the_releases_that_their_records_name(
    release, ptxas, request, tmp_path
):
    own = [x for x in known_faults() if x not in modelled_faults() and not x.marks]
    assert {*map(reproducer_of, known_faults())} == {*DIRECTORY.glob("reproducers/*")}
    (tmp_path / "lit.cfg.py").write_text(config(release))
    for record in own:
        assert f" Seen in {record.releases}.\n" in reproducer_of(record).read_text()
        if release in record.releases:
            shutil.copy(reproducer_of(record), tmp_path)
    results = lit(tmp_path, "--param", f"llvm={request.getfixturevalue(f'llvm{release}')}")
    assert results == dict.fromkeys(results, "FAIL") != {}


def test_a_fault_that_check_and_probe_both_find_is_one_finding(llvm22, ptxas, tmp_path):
    flags = ["--llvm", llvm22, "--gpu-arch=80"]
    difftest("probe", "prefetch.L1", *flags, "--out", tmp_path / "probe")
    difftest("check", "--family=prefetch", "--from=llvm", *flags, "--out", tmp_path / "check")
    probed, checked, merged = (
        json.loads(difftest("report", *places, "--json=-", cwd=tmp_path).stdout)["findings"]
        for places in (["probe"], ["check"], ["probe", "check"])
    )
    assert {x["id"] for x in probed} & {x["id"] for x in checked}
    assert [x["case"] for x in merged] == [x["case"] for x in checked]


def test_an_intrinsic_whose_only_case_stalled_is_not_covered(llvm22, tmp_path):
    once = tmp_path / "once"
    stall = f"if not os.path.exists({str(once)!r}): open({str(once)!r}, 'w'); time.sleep(60)"
    tool = faulty(
        tmp_path,
        llvm_tool("llc"),
        on="dcache",
        before=f"if 'gfx942' in str(argv):\n{' ' * 16}{stall}",
    )
    flags = [
        "--llvm",
        llvm22,
        f"--llc={tool}",
        "--gpu-arch=gfx942",
        "--timeout=2",
        "--out",
        tmp_path,
    ]
    process = difftest("probe", "amdgcn.s.dcache.inv", *flags)
    assert process.returncode == 2
    assert "amdgcn.s.dcache.inv could not be checked" in process.stdout
