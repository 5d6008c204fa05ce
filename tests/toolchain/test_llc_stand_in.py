"""`difftest-llc` takes what difftest and its tests give to an llc."""

import pytest
from nights import check
from support import BIN, run

import difftest

LLC = BIN / "difftest-llc"
IR = "define i32 @f(i32 %x) {\n  %y = mul i32 %x, 3\n  ret i32 %y\n}\n"
pytestmark = pytest.mark.usefixtures("embedded")


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "f.ll").write_text(IR)
    return path


def test_it_writes_an_object(source, tmp_path):
    flags = "-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj"
    assert run(LLC, source, *flags, "-o", tmp_path / "f.o").returncode == 0
    header = (tmp_path / "f.o").read_bytes()[:20]
    assert (header[:4], header[18]) == (b"\x7fELF", 224)  # EM_AMDGPU


def test_options_reach_the_library(source):
    assert "BISECT: NOT running" in run(LLC, source, "-opt-bisect-limit=0").stderr
    assert (
        "Verify generated" in run(LLC, source, "-verify-machineinstrs", "-print-after-all").stderr
    )


@pytest.mark.parametrize("option", ["-verify-machine-code", "-optimize-regalloc"])
def test_an_unknown_option_is_refused(source, option):
    assert run(LLC, source, option, cwd=source.parent).returncode == 2
    assert [*source.parent.iterdir()] == [source]


def test_the_snapshots_llc_takes_no_option_for_a_file(source, llvm24):
    assert run(f"{llvm24}/llc", source, "-opt-bisect-limit=0", cwd=source.parent).returncode == 2
    assert [*source.parent.iterdir()] == [source]


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_verify_runs_it(target):
    assert [x.result for x in difftest.verify(IR, target=target, llc=LLC)] == ["passed"]


def test_check_blames_it_for_nothing_new(tmp_path):
    flags = "--family=gfx-sleep", "--gpu-arch=gfx942", "--from=llvm", "-j1"
    outcome, result = check(tmp_path, *flags, "--llc", LLC)
    assert (outcome.status, result["counts"]["passed"] > 0) == (0, True)
