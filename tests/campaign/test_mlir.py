"""MLIR's real faults, and faults planted in its tools."""

import re

import pytest
from support import ROOT, campaign, difftest, family_flags, faulty, lit, shard_with, swept, thorough

from difftest import Case, source
from difftest.backends.nvptx.targets import PTX_TARGETS
from difftest.model.route import Language
from difftest.oracles import identity
from difftest.render.testfile import config
from difftest.toolchain.discovery import find_toolchain
from difftest.toolchain.outcome import Status, Unit

STATIC = ["--from=mlir", "--oracle=verdict,text,assemble"]


@pytest.mark.parametrize("shard", ["2/16", pytest.param("1/1", marks=thorough)])
@pytest.mark.parametrize("release", [19, 22])
def test_a_sweep_finds_only_known_faults(release, shard, ptxas, request, tmp_path):
    llvm = request.getfixturevalue(f"llvm{release}")
    flags = [*STATIC, *family_flags("matrix", "tma", "prefetch", "wgmma"), "--shard", shard]
    process, result = campaign(tmp_path, "check", *flags, "--llvm", llvm)
    assert process.returncode == 0, [f for f in result["findings"] if f["status"] == "new"]
    assert not [gap for gap in result["gaps"] if re.search("simplest|cannot trace", gap)]
    assert "nvvm.wgmma.mma_async" in result["covered"]
    assert set(lit(tmp_path / "out", f"--param=llvm={llvm}").values()) == {"FAIL"}


def test_the_dropped_predicate_is_found_without_its_record(llvm22, mlir_translate, monkeypatch):
    monkeypatch.setattr(identity, "record_of", lambda *_: None)
    tally = swept(llvm22, "tma-store", PTX_TARGETS, "text", language=Language.MLIR)
    [finding] = tally.findings.values()
    assert finding.complaint[:2] == ("wrong-code", "mlir")
    assert str(finding.case).endswith("/from=mlir,predicated")


def test_the_crash_on_satfinite_is_found(llvm22, mlir_translate):
    shard = shard_with("mma:shape=m8n8k4,a=f16,b=f16,c=f16,d=f16,satfinite", 40)
    tally = swept(llvm22, "mma", ["sm_90+ptx80"], "verdict", language=Language.MLIR, shard=shard)
    assert tally.findings["mlir-mma-satfinite-crash"].complaint.kind == "crash"
    assert not tally.has_new_findings


def test_each_unit_of_a_batch_gets_its_own_outcome(llvm22, mlir_translate):
    def unit(name, case):
        text = source(Case.parse(f"{case}@sm_90/from=mlir"))
        return Unit(name, re.sub(r"@test_\w+", f"@{name}", text))

    mma, sparse = "mma:shape=m16n8k8,a=f16,b=f16,c=f32,d=f32", "mma-sp:shape=m16n8k16,a=f16,b=f16"
    expected = {
        unit("before", mma): Status.ACCEPTED,
        unit("crash", f"{mma},satfinite"): Status.CRASHED,
        unit("refused", "ldmatrix:shape=m8n8,num=3,type=b16,space=shared"): Status.REFUSED,
        unit("invalid", f"{sparse},c=f16,d=f16,selector=4"): Status.INVALID_OUTPUT,
        unit("after", mma): Status.ACCEPTED,
    }
    outcomes = find_toolchain(llvm22).mlir.lower([], expected, 30)
    assert {unit: outcome.status for unit, outcome in outcomes.items()} == expected
    assert all(f"@{u.name}(" in outcomes[u].ir for u in expected if u.name in ("before", "after"))


@pytest.mark.parametrize(
    ("family", "change", "kind"),
    [
        ("bulk-group", 'source = source.replace("sm_90a", "sm_80")', "rejects-legal"),
        ("bulk-group", 'source = source.replace("sm_89", "sm_90")', "accepts-illegal"),
        ("bulk-prefetch", 'source = source.replace(" l2_cache_hint = %policy", "")', "wrong-code"),
    ],
)
def test_planted_faults(family, change, kind, llvm22, mlir_translate, tmp_path):
    tool = faulty(tmp_path, mlir_translate, before=change)
    flags = ["--family", family, "--llvm", llvm22, "--mlir-translate", tool]
    _, result = campaign(tmp_path, "check", *STATIC, *flags, "-j1")
    assert [(f["kind"], f["stage"]) for f in result["findings"]] == [(kind, "mlir")]


def test_a_change_of_syntax_is_no_fault(llvm22, mlir_translate, tmp_path):
    tool = faulty(tmp_path, mlir_translate, before='source = source.replace("box[", "tile[")')
    flags = ["--family=tma-prefetch", "--gpu-arch=90", "--llvm", llvm22, "--mlir-translate", tool]
    process, result = campaign(tmp_path, "check", *STATIC, *flags, "-j1")
    assert (process.returncode, result["findings"]) == (2, [])
    assert any("simplest" in error for error in result["errors"])


def test_gen_makes_every_call_of_upstreams_tensormap_test(llvm24, llvm_filecheck, tmp_path):
    flags = ["--format=mlir", "--family=tensormap", "--ptx=88", "--gpu-arch=103a"]
    test = tmp_path / "t.mlir"
    test.write_text(difftest("gen", *flags, "--llvm-version=24").stdout)
    (tmp_path / "lit.cfg.py").write_text(config(24))
    assert lit(test, f"--param=llvm={llvm24}") == {"t.mlir": "PASS"}

    calls = set(
        re.findall(r"CHECK-NEXT: (call .*)", test.read_text().replace("{{(/[*][^*]*[*]/ )?}}", ""))
    )
    assert len(calls) == 2 * (2 + 4 * 5 + 16 + 3 + 5 + 4 + 2)
    seeds = list(ROOT.parent.glob("shared/seeds/002_*"))
    if not seeds:
        pytest.skip("upstream's test is not at hand")
    upstream = re.findall(r"CHECK-NEXT: (call .*)", seeds[0].read_text())
    assert len(upstream) == 36
    assert set(upstream) <= calls


@pytest.mark.parametrize(
    "chosen",
    [
        "tma-store bulk-load prefetc[h] stmatrix",  # A glob, since a group shares the name.
        pytest.param("wgmma tma prefetch wmma-store stmatrix", marks=thorough),
    ],
    ids=["some", "all"],
)
@pytest.mark.parametrize("release", [19, 22])
def test_generated_suites_pass(release, chosen, ptxas, request, tmp_path):
    llvm, names = request.getfixturevalue(f"llvm{release}"), chosen.split()
    flags = ["--format=mlir", *family_flags(*names), "--gpu-arch=90a", "--ptx=85", "-o", tmp_path]
    for extra in ([], ["--illegal"]):
        assert difftest("gen", *flags, *extra, f"--llvm-version={release}").returncode == 0
    results = lit(tmp_path, f"--param=llvm={llvm}")
    assert {name: code for name, code in results.items() if code not in ("PASS", "XFAIL")} == {}
    assert results[f"{names[0]}-sm_90a-ptx85-inline.mlir"] == "PASS"


def test_the_checks_of_inline_ptx_catch_a_lost_predicate(llvm22, ptxas, tmp_path):
    flags = ["--format=mlir", "--family=tma-store", "--gpu-arch=90", "--ptx=80", "-o", tmp_path]
    difftest("gen", *flags)
    [test] = tmp_path.glob("*inline.mlir")
    test.write_text(test.read_text().replace('icmp "ne"', 'icmp "eq"', 1))
    assert lit(test, f"--param=llvm={llvm22}") == {test.name: "FAIL"}
