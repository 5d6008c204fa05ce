"""The nvgpu, amdgpu and gpu dialects, in whole kernels."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import campaign, difftest, faulty, lit, llvm_tool, need, one_in, swept, thorough

from difftest import judge, known
from difftest.dialects.types import Type
from difftest.model.catalog import kernel_families
from difftest.model.route import Language
from difftest.render.testfile import config

FAMILIES = kernel_families()
FAULTS = [x for x in known.modelled_faults() if x.case.family in FAMILIES]
LOAD = "nvgpu-ldmatrix:tiles=4,layout=window@sm_80+ptx83"


@pytest.fixture(autouse=True)
def optimizer():
    return need(llvm_tool("mlir-opt"), "MLIR 22")


def replayed(directory, case, **planted):
    """With a fault in each tool that is named."""
    for name in ("llc", "opt", "mlir-opt", "mlir-translate"):
        tool, change = llvm_tool(name), planted.get(name.replace("-", "_"))
        if change:
            faulty(directory, tool, **change).rename(directory / name)
        else:
            (directory / name).symlink_to(tool)
    flags = "--llc", directory / "llc", "--mlir-translate", directory / "mlir-translate"
    process = difftest("replay", case, *flags, cwd=directory)
    return process.returncode, " ".join((process.stdout + process.stderr).split())


@pytest.mark.parametrize(
    ("type", "numbers", "data"),
    [
        ("3xi16", [1, 2, -1], "01000200ffff0000"),
        ("4xi4", [1, 2, -1, 0], "210f"),
        ("4xf6E2M3FN", [1, 0, 0, -0.125], "08008400"),
        ("2x1xf16", [[1], [-2]], "003c00c0"),
    ],
)
def test_vectors_lie_in_memory_as_in_llvm(type, numbers, data):
    type = Type.of(type)
    values = type.cast([numbers])
    assert type.pack(values).tobytes().hex() == data
    assert (type.unpack(np.frombuffer(bytes.fromhex(data), np.uint8)) == values).all()


def test_each_family_is_described():
    for family in FAMILIES.values():
        assert not family.summary.startswith(f"{family.cls.__name__}(")
        assert all(rule.summary for rule in family.rules)
        assert [x for x in family.axes if hasattr(family.cls, x)] == []


def test_a_sweep_counts_each_op_of_a_kernel_as_executed(llvm22, tmp_path):
    flags = "--family=nvgpu-async-copy", "--gpu-arch=80", "--llvm", llvm22
    process, result = campaign(tmp_path, "check", *flags)
    ops = [f"nvgpu.device_async_{x}" for x in ("copy", "create_group", "wait")]
    assert (process.returncode, result["covered"], result["executed_subjects"]) == (0, ops, ops)


def test_fuzz_draws_kernels(llvm22, tmp_path):
    flags = "--family=amdgpu-swizzle", "--gpu-arch=gfx942", "--examples=12", "--seed=1"
    process, result = campaign(tmp_path, "fuzz", *flags, "--llvm", llvm22)
    assert (process.returncode, result["executed_subjects"]) == (0, ["amdgpu.swizzle_bitmode"])


def test_a_conversion_that_forgets_an_offset_is_blamed(tmp_path):
    forget = r"source = re.sub(r'offset: (\[?)\d+', r'offset: \g<1>0', source)"
    status, said = replayed(tmp_path, LOAD, mlir_opt={"before": forget})
    assert status == 1
    assert "mlir-opt miscompiles nvgpu.ldmatrix" in said
    assert "convert-nvgpu-to-nvvm" in said


def test_llc_is_blamed_if_the_ir_is_right(tmp_path):
    transpose = "output = output.replace('.x4.', '.x4.trans.')"
    status, said = replayed(tmp_path, LOAD, llc={"after": transpose})
    assert status == 1
    assert "llc miscompiles nvgpu.ldmatrix" in said


def test_a_refused_form_is_a_finding(tmp_path):
    refuse = "print('error: planted', file=sys.stderr); sys.exit(1)"
    status, said = replayed(tmp_path, LOAD, mlir_opt={"on": "numTiles = 4", "before": refuse})
    assert status == 1
    assert "refuses the legal nvgpu.ldmatrix" in said


def test_stale_syntax_is_an_error(tmp_path):
    rename = "source = source.replace('numTiles', 'tiles')"
    status, said = replayed(tmp_path, LOAD, mlir_opt={"before": rename, "mark": "@test"})
    assert status == 2
    assert "has its syntax changed?" in said


def test_so_is_a_pass_that_has_been_renamed(tmp_path):
    rename = "output = output.replace('--convert-nvgpu-to-nvvm', '--lower-nvgpu')"
    status, said = replayed(tmp_path, LOAD, mlir_opt={"after": rename, "on": "", "mark": ""})
    assert status == 2
    assert "has it been renamed?" in said


def test_an_op_that_a_release_lacks_is_foreseen(llvm19):
    tally = swept(llvm19, "nvgpu-rcp", ["sm_80+ptx83"], language=Language.MLIR)
    assert not tally.errors
    assert "MLIR 19 does not have these nvgpu-rcp ops" in tally.gaps


def test_a_sweep_finds_the_offset_that_mlir_19_does_not_scale(llvm19):
    tally = swept(llvm19, "amdgpu-raw-buffer", ["gfx942"], language=Language.MLIR)
    finding = tally.findings["mlir-amdgpu-buffer-offset-in-elements"]
    assert finding.diagnosis.first_pass == "convert-gpu-to-rocdl"
    assert not tally.has_new_findings


def test_a_wrong_fold_is_blamed_on_the_canonicalizer(llvm22, tmp_path):
    process = difftest("replay", "mlir-amdgpu-buffer-access-erased", "--llvm", llvm22, cwd=tmp_path)
    assert process.returncode == 1
    assert re.search("pass:? +canonicalize", process.stdout)


@pytest.mark.parametrize("fault", one_in(8, FAULTS))
def test_a_reproducer_fails_just_where_its_record_says(fault, llvm22, tmp_path):
    (tmp_path / "lit.cfg.py").write_text(config(22))
    shutil.copy(known.reproducer_of(fault), tmp_path)
    [result] = lit(tmp_path, f"--param=llvm={llvm22}").values()
    assert result == ("FAIL" if 22 in fault.releases else "PASS")
    assert judge(fault.case, llvm=llvm22).finding == (fault.name if result == "FAIL" else None)


@thorough
def test_the_sweep_runs_most_ops_of_both_dialects(llvm22, tmp_path):
    process, result = campaign(tmp_path, "check", "--family=mlir-kernels", "--llvm", llvm22)
    assert process.returncode == 0
    headers = Path(llvm_tool("llc")).parent.parent / "include/mlir/Dialect"
    for dialect in ("NVGPU", "AMDGPU"):
        text = "".join(x.read_text() for x in headers.glob(f"{dialect}/IR/*.h.inc"))
        ops = {*re.findall(rf'StringLiteral\("({dialect.lower()}\.[\w.]+)"\)', text)}
        assert len(need(ops, "libmlir-22-dev") & {*result["executed_subjects"]}) >= 0.75 * len(ops)
