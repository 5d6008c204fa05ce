"""Reading an LLVM's intrinsics, and naming calls of them."""

import re
from pathlib import Path

import pytest
from support import difftest, llvm_tool, need

from difftest import DifftestError
from difftest.model.probe import Probe
from difftest.probe.intrinsics import read_catalog, select
from difftest.probe.intrinsics.declaration import Sort
from difftest.probe.intrinsics.tablegen import Tablegen
from difftest.toolchain.discovery import find_llvm


@pytest.fixture(scope="module")
def catalog(llvm22):
    return read_catalog(find_llvm(llvm22))


@pytest.fixture(scope="module")
def include(llvm22):
    path = Path(llvm22).parent / "include"
    return need((path / "llvm/IR/Intrinsics.td").exists() and path, "llvm-22-dev")


def test_the_library_has_the_intrinsics_of_llvms_headers(catalog, include):
    headers = (include / f"llvm/IR/Intrinsics{name}.h" for name in ("NVPTX", "AMDGPU"))
    names = re.findall(
        r"^\s*\w+(?: = \d+)?,\s*// (\S+)", "".join(map(Path.read_text, headers)), re.M
    )
    assert len(names) > 4000
    assert {*catalog} == {*names}


def test_a_build_tree_says_through_tablegen_what_the_library_says(catalog, include, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/llvm-tblgen").symlink_to(llvm_tool("llvm-tblgen"))
    (tmp_path / "CMakeCache.txt").write_text(f"LLVM_SOURCE_DIR:STATIC={include.parent}\n")
    declarations = Tablegen.beside(str(tmp_path / "bin/llc")).read(300)
    assert {declaration.name: declaration for declaration in declarations} == catalog


def test_a_declaration_has_overloads_ranges_and_attributes(catalog):
    fill = catalog["llvm.nvvm.tensormap.replace.fill.mode"]
    assert (fill.signature, fill.overloads) == ("void ($0, i32 immarg 0..1)", ({Sort.POINTER},))
    assert catalog["llvm.nvvm.vote.all.sync"].is_convergent
    assert not fill.is_convergent
    assert "metadata" in catalog["llvm.amdgcn.reloc.constant"].obstacle


def test_a_glob_may_leave_out_the_prefix_and_must_match(catalog):
    assert select(catalog, ["membar.c*", "amdgcn.sin"]) == [
        "llvm.amdgcn.sin",
        "llvm.nvvm.membar.cta",
    ]
    with pytest.raises(DifftestError, match=r"the nearest is llvm\.nvvm\.membar\.cta"):
        select(catalog, ["llvm.nvvm.membar.ctx"])


def test_the_embedded_llvm_says_how_to_get_another(embedded, tmp_path):
    process = difftest("probe", "membar.*", "--llvm", embedded, cwd=tmp_path)
    assert process.returncode == 2
    assert "cannot list its intrinsics" in process.stderr
    assert "difftest toolchain install" in process.stderr


@pytest.mark.parametrize(
    "id",
    [
        "probe:llvm.nvvm.membar.cta@sm_80+ptx70",
        "probe:llvm.amdgcn.mov.dpp:types=i32,arg1=-1,arg3=2,divergent,gisel@gfx1100+wave64",
    ],
)
def test_an_id_reads_back(id):
    assert str(Probe.parse(id)) == id


@pytest.mark.parametrize(
    ("id", "complaint"),
    [
        ("probe:llvm.nvvm.membar.cta", "not a probed call"),
        ("probe:llvm.sqrt@sm_80", "not a probed call"),
        ("probe:llvm.nvvm.membar.cta@gfx900", "is NVPTX's"),
        ("probe:llvm.nvvm.fabs:types=float@sm_80", "no option"),
        ("probe:llvm.nvvm.fabs:gisel@sm_80", "not for NVPTX"),
    ],
)
def test_a_bad_id_is_refused(id, complaint):
    with pytest.raises(DifftestError, match=complaint):
        Probe.parse(id)
