"""The faults of released compilers: found, grouped, and reproduced without difftest."""

import shutil
from pathlib import Path

import pytest
from support import (
    FAMILIES,
    MATRIX,
    ROOT,
    campaign,
    difftest,
    family_flags,
    lit,
    one_in,
    shard_with,
    swept,
    thorough,
)

from difftest import judge, known
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.nvptx.targets import PTX_TARGETS
from difftest.model.catalog import kernel_families
from difftest.model.faults import Stage
from difftest.model.route import Language
from difftest.model.subjects import is_expressible
from difftest.oracles import identity
from difftest.render.testfile import config
from difftest.tables.entries import Entry
from difftest.tables.listed import Listed
from difftest.tables.table import Table

BF16 = [f"llvm.nvvm.mma.m16n8k8.row.col.{type}" for type in ("bf16", "tf32")]
XOR = ["llvm.nvvm.mma.xor.popc.m8n8k128.row.col.b1"]


IN_22 = [x for x in known.modelled_faults() if x.affects(x.case, 22) and not x.needs_assertions]
OPEN_IN_22 = [fault for fault in IN_22 if fault.stage in (Stage.LLC, Stage.OPT)]
OF_AMDGPU = [x for x in IN_22 if x.case.op.backend is AMDGPU and x.case.op.family in FAMILIES]
OF_IR = [
    x
    for x in OPEN_IN_22
    if x.case.op.family in FAMILIES and x.case.route.entry is not Language.CLANG
]
OF_CUDA = [x for x in IN_22 if x.case.route.entry is Language.CLANG and x not in OF_AMDGPU]


