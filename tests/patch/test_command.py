"""`check` and `fuzz` with --patch and --intrinsic."""

import re

import pytest
from nights import HIT, MISCOMPILE, check, invoke, stored
from patches import diff
from support import faulty, llvm_tool

from difftest.generate import sample

RUN = "; RUN: llc < %s -mtriple=nvptx64 -mcpu=sm_80 | FileCheck %s\n"
QUOTIENT = "define i32 @f(i32 %a, i32 %b) {\n  %r = udiv i32 %a, %b\n  ret i32 %r\n}\n"
SIGNED = "output = output.replace('div.u32', 'div.s32')"
STMATRIX = "llvm.nvvm.stmatrix.sync.aligned.m8n8.x2.trans.b16"
NARROW = ["--gpu-arch=90", "--ptx=80", "-j1"]


def check_patch(folder, files, *argv):
    """Each file is new."""
    (folder / "p").write_text("".join(diff("", text, path) for path, text in files.items()))
    outcome = invoke("check", "--patch", folder / "p", "--out", folder / "out", *NARROW, *argv)
    return outcome, (folder / "out/result.json").exists() and stored(folder / "out")


def test_an_intrinsic_is_checked_or_probed_and_no_other(llvm22, ptxas, tmp_path):
    names = ["--intrinsic=stmatrix*.x2.trans.*", "--intrinsic=llvm.nvvm.nanosleep"]
    outcome, result = check(tmp_path, *names, *NARROW, "--llvm", llvm22, "--from=llvm")
    assert outcome.status == 0
    assert {STMATRIX, "llvm.nvvm.nanosleep"} <= {*result["covered"]}
    assert all("x2.trans" in name or "nanosleep" in name for name in result["covered"])
    assert [run["command"] for run in result["runs"]] == ["check", "probe"]
    assert "What it computes was not checked" in outcome.stdout


def test_fuzz_draws_only_the_intrinsic(llc, tmp_path):
    broken = faulty(tmp_path, llc, on=HIT, after=MISCOMPILE)
    flags = ["--llc", broken, "--examples=10", "--seed=1", "--out", tmp_path, *NARROW]
    assert invoke("fuzz", "--intrinsic", STMATRIX, *flags).status == 1
    assert stored(tmp_path)["covered"] == [STMATRIX]


def test_a_misspelt_intrinsic_gets_the_nearest(llvm22, tmp_path):
    outcome = invoke("check", "--intrinsic=nanoslep", "--llvm", llvm22, "--out", tmp_path)
    assert (outcome.status, outcome.stderr.split()[-1]) == (2, "llvm.nvvm.nanosleep")


def test_new_tests_fail_the_run_only_if_they_are_miscompiled(llvm22, tmp_path):
    external = "declare void @x()\ndefine void @g() {\n  call void @x()\n  ret void\n}\n"
    files = {
        "llvm/test/CodeGen/NVPTX/div.ll": RUN + QUOTIENT + external,
        "llvm/test/CodeGen/NVPTX/not.ll": RUN.replace("llc", "not llc") + QUOTIENT,
        "llvm/test/CodeGen/X86/div.ll": RUN.replace("nvptx64", "x86_64") + QUOTIENT,
    }
    outcome, result = check_patch(tmp_path, files, "--llvm", llvm22)
    assert (outcome.status, result["counts"]["passed"]) == (0, 1)
    assert all(name in outcome.stdout for name in ("@g in", "NVPTX/not.ll", "X86/div.ll"))

    broken = faulty(tmp_path, llvm_tool("llc"), after=SIGNED, mark="udiv")
    outcome, result = check_patch(tmp_path, files, "--llc", broken)
    assert outcome.status == 1
    assert [x["places"] for x in result["findings"]] == [["@f in llvm/test/CodeGen/NVPTX/div.ll"]]


def test_a_back_ends_code_gets_programs_with_its_operations(llvm22, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(sample.Pool, "programs", lambda _, x, deadline: seen.append(next(x)) or ())
    files = {"llvm/lib/Target/NVPTX/NVPTXISelLowering.cpp": "case ISD::UDIV:\n"}
    assert check_patch(tmp_path, files, "--llvm", llvm22)[0].status == 2  # None has been run.
    assert [x.text for x in seen[0].programs if "udiv" not in x.text] == []


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (
            {"llvm/include/llvm/IR/IntrinsicsNVVM.td": "def int_nvvm_brand_new : X;\n"},
            "llvm.nvvm.brand.new, but llc does not have it",
        ),
        (
            {"mlir/lib/Dialect/LLVMIR/IR/NVVMDialect.cpp": "void NVVM::LdMatrixOp::verify();\n"},
            "it needs mlir-translate",
        ),
    ],
)
def test_what_the_build_lacks_is_never_green(files, reason, llvm22, tmp_path):
    sound = {"llvm/test/CodeGen/NVPTX/div.ll": RUN + QUOTIENT}
    outcome, result = check_patch(
        tmp_path, files | sound, "--llc", faulty(tmp_path, llvm_tool("llc"))
    )
    assert (outcome.status, result["counts"]["passed"]) == (2, 1)
    assert reason in outcome.stderr


@pytest.mark.parametrize(
    ("files", "reason"),
    [({}, "holds no unified diff"), ({"lld/ELF/Writer.cpp": "int x;\n"}, "touches no intrinsic")],
)
def test_a_patch_with_nothing_to_check(files, reason, llvm22, tmp_path):
    outcome, _ = check_patch(tmp_path, files, "--llvm", llvm22)
    assert (outcome.status, reason in outcome.stderr) == (2, True)


def test_a_program_is_asked_once_for_the_names_that_it_lacks(llvm22, tmp_path):
    log = tmp_path / "log"
    counts = f"open({str(log)!r}, 'a').write(source)"
    counting = faulty(tmp_path, llvm_tool("llc"), on="call ", before=counts)
    flags = ["--family=stmatrix", "--from=llvm", "--oracle=verdict", *NARROW]
    _, by_program = check(tmp_path, *flags, "--llc", counting)
    _, by_library = check(tmp_path, *flags, "--llvm", llvm22)
    assert by_program["counts"] == by_library["counts"]
    called = {x.rpartition(".p")[0] for x in re.findall(r"@(llvm.nvvm.[\w.]+)", log.read_text())}
    assert called == {*by_library["covered"]}
