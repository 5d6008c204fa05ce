"""The faults of copies, tensor maps and cache hints in real compilers."""

import pytest
from support import campaign, difftest, family_flags, lit, shard_flag, swept, thorough

from difftest import Case, Target, judge
from difftest.backends.nvptx.backend import NVPTX
from difftest.model.catalog import select_families
from difftest.oracles import identity
from difftest.render.lit import lit_for
from difftest.render.suite import Tests as Generated
from difftest.render.testfile import Header, config

GROUPS = family_flags("tma", "tensormap", "prefetch")
RUBIN = {
    "legal": ["tma", "tensormap", "prefetch", "cache-hint"],
    "illegal": ["cache-hint-node", "bulk-load"],
}


@thorough
def test_the_sweep_of_llvm_22_finds_just_the_known_faults(any_llvm, ptxas, tmp_path):
    process, result = campaign(tmp_path, "check", *GROUPS, "--from=llvm", "--llvm", any_llvm)
    assert process.returncode == 0, result["findings"]
    assert sorted(finding["id"] for finding in result["findings"]) == [
        "applypriority-any-size",
        "prefetch-refused-before-sm90",
        "tensormap-atomicity-refused-in-ptx86",
        "tensormap-ordinal-5",
        "tma-reduce-on-sm80",
    ]
    assert sum(".cp.async.bulk." in name for name in result["covered"]) == 127
    assert not any(reason.startswith("unexplained") for reason in result["disputes"])
    assert "llc does not have these applypriority-tensor ops" in result["gaps"]
    assert set(lit(tmp_path / "out", f"--param=llvm={any_llvm}").values()) == {"FAIL"}


@pytest.mark.parametrize(
    ("family", "targets", "subjects"),
    [("tma-reduce", "sm_80+ptx80 sm_90+ptx78", 64), ("tensormap", "sm_90a+ptx83", 4)],
)
def test_each_is_one_finding_without_its_record(family, targets, subjects, any_llvm, monkeypatch):
    monkeypatch.setattr(identity, "record_of", lambda *_: None)
    [finding] = swept(any_llvm, family, targets.split(), "verdict").findings.values()
    assert (finding.complaint.kind, len(finding.subjects)) == ("accepts-illegal", subjects)


@pytest.mark.parametrize("shards", [120, pytest.param(1, marks=thorough)])
def test_cache_hints_on_the_snapshot(shards, llvm24, ptxas, tmp_path):
    shard = shard_flag("cache-hint:access=load,space=shared,hint=l1_eviction", shards)
    flags = ["--family=cache-hint", "--gpu-arch=100", "--ptx=88", shard, "--llvm", llvm24]
    process, result = campaign(tmp_path, "check", *flags)
    assert process.returncode == 0, result["findings"]
    kinds = {finding["id"]: finding["kind"] for finding in result["findings"]}
    assert kinds["cache-hint-on-shared"] == "bad-output"
    assert result["counts"]["passed"] > 6000 / shards


def test_a_hint_that_is_optimized_away_needs_no_warning(llvm24):
    op = "cache-hint-node:access=load,key=l2_eviction,value=last,flaw=unknown_value"
    assert judge(Case.parse(f"{op}@sm_100+ptx88/probed"), llvm=llvm24).result == "passed"


def test_a_release_that_ignores_cache_hints_passes_none(any_llvm, tmp_path):
    process = difftest("check", "--family=cache-hint", "--llvm", any_llvm, "-j1", cwd=tmp_path)
    assert process.returncode == 2
    assert " 0 passed" in process.stdout


@pytest.mark.parametrize("kind", RUBIN)
def test_a_sample_of_gen_passes_the_snapshot(kind, llvm24, ptxas, llvm_filecheck, tmp_path):
    target, illegal = Target.parse("sm_107f+ptx94"), kind == "illegal"
    cases = Generated(target, select_families(RUBIN[kind]), 24, "", illegal=illegal).cases[None]
    if illegal:
        text = lit_for(NVPTX, 24).are_refused(Header(""), cases[:: len(cases) // 8])
    else:
        reordered = [case for case in cases if "cta_group=2" in str(case) and case.op.dim == 1]
        text = lit_for(NVPTX, 24).compiles(
            Header(""), list(dict.fromkeys(cases[::23] + reordered)), target
        )
    (tmp_path / "lit.cfg.py").write_text(config(24))
    (tmp_path / "t.ll").write_text(text)
    assert lit(tmp_path, f"--param=llvm={llvm24}") == {"t.ll": "PASS"}


@thorough
@pytest.mark.parametrize("kind", RUBIN)
def test_gen_passes_the_snapshot(kind, llvm24, ptxas, llvm_filecheck, tmp_path):
    flags = ["--ptx=94", "--gpu-arch=107f", "--llvm-version=24", *family_flags(*RUBIN[kind])]
    flags += ["--illegal"] * (kind == "illegal")
    (tmp_path / "lit.cfg.py").write_text(config(24))
    (tmp_path / "t.ll").write_text(difftest("gen", *flags).stdout)
    assert lit(tmp_path, f"--param=llvm={llvm24}") == {"t.ll": "PASS"}
