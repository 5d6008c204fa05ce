"""The families on real compilers: their tests pass, and faults, real or planted, are found."""

import re

import pytest
from support import campaign, compile_for, difftest, faulty, run

from difftest.backends.nvptx.targets import PtxTarget

TARGET = ["--gpu-arch=100a", "--ptx=88"]


@pytest.mark.parametrize(("group", "count"), [("tcgen05", 200 - 4), ("cvt", 199 - 1)])
def test_the_generated_ir_passes(group, count, llc, filecheck, tmp_path):
    """It calls every intrinsic of LLVM 22 but the generic commits and bf2h, which have faults."""
    path = tmp_path / "test.ll"
    path.write_text(text := difftest("gen", f"--family={group}", *TARGET).stdout)
    called = {*re.findall(r"@(llvm\.nvvm\.[\w.]+)\(", text)}
    assert len(called) == count
    checked = run(filecheck, path, input=compile_for(llc, PtxTarget.parse("sm_100a+ptx88"), text))
    assert checked.returncode == 0, checked.stderr


def test_the_generated_mlir_passes(mlir_translate, filecheck, tmp_path):
    path = tmp_path / "test.mlir"
    flags = ["--family=cvt", "--family=tcgen05", "--format=mlir", *TARGET]
    path.write_text(difftest("gen", *flags).stdout)
    checked = run(filecheck, path, input=run(mlir_translate, "-mlir-to-llvmir", path).stdout)
    assert checked.returncode == 0, checked.stderr


def findings(directory, *flags):
    _, result = campaign(directory, "check", "-j1", "--from=llvm", *flags)
    assert result["counts"]["passed"]
    return result["findings"]


def test_llvm_19_folds_conversions_wrongly(llvm19, tmp_path):
    flags = ["--family=cvt-scalar", "--gpu-arch=80", "--ptx=70", "--oracle=execute", "--shard=6/13"]
    found = findings(tmp_path, *flags, "--llvm", llvm19)
    assert {x["id"] for x in found} == {"cvt-overflow-becomes-poison", "cvt-rz-rounds-to-nearest"}


def test_a_warp_wide_op_under_a_divergent_predicate_is_found(llc, tmp_path):
    tool = faulty(tmp_path, llc, after="output = re.sub('(tcgen05.wait::ld)', r'@%p1 \\1', output)")
    flags = ["--family=tcgen05-wait", "--oracle=convergence", *TARGET, "--llc", tool]
    [finding] = findings(tmp_path, *flags)
    assert (finding["kind"], finding["subjects"]) == ("divergence", ["llvm.nvvm.tcgen05.wait.ld"])


@pytest.mark.parametrize("oracle", ["text", "execute"])
def test_each_oracle_alone_sees_a_wrong_operand_or_modifier(oracle, llc, tmp_path):
    faults = {
        "tcgen05.dealloc.cg1": (r"(dealloc.cta_group::1\S+\s+)(%\w+), (%\w+)", r"\1\3, \2"),
        "tcgen05.shift.down.cg2": (r"(shift.cta_group::)2", r"\g<1>1"),
        "e2m1x2.to.f16x2.rn.relu": (r"\.relu(\.f16x2\.e2m1x2)", r"\1"),
        "e4m3x2.to.f16x2.rn": (r"(cvt\.rn\.f16x2)\.e4m3x2", r"\1.e5m2x2"),
    }
    edits = (f"output = re.sub({old!r}, {new!r}, output)" for old, new in faults.values())
    tool = faulty(tmp_path, llc, after="; ".join(edits))
    families = [f"--family={name}" for name in ("tcgen05-dealloc", "tcgen05-shift", "cvt-widen")]
    found = findings(tmp_path, *families, f"--oracle={oracle}", *TARGET, "--llc", tool)
    reported = {(x["kind"], subject) for x in found for subject in x["subjects"]}
    assert reported == {("wrong-code", f"llvm.nvvm.{name}") for name in faults}