@pytest.mark.parametrize("fault", one_in(3, OF_AMDGPU + OF_CUDA))
def test_a_sweep_around_each_fault_of_amdgpu_or_cuda_finds_it_and_nothing_new(fault, llvm22):
    op = fault.case.op
    part = {"shard": shard_with(op, 1 + len(op.family.ops) // 12)}
    if isinstance(op, Listed):
        entry = Entry(op.prefix + op.name, op.type, "n", op.gate.replace("+", ","))
        part = {"table": Table.of(op.backend)((entry,))}
    tally = swept(
        llvm22, op.family.name, [fault.case.target], language=fault.case.route.entry, **part
    )
    # opt is not blamed for exposing a fault of llc where the case fails without it too.
    names = {fault.name, fault.same_as} if fault.stage is Stage.OPT else {fault.name}
    assert names & tally.findings.keys()
    assert not tally.has_new_findings


def test_every_example_of_a_fault_has_a_record():
    examples = {path.stem for path in ROOT.parent.glob("shared/known-faults/*")}
    if not examples:
        pytest.skip("the examples are not at hand")
    assert examples <= {fault.name for fault in known.modelled_faults()}


@pytest.mark.parametrize("fault", one_in(2, [x for x in OF_IR if x not in OF_AMDGPU]))
def test_a_sweep_around_each_known_fault_finds_it_and_nothing_new(fault, any_llvm, ptxas):
    op, target = fault.case.op, fault.case.target
    shard = shard_with(op, 1 + len(op.family.ops) // 12)
    tally = swept(any_llvm, op.family.name, [target], shard=shard)
    assert fault.name in tally.findings
    assert not tally.has_new_findings


def test_a_part_of_the_sweep_finds_only_known_faults(any_llvm, ptxas, tmp_path):
    flags = [*family_flags("matrix", "tma", "tensormap", "prefetch"), "--shard=1/50"]
    flags.append("--ptx=88")
    result = sound_sweep(any_llvm, tmp_path, *flags)
    assert result["counts"]["passed"] > 300
    assert "llc does not have these tma-load ops" in result["gaps"]


@thorough
def test_the_whole_sweep_finds_just_the_known_faults(any_llvm, ptxas, tmp_path):
    result = sound_sweep(any_llvm, tmp_path, "--family=matrix")
    expected = {fault.name for fault in OPEN_IN_22 if fault.case.op.family in MATRIX}
    assert {finding["id"] for finding in result["findings"]} == expected
    assert sum(name.startswith("llvm.") for name in result["covered"]) == 831


def sound_sweep(llvm, directory, *flags):
    """The result of a sweep that has nothing new, and whose reproducers all fail."""
    process, result = campaign(directory, "check", *flags, "--from=llvm", "--llvm", llvm)
    assert process.returncode == 0, result["findings"]
    assert not any(reason.startswith("unexplained") for reason in result["disputes"])
    total, *parts = result["counts"].values()
    assert total == sum(parts)
    reproducers = {Path(finding["repro"]).name: "FAIL" for finding in result["findings"]}
    assert lit(directory / "out", f"--param=llvm={llvm}") == reproducers
    return result


@pytest.mark.parametrize("llvm", ["llvm22", "embedded", "llvm19"])
def test_the_two_faults_of_sm_75(llvm, request):
    tally = swept(request.getfixturevalue(llvm), "mma", ["sm_75+ptx71"], "verdict")
    found = {
        id: (f.complaint.kind, f.status, sorted(f.subjects)) for id, f in tally.findings.items()
    }
    assert found == {
        "mma-bf16-on-sm75": ("accepts-illegal", "known", BF16),
        "mma-xor-refused-on-sm75": ("rejects-legal", "known", XOR),
    }


def test_they_are_found_and_grouped_without_their_records(any_llvm, monkeypatch):
    monkeypatch.setattr(identity, "record_of", lambda *_: None)
    targets = [target for target in PTX_TARGETS if target.arch.sm in (75, 89)]
    tally = swept(any_llvm, "mma", targets, "verdict")
    found = {id: sorted(finding.subjects) for id, finding in tally.findings.items()}
    fp8 = [
        f"llvm.nvvm.mma.m16n8k32.row.col.f16.{a}.{b}.f16"
        for a in ("e4m3", "e5m2")
        for b in ("e4m3", "e5m2")
    ]
    # Users store these ids, so they may not change.
    assert found == {
        "mma-accepts-illegal-4f43e4e9": BF16,
        "mma-rejects-legal-87cce309": XOR,
        "mma-accepts-illegal-55630c60": fp8,
    }


def test_divergence_is_one_finding_without_its_record(any_llvm, monkeypatch):
    monkeypatch.setattr(identity, "record_of", lambda *_: None)
    tally = swept(any_llvm, "mma", ["sm_75+ptx65"], "convergence")
    assert list(tally.findings) == ["mma-divergence-e99bc5a0"]


def test_an_intrinsic_that_should_not_exist(llvm19):
    tally = swept(llvm19, "mma", ["sm_80+ptx71"], "verdict")
    assert list(tally.findings) == ["mma-mixed-accumulators"]


@pytest.mark.parametrize("release", [19, 22, pytest.param(24, marks=thorough)])
def test_each_shipped_reproducer_fails_just_where_its_record_says(
    release, ptxas, request, tmp_path
):
    """Where a reproducer is in another release's syntax, its case is judged instead."""
    place = request.getfixturevalue(f"llvm{release}")
    (tmp_path / "lit.cfg.py").write_text(config(release))
    faults = {}
    for fault in (x for x in known.modelled_faults() if x.case.family not in kernel_families()):
        if fault.releases.first <= release and not fault.needs_assertions:
            [path] = known.DIRECTORY.glob(f"reproducers/{fault.name}.*")
            shutil.copy(path, tmp_path)
            faults[path.name] = fault
    results = lit(tmp_path, f"--param=llvm={place}")
    expected = {}
    for name, fault in faults.items():
        expected[name] = "FAIL" if fault.affects(fault.case, release) else "PASS"
        takes_more = fault.case.route.passes or fault.case.route.entry is Language.CLANG
        if release == 24 and (takes_more or fault.case.op.backend is AMDGPU):
            expected[name] = "UNSUPPORTED"  # The snapshot has no opt or clang, and only NVPTX.
        elif not (
            fault.stage is Stage.MLIR
            or is_expressible(fault.case.op, fault.case.route.entry, release)
        ):
            expected[name] = "UNSUPPORTED"  # The intrinsic is gone.
        elif results[name] == "UNSUPPORTED" and fault.stage is Stage.MLIR:
            verdict = judge(fault.case, llvm=place)
            codes = {("failed", fault.name): "FAIL", ("passed", None): "PASS"}
            results[name] = codes.get((verdict.result, verdict.finding), verdict)
        elif fault.case.route.gisel and judge(fault.case, llvm=place).result == "unsupported":
            expected[name] = "FAIL"  # GlobalISel gives up on it.
    assert results == expected


def test_replay_tells_a_fixed_fault_from_an_open_one(llvm19, llvm22, tmp_path):
    def replay(name, place):
        return difftest("replay", name, "--llvm", place, cwd=tmp_path).returncode

    assert replay("mma-mixed-accumulators", llvm19) == 1
    assert replay("mma-mixed-accumulators", llvm22) == 0
    assert replay(known.DIRECTORY / "reproducers/mma-bf16-on-sm75.ll", llvm22) == 1


def test_a_record_covers_no_more_than_its_fault():
    def is_known(text, release=22):
        return known.known_fault(known.Case.parse(text), Stage.LLC, release) is not None

    bf16 = "mma:shape=m16n8k8,a=bf16,b=bf16,c=f32,d=f32"
    assert is_known(f"{bf16}@sm_75+ptx88")
    assert not is_known(f"{bf16}@sm_72+ptx88")
    assert not is_known(f"{bf16},satfinite@sm_75+ptx88")
    assert not is_known("mma:shape=m16n8k16,a=f16,b=f16,c=f16,d=f32@sm_80")
