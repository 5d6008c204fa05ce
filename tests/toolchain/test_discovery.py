import os
from pathlib import Path

import pytest
from support import difftest, faulty, script

from difftest import DifftestError, Target
from difftest.backends.nvptx.targets import PTX_TARGETS
from difftest.toolchain import process
from difftest.toolchain.discovery import find_llvm, find_toolchain


def test_a_prefix_or_its_bin(llvm22, mlir_translate):
    for place in (llvm22, str(Path(llvm22).parent)):
        toolchain = find_toolchain(place)
        assert toolchain.llc.major == toolchain.mlir.major == 22
        assert "libLLVM" in toolchain.llc.library


def test_an_explicit_llc_is_run_as_a_program(llc):
    assert find_toolchain(llc=str(llc)).llc.library is None


def test_a_library_without_llc(llvm19, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libLLVM.so").symlink_to(find_llvm(llvm19).library)
    llc = find_llvm(str(tmp_path))
    assert (llc.program, llc.major) == (None, 19)
    assert llc.supports(Target.parse("sm_90a+ptx85"))
    assert not llc.supports(Target.parse("sm_90a+ptx86"))


def test_a_build_with_a_library_for_each_component_is_run_as_a_program(
    llvm22, tmp_path, monkeypatch
):
    (home := tmp_path / "bin").mkdir()
    component = tmp_path / "libLLVMAMDGPUAsmParser.so.22.1"
    component.symlink_to(find_llvm(llvm22).library)
    script(home / "ldd", f"print('\\t{component.name} => {component} (0x7f00)')")
    faulty(home, f"{llvm22}/llc").rename(home / "llc")
    monkeypatch.setenv("PATH", str(home), prepend=os.pathsep)
    llc = find_llvm(str(tmp_path))
    assert (llc.program, llc.library) == (str(home / "llc"), None)


def test_the_timeout_covers_a_slow_start(llc, tmp_path, monkeypatch):
    monkeypatch.setattr(process, "DEFAULT_TIMEOUT", 0.01)
    slow = faulty(tmp_path, llc)
    slow.write_text(slow.read_text().replace("argv = sys", "time.sleep(0.3); argv = sys"))
    assert find_toolchain(llc=str(slow), timeout=60).llc.major == 22
    with pytest.raises(DifftestError, match=r"--version takes over 0\.1 s; raise --timeout"):
        find_toolchain(llc=str(slow), timeout=0.1)


def test_the_default_is_the_newest_unless_the_embedded_one_is_newer(
    llvm19, llvm22, embedded, monkeypatch
):
    monkeypatch.setenv("PATH", f"{llvm19}:{llvm22}")
    assert find_llvm(None).path == f"{llvm22}/llc"
    monkeypatch.setenv("PATH", llvm19)
    assert find_llvm(None).path == embedded


@pytest.mark.parametrize("release", [19, 22])
def test_the_model_knows_which_targets_a_release_has(release, request):
    llc = find_llvm(request.getfixturevalue(f"llvm{release}"))
    assert [t for t in PTX_TARGETS if t.exists_in(release)] == list(
        filter(llc.supports, PTX_TARGETS)
    )


def test_an_old_llvm_is_refused(tmp_path):
    old = script(tmp_path / "llc", "print('LLVM version 14.0.6')")
    with pytest.raises(DifftestError, match=r"is LLVM 14\.0\.6, and difftest needs 19"):
        find_toolchain(llc=str(old))


def test_mlir_that_is_newer_than_llc_is_refused(llvm19, mlir_translate, tmp_path):
    refusal = difftest("check", "--llvm", llvm19, "--mlir-translate", mlir_translate, cwd=tmp_path)
    assert refusal.returncode == 2
    assert "release 22 or later" in refusal.stderr


def test_ptxas_stands_in_for_the_architectures_that_it_dropped(ptxas):
    names = ["sm_70+ptx60", "sm_101a+ptx86", "sm_107f+ptx94"]
    assert [ptxas.arch_for(Target.parse(name)) for name in names] == [
        "sm_75",
        "sm_110a",
        "sm_107f",
    ]
