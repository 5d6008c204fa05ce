"""With no help from the other oracles, `execute` sees each kind of fault in llc's output.

Starting the command costs more than its cases do, so one run has several faults. Each is planted
in an intrinsic of its own, and exactly those intrinsics must be reported.
"""

import pytest
from support import campaign, faulty

SWAP = r"\1\3, \2"
FAULTS = {
    "--family=ldmatrix --gpu-arch=75 --ptx=65": {
        "ldmatrix.sync.aligned.m8n8.x1.trans.b16": (r"\.x1\.trans", ".x1"),
        "ldmatrix.sync.aligned.m8n8.x2.b16": (r"\.x2(?!\.trans)", ".x2.trans"),
        "ldmatrix.sync.aligned.m8n8.x4.b16": (r"(\.x4(?!\.trans).*\[%\w+)\]", r"\1+16]"),
    },
    "--family=mma --gpu-arch=75 --ptx=65 --shard=4/4": {
        "mma.m16n8k8.row.col.f32.f32": (r"(\.m16n8k8\.\S+\s+\{)(%r\d+), (%r\d+)", SWAP),
        "mma.m8n8k16.row.col.satfinite.s8": (r"\.satfinite(\.s32\.s8\.s8)", r"\1"),
        "mma.m8n8k16.row.col.s8.u8": (r"\.col(\.s32\.s8\.u8)", r".col.satfinite\1"),
        "mma.m8n8k32.row.col.u4.s4": (r"\.col\.s32\.u4\.s4", ".col.s32.u4.u4"),
    },
    "--family=tma-store --gpu-arch=90 --ptx=80 --shard=4/12": {
        "cp.async.bulk.tensor.s2g.tile.2d": (r"(\.2d\..*\{)(%r\d+), (%r\d+)", SWAP),
    },
}


@pytest.mark.parametrize("scope", FAULTS, ids=lambda scope: scope.split()[0])
def test_each_fault_is_wrong_code(scope, llc, tmp_path):
    edits = (f"output = re.sub({old!r}, {new!r}, output)" for old, new in FAULTS[scope].values())
    tool = faulty(tmp_path, llc, after="; ".join(edits))
    flags = ["--from=llvm", "--oracle=execute", "-j1", "--llc", tool]
    process, result = campaign(tmp_path, "check", *scope.split(), *flags)
    assert (process.returncode, result["oracles"]) == (1, ["execute"])
    assert result["counts"]["passed"]
    reported = {(x["kind"], subject) for x in result["findings"] for subject in x["subjects"]}
    assert reported == {("wrong-code", f"llvm.nvvm.{name}") for name in FAULTS[scope]}
    executed = {*result["executed_subjects"]}
    assert executed
    assert executed <= {*result["covered"]}


def test_only_a_comparison_with_the_reference_counts_as_executed(llc, tmp_path):
    """A wait has no result, so its operands are only followed."""
    scope = ["--intrinsic=amdgcn.s.sleep", "--intrinsic=amdgcn.sffbh", "--gpu-arch=gfx900"]
    _, result = campaign(tmp_path, "check", *scope, "--from=llvm", "--llc", llc)
    assert any("s.sleep" in name for name in result["covered"])
    assert [name.split(".")[2] for name in result["executed_subjects"]] == ["sffbh"]
