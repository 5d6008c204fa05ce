"""MLIR's ops, probed from their definitions and put through its passes."""

import shutil
from pathlib import Path

import pytest
from nights import check, invoke
from support import campaign, faulty, llvm_tool, need, thorough

from difftest import DifftestError
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.nvptx.backend import NVPTX
from difftest.model.probe import Probe
from difftest.oracles import Oracle, identity
from difftest.probe.dialect.definitions import read_definitions
from difftest.probe.dialect.judge import DialectJudge
from difftest.toolchain.discovery import find_toolchain

OPS = "mlir/Dialect/LLVMIR/NVVMOps.td"
EXCHANGE = "source = re.sub(' (any|all)>', lambda x: ' all>' if 'y' in x[1] else ' any>', source)"
SEGFAULT = "os.kill(os.getpid(), signal.SIGSEGV)"


@pytest.fixture(scope="module")
def include(llvm22):
    folder = Path(llvm22).parent / "include"
    return need((folder / OPS).is_file() and folder, "libmlir-22-dev")


@pytest.fixture
def prefix(include, tmp_path):
    """An install of MLIR, for tools with planted faults."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/llvm-tblgen").symlink_to(llvm_tool("llvm-tblgen"))
    (tmp_path / "include").symlink_to(include)
    return tmp_path


def plant(prefix, *, before="pass", after="pass"):
    faulty(prefix, llvm_tool("mlir-opt"), before=before).rename(prefix / "bin/mlir-opt")
    tool = faulty(prefix, llvm_tool("mlir-translate"), before=before, after=after)
    return tool.rename(prefix / "bin/mlir-translate")


def redefine(prefix, include, old, new):
    (prefix / "include").unlink()
    headers = shutil.ignore_patterns("*.h", "*.inc")
    shutil.copytree(include / "mlir", prefix / "include/mlir", ignore=headers)
    (prefix / "include" / OPS).write_text((include / OPS).read_text().replace(old, new))


def judged(llvm, name, tool=None):
    toolchain = find_toolchain(llvm, mlir_translate=tool and str(tool))
    backend = NVPTX if name.startswith("nvvm") else AMDGPU
    return DialectJudge.on_all_targets(toolchain, backend, list(Oracle)).judge([name])


def complaints(judgements):
    return {
        (str(probe.call), complaint.kind, complaint.detail)
        for probe, judgement in judgements.items()
        for complaint in judgement.complaints
    }


def test_an_op_without_a_family_passes_in_each_form_and_usage(llvm22, include, ptxas):
    found = judged(llvm22, "nvvm.clusterlaunchcontrol.try.cancel")
    passed = {",".join(x.call.options) for x, own in found.items() if own.result == "passed"}
    assert passed == {"", "multicast=yes", "twice", "unused", "loop", "branch"}
    assert {str(probe.target.arch) for probe in found} == {"sm_100a"}


def test_open_types_are_those_of_the_intrinsic_of_the_same_name(llvm22, include):
    found = judged(llvm22, "rocdl.raw.buffer.atomic.smax")
    assert not complaints(found)
    assert any("rsrc=v4i32" in str(x) and own.result == "passed" for x, own in found.items())


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        (
            "nvvm.clusterlaunchcontrol.try.cancel",
            {"after": "output = output.replace('.multicast', '')"},
            (":multicast=yes", "wrong-code", "the output is the same as with multicast = absent"),
        ),
        (
            "nvvm.nanosleep",
            {"after": "output = output.replace('sleep(i32 %0)', 'sleep(i32 0)')"},
            ("", "wrong-code", "the output does not use the operand duration"),
        ),
        (
            "nvvm.setmaxregister",
            {"before": f"if '= 128' in source: {SEGFAULT}"},
            (":regCount=128", "crash", "SIGSEGV"),
        ),
        (
            "nvvm.exit",
            {"after": "output = output.replace('nvvm.exit', 'nvvm.membar.gl')"},
            ("", "wrong-code", "it calls llvm.nvvm.membar.gl, and not llvm.nvvm.exit"),
        ),
        (
            "nvvm.vote.sync",
            {"before": EXCHANGE},
            (":res=i1", "wrong-code", "the output has all where kind is any"),
        ),
    ],
    ids=["attribute", "operand", "crash", "intrinsic", "exchanged"],
)
def test_a_planted_fault_is_found(name, change, expected, llvm22, prefix, ptxas):
    options, *rest = expected
    assert (name + options, *rest) in complaints(judged(llvm22, name, plant(prefix, **change)))


def test_an_op_that_no_target_takes_is_found(llvm22, prefix, ptxas):
    change = (
        "output = output.replace('@llvm.nvvm.nanosleep(i32 %0)', 'asm \"nap $0;\", \"r\"(i32 %0)')"
    )
    [(call, kind, detail)] = complaints(
        judged(llvm22, "nvvm.nanosleep", plant(prefix, after=change))
    )
    assert (call, kind) == ("nvvm.nanosleep", "bad-output")
    assert detail.startswith("no target takes the output (ptxas: ")


def test_a_new_op_needs_only_its_definition(llvm22, include, prefix, ptxas):
    redefine(prefix, include, '"nanosleep"', '"nap"')
    rename = "source = source.replace('nvvm.nap', 'nvvm.nanosleep')"
    tool = plant(prefix, before=rename)
    assert {x.result for x in judged(llvm22, "nvvm.nap", tool).values()} == {"passed", "void"}


def test_a_syntax_that_mlir_cannot_parse_is_our_error(llvm22, prefix, ptxas):
    tool = plant(prefix, before="source = source.replace('<action ', '<former_action ')")
    found = judged(llvm22, "nvvm.setmaxregister", tool)
    assert not complaints(found)
    assert any("has its syntax changed" in (x.error or "") for x in found.values())


def test_the_merged_clock_is_found_without_its_record(llvm19, monkeypatch, tmp_path):
    monkeypatch.setattr(identity, "record_of", lambda *_: None)
    flags = ["--intrinsic=read.ptx.sreg.*c*", "--from=mlir", "--gpu-arch=90", "--llvm", llvm19]
    outcome, result = check(tmp_path, *flags, "-j1")
    [finding] = result["findings"]
    assert (outcome.status, finding["kind"], finding["count"]) == (1, "wrong-code", 8)
    assert finding["subjects"] == ["nvvm.read.ptx.sreg.clock", "nvvm.read.ptx.sreg.clock64"]
    assert invoke("replay", finding["repro"], "--llvm", llvm19).status == 1


def test_a_pure_op_may_be_merged_and_a_convergent_one_not_moved(llvm22, include):
    assert not complaints(judged(llvm22, "rocdl.cvt.pkrtz"))
    found = complaints(judged(llvm22, "rocdl.cvt.scale.pk8.f32.fp4"))
    moved = {call.rpartition(":")[2] for call, kind, _ in found if kind == "wrong-code"}
    assert moved == {"loop", "branch"}


def test_an_attribute_that_has_been_renamed_is_our_error(llvm22, include, prefix, tmp_path):
    redefine(prefix, include, "$aligned", "$together")
    tool = plant(prefix, before="source = source.replace('<{aligned}>', '')")
    flags = ["--intrinsic=barrier.cluster.wait*", "--from=mlir", "--gpu-arch=90", "-j1"]
    outcome, result = check(tmp_path, *flags, "--llvm", llvm22, "--mlir-translate", tool)
    assert (outcome.status, result["findings"]) == (2, [])
    assert any("no attribute aligned of nvvm.cluster.wait" in x for x in result["errors"])


def test_ids():
    text = "probe:nvvm.shfl.sync:kind=up,res=f32+i1,convert,twice@sm_90+ptx80"
    assert str(Probe.parse(text)) == text
    for bad in ("probe:nvvm.exit:thrice@sm_90", "probe:rocdl.barrier@sm_90"):
        with pytest.raises(DifftestError):
            Probe.parse(bad)


@thorough
def test_a_sweep_covers_both_dialects(llvm22, mlir_translate, include, ptxas, tmp_path):
    process, result = campaign(tmp_path, "check", "--from=mlir", "--llvm", llvm22)
    assert process.returncode == 0, [x for x in result["findings"] if x["status"] == "new"]
    for backend in (NVPTX, AMDGPU):
        assert {*read_definitions(mlir_translate, backend)} <= {*result["covered"]}


def test_a_patch_selects_an_op_without_a_family(llvm22, include, ptxas, tmp_path):
    patch = tmp_path / "nap.diff"
    added = '+def NVVM_NanosleepOp : NVVM_Op<"nanosleep">;'
    patch.write_text(
        f"--- a/mlir/include/{OPS}\n+++ b/mlir/include/{OPS}\n@@ -1,0 +1 @@\n{added}\n"
    )
    outcome, result = check(tmp_path, "--patch", patch, "--from=mlir", "--llvm", llvm22, "-j1")
    assert (outcome.status, result["covered"]) == (0, ["nvvm.nanosleep"])
